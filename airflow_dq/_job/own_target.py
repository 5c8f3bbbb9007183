"""The reference `target`: the gate's own target, without the rows of the batch that is being checked."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import OWN_TARGET, CheckJob
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import repairing
from airflow_dq._job.holdings import Holder, Holdings
from airflow_dq._job.identity import Identity
from airflow_dq._job.increments.series import Series
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write.batches import Mode


def references(
    env: SparkEnvironment, job: CheckJob, source: Table, holdings: Holdings | None = None
) -> dict[str, Table]:
    """For a check."""
    if not (job.destination and job.reads_own_target):
        return {}
    repaired = repairing.applied(job.plan.repairs, source)
    holder = holder_of(env, job, source, repaired, holdings or Holdings.for_check(env, job))
    return {OWN_TARGET: as_reference(holder, repaired, repaired.frame)}


def holder_of(env: SparkEnvironment, job: CheckJob, source: Table, repaired: Table, holdings: Holdings) -> Holder:
    """The target, with the write that will publish these rows."""
    assert job.destination, "the check knows where its rows will go"
    write = holdings.target.write.reading_like(repaired)
    if job.increment:
        pending = Series(env, holdings.loads, job).progress.pending or {"batch": ""}
        write = replace(write, batch=job.increment.batch or pending["batch"], mode=Mode.APPEND, partitions={})
    else:
        content = (0, 0) if job.destination.batch else fingerprint.of(source.frame)
        identity = Identity(env, holdings, job, job.destination, source, content)
        write = replace(write, batch=identity.batch)
    return holdings.target.writing(env, write)


def as_reference(holder: Holder, source: Table, replacing: DataFrame) -> Table:
    """`replacing` are the rows whose partitions the write is taken to replace."""
    target, write, loads = holder.target, holder.write, holder.loads
    table = with_columns_of(source, target.read_without([write], loads))
    if write.mode in (Mode.APPEND, Mode.MERGE):
        return table
    return replace(table, staying=with_columns_of(source, target.read_without([write], loads, replacing)).frame)


def with_columns_of(source: Table, table: Table | None) -> Table:
    """A column that the target has yet to get is NULL there."""
    if table is None:
        nulls = [f"{casts.null(column.dataType)} AS {sql.name(column.name)}" for column in source.frame.schema]
        return replace(source, frame=source.frame.sparkSession.range(0).selectExpr(*nulls), expected_rows=None)
    known = Names(table.frame.schema)
    missing = [column for column in source.frame.schema if not known.get(column.name)]
    nulls = [f"{casts.null(column.dataType)} AS {sql.name(column.name)}" for column in missing]
    return replace(table, frame=table.frame.selectExpr("*", *nulls)) if nulls else table
