"""The reference `target`: the gate's own target, without the rows of the batch that is being checked."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import OWN_TARGET, CheckJob, Destination
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write import writer
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.targets import open_target


def references(env: SparkEnvironment, job: CheckJob, source: Table) -> dict[str, Table]:
    """For a check, which takes no lock: the publish finds out whether the target has changed since."""
    if job.destination is None:
        return {}
    write = write_of(job.destination, job.plan.suite, source, scratch="", work_dir=job.work_dir)
    target = open_target(env, write)
    state = writer.state_of(env, write) if target.exists else State()
    return {OWN_TARGET: as_reference(target, write, state, source, source.frame)}


def write_of(destination: Destination, suite: str, source: Table, scratch: str, work_dir: str) -> Write:
    assert destination.target, "the destination has a target"
    return Write(
        location=destination.target,
        mode=Mode(destination.mode),
        suite=suite,
        batch=destination.batch,
        scratch=scratch,
        work_dir=work_dir or scratch,
        partition_by=destination.partition_by,
        partitions=destination.partitions,
        merge=destination.merge,
        started=destination.started,
    ).reading_like(source)


def as_reference(target: Target, write: Write, state: State, source: Table, replacing: DataFrame) -> Table:
    """`replacing` are the rows whose partitions the write is taken to replace."""
    table = with_columns_of(source, target.read_without([write], state))
    if write.mode in (Mode.APPEND, Mode.MERGE):
        return table
    return replace(table, staying=with_columns_of(source, target.read_without([write], state, replacing)).frame)


def with_columns_of(source: Table, table: Table | None) -> Table:
    """A column that the target has yet to get is NULL there."""
    if table is None:
        nulls = [f"{casts.null(column.dataType)} AS {sql.name(column.name)}" for column in source.frame.schema]
        return replace(source, frame=source.frame.sparkSession.range(0).selectExpr(*nulls), expected_rows=None)
    known = Names(table.frame.schema)
    missing = [column for column in source.frame.schema if not known.get(column.name)]
    nulls = [f"{casts.null(column.dataType)} AS {sql.name(column.name)}" for column in missing]
    return replace(table, frame=table.frame.selectExpr("*", *nulls)) if nulls else table
