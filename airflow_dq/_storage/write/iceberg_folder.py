"""Publishes into an Iceberg table by its path, on an engine that has no catalog for it."""

from __future__ import annotations

from functools import cached_property, partial

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.iceberg_log import IcebergLog
from airflow_dq._storage.write import merge_statements
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.iceberg_metadata import IcebergMetadata
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.table import Selection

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

    def _fence(self) -> None:
        self._metadata.skip_a_column_id()

    def set_up(self) -> None:
        if self._new_columns:
            nulls = [f"{casts.null(column.dataType)} AS {sql.name(column.name)}" for column in self._new_columns]
            no_rows = self._read_table().limit(0).selectExpr("*", *nulls)
            self._writer(no_rows, "append", {"mergeSchema": "true"}).save(self._uri)

    def _create(self, rows: DataFrame) -> Commit:
        return partial(self._save_new_table, rows, {}, self._partitions_for_new_table())

    def _append(self, rows: DataFrame) -> Commit:
        return partial(self._save, rows, "append", {})

    def _overwrite(self, rows: DataFrame) -> Commit:
        return partial(self._save, rows, "overwrite", _STATIC)

    def _replace_schema(self, rows: DataFrame) -> Commit:
        options = {**_STATIC, "overwriteSchema": "true"}
        return partial(self._save, rows, "overwrite", options, self._partitions_for_new_schema(rows))

    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit:
        plain = {field for field in self._partitioning() if not field.transform}
        if removed.fields and set(removed.fields) <= plain and self._metadata.has_whole_partitions:
            return partial(self._save, rows, "overwrite", {"replaceWhere": removed.condition})
        return partial(merge_statements.replace_where, self._name_in_sql(), rows, removed.condition, self._staging)
