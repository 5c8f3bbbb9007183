"""Refuses writes after which a Delta table's log would name its partitions wrongly."""

from __future__ import annotations

import re

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import partitions

_SPACE_OR_NOT_ASCII = re.compile(r"[^!-~]")


def refuse_unwritable_values(env: SparkEnvironment, rows: DataFrame, columns: list[str]) -> None:
    partitions.refuse_empty_text(rows, columns)
    if env.backend.supports(Feature.ANY_DELTA_PARTITION_VALUE):
        return
    for name in columns:
        kind, value = rows.schema[name].dataType, sql.name(name)
        if isinstance(kind, types.BinaryType):
            is_unwritable = f"{value} IS NOT NULL"
        elif isinstance(kind, types.DecimalType) and kind.scale:
            is_unwritable = f"{value} < 0"
        else:
            continue
        if rows.where(is_unwritable).head():
            env.backend.require(Feature.ANY_DELTA_PARTITION_VALUE, f"which {name} holds")


def refuse_unescaped_folders(env: SparkEnvironment, location: ResolvedLocation, columns: list[str]) -> None:
    """Sail respells their files' paths in each removal and checkpoint. Apache Spark then fails, or doubles rows."""
    if env.backend.supports(Feature.UNESCAPED_DELTA_FOLDERS):
        return
    store, folders = env.store(location.address), [location.address]
    for _ in columns:
        folders = [
            f"{folder}/{name}"
            for folder in folders
            for name, is_folder in store.names(folder).items()
            if is_folder and "=" in name
        ]
    for folder in folders:
        if _SPACE_OR_NOT_ASCII.search(folder.removeprefix(location.address)) and store.names(folder):
            env.backend.require(Feature.UNESCAPED_DELTA_FOLDERS, f"as it did in {location}")
