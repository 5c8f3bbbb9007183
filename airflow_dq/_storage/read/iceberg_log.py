"""An Iceberg table's snapshots."""

from __future__ import annotations

import json
import re
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import iceberg_metadata

Snapshot = dict[str, Any]
_REMOVALS = ("deleted-data-files", "deleted-records", "added-delete-files", "removed-delete-files")
_SELECTOR = re.compile(r"(?P<table>.+\..+)\.`?(?:branch|tag|snapshot_id|at_timestamp)_(?P<name>[^.`]+)`?")


def selector_of(env: SparkEnvironment, name: str) -> re.Match[str] | None:
    """The parts of a name such as sales.orders.branch_audit. The table lake.sales.branch_offices has none."""
    found = _SELECTOR.fullmatch(name)
    return found if found and env.spark.catalog.tableExists(found["table"]) else None


class IcebergLog:
    """The caller has refreshed a table that a catalog keeps."""

    def __init__(self, env: SparkEnvironment, location: ResolvedLocation) -> None:
        self._env, self._address = env, location.address
        self._is_path = location.kind == "path"
        self._is_in_jvm = not self._is_path and env.backend.has_driver

    @cached_property
    def _in_jvm(self) -> Any:
        """No statement gives a table's UUID, and its catalog may be alone in having the right to read its files."""
        spark: Any = self._env.spark
        table = spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, self._address)
        return table.operations().current()

    @cached_property
    def _content(self) -> dict[str, Any]:
        env = self._env
        if self._is_path:
            return iceberg_metadata.IcebergMetadata(env.store(self._address), self._address).content
        if self._is_in_jvm:
            jvm: Any = env.spark._jvm
            return dict(json.loads(jvm.org.apache.iceberg.TableMetadataParser.toJson(self._in_jvm)))
        newest = env.spark.sql(f"SELECT file FROM {self._address}.metadata_log_entries").collect()[-1][0]
        return iceberg_metadata.parse(bytes(env.spark.read.format("binaryFile").load(newest).collect()[0]["content"]))

    def table_id(self) -> str:
        return str((self._in_jvm.uuid() if self._is_in_jvm else self._content.get("table-uuid")) or "")

    def newest(self) -> str:
        if self._is_in_jvm:
            snapshot = self._in_jvm.currentSnapshot()
            return str(snapshot.snapshotId()) if snapshot else ""
        return _id(self._content.get("current-snapshot-id"))

    def last_seen(self) -> str:
        """The last snapshot that readers saw. It differs from `newest` after a REPLACE TABLE."""
        return next((_id(entry["snapshot-id"]) for entry in reversed(self._content.get("snapshot-log") or [])), "")

    def snapshots(self) -> list[Snapshot]:
        return list(self._content.get("snapshots") or [])

    def branches(self) -> dict[str, str]:
        """Each with its last snapshot."""
        return {name: _id(ref["snapshot-id"]) for name, ref in (self._content.get("refs") or {}).items()}

    def seen_after(self, after: str) -> list[Snapshot]:
        """The snapshots that readers have seen since that one, the oldest first."""
        known = {_id(snapshot["snapshot-id"]): snapshot for snapshot in self.snapshots()}
        line, step = [], _id(self._content.get("current-snapshot-id"))
        while step != after and step in known:
            line.append(known[step])
            step = _id(known[step].get("parent-snapshot-id"))
        return line[::-1]

    def line(self, after: str, up_to: str) -> list[Snapshot] | None:
        """The oldest first. None if `after` is not among the known ancestors of `up_to`."""
        known = {_id(snapshot["snapshot-id"]): snapshot for snapshot in self.snapshots()}
        line, step = [], up_to
        while step != after:
            if step not in known:
                return None
            line.append(known[step])
            step = _id(known[step].get("parent-snapshot-id"))
        return line[::-1]

    def between(self, after: str, up_to: str) -> tuple[str | None, DataFrame | None] | None:
        """The first rewrite, and the added rows. None as for `line`."""
        if (line := self.line(after, up_to)) is None:
            return None
        known, is_readable = {_id(snapshot["snapshot-id"]): snapshot for snapshot in self.snapshots()}, True
        for snapshot in line:
            summary = snapshot.get("summary") or {}
            operation = summary.get("operation", "unknown")
            if operation in ("append", "replace"):  # an incremental read takes the first, and skips a compaction
                continue
            parent = _id(snapshot.get("parent-snapshot-id"))
            removes = bool(parent) and _may_remove(summary, known.get(parent, {}).get("summary") or {})
            may_add = operation != "delete" and (int(summary.get("added-records", 0)) or "total-records" not in summary)
            if removes and may_add and not self._only_deletes(snapshot):
                return f"snapshot {snapshot['snapshot-id']} ({operation})", None
            is_readable = is_readable and not removes and not may_add
        return None, self._added(after, up_to) if is_readable else None

    @cached_property
    def _name(self) -> str | None:
        env = self._env
        if not env.backend.supports(Feature.ROWS_OF_COMMITS):
            return None
        return env.backend.iceberg_table_name(env.spark, env.uri(self._address)) if self._is_path else self._address

    def _between(self, name: str, after: str, up_to: str) -> DataFrame:
        bounds = {"start-snapshot-id": after, "end-snapshot-id": up_to}
        return self._env.backend.table_with(self._env.spark, name, bounds)

    def _added(self, after: str, up_to: str) -> DataFrame | None:
        if self._name is None:
            return None
        table = self._env.spark.table(self._name)
        if after == up_to:
            return table.limit(0)
        if after:
            return self._between(self._name, after, up_to)
        # An older snapshot is read with the columns of its time.
        rows = self._env.spark.sql(f"SELECT * FROM {self._name} VERSION AS OF {int(up_to)}")
        return rows if rows.dtypes == table.dtypes else None

    def _only_deletes(self, snapshot: Snapshot) -> bool:
        """A DELETE that copies the other rows of its files is recorded like an UPDATE. Those files tell them apart."""
        summary = snapshot.get("summary") or {}
        if self._name is None or int(summary.get("added-records", 0)) >= int(summary.get("deleted-records", 0)):
            return False
        try:
            ids = _id(snapshot["parent-snapshot-id"]), _id(snapshot["snapshot-id"])
            changes = self._between(f"{self._name}.changes", *ids)
            columns = list(map(sql.name, self._env.spark.table(self._name).columns))
            signed = changes.selectExpr(*columns, "IF(_change_type = 'INSERT', 1, -1) AS __dq_sign")
            return signed.groupBy(*columns).sum("__dq_sign").where("`sum(__dq_sign)` > 0").isEmpty()
        except failures.SPARK_ERRORS:  # as for delete files, expired files or a column of maps
            return False


def commit_of(snapshot: Snapshot) -> list[str]:
    """Its parent, and itself."""
    return [_id(snapshot.get("parent-snapshot-id")), _id(snapshot["snapshot-id"])]


def _may_remove(summary: dict[str, str], before: dict[str, str]) -> bool:
    """Not every writer counts what it removes, so the totals must agree too."""
    if any(int(summary.get(name, 0)) for name in _REMOVALS) or "total-records" not in summary.keys() & before:
        return True
    return int(summary["total-records"]) != int(before["total-records"]) + int(summary.get("added-records", 0))


def _id(snapshot_id: int | None) -> str:
    return "" if snapshot_id in (None, -1) else str(snapshot_id)
