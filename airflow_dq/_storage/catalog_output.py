"""Publishes into a catalog table that is a folder of Parquet or ORC files."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, types

from airflow_dq._core.errors import JobError
from airflow_dq._storage.folder_output import FolderOutput
from airflow_dq._storage.output import Write
from airflow_dq._storage.site import Site

_NAME_PART = r"(?:\w+|`(?:[^`]|``)+`)"


@dataclass(frozen=True)
class Entry:
    """What the catalog says of a table."""

    format: str
    location: str
    partitions: list[str]
    is_bucketed: bool


def table_name(name: str) -> str:
    if not re.fullmatch(rf"{_NAME_PART}(\.{_NAME_PART})*", name) or "${" in name:
        raise JobError(f"'{name}' is no table name. Write database.table, with backticks around odd parts.")
    return name


def describe(site: Site, name: str) -> Entry | None:
    if not site.spark.catalog.tableExists(table_name(name)):
        return None
    rows = site.spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
    labels = [row[0] for row in rows]
    details = {row[0]: row[1] for row in rows[labels.index("# Detailed Table Information") :]}
    format = details.get("Provider", "view").lower()
    if format == "hive":
        serde = details.get("Serde Library", "").lower()
        format = next((known for known in ("parquet", "orc") if known in serde), "Hive text")
    partitions = [column.name for column in site.spark.catalog.listColumns(name) if column.isPartition]
    location = re.sub(r"^file:(//)?", "", details.get("Location", "")).rstrip("/")
    return Entry(format, location, partitions, "Num Buckets" in details)


def create(site: Site, write: Write, schema: types.StructType) -> Entry:
    """Register an empty table, whose folder is then filled like any other."""
    fields = [types.StructField(f.name, write.declared.get(f.name, f.dataType)) for f in schema.fields]
    empty = site.spark.createDataFrame([], types.StructType(fields)).write.options(**write.place.options)
    empty.format(write.place.format or "parquet").partitionBy(*write.partition_by).saveAsTable(write.place.address)
    entry = describe(site, write.place.address)
    assert entry, "the table was just made"
    return entry


class CatalogOutput(FolderOutput):
    def __init__(self, site: Site, write: Write, entry: Entry) -> None:
        if entry.format not in ("parquet", "orc") or entry.is_bucketed:
            raise JobError(
                f"{write.place} is {'bucketed' if entry.is_bucketed else entry.format}. A target table "
                "must be Delta, Iceberg, or unbucketed Parquet or ORC."
            )
        if write.partition_by and [n.lower() for n in write.partition_by] != [n.lower() for n in entry.partitions]:
            raise JobError(f"{write.place} is partitioned by {', '.join(entry.partitions) or 'nothing'}.")
        self._schema = site.spark.table(write.place.address).schema
        super().__init__(site, replace(write, partition_by=entry.partitions), entry.location, entry.format)

    def existing_schema(self) -> types.StructType:
        return self._schema

    def hold(self, rows: DataFrame) -> DataFrame:
        self.refuse_new_columns(rows)
        return super().hold(rows)

    def commit(self) -> None:
        super().commit()
        self.refresh()

    def refresh(self) -> None:
        name = self.write.place.address
        if self.partitions:
            self.site.spark.sql(f"MSCK REPAIR TABLE {name} SYNC PARTITIONS").collect()
        self.site.spark.catalog.refreshTable(name)
