"""Cuts a user's SQL into the conditions that AND, OR, NOT and WHEN join, at any depth."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_dq._core.tokens import Token, at
from airflow_dq._engine.bind.mentions import EQUALS, ORDERS

_LOGIC = {"and", "or", "not"}
_SEPARATORS = {*_LOGIC, ",", "->", "case", "when", "then", "else", "end", "where", "distinct"}
_AFTER_INFIX_NOT = {"in", "between", "like", "ilike", "rlike", "regexp"}
CONDITION = "\0condition"  # the `caller` of a group that holds one


def mark(siblings: list[Token]) -> None:
    """Put each condition in brackets of its own, in place. Subqueries are left as they are."""
    bracket_cases(siblings)
    for token in siblings:
        if token.inner and not token.is_query:
            mark(token.inner)
    has_subject = at(siblings, 0).key == "case" and at(siblings, 1).key != "when"
    openers = _LOGIC if has_subject else {*_LOGIC, "when", "where"}
    for start, end in reversed(list(_runs(siblings))):
        run = siblings[start:end]
        keys = [token.key for token in run]
        compares = bool({*EQUALS, *ORDERS, "is"} & set(keys))
        is_joined = at(siblings, start - 1).key in openers or at(siblings, end).key in _LOGIC
        # As in cast(a < b AS INT), and in a window's ROWS BETWEEN 1 PRECEDING AND CURRENT ROW.
        has_other_syntax = bool({"as", "by", "preceding", "following", "current", "[", "]"} & set(keys))
        if (compares or is_joined) and not has_other_syntax and not _is_part_of_call(run):
            siblings[start:end] = [Token("group", spaced=True, inner=run, caller=CONDITION)]


def _is_part_of_call(run: list[Token]) -> bool:
    """As in position('a' IN b), whose IN compares nothing."""
    return any(token.key == "in" and at(run, position + 1).kind != "group" for position, token in enumerate(run))


def bracket_cases(siblings: list[Token]) -> None:
    """A CASE is one operand of the condition around it."""
    starts, position = [], 0
    while position < len(siblings):
        if siblings[position].key == "case":
            starts.append(position)
        elif siblings[position].key == "end" and starts and at(siblings, position - 1).key not in _SEPARATORS:
            start = starts.pop()
            if (start, position) != (0, len(siblings) - 1):
                siblings[start : position + 1] = [Token("group", spaced=True, inner=siblings[start : position + 1])]
                position = start
        position += 1


def _runs(siblings: list[Token]) -> Iterator[tuple[int, int]]:
    start, is_in_between = 0, False
    for position, token in enumerate(siblings):
        before, after = at(siblings, position - 1).key, at(siblings, position + 1).key
        if token.key == "between" or (token.key == "and" and is_in_between):
            is_in_between = token.key == "between"
        elif token.key in _SEPARATORS:
            is_operator = (
                before in ("is", ".") or after in _AFTER_INFIX_NOT or (token.key, after) == ("distinct", "from")
            )
            if not is_operator:
                if start < position:
                    yield start, position
                start = position + 1
    if start < len(siblings):
        yield start, len(siblings)
