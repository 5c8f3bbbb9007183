"""Finds a load's snapshot in an Iceberg table, and keeps the branches on which appended rows wait."""

from __future__ import annotations

import re
from contextlib import suppress

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.iceberg_log import IcebergLog, commit_of
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.table_commit import Note

LOAD = "airflow-dq.load"
_OLDER_RELEASE = re.compile(r"Apache Iceberg 1\.(\d|10|11)\.|$")  # whose MERGE may take no property from the session


def find_commit(env: SparkEnvironment, location: ResolvedLocation, note: Note) -> list[str] | None:
    later = IcebergLog(env, location).seen_after(note.table["after"])
    return next((commit_of(snapshot) for snapshot in later if _is_of(note, snapshot.get("summary") or {})), None)


def _is_of(note: Note, summary: dict[str, str]) -> bool:
    if "rows" in note.table:  # Sail wrote it, and fails if another snapshot comes first
        added = int(summary.get("added-records", 0))
        is_fence = not added and summary.get("operation") == "append"  # or the table's creation
        return not is_fence and note.table["rows"] in (None, added)
    if any(summary.get(name, "").endswith(f" {note.id}") for name in (LOAD, "published-wap-id")):
        return True
    may_lack_id = note.table.get("is_merge") and _OLDER_RELEASE.match(summary.get("iceberg-version", ""))
    return bool(may_lack_id and LOAD not in summary and summary.get("spark.app.id", "") == note.table["application"])


class Branches:
    def __init__(self, env: SparkEnvironment, table: str) -> None:
        self._env, self._table = env, table

    def create(self, name: str) -> bool:
        """False if the session lacks Iceberg's extensions, or the catalog keeps no branches."""
        try:
            self._run(f"ALTER TABLE {self._table} CREATE OR REPLACE BRANCH {name} RETAIN 7 DAYS")
        except failures.SPARK_ERRORS:
            return False
        return name in self._log().branches()

    def snapshot_of(self, load: str) -> list[str] | None:
        """With its parent."""
        snapshots = self._log().snapshots()
        found = (one for one in snapshots if (one.get("summary") or {}).get("wap.id", "").endswith(f" {load}"))
        return next(map(commit_of, found), None)

    def publish(self, commit: list[str]) -> None:
        """Also when main has moved."""
        procedure = f"{sql.name(catalog.catalog_of(self._env, self._table))}.system.cherrypick_snapshot"
        self._run(f"CALL {procedure}({sql.text(self._table)}, {int(commit[1])}L)")

    def drop(self, name: str) -> None:
        with suppress(*failures.SPARK_ERRORS):  # it expires by itself
            self._run(f"ALTER TABLE {self._table} DROP BRANCH IF EXISTS {name}")

    def _log(self) -> IcebergLog:
        self._run(f"REFRESH TABLE {self._table}")
        return IcebergLog(self._env, ResolvedLocation("table", self._table))

    def _run(self, statement: str) -> None:
        self._env.spark.sql(statement).collect()
