"""A number for a set of rows that ignores their order, and adds up when sets are joined."""

from __future__ import annotations

import zlib

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import PLAIN, Value
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.scan.counting import Measure

_PIECE = 2**21 - 1


def measure(columns: list[Value]) -> Measure:
    return Measure(exact_sum(_hash(columns)))


def exact_sum(bigint: str) -> str:
    """In three pieces, which cannot overflow below 2^42 rows. A sum of decimals takes far longer."""
    pieces = {42: f"shiftright({bigint}, 42)", 21: f"shiftright({bigint}, 21) & {_PIECE}", 0: f"{bigint} & {_PIECE}"}
    return " + ".join(f"CAST(sum({piece}) AS DECIMAL(19, 0)) * {2**bits}" for bits, piece in pieces.items())


def row_hash(frame: DataFrame, columns: list[str]) -> str:
    """SQL for a number that is equal for rows with equal values in these columns."""
    return _hash(_values(frame, columns))


def hash_of(expressions: list[str], like: DataFrame) -> str:
    """As `row_hash`, for SQL that gives the columns of that frame."""
    fields = zip(expressions, like.schema)
    return _hash([Value(column.name, text, column.dataType, TextFormat()) for text, column in fields])


def _values(frame: DataFrame, columns: list[str] | None) -> list[Value]:
    kinds = {field.name: field.dataType for field in frame.schema}
    return [Value(name, sql.name(name), kinds[name], TextFormat()) for name in columns or kinds]


def _hash(columns: list[Value]) -> str:
    hashed = []
    for value in sorted(columns, key=lambda value: value.name):
        as_text = not isinstance(value.type, PLAIN) or isinstance(value.type, types.StringType)
        # xxhash64 skips a NULL, so a column without values changes nothing. The second term keeps
        # (NULL, 1) from equalling (1, NULL).
        named = f"IF({value.sql} IS NULL, NULL, {zlib.crc32(value.name.encode(errors='replace')) >> 1})"
        hashed += [f"CAST({value.sql} AS STRING)" if as_text else value.sql, named]
    return f"xxhash64({', '.join(hashed)})"


def aggregates(frame: DataFrame, columns: list[str] | None = None) -> list[str]:
    """SQL for the number of rows and their fingerprint, over these columns or all."""
    return ["count(*) AS n", f"{measure(_values(frame, columns)).sql} AS content"]


def of(frame: DataFrame, columns: list[str] | None = None) -> tuple[int, int]:
    rows, content = frame.selectExpr(*aggregates(frame, columns)).collect()[0]
    return rows, int(content or 0)
