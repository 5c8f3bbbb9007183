"""Finds a Delta table's partition columns and properties, and adds columns to it."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.write import catalog

_COMMIT_OR_CHECKPOINT = re.compile(r"\d{20}(\.checkpoint(\.[\w.-]+)?)?\.(json|parquet)")
_CONSTRAINT = "delta.constraints."
# For each feature by which a table computes a column, what marks such a column in the log.
_COMPUTING_FEATURES = {
    "generatedColumns": "delta.generationExpression",
    "identityColumns": "delta.identity.",
    "allowColumnDefaults": "CURRENT_DEFAULT",
}


@dataclass(frozen=True)
class DeltaMetadata:
    partitions: list[str]
    properties: dict[str, str]
    may_compute_columns: bool
    is_clustered: bool = False

    @property
    def constraints(self) -> dict[str, str]:
        """The condition of each CHECK constraint, by its name."""
        properties = self.properties.items()
        return {name.removeprefix(_CONSTRAINT): value for name, value in properties if name.startswith(_CONSTRAINT)}


def read(env: SparkEnvironment, location: ResolvedLocation) -> DeltaMetadata:
    """On an engine without DESCRIBE DETAIL, the location must be a path."""
    if not env.backend.supports(Feature.DESCRIBE_DETAIL):
        found = newest_in_log(env.store(location.address), location.address)
        computes = any(mark in found["schemaString"] for mark in _COMPUTING_FEATURES.values())
        return DeltaMetadata(found["partitionColumns"], dict(found.get("configuration") or {}), computes)
    (detail,) = env.spark.sql(f"DESCRIBE DETAIL {name_in_sql(env, location)}").collect()
    computes = any(feature in _COMPUTING_FEATURES for feature in detail["tableFeatures"])
    return DeltaMetadata(
        detail["partitionColumns"], detail["properties"], computes, "clustering" in detail["tableFeatures"]
    )


def add_columns(env: SparkEnvironment, location: ResolvedLocation, fields: list[types.StructField]) -> None:
    """Add columns that allow NULL, in a commit that changes no row. The table must lack them."""
    if not fields:
        return
    if env.backend.supports(Feature.DELTA_ADD_COLUMNS):
        catalog.add_columns(env, name_in_sql(env, location), fields)
        return
    uri = env.uri(location.address)
    nulls = [f"{casts.null(field.dataType)} AS {sql.name(field.name)}" for field in fields]
    no_rows = env.spark.read.format("delta").load(uri).limit(0).selectExpr("*", *nulls)
    new = types.StructType([types.StructField(c.name, c.dataType) for c in no_rows.schema.fields[-len(fields) :]])
    no_rows.write.format("delta").mode("append").option("mergeSchema", "true").save(uri)
    # Beside a constraint, the writer leaves new columns out and says nothing.
    if not set(new.names) <= set(env.spark.read.format("delta").load(uri).columns):
        import deltalake

        try:
            deltalake.DeltaTable(uri).alter.add_columns(deltalake.Schema.from_json(new.json()).fields)
        except deltalake.exceptions.DeltaError:
            env.backend.require(Feature.DELTA_ADD_COLUMNS, f"and {location} has no column {', '.join(new.names)}")


def name_in_sql(env: SparkEnvironment, location: ResolvedLocation) -> str:
    is_path = location.kind == "path"
    return env.backend.delta_table_name(env.spark, env.uri(location.address)) if is_path else location.address


def log_files(store: Store, table: str) -> list[str]:
    """The newest comes first."""
    return sorted(filter(_COMMIT_OR_CHECKPOINT.fullmatch, store.names(f"{table}/_delta_log")), reverse=True)


def newest_in_log(store: Store, table: str) -> dict[str, Any]:
    from pyarrow import parquet

    log = f"{table}/_delta_log"
    for name in log_files(store, table):
        with store.open(f"{log}/{name}") as file:
            if name.endswith(".json"):
                found = [json.loads(line).get("metaData") for line in file.read().splitlines() if line.strip()]
            else:
                found = parquet.read_table(file, columns=["metaData"])["metaData"].drop_null().to_pylist()
        for metadata in filter(None, found):
            return dict(metadata)
    raise JobError(f"The Delta log of {table} holds no metadata. Check that the table is complete and readable.")
