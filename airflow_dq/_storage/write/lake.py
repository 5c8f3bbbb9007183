"""What Delta and Iceberg targets share: their options and partitions, and which rows a table would reject."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from pyspark.sql import DataFrame, DataFrameWriter, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine import backends
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage.columns import capacities, casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.read import commits
from airflow_dq._storage.write import column_types, merge_statements, partitions, winners
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.table import ALL_ROWS, NO_ROWS, Selection, TableTarget

# These say which rows a writer replaces. That follows from the mode, so they are never passed on as given.
_REPLACING_OPTIONS = ("replacewhere", "partitionoverwritemode", "overwrite-mode", "overwriteschema")


class LakeTarget(TableTarget):
    def __init__(self, env: SparkEnvironment, write: Write, format: str, exists: bool) -> None:
        super().__init__(env, write, format, exists)
        self._options = {name.lower(): value for name, value in write.location.options.items()}
        self._new_columns: list[types.StructField] = []
        self._removed = NO_ROWS
        self._commit_before = ""
        if not exists and self._location.kind == "path":
            self._refuse_unrelated_files()

    def _refuse_unrelated_files(self) -> None:
        # A first write that was killed leaves data files that no commit names. They do no harm.
        folder = self._location.address
        for file in self._env.store(folder).files(folder):
            is_from_folder_target = file.rpartition("/")[2].startswith("dq-")
            is_left_by_writer = layout.format_of(file) in ("parquet", "avro") or file.startswith("metadata/")
            if is_from_folder_target or not (is_left_by_writer or ".parquet#" in file):
                raise JobError(f"{self._location} holds {file}, but is not a {self.format} table. Name another folder.")

    def table_id(self) -> str:
        return commits.table_id(self._env, self._location)

    def _read_table(self) -> DataFrame:
        reader = self._env.spark.read
        if self._location.kind == "table":
            return reader.table(self._location.address)
        return reader.format(self.format).load(self._env.uri(self._location.address))

    def _rows_where(self, condition: str) -> DataFrame:
        return self._read_table() if condition == "TRUE" else self._read_table().where(condition)

    def _has_option(self, name: str) -> bool:
        return self._options.get(name, "").lower() == "true"

    def _replace_where_option(self) -> str:
        return self._options.get("replacewhere", "")

    def _replaces_schema(self) -> bool:
        is_overwrite = self._write.mode is Mode.OVERWRITE and not self._replace_where_option()
        return is_overwrite and self._has_option("overwriteschema")

    # Which rows are replaced.

    def _replace(self, rows: DataFrame, removed: Selection) -> Commit | None:
        self._removed = removed
        if self._replaces_schema():
            return self._replace_schema(rows)
        if self._write.mode is Mode.APPEND and self._equals(removed, rows):
            return None
        rows = self._fit(rows)
        if not removed:
            return self._append(rows)
        return self._overwrite(rows) if removed == ALL_ROWS else self._replace_where(rows, removed)

    def _merge(self, changes: DataFrame, key: list[str], count: int) -> Commit:
        self._fit(changes.where(f"NOT {winners.DELETES}").drop(winners.DELETES))  # for its refusals
        return lambda: merge_statements.upsert(self._name_in_sql(), changes, key, self._staging)

    def _own_partitions(self, rows: DataFrame) -> list[PartitionField]:
        fields = [field for field in self._partitioning() if field.column not in BATCH_COLUMNS]
        columns = Names(rows.schema)
        # A bucket holds rows that have nothing to do with each other, so it is not replaced as a whole.
        usable = [columns.get(field.column) and field.transform in (None, *partitions.PERIODS) for field in fields]
        if not fields or not all(usable):
            raise JobError(
                f"Mode overwrite_partitions needs partition_by for {self._location}, which is partitioned by "
                f"{partitions.listed(fields)}. Name the source's columns whose values say which rows are replaced."
            )
        return fields

    def _equals(self, earlier: Selection, rows: DataFrame) -> bool:
        if not earlier or not set(rows.columns) <= set(self._schema.names):
            return False
        return fingerprint.of(self._rows_where(earlier.condition), self._schema.names) == fingerprint.of(rows)

    def _evidence(self, rows: DataFrame) -> Any:
        return {"columns": rows.columns, "fingerprint": list(fingerprint.of(rows))}

    def _has_landed(self, lock: Lock, region: Region, evidence: Any) -> bool:
        columns = Names(self._schema)
        if not all(map(columns.get, evidence["columns"])):
            return False
        rows = self._rows_where(region.condition(self._schema, self.dialect))
        rows = rows.selectExpr(*(f"{sql.name(name)} AS {sql.name(name)}" for name in evidence["columns"]))
        return bool(list(fingerprint.of(rows)) == evidence["fingerprint"])

    # Whether the commit took place. The rows of before may be as many as the new ones, so counting cannot tell.

    def commit(self) -> None:
        if self._prepared and self.exists:
            self._commit_before = self._newest_commit()
        super().commit()

    def _is_confirmed(self) -> bool:
        if self._newest_commit() != self._commit_before:
            return super()._is_confirmed()
        # A table may leave out a commit that would change nothing.
        if self._count or self._write.mode is Mode.MERGE:
            return not self._count and not self.replaced.rows
        return not (self._removed and self._has_any(self._removed.condition))

    @abstractmethod
    def _newest_commit(self) -> str:
        """The version or snapshot that readers see now. Empty if there is none."""

    # Whether the table takes the rows. Its own refusal would come only after the quarantine's commit.

    def _convert(self, rows: DataFrame) -> DataFrame:
        schema = self._schema if self.exists and not self._replaces_schema() else None
        if not self._has_option("mergeschema") and not self._write.is_quarantine:
            self._refuse_new_columns(rows, schema)
        return column_types.convert(rows, self._write, schema, self.format)

    def _fit(self, rows: DataFrame) -> DataFrame:
        """The rows with the table's columns, in its order and spelling, and then the new ones."""
        ours, theirs = Names(rows.schema), Names(self._schema)
        self._new_columns = [column for column in rows.schema if not theirs.get(column.name)]
        selected = []
        for column in [*self._schema, *self._new_columns]:
            if found := ours.get(column.name):
                selected.append(backends.expr(rows, sql.name(found.name)).alias(column.name))
            elif column.name in BATCH_COLUMNS or not self._fills_missing_columns():
                selected.append(backends.expr(rows, "NULL").cast(column.dataType).alias(column.name))
        rows = rows.select(*selected)
        self._refuse_rejected_rows(rows)
        return rows

    def _fills_missing_columns(self) -> bool:
        """Whether the table may have defaults or generated values for the columns that a write leaves out."""
        return False

    def _demands(self, rows: DataFrame) -> dict[str, str]:
        """What the table demands of each row: a condition for each description."""
        demands = {}
        written = set(rows.columns)
        for column in (column for column in self._schema if column.name in written):
            value = sql.name(column.name)
            if not column.nullable:
                demands[f"NOT NULL on {column.name}"] = f"{value} IS NOT NULL"
            if (has_null := capacities.has_forbidden_null(value, column.dataType)) != casts.NEVER:
                demands[f"NOT NULL inside {column.name}"] = f"NOT {has_null}"
        return demands

    def _refuse_rejected_rows(self, rows: DataFrame) -> None:
        column_types.refuse_rejected_rows(rows, self._write, self._demands(rows))

    @abstractmethod
    def _partitioning(self) -> list[PartitionField]:
        """How the existing table is partitioned."""

    @abstractmethod
    def _name_in_sql(self) -> str: ...

    # Each of these returns a commit, or refuses. A commit makes its writer itself, once `set_up` has added columns.

    @abstractmethod
    def _append(self, rows: DataFrame) -> Commit: ...

    @abstractmethod
    def _overwrite(self, rows: DataFrame) -> Commit: ...

    @abstractmethod
    def _replace_schema(self, rows: DataFrame) -> Commit:
        """Overwrite the rows and the columns, and keep the partitioning unless partition_by gives another."""

    @abstractmethod
    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit: ...

    def _writer_options(self) -> dict[str, str]:
        given = self._location.options.items()
        return {name: value for name, value in given if name.lower() not in _REPLACING_OPTIONS}

    def _writer(self, rows: DataFrame, save_mode: str, options: dict[str, str]) -> DataFrameWriter:
        return rows.write.format(self.format).mode(save_mode).options(**{**self._writer_options(), **options})

    def _save_new_table(self, rows: DataFrame, options: dict[str, str], partition_by: list[str]) -> None:
        rows = self._env.backend.nullable(rows)
        if self._env.backend.supports(Feature.CONFLICT_OF_CREATORS):
            self._save(rows, "error", options, partition_by)
            return
        # A stalled creator would append to its retry's table. An append to a table that exists can be fenced off.
        self._save(rows.limit(0), "error", options, partition_by)
        self._save(rows, "append", {}, partition_by)

    def _save(self, rows: DataFrame, mode: str, options: dict[str, str], partition_by: list[str] | None = None) -> None:
        writer = self._writer(self._permitted(rows), mode, options)
        self._commit_of(writer.partitionBy(*partition_by) if partition_by else writer)

    def _commit_of(self, writer: DataFrameWriter) -> None:
        if self._location.kind == "path":
            writer.save(self._env.uri(self._location.address))
        else:
            writer.saveAsTable(self._location.address)

    def _permitted(self, rows: DataFrame) -> DataFrame:
        return self._staging.while_permitted(rows)

    def _partitions_for_new_table(self) -> list[str]:
        """With a partition of an Iceberg table to itself, a batch is replaced without reading a file."""
        by_batch = self.format == "iceberg" and self._write.mode is Mode.APPEND
        return [*self.partition_by, *(BATCH_COLUMNS if by_batch else [])]

    def _partitions_for_new_schema(self, rows: DataFrame) -> list[str]:
        """A writer that replaces the schema removes the partitioning, unless it is told it again."""
        if self.partition_by:
            return self.partition_by
        columns, names = Names(rows.schema), []
        for field in self._partitioning():
            if field.column in BATCH_COLUMNS:
                continue
            column = columns.get(field.column)
            if not column or field.transform:
                raise JobError(
                    f"Nothing was written: overwriteSchema cannot keep the partitioning of {self._location} "
                    f"by {field}. Name the new partition columns in partition_by, or remove the option."
                )
            names.append(column.name)
        return names
