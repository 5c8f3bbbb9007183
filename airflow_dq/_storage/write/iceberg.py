"""Publishes into an Iceberg table through a catalog."""

from __future__ import annotations

from contextlib import AbstractContextManager, suppress
from datetime import datetime, timezone
from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame, DataFrameWriterV2, SparkSession

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine import backends
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.backends.spark import applied
from airflow_dq._engine.bind.columns import PLAIN
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.read.iceberg_log import IcebergLog
from airflow_dq._storage.write import catalog, merge_statements, partitions
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import Branch, Exchange, Write
from airflow_dq._storage.write.iceberg_commits import LOAD, Branches, earlier_try, find_commit, is_published
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.table_commit import Note
from airflow_dq._storage.write.table_rows import BATCH_FIELDS, Selection

_ANY_SCHEMA = "write.spark.accept-any-schema"
_WAP = "write.wap.enabled"
_WAP_SETTINGS = ("spark.wap.id", "spark.wap.branch")
_CONFLICT, _TRIES = "Found conflicting", 5
_MIXED_FILE = "Cannot delete file where some, but not all, rows match"


class IcebergTarget(LakeTarget):
    def __init__(self, env: SparkEnvironment, write: Write, name: str, table: catalog.CatalogTable | None) -> None:
        super().__init__(env, write, "iceberg", exists=table is not None)
        self._name, self._in_catalog = name, ResolvedLocation("table", name)
        self._branches = Branches(env, name)
        self._branch_name = f"dq_{write.work_hash}"
        self._staged = ""  # the last snapshot of an audit's branch, if that is what is committed
        self._fields = table.partitioning if table else []
        if "branch" in self._options:
            raise JobError(
                f"{write.location} has the option branch, with which a rerun would not find its earlier rows. "
                "Remove the option."
            )
        if table:
            self._refresh()
            self._snapshot = self._properties.get("current-snapshot-id", "")
        self._refuse_staging()

    def _refuse_staging(self) -> None:
        """Under write-audit-publish, Iceberg puts a commit aside and reports success."""
        setting = next((name for name in _WAP_SETTINGS if self._env.setting(name)), None)
        if not setting:
            return
        if self.exists:
            enabled = self._properties.get(_WAP)
        else:
            prefix = f"spark.sql.catalog.{catalog.catalog_of(self._env, self._name)}.table"
            enabled = self._env.setting(f"{prefix}-override.{_WAP}") or self._env.setting(f"{prefix}-default.{_WAP}")
        if (enabled or "").lower() == "true":
            raise JobError(
                f"Nothing was written: with the setting {setting} and the property {_WAP}, Iceberg would put the "
                f"rows aside, where readers of {self._location} do not see them. Remove that setting: the rows are "
                "checked before they are written."
            )

    def _newest_commit(self) -> str:
        return IcebergLog(self._env, self._in_catalog).newest()

    def _refresh(self) -> None:
        """Iceberg's catalogs cache a table, and would hide what another try of this batch has committed."""
        self._env.refresh(self._name)

    @cached_property
    def _properties(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self._env.spark.sql(f"SHOW TBLPROPERTIES {self._name}").collect()}

    def set_up(self) -> None:
        """Iceberg's writer adds columns only to a table with a property that breaks MERGE."""
        catalog.add_columns(self._env, self._name, self._new_columns)

    def how_to_erase(self) -> str:
        own, table = catalog.catalog_of(self._env, self._name), sql.text(self._name)
        arguments = f"table => {table}, older_than => TIMESTAMP '{datetime.now(timezone.utc).isoformat(' ')}'"
        return (
            f"Iceberg keeps the old files, with the rows in them, until you run: CALL {own}.system.expire_snapshots"
            f"({arguments})\nThe procedure remove_orphan_files takes what killed writes have left."
        )

    def _read_table(self) -> DataFrame:
        return self._env.spark.table(self._name)

    def _partitioning(self) -> list[PartitionField]:
        return self._fields

    def _name_in_sql(self) -> str:
        return self._name

    def _find_commit(self, lock: Lock, note: Note) -> list[str] | None:
        self._refresh()
        return find_commit(self._env, self._in_catalog, note)

    def _begin(self) -> dict[str, Any]:
        merge = {
            "may_merge": bool(self._merger or self._removed),
            "application": self._env.setting("spark.app.id"),
        }
        return {**super()._begin(), **merge, "branch": self._branch_name, "staged": self._staged}

    def _session_for_commit(self) -> AbstractContextManager[SparkSession]:
        return applied(self._env.spark, {f"spark.sql.iceberg.snapshot-property.{LOAD}": self._description})

    def _fence(self, note: Note) -> None:
        """An append that has reached its branch is finished, and Iceberg takes none twice. Other writes conflict."""
        with suppress(*failures.SPARK_ERRORS):  # then the stalled try cannot do it either
            if staged := self._branches.snapshot_of(note.id):
                self._branches.publish(staged)
            elif note.table.get("staged") and note.table["only_adds"] and not note.has_failed:
                self._branches.publish(["", note.table["staged"]])
        if branch := note.table.get("branch"):
            self._branches.drop(branch)

    # Appends go through a branch.

    def stage(self, rows: DataFrame, watched: DataFrame, state: State, id: str) -> Branch | None:
        """For a check, which has no lock. `watched` are the same rows, which only the write may read.

        None if the table needs new columns, or its catalog keeps no branches.
        """
        self._is_marked, self._id = self.takes_marks(state), id
        self._fit(self._marked(rows))
        if self._new_columns or not self._branches.create(self._branch_name):
            return None
        self._write_to_branch(self._in_table_order(self._marked(watched)))
        commit = self._branches.snapshot_of(id)
        assert commit, "the write has made it"
        return Branch(self._location, self._branch_name, id, commit, self._write.label if self._is_marked else "")

    def create_empty(self, rows: DataFrame) -> None:
        self._id, self.partition_by = "empty", partitions.resolve(self.partition_by, rows.schema)
        self._creator(self._write.labelled(rows).limit(0)).create()

    def _commit_of_staged_rows(self) -> Commit | None:
        branch = self._write.branch
        if not branch or branch.label != (self._write.label if self._is_marked else ""):
            return None
        self._refresh()
        if is_published(self._env, self._in_catalog, branch.id):
            return None  # and its rows have been deleted since
        self._id, self._branch_name = branch.id, branch.name
        return partial(self._branches.publish, branch.commit)

    def _commit_of_staging(self, exchange: Exchange) -> Commit | None:
        log = IcebergLog(self._env, self._in_catalog)
        if not (line := log.line(*exchange.staged) if exchange.staged else None):
            return None
        is_one_append = len(line) == 1 and line[0]["summary"]["operation"] == "append"
        # An overwrite names the files that it removes, and a compaction may have replaced them.
        is_compacted = any(one["summary"]["operation"] == "replace" for one in log.seen_after(exchange.base))
        can_be_picked = is_one_append or (exchange.is_overwrite and len(line) == 1 and not is_compacted)
        if not (can_be_picked or exchange.seen == exchange.base):
            return None
        self._staged, self._only_adds = exchange.staged[1], is_one_append and exchange.gone is None
        if can_be_picked:
            return partial(self._branches.publish, exchange.staged)
        return partial(self._branches.fast_forward, self._branch_name, self._staged)

    def _append_by_branch(self, rows: DataFrame) -> None:
        """The long write is then over before the lock is asked for the last time."""
        if not self._branches.create(self._branch_name):
            self._append_without_branch(rows)
            return
        try:
            self._write_to_branch(self._permitted(rows))
            self._lock.require_held()
            if staged := self._branches.snapshot_of(self._id):  # or else the commit is not confirmed
                self._branches.publish(staged)
        finally:
            self._branches.drop(self._branch_name)

    def _append_without_branch(self, rows: DataFrame) -> None:
        """A plain append never conflicts. An overwrite of no rows does, and is recorded as an append."""
        for tries_left in reversed(range(_TRIES)):
            try:
                self._overwrite_files(rows, "FALSE")
                return
            except failures.SPARK_ERRORS as error:
                if _CONFLICT not in str(error) or not tries_left:
                    raise
            self._lock.require_held()
            self._refresh()
            log = IcebergLog(self._env, self._in_catalog)
            if stalled := earlier_try(log.seen_after(self._note.table["after"]), self._description):
                self._note.take_over(stalled)
                raise JobError(
                    f"An earlier try of batch '{self._write.batch}', which had stalled, has just written its rows to "
                    f"{self._location}. Run this again, to replace them."
                )
            self._snapshot = log.newest()  # the other rows are another program's

    def _write_to_branch(self, rows: DataFrame) -> None:
        writer = self._to_table(rows, self._branches.table_of(self._branch_name))
        writer.option("snapshot-property.wap.id", self._description).append()

    def drop_branch(self, name: str) -> None:
        self._branches.drop(name)

    def _replaces_schema(self) -> bool:
        return False  # Iceberg's writer has no such option

    def _to_table(self, rows: DataFrame, name: str = "") -> DataFrameWriterV2:
        options = {name: value for name, value in self._writer_options().items() if name.lower() != "mergeschema"}
        if all(isinstance(column.dataType, PLAIN) for column in rows.schema):
            # The values were checked. Iceberg would refuse any column that could hold a NULL.
            options["check-nullability"] = "false"
        fields = self._fields if self.exists else map(PartitionField, self._partitions_for_new_table())
        is_laid_out = self.exists and any(
            name in self._properties for name in ("write.distribution-mode", "sort-order")
        )
        if set(fields) == set(BATCH_FIELDS) and not is_laid_out and not self._write.is_quarantine:
            # All rows are in one partition, so Iceberg's shuffle and sort would do nothing.
            options = {"distribution-mode": "none", "fanout-enabled": "true", **options}
        options |= {"overwrite-mode": "static", f"snapshot-property.{LOAD}": self._description}
        return rows.writeTo(name or self._name).options(**options)

    def _create(self, rows: DataFrame) -> Commit:
        return self._creator(self._permitted(rows)).create

    def _creator(self, rows: DataFrame) -> DataFrameWriterV2:
        writer = self._to_table(rows).using("iceberg")
        if partition_by := self._partitions_for_new_table():
            writer = writer.partitionedBy(*(backends.expr(rows, sql.name(name)) for name in partition_by))
        return writer

    def _append(self, rows: DataFrame) -> Commit:
        return partial(self._append_by_branch, rows)

    def _overwrite(self, rows: DataFrame) -> Commit:
        return partial(self._overwrite_files, rows, "TRUE")

    _replace_schema = _overwrite

    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit:
        if removed.fields and set(removed.fields) <= set(self._fields):
            return partial(self._replace_whole_partitions, rows, removed.condition)
        self._require_removable_rows()
        return partial(self._replace_rows, rows, removed.condition)

    def _overwrite_files(self, rows: DataFrame, condition: str) -> None:
        writer = self._to_table(self._permitted(rows)).option("isolation-level", "serializable")
        if self._snapshot.lstrip("-").isdecimal():
            writer = writer.option("validate-from-snapshot-id", self._snapshot)
        writer.overwrite(backends.expr(rows, condition))

    def _replace_whole_partitions(self, rows: DataFrame, condition: str) -> None:
        try:
            self._overwrite_files(rows, condition)
        except failures.SPARK_ERRORS as error:
            # Nothing was committed. A file from before a change of the partitioning holds other rows too.
            if _MIXED_FILE not in str(error):
                raise
            self._require_removable_rows()
            self._replace_rows(rows, condition)

    def _replace_rows(self, rows: DataFrame, condition: str) -> None:
        self._run(merge_statements.replace_where(rows, condition))

    def _require_removable_rows(self) -> None:
        self._env.backend.require(Feature.SETTINGS, f"by which a MERGE into {self._location} is confirmed")
        if self._properties.get(_ANY_SCHEMA, "").lower() == "true":
            raise JobError(
                f"Replacing these rows of {self._location} takes a MERGE, which Spark cannot run on a table with "
                f"the property {_ANY_SCHEMA}. Unset that property: a publish adds columns without it."
            )
