"""The check that a publish follows. It stages the rows that it judges, so that the publish only has to commit them."""

from __future__ import annotations

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from airflow_dq._core import policy
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, PublishJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import branching, checking, no_records, rehearsing, settling, snapshots
from airflow_dq._job.holdings import Holdings, writes_of
from airflow_dq._job.identity import place_of
from airflow_dq._job.settling import Changed
from airflow_dq._job.snapshots import Snapshot
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import partitions, staging
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import short_hash
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.staging import StagingFolder
from airflow_dq._storage.write.writer import Writer, require_own_ledger

_LEFT_TO_THE_PUBLISH = (JobError, SuiteError, OSError, *failures.SPARK_ERRORS)


def check(env: SparkEnvironment, job: CheckJob) -> Measurements:
    """Any check. One that has no place to stage its rows leaves the publish to read them again."""
    place = None
    # The rows still get their verdict, unless other tables need them staged.
    with suppress(*() if job.is_one_of_several else _LEFT_TO_THE_PUBLISH):
        place = _place(env, job) if job.with_fingerprints and job.publishers else None
    if place is None:
        return no_records.check_any(env, job)
    folder, measured = place[0].path, None
    try:
        measured = no_records.check_any(env, job, partial(_staging_check, *place))
        return measured
    finally:
        if not (measured and measured.staging):
            staging.discard(env.store(folder), folder)


def _place(env: SparkEnvironment, job: CheckJob) -> tuple[StagingFolder, Target | None] | None:
    """A new staging folder, and the target if that is known."""
    in_work_dir = job.work_dir and f"{job.work_dir}/{staging.IN_WORK_DIR}"
    if job.destination:
        require_connectors(env, job.destination.locations)
        refuse_overlaps(env, job.inputs, job.destination.locations)
        write = writes_of(job.destination, job, in_work_dir, job.work_dir, place_of(env, job.source))[0]
        assert write, "a publish has a target"
        writer, work = Writer(env, write), short_hash("check", str(write.location), write.suite, write.work)
        require_own_ledger(env, write, writer.entries)  # or staged rows would be in the way of moving it here
        folder, target = StagingFolder(env, writer.staging_parent, work, write.started), writer.target
    elif "://" in in_work_dir or (in_work_dir and env.backend.runs_here(env.spark)):
        folder, target = StagingFolder(env, in_work_dir, uuid.uuid4().hex[:20], time.time()), None
    else:
        return None
    folder.make(job.waits)
    return folder, target


def _staging_check(folder: StagingFolder, target: Target | None, env: SparkEnvironment, job: CheckJob) -> Measurements:
    job, source, holdings = checking.source_of(env, job)
    layout = []
    with suppress(JobError):  # which the publish reports
        layout = partitions.resolve(target.layout if target else [], source.frame.schema)
    with checking.opened(env, job, job.plan.needs_several_scans, source, is_staged=True) as (_, references):
        stage = partial(_judge_and_settle, env, job, references, holdings, folder, layout, source)
        if target and not job.is_one_of_several and branching.suits(env, job, source, target):
            with suppress(Changed):  # a source that keeps changing is copied first
                return stage(None, may_branch=True)
            settling.discard_rewritten(env, folder)
        return stage(snapshots.take(env, job, source, references, folder, layout))


def _judge_and_settle(
    env: SparkEnvironment,
    job: CheckJob,
    references: Mapping[str, Table],
    holdings: Holdings | None,
    folder: StagingFolder,
    layout: list[str],
    source: Table,
    snapshot: Snapshot | None,
    may_branch: bool = False,
) -> Measurements:
    measured, bound = checking.judge(env, job, snapshot.table if snapshot else source, references, holdings)
    if not staging.is_permitted(env.store(folder.path), folder.path):
        raise staging.removed(folder.path)
    staged, report = replace(measured, staging=folder.path), policy.decide(job.plan, measured)
    decision, has_halted = policy.decision(job, staged, report), report.verdict == "halt"
    if has_halted and not decision.if_approved:
        return measured
    settled = None
    if may_branch and not has_halted:
        with suppress(*_LEFT_TO_THE_PUBLISH):
            settled = branching.settle(env, bound, decision, folder)
    settled = settled or settling.settle(env, bound, decision.if_approved or decision, folder, layout, snapshot)
    settled.store(env)
    if job.destination and not (has_halted or job.is_one_of_several):
        with suppress(*_LEFT_TO_THE_PUBLISH):
            rehearsing.rehearse(env, PublishJob(decision, job.destination, work_dir=job.work_dir))
    return staged
