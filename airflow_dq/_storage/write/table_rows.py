"""Which rows of a Delta, Iceberg or PostgreSQL table are a batch's: by their marks, their region or their commit."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import files
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.write import regions, unmarked, written
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write
from airflow_dq._storage.write.partitions import PartitionField, SqlDialect
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.written import Written

BATCH_FIELDS = [PartitionField(name) for name in BATCH_COLUMNS]


@dataclass(frozen=True)
class Selection:
    """Some of a table's rows, by a condition in the table's own SQL."""

    condition: str = "FALSE"
    fields: list[PartitionField] | None = field(default_factory=list)  # whose values it lists, if that is all it does
    more: list[DataFrame] = field(default_factory=list)  # other rows, which no condition tells from their equals

    def __bool__(self) -> bool:
        return self != NO_ROWS

    def __or__(self, other: Selection) -> Selection:
        if not self or not other:
            return self or other
        fields = (
            None if self.fields is None or other.fields is None else list(dict.fromkeys([*self.fields, *other.fields]))
        )
        conditions = [rows.condition for rows in (self, other) if rows.condition != NO_ROWS.condition]
        return Selection(sql.any_of(conditions), fields, [*self.more, *other.more])


NO_ROWS, ALL_ROWS = Selection(), Selection("TRUE")


class TableRows(Target):
    """The half of `TableTarget` that only reads."""

    dialect = SqlDialect()

    @cached_property
    def _schema(self) -> types.StructType:
        return self._rows_where("TRUE").schema

    @property
    def has_marks(self) -> bool:
        return self.exists and set(BATCH_COLUMNS) <= set(self._schema.names)

    def has_rows(self) -> bool:
        return self.exists and self._has_any("TRUE")

    def holds(self, write: Write, loads: Loads) -> bool:
        rows = self.rows_of(write, loads)
        return rows is not None and has_any(rows)

    def rows_of(self, write: Write, loads: Loads) -> DataFrame | None:
        if not self.exists:
            return None
        own = self._marked_rows(write) | self._region_rows(write, loads)
        for commit in written.own(loads, write):
            # What a commit added is far quicker to read than it is to find.
            if (added := self._added_by(commit, loads)) is not None:
                own |= Selection(more=[added])
            elif found := self._rows_written([commit], loads, "TRUE"):
                own |= found
            else:
                return self._rows_where("TRUE")
        return self._frame(own) if own else None

    def _read_without(self, writes: list[Write], loads: Loads, condition: str) -> Table:
        left_out = Selection(condition)
        for write in writes:
            left_out |= self._own_rows(write, loads) | self._changed_rows(write, loads)
        return Table(self._others("TRUE", left_out))

    def _changed_rows(self, write: Write, loads: Loads) -> Selection:
        """The batch's rows that another program has updated, which only their key still finds."""
        columns, changed = Names(self._schema), []
        names = [column.name for column in map(columns.get, write.key) if column]
        for commit in written.own(loads, write) if names and len(names) == len(write.key) else []:
            if not commit.key and (added := self._added_by(commit, loads)) is not None:
                found = self._rows_written([commit], loads, "TRUE").more
                keys = unmarked.without(added, found).select(*map(sql.name, names))
                others = unmarked.without(self._rows_where("TRUE"), found)
                changed.append(others.join(keys, names, "left_semi").select(*map(sql.name, others.columns)))
        return Selection(more=changed)

    def _own_rows(self, write: Write, loads: Loads) -> Selection:
        by_commit = self._rows_written(written.own(loads, write), loads, "TRUE")
        return self._marked_rows(write) | self._region_rows(write, loads) | by_commit

    def _frame(self, rows: Selection) -> DataFrame:
        by_condition = [] if rows.more and rows.condition == NO_ROWS.condition else [self._rows_where(rows.condition)]
        return files.union([*by_condition, *rows.more])

    def _others(self, among: str, rows: Selection) -> DataFrame:
        return unmarked.without(self._rows_where(sql.all_of([among, regions.is_not(rows.condition)])), rows.more)

    def _has_any(self, condition: str) -> bool:
        return has_any(self._rows_where(condition))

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

    def _region_rows(self, write: Write, loads: Loads) -> Selection:
        return self._rows_in(*self._owned_region(write, loads), write, loads)

    def _rows_in(self, region: Region | None, later: list[Region], write: Write, loads: Loads) -> Selection:
        """Without the rows that later overwrites, appends, merges and replays have put there."""
        if region is None or not region.rows:
            return NO_ROWS
        conditions = [region.condition(self._schema, self.dialect)]
        fields = None if later or region.where else list(region.fields)
        if later:
            conditions.append(regions.is_not(regions.any_of(later, self._schema, self.dialect)))
        if self.has_marks:
            conditions.append("_dq_batch IS NULL")
            fields = None if fields is None else [*fields, *BATCH_FIELDS]
        inside = sql.all_of(conditions)
        added = self._rows_written(written.since_first_run(loads, write), loads, inside)
        if added.more:
            return Selection(more=[self._others(inside, added)])
        return (
            Selection(f"{inside} AND {regions.is_not(added.condition)}", None) if added else Selection(inside, fields)
        )

    # What a kind of table states.

    @abstractmethod
    def _rows_where(self, condition: str) -> DataFrame:
        """The table's rows as they are now."""

    @abstractmethod
    def _rows_written(self, commits: list[Written], loads: Loads, among: str) -> Selection:
        """The rows that these commits wrote, as far as they are known and are still as they were written."""

    def _added_by(self, commit: Written, loads: Loads) -> DataFrame | None:
        """The rows that an append added, apart from those overwritten since. None if the table cannot tell."""
        return None


def has_any(rows: DataFrame) -> bool:
    return bool(rows.selectExpr("1").head())
