"""Which things show a row's value, or a private column's, and what stands in their place."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from urllib.parse import unquote

from airflow_dq._core import fragments, headings, tokens
from airflow_dq._core.messages import PRIVATE
from airflow_dq._core.plan import Plan, RepairPlan, RulePlan, is_among, is_private
from airflow_dq._core.report import without_numbers
from airflow_dq._core.shapes import Statistic, WholeTable

DIGEST_LENGTH = 20
_COUNTS = ("count", "distinct_count")
_PICKS_A_ROW = ("min", "max", "quantile")
_STEP = math.log(1.05)
_DIGESTED = re.compile("#[0-9a-f]{6}")
_PARTITION = re.compile(rf"(?<=/)([^/=]+)=(?!#[0-9a-f]{{{DIGEST_LENGTH}}}/)([^/]*)(?=/)")
_STRUCT = re.compile(r"(?i)struct<.*>")
_STRUCT_IN_TEXT = re.compile(r"(?i)\bstruct<(.*>|.*)|\bStruct\([\"\[].*")  # a message may be cut off
_END_OF_KEY = r"(?='? (?:has|is|differs) |' \(|'[.?]|$)"


def with_repaired(private: Collection[str], repairs: Iterable[RepairPlan]) -> list[str]:
    """The private columns, and those that are repaired from them. No repair sees what another gives."""
    shown = [repair.column for repair in repairs if private and _shows(repair.sql, private)]
    return [*private, *(column for column in shown if not is_among(column, private))]


def with_computed(private: Iterable[str], computed: Mapping[str, str]) -> list[str]:
    """The private columns, and those that are computed from them."""
    found = list(private)
    for name, fragment in computed.items() if found else []:
        if _shows(fragment, found):
            found.append(name)
    return found


def _shows(fragment: str, private: Collection[str]) -> bool:
    return _reads_unnamed_columns(fragment) or any(is_private(used, private) for used in fragments.names(fragment))


def _reads_unnamed_columns(fragment: str) -> bool:
    """As struct(*) does. A subquery can give the dataset's columns other names."""
    for siblings, position, _ in tokens.walk(tokens.read(fragment)):
        token, before = siblings[position], tokens.at(siblings, position - 1)
        if token.kind == "self" or token.caller == "identifier":
            return True
        if token.kind == "group" and token.caller != "count" and token.inner and token.inner[0].key == "*":
            return True
        if token.key == "*" and before.key in (",", ".", "distinct", "all", "select"):
            return True
    return False


def words_of(plan: Plan) -> set[str]:
    """In lower case, each name of a column or field that the suite itself holds. Showing one shows nothing."""
    names = headings.stated_by(plan).union(*map(fragments.names, plan.column_sql))
    names = names.union(*(rule.mentioned_names for rule in plan.rules))
    return names | {part for name in names for part in name.split(".")}


def finds_row_value(rule: RulePlan) -> bool:
    """A freshness rule's newest time does not count: it says when the table was last loaded."""
    return isinstance(rule.shape, WholeTable) and any(one.function in _PICKS_A_ROW for one in _statistics(rule.shape))


def has_private_figure(rule: RulePlan, private: Collection[str]) -> bool:
    """Whether what a whole-table rule finds can be a private value. A sum can: its other rows may be 0."""
    shape = rule.shape
    if not isinstance(shape, WholeTable):
        return False
    columns = [column for one in _statistics(shape) if one.function not in _COUNTS for column in one.columns]
    columns += shape.columns if shape.check in ("freshness", "no_gaps") else []
    return any(is_private(column, private) for column in columns)


def _statistics(shape: WholeTable) -> list[Statistic]:
    return [one for one in shape.arguments.values() if isinstance(one, Statistic)]


def magnitude(figure: object) -> list[int] | None:
    """A number to within 5%, which is enough to find an incident: its sign, its step, and whether it is whole."""
    if not isinstance(figure, (int, float)) or not math.isfinite(figure):
        return None
    step = round(math.log(abs(figure)) / _STEP) if figure else 0
    return [(figure > 0) - (figure < 0), step, int(isinstance(figure, int))]


def roughly(stored: list[int]) -> float:
    """A number of this magnitude."""
    sign, step, is_whole = stored
    number = sign * math.exp(step * _STEP)
    return round(number) if is_whole else number


def incident_message(is_incident: bool) -> str:
    return without_numbers("The observed value, which is private,", is_incident)


def digest(text: str) -> str:
    """By this a value is recognised when it is met again."""
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def field_name(path: str, private: Collection[str], stated: Collection[str] = ()) -> str:
    """With a digest for each key inside a private column, since keys can be data. What the suite states stays."""
    if not is_among(path, private):
        return path
    known, parts = {name.lower().replace("`", "") for name in [*private, *stated]}, path.lower().split(".")
    kept = max((length for length in range(1, len(parts) + 1) if ".".join(parts[:length]) in known), default=1)
    return _digested(path, kept)


def field_identity(path: str) -> str:
    """The same for a field whether or not `field_name` has hidden it."""
    return _digested(path.lower(), 1)


def _digested(path: str, kept: int) -> str:
    parts = path.split(".")
    hidden = (part if _DIGESTED.fullmatch(part) else f"#{digest(part.lower())[:6]}" for part in parts[kept:])
    return ".".join([*parts[:kept], *hidden])


def type_name(name: str) -> str:
    """Of a private column, whose structs' keys can be data."""
    return _STRUCT.sub(lambda found: found[0] if "struct<#" in found[0] else f"struct<#{digest(found[0])[:6]}>", name)


def type_names(schema: Mapping[str, str], private: Collection[str]) -> dict[str, str]:
    return {name: type_name(kind) if is_private(name, private) else kind for name, kind in schema.items()}


def file_name(path: str, private: Collection[str]) -> str:
    """With a digest for the value of each private partition."""
    return _with_digests(path, lambda column: is_private(unquote(column), private)) if private else path


def file_identity(path: str) -> str:
    """The same for a file whether or not `file_name` has hidden its partitions."""
    return _with_digests(path, lambda column: True)


def _with_digests(path: str, hides: Callable[[str], bool]) -> str:
    return _PARTITION.sub(lambda found: f"{found[1]}=#{digest(found[2])}" if hides(found[1]) else found[0], path)


def in_message(message: str, private: Collection[str], stated: Collection[str] = ()) -> str:
    """An error names files, types and fields, and in those partition values and keys. `stated` is in lower case."""
    if not private:
        return message
    message = _STRUCT_IN_TEXT.sub("struct<...>", message)
    for name in (re.escape(name.replace("`", "")) for name in private):
        message = re.sub(rf"(?i)(?<![^/\s:])({name}(?:_[a-z]+)?=)(?:[^/\n]*(?=/)|[^/\s]*)", rf"\1{PRIVATE}", message)
        field = rf"(?im)(?<![\w/.])({name}(?:\[\])*\.)\S.*?{_END_OF_KEY}"
        message = re.sub(field, lambda found: found[0] if found[0].lower() in stated else found[1] + PRIVATE, message)
    return message
