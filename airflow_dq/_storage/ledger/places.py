"""Finds the ledger of a location. Every job, and every way of naming one target, must come to the same ledger."""

from __future__ import annotations

import os
import re
import uuid
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._storage import postgres
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.ledger.entries import Entries, FolderEntries, TableEntries
from airflow_dq._storage.ledger.lock import Lock, newest_state
from airflow_dq._storage.read import commits
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.batches import short_hash

PREFIX = ".dq-ledger"
_MAX_NAME_BYTES = 200
_DENIAL = re.compile(r"(?i)access.?(denied|control)|permission|forbidden|\b403\b")
_STORE_ERRORS = (OSError, *failures.SPARK_ERRORS)


class _Place(NamedTuple):
    now: str
    home: str  # where it belongs
    naming: str = ""  # the statement by which its table tells other jobs of that, if it does not yet


def entries_of(env: SparkEnvironment, location: ResolvedLocation, work_dir: str) -> Entries:
    if location.kind == "jdbc":
        database = postgres.Database(env, location)
        return TableEntries(database, ledger_of(database))
    is_path = location.kind == "path"
    return _at(env, _of_folder(env, location, location.address) if is_path else _of_table(env, location, work_dir).now)


def existing_entries_of(env: SparkEnvironment, folder: str) -> Entries | None:
    """For a reader, who may have no right to write anywhere."""
    found = _first_in_use(env, inside_and_beside(folder))
    return _at(env, found) if found else None


def bring_home(env: SparkEnvironment, location: ResolvedLocation, work_dir: str, lock: Lock) -> None:
    """The last thing to do under a lock. A table that was just made has its ledger elsewhere, as in release 0.1."""
    if location.kind != "table":
        return
    place, old = _of_table(env, location, work_dir, str(lock.entries)), lock.entries
    assert isinstance(old, FolderEntries)
    if place.now == old.folder != place.home:
        new, state = _at(env, place.home), newest_state(old.names())
        new.copy_from(old)
        new.put(state, old.read(state) or "")  # from here on, it is the ledger
        lock.leave()
        old.clear()
    if place.naming and lock.state.loads:
        with suppress(*failures.SPARK_ERRORS):  # without the right to alter it, the table's name still leads there
            env.spark.sql(place.naming).collect()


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
    parent, store = entries.folder.removesuffix(f"/{PREFIX}").rpartition("/")[0], env.store(entries.folder)
    names: dict[str, bool] = {}
    with suppress(*_STORE_ERRORS):  # a grant may end at the table
        names = store.names(parent or "/") if not parent.endswith(":/") else {}
    left = [name for name in names if name.startswith(f"{PREFIX}-") and name[len(PREFIX) + 1 :] not in names]
    return [FolderEntries(store, f"{parent}/{name}") for name in left if f"{parent}/{name}" != entries.folder]


def _at(env: SparkEnvironment, folder: str) -> FolderEntries:
    return FolderEntries(env.store(folder), folder)


def inside_and_beside(folder: str) -> list[str]:
    """A mount point and a bucket share only their inside."""
    folder = os.path.realpath(folder) if folder.startswith("/") else folder
    parent, _, name = folder.rpartition("/")
    if parent.endswith(":/") or (folder.startswith("/") and os.path.ismount(folder)):
        return [f"{folder}/{PREFIX}"]
    beside = f"{parent}/{PREFIX}-{name if len(name.encode()) <= _MAX_NAME_BYTES else short_hash(name)}"
    return [f"{folder}/{PREFIX}", beside]


def _first_in_use(env: SparkEnvironment, folders: list[str]) -> str | None:
    for folder in folders:
        try:
            if newest_state(_at(env, folder).names()):
                return folder
        except _STORE_ERRORS as error:
            if not _DENIAL.search(str(error)):
                raise
    return None


def _of_folder(env: SparkEnvironment, location: ResolvedLocation, folder: str) -> str:
    """Beside the folder, the ledger outlasts a program that rewrites it. A grant for one table ends at its inside."""
    inside, *beside = places = inside_and_beside(folder)
    if found := _first_in_use(env, places):
        return found
    if beside and not env.store(inside).kind(inside):
        if _may_write(env, beside[0]):
            return beside[0]
        _refuse_second_ledger(env, location, folder, _move_it(beside[0], inside))
    return inside


def _of_table(env: SparkEnvironment, location: ResolvedLocation, work_dir: str, held: str = "") -> _Place:
    """Inside a Delta or Iceberg table, or where the table says, or else in the work location. `held` is in use."""
    env.backend.require(Feature.PERSISTENT_CATALOG)
    table = catalog.describe(env, location.address)
    # Release 0.1 went by the name as it was spelled.
    names = [catalog.full_name(env, location.address), location.address] if work_dir else []
    in_work_dir = [f"{work_dir}/ledgers/{short_hash(name.lower().replace('`', ''))}" for name in names]
    if table is None:
        first = _of_new_table(env, location, in_work_dir)
        return _Place(first, first)
    if table.format not in layout.TABLE_FORMATS and (
        table.format in ("parquet", "orc") or _is_in_reach(env, table.folder)
    ):
        home = _of_folder(env, location, table.folder)
        return _Place(_first_in_use(env, [home, *filter(None, [held]), *in_work_dir]) or home, home)
    name = f"airflow-dq.ledger.{short_hash(table.folder)}"  # so that it means nothing to a clone
    if named := re.search(rf"{re.escape(name)}=([\w/:%.~-]+)", table.properties):
        folder = unquote(named[1])
        if folder not in in_work_dir and not _first_in_use(env, [folder]):
            raise JobError(
                f"Nothing was written: {location} has its ledger in {folder}, where this job finds none. Give the "
                f"job access to that. If the ledger is lost, unset the table's property {name}."
            )
        return _Place(folder, folder)
    if _is_in_reach(env, table.folder):
        inside, *beside = inside_and_beside(table.folder)
        found = _first_in_use(env, [inside, *filter(None, [held]), *beside, *in_work_dir])
        if not found and beside and not env.store(inside).kind(inside) and not _may_see(env, beside[0]):
            _refuse_second_ledger(env, location, table.folder, _move_it(beside[0], inside))
        return _Place(found or inside, inside)
    found = _first_in_use(env, in_work_dir)
    home = found or _require_work_dir(location, in_work_dir)
    naming = f"ALTER TABLE {location.address} SET TBLPROPERTIES ('{name}' = {sql.text(quote(home, safe='/:'))})"
    if not (found or held):
        way_on = f"Give this job access to {table.folder}, or the work_dir of the others. If it is lost, run {naming}"
        _refuse_second_ledger(env, location, "", way_on)
    return _Place(found or held or home, home, naming)


def _of_new_table(env: SparkEnvironment, location: ResolvedLocation, in_work_dir: list[str]) -> str:
    """Most catalogs make a table only in an empty folder. Hadoop's would take one beside it for a database."""
    catalog.require_database(env, location.address)
    folder = catalog.folder_of_new_table(env, location)
    if folder and (env.backend.sees_same_files or _is_in_reach(env, folder.rpartition("/")[0])):
        inside, *beside = inside_and_beside(folder)
        if catalog.is_in_hadoop_catalog(env, location.address) or not beside:
            return inside
        if _first_in_use(env, beside) or _may_write(env, beside[0]):
            return beside[0]
    return _first_in_use(env, in_work_dir) or _require_work_dir(location, in_work_dir)


def _require_work_dir(location: ResolvedLocation, in_work_dir: list[str]) -> str:
    if not in_work_dir:
        raise JobError(
            f"The files of {location} are out of this job's reach, so its ledger needs another folder. Pass work_dir."
        )
    return in_work_dir[0]


def _move_it(beside: str, inside: str) -> str:
    return f"Move {beside} to {inside}, where every job finds it. If it is lost, make that folder"


def _refuse_second_ledger(env: SparkEnvironment, location: ResolvedLocation, folder: str, way_on: str) -> None:
    """Two ledgers would be two locks, and each would know only some of the loads."""
    files = env.store(folder).files(folder) if folder else []
    if commits.has_publishes(env, location) or any(file.rpartition("/")[2].startswith("dq-") for file in files):
        raise JobError(
            f"Nothing was written: a gate has published to {location} before, and this job cannot reach its ledger. "
            f"{way_on}."
        )


def _may_write(env: SparkEnvironment, folder: str) -> bool:
    if folder.startswith("/"):
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        return os.access(folder, os.W_OK)
    store, probe = env.store(folder), f"{folder}.{uuid.uuid4().hex}"
    try:
        if not store.kind(folder):
            store.write(probe, b"")
            store.delete(probe)
    except _STORE_ERRORS as error:
        if not _DENIAL.search(str(error)):
            raise
        return False
    return True


def _may_see(env: SparkEnvironment, folder: str) -> bool:
    with suppress(*_STORE_ERRORS):
        env.store(folder).names(folder)
        return True
    return False


def _is_in_reach(env: SparkEnvironment, folder: str) -> bool:
    """A catalog may keep the way to a table's files to itself."""
    with suppress(JobError, ValueError, *_STORE_ERRORS):
        return bool(folder) and env.store(folder).kind(folder) == "folder"
    return False
