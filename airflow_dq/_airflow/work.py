"""The work location: short-lived job folders, and reports that are kept for a stated time."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_dq import _pipeline
from airflow_dq._airflow import lifetimes, stagings
from airflow_dq._compat import conf
from airflow_dq._core import driver_protocol, wire
from airflow_dq._core.jobs import Job, Request
from airflow_dq._launch import script
from airflow_dq._launch.job_folder import JobFolder
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import WorkFiles, work_files
from airflow_dq._suite.location import absolute, for_spark

_NOTES = "notes.json"


@dataclass(frozen=True)
class Order:
    """A job, and what its task must remember to act on the answer. Both travel as JSON."""

    job: Any
    notes: Any = None

    def leave_notes(self, folder: JobFolder) -> None:
        folder.write(_NOTES, wire.dumps(self.notes))

    @classmethod
    def left_in(cls, folder: JobFolder) -> "tuple[Order, Request] | None":
        asked, notes = folder.read(driver_protocol.REQUEST), folder.read(_NOTES)
        if asked is None or notes is None:
            return None
        request = wire.loads(asked, Request)
        return cls(request.job, wire.loads(notes, object)), request


def work_root(work_dir: str | None, folder: Path) -> str:
    """The work location in use, with any connection id. A relative one is relative to `folder`."""
    home = os.environ.get("AIRFLOW_HOME", "~/airflow")
    given = work_dir or conf.get("dq", "work_dir", fallback="") or f"{home}/dq"
    root = absolute(for_spark(given), folder)
    return root if root.startswith("/") else given.rstrip("/")


def in_work_bucket(path: str, root: str) -> str:
    """As Spark addresses it, but with the work location's connection if it is in the same bucket."""
    bucket = "/".join(root.split("/")[:3])
    return re.sub(f"^{re.escape(for_spark(bucket))}(?=/)", lambda _: bucket, path)


class WorkLocation:
    def __init__(self, work_dir: str | None, folder: Path, ti: Any, launcher: Callable[[], Launcher]) -> None:
        self.root = work_root(work_dir, folder)
        self._launcher = launcher
        self._task = lifetimes.task_name(ti.dag_id, ti.run_id, ti.task_id, ti.map_index)
        self._is_first_try = ti.try_number <= 1
        self._today = lifetimes.today()
        # With the root in it, two Airflows that run the same DAG on one cluster differ.
        self.owner = hashlib.sha256(f"{self.root} {self._task}".encode()).hexdigest()[:32]

    @cached_property
    def _files(self) -> WorkFiles:
        return work_files(self.root, self._launcher)

    def new_job_path(self) -> str:
        return f"{self.root}/jobs/{self._today}.{self._task}.{uuid.uuid4().hex[:12]}"

    def make_job_folder(self, path: str) -> JobFolder:
        """Any that an earlier try left goes first."""
        follows_a_try = self.remove_job_folders() or not self._is_first_try
        self._files.make_folder(path)
        return replace(self.job_folder_at(path), follows_a_try=follows_a_try)

    def job_folder_at(self, path: str) -> JobFolder:
        return JobFolder(self._files, path, self.owner)

    def remove_job_folders(self) -> bool:
        """This task's, and those that have expired. Return whether this task had one."""
        names, days = self._files.names(f"{self.root}/jobs"), max(lifetimes.retention_days(), lifetimes.LONGEST_JOB)
        own = [name for name in names if lifetimes.task_of(name) == self._task]
        for name in {*own, *(name for name in names if lifetimes.is_older(name, days))}:
            self._files.delete(f"{self.root}/jobs/{name}")
        return bool(own)

    @contextmanager
    def job_folder(self) -> Iterator[JobFolder]:
        """A new folder for one job, which goes afterwards."""
        folder = self.make_job_folder(self.new_job_path())
        try:
            yield folder
        finally:
            folder.delete()

    @property
    def script(self) -> str:
        """As Spark addresses it."""
        return for_spark(f"{self.root}/scripts/{script.name()}")

    def put_script(self) -> None:
        file = f"{self.root}/scripts/{script.name()}"
        if self._files.read(file) != script.text():
            self._files.make_folder(f"{self.root}/scripts")
            self._files.write(file, script.text())

    def discard(self, staging: str) -> None:
        """Remove staged rows."""
        path = in_work_bucket(staging, self.root)
        _pipeline.discard_staged(staging, lambda: work_files(path, self._launcher).delete(path))

    def note_stagings_of(self, job: Job) -> None:
        stagings.note_job(self._files, self.root, job, self._task)

    def note_staged(self, folders: list[str]) -> None:
        """For a table of a catalog, only Spark knows the ledger in which rows wait."""
        stagings.note_folders(self._files, self.root, [folder.rpartition("/")[0] for folder in folders])

    def forget_audit(self, staging: str) -> None:
        self._files.delete(f"{self.root}/{stagings.FOLDER}/{stagings.OF_AUDIT}{staging}")

    def keep(self, files: dict[str, str]) -> str:
        """Store files for the retention time, in a new folder, and return it."""
        for expired in lifetimes.expired_reports(self._files, self.root):
            self._files.delete(expired)
        folder = f"{self.root}/reports/{self._today}/{self._task}.{uuid.uuid4().hex[:12]}"
        self._files.make_folder(folder)
        for name, content in files.items():
            self._files.write(f"{folder}/{name}", content)
        return folder

    def kept(self, file: str) -> str | None:
        """A file that a task has kept, in this work location or in its own."""
        return work_files(file, self._launcher).read(file)
