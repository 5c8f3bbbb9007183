"""The staging of a Delta table."""

from __future__ import annotations

import re
from functools import cached_property

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._storage.read import commits
from airflow_dq._storage.stagings.base import Difference, Kind, Staging, by_type
from airflow_dq._storage.write import catalog, delta_metadata

_REPLACING = re.compile(r"(CREATE OR )?REPLACE TABLE")
_WITHOUT_ROWS = re.compile(r"OPTIMIZE|VACUUM.*|.*TBLPROPERTIES|.*COLUMNS?|.*CONSTRAINT")


def folder_of(table: str, staging: str) -> str:
    parent, _, name = table.rpartition("/")
    return f"{parent}/.{name}_{staging}"


class DeltaClone(Staging):
    @cached_property
    def _location(self) -> ResolvedLocation:
        """Beside the table: in its database, or in a hidden folder."""
        if self._table.kind == "path":
            return ResolvedLocation("path", folder_of(self._table.address, self._name), "delta")
        table = catalog.full_name(self._env, self._table.address)
        return ResolvedLocation("table", re.sub(r"`?$", rf"_{self._name}\g<0>", table, count=1))

    @property
    def name_in_sql(self) -> str:
        return delta_metadata.name_in_sql(self._env, self._location)

    def make(self, seconds: float) -> tuple[str, str]:
        self.drop()
        position = commits.position(self._env, self._table)
        assert position, "it is a Delta table"
        table = f"{delta_metadata.name_in_sql(self._env, self._table)} VERSION AS OF {int(position.commit)}"
        # With a change feed, the job's own commits say which rows they changed.
        properties = "'delta.enableChangeDataFeed' = 'true'"
        self._run(f"CREATE TABLE {self.name_in_sql} SHALLOW CLONE {table} TBLPROPERTIES ({properties})")
        return position.commit, self.head() or ""

    def drop(self) -> None:
        """Its folder holds only the files that the job wrote."""
        if self._location.kind == "path":
            self._env.store(self._location.address).delete(self._location.address)
        else:
            self._run(f"DROP TABLE IF EXISTS {self.name_in_sql}")

    def head(self) -> str | None:
        position = commits.position(self._env, self._location)
        return position.commit if position else None

    def rewind(self, commit: str, seconds: float) -> None:
        self._run(f"RESTORE TABLE {self.name_in_sql} TO VERSION AS OF {int(commit)}")

    def rows_at(self, commit: str) -> DataFrame:
        return self._version(self.name_in_sql, commit)

    def changes(self, after: str, up_to: str) -> Difference:
        return self._changes(self._location, after, up_to)

    def changes_of_table(self, after: str, up_to: str) -> Difference:
        return self._changes(self._table, after, up_to)

    def _changes(self, location: ResolvedLocation, after: str, up_to: str) -> Difference:
        name, since = delta_metadata.name_in_sql(self._env, location), commits.since(self._env, location, after, up_to)
        kind = self._kind(name, after, up_to)
        if since.added is not None:
            return Difference(since.added, None, kind)
        if (feed := self._feed(name, after, up_to)) is None:
            return Difference(self._version(name, up_to), self._version(name, after), Kind.ROWS, kind is Kind.ROWS)
        added, removed = feed
        return Difference(added, None if kind is Kind.APPEND else removed, kind, bool(since.rewrite))

    def _kind(self, name: str, after: str, up_to: str) -> Kind:
        history = self._env.spark.sql(f"DESCRIBE HISTORY {name}").where(f"version > {int(after)}")
        kinds = []
        for commit in history.where(f"version <= {int(up_to)}").collect():
            given = commit["operationParameters"] or {}
            mode = given.get("mode") or given.get("outputMode")
            if not _WITHOUT_ROWS.fullmatch(commit["operation"]):
                replaces = mode == "Overwrite" or _REPLACING.match(commit["operation"])
                kinds.append(Kind.OVERWRITE if replaces else Kind.APPEND if mode == "Append" else Kind.ROWS)
        if set(kinds) <= {Kind.APPEND}:
            return Kind.APPEND
        return kinds[0] if len(kinds) == 1 else Kind.ROWS

    def _feed(self, name: str, after: str, up_to: str) -> tuple[DataFrame, DataFrame] | None:
        """None if the table has no change feed, as after the job has replaced it."""
        options = {"readChangeFeed": "true", "startingVersion": str(int(after) + 1), "endingVersion": up_to}
        try:
            changes = self._env.backend.table_with(self._env.spark, name, options)
            changes.selectExpr("1").head()
        except failures.SPARK_ERRORS:
            return None
        columns = list(map(sql.name, self._version(name, up_to).columns))
        return by_type(changes, columns, "_change_type IN ('insert', 'update_postimage')")

    def _version(self, name: str, commit: str) -> DataFrame:
        return self._env.spark.sql(f"SELECT * FROM {name} VERSION AS OF {int(commit)}")
