"""Runs statements in a PostgreSQL database, through Spark's JDBC reader."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pyspark.sql import DataFrame

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage import jdbc
from airflow_dq._storage.environment import SparkEnvironment

_NAME_PART = r'(?:\w+|"(?:[^"]|"")+")'


def quote_name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def quote_text(value: str) -> str:
    return "E'" + value.replace("\\", "\\\\").replace("'", "''") + "'"


class Database:
    """The database of a target's table."""

    def __init__(self, env: SparkEnvironment, location: ResolvedLocation) -> None:
        self._env = env
        self._options = jdbc.options(env, location)
        self.table = self._options.pop("dbtable", "")
        qualified = re.fullmatch(rf"({_NAME_PART}\.)?({_NAME_PART})", self.table)
        if not qualified:
            raise JobError("A JDBC target needs the name of a table. Set table to a name such as schema.table.")
        if not self._options["url"].startswith("jdbc:postgresql:"):
            raise JobError("A JDBC target must be PostgreSQL: the commit relies on its transactions.")
        self.address = self._options["url"].split("?")[0]
        self.schema_prefix, name = qualified[1] or "", qualified[2]
        self.bare_name = name[1:-1] if name.startswith('"') else name.lower()  # one for all its spellings

    def query(self, query: str, after: Sequence[str] = ()) -> DataFrame:
        """`after` are statements that run first, in one transaction, whenever the rows are fetched."""
        # The reader's opening statement is the one way to run SQL that Spark Connect has too.
        opening = {"sessionInitStatement": "; ".join(["BEGIN", *after, "COMMIT"])} if after else {}
        return self._load(query=query, **opening)

    def value(self, query: str) -> object:
        return self.query(query).collect()[0][0]

    def has_table(self, name: str) -> bool:
        return bool(self.value(f"SELECT to_regclass({quote_text(name)}) IS NOT NULL AS found"))

    def execute(self, *statements: str) -> None:
        self.query("SELECT 1", after=statements).collect()

    def execute_on_driver(self, change: str) -> None:
        """The driver runs a query to learn its columns, and PostgreSQL then runs a change in its WITH too."""
        _ = self._load(prepareQuery=f"WITH change AS ({change}) ", query="SELECT 1").schema

    def append(self, rows: DataFrame, table: str) -> None:
        rows.write.format("jdbc").mode("append").options(
            **self._options, dbtable=table, stringtype="unspecified"
        ).save()

    def _load(self, **options: str) -> DataFrame:
        return self._env.spark.read.format("jdbc").options(**self._options, **options).load()
