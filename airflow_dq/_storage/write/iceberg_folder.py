"""Publishes into an Iceberg table by its path, on an engine that has no catalog for it."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._engine.backends import failures
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.read.iceberg_log import IcebergLog
from airflow_dq._storage.write import merge_statements
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.iceberg_commits import find_commit
from airflow_dq._storage.write.iceberg_metadata import IcebergMetadata
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.table_commit import Note
from airflow_dq._storage.write.table_rows import Selection

_CONFLICT, _TRIES = "expected snapshot", 5
_STATIC = {"overwrite-mode": "static"}


class IcebergFolderTarget(LakeTarget):
    def __init__(self, env: SparkEnvironment, write: Write, exists: bool) -> None:
        super().__init__(env, write, "iceberg", exists)
        self._uri = env.uri(write.location.address)

    @cached_property
    def _metadata(self) -> IcebergMetadata:
        return IcebergMetadata(self._env.store(self._location.address), self._location.address)

    def _partitioning(self) -> list[PartitionField]:
        return self._metadata.partitioning

    def _name_in_sql(self) -> str:
        return f"iceberg.{sql.name(self._uri)}"

    def _newest_commit(self) -> str:
        return IcebergLog(self._env, self._location).newest()

    def _begin(self) -> dict[str, Any]:
        """This engine cannot give a snapshot an id, so that is known by its place and its number of rows."""
        return {**super()._begin(), "rows": self._count if self._only_adds and not self._removed else None}

    def _find_commit(self, lock: Lock, note: Note) -> list[str] | None:
        return find_commit(self._env, self._location, note)

    def _fence(self, note: Note) -> None:
        """A write that has begun fails once the table has a new snapshot."""
        if not note.has_failed:
            self._read_table().limit(0).write.format("iceberg").mode("append").save(self._uri)

    def how_to_erase(self) -> str:
        return (
            "Iceberg keeps the old files, with the rows in them, until you call its procedures expire_snapshots and "
            "remove_orphan_files, from an engine that has a catalog for the table."
        )

    def set_up(self) -> None:
        if self._new_columns:
            nulls = [f"{casts.null(column.dataType)} AS {sql.name(column.name)}" for column in self._new_columns]
            no_rows = self._read_table().limit(0).selectExpr("*", *nulls)
            self._writer(no_rows, "append", {"mergeSchema": "true"}).save(self._uri)

    def _create(self, rows: DataFrame) -> Commit:
        return partial(self._save_new_table, rows, {}, self._partitions_for_new_table())

    def _append(self, rows: DataFrame) -> Commit:
        return partial(self._append_unless_overtaken, rows)

    def _append_unless_overtaken(self, rows: DataFrame) -> None:
        """A plain append could not be fenced off. A MERGE that only inserts can, and is recorded as an append."""
        for tries_left in reversed(range(_TRIES)):
            try:
                self._run(merge_statements.append(self._for_merge(rows)))
                return
            except failures.SPARK_ERRORS as error:
                if _CONFLICT not in str(error) or not tries_left:
                    raise
                self._lock.require_held()  # so the other commit was another program's

    def _overwrite(self, rows: DataFrame) -> Commit:
        return partial(self._save, rows, "overwrite", {"replaceWhere": "TRUE"})  # only a condition makes it conflict

    def _replace_schema(self, rows: DataFrame) -> Commit:
        options = {**_STATIC, "overwriteSchema": "true"}
        return partial(self._save, rows, "overwrite", options, self._partitions_for_new_schema(rows))

    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit:
        plain = {field for field in self._partitioning() if not field.transform}
        if removed.fields and set(removed.fields) <= plain and self._metadata.has_whole_partitions:
            return partial(self._save, rows, "overwrite", {"replaceWhere": removed.condition})
        return partial(self._run, merge_statements.replace_where(rows, removed.condition))
