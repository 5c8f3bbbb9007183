"""Quoting: the one place where a name or a value becomes Spark SQL."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timezone
from decimal import Decimal

from airflow_dq._core.errors import InvalidRule

# `${` is escaped because Spark substitutes `${name}` before it parses, even inside quotes.
_SPECIAL = re.compile(r"['\x00-\x1f]|\$(?=\{)")
_NOT_FINITE = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}


def name(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


def text(value: str) -> str:
    escaped = _SPECIAL.sub(lambda match: f"\\u{ord(match[0]):04x}", value.replace("\\", "\\\\"))
    return f"'{escaped}'"


def as_pattern(*texts: str) -> str:
    """These characters in a Java pattern, inside or outside brackets."""
    return "".join(f"\\x{{{ord(character):x}}}" for text in texts for character in text)


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return text(value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, (int, float, Decimal)):
        return _number(value)
    if isinstance(value, datetime):
        if value.tzinfo is None:
            return f"TIMESTAMP_NTZ '{value.isoformat(sep='T')}'"
        return f"TIMESTAMP '{value.astimezone(timezone.utc).isoformat(sep='T')}'"
    if isinstance(value, date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, (list, tuple)):
        return f"array({', '.join(map(literal, value))})"
    raise InvalidRule(
        f"a {type(value).__name__} cannot be written as a SQL literal. Use text, a number, a date or a list"
    )


def _number(value: int | float | Decimal) -> str:
    if not math.isfinite(value):
        return f"CAST('{_NOT_FINITE[str(float(value))]}' AS DOUBLE)"
    if isinstance(value, float):
        written = f"{float(value)!r}D"
    elif isinstance(value, Decimal):
        written = f"{value:f}BD"
    else:
        written = str(int(value))
    # Brackets keep `a -{{ x }}` from turning into a comment.
    return f"({written})" if written.startswith("-") else written


def any_of(conditions: Iterable[str]) -> str:
    return _balanced(list(dict.fromkeys(conditions)), "OR") or "FALSE"


def all_of(conditions: Iterable[str]) -> str:
    return _balanced(list(dict.fromkeys(conditions)), "AND") or "TRUE"


def _balanced(conditions: list[str], operator: str) -> str:
    """Join as a shallow tree: a chain of a thousand terms overflows the engine's stack."""
    if len(conditions) < 2:
        return f"({conditions[0]})" if conditions else ""
    if len(conditions) <= 4:
        return "(" + f" {operator} ".join(f"({condition})" for condition in conditions) + ")"
    middle = len(conditions) // 2
    return f"({_balanced(conditions[:middle], operator)} {operator} {_balanced(conditions[middle:], operator)})"


def is_true(condition: str) -> str:
    """The condition with NULL as FALSE. Spark does not answer this from a file's statistics, which leave out NaN."""
    return f"(({condition}) <=> TRUE)"


def first_that_applies(cases: Mapping[str, str], otherwise: str = "NULL") -> str:
    """A CASE whose results are conditions, of which only the chosen one is evaluated.

    It gives numbers, because an engine may flatten a CASE of booleans into AND and OR, whose sides all run.
    """
    branches = " ".join(f"WHEN {applies} THEN CAST({result} AS INT)" for applies, result in cases.items())
    return f"(CASE {branches} ELSE CAST({otherwise} AS INT) END = 1)"
