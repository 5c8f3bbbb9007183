"""Finds the problems of a suite file that need neither its data nor Spark to find."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from airflow_dq._authoring import examples
from airflow_dq._core import tokens
from airflow_dq._core.errors import InvalidRule, Problem, SuiteError
from airflow_dq._core.tokens import NOTHING, Token, at
from airflow_dq._suite import document, includes, problems
from airflow_dq._suite.model import Suite
from airflow_dq._suite.problems import InvalidValue
from airflow_dq.rules._base import KINDS

FUNCTIONS = frozenset(Path(__file__).with_name("spark_functions.txt").read_text().split())
# Words that a bracket may follow without being a function.
_KEYWORDS = frozenset(
    """all as between by case cube dec distinct div else escape except exists filter from group having identifier
    intersect interval is join lateral limit minus numeric on over pivot qualify rollup select sets then try_cast union
    unpivot using values varchar character when where within""".split()  # noqa: SIM905
)
_BINARY_OPERATORS = {"and", "or", "=", "==", "<", "<=", ">", ">=", "<>", "!=", "<=>", "/", "||"}
# The errors of Python's `re` that are errors in Java too.
_BROKEN_PATTERN = re.compile(
    r"missing \)|unbalanced paren|unterminated char|nothing to repeat|min repeat|bad character range \w-\w"
)


def problems_of(path: Path, own_functions: Collection[str] = ()) -> list[Problem]:
    """In the order of their files and lines."""
    try:
        file = includes.resolved(document.read(path), path.parent)
    except SuiteError as error:
        return error._details
    found = []
    try:
        Suite.load(path)
    except SuiteError as error:
        found += error._details
    if isinstance(file.data, dict):
        functions = FUNCTIONS | {name.lower() for name in own_functions}
        for invalid in _found_only_when_run(file.data, functions):
            found.append(file.problem(invalid.address, problems.describe(invalid, file.data)))
    return sorted(
        dict.fromkeys(found), key=lambda problem: (problem.file != str(path), problem.file, problem.line or 0)
    )


def without_included(paths: list[Path]) -> list[Path]:
    """A file of rules that is no suite is linted as a part of the suites that include it."""
    included, suites = set(), set()
    for path in paths:
        with suppress(SuiteError):
            file = document.read(path)
            if "name" in problems.keys_of(file.data):
                suites.add(path)
            included.update(includes.resolved(file, path.parent).included)
    return [path for path in paths if path in suites or path.resolve() not in included]


def sql_problem(text: object) -> str | None:
    return next(_sql_problems(text, FUNCTIONS), None)


def _found_only_when_run(data: dict[str, Any], functions: Collection[str]) -> Iterator[InvalidValue]:
    """What loading the suite accepts, but Spark or the test command would refuse.

    It reads the raw keys, so that it works on a suite that does not load.
    """
    for key in ("repairs", "computed"):
        for name, text in problems.keys_of(data.get(key)).items():
            for cause in _sql_problems(text, functions):
                yield InvalidValue((key, name), cause)
    if isinstance(data.get("rules"), list):
        for position, rule in enumerate(data["rules"]):
            for address, cause in _rule_problems(problems.keys_of(rule), functions):
                yield InvalidValue(("rules", position, *address), cause)


def _rule_problems(keys: Mapping[str, Any], functions: Collection[str]) -> Iterator[InvalidValue]:
    for key in ("sql", "filter", "reference_filter", "order_by"):
        for cause in _sql_problems(keys.get(key), functions):
            yield InvalidValue((key,), cause)
    for cause in _pattern_problems(keys.get("pattern")):
        yield InvalidValue(("pattern",), cause)
    if keys.get("examples"):
        # Loading the suite has reported a rule that is not valid.
        with suppress(KeyError, ValueError):
            rule = KINDS[str(keys.get("kind"))].model_validate(keys)
            for address, cause in examples.problems_of(rule):
                yield InvalidValue(("examples", *address), cause)


def _sql_problems(text: object, functions: Collection[str]) -> Iterator[str]:
    if not isinstance(text, str):
        return
    try:
        top = tokens.read(text)
    except InvalidRule:  # which loading the suite has reported
        return
    for siblings, position, _ in tokens.walk(top):
        token = siblings[position]
        if token.key in _BINARY_OPERATORS and _lacks_operand(siblings, position, in_brackets=siblings is not top):
            yield f"{token.text} lacks one of its sides"
        if _is_function_call(siblings, position) and token.key not in functions:
            nearest = get_close_matches(token.key, sorted(functions), n=1)
            fix = f"Did you mean '{nearest[0]}'?" if nearest else "If it is your own, name it with --function"
            yield f"Spark has no function {token.text}. {fix}"


def _lacks_operand(siblings: list[Token], position: int, in_brackets: bool) -> bool:
    before, after = at(siblings, position - 1), at(siblings, position + 1)
    lacks_left = before is NOTHING or before.key in _BINARY_OPERATORS
    # Outside brackets, loading the suite has reported it.
    lacks_right = after is NOTHING and in_brackets
    return lacks_left or lacks_right


def _is_function_call(siblings: list[Token], position: int) -> bool:
    """Whether the token is a word that calls one of the session's functions."""
    before, token, after = at(siblings, position - 1), siblings[position], at(siblings, position + 1)
    if token.kind != "word" or after.kind != "group" or token.key in _KEYWORDS:
        return False
    is_qualified = before.key == "."  # db.f(x)
    is_table_alias = before.kind in ("group", "self") or before.key in ("as", "with", "recursive")  # {{ self }} t(a)
    is_cte_name = at(siblings, position + 2).key == "as" and at(siblings, position + 3).is_query  # q(a) AS (SELECT
    return not (is_qualified or is_table_alias or is_cte_name)


def _pattern_problems(pattern: object) -> Iterator[str]:
    """Python compiles the Java pattern, after the parts that only Java knows are made plain."""
    if not isinstance(pattern, str):
        return
    if re.search(r"\(\?[a-z]*x", pattern):  # the flag x allows comments, which may hold anything
        return
    plain = re.sub(r"\\Q.*?(\\E|\Z)|\\[pPx]\{[^}]*\}|\\.", "~", pattern, flags=re.DOTALL)  # escapes
    plain = re.sub(r"\(\?[a-zA-Z-]+\)", "", plain)  # flags
    plain = re.sub(r"\(\?(<\w+>|<[=!]|[a-zA-Z-]+:)", "(", plain)  # named groups, lookbehinds, groups with flags
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(plain)
    except re.error as error:
        if _BROKEN_PATTERN.match(error.msg):
            yield f"it is not a valid regular expression: {error.msg}"
    except (RecursionError, OverflowError):
        yield "it is nested too deeply, or a repeat count is too large"
