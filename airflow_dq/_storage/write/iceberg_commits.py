"""Finds a load's snapshot in an Iceberg table, and keeps the branches on which appended rows wait."""

from __future__ import annotations

from contextlib import suppress

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.iceberg_log import IcebergLog, Snapshot, commit_of
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.table_commit import Note

LOAD = "airflow-dq.load"


def find_commit(env: SparkEnvironment, location: ResolvedLocation, note: Note) -> list[str] | None:
    later = IcebergLog(env, location).seen_after(note.table["after"])
    if staged := note.table.get("staged"):  # another program's snapshot, which has no id of ours
        return next((commit_of(one) for one in later if _is_or_copies(one, staged)), None)
    found = [one for one in later if _has_id(one, note.id)]
    found = found or [one for one in later if _lacks_id(note, one.get("summary") or {})]
    return commit_of(found[0]) if found else None


def is_published(env: SparkEnvironment, location: ResolvedLocation, load: str) -> bool:
    return any(_has_id(one, load) for one in IcebergLog(env, location).seen_after(""))


def earlier_try(snapshots: list[Snapshot], description: str) -> str | None:
    """The id of a load among them whose description is this one, but for the id at its end."""
    described = ((one.get("summary") or {}).get(LOAD, "").rpartition(" ") for one in snapshots)
    return next((load for batch, _, load in described if batch == description.rpartition(" ")[0]), None)


def _is_or_copies(snapshot: Snapshot, original: str) -> bool:
    return original in (commit_of(snapshot)[1], (snapshot.get("summary") or {}).get("source-snapshot-id"))


def _has_id(snapshot: Snapshot, load: str) -> bool:
    summary = snapshot.get("summary") or {}
    return any(summary.get(name, "").endswith(f" {load}") for name in (LOAD, "published-wap-id"))


def _lacks_id(note: Note, summary: dict[str, str]) -> bool:
    """Whether it is the load's all the same, from a writer that cannot give a snapshot an id."""
    if "rows" in note.table:  # Sail, whose write fails if another snapshot comes first
        added = int(summary.get("added-records", 0))
        is_fence = not added and summary.get("operation") == "append"  # or the table's creation
        return not is_fence and note.table["rows"] in (None, added)
    # A MERGE before Spark 4, which has only the id of its application.
    may_be_merge = note.table["may_merge"] and not note.has_failed and LOAD not in summary
    return bool(may_be_merge and summary.get("spark.app.id", "") == note.table["application"])


class Branches:
    def __init__(self, env: SparkEnvironment, table: str) -> None:
        self._env, self._table = env, table

    def create(self, name: str, at: str = "", days: int = 7) -> bool:
        """False if the session lacks Iceberg's extensions, or the catalog keeps no branches."""
        version = f"AS OF VERSION {int(at)}" if at else ""
        try:
            self._run(f"ALTER TABLE {self._table} CREATE OR REPLACE BRANCH {name} {version} RETAIN {days} DAYS")
        except failures.SPARK_ERRORS:
            return False
        return self.has(name)

    def has(self, name: str) -> bool:
        return name in self._log().branches()

    def table_of(self, name: str) -> str:
        """By which rows are written to the branch. The writer ignores an option that names one."""
        return f"{catalog.full_name(self._env, self._table)}.branch_{name}"

    def snapshot_of(self, load: str) -> list[str] | None:
        """With its parent."""
        snapshots = self._log().snapshots()
        found = (one for one in snapshots if (one.get("summary") or {}).get("wap.id", "").endswith(f" {load}"))
        return next(map(commit_of, found), None)

    def publish(self, commit: list[str]) -> None:
        """Also when main has moved."""
        self._call("cherrypick_snapshot", f"{int(commit[1])}L")

    def fast_forward(self, name: str, snapshot: str) -> None:
        """Only if main has not moved. Iceberg takes only a branch's name, so one is made that nobody else writes."""
        self.create(name, snapshot)
        try:
            self._call("fast_forward", f"'main', '{name}'")
        finally:
            self.drop(name)

    def show(self, snapshot: str) -> None:
        """Make it the one that readers see."""
        self._call("set_current_snapshot", f"{int(snapshot)}L")

    def _call(self, procedure: str, arguments: str) -> None:
        own = sql.name(catalog.catalog_of(self._env, self._table))
        self._run(f"CALL {own}.system.{procedure}({sql.text(self._table)}, {arguments})")

    def drop(self, name: str) -> None:
        with suppress(*failures.SPARK_ERRORS):  # it expires by itself
            self._run(f"ALTER TABLE {self._table} DROP BRANCH IF EXISTS {name}")

    def _log(self) -> IcebergLog:
        self._env.refresh(self._table)
        return IcebergLog(self._env, ResolvedLocation("table", self._table))

    def _run(self, statement: str) -> None:
        self._env.spark.sql(statement).collect()
