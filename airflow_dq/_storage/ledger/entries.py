"""Where a ledger keeps its few small entries: as files in a hidden folder, or as rows of a PostgreSQL table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.postgres import Database, quote_text


class Entries(ABC):
    """The lock needs only that a listing shows every write that ended before it began."""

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


class FolderEntries(Entries):
    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self.folder = folder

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


class TableEntries(Entries):
    """Each call is a Spark job, so a listing brings the contents too."""

    def __init__(self, database: Database, table: str) -> None:
        self._database = database
        self.table = table
        self._listed: dict[str, str] = {}
        self._exists = False

    def __str__(self) -> str:
        return f"the table {self.table}"

    def names(self) -> list[str]:
        self._exists = self._exists or self._database.has_table(self.table)
        return self._list_after() if self._exists else []

    def read(self, name: str) -> str | None:
        return self._listed.get(name)

    def put(self, name: str, content: str, remove: Sequence[str] = ()) -> list[str]:
        if not self._exists:
            self._database.execute(
                f"SELECT pg_advisory_xact_lock(hashtext({quote_text(self.table.rpartition('.')[2])}))",
                f"CREATE TABLE IF NOT EXISTS {self.table} (name text PRIMARY KEY, content text NOT NULL)",
            )
            self._exists = True
        return self._list_after(self.put_sql(name, content), *map(self._remove_sql, remove))

    def refresh(self, name: str, content: str) -> None:
        self._database.execute_on_driver(
            f"UPDATE {self.table} SET content = {quote_text(content)} WHERE name = {quote_text(name)}"
        )

    def remove(self, name: str) -> None:
        self._database.execute(self._remove_sql(name))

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
        rows = self._database.query(f"SELECT name, content FROM {self.table}", after=statements).collect()
        self._listed = {row["name"]: row["content"] for row in rows}
        return list(self._listed)
