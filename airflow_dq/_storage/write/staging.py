"""The hidden folder in which rows wait until they are verified and committed."""

from __future__ import annotations

import re
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine import backends
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._storage import files
from airflow_dq._storage.columns import as_text
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.write.batches import Write, short_hash

_NAME = re.compile(r"\.dq-staging-(?P<batch>\w+)-(?:(?P<started>\d+)-)?(?P<made>\d+)-\w{8}(-taken)?")
_ABANDONED_AFTER_SECONDS = 7 * 86400
_PERMIT = "permit.txt"


class StagingFolder:
    """Its name is `.dq-staging-<hash of location and batch>-<start of the try>-<time>-<random>`."""

    def __init__(self, env: SparkEnvironment, write: Write, parent: str) -> None:
        self._env = env
        self._parent = parent
        self._batch = short_hash(
            str(write.location), write.suite, write.work or write.batch, *filter(None, [write.replay])
        )
        self._started = int(write.started * 1e6)
        self.attempt = f"{int(time.time())}-{uuid.uuid4().hex[:8]}"
        self.name = f".dq-staging-{self._batch}-{self._started}-{self.attempt}"
        self.path = f"{parent}/{self.name}"
        self.rows_path = f"{self.path}/rows"
        self._store = env.store(self.path)

    def save(self, rows: DataFrame, partitions: list[str], part: str = "rows") -> DataFrame:
        """Write the rows as Parquet, and return them as read back from those files."""
        return as_text.unpacked(self._save(as_text.packed(rows), partitions, f"{self.path}/{part}"), rows.schema)

    def _save(self, rows: DataFrame, partitions: list[str], folder: str) -> DataFrame:
        files.save(self._env, rows, folder, "parquet", {}, partitions)
        listing = Listing(folder, list(self._store.files(folder)), is_whole_folder=True)
        if not listing.files:
            return self._env.spark.range(0).select(*_nulls(rows))
        # Folder names are read as text and then cast, so that the engine does not guess their types.
        kinds = {column.name: column.dataType for column in rows.schema}
        in_files = [types.StructField(name, kind) for name, kind in kinds.items() if name not in partitions]
        in_folder_names = [types.StructField(name, types.StringType()) for name in partitions]
        saved = files.load(self._env, listing, "parquet", {}, types.StructType(in_files + in_folder_names))
        casts = {name: f"CAST({sql.name(name)} AS {kinds[name].simpleString()})" for name in partitions}
        return replace_columns(saved, casts).select(*map(sql.name, kinds))

    def give_permit(self) -> None:
        self._store.write(f"{self.path}/{_PERMIT}", b"The write that reads this file may still commit.\n")

    def while_permitted(self, rows: DataFrame) -> DataFrame:
        """The same rows, which cannot be read once `revoke` has run. So a write that starts late fails."""
        folder = Listing(self.path, [_PERMIT], is_whole_folder=False)
        permit = files.load(self._env, folder, "text", {}, None).selectExpr("count(*) AS n")
        # Some engines read a missing file as no rows.
        no_rows = permit.where("IF(n = 1, FALSE, CAST(raise_error(concat('permits: ', CAST(n AS STRING))) AS BOOLEAN))")
        # A constant NULL would break a table's constraints as the plan is made, although no row has it.
        return rows.union(no_rows.select(*_nulls(rows, "raise_error(CAST(n AS STRING))")))

    def delete(self) -> None:
        self._store.delete(self.path)
        if self._parent.rpartition("/")[2].startswith(".dq-"):  # a ledger's folder, if no lock was ever taken
            self._store.delete_if_empty(self._parent)

    def leftovers(self, *more_parents: str) -> list[str]:
        """What earlier tries of this batch left, and what other batches left long ago."""
        found = []
        for parent in dict.fromkeys([self._parent, *more_parents]):
            for name in filter(None, map(_NAME.fullmatch, self._env.store(parent).names(parent))):
                is_earlier_try = name["batch"] == self._batch and int(name["started"] or 0) < self._started
                if is_earlier_try or int(name["made"]) < time.time() - _ABANDONED_AFTER_SECONDS:
                    found.append(f"{parent}/{name[0]}")
        return found


@dataclass(frozen=True)
class Staged:
    """Verified rows, as they are read back from their staging folder."""

    rows: DataFrame
    count: int
    folder: StagingFolder
    partitions: list[str]  # by which the staged files are laid out


def is_staging_folder(path: str) -> bool:
    return bool(_NAME.fullmatch(path.rpartition("/")[2]))


def revoke(env: SparkEnvironment, staging_folder: str) -> None:
    if is_staging_folder(staging_folder):
        env.store(staging_folder).delete(f"{staging_folder}/{_PERMIT}")


def delete_quietly(env: SparkEnvironment, folders: list[str]) -> None:
    for folder in folders:
        with suppress(OSError):  # a stalled try may still be writing there, or it is another user's
            env.store(folder).delete(folder)


def _nulls(rows: DataFrame, value: str = "NULL") -> list[Column]:
    return [backends.expr(rows, value).cast(column.dataType).alias(column.name) for column in rows.schema]
