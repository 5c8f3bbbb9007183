"""What a variable means by its place in SQL: a value, the members of a list, or a name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import PLACEHOLDER, at
from airflow_dq._core.variable_values import Written, members, typed
from airflow_dq._core.variables import as_text, in_name, in_text, refuse_jinja, value_of

_BEFORE_LIST = ("in", "any", "some", "all")
_EQUALS = ("=", "==", "<>", "!=", "<=>")
_BEFORE_TEXT = (*_EQUALS, "like", "ilike", "rlike", "regexp", "in", "interval")
# Functions that take text: as their first argument, or after it.
_TEXT_FIRST = ("date_trunc", "date_part", "datepart", "concat_ws", *_BEFORE_LIST)
_TEXT_LATER = ("array_contains", "contains", "startswith", "endswith", "trunc", "element_at", *_BEFORE_LIST)
_BEFORE_CONDITION = {
    *("and", "or", "not", "when", "then", "else", "case", "where", "on", "having", "qualify"),
    *("select", "distinct", "by", ",", "->"),
}
# Of a value that is given, this says nothing.
NULL_TEST = re.compile(rf"(?i)\s*{PLACEHOLDER.pattern}\s+is\s+(not\s+)?null\s*")


class _Span(NamedTuple):
    text: str
    start: int
    end: int


def spread_lists(text: str, variables: Mapping[str, object], is_spark: bool = True) -> tuple[str, Mapping[str, object]]:
    """Turn `IN ({{ ids }})` into `IN ({{ ids__0 }}, {{ ids__1 }})`, and add those variables."""
    if "{{" not in text:
        return text, variables
    spread = dict(variables)
    return _spread(_with_quoted_days(text, variables), spread, is_spark), spread


def _with_quoted_days(text: str, variables: Mapping[str, object]) -> str:
    """As text, a day equals the same dates. As a date, it would fail on a text column that also holds other words."""
    spans = _spans(text)
    words = ["", "", *(span.text.lower() for span in spans), ""]
    for position, span in reversed(list(enumerate(spans))):
        value = variables.get(span.text[2:-2].strip()) if PLACEHOLDER.fullmatch(span.text) else None
        if isinstance(value, Written) and type(value.value) is date and not value.has_default:
            earlier, before, _, after = words[position : position + 4]
            if (before in _EQUALS and after not in ("+", "-")) or (earlier, before, after) == ("in", "(", ")"):
                text = f"{text[: span.start]}'{span.text}'{text[span.end :]}"
    return text


def _spans(text: str) -> list[_Span]:
    return [_Span(text[start:end], start, end) for kind, start, end in tokens.spans(text) if kind != "space"]


def _spread(text: str, variables: dict[str, object], is_spark: bool) -> str:
    spans, written, done = _spans(text), "", 0
    for position, word in enumerate(spans):
        if word.start < done or word.text.lower() not in _BEFORE_LIST:
            continue
        stated, end = _list_at(text, spans, position + 1)
        found = [_members_of(one, variables, stands_alone=len(stated) == 1) for one in stated]
        if all(one is None for one in found):
            continue
        listed = []
        for one, several in zip(stated, found):
            listed += [_spread(one, variables, is_spark)] if several is None else several
        if listed:
            written += f"{text[done : word.end]} ({', '.join(listed)})"
        elif is_spark and word.text.lower() == "in":
            written = _in_no_list(written + text[done : word.start])
        else:
            raise InvalidRule(f"{stated[0]} is an empty list, which SQL does not allow here")
        done = end
    return written + text[done:]


def _in_no_list(before: str) -> str:
    """SQL has no empty list. So the condition whose left side ends `before` becomes FALSE, or after NOT, TRUE."""
    spans = _spans(before)
    is_negated = bool(spans) and spans[-1].text.lower() == "not"
    end = start = len(spans) - is_negated
    depth, words = 0, []
    while start:
        word, is_field = spans[start - 1].text.lower(), start > 1 and spans[start - 2].text == "."
        depth += {")": 1, "]": 1, "(": -1, "[": -1}.get(word, 0)
        words += [word] if depth == 0 and not is_field else []
        if depth < 0 or (depth == 0 and word in _BEFORE_CONDITION and not is_field):
            break
        start -= 1
    if start == end or ("end" in words and "case" in (span.text.lower() for span in spans)):
        raise InvalidRule("the list after IN is empty, and what stands before IN is not clear. Put that in brackets")
    left = before[spans[start].start : spans[end - 1].end]
    return f"{before[: spans[start].start]} (({left}) IS NULL {'OR TRUE' if is_negated else 'AND FALSE'}) "


def _list_at(text: str, spans: list[_Span], first: int) -> tuple[list[str], int]:
    """The members of the list that starts there, and its end. A variable needs no brackets."""
    if first < len(spans) and PLACEHOLDER.fullmatch(spans[first].text):
        return [spans[first].text], spans[first].end
    stated, depth, start = [], 0, first + 1
    for position in range(first, len(spans)):
        span = spans[position]
        depth += {"(": 1, ")": -1}.get(span.text, 0)
        if position == first and depth != 1:
            break
        if depth == 0 or (depth == 1 and span.text == ","):
            stated.append(text[spans[start].start : spans[position - 1].end])
            start = position + 1
        if depth == 0:
            return stated, span.end
    return [], 0


def _members_of(stated: str, variables: dict[str, object], stands_alone: bool) -> list[str] | None:
    quote = stated[0] if stated.startswith(("'", '"')) else ""
    alone = PLACEHOLDER.fullmatch(stated.strip(quote))
    if not alone or alone[1] not in variables:
        return None
    found = members(variables[alone[1]], alone[1], stands_alone and not quote)
    if found is None:
        return None
    named = {f"{alone[1]}__{number}": member for number, member in enumerate(found)}
    variables.update(named)
    return [quote + "{{ " + name + " }}" + quote for name in named]


def bare_variables(fragment: str) -> Iterator[tuple[str, bool]]:
    """Each variable outside quotes, and whether text is what usually stands there, as in `country = {{ home }}`."""
    for siblings, position, caller in tokens.walk(tokens.read(fragment)):
        if siblings[position].kind == "variable":
            before = at(siblings, position - 1).key
            is_argument = caller in _TEXT_FIRST if position == 0 else before == "," and caller in _TEXT_LATER
            yield siblings[position].variable_name, before in _BEFORE_TEXT or is_argument


def possible_names(fragment: str, variables: Mapping[str, object]) -> dict[str, str]:
    """The variables that are text where a column could be meant, by that text. Only the data can tell."""
    found = {}
    for name, is_text in bare_variables(fragment) if "{{" in fragment else []:
        if not is_text and isinstance(value := typed(variables.get(name)), str) and value:
            if NULL_TEST.fullmatch(fragment):
                raise InvalidRule(f"the variable '{name}' is text, which is never NULL. Write the column's name")
            found[value] = name
    return found


def in_query(query: str, variables: Mapping[str, object], is_spark: bool, partly: bool = False) -> str:
    """A variable becomes a literal, or where it stands for a name, a name. The rest stays as it is written.

    `partly` leaves other variables, and Jinja, for later.
    """
    if not partly:
        refuse_jinja(query)
    query, variables = spread_lists(query, variables, is_spark)
    escape = _for_spark if is_spark else _for_database
    pieces = []
    for kind, start, end in tokens.spans(query):
        text = query[start:end]
        if kind == "string" and (text[0] == "'" or (is_spark and text[0] == '"')):
            if is_spark:  # Sail and Spark 3.5 would leave out a doubled quote
                doubled, quote = rf"(\\.)|{text[0] * 2}", _for_spark(text[0])
                text = text[0] + re.sub(doubled, lambda found: found[1] or quote, text[1:-1]) + text[0]  # noqa: B023
            text = in_text(text, variables, escape, partly)
        elif kind in ("string", "quoted") or (kind == "variable" and _is_part_of_name(query, start, end)):
            text = in_name(text, variables, partly)
        elif kind == "variable" and not (partly and text[2:-2].strip() not in variables):
            value = value_of(text[2:-2].strip(), variables)
            text = sql.literal(typed(value)) if is_spark else _literal_for_database(value)
        pieces.append(text)
    return "".join(pieces)


def _is_part_of_name(query: str, start: int, end: int) -> bool:
    follows_name = re.search(r"(?i)([\w.]|\b(from|join)\s+)\Z", query[max(start - 100, 0) : start])
    return bool(follows_name or re.match(r"[\w.]", query[end : end + 1]))


def _for_spark(text: str) -> str:
    return sql.text(text)[1:-1].replace('"', "\\u0022")


def _literal_for_database(value: object) -> str:
    number = typed(value)
    is_number = isinstance(number, (int, float, Decimal)) and not isinstance(number, bool)
    return f"({number})" if is_number else f"'{_for_database(as_text(value))}'"


def _for_database(text: str) -> str:
    if "\\" in text:  # which starts an escape in some databases, and not in others
        raise InvalidRule("a variable in a database's query cannot hold a backslash")
    return text.replace("'", "''")
