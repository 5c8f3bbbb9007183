"""Finds the columns and struct fields to watch, and writes the SQL by which each one's values are sampled."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.plan import Plan
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import TEXT, Value
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.watch.summaries import MAX_TEXT

MAX_COLUMNS = 5_000
_OUR_MARKS = "_dq_"  # a table that a gate published has such columns, and its batches have not


@dataclass(frozen=True)
class Watched:
    """`kind` is number, text, time, epoch (seconds), boolean, size (of a list, map or binary) or presence."""

    name: str
    kind: str
    value: str  # SQL that is cheap to hash
    cell: str  # SQL for the short text that a sampled row brings


def fields(data: Dataset, plan: Plan) -> list[Value]:
    """The source's columns, the computed ones that `watch` lists, and the fields of their structs."""
    listed = {name.lower().replace("`", "").split(".")[0] for name in (plan.watch.columns if plan.watch else [])}
    names = [value.name for value in data.source if not value.name.startswith(_OUR_MARKS)]
    names += [name for name in plan.computed if name.lower() in listed]
    found = {field.name: field for name in names for field in _with_fields(data.value(sql.name(name)))}
    return list(found.values())


def _with_fields(value: Value) -> Iterator[Value]:
    yield value
    if isinstance(value.type, types.StructType):
        for field in value.type:
            inner = f"{value.sql}.{sql.name(field.name)}"
            yield from _with_fields(Value(f"{value.name}.{field.name}", inner, field.dataType, value.text_format))


def type_name(value: Value) -> str:
    """A struct's fields have their own."""
    return "struct" if isinstance(value.type, types.StructType) else value.type.simpleString()


def watched(values: list[Value], plan: Plan) -> list[Watched]:
    chosen = [value for value in values if plan.watch and plan.watch.covers(value.name)]
    if len(chosen) > MAX_COLUMNS:
        raise SuiteError(
            f"watch: {len(chosen):,} columns and fields are more than the limit of {MAX_COLUMNS:,}. "
            "Choose some with columns or exclude."
        )
    return [Watched(value.name, *_reading(value)) for value in chosen]


def _reading(value: Value) -> tuple[str, str, str]:
    column, kind = value.sql, value.type
    if isinstance(kind, TEXT):
        return "text", column, _text_cell(value)
    if isinstance(kind, types.TimestampType):  # as text it would depend on the session's zone
        return "epoch", column, f"CAST(unix_seconds({column}) AS STRING)"
    if isinstance(kind, types.NumericType):
        name = "number"
    elif isinstance(kind, (types.DateType, types.TimestampNTZType)):
        name = "time"
    elif isinstance(kind, types.BooleanType):
        name = "boolean"
    elif isinstance(kind, (types.ArrayType, types.MapType, types.BinaryType)):
        size = "octet_length" if isinstance(kind, types.BinaryType) else "size"
        name, column = "size", f"IF({column} IS NULL, NULL, {size}({column}))"
    else:
        name, column = "presence", f"IF({column} IS NULL, NULL, 1)"
    return name, column, f"CAST({column} AS STRING)"


def _text_cell(value: Value) -> str:
    """A long text keeps both ends, where stray spaces are."""
    text, text_format, tail = value.sql, value.text_format, MAX_TEXT // 5
    ends = f"substring({text}, 1, {MAX_TEXT - tail}), right({text}, {tail})"
    cut = f"concat({ends}, CAST(length({text}) AS STRING), ' ', CAST(xxhash64({text}) AS STRING))"
    cell = f"IF(length({text}) > {MAX_TEXT}, {cut}, {text})"
    if not (text_format.date_format or text_format.timestamp_format):
        return cell
    times = (conversions.zoned(text, text_format), conversions.zoneless(text, text_format))
    return f"coalesce({', '.join(f'CAST({time} AS STRING)' for time in times)}, {cell})"
