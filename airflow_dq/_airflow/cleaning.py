"""Removes what tasks have left in the work locations and beside their targets, once it has expired."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from airflow_dq._airflow import lifetimes, stagings
from airflow_dq._airflow.stagings import AuditNote
from airflow_dq._airflow.work import in_work_bucket
from airflow_dq._core import secrets
from airflow_dq._launch.work_files import WorkFiles, work_files
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger import places
from airflow_dq._storage.ledger.state import State, from_stored
from airflow_dq._storage.stagings import clone
from airflow_dq._storage.write import staging

_ACTIVE = ("running", "deferred", "awaiting_input")  # these go on in a paused DAG


def live_tasks() -> set[str] | None:
    """Those of the runs that will go on. None where Airflow's database is out of reach, as inside a task."""
    with suppress(Exception):
        import sqlalchemy as sa
        from airflow.models import DagModel, DagRun, TaskInstance
        from airflow.utils.session import create_session

        task: type = TaskInstance
        columns = [getattr(task, name) for name in ("dag_id", "run_id", "task_id", "map_index", "state")]
        query = sa.select(*columns, DagModel.is_paused, DagModel.is_stale).select_from(TaskInstance)
        query = query.join(TaskInstance.dag_run).join(DagModel, DagModel.dag_id == DagRun.dag_id)
        with create_session() as session:
            found = session.execute(query.where(DagRun.state.in_(["queued", "running"]))).all()
        runs = {one[:2] for one in found if one.state in _ACTIVE or not (one.is_paused or one.is_stale)}
        return {lifetimes.task_name(*one[:4]) for one in found if one[:2] in runs}
    return None


class Cleaning:
    """What cannot be reached goes to `problems`, and stops nothing else."""

    def __init__(self, roots: Iterable[str], is_dry_run: bool) -> None:
        self._roots, self._is_dry_run, self._live = list(dict.fromkeys(roots)), is_dry_run, live_tasks()
        self.removed: list[tuple[str, str]] = []  # what it is, and where
        self.problems: list[str] = []
        self.needs_spark: dict[str, AuditNote] = {}  # by the note's file
        self._visited: dict[str, bool] = {}

    def run(self, folders: Iterable[str]) -> None:
        """`folders` are further targets and quarantines."""
        for root in self._roots:
            with self._trying(root):
                self._work_location(work_files(root), root)
        for folder in folders:
            self._beside(folder, self._roots[0])

    def _work_location(self, files: WorkFiles, root: str) -> None:
        live, days = self._live or set(), lifetimes.retention_days()
        for path in lifetimes.expired_reports(files, root, live):
            self._remove("reports", path, files.delete)
        for name in files.names(f"{root}/jobs"):
            is_old = lifetimes.is_older(name, max(days, lifetimes.LONGEST_JOB) if self._live is None else days)
            if is_old and lifetimes.task_of(name) not in live:
                self._remove("job folder", f"{root}/jobs/{name}", files.delete)
        self._staged_in(f"{root}/{staging.IN_WORK_DIR}")
        for name in files.names(f"{root}/holds"):
            if lifetimes.is_older(name, 1):
                self.forget(f"{root}/holds/{name}")
        for name in files.names(f"{root}/{stagings.FOLDER}"):
            with self._trying(file := f"{root}/{stagings.FOLDER}/{name}"):
                self._noted(file, files, root)

    def _noted(self, file: str, files: WorkFiles, root: str) -> None:
        name = file.rpartition("/")[2]
        if name.startswith(stagings.OF_AUDIT):
            if content := files.read(file):
                self._audit(from_stored(AuditNote, json.loads(content)), file, root)
        elif lifetimes.is_older(name, staging.ABANDONED_AFTER_DAYS - 1):
            are_clean = [self._beside(folder, root) for folder in json.loads(files.read(file) or "[]")]
            if all(are_clean) and lifetimes.is_older(name, staging.ABANDONED_AFTER_DAYS):
                self.forget(file)

    def _beside(self, folder: str, root: str) -> bool:
        """Return whether no old rows are left there."""
        if folder not in self._visited:
            self._visited[folder] = False
            with self._trying(folder):
                homes = [folder, *places.inside_and_beside(folder)]
                is_ledger = folder.rpartition("/")[2].startswith(places.PREFIX)
                found = [
                    self._staged_in(in_work_bucket(home, root)) for home in (homes[:1] if is_ledger else homes[1:])
                ]
                self._visited[folder] = all(found)
        return self._visited[folder]

    def _staged_in(self, parent: str) -> bool:
        files = work_files(parent)
        old = [name for name in files.names(parent) if staging.is_over_a_week_old(name)]
        commits = [str(state.commit.get("folder")) for state in _states(files, parent) if state.commit] if old else []
        needed = [*commits, *self._live_decisions()] if old else []
        spent = [
            name
            for name in old
            if not any(name.removesuffix("-taken") in text for text in needed)
            and staging.is_abandoned(f"{parent}/{name}", files.read)
        ]
        delete = partial(staging.delete, LocalStore()) if parent.startswith("/") else files.delete
        for name in spent:
            self._remove("staged rows", f"{parent}/{name}", delete)
        return spent == old and (self._is_dry_run or not set(spent) & set(files.names(parent) if spent else []))

    def _live_decisions(self) -> Iterator[str]:
        """Each names the rows that its publish will take."""
        for root in self._roots if self._live else []:
            files = work_files(root)
            for day in lifetimes.report_days(files, root, older_than=staging.ABANDONED_AFTER_DAYS - 2):
                for name in files.names(day):
                    if name.rpartition(".")[0] in (self._live or ()):
                        yield files.read(f"{day}/{name}/decision.json") or ""

    def _audit(self, note: AuditNote, file: str, root: str) -> None:
        """The ledger has the last word, because a retry makes the staging anew."""
        slack = lifetimes.LONGEST_JOB * 86400 if self._live is None else 0
        if note.until + slack > time.time() or note.task in (self._live or ()):
            return
        if note.kind != "path":
            self.needs_spark[file] = note
            return
        table = in_work_bucket(note.address, root)
        files, folder = work_files(table), clone.folder_of(table, note.name)
        states = [state for home in places.inside_and_beside(table) for state in _states(files, home)]
        if all(state.stagings.get(note.name, {"until": 0})["until"] < time.time() for state in states):
            if files.names(folder):
                self._remove("audit staging", folder, files.delete)
            self.forget(file)

    def _remove(self, kind: str, path: str, delete: Callable[[str], object]) -> None:
        with self._trying(path):
            if not self._is_dry_run:
                delete(path)
            self.removed.append((kind, path))

    def forget(self, note: str) -> None:
        if not self._is_dry_run:
            work_files(note).delete(note)

    @contextmanager
    def _trying(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store's client has errors of its own
            self.problems.append(secrets.redact(f"{path} could not be cleaned: {error}"))


def _states(files: WorkFiles, ledger: str) -> list[State]:
    names = [name for name in files.names(ledger) if name.endswith(".state")]
    return list(filter(None, (State.from_json(files.read(f"{ledger}/{name}") or "", ledger) for name in names)))
