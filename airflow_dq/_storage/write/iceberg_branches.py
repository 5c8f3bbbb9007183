"""The branches of an Iceberg table on which appended rows wait until they are committed."""

from __future__ import annotations

from contextlib import suppress

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.iceberg_log import IcebergLog, commit_of
from airflow_dq._storage.write import catalog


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
