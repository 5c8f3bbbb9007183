"""The work location: short-lived job folders, and reports that are kept for a stated time."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_dq import _pipeline
from airflow_dq._compat import conf
from airflow_dq._core import driver_protocol, wire
from airflow_dq._core.jobs import Request
from airflow_dq._launch import script
from airflow_dq._launch.job_folder import JobFolder
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import WorkFiles, work_files
from airflow_dq._suite.location import absolute, for_spark

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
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


class WorkLocation:
    def __init__(self, work_dir: str | None, folder: Path, ti: Any, launcher: Callable[[], Launcher]) -> None:
        self.root = work_root(work_dir, folder)
        self._launcher = launcher
        identity = repr((ti.dag_id, ti.run_id, ti.task_id, ti.map_index))
        readable = re.sub(r"[^A-Za-z0-9_.-]", "_", f"{ti.dag_id}.{ti.task_id}")[:120]
        self._task = f"{readable}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self._is_first_try = ti.try_number <= 1
        self._today = datetime.now(UTC).date()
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
        """Return whether this task had one."""
        return any(self._is_own(name) for name in self._prune("jobs"))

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
        """Remove staged rows. In the work location's bucket, its connection opens them."""
        bucket = "/".join(self.root.split("/")[:3])
        path = re.sub(f"^{re.escape(for_spark(bucket))}(?=/)", lambda _: bucket, staging)
        _pipeline.discard_staged(staging, lambda: work_files(path, self._launcher).delete(path))

    def keep(self, files: dict[str, str]) -> str:
        """Store files for the retention time, in a new folder, and return it."""
        self._prune("reports")
        folder = f"{self.root}/reports/{self._today}/{self._task}.{uuid.uuid4().hex[:12]}"
        self._files.make_folder(folder)
        for name, content in files.items():
            self._files.write(f"{folder}/{name}", content)
        return folder

    def kept(self, file: str) -> str | None:
        """A file that a task has kept, in this work location or in its own."""
        return work_files(file, self._launcher).read(file)

    def _prune(self, part: str) -> list[str]:
        """Remove what has expired, and what this task left. Return the names."""
        oldest = self._today - timedelta(days=max(conf.getint("dq", "report_retention_days", fallback=30), 1))
        spent = [name for name in self._files.names(f"{self.root}/{part}") if self._is_spent(name, oldest)]
        for name in spent:
            self._files.delete(f"{self.root}/{part}/{name}")
        return spent

    def _is_spent(self, name: str, oldest: date) -> bool:
        day = name.partition(".")[0]
        return bool(_DAY.fullmatch(day)) and (day < oldest.isoformat() or self._is_own(name))

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[2].startswith(f"{self._task}.")
