"""What the three kinds of incremental source share: reruns, backfills, and rows that the target had before."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import privacy, sql
from airflow_dq._core.errors import SourceMissing
from airflow_dq._core.jobs import CheckJob, ResolvedLocation
from airflow_dq._core.plan import is_private
from airflow_dq._core.slices import Increment, Slice
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import discretion, repairing
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.identity import place_of, source_key
from airflow_dq._job.increments.comparing import Comparison, Found
from airflow_dq._job.increments.series import Entry, Progress, Series
from airflow_dq._storage import files, matching
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.read import sources, text_files


def opened(env: SparkEnvironment, location: ResolvedLocation, progress: Progress) -> Table:
    """A folder whose files have all been archived has no rows, and the columns that it had."""
    try:
        return sources.read_for_gate(env, location)
    except SourceMissing:
        exists = location.kind == "path" and layout.listing(env.store(location.address), location.address)
        if not (exists and progress.columns):
            raise
    nulls = (f"CAST(NULL AS {kind}) AS {sql.name(name)}" for name, kind in progress.columns.items())
    no_rows = env.spark.range(0).selectExpr(*nulls)
    return (
        text_files.text_table(location, no_rows, env.parse_schema(location.schema))
        if progress.from_text
        else Table(no_rows)
    )


class Finder(ABC):
    """`source` is what `find` has opened, so that the check need not open it again."""

    source: Table | None = None

    def __init__(self, env: SparkEnvironment, job: CheckJob, holdings: Holdings) -> None:
        assert job.destination, "the marks are the target's"
        self._env, self._job, self._to, self._holdings = env, job, job.destination, holdings
        self._series = Series(env, holdings.loads, job)
        self._progress, self._place = self._series.progress, place_of(env, job.source)
        self._nothing = Increment(holdings.loads.state.life, self._progress.generation)

    def find(self) -> Increment:
        run = self._to.run
        batch = self._series.batch_of(self._series.run_key(self._to, self._place))
        if batch := batch or ("" if run and run.is_task else self._to.batch):
            entries = self._series.entries()
            if own := next((entry for entry in entries if (entry.batch, entry.place) == (batch, self._place)), None):
                return replace(self._rerun(own, entries), batch=batch)
        if run and run.is_backfill and run.at.timestamp() < self._progress.at:
            return self._nothing  # its rules would judge today's rows by the clock of a past day
        found = self._new()
        if not (found.progress and self.source):
            return found
        plan, columns = self._job.plan, {}
        for column in self.source.frame.schema:
            is_hidden = self.source.from_text and is_private(column.name, plan.private)
            kind = discretion.without_keys(column.dataType, privacy.words_of(plan)) if is_hidden else column.dataType
            columns[column.name] = casts.type_sql(kind)
        noted = {"columns": columns, "from_text": self.source.from_text, "other_load": self._last_whole_load}
        return replace(found, progress={**found.progress, **noted})

    @abstractmethod
    def _new(self) -> Increment: ...

    @abstractmethod
    def _rerun(self, own: Entry, entries: list[Entry]) -> Increment: ...

    def _open(self, chosen: Slice | None = None) -> Table:
        self.source = opened(self._env, replace(self._job.source, slice=chosen or Slice(is_open=True)), self._progress)
        return self.source

    def _comparison(self, source: Table) -> Comparison:
        return Comparison(self._job, self._holdings, self._series, source, self._place)

    def _increment(self, found: Found, chosen: Slice, entry: Entry | None, **more: Any) -> Increment:
        return replace(
            self._nothing,
            slice=chosen if found.rows else Slice(chosen.kind, notes=chosen.notes),
            **{name: getattr(found, name) for name in ("rows", "part", "counts_copies", "lost", "waiting")},
            entry=asdict(entry) if entry else None,
            **more,
        )

    @property
    def _last_whole_load(self) -> int:
        """The number of the last batch of this dataset, or from this source, that was not incremental."""
        loads, plan = self._holdings.loads, self._job.plan
        keys = [loads.key("batches", plan.suite, plan.dataset), source_key(self._env, loads, self._job.source)]
        return max((found.get("whole", 0) for found in loads.get_all(keys) if found), default=0)

    @property
    def _may_be_stored(self) -> bool:
        """Whether rows may have reached the target or the quarantine, and not be in the series."""
        return not self._progress.generation or self._last_whole_load > self._progress.other_load

    def _not_yet_stored(self, source: Table, key: Sequence[str] = (), is_released: bool = False) -> DataFrame | None:
        """The rows that neither the target nor the quarantine has. None if they hold nothing to compare with.

        They may have some from a gate that read the source whole or for another dataset, from before the ledger, or
        from before a drop. A row that was edited is in the target all the same, but is new to the quarantine.
        """
        loads = self._holdings.loads
        was_read = self._progress.generation or loads.get(source_key(self._env, loads, self._job.source))
        may_have_some = was_read or loads.state.inherited_at or self._last_whole_load
        would_double = self._to.mode == "append" or (is_released and self._to.mode != "merge")
        in_target = self._holdings.all_in_target() if may_have_some and would_double else []
        in_quarantine = self._holdings.all_in_quarantine()
        if not (in_target or in_quarantine):
            return None
        own = []
        if pending := self._progress.pending:  # this load will take its place, and so must have its rows
            own = [matching.chosen(source.frame, self._series.parts.read([pending["part"]]), counts_copies=True)]
        rest = replace(source, frame=matching.without(source, [*own, *in_quarantine]))
        new = repairing.without(rest, in_target, self._holdings.target, self._job.plan.repairs, key)
        return files.union([new, *own])

    def _new_and_stored(self, source: Table, entries: list[Entry]) -> tuple[Found, list[Entry]]:
        """The rows that these entries lack: those that are new, and an entry for those that were stored otherwise."""
        comparison = self._comparison(source)
        found = comparison.new_rows(source.frame, entries)
        if not (found.rows and self._may_be_stored):
            return found, []
        unknown = replace(source, frame=comparison.rows_of(found, source.frame))
        earlier = self._entries_of_stored(comparison, unknown, self._not_yet_stored(unknown))
        return (comparison.new_rows(source.frame, [*entries, *earlier]) if earlier else found), earlier

    def _entries_of_stored(self, comparison: Comparison, source: Table, new: DataFrame | None) -> list[Entry]:
        """An entry for the source's other rows."""
        if new is None:
            return []
        found = comparison.new_rows(matching.without(source, [new]), [])
        return [comparison.entry(found)] if found.rows else []
