"""Publishes into a catalog table that is a folder of Parquet or ORC files."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame, types

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write import catalog, column_types, partitions, stated_partitions
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write
from airflow_dq._storage.write.folder import FolderTarget
from airflow_dq._storage.write.staging import Staged


def _require_writable(write: Write, kind: str) -> None:
    if kind not in ("parquet", "orc"):
        raise JobError(
            f"{write.location} is {kind}. A target table must be Delta, Iceberg, or unbucketed Parquet or ORC."
        )


class CatalogTarget(FolderTarget):
    def __init__(self, env: SparkEnvironment, write: Write, table: catalog.CatalogTable) -> None:
        _require_writable(write, "bucketed" if table.is_bucketed else table.format)
        own = [field.column for field in table.partitioning]
        stated = [name.lower() for name in write.partition_by]
        if stated and stated != [name.lower() for name in own]:
            raise JobError(
                f"{write.location} is partitioned by {partitions.listed(table.partitioning)}, "
                f"not by {', '.join(write.partition_by)}. Change partition_by, or leave it out."
            )
        super().__init__(env, replace(write, partition_by=own), table.folder, table.format)
        self.exists = True
        self._name = write.location.address
        self._new_columns: list[types.StructField] = []
        stated_partitions.require_among(write, own)

    def fixed_columns(self) -> types.StructType:
        self._env.refresh(self._name)
        return self._env.spark.table(self._name).schema

    def _existing_schema(self, state: State) -> types.StructType:
        return self.fixed_columns()

    def _retyped(self, existing: types.StructType, staged: Staged) -> types.StructType:
        return existing

    def _write_final_files(
        self, staged: Staged, existing: types.StructType | None, may_take: bool
    ) -> tuple[DataFrame, list[str]]:
        assert existing, "a table has columns"
        if not self._write.is_quarantine:
            column_types.refuse_new_columns(staged.rows.drop(*self._lock.state.awaited), self._write, existing)
        rows, folders = super()._write_final_files(staged, existing, may_take)
        known = Names(existing)
        added = [column for column in rows.schema if not known.get(column.name)]
        self._new_columns = [c for c in added if self._write.is_quarantine or c.name not in BATCH_COLUMNS]
        return rows, folders

    def _file_without_rows(self, rows: DataFrame, final_folders: list[str]) -> dict[str, str]:
        """The catalog knows the columns."""
        return {}

    def set_up(self) -> None:
        catalog.add_columns(self._env, self._name, self._new_columns)

    def _on_files_changed(self) -> None:
        if self.partition_by:
            self._env.spark.sql(f"MSCK REPAIR TABLE {self._name} SYNC PARTITIONS").collect()
        self._env.refresh(self._name)


class NewCatalogTarget(Target):
    """The table is created only once its rows are verified, and is then filled like any other."""

    stages_beside_files = True

    def __init__(self, env: SparkEnvironment, write: Write, format: str) -> None:
        _require_writable(write, format)
        super().__init__(env, write, format, exists=False)
        self._refuse_merge()
        self._require_partitions_for_mode()
        stated_partitions.require_among(write, self.partition_by)

    def fixed_columns(self) -> types.StructType:
        return types.StructType()

    def has_rows(self) -> bool:
        return False

    def holds(self, write: Write, loads: Loads) -> bool:
        return False

    def rows_of(self, write: Write, loads: Loads) -> DataFrame | None:
        return None

    def read_without(self, writes: list[Write], loads: Loads, replacing: DataFrame | None = None) -> Table | None:
        return None

    def recover(self, lock: Lock) -> None:
        """Whatever was under way belonged to a table that has been dropped."""
        lock.state.commit = None

    def prepare(self, lock: Lock, staged: Staged) -> None:
        rows = column_types.convert(staged.rows, self._write, None, self.format)
        self.partition_by = partitions.resolve(self.partition_by, rows.schema)
        partitions.refuse_empty_text(rows, self.partition_by)
        if self._write.partitions:
            stated_partitions.to_replace(self._env, self._write, rows, [])
        self._lock, self._staged, self._schema = lock, staged, rows.schema

    def set_up(self) -> None:
        location = self._write.location
        columns = [types.StructField(column.name, column.dataType) for column in self._schema]
        no_rows = self._env.spark.createDataFrame([], types.StructType(columns))
        writer = no_rows.write.options(**location.options).format(self.format)
        writer.partitionBy(*self.partition_by).saveAsTable(location.address)
        table = catalog.describe(self._env, location.address)
        assert table, "the table was just made"
        filling = replace(self._write, mode=Mode.OVERWRITE) if self._write.mode is Mode.CREATE else self._write
        self._table = CatalogTarget(self._env, filling, table)
        self._table.prepare(self._lock, self._staged)
        self.replaced = self._table.replaced

    def commit(self) -> None:
        self._table.commit()

    def has_rows_now(self) -> bool:
        return self._table.has_rows_now()
