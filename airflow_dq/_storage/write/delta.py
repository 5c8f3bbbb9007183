"""Publishes into a Delta table, by its path or its name."""

from __future__ import annotations

import re
import time
import uuid
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.plan import is_among
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.backends.spark import applied
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.holder import Holder
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.read.delta_log import DeltaLog, has_plain_files
from airflow_dq._storage.write import delta_metadata, delta_partitions
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.delta_metadata import DeltaMetadata
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.table_commit import Note
from airflow_dq._storage.write.table_rows import Selection

_COLUMN_MAPPING = "delta.columnMapping.mode"
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")
_FENCE = "airflow-dq.fence"
_DESCRIPTION = "spark.databricks.delta.commitInfo.userMetadata"
_STATIC = {"partitionOverwriteMode": "static"}  # whatever the session's setting


class DeltaTarget(LakeTarget):
    def __init__(self, env: SparkEnvironment, write: Write, exists: bool) -> None:
        super().__init__(env, write, "delta", exists)
        self._refuse_skipping()

    def _refuse_skipping(self) -> None:
        """Delta skips a write whose txnVersion it has seen, but a rerun must replace its batch."""
        for name in ("txnAppId", "txnVersion"):
            setting = f"spark.databricks.delta.write.{name}"
            if name.lower() in self._options or self._env.setting(setting):
                cause = f"the option {name}" if name.lower() in self._options else f"the setting {setting}"
                raise JobError(
                    f"Nothing was written: with {cause}, Delta may skip a write to {self._location} and say nothing. "
                    "Remove txnAppId and txnVersion. A batch that runs again replaces its own rows without them."
                )

    def _newest_commit(self) -> str:
        return DeltaLog(self._env, self._location).newest()

    @cached_property
    def _metadata(self) -> DeltaMetadata:
        return delta_metadata.read(self._env, self._location)

    def _partitioning(self) -> list[PartitionField]:
        return [PartitionField(name) for name in self._metadata.partitions]

    def _name_in_sql(self) -> str:
        return delta_metadata.name_in_sql(self._env, self._location)

    def _begin(self) -> dict[str, Any]:
        """Two commits with one txnAppId conflict, and Delta skips one whose txnVersion is not the highest."""
        state = self._lock.state
        if not self._env.backend.supports(Feature.DELTA_TRANSACTIONS):
            return {**super()._begin(), "writer": Holder("").to_json()}
        state.transaction = max(state.transaction + 2, int(time.time() * 1000))  # a fence takes the one between
        transaction = {"txnAppId": f"airflow-dq-{state.id}", "txnVersion": str(state.transaction)}
        facts = {"transaction": transaction, "is_described": not self._has_own_description, "columns": self._given}
        return {**super()._begin(), **facts}

    @property
    def _has_own_description(self) -> bool:
        """Only a commit that has a transaction to be found by can leave the user's."""
        is_stated = "usermetadata" in self._options or self._env.setting(_DESCRIPTION)
        return bool(is_stated) and self._env.backend.supports(Feature.DELTA_TRANSACTIONS)

    def _writer_options(self) -> dict[str, str]:
        given = {name: value for name, value in super()._writer_options().items() if name.lower() != "usermetadata"}
        own = self._options.get("usermetadata") or self._env.setting(_DESCRIPTION) or ""
        description = own if self._has_own_description else f"{own} {self._description}".lstrip()
        return {**given, **self._note.table.get("transaction", {}), "userMetadata": description}

    def _save(self, rows: DataFrame, mode: str, options: dict[str, str], partition_by: list[str] | None = None) -> None:
        """Where saveAsTable makes the table, it takes the description only from the session."""
        makes_table = self._location.kind == "table" and mode != "append" and self._has_settings
        with applied(self._env.spark, {_DESCRIPTION: self._writer_options()["userMetadata"]} if makes_table else {}):
            super()._save(rows, mode, options, partition_by)

    @property
    def _has_settings(self) -> bool:
        return self._env.backend.supports(Feature.SETTINGS)

    def _session_for_commit(self) -> AbstractContextManager[SparkSession]:
        if not (transaction := self._note.table.get("transaction")):
            return super()._session_for_commit()
        settings = {f"spark.databricks.delta.write.{name}": value for name, value in transaction.items()}
        settings[_DESCRIPTION] = self._writer_options()["userMetadata"]
        return self._env.backend.session_with(self._env.spark, settings)

    def _find_commit(self, lock: Lock, note: Note) -> list[str] | None:
        log, after = DeltaLog(self._env, self._location), note.table["after"]
        transaction = note.table.get("transaction", {})
        if note.table.get("is_described", True):
            version = log.described_as(note.id, after)
        else:
            version = log.with_transaction(transaction["txnAppId"], transaction["txnVersion"], after)
        return None if version is None else [str(version - 1) if version else "", str(version)]

    def _fence(self, note: Note) -> None:
        transaction, writer = note.table.get("transaction"), note.table.get("writer")
        if transaction and self._env.backend.supports(Feature.DELTA_TRANSACTIONS):
            # No rows, in a later transaction. A column that the table computes must not be given.
            table = self._read_table()
            given = [name for name in table.columns if is_among(name, note.table["columns"])] or table.columns
            no_rows = table.limit(0).select(*map(sql.name, given))
            later = {**transaction, "txnVersion": str(int(transaction["txnVersion"]) + 1)}
            self._commit_of(no_rows.write.format("delta").mode("append").options(**later))
        elif not (writer and (note.has_failed or Holder.from_json(writer).has_ended)):
            # Without transactions, only a change of the metadata stops a write that may still be running.
            fence = f"'{_FENCE}' = {sql.text(uuid.uuid4().hex)}"
            self._env.spark.sql(f"ALTER TABLE {self._name_in_sql()} SET TBLPROPERTIES ({fence})").collect()

    def _tells_added_rows(self) -> bool:
        return super()._tells_added_rows() and has_plain_files(self._metadata.properties)

    def how_to_erase(self) -> str:
        address = self._location.address  # on Sail, a folder's name in SQL lasts only as long as the session
        name = f"delta.{sql.name(address)}" if self._location.kind == "path" else self._name_in_sql()
        return (
            f"Delta keeps the old files, with the rows in them, until you run: VACUUM {name}\n"
            "That spares the last 7 days, unless you add RETAIN 0 HOURS. Its log has each file's least and greatest "
            "values for delta.logRetentionDuration, 30 days by default."
        )

    def set_up(self) -> None:
        delta_metadata.add_columns(self._env, self._location, self._new_columns)

    def _fills_missing_columns(self) -> bool:
        return self._metadata.may_compute_columns

    def _demands(self, rows: DataFrame) -> dict[str, str]:
        # A constraint on a column that the table computes is left to the table.
        checks = {name: test for name, test in self._metadata.constraints.items() if _can_evaluate(rows, test)}
        return {**super()._demands(rows), **checks}

    def _refuse_rejected_rows(self, rows: DataFrame) -> None:
        super()._refuse_rejected_rows(rows)
        columns = self._metadata.partitions
        delta_partitions.refuse_unescaped_folders(self._env, self._location, columns)
        delta_partitions.refuse_unwritable_values(self._env, rows, [name for name in columns if name in rows.columns])
        self._require_storable_names([column.name for column in self._new_columns])

    def _unstorable_names(self, names: list[str]) -> list[str]:
        """Those that need column mapping."""
        if self._env.backend.supports(Feature.ANY_DELTA_COLUMN_NAME):
            return []
        return list(filter(_NEEDS_COLUMN_MAPPING.search, names))

    def _require_storable_names(self, names: list[str]) -> None:
        unstorable = self._unstorable_names(names)
        if unstorable and self._metadata.properties.get(_COLUMN_MAPPING, "none") == "none":
            raise JobError(
                f"Nothing was written: {self._location} cannot have a column named '{unstorable[0]}'. "
                f"Set its property {_COLUMN_MAPPING} to name, or rename the column with a query."
            )

    def _require_removable_rows(self) -> None:
        if self._metadata.properties.get("delta.appendOnly", "").lower() == "true":
            raise JobError(
                f"Nothing was written: this publish replaces rows of {self._location}, which is append-only. "
                "Unset its property delta.appendOnly, or append the rows as a new batch."
            )

    def _create(self, rows: DataFrame) -> Commit:
        delta_partitions.refuse_unwritable_values(self._env, rows, self.partition_by)
        needs_mapping = self._unstorable_names(rows.columns) and _COLUMN_MAPPING.lower() not in self._options
        options = {_COLUMN_MAPPING: "name"} if needs_mapping else {}
        if not self._env.backend.supports(Feature.CONFLICT_OF_CREATORS):
            options["userMetadata"] = "airflow-dq"  # the id is for the second commit, which brings the rows
        return partial(self._save_new_table, rows, options, self.partition_by)

    def _append(self, rows: DataFrame) -> Commit:
        return partial(self._save, rows, "append", {})

    def _overwrite(self, rows: DataFrame) -> Commit:
        self._require_removable_rows()
        if self._metadata.is_clustered:  # an overwrite without a condition would end that
            return partial(self._replace_rows, rows, "TRUE")
        return lambda: self._overwrite_with(self._permitted(rows), _STATIC)

    def _replace_schema(self, rows: DataFrame) -> Commit:
        self._require_removable_rows()
        self._require_storable_names(rows.columns)
        if self._location.kind == "table":
            self._env.backend.require(Feature.SETTINGS, f"by which overwriteSchema on {self._location} is confirmed")
        partition_by = self._partitions_for_new_schema(rows)
        delta_partitions.refuse_unescaped_folders(self._env, self._location, self._metadata.partitions)
        delta_partitions.refuse_unwritable_values(self._env, rows, partition_by)
        rows = self._env.backend.nullable(rows)
        return partial(self._save, rows, "overwrite", {**_STATIC, "overwriteSchema": "true"}, partition_by)

    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit:
        self._require_removable_rows()
        return partial(self._replace_rows, rows, removed.condition)

    def _replace_rows(self, rows: DataFrame, condition: str) -> None:
        backend = self._env.backend
        rows = backend.for_replacing(self._permitted(rows), self._read_table())
        self._overwrite_with(rows, {"replaceWhere": backend.only_if_true(condition)})

    def _overwrite_with(self, rows: DataFrame, options: dict[str, str]) -> None:
        if self._location.kind == "path":
            self._commit_of(self._writer(rows, "overwrite", options))
            return
        # saveAsTable would make the table anew, without its clustering.
        writer = rows.writeTo(self._location.address).options(**{**self._writer_options(), **options})
        writer.overwrite(self._env.backend.expr("TRUE"))


def _can_evaluate(rows: DataFrame, condition: str) -> bool:
    try:
        return bool(rows.selectExpr(f"({condition}) AS holds").columns)
    except failures.SPARK_ERRORS:
        return False
