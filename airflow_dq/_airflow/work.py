"""The work location: short-lived job folders, and reports that are kept for a stated time."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_dq._compat import conf
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import JobFolder, WorkFiles, work_files
from airflow_dq._suite.location import absolute, for_spark

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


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

    @cached_property
    def _files(self) -> WorkFiles:
        return work_files(self.root, self._launcher)

    @contextmanager
    def job_folder(self) -> Iterator[JobFolder]:
        """A new folder for one job. It goes afterwards, as does any that a killed try left."""
        found_own_folder = any(self._is_own(name) for name in self._prune("jobs"))
        folder = f"{self.root}/jobs/{self._today}.{self._task}.{uuid.uuid4().hex[:12]}"
        self._files.make_folder(folder)
        # With the root in it, two Airflows that run the same DAG on one cluster differ.
        owner = hashlib.sha256(f"{self.root} {self._task}".encode()).hexdigest()[:32]
        try:
            yield JobFolder(self._files, folder, owner, follows_a_try=found_own_folder or not self._is_first_try)
        finally:
            self._files.delete(folder)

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
