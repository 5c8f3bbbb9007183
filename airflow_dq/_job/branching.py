"""Stages the kept rows of an append on a branch of its Iceberg table, so that they are written only once.

The check judges the source itself then, and the fingerprints prove that the branch has the rows that it judged.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core.jobs import CheckJob, Decision
from airflow_dq._engine import backends, split
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import settling
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.identity import Identity
from airflow_dq._job.settling import Settled
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import commits
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.iceberg import IcebergTarget
from airflow_dq._storage.write.staging import StagingFolder
from airflow_dq._storage.write.targets import open_target

# Iceberg gives back these, and decimals, as they were.
_KEPT_TYPES = {"boolean", "int", "bigint", "float", "double", "string", "binary", "date", "timestamp", "timestamp_ntz"}


def suits(env: SparkEnvironment, job: CheckJob, source: Table, target: Target) -> bool:
    """The source must be cheap to read again, and the verdict final."""
    if not (isinstance(target, IcebergTarget) and job.destination and job.destination.mode == "append"):
        return False
    if job.source.kind not in ("path", "table") or source.from_text or source.declared or job.needs_destination:
        return False
    if job.plan.repairs:  # the check's fingerprint is that of the original rows
        return False
    # A table may get rows between two scans, and only one scan takes the fingerprint. Files are listed once.
    may_grow = job.source.kind == "table" or commits.position(env, job.source)
    if job.plan.halts_on_incident or (may_grow and job.plan.needs_several_scans):
        return False
    if target.exists:
        return _has_types_of(source, target)
    return job.publishes_at_once and all(
        kind in _KEPT_TYPES or kind.startswith("decimal") for _, kind in source.frame.dtypes
    )


def _has_types_of(source: Table, target: IcebergTarget) -> bool:
    """Whether the rows can be read back as they were."""
    columns = {(column.name, column.dataType.simpleString()) for column in target.fixed_columns()}
    return set(source.frame.dtypes) <= columns


def settle(env: SparkEnvironment, bound: BoundSuite, decision: Decision, folder: StagingFolder) -> Settled | None:
    """None for a rerun, which may well change nothing, for rows that have changed, and if the table takes no branch."""
    job, source = decision.check, bound.data.table
    assert job.destination and decision.fingerprints, "a publish follows"
    holdings, checked = Holdings.for_check(env, job), (decision.rows, decision.fingerprints.rows)
    batch = Identity(env, holdings, job, job.destination, source, checked).batch
    if holdings.target.load(batch) or decision.rows == decision.rows_dropped:
        return None
    kept, dropped = split.kept_and_dropped(bound, decision.drops)
    found = settling.save_dropped(env, dropped, decision, folder, "beside_branch")
    if found.count != decision.rows_dropped:
        return None
    write = replace(holdings.target.write, batch=batch)
    if not holdings.target.target.exists:
        _open(env, write).create_empty(kept)
    target, watched = _open(env, write), _Watched(env, kept)
    branch = target.stage(kept, watched.rows, holdings.loads.state, folder.attempt)
    if branch is None:
        return None
    settled = replace(settling.described(bound, decision, folder, [], found), branch=branch)
    expected = checked[0] - found.count, checked[1] - found.fingerprint
    # Spark counts the rows of a stage twice if it runs that again.
    if watched.fingerprint() != expected and fingerprint.of(settled.kept_rows(env)) != expected:
        target.drop_branch(branch.name)
        return None
    return settled


def drop(env: SparkEnvironment, write: Write) -> None:
    if write.branch:
        _open(env, write).drop_branch(write.branch.name)


def _open(env: SparkEnvironment, write: Write) -> IcebergTarget:
    target = open_target(env, write)
    assert isinstance(target, IcebergTarget)
    return target


class _Watched:
    """Rows that take their fingerprint as they are written."""

    def __init__(self, env: SparkEnvironment, rows: DataFrame) -> None:
        self._seen = env.backend.observation()
        hashed = rows.selectExpr("*", f"{fingerprint.row_hash(rows, rows.columns)} AS __dq_hash")
        totals = ["count(1) AS n", f"{fingerprint.exact_sum('__dq_hash')} AS content"]
        self.rows = hashed.observe(self._seen, *(backends.expr(rows, total) for total in totals)).drop("__dq_hash")

    def fingerprint(self) -> tuple[int, int] | None:
        with suppress(KeyError, TypeError):  # a Connect server before Spark 4 does not say
            seen = self._seen.get
            return seen["n"], int(seen["content"])
        return None
