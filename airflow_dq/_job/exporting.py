"""The rows job: it writes all rows that break one rule, for a person to look at."""

from __future__ import annotations

import uuid
from dataclasses import replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import RowsJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._engine import segments, split
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.columns import NESTED
from airflow_dq._job import checking
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout

_PART = "__dq_part"


def export(env: SparkEnvironment, job: RowsJob) -> Measurements:
    """The job's rule drops every violation, so the dropped rows are the ones that are asked for."""
    if env.store(job.output).kind(job.output):
        raise JobError(f"{job.output} exists already. Remove it, or name another output.")
    with checking.opened(env, job.check, rereads=True) as (source, references):
        bound = bind(job.check.plan, source, references)
        measured, bound = checking.measure(bound)
        ((name, found),) = measured.rules.items()
        if found.violations:
            _save(env, split.violating(bound, name), job.output)
        found = replace(found, segments=segments.of_rules(bound, measured.rules).get(name, []))
    return replace(measured, rules={name: found})


def _save(env: SparkEnvironment, rows: DataFrame, output: str) -> None:
    """A path that ends like a file's becomes one file, and any other a folder. Nothing shows before all is written."""
    store, format = env.store(output), layout.format_of(output)
    options = {"sep": "\t"} if layout.extension(output) == "tsv" else {}
    staging = f"{output.rpartition('/')[0]}/.dq-rows-{uuid.uuid4().hex[:12]}"
    if format == "csv":
        rows = replace_columns(rows, {column.name: text for column in rows.schema if (text := _for_csv(column))})
    if format:  # some engines write several files for one task, but only one for each partition
        rows = rows.selectExpr("*", f"1 AS {_PART}").repartition(1)
    try:
        files.save(env, rows, staging, format or "parquet", options, [_PART] if format else [])
        written = list(store.files(staging))
        is_one_file = format and len(written) == 1  # a setting such as maxRecordsPerFile can make more
        for name in written:
            store.move(f"{staging}/{name}", output if is_one_file else f"{output}/{name.rpartition('/')[2]}")
    finally:
        store.delete(staging)


def _for_csv(column: types.StructField) -> str | None:
    if isinstance(column.dataType, NESTED):
        return f"to_json({sql.name(column.name)})"
    return f"hex({sql.name(column.name)})" if isinstance(column.dataType, types.BinaryType) else None
