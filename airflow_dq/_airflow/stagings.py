"""Notes in the work location where tasks stage rows, so that those are found even if their DAG never runs again."""

import json
import time
from dataclasses import dataclass

from airflow_dq._airflow import lifetimes
from airflow_dq._core import wire
from airflow_dq._core.jobs import (
    CheckJob,
    CheckTogether,
    Job,
    PublishJob,
    PublishTogether,
    ReplayJob,
    ResolvedLocation,
    StageJob,
)
from airflow_dq._launch.work_files import WorkFiles

FOLDER = "stagings"
OF_AUDIT = "audit."  # before the staging's name. Any other note starts with its day


@dataclass(frozen=True)
class AuditNote:
    """It is stored, so fields are only added."""

    kind: str  # of the table, like the next
    address: str
    name: str
    until: float
    task: str  # as `lifetimes.task_name` gives it


def note_job(files: WorkFiles, root: str, job: Job, task: str) -> None:
    """Before it starts, because it may be killed."""
    if isinstance(job, StageJob):
        note = AuditNote(job.table.kind, job.table.address, job.name, time.time() + job.seconds, task)
        _write(files, root, OF_AUDIT + job.name, json.dumps(vars(note)))
    else:
        note_folders(files, root, [place.address for place in _written_by(job) if place.kind == "path"])


def note_folders(files: WorkFiles, root: str, folders: list[str]) -> None:
    """Each is a target, a quarantine or a ledger."""
    if folders:
        _write(files, root, f"{lifetimes.today()}.{wire.digest(folders)}", json.dumps(folders))


def _write(files: WorkFiles, root: str, name: str, content: str) -> None:
    files.make_folder(f"{root}/{FOLDER}")
    files.write(f"{root}/{FOLDER}/{name}", content)


def _written_by(job: Job) -> list[ResolvedLocation]:
    if isinstance(job, CheckTogether | PublishTogether):
        parts = job.checks.values() if isinstance(job, CheckTogether) else job.publishes
        return [place for part in parts for place in _written_by(part)]
    if isinstance(job, ReplayJob):
        return [job.target, job.quarantine]
    return job.destination.locations if isinstance(job, CheckJob | PublishJob) and job.destination else []
