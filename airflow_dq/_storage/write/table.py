"""What Delta, Iceberg and PostgreSQL targets share: which rows each mode replaces, in one commit of the table."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.write import column_types, merging, partitions, regions, stated_partitions
from airflow_dq._storage.write.base import Commit, Target, unconfirmed
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write
from airflow_dq._storage.write.partitions import Key, PartitionField, Replaced, SqlDialect
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.staging import Staged
from airflow_dq._storage.write.winners import DELETES, Winners

BATCH_FIELDS = [PartitionField(name) for name in BATCH_COLUMNS]


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows, by a condition in the table's own SQL."""

    condition: str
    fields: list[PartitionField] | None = field(default_factory=list)  # whose values it lists, if that is all it does

    def __bool__(self) -> bool:
        return self != NO_ROWS

    def __or__(self, other: Selection) -> Selection:
        if not self or not other:
            return self or other
        fields = (
            None if self.fields is None or other.fields is None else list(dict.fromkeys([*self.fields, *other.fields]))
        )
        return Selection(sql.any_of([self.condition, other.condition]), fields)


NO_ROWS, ALL_ROWS = Selection("FALSE"), Selection("TRUE")


class TableTarget(Target):
    dialect = SqlDialect()

    def __init__(self, env: SparkEnvironment, write: Write, format: str, exists: bool) -> None:
        super().__init__(env, write, format, exists)
        self._location = write.location
        self._is_marked = True
        self._merger: merging.Merger | None = None
        if not exists:
            self._require_partitions_for_mode()

    # What the table holds already.

    @cached_property
    def _schema(self) -> types.StructType:
        return self._rows_where("TRUE").schema

    @property
    def has_marks(self) -> bool:
        return self.exists and set(BATCH_COLUMNS) <= set(self._schema.names)

    def fixed_columns(self) -> types.StructType:
        return self._schema if self.exists and not self._replaces_schema() else types.StructType()

    def has_rows(self) -> bool:
        return self.exists and self._has_any("TRUE")

    def holds(self, write: Write, loads: Loads) -> bool:
        own = self._marked_rows(write) | self._unmarked_rows(write, loads)
        return bool(own) and self._has_any(own.condition)

    def rows_of(self, write: Write, loads: Loads) -> DataFrame | None:
        own = self._marked_rows(write) | self._unmarked_rows(write, loads)
        return self._rows_where(own.condition) if own else None

    def read_without(self, writes: list[Write], loads: Loads, replacing: DataFrame | None = None) -> Table | None:
        if not self.exists:
            return None
        left_out = [write.earlier_rows_sql(self.dialect.text) for write in writes if self.has_marks]
        left_out += [self._unmarked_rows(write, loads).condition for write in writes]
        if replacing is not None and self._write.mode in (Mode.OVERWRITE, Mode.CREATE):
            left_out.append(self._replace_where_option() or "TRUE")
        if replacing is not None and self._write.mode is Mode.OVERWRITE_PARTITIONS:
            fields = self._partition_fields(replacing)
            if self._write.partitions:
                values = stated_partitions.rows_of(self._env, self._write, self._schema)
            else:
                values = partitions.as_types(replacing, [f.column for f in fields], self._schema, self._write)
            left_out.append(partitions.condition(self._schema, fields, partitions.count(values, fields), self.dialect))
        return Table(self._rows_where(regions.is_not(sql.any_of(left_out))))

    def _has_any(self, condition: str) -> bool:
        return bool(self._rows_where(condition).selectExpr("1").head())

    def _marked_rows(self, write: Write) -> Selection:
        """Each mark is named, so that the table can skip the files of other batches."""
        if not self.has_marks:
            return NO_ROWS
        earlier = self._rows_where(write.earlier_rows_sql(self.dialect.text))
        return self._rows_marked([label for (label,) in earlier.select("_dq_batch").distinct().collect()])

    def _rows_marked(self, labels: list[str]) -> Selection:
        if not labels:
            return NO_ROWS
        has_label = sql.any_of(f"_dq_batch = {self.dialect.text(label)}" for label in labels)
        return Selection(f"_dq_suite = {self.dialect.text(self._write.suite)} AND {has_label}", BATCH_FIELDS)

    def _owned_region(self, write: Write, loads: Loads) -> tuple[Region | None, list[Region]]:
        if write.replay or write.is_quarantine or not self.exists:
            return None, []
        return regions.owned(loads, write.batch_hash, self._schema)

    def _unmarked_rows(self, write: Write, loads: Loads) -> Selection:
        return self._rows_in(*self._owned_region(write, loads))

    def _rows_in(self, region: Region | None, later: list[Region]) -> Selection:
        if region is None or not region.rows:
            return NO_ROWS
        conditions = [region.condition(self._schema, self.dialect)]
        fields = None if later or region.where else list(region.fields)
        if later:
            conditions.append(regions.is_not(regions.any_of(later, self._schema, self.dialect)))
        if self.has_marks:
            conditions.append("_dq_batch IS NULL")
            fields = None if fields is None else [*fields, *BATCH_FIELDS]
        return Selection(sql.all_of(conditions), fields)

    def _earlier_rows(self, apart_from: Selection = NO_ROWS) -> Selection:
        """The rows that earlier runs and replays of this batch wrote, unless the mode removes them all anyway."""
        write, outside = self._write, regions.is_not(apart_from.condition)
        marked = self._marked_rows(write)
        if apart_from and marked and not self._has_any(f"{marked.condition} AND {outside}"):
            marked = NO_ROWS
        region, later = self._owned_region(write, self._lock.loads)
        if region is None:
            return marked
        region = region.without(self.region) if self.region else region
        unmarked = self._rows_in(region, later)
        found = self._rows_where(f"{unmarked.condition} AND {outside}").count() if unmarked else 0
        if found > sum(region.rows.values()):
            raise JobError(
                f"Nothing was written: batch '{write.batch}' overwrote rows of {self._location} before, and this run "
                "would have to remove those. But another program has added rows there, which cannot be told from "
                "the batch's. Run it in its earlier mode and with its earlier partitions."
            )
        return marked | (unmarked if found else NO_ROWS)

    # Which rows are replaced.

    def prepare(self, lock: Lock, staged: Staged) -> None:
        self._lock, self._staging = lock, staged.folder
        self._written, self._count = ALL_ROWS, staged.count  # what the commit is confirmed by
        if self._write.mode is Mode.CREATE and self.has_rows():  # a killed try may have left the table empty
            self._require_mode_for_existing_target()
        staged.folder.give_permit()
        self.partition_by = partitions.resolve(self.partition_by, staged.rows.schema)
        by_mode = {
            Mode.APPEND: self._prepare_append,
            Mode.MERGE: self._prepare_merge,
            Mode.OVERWRITE_PARTITIONS: self._prepare_overwrite_partitions,
        }
        self._prepared = by_mode.get(self._write.mode, self._prepare_overwrite)(staged)

    def _prepare_append(self, staged: Staged) -> Commit | None:
        rows = self._write.labelled(self._convert(staged.rows))
        self._written = self._rows_marked([self._write.label])
        if not self.exists:
            return None if self._write.is_quarantine and not staged.count else self._create(rows)
        earlier = self._earlier_rows()
        if earlier:  # some writers demand that the new rows meet the condition too
            earlier |= self._written
        return self._replace(rows, earlier) if earlier or staged.count else None

    def _prepare_overwrite(self, staged: Staged) -> Commit | None:
        where = self._replace_where_option() if self.exists else ""
        rows = self._for_overwrite(staged.rows)
        self.region = Region(self._write.batch_hash, [], {(): staged.count}, where)
        if not self.exists:
            return self._create(rows)
        if not where:
            return self._replace(rows, ALL_ROWS)
        if rows.where(regions.is_not(where)).head():
            raise JobError(
                f"Nothing was written: some kept rows are outside the option replaceWhere of {self._location}, "
                "so a retry would write them twice. Widen it, or drop such rows with a rule."
            )
        self._written = Selection(where, None)
        return self._replace(rows, self._written | self._earlier_rows(apart_from=self._written))

    def _prepare_overwrite_partitions(self, staged: Staged) -> Commit | None:
        rows = self._for_overwrite(staged.rows)
        fields = self._partition_fields(rows)
        after = stated_partitions.to_replace(self._env, self._write, rows, fields)
        self.region = Region(self._write.batch_hash, fields, after)
        if not self.exists:
            self.replaced = Replaced(0)
            return self._create(rows)
        # Each partition is named. A dynamic overwrite would follow the table's partitions, and not these.
        self._written = Selection(self.region.condition(rows.schema, self.dialect), fields) if after else NO_ROWS
        removed = self._written | self._earlier_rows(apart_from=self._written)
        if not removed:
            self.replaced = Replaced(0)
            return None
        known = all(found.column in self._schema.names for found in fields)
        before = partitions.count(self._rows_where(removed.condition), fields) if known else {}
        self.replaced = _replaced(fields, before, after)
        if self.replaced.shrunk and not self._write.partitions:
            own = self._marked_rows(self._write) | self._unmarked_rows(self._write, self._lock.loads)
            of_others = self._rows_where(sql.all_of([self._written.condition, regions.is_not(own.condition)]))
            self._refuse_surprise(_replaced(fields, partitions.count(of_others, fields), after))
        return self._replace(rows, removed)

    def _prepare_merge(self, staged: Staged) -> Commit | None:
        write, loads = self._write, self._lock.loads
        schema = self._schema if self.exists else None
        winners = Winners(write, staged, schema, self._convert, loads.state.merged_columns.get(write.suite, []))
        self._merger = merger = merging.Merger(self._env, write, winners, loads, staged.folder)
        self._written = self._rows_marked([write.label])
        if not self.exists:
            rows = write.labelled(merger.as_new_table())
            self._count, self.replaced = rows.count(), Replaced(0)
            return self._create(rows)
        own = self._marked_rows(write) | self._unmarked_rows(write, loads)
        keys = merger.keys(self._rows_where(own.condition) if own else None)
        changes = merger.changes_to(self._rows_with_keys(keys, own.condition))
        total, self._count, replaced = merger.count(changes)
        self.replaced = Replaced(replaced)
        return self._merge(changes.drop(merging.MATCHED), winners.key, total) if total else None

    def _refuse_new_columns(self, rows: DataFrame, schema: types.StructType | None) -> None:
        column_types.refuse_new_columns(rows.drop(DELETES, *self._lock.state.awaited), self._write, schema)

    def _for_overwrite(self, rows: DataFrame) -> DataFrame:
        """An overwrite adds no column, but it fills in the batch's marks where the table has them."""
        self._is_marked = self.has_marks and not self._replaces_schema() and not set(BATCH_COLUMNS) & set(rows.columns)
        rows = self._convert(rows)
        self._rows = rows.toDF(*map(self._spelling, rows.columns))
        return self._write.labelled(self._rows) if self._is_marked else self._rows

    def _partition_fields(self, rows: DataFrame) -> list[PartitionField]:
        names = partitions.resolve(list(self._write.partitions or self.partition_by), rows.schema)
        return [PartitionField(self._spelling(name)) for name in names] or self._own_partitions(rows)

    def _spelling(self, name: str) -> str:
        column = Names(self._schema).get(name) if self.exists and not self._replaces_schema() else None
        return column.name if column else name

    # Committing.

    def commit(self) -> None:
        state = self._lock.state
        region = self.region.to_stored() if self.region else None
        commit = {"batch": self._write.batch_hash, "region": region, "is_marked": self._is_marked}
        if self._prepared:
            evidence = None if self._is_marked else self._evidence(self._rows)
            state.commit = {**commit, "staging": self._staging.path, "evidence": evidence}
            self._lock.save()
            self._prepared()
            if not self._is_confirmed():
                raise unconfirmed(self._location)
        if self._merger:
            self._merger.remember()
        elif not self._write.replay and not self._write.is_quarantine:
            _note(self._lock.loads, commit)
        state.commit = None

    def has_rows_now(self) -> bool:
        return bool(self._prepared and self._count) or ((self.exists or bool(self._prepared)) and self._has_any("TRUE"))

    def recover(self, lock: Lock) -> None:
        commit = lock.state.commit
        if not commit:
            return
        if self.exists:
            self._fence()
            if commit.get("evidence") and self._has_landed(
                lock, Region.from_stored(commit["region"]), commit["evidence"]
            ):
                _note(lock.loads, commit)
        lock.state.commit = None
        lock.save()

    # What a kind of table states.

    @abstractmethod
    def _rows_where(self, condition: str) -> DataFrame:
        """The table's rows as they are now."""

    @abstractmethod
    def _convert(self, rows: DataFrame) -> DataFrame:
        """The rows in the table's types. This refuses columns that the table does not take."""

    @abstractmethod
    def _create(self, rows: DataFrame) -> Commit: ...

    @abstractmethod
    def _replace(self, rows: DataFrame, removed: Selection) -> Commit | None:
        """Prepare to remove some rows and add these, or refuse. None if that would change nothing."""

    @abstractmethod
    def _merge(self, changes: DataFrame, key: list[str], count: int) -> Commit:
        """Prepare to delete or upsert each key, as the column `winners.DELETES` says."""

    @abstractmethod
    def _fence(self) -> None:
        """Make a write fail that began under an earlier lock and is still running."""

    @abstractmethod
    def _evidence(self, rows: DataFrame) -> Any:
        """Something for the ledger, by which `_has_landed` can tell whether these unmarked rows were committed."""

    @abstractmethod
    def _has_landed(self, lock: Lock, region: Region, evidence: Any) -> bool: ...

    def _is_confirmed(self) -> bool:
        return not self._count or self._rows_where(self._written.condition).count() >= self._count

    def _rows_with_keys(self, keys: DataFrame, own: str) -> DataFrame:
        """At least the rows with these keys, with the column `merging.OWN`."""
        return self._rows_where("TRUE").selectExpr("*", f"coalesce({own}, FALSE) AS {merging.OWN}")

    def _own_partitions(self, rows: DataFrame) -> list[PartitionField]:
        """What a partition is where partition_by does not say."""
        raise JobError(f"Mode overwrite_partitions needs partition_by for {self._location}.")

    def _replace_where_option(self) -> str:
        return ""

    def _replaces_schema(self) -> bool:
        return False


def _replaced(fields: list[PartitionField], before: dict[Key, int], after: dict[Key, int]) -> Replaced:
    counts = ({partitions.readable(fields, key): n for key, n in found.items()} for found in (before, after))
    return Replaced.of([str(found) for found in fields], *counts)


def _note(loads: Loads, commit: dict[str, Any]) -> None:
    """Marked rows need no region of their own."""
    region = loads.note_overwrite(commit["region"]) if commit["region"] else None
    loads.note(commit["batch"], region=None if commit["is_marked"] else region, overwrites=loads.state.overwrites)
