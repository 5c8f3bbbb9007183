"""What Delta and Iceberg targets share: their options and partitions, and which rows a table would reject."""

from __future__ import annotations

import uuid
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, DataFrameWriter, SparkSession, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine import backends
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage import matching
from airflow_dq._storage.columns import capacities, casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.read import commits
from airflow_dq._storage.write import column_types, merge_statements, partitions, unmarked, winners, written
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Exchange, Mode, Write
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.staging import Staged
from airflow_dq._storage.write.table import TableTarget
from airflow_dq._storage.write.table_rows import ALL_ROWS, NO_ROWS, Selection, has_any
from airflow_dq._storage.write.written import Written

# These say which rows a writer replaces. That follows from the mode, so they are never passed on as given.
_REPLACING_OPTIONS = ("replacewhere", "partitionoverwritemode", "overwrite-mode", "overwriteschema")
_GROUPING = (None, *partitions.PERIODS)


class LakeTarget(TableTarget):
    def __init__(self, env: SparkEnvironment, write: Write, format: str, exists: bool) -> None:
        super().__init__(env, write, format, exists)
        self._options = {name.lower(): value for name, value in write.location.options.items()}
        self._new_columns: list[types.StructField] = []
        self._removed = NO_ROWS
        self._only_adds = True  # whether the commit of an append adds all its rows, and no others
        self._added: dict[int, DataFrame | None] = {}
        if not exists and self._location.kind == "path":
            self._refuse_unrelated_files()

    def _refuse_unrelated_files(self) -> None:
        # A first write that was killed leaves data files that no commit names. They do no harm.
        folder = self._location.address
        for file in self._env.store(folder).files(folder):
            is_from_folder_target = file.rpartition("/")[2].startswith("dq-")
            is_left_by_writer = layout.format_of(file) in ("parquet", "avro") or file.startswith("metadata/")
            if is_from_folder_target or not (is_left_by_writer or ".parquet#" in file):
                raise JobError(f"{self._location} holds {file}, but is not a {self.format} table. Name another folder.")

    def table_id(self) -> str:
        return commits.table_id(self._env, self._location)

    def _read_table(self) -> DataFrame:
        reader = self._env.spark.read
        if self._location.kind == "table":
            return reader.table(self._location.address)
        return reader.format(self.format).load(self._env.uri(self._location.address))

    def _rows_where(self, condition: str) -> DataFrame:
        return self._read_table() if condition == "TRUE" else self._read_table().where(condition)

    def _has_option(self, name: str) -> bool:
        return self._options.get(name, "").lower() == "true"

    def _replace_where_option(self) -> str:
        return self._write.location.replace_where

    def _replaces_schema(self) -> bool:
        is_overwrite = self._write.mode is Mode.OVERWRITE and not self._replace_where_option()
        return is_overwrite and self._has_option("overwriteschema")

    # Which rows are replaced.

    def _replace(self, rows: DataFrame, removed: Selection) -> Commit | None:
        self._removed, is_append = removed, self._write.mode is Mode.APPEND
        if self._replaces_schema():
            return self._replace_schema(rows)
        if not removed and (staged := self._commit_of_staged_rows()):
            return staged
        if removed.more or (removed and is_append and not self._is_marked):
            return self._exchange(rows, self._frame(removed))
        if is_append and self._equals(removed, rows):
            return None
        fitted = self._fit(rows)
        if self._write.replay or not self._tells_added_rows():  # a replay is undone long after its commit has expired
            self._keep_hashes(rows)
        if not removed:
            return self._append(fitted)
        return self._overwrite(fitted) if removed == ALL_ROWS else self._replace_where(fitted, removed)

    def _exchange(self, rows: DataFrame, old: DataFrame) -> Commit | None:
        """Replace rows that only their values tell from others. Those that stay the same are not touched."""
        self._only_adds = False
        self._keep_hashes(rows)
        old = self._staging.save(old, [], "old")
        brought = {name for commit in self._replaced_commits for name in commit.columns}
        if brought <= set(rows.columns) <= set(old.columns):
            rows, old = matching.without(Table(rows), [old]), matching.without(Table(old), [rows])
        new, old = self._staging.save(self._fit(rows), [], "new"), self._staging.save(old, [], "gone")
        self._count = new.count()
        if not has_any(old):
            return self._append(new) if self._count else None
        self._require_removable_rows()
        # A MERGE deletes all of some equal rows or none, so those of others are written again.
        condition = unmarked.near(old)
        equals = matching.without(Table(matching.split(Table(self._rows_where(condition)), old, ())[0]), [old])
        if has_any(equals := self._staging.save(equals, [], "equals")):
            if not set(equals.columns) <= set(new.columns):
                raise JobError(
                    f"Nothing was written: {self._location} has rows that equal those of batch '{self._write.batch}', "
                    "also in the columns that it computes. Delete the batch's rows there, and run this again."
                )
            new = new.unionByName(equals, allowMissingColumns=True)
        return partial(self._run, merge_statements.replace_equals(self._for_merge(new), old, condition))

    def _prepare_exchange(self, staged: Staged) -> Commit | None:
        exchange, rows = self._write.exchange, staged.rows
        assert exchange, "the write has one"
        if exchange.is_append:
            self._require_known_rows(rows)
        self._is_marked, self._written = False, replace(self._record(rows.columns, staged.count), content=exchange.id)
        if exchange.is_overwrite:  # so that a replay leaves out what it has replaced
            fields = self.partitioning_of_rows()
            counts = partitions.count(rows, fields) if fields else {(): staged.count}
            self.region, self._written.overwrites = (
                Region(self._write.batch_hash, fields, counts),
                self._written.overwrites + 1,
            )
        elif not exchange.is_append:  # so that a replay does not undo it
            self._written.key = self._write.key
        if commit := self._commit_of_staging(exchange):
            if not self._only_adds or self._written.key:
                self._keep_hashes(rows)
            return commit
        if exchange.gone is not None:
            self._removed = Selection(more=[exchange.gone])
            commit = self._exchange(rows, exchange.gone)
            return commit and partial(self._unless_moved, exchange.seen, commit)
        fitted = self._fit(rows)
        if self._written.key or not (self._count and self._tells_added_rows()):
            self._keep_hashes(rows)
        return self._append(fitted) if self._count else None

    def _unless_moved(self, seen: str, commit: Commit) -> None:
        """Rows that are removed by their values must still be there."""
        position = commits.position(self._env, self._location)
        if position and position.commit != seen and not self._new_columns:
            raise JobError(f"Another writer has just changed {self._location}, so it was not written. Run this again.")
        commit()

    def _commit_of_staging(self, exchange: Exchange) -> Commit | None:
        """If the table can take the staging's own commits."""
        return None

    def partitioning_of_rows(self) -> list[PartitionField]:
        """Those of the table's partitions that follow from a row's values, and keep its like together."""
        fields = (field for field in self._partitioning() if field.column not in BATCH_COLUMNS)
        return [field for field in fields if field.column in self._schema.names and field.transform in _GROUPING]

    def rows_written_by(self, write: Write, loads: Loads) -> DataFrame | None:
        """Those that the table still has. None if it cannot tell."""
        found = self._rows_written(written.own(loads, write), loads, "TRUE")
        return self._frame(found) if found else None

    def rows_added_by(self, write: Write, loads: Loads) -> DataFrame | None:
        """Whether or not the table still has them, so only their own files are read. None unless it was one append."""
        own = written.own(loads, write)
        return self._added_by(own[0], loads) if len(own) == 1 and not (own[0].key or own[0].part) else None

    def _keep_hashes(self, rows: DataFrame) -> None:
        if self._written and self._written.key:
            keys = [
                f"{unmarked.key_hash(rows.schema, self._written.key)} AS key_hash",
                f"{self._written.number}L AS number",
            ]
            hashes = unmarked.hashes_of_keys(self._env, self._lock.loads)
            self._written.part = hashes.write(str(self._lock.state.life), rows.selectExpr(*keys))
        elif self._written:
            hashes = unmarked.hashes_of_rows(self._env, self._lock.loads)
            self._written.part = hashes.write(str(self._lock.state.life), unmarked.counted(rows, rows.columns))

    def _merge(self, changes: DataFrame, key: list[str], count: int) -> Commit:
        self._require_removable_rows()
        self._only_adds = False
        self._fit(changes.where(f"NOT {winners.DELETES}").drop(winners.DELETES))  # for its refusals
        return partial(self._run, merge_statements.upsert(changes, key))

    def _for_merge(self, rows: DataFrame) -> DataFrame:
        return self._env.backend.for_replacing(rows, self._read_table())

    def _run(self, merge: merge_statements.Merge) -> None:
        spark, view = self._env.spark, f"dq_{uuid.uuid4().hex}"
        self._permitted(merge.source).createTempView(view)
        # An engine that takes no settings for a commit still records its condition.
        description = sql.text(self._description)
        if not self._env.backend.supports(Feature.SETTINGS):  # Spark would leave out what is constant
            some_value = f"CAST(__dq_new.{sql.name(merge.source.columns[0])} IS NULL AS STRING)"
            on = f"{merge.on} AND concat({description}, {some_value}) <> ''"
        else:
            on = f"{merge.on} AND {description} IS NOT NULL"
        statement = f"MERGE INTO {self._name_in_sql()} AS __dq_old USING {view} AS __dq_new ON {on} {merge.clauses}"
        try:
            with self._session_for_commit() as session:
                session.sql(statement).collect()
        finally:
            spark.catalog.dropTempView(view)

    def _own_partitions(self, rows: DataFrame) -> list[PartitionField]:
        fields = [field for field in self._partitioning() if field.column not in BATCH_COLUMNS]
        columns = Names(rows.schema)
        # A bucket holds rows that have nothing to do with each other, so it is not replaced as a whole.
        usable = [columns.get(field.column) and field.transform in _GROUPING for field in fields]
        if not fields or not all(usable):
            raise JobError(
                f"Mode overwrite_partitions needs partition_by for {self._location}, which is partitioned by "
                f"{partitions.listed(fields)}. Name the source's columns whose values say which rows are replaced."
            )
        return fields

    def _equals(self, earlier: Selection, rows: DataFrame) -> bool:
        if not earlier or not set(rows.columns) <= set(self._schema.names):
            return False
        return fingerprint.of(self._rows_where(earlier.condition), self._schema.names) == fingerprint.of(rows)

    # The commits.

    @property
    def _description(self) -> str:
        """What the table's history says of the commit."""
        return f"airflow-dq {self._write.suite} {self._write.label} {self._id}"

    def _begin(self) -> dict[str, Any]:
        return {"after": self._newest_commit() if self.exists else "", "only_adds": self._only_adds}

    def _had_nothing_to_change(self) -> bool:
        return not (
            self._count or (self._merger and self.exists) or (self._removed and has_any(self._frame(self._removed)))
        )

    def _added_by(self, commit: Written, loads: Loads) -> DataFrame | None:
        if commit.number not in self._added:
            rows = commits.since(self._env, self._location, *commit.commit).added if commit.commit else None
            self._added[commit.number] = rows and rows.where(unmarked.not_overwritten(loads, commit, rows.schema))
        return self._added[commit.number]

    def _rows_written(self, commits: list[Written], loads: Loads, among: str) -> Selection:
        merges = [commit for commit in commits if commit.key]
        found = [unmarked.merged_by(self._env, loads, self._rows_where(among), merges)] if merges else []
        hashed: dict[object, list[Written]] = {}
        for commit in (commit for commit in commits if not commit.key):
            if commit.part:  # as a replay's are, of which there may be many
                hashed.setdefault((commit.overwrites, *commit.columns), []).append(commit)
            elif (added := self._added_by(commit, loads)) is not None:
                table = self._rows_where(among).where(unmarked.near(added))
                found.append(unmarked.picked(table, commit.columns, unmarked.counted(added, commit.columns)))
        for alike in hashed.values():
            counts = unmarked.hashes_of_rows(self._env, loads).read(commit.part for commit in alike)
            table = self._rows_where(among).where(unmarked.not_overwritten(loads, alike[0], self._schema))
            counts = backends.aggregate(counts, ["content"], ["sum(copies) AS copies"])
            found.append(unmarked.picked(table, alike[0].columns, counts))
        return Selection(more=found)

    def _has_no_update_since(self, commit: Written) -> bool:
        after = commit.commit[1:]
        return bool(after) and not commits.since(self._env, self._location, after[0], self._newest_commit()).rewrite

    def _tells_added_rows(self) -> bool:
        return self._env.backend.supports(Feature.ROWS_OF_COMMITS)

    def _commit_of_staged_rows(self) -> Commit | None:
        """If the check has written them to the table already."""
        return None

    @abstractmethod
    def _newest_commit(self) -> str:
        """The version or snapshot that readers see now. Empty if there is none."""

    def _session_for_commit(self) -> AbstractContextManager[SparkSession]:
        """One in which a statement's commit gets its id."""
        return nullcontext(self._env.spark)

    def _require_removable_rows(self) -> None:
        """Refuse a table from which single rows cannot be removed."""

    # Whether the table takes the rows. Its own refusal would come only after the quarantine's commit.

    def _convert(self, rows: DataFrame) -> DataFrame:
        schema = self._schema if self.exists and not self._replaces_schema() else None
        if not self._has_option("mergeschema") and not self._write.is_quarantine:
            self._refuse_new_columns(rows, schema)
        return column_types.convert(rows, self._write, schema, self.format)

    def _fit(self, rows: DataFrame) -> DataFrame:
        rows = self._in_table_order(rows)
        self._refuse_rejected_rows(rows)
        return rows

    def _in_table_order(self, rows: DataFrame) -> DataFrame:
        """The rows with the table's columns, in its order and spelling, and then the new ones."""
        ours, theirs = Names(rows.schema), Names(self._schema)
        self._new_columns = [column for column in rows.schema if not theirs.get(column.name)]
        selected = []
        for column in [*self._schema, *self._new_columns]:
            if found := ours.get(column.name):
                selected.append(backends.expr(rows, sql.name(found.name)).alias(column.name))
            elif column.name in BATCH_COLUMNS or not self._fills_missing_columns():
                selected.append(backends.expr(rows, "NULL").cast(column.dataType).alias(column.name))
        return rows.select(*selected)

    def _fills_missing_columns(self) -> bool:
        """Whether the table may have defaults or generated values for the columns that a write leaves out."""
        return False

    def _demands(self, rows: DataFrame) -> dict[str, str]:
        """What the table demands of each row: a condition for each description."""
        demands = {}
        written = set(rows.columns)
        for column in (column for column in self._schema if column.name in written):
            value = sql.name(column.name)
            if not column.nullable:
                demands[f"NOT NULL on {column.name}"] = f"{value} IS NOT NULL"
            if (has_null := capacities.has_forbidden_null(value, column.dataType)) != casts.NEVER:
                demands[f"NOT NULL inside {column.name}"] = f"NOT {has_null}"
        return demands

    def _refuse_rejected_rows(self, rows: DataFrame) -> None:
        column_types.refuse_rejected_rows(rows, self._write, self._demands(rows))

    @abstractmethod
    def _partitioning(self) -> list[PartitionField]:
        """How the existing table is partitioned."""

    @abstractmethod
    def _name_in_sql(self) -> str: ...

    # Each of these returns a commit, or refuses. A commit makes its writer itself, once `set_up` has added columns.

    @abstractmethod
    def _append(self, rows: DataFrame) -> Commit: ...

    @abstractmethod
    def _overwrite(self, rows: DataFrame) -> Commit: ...

    @abstractmethod
    def _replace_schema(self, rows: DataFrame) -> Commit:
        """Overwrite the rows and the columns, and keep the partitioning unless partition_by gives another."""

    @abstractmethod
    def _replace_where(self, rows: DataFrame, removed: Selection) -> Commit: ...

    def _writer_options(self) -> dict[str, str]:
        given = self._location.options.items()
        return {name: value for name, value in given if name.lower() not in _REPLACING_OPTIONS}

    def _writer(self, rows: DataFrame, save_mode: str, options: dict[str, str]) -> DataFrameWriter:
        return rows.write.format(self.format).mode(save_mode).options(**{**self._writer_options(), **options})

    def _save_new_table(self, rows: DataFrame, options: dict[str, str], partition_by: list[str]) -> None:
        rows = self._env.backend.nullable(rows)
        if self._env.backend.supports(Feature.CONFLICT_OF_CREATORS):
            self._save(rows, "error", options, partition_by)
            return
        # A stalled creator would append to its retry's table. An append to a table that exists can be fenced off.
        self._save(rows.limit(0), "error", options, partition_by)
        self._append(rows)()

    def _save(self, rows: DataFrame, mode: str, options: dict[str, str], partition_by: list[str] | None = None) -> None:
        writer = self._writer(self._permitted(rows), mode, options)
        self._commit_of(writer.partitionBy(*partition_by) if partition_by else writer)

    def _commit_of(self, writer: DataFrameWriter) -> None:
        if self._location.kind == "path":
            writer.save(self._env.uri(self._location.address))
        else:
            writer.saveAsTable(self._location.address)

    def _permitted(self, rows: DataFrame) -> DataFrame:
        return self._staging.while_permitted(rows)

    def _partitions_for_new_table(self) -> list[str]:
        """With a partition of an Iceberg table to itself, a batch is replaced without reading a file."""
        by_batch = self.format == "iceberg" and self._write.mode is Mode.APPEND
        return [*self.partition_by, *(BATCH_COLUMNS if by_batch else [])]

    def _partitions_for_new_schema(self, rows: DataFrame) -> list[str]:
        """A writer that replaces the schema removes the partitioning, unless it is told it again."""
        if self.partition_by:
            return self.partition_by
        columns, names = Names(rows.schema), []
        for field in self._partitioning():
            if field.column in BATCH_COLUMNS:
                continue
            column = columns.get(field.column)
            if not column or field.transform:
                raise JobError(
                    f"Nothing was written: overwriteSchema cannot keep the partitioning of {self._location} "
                    f"by {field}. Name the new partition columns in partition_by, or remove the option."
                )
            names.append(column.name)
        return names
