"""A Delta table's commits."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row, types

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine import backends
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import delta_metadata

# With these, a data file's columns have other names or types than the table's.
_FILES_DIFFER = ("delta.columnMapping.mode", "delta.enableTypeWidening")
_COMMITS_MEANWHILE = 20  # that may come between two looks at the history


@dataclass
class _Commit:
    """Its actions say what it did. The name of its operation does not: an overwrite may have replaced nothing."""

    info: dict[str, Any] = field(default_factory=dict)
    added: list[dict[str, Any]] = field(default_factory=list)
    removes: bool = False
    transaction: tuple[str, str] = ("", "")

    @property
    def operation(self) -> str:
        return str(self.info.get("operation", "unknown"))

    @property
    def may_rewrite(self) -> bool:
        if self.operation == "RESTORE":  # it can bring old rows back without removing any
            return bool(self.added)
        # A delete adds files too, with the rows that it leaves.
        metrics = self.info.get("operationMetrics") or {}
        writes_no_row = all(str(metrics.get(f"numTargetRows{what}")) == "0" for what in ("Inserted", "Updated"))
        return self.removes and bool(self.added) and self.operation != "DELETE" and not writes_no_row


class DeltaLog:
    def __init__(self, env: SparkEnvironment, location: ResolvedLocation) -> None:
        self._env, self._location, self._address = env, location, location.address
        self._is_path = location.kind == "path"

    @cached_property
    def _name(self) -> str:
        return delta_metadata.name_in_sql(self._env, self._location)

    @cached_property
    def _detail(self) -> Row:
        return self._env.spark.sql(f"DESCRIBE DETAIL {self._name}").collect()[0]

    @cached_property
    def _folder(self) -> str:
        return self._address if self._is_path else re.sub(r"^file:(//)?", "", self._detail["location"])

    @cached_property
    def _newest(self) -> int:
        if self._is_path:
            return int(delta_metadata.log_files(self._env.store(self._folder), self._folder)[0][:20])
        return int(self._env.spark.sql(f"DESCRIBE HISTORY {self._name} LIMIT 1").collect()[0]["version"])

    def newest(self) -> str:
        return str(self._newest)

    def table_id(self) -> str:
        if self._is_path:
            # Newer writers sum up each version in a small file, which saves replaying the log.
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(self._read(f"{self._newest:020}.crc") or "")["metadata"]["id"])
        if self._env.backend.supports(Feature.DESCRIBE_DETAIL):
            return str(self._detail["id"])
        return str(delta_metadata.newest_in_log(self._env.store(self._folder), self._folder)["id"])

    def between(self, after: str, up_to: str) -> tuple[str | None, DataFrame | None] | None:
        """The first rewrite, and the added rows. None if the log no longer has these versions."""
        versions = range(int(after or -1) + 1, int(up_to or -1) + 1)
        if versions.start > versions.stop:
            return None
        files, only_adds = [], True
        for version in versions:
            commit = self._commit(version)
            if commit is None:
                return None
            if commit.may_rewrite:
                return f"version {version} ({commit.operation})", None
            files += commit.added
            only_adds = only_adds and not commit.removes
        return None, self._rows_of(files) if only_adds else None

    def described_as(self, text: str, after: str) -> int | None:
        """The later version whose entry in the history has this text."""
        if self._is_path:
            return self._first_after(after, lambda commit: text in json.dumps(commit.info))
        most = self._newest - int(after or -1) + _COMMITS_MEANWHILE
        history = self._env.spark.sql(f"DESCRIBE HISTORY {self._name} LIMIT {max(most, 1)}").collect()
        # Without settings, a MERGE has the text only in its condition.
        told = (row for row in history if text in f"{row['userMetadata']} {row['operationParameters']}")
        return next((int(row["version"]) for row in told), None)

    def with_transaction(self, app: str, version: str, after: str) -> int | None:
        return self._first_after(after, lambda commit: commit.transaction == (app, version))

    def _first_after(self, after: str, test: Callable[[_Commit], bool]) -> int | None:
        versions = range(int(after or -1) + 1, self._newest + 1)
        return next((version for version in versions if test(self._commit(version) or _Commit())), None)

    def _commit(self, version: int) -> _Commit | None:
        content = self._read(f"{version:020}.json")
        if content is None:
            return None
        commit = _Commit()
        for action in map(json.loads, filter(bytes.strip, content.splitlines())):
            commit.info = action.get("commitInfo") or commit.info
            if txn := action.get("txn"):
                commit.transaction = txn["appId"], str(txn["version"])
            # A compaction says that it changes no data.
            if action.get("add") and action["add"].get("dataChange", True):
                commit.added.append({**action["add"], "stats": None})
            if action.get("remove") and action["remove"].get("dataChange", True):
                commit.removes = True
        return commit

    def _read(self, name: str) -> bytes | None:
        env, path = self._env, f"{self._folder}/_delta_log/{name}"
        if not self._is_path and not env.backend.sees_same_files:
            try:
                return bytes(env.spark.read.format("binaryFile").load(env.uri(path)).collect()[0]["content"])
            except failures.SPARK_ERRORS as error:
                if "PATH_NOT_FOUND" not in str(error):
                    raise
                return None
        store = env.store(path)
        if not store.kind(path):
            return None
        with store.open(path) as file:
            return file.read()

    def _rows_of(self, files: list[dict[str, Any]]) -> DataFrame | None:
        """Without a change feed, only a stream reads some commits' rows. So their files are read as Parquet."""
        env = self._env
        reader = env.spark.read
        table = reader.format("delta").load(env.uri(self._address)) if self._is_path else reader.table(self._address)
        if not files:
            return table.limit(0)
        if not env.backend.supports(Feature.ROWS_OF_COMMITS) or not self._are_plain(files):
            return None
        partitions = list(self._detail["partitionColumns"])
        stored = [types.StructField(c.name, c.dataType) for c in table.schema if c.name not in partitions]
        paths = [env.backend.file_io.literal_uri(f"{self._folder}/{unquote(file['path'])}") for file in files]
        reader = env.spark.read.schema(types.StructType(stored))
        # A file that is gone must fail the read, whatever the session's settings.
        reader = reader.options(recursiveFileLookup="true", ignoreMissingFiles="false", ignoreCorruptFiles="false")
        try:
            rows = reader.parquet(*paths)
            rows.schema  # noqa: B018  Connect looks for the files only now
        except failures.SPARK_ERRORS as error:
            if "PATH_NOT_FOUND" not in str(error):
                raise
            return None  # they were compacted, and then vacuumed
        if partitions:
            # The log has a file's partition. The name of its folder need not.
            values = [(_name_of(file), [file["partitionValues"].get(c) or None for c in partitions]) for file in files]
            # As one text, which needs no Python on the executors.
            listed = f"from_json({sql.text(json.dumps(dict(values)))}, 'MAP<STRING, ARRAY<STRING>>')"
            known = env.spark.sql(f"SELECT explode({listed}) AS (__dq_file, __dq_partition)").hint("broadcast")
            rows = rows.selectExpr("*", "_metadata.file_name AS __dq_file").join(known, "__dq_file")
        sources = {name: f"__dq_partition[{number}]" for number, name in enumerate(partitions)}
        columns = [(backends.expr(rows, sources.get(c.name, sql.name(c.name))), c) for c in table.schema]
        return rows.select(*((v.cast(c.dataType) if c.name in sources else v).alias(c.name) for v, c in columns))

    def _are_plain(self, files: list[dict[str, Any]]) -> bool:
        """Whether each file is in the table's folder, has a name of its own, and holds its rows as they read."""
        if not has_plain_files(self._detail["properties"]):
            return False
        if any(file.get("deletionVector") or re.match(r"/|[\w+.-]+:/", file["path"]) for file in files):
            return False
        names = set(map(_name_of, files))
        return len(names) == len(files) and all(re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII) for name in names)


def has_plain_files(properties: dict[str, str]) -> bool:
    return all(properties.get(name, "none").lower() in ("none", "false") for name in _FILES_DIFFER)


def _name_of(file: dict[str, Any]) -> str:
    return str(file["path"].rpartition("/")[2])
