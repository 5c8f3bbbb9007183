"""Finds the ledger of a location. Every way of naming one target must lead to the same ledger."""

from __future__ import annotations

import os
from contextlib import suppress

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._storage import postgres
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.entries import Entries, FolderEntries, TableEntries
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.batches import short_hash

PREFIX = ".dq-ledger"
_MAX_NAME_BYTES = 200


def entries_of(env: SparkEnvironment, location: ResolvedLocation, work_dir: str) -> Entries:
    if location.kind == "jdbc":
        database = postgres.Database(env, location)
        return TableEntries(database, ledger_of(database))
    folder = _beside(location.address) if location.kind == "path" else _for_table(env, location, work_dir)
    return FolderEntries(env.store(folder), folder)


def ledger_of(database: postgres.Database) -> str:
    return f"{database.schema_prefix}dq_ledger_{short_hash(database.bare_name)}"


def others_beside(env: SparkEnvironment, entries: Entries) -> list[Entries]:
    """The ledgers in the same folder or schema that a table may have left behind when it was renamed."""
    if isinstance(entries, TableEntries):
        database = entries.database
        schema = f"(SELECT relnamespace FROM pg_class WHERE oid = to_regclass({postgres.quote_text(database.table)}))"
        found = database.query(
            f"SELECT relname::text FROM pg_class WHERE relnamespace = {schema} "
            "AND relname ~ '^dq_ledger_[0-9a-f]{20}$' AND has_table_privilege(oid, 'SELECT')"
        )
        return [TableEntries(database, f"{database.schema_prefix}{name}") for (name,) in found.collect()]
    assert isinstance(entries, FolderEntries)
    parent = entries.folder.rpartition("/")[0]
    store = env.store(entries.folder)
    names = store.names(parent)
    left = [name for name in names if name.startswith(f"{PREFIX}-") and name[len(PREFIX) + 1 :] not in names]
    return [FolderEntries(store, f"{parent}/{name}") for name in left if f"{parent}/{name}" != entries.folder]


def _beside(folder: str) -> str:
    """Beside the folder, the ledger outlasts a program that rewrites it. A mount point shares only its inside."""
    if folder.startswith("/"):
        folder = os.path.realpath(folder)
        if os.path.ismount(folder) or os.path.isdir(f"{folder}/{PREFIX}"):
            return f"{folder}/{PREFIX}"
    parent, _, name = folder.rpartition("/")
    if parent.endswith(":/"):  # a whole bucket
        return f"{folder}/{PREFIX}"
    return f"{parent}/{PREFIX}-{name if len(name.encode()) <= _MAX_NAME_BYTES else short_hash(name)}"


def _for_table(env: SparkEnvironment, location: ResolvedLocation, work_dir: str) -> str:
    env.backend.require(Feature.PERSISTENT_CATALOG)
    table = catalog.describe(env, location.address)
    if table is None:
        catalog.require_database(env, location.address)
    folder = table.folder if table else catalog.folder_of_new_table(env, location)
    if table:
        is_in_reach = table.format in ("parquet", "orc") or _is_in_reach(env, folder)
    else:
        is_in_reach = env.backend.sees_same_files or _is_in_reach(env, folder.rpartition("/")[0])
    if folder and is_in_reach:
        return _beside(folder)
    if not work_dir:
        raise JobError(
            f"The files of {location} are out of this job's reach, so its ledger needs another folder. "
            "Pass work_dir, and give every task that writes this table the same one."
        )
    return f"{work_dir}/ledgers/{short_hash(location.address.lower().replace('`', ''))}"


def _is_in_reach(env: SparkEnvironment, folder: str) -> bool:
    """A catalog may keep the way to a table's files to itself."""
    with suppress(JobError, OSError, ValueError, *failures.SPARK_ERRORS):
        return env.store(folder).kind(folder) == "folder"
    return False
