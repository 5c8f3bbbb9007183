"""Rows that a ledger keeps, such as the hashes of loaded rows. A part is written once, and a record then names it."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame

from airflow_dq._core.errors import JobError
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.ledger.entries import Entries, FolderEntries, TableEntries
from airflow_dq._storage.postgres import quote_name, quote_text

_TYPES_IN_POSTGRESQL = {"STRING": "text", "BIGINT": "bigint"}


class Parts(ABC):
    """The parts of one kind. `columns` are its names, each with the type STRING or BIGINT."""

    def __init__(self, env: SparkEnvironment, columns: Mapping[str, str]) -> None:
        self._env, self._columns = env, columns

    def write(self, group: str, rows: DataFrame) -> str:
        """Return the new part's name."""
        name = f"{group}/{uuid.uuid4().hex[:16]}"
        self._write(name, rows.selectExpr(*(f"CAST({c} AS {kind}) AS {c}" for c, kind in self._columns.items())))
        return name

    def read(self, names: Iterable[str]) -> DataFrame:
        names = list(filter(None, names))
        return self._read(names) if names else self._no_rows()

    def _no_rows(self) -> DataFrame:
        return self._env.spark.range(0).selectExpr(*(f"CAST(NULL AS {k}) AS {c}" for c, k in self._columns.items()))

    @abstractmethod
    def names(self, group: str) -> list[str]: ...

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None: ...

    @abstractmethod
    def _write(self, name: str, rows: DataFrame) -> None: ...

    @abstractmethod
    def _read(self, names: list[str]) -> DataFrame: ...


def parts_of(env: SparkEnvironment, entries: Entries, kind: str, columns: Mapping[str, str]) -> Parts:
    if isinstance(entries, TableEntries):
        return _TableParts(env, columns, entries, kind)
    return _FolderParts(env, columns, folder_of_parts(entries, kind))


def folder_of_parts(entries: Entries, kind: str) -> str:
    assert isinstance(entries, FolderEntries)
    return f"{entries.folder}/{FolderEntries.PARTS}/{kind}"


class _FolderParts(Parts):
    def __init__(self, env: SparkEnvironment, columns: Mapping[str, str], folder: str) -> None:
        super().__init__(env, columns)
        self._folder, self._store = folder, env.store(folder)

    def names(self, group: str) -> list[str]:
        return [f"{group}/{name}" for name in self._store.names(f"{self._folder}/{group}")]

    def delete(self, names: Iterable[str]) -> None:
        for name in filter(None, names):
            self._store.delete(f"{self._folder}/{name}")
            self._store.delete_if_empty(f"{self._folder}/{name.rpartition('/')[0]}")

    def _write(self, name: str, rows: DataFrame) -> None:
        files.save(self._env, rows, f"{self._folder}/{name}", "parquet", {}, [])

    def _read(self, names: list[str]) -> DataFrame:
        found = self._store.each(lambda name: list(self._store.files(f"{self._folder}/{name}")), names)
        for name, in_part in zip(names, found):
            if not in_part:
                raise JobError(
                    f"The ledger lacks {self._folder}/{name}. If a check has just run, clear it. Otherwise restore "
                    "that folder. The driver and every executor must see the same files there."
                )
        listed = [f"{name}/{file}" for name, in_part in zip(names, found) for file in in_part]
        listing = Listing(self._folder, listed, is_whole_folder=False)
        return files.load(self._env, listing, "parquet", {}, self._no_rows().schema)


class _TableParts(Parts):
    def __init__(self, env: SparkEnvironment, columns: Mapping[str, str], entries: TableEntries, kind: str) -> None:
        super().__init__(env, columns)
        self._entries, self._database, self._table = entries, entries.database, f"{entries.table}_{kind}"

    def names(self, group: str) -> list[str]:
        if not self._database.has_table(self._table):
            return []
        within = f"part > {quote_text(group + '/')} AND part < {quote_text(group + '0')}"  # 0 follows the slash
        found = self._database.query(f"SELECT DISTINCT part FROM {self._table} WHERE {within}")
        return [name for (name,) in found.collect()]

    def delete(self, names: Iterable[str]) -> None:
        if listed := ", ".join(map(quote_text, filter(None, names))):
            self._database.execute(f"DELETE FROM {self._table} WHERE part IN ({listed})")

    def _write(self, name: str, rows: DataFrame) -> None:
        columns = ", ".join(f"{column} {_TYPES_IN_POSTGRESQL[kind]}" for column, kind in self._columns.items())
        index = quote_name(f"{self._table.rpartition('.')[2]}_by_part")
        if not self._database.has_table(self._table):  # only its owner may ask for an index, even one that exists
            self._entries.create(
                f'CREATE TABLE IF NOT EXISTS {self._table} (part text COLLATE "C", {columns})',
                f"CREATE INDEX IF NOT EXISTS {index} ON {self._table} (part)",
            )
        self._database.append(rows.selectExpr(f"'{name}' AS part", "*"), self._table)

    def _read(self, names: list[str]) -> DataFrame:
        # A Spark task that is retried writes its rows again. No part holds a row twice.
        listed, columns = ", ".join(map(quote_text, names)), ", ".join(self._columns)
        found = self._database.query(f"SELECT DISTINCT part, {columns} FROM {self._table} WHERE part IN ({listed})")
        return found.drop("part")
