"""Finds a Delta table's partition columns and properties, and adds columns to it."""

from __future__ import annotations

import json
import os
import re
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.bind.columns import types_in
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.stores import Store

_COMMIT_OR_CHECKPOINT = re.compile(r"\d{20}(\.checkpoint(\.[\w.-]+)?)?\.(json|parquet)")
_TRIES = 10
# With these properties, a new column or a commit must carry more. These types must be named in the protocol.
_NEEDS_MORE = re.compile(
    r"(?i)^delta\..*(columnMapping\.mode|InCommitTimestamps|coordinated|catalog|iceberg|universal)"
)
_TYPES_WITH_A_FEATURE = {"timestamp_ntz", "variant"}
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
    name = location.address
    if location.kind == "path":
        name = env.backend.delta_table_name(env.spark, env.uri(location.address))
    (detail,) = env.spark.sql(f"DESCRIBE DETAIL {name}").collect()
    computes = any(feature in _COMPUTING_FEATURES for feature in detail["tableFeatures"])
    return DeltaMetadata(
        detail["partitionColumns"], detail["properties"], computes, "clustering" in detail["tableFeatures"]
    )


def add_columns(env: SparkEnvironment, location: ResolvedLocation, fields: list[types.StructField]) -> None:
    """Add columns that allow NULL, in a commit that changes no row. The table must lack them."""
    if not fields:
        return
    if env.backend.supports(Feature.NEW_COLUMNS_BESIDE_CONSTRAINTS):
        name = location.address
        if location.kind == "path":
            name = env.backend.delta_table_name(env.spark, env.uri(location.address))
        columns = ", ".join(f"{sql.name(field.name)} {casts.type_sql(field.dataType)}" for field in fields)
        env.spark.sql(f"ALTER TABLE {name} ADD COLUMNS ({columns})").collect()
        return
    uri = env.uri(location.address)
    nulls = [f"{casts.null(field.dataType)} AS {sql.name(field.name)}" for field in fields]
    no_rows = env.spark.read.format("delta").load(uri).limit(0).selectExpr("*", *nulls)
    new = types.StructType([types.StructField(c.name, c.dataType) for c in no_rows.schema.fields[-len(fields) :]])
    if location.address.startswith("/") and _commit_columns(env.store(location.address), location.address, new):
        return
    no_rows.write.format("delta").mode("append").option("mergeSchema", "true").save(uri)
    # Beside a constraint, the writer leaves new columns out and says nothing.
    if not set(new.names) <= set(env.spark.read.format("delta").load(uri).columns):
        env.backend.require(
            Feature.NEW_COLUMNS_BESIDE_CONSTRAINTS, f"and {location} has no column {', '.join(new.names)}"
        )


def _commit_columns(store: Store, table: str, columns: types.StructType) -> bool:
    """Write a local table's next version, with new metadata alone. False if the table needs more than that."""
    for _ in range(_TRIES):
        # The version is taken first: if the metadata changes after that, this commit finds its place taken.
        version = 1 + int(log_files(store, table)[0][:20])
        metadata = newest_in_log(store, table)
        if not _takes_plain_commit(metadata, columns):
            return False
        now = int(time.time() * 1000)
        info = {"timestamp": now, "operation": "ADD COLUMNS", "operationParameters": {}, "engineInfo": "airflow-dq"}
        actions = [{"commitInfo": info}, {"metaData": _with_columns(metadata, columns)}]
        content = "".join(f"{json.dumps(action)}\n" for action in actions)
        if _create(f"{table}/_delta_log/{version:020}.json", content.encode()):
            return True
    return False


def _takes_plain_commit(metadata: dict[str, Any], columns: types.StructType) -> bool:
    properties = dict(metadata.get("configuration") or {})
    if any(_NEEDS_MORE.search(name) and value.lower() not in ("none", "false") for name, value in properties.items()):
        return False
    new_types = {part.simpleString() for part in types_in(columns)}
    return all(f'"{kind}"' in metadata["schemaString"] for kind in new_types & _TYPES_WITH_A_FEATURE)


def _with_columns(metadata: dict[str, Any], columns: types.StructType) -> dict[str, Any]:
    schema = json.loads(metadata["schemaString"])
    known = {field["name"].lower() for field in schema["fields"]}
    schema["fields"] += [column.jsonValue() for column in columns if column.name.lower() not in known]
    # A checkpoint gives its maps as lists of pairs.
    format = {**metadata["format"], "options": dict(metadata["format"].get("options") or {})}
    properties = dict(metadata.get("configuration") or {})
    return {**metadata, "schemaString": json.dumps(schema), "format": format, "configuration": properties}


def _create(path: str, content: bytes) -> bool:
    """Make a whole file appear, unless one of that name exists."""
    folder, name = os.path.split(path)
    draft = f"{folder}/.{name}.{uuid.uuid4().hex}.tmp"
    try:
        with open(draft, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, path)
    except OSError:  # the name is taken, or this disk has no links
        return False
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
    return True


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
