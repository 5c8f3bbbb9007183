"""Checks the partitions that a gate is told to replace, and writes their values as text that Spark casts."""

import math
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from airflow_dq._core.errors import SuiteError, suggestion


def require_mode(mode: str | None, partitions: object) -> None:
    if partitions is not None and mode != "overwrite_partitions":
        raise SuiteError("partitions works only with mode overwrite_partitions. Set that mode, or remove partitions.")


def require_columns(partitions: object, partition_by: Sequence[str]) -> None:
    if not (isinstance(partitions, Mapping) and partitions and all(isinstance(n, str) and n for n in partitions)):
        raise SuiteError("partitions takes one or more columns with their values, such as {'day': '2026-03-01'}.")
    names = [name.lower() for name in partitions]
    for name in partitions:
        if names.count(name.lower()) > 1:
            raise SuiteError(f"partitions names the column '{name}' twice. Give it one list of values.")
        if "{{" in name:
            raise SuiteError(f"partitions: the column {name!r} is a template, but only values can be. Name it.")
        if partition_by and name.lower() not in map(str.lower, partition_by):
            raise SuiteError(
                f"partitions names the column '{name}', which is not in partition_by. "
                + suggestion(name, partition_by, "partition columns")
            )


def values_of(given: Any) -> list[Any]:
    is_list = isinstance(given, Collection) and not isinstance(given, str | bytes | Mapping)
    return list(given) if is_list else [given]


def texts_of(column: str, given: Any) -> list[str | None]:
    if not values_of(given):
        raise SuiteError(f"partitions: the list of values for '{column}' is empty. Give at least one.")
    return list(dict.fromkeys(_text(column, value) for value in values_of(given)))


def partitions_of(mode: str, partitions: Any, partition_by: Sequence[str]) -> dict[str, list[str | None]]:
    require_mode(mode, partitions)
    if partitions is None:
        return {}
    require_columns(partitions, partition_by)
    return {column: texts_of(column, given) for column, given in partitions.items()}


def _text(column: str, value: Any) -> str | None:
    """No message quotes a value: partition values are row values."""
    if value is None:
        return None
    if isinstance(value, str):
        if not value.strip():
            raise SuiteError(f"partitions: a value for '{column}' is empty. Give the value, or None for NULL.")
        if "{{" in value:
            raise SuiteError(f"partitions: a value for '{column}' holds {{{{, so a template was not rendered.")
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return datetime.isoformat(value.astimezone(UTC) if value.tzinfo else value, sep=" ")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, int | float | Decimal) and math.isfinite(value):
        return f"{value:f}" if isinstance(value, Decimal) else str(value)
    raise SuiteError(
        f"partitions: a value for '{column}' is a {type(value).__name__}. "
        "Give text, a finite number, a boolean, a date, a time or None, or a list of them."
    )
