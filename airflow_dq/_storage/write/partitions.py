"""Describes a table's partitions, counts their rows, and writes the condition for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule, JobError
from airflow_dq._core.jobs import Shrunk
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import FLOATS, PLAIN, TEXT, Names
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._storage.write.batches import Write

MAX_PARTITIONS = 10_000
PERIODS = ("years", "months", "days", "hours")
_SHRUNK_SHOWN = 10
_EPOCH = datetime(1970, 1, 1)

# One partition: for each field a number, a text or None. Ledgers store these.
Key = tuple[Any, ...]


@dataclass(frozen=True)
class PartitionField:
    """A column, and what Iceberg derives from it to partition by: one of `PERIODS`, bucket or truncate."""

    column: str
    transform: str | None = None

    def __str__(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column


class TooManyPartitions(JobError):
    pass


class SqlDialect:
    """How a store's SQL writes names and values. This is Spark's."""

    def name(self, identifier: str) -> str:
        return sql.name(identifier)

    def text(self, value: str) -> str:
        return sql.text(value)

    def value(self, text: str, kind: types.DataType) -> str:
        if isinstance(kind, types.BinaryType):
            return f"X{sql.text(text)}"
        return sql.text(text) if isinstance(kind, TEXT) else f"CAST({sql.text(text)} AS {kind.simpleString()})"

    def one_of(self, column: str, values: list[str]) -> str:
        return sql.any_of(f"{column} = {value}" for value in values)

    def time(self, moment: datetime, kind: types.DataType) -> str:
        if isinstance(kind, types.DateType):
            return sql.literal(moment.date())
        return sql.literal(moment.replace(tzinfo=timezone.utc) if isinstance(kind, types.TimestampType) else moment)


@dataclass(frozen=True)
class Replaced:
    """What a write removes from its target, for the modes that report it."""

    rows: int | None = None
    shrunk: list[Shrunk] = field(default_factory=list)

    @classmethod
    def of(cls, names: list[str], before: Mapping[Key, int], after: Mapping[Key, int]) -> Replaced:
        # Half is suspect too, unless this is the batch's only partition.
        half = int(len(after) > 1)
        shrunk = [
            Shrunk(", ".join(f"{name}={value}" for name, value in zip(names, key)), rows, after.get(key, 0))
            for key, rows in before.items()
            if after.get(key, 0) * 2 < rows + half
        ]
        shrunk.sort(key=lambda found: (found.rows_after - found.rows_before, found.partition))
        return cls(sum(before.values()), shrunk[:_SHRUNK_SHOWN])


def listed(fields: list[PartitionField]) -> str:
    return ", ".join(map(str, fields)) or "nothing"


def resolve(columns: list[str], schema: types.StructType) -> list[str]:
    """The partition columns, in the case in which the schema names them."""
    names = Names(schema)
    try:
        return [names.resolve(name, "the source")[0][0] for name in columns]
    except InvalidRule as cause:
        raise JobError(f"A partition column is unknown: {cause}") from None


def has_empty_text(rows: DataFrame, columns: list[str]) -> bool:
    text_columns = [name for name in columns if isinstance(rows.schema[name].dataType, types.StringType)]
    return bool(text_columns and rows.where(sql.any_of(f"{sql.name(name)} = ''" for name in text_columns)).head())


def refuse_empty_text(rows: DataFrame, columns: list[str]) -> None:
    """Folders and Delta tables store an empty partition value as NULL."""
    if has_empty_text(rows, columns):
        raise JobError(
            "Nothing was written: a partition_by column holds empty text, which a folder name "
            "would turn into NULL. Drop such rows with a rule, or partition by another column."
        )


def declared_schema(rows: DataFrame, write: Write) -> types.StructType:
    return types.StructType(
        [types.StructField(column.name, write.declared.get(column.name, column.dataType)) for column in rows.schema]
    )


def as_types(rows: DataFrame, names: list[str], schema: types.StructType, write: Write) -> DataFrame:
    """These columns of unchecked rows in the schema's types, with NULL for a value that does not fit."""
    columns = [rows.schema[name] for name in resolve(names, rows.schema)]
    typed = (as_type(column, schema[name].dataType, write.text_format) for column, name in zip(columns, names))
    return rows.selectExpr(*(f"{value} AS {sql.name(name)}" for value, name in zip(typed, names)))


def as_type(column: types.StructField, kind: types.DataType, text_format: TextFormat) -> str:
    value = sql.name(column.name)
    if isinstance(kind, TEXT):
        return f"CAST({value} AS STRING)"
    if isinstance(column.dataType, TEXT):
        return conversions.typed(value, kind, text_format)
    return f"try_cast({value} AS {kind.simpleString()})"


def count(rows: DataFrame, fields: list[PartitionField]) -> dict[Key, int]:
    kinds = [rows.schema[field.column].dataType for field in fields]
    keys = rows.selectExpr(*(f"{_key(*pair)} AS p{number}" for number, pair in enumerate(zip(fields, kinds))))
    found = keys.groupBy(*keys.columns).count().limit(MAX_PARTITIONS + 1).collect()
    if len(found) > MAX_PARTITIONS:
        raise TooManyPartitions(
            f"The batch has over {MAX_PARTITIONS:,} partitions, which is the limit for a Delta or Iceberg target. "
            "Publish it in smaller batches, or partition by a column with fewer values."
        )
    counts: Counter[Key] = Counter()
    for *key, number in found:
        counts[tuple(map(_normal, fields, kinds, key))] += number
    return dict(counts)


def condition(schema: types.StructType, fields: list[PartitionField], keys: Iterable[Key], dialect: SqlDialect) -> str:
    """SQL that is TRUE for the rows of these partitions."""
    kinds = [schema[field.column].dataType for field in fields]
    if not fields:
        return "TRUE" if list(keys) else "FALSE"
    last_parts: dict[Key, list[Any]] = {}
    for key in keys:
        last_parts.setdefault(key[:-1], []).append(key[-1])
    return sql.any_of(
        sql.all_of(
            _has_one_of(field, kind, parts, dialect)
            for field, kind, parts in zip(fields, kinds, [*([part] for part in first), last])
        )
        for first, last in last_parts.items()
    )


def readable(fields: list[PartitionField], key: Key) -> Key:
    """The key with times in place of numbers."""
    parts = []
    for found, part in zip(fields, key):
        if isinstance(part, int):
            part = _period(found.transform, part)[0] if found.transform else _EPOCH + timedelta(microseconds=part)
        parts.append(part)
    return tuple(parts)


def _key(field: PartitionField, kind: types.DataType) -> str:
    """SQL for a number or a text that says exactly which partition a row is in."""
    column = sql.name(field.column)
    if not isinstance(kind, PLAIN):
        raise JobError(f"partition_by: {field.column} is {kind.simpleString()}. Name a column of single values.")
    if field.transform:
        return _days_or_hours_since_1970(column, kind, in_hours=field.transform == "hours")
    if isinstance(kind, types.TimestampType):
        return f"unix_micros({column})"  # as text, two instants read alike when the clocks go back
    return f"hex({column})" if isinstance(kind, types.BinaryType) else f"CAST({column} AS STRING)"


def _normal(field: PartitionField, kind: types.DataType, key: Any) -> Any:
    """One key for a partition, whichever row and engine it comes from."""
    if key is None:
        return None
    if field.transform:
        unit = timedelta(hours=1 if field.transform == "hours" else 24)
        return (_period(field.transform, int(key))[0] - _EPOCH) // unit
    return repr(float(key)).replace("inf", "Infinity").replace("nan", "NaN") if isinstance(kind, FLOATS) else key


def _days_or_hours_since_1970(column: str, kind: types.DataType, in_hours: bool) -> str:
    if isinstance(kind, types.TimestampType):  # Iceberg's periods are in UTC, whatever the session's zone
        return f"floor(unix_seconds({column}) / {3600 if in_hours else 86400})"
    days = f"unix_date(CAST({column} AS DATE))"
    return f"{days} * 24 + hour({column})" if in_hours else days


def _has_one_of(field: PartitionField, kind: types.DataType, keys: list[Any], dialect: SqlDialect) -> str:
    column, conditions, values = dialect.name(field.column), [], []
    for key in keys:
        if key is None:
            conditions.append(f"{column} IS NULL")
        elif field.transform:
            start, end = _period(field.transform, key)
            before_end = f" AND {column} < {dialect.time(end, kind)}" if end else ""
            conditions.append(f"{column} >= {dialect.time(start, kind)}{before_end}")
        elif isinstance(key, int):
            values.append(dialect.time(_EPOCH + timedelta(microseconds=key), kind))
        else:
            values.append(dialect.value(key, kind))
    return sql.any_of([*conditions, dialect.one_of(column, values)] if values else conditions)


def _period(transform: str, key: int) -> tuple[datetime, datetime | None]:
    """When the period starts, and when the next one does. The last period of the year 9999 has no next."""
    moment = _EPOCH + (timedelta(hours=key) if transform == "hours" else timedelta(days=key))
    starts = {"years": moment.replace(month=1, day=1), "months": moment.replace(day=1)}
    start = starts.get(transform, moment)
    try:
        if transform == "years":
            return start, start.replace(year=start.year + 1)
        if transform == "months":
            return start, (start + timedelta(days=31)).replace(day=1)
        return start, start + timedelta(hours=1 if transform == "hours" else 24)
    except (OverflowError, ValueError):
        return start, None
