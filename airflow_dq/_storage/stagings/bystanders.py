"""The other tables that spark.wap.branch diverts: those on which a gate has set write.wap.enabled too.

The setting holds for a whole session, so a job's writes to them would land on a branch that nobody publishes.
"""

from __future__ import annotations

from contextlib import suppress

from airflow_dq._engine.backends import failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.entries import FolderEntries
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.batches import short_hash
from airflow_dq._storage.write.iceberg_commits import Branches


class Bystanders:
    def __init__(self, env: SparkEnvironment, work_dir: str, table: str) -> None:
        self._env, self._folder = env, f"{work_dir}/.dq-diverted"
        self._store, self._own = env.store(self._folder), catalog.full_name(env, table)

    def join(self) -> None:
        """The gates of other tables then look at this one."""
        if not self._store.kind(file := f"{self._folder}/{short_hash(self._own)}"):
            self._store.write(file, self._own.encode())

    def with_branch(self, branch: str) -> list[str]:
        files, found = FolderEntries(self._store, self._folder), []
        for table in filter(None, map(files.read, files.names())):
            with suppress(*failures.SPARK_ERRORS):  # it was dropped, or this session does not know its catalog
                if table.lower() != self._own.lower() and Branches(self._env, table).has(branch):
                    found.append(table)
        return found

    def drop_branch(self, branch: str) -> None:
        for table in self.with_branch(branch):
            Branches(self._env, table).drop(branch)
