"""Which rows the user's job brings to a table, and which it takes away. docs/audits.md has the rules."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._engine import backends
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.identity import identifying_columns
from airflow_dq._storage import matching
from airflow_dq._storage.read.sources import without_marks
from airflow_dq._storage.stagings.base import Difference, Kind
from airflow_dq._storage.write import unmarked
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.table_rows import has_any


def minus(rows: DataFrame, others: DataFrame | None) -> DataFrame:
    """One copy for each that `others` has."""
    return rows if others is None else matching.without(Table(rows), [others])


def table_minus(table: DataFrame, few: DataFrame | None) -> DataFrame:
    """As `minus`, without a shuffle of the whole table."""
    return table if few is None else unmarked.without(table, [few])


def plus(rows: DataFrame | None, others: DataFrame) -> DataFrame:
    return others if rows is None else rows.unionByName(others, allowMissingColumns=True)


def sharing(rows: DataFrame, others: DataFrame, key: list[str]) -> DataFrame:
    """The rows that have the key of one of the others, or without a key its values."""
    return matching.split(Table(rows), others, key)[0]


def net(difference: Difference) -> tuple[DataFrame, DataFrame | None]:
    """The rows that came and those that went. An overwrite has written all its rows, new or not."""
    added, removed = difference.added, difference.removed
    if removed is None or difference.kind is Kind.OVERWRITE:
        return added, removed
    if dict(removed.dtypes).items() < dict(added.dtypes).items():  # so that a value in a new column is a change
        removed = plus(added.limit(0), removed)
    return minus(added, removed), minus(removed, added)


class Change:
    """Publishing it replaces the table's rows `gone` by the rows `new`."""

    def __init__(self, job: CheckJob, holdings: Holdings, difference: Difference, resources: ExitStack) -> None:
        self._job, self._holdings, self._resources = job, holdings, resources
        removed = None if difference.removed is None else without_marks(difference.removed)
        self.difference = replace(difference, added=without_marks(difference.added), removed=removed)
        self.key = identifying_columns(job.plan, Table(self.difference.added))
        new, gone = net(self.difference)
        self.new = new if gone is None else self._held(new)
        gone = None if gone is None else self._held(gone)
        # In a rerun, `gone` gets the batch's earlier rows too, and `repeated` are those that the staging has twice.
        self.gone = self.removed = gone if gone is not None and has_any(gone) else None
        self.repeated: DataFrame | None = None

    def _held(self, rows: DataFrame) -> DataFrame:
        """It took joins to find them, and they are read often."""
        if backends.backend_of(rows.sparkSession).can_cache:
            self._resources.callback(rows.persist().unpersist)
        return rows

    @cached_property
    def _target(self) -> LakeTarget:
        target = self._holdings.target.target
        assert isinstance(target, LakeTarget), "only those have stagings"
        return target

    def published_rows(self, batch: str) -> DataFrame | None:
        """Those that the table still has as the batch wrote them."""
        holder = self._holdings.target
        rows = self._target.rows_written_by(replace(holder.write, batch=batch), holder.loads)
        return None if rows is None else self.as_new(rows)

    def may_share_rows_with(self, batch: str) -> bool:
        """This takes no scan of the table."""
        holder = self._holdings.target
        added = self._target.rows_added_by(replace(holder.write, batch=batch), holder.loads)
        return added is None or has_any(sharing(self.as_new(added), self.new, []))

    def quarantined_rows(self, batch: str) -> DataFrame | None:
        """With the rules that they broke."""
        load, quarantine = self._holdings.target.load(batch), self._holdings.quarantine
        return quarantine.rows_of(load.quarantined_as) if quarantine and load and load.quarantined_as else None

    def as_new(self, rows: DataFrame) -> DataFrame:
        return plus(self.new.limit(0), rows).select(*map(sql.name, self.new.columns))

    def repeats(self, batch: str) -> bool:
        """Whether the job has done that batch's work again, and not just more of the same run's."""
        published, quarantined = self._holdings.target.rows_of(batch), self.quarantined_rows(batch)
        touched = plus(self.difference.removed, self.new)
        if published is not None and has_any(sharing(self.as_new(published), touched, self.key)):
            return True
        if quarantined is not None and has_any(sharing(self.as_new(quarantined), self.new, self.key)):
            return True
        is_left = (rows := self.published_rows(batch)) is None or has_any(rows)
        if not self.key and self.removed is None and published is not None and is_left and has_any(self.new):
            raise SuiteError(
                f"This run has appended other rows to {self._job.source} before, and without a key these may be "
                "their new versions or further rows. Give the suite a key, or delete the earlier rows if these "
                "replace them, or else trigger a new run."
            )
        return False

    def replace_rows_of(self, batch: str) -> None:
        """Make the change that of the batch's whole work, so that a rerun is judged as its first run was."""
        if self.difference.kind is Kind.OVERWRITE or (published := self.published_rows(batch)) is None:
            return
        untouched = self._held(minus(published, self.removed))
        if has_any(sharing(untouched, self.new, self.key)):
            self.repeated = untouched
        else:
            self.new = plus(self.new, untouched)
        self.gone = plus(self.gone, untouched)

    def rest_of_table(self) -> DataFrame:
        """For the reference `target`."""
        holder = self._holdings.target
        table = holder.target.read_without([], holder.loads)
        assert table, "it exists"
        return table_minus(table.frame, self.gone)

    def old_rows_of(self, dropped: DataFrame, kept: DataFrame) -> DataFrame | None:
        """The rows that stay because their new versions are dropped. One that is itself bad does not."""
        if self.removed is None or self.difference.kind is Kind.OVERWRITE:
            return None
        if self.key:
            of_dropped = minus(sharing(self.removed, dropped, self.key), dropped)
            return matching.split(Table(of_dropped), kept, self.key)[1]
        if self.difference.may_update and self._may_be_updates:
            raise SuiteError(
                f"Nothing was written: the job may have updated rows of {self._job.source}, and without a key the old "
                "version of a dropped row cannot be found. Give the suite a key, and clear the check task."
            )
        return None

    @property
    def _may_be_updates(self) -> bool:
        """Iceberg records a MERGE like an overwrite, but only a MERGE copies rows."""
        removed, table = self.difference.removed, self._holdings.target.target
        if table.format != "iceberg" or removed is None:
            return True
        return has_any(sharing(removed, self.difference.added, []))
