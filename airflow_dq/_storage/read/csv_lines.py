"""Splits lines of CSV in SQL, for an engine whose reader cannot skip the spaces before a field."""

from __future__ import annotations

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read.csv_dialect import CsvDialect


def can_split(dialect: CsvDialect) -> bool:
    return len(dialect.separator) == 1 and bool(dialect.quote) and dialect.escape == dialect.quote


def split(env: SparkEnvironment, listing: Listing, dialect: CsvDialect, fields: list[str]) -> DataFrame:
    """Of validated files whose records are lines. Their headers and empty lines are among the rows."""
    schema = types.StructType(
        [types.StructField(name, types.StringType()) for name in ["__dq_line", *listing.partitions]]
    )
    lines, line = files.load(env, listing, "text", {}, schema), "rtrim('\\r', ltrim('\ufeff', __dq_line))"
    if dialect.comment:
        lines = lines.where(f"NOT startswith({line}, {sql.text(dialect.comment)})")
    comma, quote = sql.as_pattern(dialect.separator), sql.as_pattern(dialect.quote)
    pattern = sql.text(f" *({quote}(?:[^{quote}]|{quote}{quote})*{quote}|[^{comma}]*){comma}")
    found = f"regexp_extract_all(concat({line}, {sql.text(dialect.separator)}), {pattern}, 1) AS __dq_fields"
    values = [f"{_unquoted(f'get(__dq_fields, {at})', dialect.quote)} AS {name}" for at, name in enumerate(fields)]
    return lines.selectExpr("*", found).selectExpr(*values, *map(sql.name, listing.partitions))


def _unquoted(field: str, quote: str) -> str:
    inside = f"replace(substr({field}, 2, greatest(length({field}) - 2, 0)), {sql.text(quote * 2)}, {sql.text(quote)})"
    return f"IF(startswith({field}, {sql.text(quote)}), {inside}, {field})"
