"""Rehearses a publish in the check's job. `rehearsal` says what that is for."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import replace

from airflow_dq._core.jobs import PublishJob, Removed
from airflow_dq._job import discretion, rehearsal
from airflow_dq._job.expiring import Expiry
from airflow_dq._job.holdings import Holder, writes_of
from airflow_dq._job.publishing import Publishing
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import journal, layout
from airflow_dq._storage.ledger import places
from airflow_dq._storage.ledger.lock import RehearsedLock, newest_state
from airflow_dq._storage.write import folder_listing
from airflow_dq._storage.write.folder import FolderTarget
from airflow_dq._storage.write.writer import Writer


def rehearse(env: SparkEnvironment, job: PublishJob) -> None:
    """Leave the steps of a publish into folders on a disk beside its staged rows. Other targets need Spark anyway."""
    if not all(location.address.startswith("/") and location.kind == "path" for location in job.destination.locations):
        return
    steps: list[list[str]] = []
    env, found, locks = folder_listing.Viewing.of(env), [], []
    for write in filter(None, writes_of(job.destination, job.decision.check, "", "", job.decision.content)):
        # The state comes before the listing, so that a publish which commits meanwhile spoils the rehearsal.
        entries, path = places.entries_of(env, write.location, ""), os.path.realpath(write.location.address)
        state = newest_state(entries.names())
        if layout.table_format(env.store(path), path):
            return
        holder, listing = Holder.unlocked(env, write), folder_listing.listing_of(env, path)
        if not isinstance(holder.target, FolderTarget) or holder.loads.state.commit or journal.among(listing.names[""]):
            return
        found.append((listing, state))
        locks.append(RehearsedLock(holder.loads, steps))
    with ExitStack() as resources:
        publishing = Publishing(env, job, resources, locks)
        result = discretion.without_partition_values(publishing.from_check(), job.decision.check.plan)
        if job.destination.quarantine_retention:
            expiry, (target, quarantine) = Expiry(job, result), locks
            result = replace(result, expired=Removed())
            if expiry.may_be_due(quarantine.loads):
                if found[1][0].will_be_rewritten:  # so the rows that will be there cannot be read yet
                    return
                remover = Writer(env, expiry.write, quarantine)
                remover.staging = publishing.writers[1].staging
                result = replace(result, expired=expiry.carry_out(remover, target.loads))
        folders = [
            rehearsal.RehearsedFolder(listing.path, str(writer.entries), state, listing.seen(), writer.staging.path)
            for (listing, state), writer in zip(found, publishing.writers)
        ]
        spent = publishing.batching.spent_folders() if publishing.batching else []
        rehearsal.Rehearsal(rehearsal.premise_of(job), folders, steps, spent, result).store(job.decision.staging)
        resources.pop_all()  # the writers' staging folders stay
