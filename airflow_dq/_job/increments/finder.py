"""What the three kinds of incremental source share: reruns, backfills, and rows that the target had before."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import asdict, replace
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.slices import Increment, Slice
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.identity import place_of
from airflow_dq._job.increments.comparing import Comparison, Found
from airflow_dq._job.increments.series import Entry, Series
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources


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
        if batch := self._series.batch_of(self._series.run_key(self._to, self._place)):
            entries = self._series.entries()
            if own := next((entry for entry in entries if entry.batch == batch), None):
                return replace(self._rerun(own, entries), batch=batch)
        if run and run.is_backfill and run.at.timestamp() < self._progress.at:
            return self._nothing  # its rules would judge today's rows by the clock of a past day
        return self._new()

    @abstractmethod
    def _new(self) -> Increment: ...

    @abstractmethod
    def _rerun(self, own: Entry, entries: list[Entry]) -> Increment: ...

    def _open(self, chosen: Slice | None = None) -> Table:
        self.source = sources.read_for_gate(self._env, replace(self._job.source, slice=chosen or Slice(is_open=True)))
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

    def _not_yet_stored(
        self, source: Table, by: list[str] | None = None, is_released: bool = False
    ) -> DataFrame | None:
        """For the first load: the rows that neither the target nor the quarantine has. None if they hold nothing.

        They may have some from another gate of this dataset, from before the ledger, or from before a drop.
        """
        if self._progress.generation:
            return None
        loads, plan = self._holdings.loads, self._job.plan
        may_have_some = loads.state.inherited_at or loads.get(loads.key("batches", plan.suite, plan.dataset))
        would_double = self._to.mode == "append" or (is_released and self._to.mode != "merge")
        stored = self._holdings.all_in_target() if may_have_some and would_double else []
        stored += self._holdings.all_in_quarantine()
        pending = self._progress.pending
        if pending:  # this load will take its place, and so must have its rows
            pending_rows = self._series.parts.read([pending["part"]])
            own = matching.chosen(source.frame, pending_rows, counts_copies=True)
            rest = replace(source, frame=matching.without(source, [own]))
            return matching.without(rest, stored, by or ()).union(own) if stored else None
        return matching.without(source, stored, by or ()) if stored else None

    def _entries_of_stored(self, comparison: Comparison, source: Table, new: DataFrame | None) -> list[Entry]:
        """An entry for the source's other rows."""
        if new is None:
            return []
        found = comparison.new_rows(matching.without(source, [new]), [])
        return [comparison.entry(found)] if found.rows else []
