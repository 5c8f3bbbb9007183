"""Rehearses a publish in the check's job. `rehearsal` says what that is for."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import replace

from airflow_dq._core.jobs import PublishJob
from airflow_dq._job import discretion, rehearsal
from airflow_dq._job.holdings import Holder, writes_of
from airflow_dq._job.publishing import Publishing
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.ledger import places
from airflow_dq._storage.ledger.lock import RehearsedLock, newest_state
from airflow_dq._storage.write.folder import FolderTarget


def rehearse(env: SparkEnvironment, job: PublishJob) -> None:
    """Leave the steps of a publish into folders on a disk beside its staged rows. Other targets need Spark anyway."""
    if not all(location.address.startswith("/") and location.kind == "path" for location in job.destination.locations):
        return
    steps: list[list[str]] = []
    folders, locks = [], []
    for write in filter(None, writes_of(job.destination, job.decision.check, "", "", job.decision.content)):
        # These come first, so that whatever changes while the rehearsal runs spoils it.
        entries, path = places.entries_of(env, write.location, ""), os.path.realpath(write.location.address)
        state = newest_state(entries.names())
        if layout.table_format(env.store(path), path):
            return
        folders.append(rehearsal.RehearsedFolder(path, str(entries), state, rehearsal.files_of(path)))
        holder = Holder.unlocked(env, write)
        if not isinstance(holder.target, FolderTarget) or holder.loads.state.commit:
            return
        locks.append(RehearsedLock(holder.loads, steps))
    with ExitStack() as resources:
        publishing = Publishing(env, job, resources, locks)
        result = discretion.without_partition_values(publishing.from_check(), job.decision.check.plan)
        folders = [replace(one, staging=writer.staging.path) for one, writer in zip(folders, publishing.writers)]
        spent = publishing.batching.spent_folders() if publishing.batching else []
        rehearsal.Rehearsal(rehearsal.premise_of(job), folders, steps, spent, result).store(job.decision.staging)
        resources.pop_all()  # the writers' staging folders stay
