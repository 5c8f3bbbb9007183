"""Lets the executors confirm that large CSV files hold one well-formed record on each line.

They only ever confirm. A file with any other line goes to the strict parser, which decides, and names the line.
"""

from __future__ import annotations

from typing import NamedTuple

from airflow_dq._core import sql
from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.file_io import is_utf8
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import screening
from airflow_dq._storage.read.csv_dialect import MAX_FIELD_LENGTH, CsvDialect
from airflow_dq._storage.read.screening import NOT_UTF8, coded


class Screened(NamedTuple):
    records: int = 0  # with the headers
    has_blank_rows: bool = False
    doubtful: list[str] | None = None  # the files again, the likeliest first, unless every line is confirmed


def is_possible(env: SparkEnvironment, dialect: CsvDialect) -> bool:
    is_plain = len(dialect.separator) == 1 and not (dialect.comment or dialect.skips_leading_spaces)
    return env.backend.file_io.screens_lines and is_plain and is_utf8(dialect.encoding)


def screen(env: SparkEnvironment, paths: list[str], dialect: CsvDialect, width: int) -> Screened:
    is_record = f"octet_length(value) < {MAX_FIELD_LENGTH} AND value RLIKE {sql.text(_record(dialect, width))}"
    is_blank = f"btrim(value, {sql.text(dialect.separator + ' ')}) = ''"
    # A doubtful line counts towards its file.
    kind = f"CASE WHEN {is_record} THEN 'record' WHEN value = '' THEN 'empty' WHEN {is_blank} THEN 'blank' "
    kind += "ELSE input_file_name() END AS kind"
    try:
        lines = screening.lines(env, paths)
        counts = {row[0]: row[1] for row in lines.selectExpr(kind).groupBy("kind").count().collect()}
    except failures.SPARK_ERRORS:  # such as a damaged archive, which the parser explains
        return Screened(doubtful=paths)
    if doubted := counts.keys() - {"record", "empty", "blank"}:
        return Screened(doubtful=screening.likeliest_first(paths, doubted))
    return Screened(counts.get("record", 0), "blank" in counts)


def _record(dialect: CsvDialect, width: int) -> str:
    """A Java pattern for a line that is a record, and not blank. It never backtracks."""
    comma, quote = coded(dialect.separator), coded(dialect.quote)
    # Escapes other than a doubled quote are left to the parser.
    never = coded(NOT_UTF8, "" if dialect.escape in (dialect.quote, '"') else dialect.escape)
    field = f"[^{comma}{never}]*+"
    if quote:
        inside = f"[^{quote}{never}]*+"
        field = f"(?:(?!{quote}){field}|{quote}{inside}(?:{quote}{quote}{inside})*+{quote})"
    return rf"\A(?![ {comma}{quote}]*+\z)(?:{field}{comma}){{{width - 1}}}+{field}\z"
