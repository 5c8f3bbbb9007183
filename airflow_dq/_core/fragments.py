"""Validates a user's SQL without Spark, and fills in its variables and the time of the check.

A fragment is the SQL of one key of a suite, such as a rule's `filter` or a computed column.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from airflow_dq._core import chains, sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.shapes import Ordering
from airflow_dq._core.tokens import Token, at
from airflow_dq._core.variable_values import typed
from airflow_dq._core.variables import in_text, refuse_jinja, value_of
from airflow_dq._core.variables_in_sql import spread_lists

MAX_LENGTH = 100_000
MAX_OPERATORS = 1_000
_NONDETERMINISTIC = {
    *("rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "tablesample"),
    *("monotonically_increasing_id", "spark_partition_id", "input_file_name", "input_file_block_start"),
    *("input_file_block_length", "reflect", "try_reflect", "java_method", "current_time"),
}
_GENERATORS = {"explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer", "stack"}
# What replaces each function that reads the clock. {} is the time of the check.
_CLOCK_FUNCTIONS = {
    "current_timestamp": "{}",
    "now": "{}",
    "current_date": "CAST({} AS DATE)",
    "curdate": "CAST({} AS DATE)",
    "localtimestamp": "CAST({} AS TIMESTAMP_NTZ)",
    "unix_timestamp": "unix_timestamp({})",
}
_ENDS_FROM_CLAUSE = {"where", "group", "having", "order", "limit", "select", "window", "qualify", "view", "values"}
_NEEDS_RIGHT_SIDE = {"and", "or", "not", "=", "==", "<", "<=", ">", ">=", "<>", "!=", "+", "-", "*", "/"}
_SORT_TERM = re.compile(r"(?is)(?P<expression>.*?)(?P<direction>(?: (?:asc|desc))?(?: nulls (?:first|last))?)")


@dataclass(frozen=True)
class _TableName:
    """What follows FROM or JOIN, by its first token."""

    token: Token
    is_function: bool  # as in FROM range(10)
    is_qualified: bool  # as in FROM db.orders


def validate(fragment: str) -> str:
    """Return the expression, or raise `InvalidRule` if it is wrong whatever the data."""
    top = _read(fragment)
    _require_one_expression(top)
    _refuse_forbidden_tokens(top)
    other_table = next(_other_tables(top), None)
    if other_table:
        raise InvalidRule(
            f"its subquery reads {other_table.token.text}, but may read only the dataset under test. "
            "Write {{ self }} for that, or use an exists_in or query rule for another table"
        )
    return fragment


def validate_repair(fragment: str) -> str:
    """As `validate`. A replay repairs a row far from its batch and its file, and must get the same value."""
    if sees_other_rows(validate(fragment)):
        raise InvalidRule(
            "it has a subquery or a window function, but a repair sees one row at a time. Do that in the source's query"
        )
    if "_metadata" in names(fragment):
        raise InvalidRule("it reads _metadata, which a quarantined row no longer has. Do that in the source's query")
    return fragment


def references_of(query: str) -> list[str]:
    """The tables that a whole query reads besides the dataset. An invalid query raises `InvalidRule`."""
    statement = _read(query)
    if statement[0].key not in ("select", "with") and not statement[0].is_query:
        raise InvalidRule("it is not a query. Start it with SELECT or WITH")
    # In brackets, it is searched like any subquery.
    top = [Token("group", inner=statement)]
    _refuse_forbidden_tokens(top)
    references = []
    for table in _other_tables(top):
        if table.is_function or table.is_qualified or not re.fullmatch(r"\w+", table.token.identifier):
            raise InvalidRule(
                f"it reads {table.token.text}. Add that table to references, and use the reference's name here"
            )
        references.append(table.token.identifier)
    reads_dataset = any(token.kind == "self" for token in tokens.flatten(top))
    if not references and not reads_dataset:
        raise InvalidRule("it reads no table. Write {{ self }} for the dataset under test")
    return list(dict.fromkeys(references))


def orderings(order_by: str) -> list[Ordering]:
    """Split `updated_at desc, id` into Ordering("updated_at", "DESC") and Ordering("id", "")."""
    terms = []
    for part in tokens.split_at_commas(_read(order_by)):
        term = _SORT_TERM.fullmatch(tokens.write(part))
        assert term, "the pattern matches any text"
        terms.append(Ordering(validate(term["expression"]), term["direction"].strip().upper()))
    return terms


def _read(fragment: str) -> list[Token]:
    if len(fragment) > MAX_LENGTH:
        raise InvalidRule(f"it is longer than {MAX_LENGTH:,} characters, which is the limit")
    top = tokens.read(fragment)
    if not top:
        raise InvalidRule("it is empty. Write a Spark SQL expression")
    if chains.longest_calculation(top) > MAX_OPERATORS:
        raise InvalidRule(
            f"one calculation has over {MAX_OPERATORS:,} operators, which is the limit. Put parts in brackets"
        )
    return top


def _require_one_expression(top: list[Token]) -> None:
    first, last = top[0], top[-1]
    if first.key in ("where", "select", "having"):
        raise InvalidRule(f"it starts with {first.key.upper()}. Write only the expression")
    if any(token.key == "," for token in top):
        raise InvalidRule("it has conditions joined by a comma. Join them with AND or OR")
    if last.key in _NEEDS_RIGHT_SIDE:
        raise InvalidRule(f"it ends with {last.text}, so its last part is missing")
    for position, token in enumerate(top):
        if token.key in _GENERATORS and _is_called(top, position):
            raise InvalidRule(f"{token.text}() turns one row into several rows. Use elements: true, or forall()")
        if token.key in ("select", "union") or _starts_from_clause(top, position):
            raise InvalidRule(f"it has {token.key.upper()} outside brackets. Write an expression, not a query")


def _refuse_forbidden_tokens(top: list[Token]) -> None:
    for siblings, position, _ in tokens.walk(top):
        token = siblings[position]
        if token.kind == "string":
            refuse_jinja(token.string_value)
        if token.key == ";":
            raise InvalidRule("it has a semicolon. Write one expression")
        if token.key == "{":
            raise InvalidRule(
                "it has a { that does not start a variable. Write {{ name }}: rules are not Jinja templates"
            )
        if token.key in _NONDETERMINISTIC and _is_called(siblings, position):
            raise InvalidRule(f"{token.text}() is not deterministic, so a row could pass one time and fail the next")


def _is_called(siblings: list[Token], position: int) -> bool:
    return at(siblings, position + 1).kind == "group"


def _starts_from_clause(siblings: list[Token], position: int) -> bool:
    """The FROM in `a IS DISTINCT FROM b` does not."""
    return siblings[position].key == "from" and at(siblings, position - 1).key != "distinct"


def _other_tables(top: list[Token]) -> Iterator[_TableName]:
    """Each table that a subquery reads, except the dataset and those that the SQL itself defines."""
    cte_names = _cte_names(top)
    subqueries = [token for token in tokens.flatten(top) if token.is_query]
    for subquery in subqueries:
        for table in _tables_in(subquery.inner):
            if not _is_local(table, cte_names):
                yield table


def _cte_names(top: list[Token]) -> set[str]:
    """The names that WITH defines: `big` in `big AS (SELECT ...)` and in `big(a, b) AS (SELECT ...)`."""
    found = set()
    for siblings, position, _ in tokens.walk(top):
        if siblings[position].is_query and at(siblings, position - 1).key == "as":
            name = at(siblings, position - 2)
            if name.kind == "group":
                name = at(siblings, position - 3)
            if name.identifier:
                found.add(name.identifier.lower())
    return found


def _tables_in(query: list[Token], in_from_clause: bool = False) -> Iterator[_TableName]:
    """The tables that one query names itself. Those of its subqueries are left to the caller."""
    expects_table = in_from_clause
    for position, token in enumerate(query):
        if expects_table and token.key not in ("lateral", "values", "view", "table"):
            expects_table = False
            if token.kind != "group":
                is_qualified = at(query, position + 1).key == "."
                yield _TableName(token, _is_called(query, position), is_qualified)
            elif not token.is_query:  # as in FROM (a JOIN b)
                yield from _tables_in(token.inner, in_from_clause=True)
        elif _starts_from_clause(query, position):
            in_from_clause = expects_table = True
        elif token.key in ("join", "table") or (token.key == "," and in_from_clause):
            expects_table = True
        elif token.key in _ENDS_FROM_CLAUSE:
            in_from_clause = expects_table = False


def _is_local(table: _TableName, cte_names: set[str]) -> bool:
    if table.is_function:
        return table.token.key in _GENERATORS or table.token.key == "range"
    if table.token.kind == "self":
        return True
    return table.token.identifier.lower() in cte_names and not table.is_qualified


def substitute(fragment: str, variables: Mapping[str, object], now: datetime) -> str:
    """Replace variables and clock functions with literals, so that every job of a run sees the same SQL.

    With region = "EU", `region = {{ region }} AND file LIKE '{{ region }}%'` compares with 'EU' and 'EU%'.
    """
    fragment, variables = spread_lists(fragment, variables)
    top = tokens.read(fragment)
    for siblings, position, _ in tokens.walk(top):
        token = siblings[position]
        if token.kind == "variable":
            # Spaces keep the literal from running into its neighbours.
            token.text = sql.literal(typed(value_of(token.variable_name, variables))) + " "
            token.spaced = True
        elif token.kind == "string":
            _fill_string(token, variables)
        elif token.key in _CLOCK_FUNCTIONS and at(siblings, position - 1).key != ".":
            _freeze_clock(token, at(siblings, position + 1), now)
    return tokens.write(top)


def _fill_string(string: Token, variables: Mapping[str, object]) -> None:
    filled = in_text(string.string_value, variables)
    # Spark would expand `${name}`, and Sail and Spark 3.5 would leave out a doubled quote. `sql.text` escapes both.
    if filled != string.string_value or "${" in string.text or string.text[-1] * 2 in string.text[1:-1]:
        string.text = sql.text(filled)


def _freeze_clock(function: Token, after: Token, now: datetime) -> None:
    """`now()` and `current_date` read the clock. A column called `now` and `unix_timestamp(text)` do not."""
    has_brackets = after.kind == "group"
    reads_clock = not after.inner if has_brackets else function.key.startswith("current_")
    if not reads_clock:
        return
    function.text = _CLOCK_FUNCTIONS[function.key].format(sql.literal(now))
    if has_brackets:
        after.kind = "symbol"  # one without text, which removes the brackets


def varies(fragment: str) -> bool:
    """Whether the fragment holds a variable or reads the clock, and so can differ from run to run."""
    try:
        return substitute(fragment, {}, datetime.min) != substitute(fragment, {}, datetime.max)
    except InvalidRule:  # it asked for a variable
        return True


def names(fragment: str) -> set[str]:
    """Every word that could be a column's name, in lower case."""
    return {token.identifier.lower() for token in tokens.flatten(tokens.read(fragment))}


def sees_other_rows(fragment: str) -> bool:
    """Whether it holds a subquery or a window function. A column may be called `over`."""
    for siblings, position, _ in tokens.walk(tokens.read(fragment)):
        token, before = siblings[position], at(siblings, position - 1)
        if token.is_query or (token.key == "over" and (before.kind == "group" or before.key == "nulls")):
            return True
    return False
