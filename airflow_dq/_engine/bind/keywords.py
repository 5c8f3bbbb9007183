"""Tells a column that is called `end`, `case` or `order` from the keyword, so that no rewrite mistakes it."""

from __future__ import annotations

from collections.abc import Callable

from airflow_dq._core import sql
from airflow_dq._core.tokens import NOTHING, Token, at

_BEFORE_OPERAND = {"and", "or", "not", "case", "when", "then", "else", "between", "like", "ilike", "rlike", "regexp"}
_BEFORE_OPERAND |= {"div", "select", "distinct", "from", "where", "having", "on", "by"}
_AFTER_OPERAND = {"and", "or", "not", "is", "in", "between", "like", "ilike", "rlike", "regexp", "div", "collate"}
_AFTER_OPERAND |= {"when", "then", "else", "end", "as", "asc", "desc", "nulls", "from", "where", "group", "having"}
_AFTER_OPERAND |= {"order", "limit", "rows", "range"}
_NEVER_BARE = {"not", "select", "distinct", "from"}  # each can stand before -1, as a column can
# Spark takes each of these for a column where it expects a value.
_KEYWORDS = {*_BEFORE_OPERAND, *_AFTER_OPERAND, "over", "partition", "window", "interval", "current", "preceding"}
_KEYWORDS |= {"following", "join", "inner", "left", "right", "full", "cross", "union", "except", "intersect", "qualify"}


def quote_columns(siblings: list[Token], is_column: Callable[[Token], object]) -> None:
    """Put backticks around each keyword that stands for a column or a field, in place and at any depth."""
    expects_operand = True
    for position, token in enumerate(siblings):
        quote_columns(token.inner, is_column)
        before = at(siblings, position - 1)
        is_bare_column = expects_operand and token.key not in _NEVER_BARE and _is_operand(siblings, position, is_column)
        if token.key in _KEYWORDS and (before.key == "." or (is_bare_column and is_column(token))):
            token.kind, token.text = "quoted", sql.name(token.text)
        if token.key == "*":
            expects_operand = not expects_operand  # as in SELECT * FROM, or as in a * b
        elif token.key != "not":  # which changes nothing, as in NOT a, and as in a NOT IN
            expects_operand = token.key in _BEFORE_OPERAND or (token.kind == "symbol" and token.key != "]")


def _is_operand(siblings: list[Token], position: int, is_column: Callable[[Token], object]) -> bool:
    before, word, after = (at(siblings, position + step) for step in (-1, 0, 1))
    if before.key == "case":  # in CASE when WHEN 1, the first is the column, and in CASE WHEN when > 1 the second
        return word.key != "when" or (after.key == "when" and not _is_operand(siblings, position + 1, is_column))
    if word.key == "case" and (
        after.key == "when" or (is_column(after) and _next_part(siblings, position + 2) == "when")
    ):
        return False
    return after is NOTHING or after.kind == "symbol" or after.key in _AFTER_OPERAND


def _next_part(siblings: list[Token], start: int) -> str:
    """The next keyword of a CASE. In `CASE end WHEN`, it shows that `end` is what is compared."""
    return next((token.key for token in siblings[start:] if token.key in ("case", "when", "then", "else")), "")
