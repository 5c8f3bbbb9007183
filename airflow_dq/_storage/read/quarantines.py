"""Reads a quarantine, and counts its rows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError, QuarantineMissing, SourceMissing
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine import backends
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.columns import side_columns
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import readings, sources
from airflow_dq._storage.read.json_files import NoRecords

COLUMNS = ["_dq_rules", "_dq_suite", "_dq_batch", "_dq_at"]


@dataclass(frozen=True)
class BatchSummary:
    """What one batch has in a quarantine."""

    suite: str
    batch: str
    at: int  # seconds since 1970
    rows: int
    rules: dict[str, int] = field(default_factory=dict)


def read(env: SparkEnvironment, location: ResolvedLocation) -> Table:
    try:
        table = sources.read_target(env, location)
    except NoRecords:  # its rows have all left
        kinds = ["ARRAY<STRING>", "STRING", "STRING", "TIMESTAMP"]
        return Table(env.spark.range(0).selectExpr(*map("CAST(NULL AS {}) AS {}".format, kinds, COLUMNS)))
    except SourceMissing as error:
        raise QuarantineMissing(str(error)) from error
    return confirmed(table, location)


def confirmed(table: Table, location: ResolvedLocation) -> Table:
    missing = [name for name in COLUMNS if name not in table.frame.columns]
    if missing:
        raise JobError(f"{location} is not a quarantine: it has no column {missing[0]}. Name the gate's quarantine.")
    return table


def data_columns(rows: DataFrame) -> list[str]:
    """The columns that came from the source."""
    own = (*COLUMNS, readings.COLUMN)
    return [name for name in rows.columns if name not in own and not side_columns.is_side_column(name)]


def of_batches(batches: list[str]) -> str:
    return f"_dq_batch IN ({', '.join(map(sql.text, batches))})"


def layouts(rows: DataFrame) -> dict[str, tuple[str, ...]]:
    """For each batch, a value that is equal for batches which can be restored together."""
    mark = side_columns.COLUMN if side_columns.COLUMN in rows.columns else "CAST(NULL AS STRING)"
    found = rows.selectExpr("_dq_batch", f"{mark} AS mark").distinct().collect()
    return {batch: (text,) if text else () for batch, text in found}


def restored(rows: DataFrame) -> DataFrame:
    """Rows of batches with one layout, in the columns and types that they were dropped with."""
    if not any(map(side_columns.is_side_column, rows.columns)):
        return rows
    marks = set(layouts(rows).values())
    assert len(marks) <= 1, "the caller groups batches by their layouts"
    originals = {side: found for mark in marks for text in mark for side, found in side_columns.from_mark(text).items()}
    columns = Names(rows.schema)
    selected = {name.lower(): sql.name(name) for name in rows.columns}
    for side, original in originals.items():
        main = columns.get(original.name)
        place = main.name.lower() if main else side  # a column that the quarantine cannot have takes its side's place
        value = original.restored(main if original.form == "converted" else columns.get(side))
        selected[place] = f"{value} AS {sql.name(main.name if main else original.name)}"
    unused = {sql.name(name) for name in rows.columns if side_columns.is_side_column(name)}
    return rows.selectExpr(*(column for column in selected.values() if column not in unused))


def summarize(rows: DataFrame) -> list[BatchSummary]:
    """Each suite's batches, the oldest first."""
    keys = ["_dq_suite", "_dq_batch"]
    totals = backends.aggregate(rows, keys, ["unix_seconds(max(CAST(_dq_at AS TIMESTAMP))) AS at", "count(*) AS n"])
    summaries = {(suite, batch): BatchSummary(suite, batch, at, count) for suite, batch, at, count in totals.collect()}
    broken_rules = rows.selectExpr(*keys, "explode(_dq_rules) AS rule")
    by_rule = backends.aggregate(broken_rules, [*keys, "rule"], ["count(*) AS n"])
    for suite, batch, rule, count in sorted(by_rule.collect()):
        summaries[suite, batch].rules[rule] = count
    return sorted(summaries.values(), key=lambda summary: (summary.suite, summary.at, summary.batch))


def rows_by_rule(batches: list[BatchSummary]) -> dict[str, int]:
    """The rule with the most rows comes first."""
    totals: Counter[str] = Counter()
    for batch in batches:
        totals.update(batch.rules)
    return dict(totals.most_common())
