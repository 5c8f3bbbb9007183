"""The hidden folders in which rows wait until they are committed."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.wire import serializable
from airflow_dq._engine import backends
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._storage import files
from airflow_dq._storage.columns import as_text
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.ledger.entries import FolderEntries
from airflow_dq._storage.ledger.lock import read_state

_NAME = re.compile(r"\.dq-staging-(?P<work>\w+)-(?P<started>\d+)-(?P<made>\d+)-\w{8}(-taken)?")
ABANDONED_AFTER_DAYS = 7
_DAY = 86400
_PERMIT = "permit.txt"
_MADE_IN = "made_in.txt"  # names the nearest folder above that was there before
_ATTACHED = "attached.json"
_NEEDED_UNTIL = "needed_until.txt"
IN_WORK_DIR = ".dq-staged"  # the parent of those that are not in a ledger's folder


@serializable
@dataclass(frozen=True)
class Saved:
    """Rows in Parquet files, which another job can read."""

    folder: str
    schema: str  # as JSON
    partitions: list[str]
    files: int

    def is_whole(self, env: SparkEnvironment) -> bool:
        return len(list(env.store(self.folder).files(self.folder))) == self.files

    def read(self, env: SparkEnvironment) -> DataFrame:
        schema = schema_from(self.schema)
        listing = Listing(self.folder, list(env.store(self.folder).files(self.folder)), is_whole_folder=True)
        if len(listing.files) != self.files:
            raise removed(self.folder)
        if not listing.files:
            return no_rows(env, schema)
        # Folder names are read as text and then cast, so that the engine does not guess their types.
        kinds = {column.name: column.dataType for column in as_text.packed_schema(schema)}
        in_files = [types.StructField(name, kind) for name, kind in kinds.items() if name not in self.partitions]
        in_folder_names = [types.StructField(name, types.StringType()) for name in self.partitions]
        saved = files.load(env, listing, "parquet", {}, types.StructType(in_files + in_folder_names))
        casts = {name: f"CAST({sql.name(name)} AS {kinds[name].simpleString()})" for name in self.partitions}
        return as_text.unpacked(replace_columns(saved, casts).select(*map(sql.name, kinds)), schema)


class StagingFolder:
    """Its name is `.dq-staging-<hash of the work>-<start of the try>-<time>-<random>`."""

    def __init__(self, env: SparkEnvironment, parent: str, work: str, started: float) -> None:
        self._env = env
        self.attempt = f"{int(time.time())}-{uuid.uuid4().hex[:8]}"
        self.path = f"{parent}/.dq-staging-{work}-{int(started * 1e6)}-{self.attempt}"
        self._store = env.store(self.path)

    def write(self, rows: DataFrame, partitions: list[str], part: str) -> Saved:
        folder = f"{self.path}/{part}"
        files.save(self._env, as_text.packed(rows), folder, "parquet", {}, partitions)
        return Saved(folder, rows.schema.json(), partitions, len(list(self._store.files(folder))))

    def save(self, rows: DataFrame, partitions: list[str], part: str) -> DataFrame:
        """Write the rows, and return them as read back from those files."""
        return self.write(rows, partitions, part).read(self._env)

    def make(self, waits: float = 0) -> None:
        """With a permit, and so that `delete` also removes the folders above that are made for it.

        `waits` are the seconds for which its rows may wait for an approval.
        """
        existing = self.path
        while self.path.startswith("/") and not self._store.kind(existing or "/"):
            existing = existing.rpartition("/")[0]
        self._store.write(f"{self.path}/{_MADE_IN}", existing.encode())
        if waits + _DAY > ABANDONED_AFTER_DAYS * _DAY:
            self._store.write(f"{self.path}/{_NEEDED_UNTIL}", b"%d" % (time.time() + waits + _DAY))
        self.give_permit()

    def give_permit(self) -> None:
        self._store.write(f"{self.path}/{_PERMIT}", b"These rows may still be committed.\n")

    def while_permitted(self, rows: DataFrame) -> DataFrame:
        """The same rows, which cannot be read once `revoke` has run. So a write that starts late fails."""
        folder = Listing(self.path, [_PERMIT], is_whole_folder=False)
        permit = files.load(self._env, folder, "text", {}, None).selectExpr("count(*) AS n")
        # Some engines read a missing file as no rows.
        nothing = permit.where("IF(n = 1, FALSE, CAST(raise_error(concat('permits: ', CAST(n AS STRING))) AS BOOLEAN))")
        # A constant NULL would break a table's constraints as the plan is made, although no row has it.
        return rows.union(nothing.select(*_nulls(rows, rows.schema, "raise_error(CAST(n AS STRING))")))


@dataclass(frozen=True)
class Staged:
    """The rows of one write, as they are read back from Parquet files."""

    rows: DataFrame
    count: int
    content: int  # their fingerprint
    folder: StagingFolder  # the write's own
    files: list[Saved]  # that hold just these rows, and that the target may take. None may be given


def schema_from(text: str) -> types.StructType:
    return types.StructType.fromJson(json.loads(text))


def no_rows(env: SparkEnvironment, schema: types.StructType) -> DataFrame:
    nothing = env.spark.range(0)
    return nothing.select(*_nulls(nothing, schema))


def removed(folder: str) -> JobError:
    return JobError(f"Nothing was written: a later try has removed the staged rows in {folder}. Run this again.")


def is_staging_folder(path: str) -> bool:
    return bool(_NAME.fullmatch(path.rpartition("/")[2]))


def folder_with(file: str) -> str:
    """The staging folder in which this file lies."""
    while file and not is_staging_folder(file):
        file = file.rpartition("/")[0]
    return file


def is_permitted(store: Store, folder: str) -> bool:
    """False from the moment that someone starts to remove it."""
    return bool(store.kind(f"{folder}/{_PERMIT}"))


def revoke(store: Store, folder: str) -> None:
    if is_staging_folder(folder):
        store.delete(f"{folder}/{_PERMIT}")


def is_being_committed(store: Store, folder: str) -> bool:
    """Whether the ledger above it needs its files to finish a commit."""
    parent, _, name = folder.rpartition("/")
    return name in str((read_state(FolderEntries(store, parent)).commit or {}).get("folder"))


def leftovers(store: Store, folder: str) -> list[str]:
    """What earlier tries of this folder's work left beside it, and what other work left long ago."""
    parent, _, own_name = folder.rpartition("/")
    own, found = _NAME.fullmatch(own_name), []
    assert own, "it is a staging folder"
    read = FolderEntries(store, parent).read
    for name in filter(None, map(_NAME.fullmatch, store.names(parent))):
        is_earlier_try = name["work"] == own["work"] and int(name["started"]) < int(own["started"])
        if is_earlier_try or is_abandoned(name[0], read):
            found.append(f"{parent}/{name[0]}")
    return found


def is_over_a_week_old(folder: str) -> bool:
    name = _NAME.fullmatch(folder.rpartition("/")[2])
    return name is not None and int(name["made"]) < time.time() - ABANDONED_AFTER_DAYS * _DAY


def is_abandoned(folder: str, read: Callable[[str], str | None]) -> bool:
    """`read` gives a file's text, or None if there is none."""
    if not is_over_a_week_old(folder):
        return False
    with suppress(OSError):  # it may be another user's
        return int(read(f"{folder}/{_NEEDED_UNTIL}") or 0) < time.time()
    return False


def attach(store: Store, staged: str, others: list[str]) -> None:
    """Name staging folders that go when this one is discarded."""
    store.write(f"{staged}/{_ATTACHED}", json.dumps(others).encode())


def discard(store: Store, staged: str) -> None:
    """Remove staged rows, unless a commit of them is half done."""
    attached = []
    with suppress(OSError, ValueError):  # it may be another user's, or half written
        attached = json.loads(FolderEntries(store, staged).read(_ATTACHED) or "[]")
    for folder in [*attached, staged]:
        if not is_being_committed(store, folder):
            delete(store, folder)


def release(store: Store, staged: str) -> None:
    """After a publish, and under its lock: remove what its check and earlier tries of that check have staged."""
    for folder in [*leftovers(store, staged), staged]:
        discard(store, folder)


def delete(store: Store, folder: str) -> None:
    with suppress(OSError):  # a stalled try may still be writing there, or it is another user's
        parent = folder.rpartition("/")[0]
        # A ledger's folder is empty if no lock was ever taken.
        stays = parent.rpartition("/")[0] if parent.rpartition("/")[2].startswith(".dq-") else parent
        if store.kind(f"{folder}/{_MADE_IN}"):
            with store.open(f"{folder}/{_MADE_IN}") as file:
                stays = min(stays, file.read().decode() or stays, key=len)
        revoke(store, folder)
        store.delete(folder)
        while len(parent) > len(stays):
            store.delete_if_empty(parent)
            parent = parent.rpartition("/")[0]


def _nulls(rows: DataFrame, schema: types.StructType, value: str = "NULL") -> list[Column]:
    return [backends.expr(rows, value).cast(column.dataType).alias(column.name) for column in schema]
