"""Where a ledger keeps its few small entries: as files in a hidden folder, or as rows of a PostgreSQL table."""

from __future__ import annotations

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import failures
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.postgres import Database, quote_text


class Entries(ABC):
    """The lock needs only that a listing shows every write that ended before it began."""

    address: str  # no other ledger has it

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def read(self, name: str) -> str | None:
        """None if there is no such entry. A write that is under way may show in part."""

    @abstractmethod
    def put(self, name: str, content: str, remove: Sequence[str] = ()) -> list[str]:
        """Write one entry, then remove others, and then list the names."""

    @abstractmethod
    def refresh(self, name: str, content: str) -> None:
        """Rewrite an entry if it exists. This must not wait for Spark's executors, which may all be busy."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    @abstractmethod
    def filed(self, keys: list[str]) -> dict[str, Any]:
        """The highest version of each of these records that exists. No listing shows records."""

    @abstractmethod
    def file(self, version: str, records: Mapping[str, Any]) -> None: ...


class FolderEntries(Entries):
    RECORDS, PARTS = "records", "parts"

    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self.folder = folder
        self.address = os.path.realpath(folder) if folder.startswith("/") else store.canonical(folder)

    def __str__(self) -> str:
        return self.folder

    def names(self) -> list[str]:
        return list(self._store.names(self.folder))

    def read(self, name: str) -> str | None:
        path = f"{self.folder}/{name}"
        try:
            with self._store.open(path) as file:
                return file.read().decode()
        except Exception:  # each store has its own error for a missing file
            if self._store.kind(path):
                raise
            return None

    def put(self, name: str, content: str, remove: Sequence[str] = ()) -> list[str]:
        self._store.write(f"{self.folder}/{name}", content.encode())
        for old in remove:
            self.remove(old)
        return self.names()

    def refresh(self, name: str, content: str) -> None:
        if self._store.kind(f"{self.folder}/{name}"):
            self._store.write(f"{self.folder}/{name}", content.encode())

    def remove(self, name: str) -> None:
        self._store.delete(f"{self.folder}/{name}")

    def filed(self, keys: list[str]) -> dict[str, Any]:
        return {key: record for key, record in zip(keys, self._store.each(self._record, keys)) if record}

    def _record(self, key: str) -> Any:
        versions: list[str] = []
        while versions != (listed := self._versions(key)):  # a newer one may have replaced those that were listed
            versions = listed
            for version in versions:
                with suppress(ValueError):  # it was not written to its end, and is still in the state
                    return json.loads(self.read(f"{self.RECORDS}/{key}/{version}") or "")
        return None

    def _versions(self, key: str) -> list[str]:
        names = self._store.names(f"{self.folder}/{self.RECORDS}/{key}")
        return sorted((name for name in names if name[0].isdecimal()), reverse=True)

    def file(self, version: str, records: Mapping[str, Any]) -> None:
        def file_one(key: str) -> None:
            older = [old for old in self._versions(key) if old < version]
            self._store.write(f"{self.folder}/{self.RECORDS}/{key}/{version}", json.dumps(records[key]).encode())
            for old in older:
                self.remove(f"{self.RECORDS}/{key}/{old}")

        self._store.each(file_one, records)

    def copy_from(self, other: FolderEntries) -> None:
        """Its records and parts."""
        for part in (self.RECORDS, self.PARTS):
            for file in other._store.files(f"{other.folder}/{part}"):
                with other._store.open(f"{other.folder}/{part}/{file}") as content:
                    self._store.write(f"{self.folder}/{part}/{file}", content.read())

    def clear(self) -> None:
        """Of a ledger that has moved. Rows that wait there, and the lock of someone who waited, stay."""
        for name in self.names():
            if name in (self.RECORDS, self.PARTS) or name.endswith(".state"):
                self.remove(name)
        self._store.delete_if_empty(self.folder)


class TableEntries(Entries):
    """Each call is a Spark job, so a listing brings the contents too."""

    def __init__(self, database: Database, table: str) -> None:
        self.database = database
        self.table = table
        self.address = f"{database.address}/{table.removeprefix('public.')}"
        self._listed: dict[str, str] = {}
        self._records = f"{table}_records"
        self._exists = self._has_records = self._has_put = False

    def __str__(self) -> str:
        return f"the table {self.table}"

    def names(self) -> list[str]:
        self._exists = self._exists or self.database.has_table(self.table)
        try:
            return self._list_after() if self._exists else []
        except failures.SPARK_ERRORS as error:
            if "permission denied" not in str(error):
                raise
            raise JobError(
                f"Nothing was written: this role may not use {self.table}, the ledger of {self.database.table}. "
                "Its owner's next publish grants that to each role that may insert there. Or grant SELECT, INSERT, "
                "UPDATE and DELETE on the tables whose names start with that."
            ) from None

    def read(self, name: str) -> str | None:
        return self._listed.get(name)

    def put(self, name: str, content: str, remove: Sequence[str] = ()) -> list[str]:
        if not self._exists:
            self.create(f"CREATE TABLE IF NOT EXISTS {self.table} (name text PRIMARY KEY, content text NOT NULL)")
        sharing = self._creating() if self._exists and not self._has_put else []
        self._exists = self._has_put = True
        return self._list_after(*sharing, self.put_sql(name, content), *map(self._remove_sql, remove))

    def refresh(self, name: str, content: str) -> None:
        self.database.execute_on_driver(
            f"UPDATE {self.table} SET content = {quote_text(content)} WHERE name = {quote_text(name)}"
        )

    def remove(self, name: str) -> None:
        self.database.execute(self._remove_sql(name))

    def create(self, *statements: str) -> None:
        self.database.execute(*self._creating(*statements))

    def _creating(self, *statements: str) -> list[str]:
        """Two sessions that create one table at once would fail, even with IF NOT EXISTS."""
        turn = f"SELECT pg_advisory_xact_lock(hashtext({quote_text(self.table.rpartition('.')[2])}))"
        return [turn, *statements, self._sharing_sql()]

    def _sharing_sql(self) -> str:
        """Give each role that may insert into the target the use of those of the ledger's tables that are ours."""
        target, ledger = (f"to_regclass({quote_text(name)})" for name in (self.database.table, self.table))
        missing = f"""
            SELECT own.oid::regclass AS name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
            FROM pg_class own, pg_class ledger, pg_class target,
                aclexplode(coalesce(target.relacl, acldefault('r', target.relowner))) granted
            WHERE ledger.oid = {ledger} AND target.oid = {target} AND privilege_type = 'INSERT'
                AND own.relnamespace = ledger.relnamespace AND own.relkind = 'r'
                AND starts_with(own.relname, ledger.relname) AND pg_has_role(own.relowner, 'USAGE')
                AND grantee NOT IN (SELECT own.relowner UNION SELECT grantee FROM aclexplode(own.relacl))"""
        grant = "format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s', one.name, one.role)"
        return f"DO {quote_text(f'DECLARE one record; BEGIN FOR one IN {missing} LOOP EXECUTE {grant}; END LOOP; END')}"

    def filed(self, keys: list[str]) -> dict[str, Any]:
        self._has_records = self._has_records or self.database.has_table(self._records)
        if not self._has_records:
            return {}
        query = f"SELECT key, content FROM {self._records} WHERE key IN ({', '.join(map(quote_text, keys))})"
        return {key: json.loads(content) for key, content in self.database.query(query).collect()}

    def file(self, version: str, records: Mapping[str, Any]) -> None:
        rows = (", ".join(map(quote_text, (key, version, json.dumps(record)))) for key, record in records.items())
        self.create(
            f"CREATE TABLE IF NOT EXISTS {self._records} (key text PRIMARY KEY, version text, content text)",
            f"INSERT INTO {self._records} AS filed VALUES ({'), ('.join(rows)}) ON CONFLICT (key) DO UPDATE "
            "SET version = excluded.version, content = excluded.content WHERE filed.version < excluded.version",
        )
        self._has_records = True

    def put_sql(self, name: str, content: str) -> str:
        return (
            f"INSERT INTO {self.table} VALUES ({quote_text(name)}, {quote_text(content)}) "
            "ON CONFLICT (name) DO UPDATE SET content = excluded.content"
        )

    def keep_sql(self, name: str) -> str:
        """A statement that fails if the entry is gone, and makes its removal wait for the transaction."""
        entry = f"SELECT FROM {self.table} WHERE name = {quote_text(name)} FOR KEY SHARE"
        return f"SELECT 1 / count(*) FROM ({entry}) AS entry"

    def _remove_sql(self, name: str) -> str:
        return f"DELETE FROM {self.table} WHERE name = {quote_text(name)}"

    def _list_after(self, *statements: str) -> list[str]:
        rows = self.database.query(f"SELECT name, content FROM {self.table}", after=statements).collect()
        self._listed = {row["name"]: row["content"] for row in rows}
        return list(self._listed)
