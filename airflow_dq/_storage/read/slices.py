"""The slice of an incremental source: the rows whose value in one column lies after one mark, up to another."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pyspark.sql import types

from airflow_dq._core import messages, sql
from airflow_dq._core.errors import InvalidRule, JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.measurements import Slice
from airflow_dq._engine.bind import conversions, profiles
from airflow_dq._engine.bind.columns import TEXT, TIMES, Value
from airflow_dq._engine.bind.dataset import Dataset, Table

# A mark keeps its kind of value, and not its column's type, which may be widened later.
_KINDS: dict[str, Any] = {
    "number": (types.IntegralType, types.DecimalType),
    "instant": types.TimestampType,
    "time": TIMES,
    "text": TEXT,
}


def rows(table: Table, location: ResolvedLocation) -> Table:
    """Of an open slice, also the rows without a value, so that `closed` can refuse them."""
    found = location.slice
    assert found is not None
    if found.is_open and found.after is None:
        return table
    if not found.is_open and found.up_to in (None, found.after):
        return replace(table, frame=table.frame.where("FALSE"))
    value = _value(table, location, found.kind)
    limits = [] if found.after is None else [f"{value.sql} > {_literal(found.after, value)}"]
    if found.is_open:
        return replace(table, frame=table.frame.where(f"{limits[0]} OR {value.sql} IS NULL"))
    limits.append(f"{value.sql} <= {_literal(str(found.up_to), value)}")
    return replace(table, frame=table.frame.where(sql.all_of(limits)))


def closed(table: Table, location: ResolvedLocation) -> Slice:
    """End the open slice at the greatest value that its rows have now. Rows that come later belong to the next."""
    found = location.slice
    assert found is not None
    if found.kind is None and not table.frame.head():
        return Slice()
    value = _value(table, location, found.kind)
    greatest = f"unix_micros(max({value.sql}))" if _kind(value) == "instant" else f"max({value.sql})"
    totals = table.frame.selectExpr(f"CAST({greatest} AS STRING) AS mark", f"count_if({value.sql} IS NULL) AS n")
    mark, missing = totals.collect()[0]
    if missing:
        raise JobError(
            f"incremental: {value.name} is NULL{' or unreadable' * bool(value.text)} in "
            f"{messages.amount(missing, 'row')}, which no check would ever see. Give them a value, or leave them out "
            "with where."
        )
    return Slice(_kind(value), found.after, found.after if mark is None else mark)


def _value(table: Table, location: ResolvedLocation, kind: str | None) -> Value:
    try:
        value = Dataset(table).value(str(location.incremental))
    except InvalidRule as cause:
        raise SuiteError(f"incremental: {cause}") from None
    if table.from_text and isinstance(value.type, TEXT):
        value = _converted(table, value, kind)
    if _kind(value) is None or kind not in (None, _kind(value)):
        wanted = (
            f"the kind of value that its last mark has ({kind})" if kind else "whole numbers, decimals, times or text"
        )
        raise SuiteError(f"incremental: {value.name} is {value.type.simpleString()}, but must hold {wanted}.")
    return value


def _converted(table: Table, value: Value, kind: str | None) -> Value:
    """As text, 10 would come before 9. The first check finds out what the text holds."""
    if kind is None:
        (profile,) = profiles.of(table.frame, [value.sql], table.text_format)
        kind = "number" if profile.numbers >= max(profile.times, 1) else "instant" if profile.times else "text"
    if kind == "text":
        return value
    wanted = types.DecimalType(38, 9) if kind == "number" else types.TimestampType()
    return replace(value, sql=conversions.typed(value.sql, wanted, table.text_format), type=wanted, text=value.sql)


def _kind(value: Value) -> str | None:
    return next((name for name, classes in _KINDS.items() if isinstance(value.type, classes)), None)


def _literal(mark: str, value: Value) -> str:
    """In the column's own type, so that the condition can be pushed down."""
    if isinstance(value.type, types.TimestampType):
        return f"timestamp_micros({int(mark)}L)"
    if isinstance(value.type, types.IntegralType):
        return f"({math.floor(Decimal(mark))}L)"
    text = f"{Decimal(mark):f}" if isinstance(value.type, types.DecimalType) else mark  # never 0E-9
    return sql.text(text) if isinstance(value.type, TEXT) else f"CAST({sql.text(text)} AS {value.type.simpleString()})"
