"""Chooses the kind of target for a location."""

from __future__ import annotations

from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import Feature
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.catalog_folder import CatalogTarget, NewCatalogTarget
from airflow_dq._storage.write.database import DatabaseTarget
from airflow_dq._storage.write.delta import DeltaTarget
from airflow_dq._storage.write.folder import FolderTarget
from airflow_dq._storage.write.iceberg import IcebergTarget
from airflow_dq._storage.write.iceberg_folder import IcebergFolderTarget


def open_target(env: SparkEnvironment, write: Write) -> Target:
    """This changes nothing."""
    if write.location.kind == "jdbc":
        return DatabaseTarget(env, write)
    if write.location.kind == "path":
        return _open_path(env, write)
    return _open_table(env, write)


def _open_path(env: SparkEnvironment, write: Write) -> Target:
    location = write.location
    stated = layout.format_named(location.format)
    found = layout.table_format(env.store(location.address), location.address)
    if found and stated not in (None, found):
        raise JobError(f"{location} is a {found} table, not {stated}. Remove format, or name another folder.")
    if (found or stated) == "delta":
        return DeltaTarget(env, write, exists=found is not None)
    if (found or stated) == "iceberg":
        return _open_iceberg_path(env, write, exists=found is not None)
    return FolderTarget(env, write, location.address, stated)


def _open_iceberg_path(env: SparkEnvironment, write: Write, exists: bool) -> Target:
    folder = write.location.address
    layout.refuse_folder_of_catalog(env.store(folder), folder)
    name = env.backend.iceberg_table_name(env.spark, env.uri(folder))
    if name is None:
        return IcebergFolderTarget(env, write, exists)
    return IcebergTarget(env, write, name, catalog.describe(env, name))


def _open_table(env: SparkEnvironment, write: Write) -> Target:
    env.backend.require(Feature.PERSISTENT_CATALOG)
    name = write.location.address
    table = catalog.describe(env, name)
    if table is None:
        catalog.require_database(env, name)
    format = table.format if table else catalog.format_of_new_table(env, name, write.location.format)
    if format == "delta":
        return DeltaTarget(env, write, exists=table is not None)
    if format == "iceberg":
        return IcebergTarget(env, write, name, table)
    return CatalogTarget(env, write, table) if table else NewCatalogTarget(env, write, format)
