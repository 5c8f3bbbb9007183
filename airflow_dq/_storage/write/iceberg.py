"""Publishes into an Iceberg table through a catalog."""

from __future__ import annotations

from functools import cached_property, partial

from pyspark.sql import DataFrame, DataFrameWriterV2

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.columns import PLAIN
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import catalog, merge_statements
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.iceberg_metadata import IcebergMetadata
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.table import Selection

_ANY_SCHEMA = "write.spark.accept-any-schema"
_WAP = "write.wap.enabled"
_WAP_SETTINGS = ("spark.wap.id", "spark.wap.branch")
_MIXED_FILE = "Cannot delete file where some, but not all, rows match"
_CONFLICT = "Found conflicting"


class IcebergTarget(LakeTarget):
    def __init__(self, env: SparkEnvironment, write: Write, name: str, table: catalog.CatalogTable | None) -> None:
        super().__init__(env, write, "iceberg", exists=table is not None)
        self._name = name
        self._fields = table.partitioning if table else []
        if "branch" in self._options:
            raise JobError(
                f"{write.location} has the option branch, with which a rerun would not find its earlier rows. "
                "Remove the option."
            )
        if table:
            self._refresh()
            self._snapshot = self._properties.get("current-snapshot-id", "")
        self._refuse_staging()

    def _refuse_staging(self) -> None:
        """Under write-audit-publish, Iceberg puts a commit aside and reports success."""
        conf = self._env.spark.conf
        setting = next((name for name in _WAP_SETTINGS if conf.get(name, None)), None)
        if not setting:
            return
        if self.exists:
            enabled = self._properties.get(_WAP)
        else:
            prefix = f"spark.sql.catalog.{catalog.catalog_of(self._env, self._name)}.table"
            enabled = conf.get(f"{prefix}-override.{_WAP}", None) or conf.get(f"{prefix}-default.{_WAP}", None)
        if (enabled or "").lower() == "true":
            raise JobError(
                f"Nothing was written: with the setting {setting} and the property {_WAP}, Iceberg would put the "
                f"rows aside, where readers of {self._location} do not see them. Remove that setting: the rows are "
                "checked before they are written."
            )

    def _newest_commit(self) -> str:
        spark = self._env.spark
        properties = {row[0]: row[1] for row in spark.sql(f"SHOW TBLPROPERTIES {self._name}").collect()}
        return str(properties.get("current-snapshot-id", "")).replace("none", "")

    def _refresh(self) -> None:
        """Iceberg's catalogs cache a table, and would hide what another try of this batch has committed."""
        self._env.spark.sql(f"REFRESH TABLE {self._name}").collect()

    @cached_property
    def _properties(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self._env.spark.sql(f"SHOW TBLPROPERTIES {self._name}").collect()}

    def set_up(self) -> None:
        """Iceberg's writer adds columns only to a table with a property that breaks MERGE."""
        catalog.add_columns(self._env, self._name, self._new_columns)

    def _read_table(self) -> DataFrame:
        return self._env.spark.table(self._name)

    def _partitioning(self) -> list[PartitionField]:
        return self._fields

    def _name_in_sql(self) -> str:
        return self._name

    def _fence(self) -> None:
        """A write through a catalog fails by itself once rows were added. One by path needs more."""
        if self._location.kind == "path":
            IcebergMetadata(self._env.store(self._location.address), self._location.address).skip_a_column_id()

    def _replaces_schema(self) -> bool:
        return False  # Iceberg's writer has no such option

    def _to_table(self, rows: DataFrame) -> DataFrameWriterV2:
        options = {name: value for name, value in self._writer_options().items() if name.lower() != "mergeschema"}
        if all(isinstance(column.dataType, PLAIN) for column in rows.schema):
            # The values were checked. Iceberg would refuse any column that could hold a NULL.
            options["check-nullability"] = "false"
        return self._permitted(rows).writeTo(self._name).options(**options).option("overwrite-mode", "static")

    def _create(self, rows: DataFrame) -> Commit:
        writer = self._to_table(rows).using("iceberg")
        if partition_by := self._partitions_for_new_table():
            writer = writer.partitionedBy(*(backends.expr(rows, sql.name(name)) for name in partition_by))
        return writer.create

    def _append(self, rows: DataFrame) -> Commit:
        return partial(self._append_unless_retried, rows)

    def _overwrite(self, rows: DataFrame) -> Commit:
        return partial(self._overwrite_files, rows, "TRUE")

    _replace_schema = _overwrite

    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit:
        if removed.fields and set(removed.fields) <= set(self._fields):
            return partial(self._replace_whole_partitions, rows, removed.condition)
        self._require_merge()
        return partial(self._replace_rows, rows, removed.condition)

    def _merge(self, changes: DataFrame, key: list[str], count: int) -> Commit:
        self._require_merge()
        return super()._merge(changes, key, count)

    def _append_unless_retried(self, rows: DataFrame) -> None:
        """A plain append never conflicts. An overwrite of no rows is one that does, with any rows added meanwhile."""
        try:
            self._overwrite_files(rows, "FALSE")
        except failures.SPARK_ERRORS as error:
            if _CONFLICT not in str(error):
                raise
            self._lock.require_held()
            self._refresh()
            if self._has_any(self._write.earlier_rows_sql()):
                raise
            self._to_table(rows).append()  # the other rows were another program's

    def _overwrite_files(self, rows: DataFrame, condition: str) -> None:
        writer = self._to_table(rows).option("isolation-level", "serializable")
        if self._snapshot.lstrip("-").isdecimal():
            writer = writer.option("validate-from-snapshot-id", self._snapshot)
        writer.overwrite(backends.expr(rows, condition))

    def _replace_whole_partitions(self, rows: DataFrame, condition: str) -> None:
        try:
            self._overwrite_files(rows, condition)
        except failures.SPARK_ERRORS as error:
            # Nothing was committed. A file from before a change of the partitioning holds other rows too.
            if _MIXED_FILE not in str(error):
                raise
            self._require_merge()
            self._replace_rows(rows, condition)

    def _replace_rows(self, rows: DataFrame, condition: str) -> None:
        merge_statements.replace_where(self._name, rows, condition, self._staging)

    def _require_merge(self) -> None:
        if self._properties.get(_ANY_SCHEMA, "").lower() == "true":
            raise JobError(
                f"Replacing these rows of {self._location} takes a MERGE, which Spark cannot run on a table with "
                f"the property {_ANY_SCHEMA}. Unset that property: a publish adds columns without it."
            )
