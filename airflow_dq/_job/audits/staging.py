"""Makes a table's staging for one run, takes back what an earlier try wrote there, and removes expired ones."""

from __future__ import annotations

import time
import uuid
from contextlib import suppress
from dataclasses import asdict

from airflow_dq._core.audits import StagingName
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation, StageJob
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import State, from_stored
from airflow_dq._storage.stagings.base import Record, Staging
from airflow_dq._storage.stagings.branch import IcebergBranch
from airflow_dq._storage.stagings.bystanders import Bystanders
from airflow_dq._storage.stagings.clone import DeltaClone
from airflow_dq._storage.write import catalog, writer
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.targets import open_target

RUN_AGAIN = "Clear the gate's task stage, with its downstream tasks, so that the job runs again."


def stage(env: SparkEnvironment, job: StageJob) -> StagingName:
    env.backend.require(Feature.STAGINGS)
    require_connectors(env, job.locations)
    write = Write(job.table, Mode.APPEND, job.suite, job.name, "", job.work_dir)
    target = open_target(env, write)
    staging = staging_of(env, job.table, target, job.name)
    if job.by_setting and not (job.by_name or staging.branch):
        raise SuiteError(f"No setting sends a job to the staging of {job.table}, which is Delta. Pass staging.table.")
    with writer.locked(env, write) as lock:
        if job.task:
            _begin_task(job, staging, lock)
        else:
            _remove_expired(env, job.table, target, lock.state)
            _make(env, job, staging, lock)
        lock.save()
    return StagingName(staging.name_in_sql, staging.branch)


def drop_if_expired(env: SparkEnvironment, table: ResolvedLocation, name: str, work_dir: str) -> bool:
    """For when no run of the table follows. Return whether the staging is gone."""
    write = Write(table, Mode.APPEND, "", "", "", work_dir, purpose="the removal of an expired staging")
    if catalog.describe(env, table.address) is None:
        raise JobError(f"Spark does not know {table}. Give it the catalog's settings with --conf.")
    with writer.locked(env, write) as lock:
        if (record := record_of(lock.state, name)) and record.until >= time.time():
            return False
        staging = staging_of(env, table, open_target(env, write), name)
        staging.drop()
        if staging.branch and staging.head():
            raise JobError("Spark cannot drop a branch without Iceberg's extensions in spark.sql.extensions.")
        if record and record.by_setting:
            Bystanders(env, work_dir, table.address).drop_branch(name)
        lock.state.stagings.pop(name, None)
        lock.save()
    return True


def staging_of(env: SparkEnvironment, table: ResolvedLocation, target: Target, name: str) -> Staging:
    if not target.exists:
        raise SuiteError(f"{table} does not exist. Create it first: a staging is a copy of it.")
    if target.format == "delta":
        return DeltaClone(env, table, name)
    if target.format == "iceberg" and table.kind == "table":
        return IcebergBranch(env, table, name)
    raise SuiteError(
        f"audit_gate needs a Delta table, or an Iceberg table in a catalog, and {table} is neither. Let the job "
        "write to another place, and publish that with quality_gate."
    )


def record_of(state: State, name: str) -> Record | None:
    return from_stored(Record, state.stagings[name]) if name in state.stagings else None


def gone(table: ResolvedLocation) -> SuiteError:
    return SuiteError(f"This run's staging of {table} has been published, or has expired. {RUN_AGAIN}")


def refuse_replacement(staging: Staging, record: Record) -> None:
    if finding := staging.undo_replacement(record):
        raise SuiteError(f"{finding} {RUN_AGAIN}")


def refuse_diverted_writes(env: SparkEnvironment, table: ResolvedLocation, work_dir: str, branch: str) -> None:
    if others := Bystanders(env, work_dir, table.address).with_branch(branch):
        raise SuiteError(
            f"The job also wrote to {', '.join(others)}, and staging.conf has sent those rows to the branch {branch} "
            f"there, which no gate publishes. Pass the job staging.table in place of staging.conf. {RUN_AGAIN}"
        )


def _make(env: SparkEnvironment, job: StageJob, staging: Staging, lock: Lock) -> None:
    until, earlier = time.time() + job.seconds, record_of(lock.state, job.name)
    if earlier and earlier.by_setting:
        staging.undo_replacement(earlier)  # by a try that failed before its check
        Bystanders(env, job.work_dir, job.table.address).drop_branch(job.name)
    lock.state.stagings[job.name] = asdict(Record("", "", "", until))  # so that a killed try's is removed in time
    lock.save()
    by_setting = job.by_setting and bool(staging.branch)
    if by_setting and isinstance(staging, IcebergBranch):
        Bystanders(env, job.work_dir, job.table.address).join()
        staging.take_writes_by_setting()
    lock.state.stagings[job.name] = asdict(Record(uuid.uuid4().hex, *staging.make(job.seconds), until, by_setting))


def _begin_task(job: StageJob, staging: Staging, lock: Lock) -> None:
    """Each try of one of the job's tasks starts from the same rows."""
    record, head = record_of(lock.state, job.name), staging.head()
    if not (record and record.id and head):
        raise gone(job.table)
    refuse_replacement(staging, record)
    savepoint = record.savepoints.setdefault(job.task, head)
    if savepoint != head:
        if not job.may_rewind:
            raise SuiteError(
                f"Task '{job.task}' has run before, and what it wrote cannot be told from the work of the tasks "
                f"beside it. {RUN_AGAIN}"
            )
        staging.rewind(savepoint, max(record.until - time.time(), 1))
        tasks = list(record.savepoints)
        record.savepoints = {task: record.savepoints[task] for task in tasks[: tasks.index(job.task) + 1]}
    lock.state.stagings[job.name] = asdict(record)


def _remove_expired(env: SparkEnvironment, table: ResolvedLocation, target: Target, state: State) -> None:
    for name in [name for name, record in state.stagings.items() if record["until"] < time.time()]:
        with suppress(JobError, OSError, *failures.SPARK_ERRORS):  # the next run tries again
            staging_of(env, table, target, name).drop()
            del state.stagings[name]
