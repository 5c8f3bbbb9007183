"""Publishes into folders on a disk without Spark.

The check goes through the whole publish, but writes down each state that it would save in a ledger, and moves no
file into the folders. If neither the ledgers nor the folders have changed since, the publish takes just those steps.
"""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace

from airflow_dq._core import wire
from airflow_dq._core.jobs import Published, PublishJob
from airflow_dq._job.holdings import writes_of
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger.entries import FolderEntries
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write import base, staging, writer
from airflow_dq._storage.write.folder_commit import FolderCommit
from airflow_dq._storage.write.folder_listing import Seen

_FILE = "rehearsal.json"
_DISK = LocalStore()


@wire.serializable
@dataclass(frozen=True)
class RehearsedFolder:
    """A target or a quarantine, as the check found it."""

    path: str
    ledger: str
    state: str  # the name of the ledger's newest
    seen: Seen
    staging: str  # where its new files are


@wire.serializable
@dataclass(frozen=True)
class Rehearsal:
    premise: str
    folders: list[RehearsedFolder]  # the target, and any quarantine
    steps: list[list[str]]  # each a ledger and its next state, which may name a commit to carry out
    spent: list[str]  # what the target's ledger no longer needs afterwards
    result: Published

    def store(self, staged: str) -> None:
        staging.attach(_DISK, staged, [folder.staging for folder in self.folders])
        _DISK.write(f"{staged}/draft", wire.dumps(self).encode())
        _DISK.move(f"{staged}/draft", f"{staged}/{_FILE}")  # so that it is whole


def premise_of(job: PublishJob) -> str:
    """What must be the same in the rehearsal and in the publish."""
    run = job.destination.run and replace(job.destination.run, earlier_batches=[])
    return wire.digest([job.decision.check.plan, job.decision.drops, replace(job.destination, started=0, run=run)])


def perform(job: PublishJob) -> Published | None:
    """None if the publish needs Spark. Nothing has changed then."""
    staged = job.decision.staging
    rehearsal = _stored(staged)
    if rehearsal is None or rehearsal.premise != premise_of(job):
        return None
    writes = writes_of(job.destination, job.decision.check, "", "", job.decision.content)
    with ExitStack() as held:
        locks = {}
        for folder, write in zip(rehearsal.folders, filter(None, writes)):
            if os.path.realpath(write.location.address) != folder.path or not os.access(folder.ledger, os.W_OK):
                return None
            lock = held.enter_context(Lock(FolderEntries(_DISK, folder.ledger), writer.holder_of(write), folder.path))
            if lock.found != folder.state or not folder.seen.still_holds(folder.path):
                return None
            writer.note_try(lock.loads, write)
            locks[folder.ledger] = lock, folder
        steps = [(*locks[ledger], _state_of(stored, ledger)) for ledger, stored in rehearsal.steps]
        if not all(_has_its_files(folder, state) for _, folder, state in steps):
            return None
        for step in steps:
            _take_step(*step)
        for path in rehearsal.spent:
            _DISK.delete(path)
            _DISK.delete_if_empty(path.rpartition("/")[0])
        for folder in rehearsal.folders:
            for leftover in staging.leftovers(_DISK, folder.staging):
                staging.delete(_DISK, leftover)
        staging.release(_DISK, staged)
    return rehearsal.result


def _state_of(stored: str, ledger: str) -> State:
    state = State.from_json(stored, ledger)
    assert state, "the rehearsal was written to its end"
    return state


def _has_its_files(folder: RehearsedFolder, state: State) -> bool:
    """They may have expired, while the check's own rows were spared for its run."""
    planned = state.commit["folder"] if state.commit else {"new": {}, "in_place": {}}
    return all(_DISK.kind(f"{folder.staging}/{file}") for file in [*planned["new"], *planned["in_place"]])


def _take_step(lock: Lock, folder: RehearsedFolder, state: State) -> None:
    lock.loads.state = replace(state, tries=lock.state.tries, records={**lock.state.records, **state.records})
    lock.save()
    if state.commit:
        commit = FolderCommit(**state.commit["folder"])
        try:
            is_done = commit.carry_out(_DISK, folder.staging, folder.path)
        except OSError:
            lock.require_held()  # a better message than the disk's own
            raise
        if not is_done:
            raise base.unconfirmed(folder.path)


def _stored(staged: str) -> Rehearsal | None:
    if not staged.startswith("/") or not os.access(f"{staged}/{_FILE}", os.R_OK):
        return None
    with _DISK.open(f"{staged}/{_FILE}") as file:
        return wire.loads(file.read().decode(), Rehearsal)
