"""Recognises a row again: in a later run, on another engine, or as a target has stored it."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine import backends
from airflow_dq._engine.bind.columns import FLOATS, PLAIN, TEXT, Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.columns import casts
from airflow_dq._storage.write.partitions import as_type

_HASH, _COPY, _COPIES = "__dq_hash", "__dq_copy", "__dq_copies"


def as_text(value: str, kind: types.DataType) -> str:
    """SQL for a text that a value keeps in any session's zone, and when its column is widened. Hashes are stored."""
    if isinstance(kind, types.TimestampType):
        return f"CAST(unix_micros({value}) AS STRING)"
    if isinstance(kind, types.BinaryType):
        return f"hex({value})"
    if isinstance(kind, FLOATS):  # each engine prints these in its own way
        number = f"CAST({value} AS DOUBLE)"
        whole = f"try_cast(IF(abs({number}) < 1E15, {number}, NULL) AS BIGINT)"
        return f"CAST(IF({whole} = {number} OR {number} IS NULL, {whole}, xxhash64({number})) AS STRING)"
    if isinstance(kind, types.DecimalType) and kind.scale:
        return f"IF({value} = 0, '0', regexp_replace(CAST({value} AS STRING), '[.]?0*$', ''))"
    return f"CAST({value} AS STRING)"


def hash_of(columns: dict[str, tuple[str, types.DataType]]) -> str:
    """SQL for a hash of named values. Their order plays no part, and neither does a value that is NULL."""
    hashed = ["0"]
    leaves = [leaf for name, column in columns.items() for leaf in _leaves(name.lower(), *column)]
    for name, text in sorted(leaves):
        hashed += [text, f"IF({text} IS NULL, NULL, {zlib.crc32(name.encode(errors='replace')) >> 1})"]
    return f"xxhash64({', '.join(hashed)})"


def row_hash(rows: DataFrame, names: Collection[str] | None = None) -> str:
    chosen = [column for column in rows.schema if names is None or column.name in names]
    return hash_of({column.name: (sql.name(column.name), column.dataType) for column in chosen})


def _leaves(name: str, value: str, kind: types.DataType) -> Iterator[tuple[str, str]]:
    if not isinstance(kind, types.StructType):
        yield name, as_text(value, kind)
        return
    for inner in kind:
        yield from _leaves(f"{name}.{inner.name.lower()}", f"{value}.{sql.name(inner.name)}", inner.dataType)


def without(source: Table, stored: list[DataFrame], by: Collection[str] = ()) -> DataFrame:
    """The source's rows that are in none of these frames. A row that is stored once stands for one copy.

    They are compared `by` those columns, or else by all that both have. A target may have converted their types.
    """
    rows = source.frame
    for other in stored:
        ours, theirs = _comparable(source, other, by)
        if not ours:
            continue
        counts = backends.aggregate(
            other.selectExpr(f"{hash_of(theirs)} AS {_HASH}"), [_HASH], [f"count(*) AS {_COPIES}"]
        )
        numbered = _numbered(rows.selectExpr("*", f"{hash_of(ours)} AS {_HASH}"))
        rows = numbered.join(counts, _HASH, "left").where(f"{_COPY} > coalesce({_COPIES}, 0)")
        rows = rows.select(*map(sql.name, source.frame.columns))
    return rows


def split(source: Table, stored: DataFrame, by: Collection[str]) -> tuple[DataFrame, DataFrame]:
    """The rows whose values in these columns some stored row has, and the others."""
    ours, theirs = _comparable(source, stored, by)
    hashes = stored.selectExpr(f"{hash_of(theirs)} AS {_HASH}").where("TRUE" if theirs else "FALSE")
    rows = source.frame.selectExpr("*", f"{hash_of(ours)} AS {_HASH}")
    columns = list(map(sql.name, source.frame.columns))
    return rows.join(hashes, _HASH, "left_semi").select(*columns), rows.join(hashes, _HASH, "left_anti").select(
        *columns
    )


def chosen(rows: DataFrame, hashes: DataFrame, counts_copies: bool) -> DataFrame:
    """The rows whose hash is a `content` of that frame. With `counts_copies`, only so many as its `copies`."""
    columns = list(map(sql.name, rows.columns))
    rows = rows.selectExpr("*", f"{row_hash(rows)} AS {_HASH}")
    hashes = hashes.selectExpr(f"content AS {_HASH}", f"copies AS {_COPIES}")
    if not counts_copies:
        return rows.join(hashes, _HASH, "left_semi").select(*columns)
    return _numbered(rows.join(hashes, _HASH)).where(f"{_COPY} <= {_COPIES}").select(*columns)


def _numbered(rows: DataFrame) -> DataFrame:
    return rows.selectExpr("*", f"row_number() OVER (PARTITION BY {_HASH} ORDER BY {_HASH}) AS {_COPY}")


def _comparable(
    source: Table, other: DataFrame, by: Collection[str]
) -> tuple[dict[str, tuple[str, types.DataType]], dict[str, tuple[str, types.DataType]]]:
    """The columns that both have, each in one type."""
    wanted, known = {name.lower() for name in by}, Names(other.schema)
    ours, theirs = {}, {}
    for column in source.frame.schema:
        stored = known.get(column.name)
        if not stored or (wanted and column.name.lower() not in wanted):
            continue
        if isinstance(column.dataType, PLAIN) and isinstance(stored.dataType, PLAIN):
            kinds = [source.declared.get(column.name), stored.dataType, column.dataType]
            kind = next((kind for kind in kinds if kind and not isinstance(kind, TEXT)), types.StringType())
            ours[column.name], theirs[column.name] = ((_typed(c, kind, source), kind) for c in (column, stored))
        elif (shared := _shared(column.dataType, stored.dataType)) is not None:
            values = (casts.cast(sql.name(c.name), c.dataType, shared, None).value for c in (column, stored))
            ours[column.name], theirs[column.name] = ((value, shared) for value in values)
    return ours, theirs


def _shared(first: types.DataType, second: types.DataType) -> types.DataType | None:
    """With only the fields that both have in one type."""
    if casts.same(first, second):
        return first
    if isinstance(first, types.ArrayType) and isinstance(second, types.ArrayType):
        element = _shared(first.elementType, second.elementType)
        return types.ArrayType(element) if element else None
    if not (isinstance(first, types.StructType) and isinstance(second, types.StructType)):
        return None
    known = Names(second)
    kinds = {one.name: _shared(one.dataType, other.dataType) for one in first if (other := known.get(one.name))}
    fields = [types.StructField(name, kind) for name, kind in kinds.items() if kind]
    return types.StructType(fields) if fields else None


def _typed(column: types.StructField, kind: types.DataType, source: Table) -> str:
    return sql.name(column.name) if column.dataType == kind else as_type(column, kind, source.text_format)
