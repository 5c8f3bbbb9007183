"""Asks Spark's catalogs about a table."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import takewhile

from pyspark.sql import Row, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.write.partitions import PartitionField

_NAME_PART = r"(?:\w+|`(?:[^`]|``)+`)"
TABLE_NAME = rf"{_NAME_PART}(?:\.{_NAME_PART})*"
_TRANSFORM = re.compile(rf"(\w+)\((?:\d+, )?({TABLE_NAME})(?:, \d+)?\)")
_BRANCH = re.compile(rf"(?:{_NAME_PART}\.){{3,}}`?(?:branch|tag)_[^.]+")
_ICEBERG_CATALOG = "org.apache.iceberg.spark.SparkCatalog"


@dataclass(frozen=True)
class CatalogTable:
    """What the catalog says of a table."""

    format: str
    folder: str
    partitioning: list[PartitionField]
    is_bucketed: bool
    properties: str = ""  # as [name=value,name=value]


def table_name(name: str) -> str:
    if not re.fullmatch(TABLE_NAME, name) or "${" in name:
        raise JobError(
            f"'{name}' is not a table name. Write database.table, with backticks around a part that has "
            "other characters than letters, digits and underscores."
        )
    return name


def describe(env: SparkEnvironment, name: str) -> CatalogTable | None:
    if not env.spark.catalog.tableExists(table_name(name)):
        return None
    rows = env.spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
    details = {row[0]: row[1] for row in _below(rows, "# Detailed Table Information")}
    format = details.get("Provider", "view").lower()
    if format == "hive":
        serde = details.get("Serde Library", "").lower()
        format = next((known for known in ("parquet", "orc") if known in serde), "Hive text")
    folder, properties = _folder(details.get("Location", "")), details.get("Table Properties") or ""
    return CatalogTable(format, folder, _partitioning(rows), "Num Buckets" in details, properties)


def catalog_of(env: SparkEnvironment, name: str) -> str:
    return _catalog_and_database(env, name)[0]


def full_name(env: SparkEnvironment, name: str) -> str:
    """With its catalog and its database."""
    catalog, parts = catalog_of(env, name), re.findall(_NAME_PART, name)
    if len(parts) == 1:
        return ".".join(filter(None, [sql.name(catalog), env.spark.catalog.currentDatabase(), name]))
    return name if _unquoted(parts[0]) == catalog else f"{sql.name(catalog)}.{name}"


def format_of_new_table(env: SparkEnvironment, name: str, stated: str | None) -> str:
    catalog, _ = _catalog_and_database(env, name)
    if env.setting(f"spark.sql.catalog.{catalog}") != _ICEBERG_CATALOG:
        return layout.format_named(stated) or env.backend.default_table_format(env.spark)
    if stated not in (None, "iceberg"):
        raise JobError(f"The catalog {catalog} holds only Iceberg tables, so {name} cannot be {stated}. Remove format.")
    return "iceberg"


def is_in_hadoop_catalog(env: SparkEnvironment, table: str) -> bool:
    return env.setting(f"spark.sql.catalog.{catalog_of(env, table)}.type") == "hadoop"


def require_database(env: SparkEnvironment, table: str) -> None:
    catalog, database = _catalog_and_database(env, table)
    # Asked about catalog.database, Spark first starts a client of Hive's metastore, which takes seconds.
    is_nested = "." in database.removeprefix(f"{catalog}.") and not env.spark.catalog.databaseExists(database)
    if is_nested and (_BRANCH.fullmatch(table) or env.spark.catalog.tableExists(database)):
        raise JobError(
            f"{table} names a branch or another part of the table {database}, and rows are published only to a "
            "whole table. Name that table: the rows are checked before they are written."
        )
    # In Iceberg's Hadoop catalog a database is only a folder, which comes with its first table.
    if is_in_hadoop_catalog(env, table) or not database:
        return
    if not env.spark.catalog.databaseExists(database):
        raise JobError(
            f"The database {database} does not exist, so {table} cannot be created. Create the database, or, if its "
            "name starts with a catalog, define that catalog in Spark's settings."
        )


def folder_of_new_table(env: SparkEnvironment, location: ResolvedLocation) -> str:
    """Where the catalog will put a table's files. Empty if it does not tell."""
    if path := {name.lower(): value for name, value in location.options.items()}.get("path"):
        return _folder(path)
    catalog, database = _catalog_and_database(env, location.address)
    *parents, name = map(_unquoted, re.findall(_NAME_PART, location.address))
    if is_in_hadoop_catalog(env, location.address):
        warehouse = _folder(env.setting(f"spark.sql.catalog.{catalog}.warehouse") or "")
        return "/".join([warehouse, *(parents[1:] if parents[:1] == [catalog] else parents), name])
    if catalog != "spark_catalog":
        return ""
    folder = env.spark.catalog.getDatabase(database or env.spark.catalog.currentDatabase()).locationUri
    return f"{_folder(folder)}/{name.lower()}"


def add_columns(env: SparkEnvironment, table: str, columns: list[types.StructField]) -> None:
    if columns:
        listed = ", ".join(f"{sql.name(column.name)} {casts.type_sql(column.dataType)}" for column in columns)
        env.spark.sql(f"ALTER TABLE {table} ADD COLUMNS ({listed})").collect()


def _catalog_and_database(env: SparkEnvironment, table: str) -> tuple[str, str]:
    """The table's catalog, and its database as the name spells it. That is empty for the current one."""
    *parents, _ = re.findall(_NAME_PART, table)
    first = _unquoted(parents[0]) if parents else ""
    if first == "spark_catalog" or (first and env.setting(f"spark.sql.catalog.{first}")):
        return first, ".".join(parents) if len(parents) > 1 else ""
    # Those of Unity Catalog have no settings.
    if len(parents) > 1 and first.lower() in (known.name.lower() for known in env.spark.catalog.listCatalogs()):
        return first, ".".join(parents)
    return env.spark.catalog.currentCatalog(), ".".join(parents)


def _partitioning(rows: list[Row]) -> list[PartitionField]:
    """From the rows of DESCRIBE TABLE. Spark's listColumns() fails on a transform such as days(ts)."""
    columns = takewhile(lambda row: row[0] and row[1], _below(rows, "# Partition Information")[1:])
    fields = [PartitionField(_unquoted(row[0])) for row in columns]
    for row in takewhile(lambda row: row[0].startswith("Part "), _below(rows, "# Partitioning")):
        found = _TRANSFORM.fullmatch(row[1])
        fields.append(PartitionField(_unquoted(found[2]), found[1]) if found else PartitionField(_unquoted(row[1])))
    return fields


def _below(rows: list[Row], heading: str) -> list[Row]:
    labels = [row[0] for row in rows]
    return rows[labels.index(heading) + 1 :] if heading in labels else []


def _unquoted(name: str) -> str:
    inner = name[1:-1].replace("``", "`")
    return inner if sql.name(inner) == name else name


def _folder(location: str) -> str:
    return re.sub(r"^file:(//)?", "", location).rstrip("/")
