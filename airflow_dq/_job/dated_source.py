"""A table that holds many days, from which a backtest takes all of them or one."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, timezone

from pyspark.sql import DataFrame

from airflow_dq._core import plan, sql
from airflow_dq._core.backtests import BacktestJob
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._engine import backends, diagnosis
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.days import dating
from airflow_dq._engine.days.dating import DAY
from airflow_dq._job import caching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import catalog_entries, sources
from airflow_dq._storage.write import writer


@dataclass(frozen=True)
class DatedSource:
    source: Table
    whole: DataFrame  # the columns that a batch has, and DAY
    chosen: DataFrame  # those of its days that are judged
    by: str  # as the source spells it
    rows: dict[int, int]  # of each day before today, which is not complete yet
    undated: int
    is_published: bool  # as in `Backtested`

    @contextmanager
    def on(self, days: Collection[int], columns: set[str] | None, caches: bool) -> Iterator[DatedSource]:
        """Only these days. A cached copy has values only in `columns`."""
        frame = self.whole.where(f"{DAY} BETWEEN {min(days)} AND {max(days)}")
        if not caches:
            yield replace(self, chosen=frame)
            return
        # Sorted, so that a query for one day skips the blocks of the others.
        frame = caching.narrowed(frame, columns and columns | {DAY}).sortWithinPartitions(DAY).persist()
        try:
            yield replace(self, chosen=frame)
        finally:
            frame.unpersist()

    def all_days(self) -> Table:
        """Rules see the columns of a batch. The frame that they are bound to has DAY too."""
        table = self._table(self.chosen)
        table.with_helpers = self.chosen
        return table

    def one_day(self, day: int) -> Table:
        return self._table(self.chosen.where(f"{DAY} = {day}"))

    def before(self, day: int) -> Table:
        return self._table(self.whole.where(f"{DAY} < {day}"))

    def _table(self, frame: DataFrame) -> Table:
        table = self.source.with_same_rows(frame.drop(DAY))
        table.expected_rows = None
        return table


def read(env: SparkEnvironment, job: BacktestJob) -> DatedSource:
    source = sources.read(env, job.check.source)
    is_published = _is_own_target(env, job.check, source)
    bound = bind(replace(job.dating, repairs=[]) if is_published else job.dating, source, {})
    try:
        by = bound.data.value(job.by)
        if by.is_private:
            raise InvalidRule(f"{by.name} is private, and the result would show its days. Name another column.")
        day = f"{dating.day_of(by)} AS {DAY}"
    except InvalidRule as cause:
        raise SuiteError(f"--by: {cause}") from None
    with diagnosis.naming_sql_that_throws(bound):
        found = backends.aggregate(bound.data.frame.selectExpr(day), [DAY], ["count(*)"]).collect()
    counts = {row[0]: row[1] for row in found}
    source.require_all_rows(sum(counts.values()))
    undated = counts.pop(None, 0)
    # The year 1 stands for "unknown" in many tables, and has no day before it.
    first, today = dating.number_of(date(2, 1, 1)), dating.number_of(datetime.now(timezone.utc).date())
    rows = {number: count for number, count in sorted(counts.items()) if first <= number < today}
    if not rows:
        raise SuiteError(
            f"--by: no row has a date before today in {by.name}. If its dates are text such as 01.03.2026, "
            "give the source the option dateFormat."
        )
    marks = set(source.frame.columns) - set(sources.without_marks(source.frame).columns)
    absent = [*job.absent, *marks.difference(*(rule.mentioned_names for rule in job.check.plan.rules))]
    kept = [value for value in bound.data.originals if not plan.is_among(value.name, absent)]
    frame = bound.data.frame.selectExpr(*(f"{value.sql} AS {sql.name(value.name)}" for value in kept), day)
    return DatedSource(source, frame, frame, by.name, rows, undated, is_published)


def _is_own_target(env: SparkEnvironment, check: CheckJob, source: Table) -> bool:
    """By the rows' marks, or by the ledger. It writes nothing, so it takes no lock."""
    suite, frame = check.plan.suite, source.frame
    if len(sources.without_marks(frame).columns) < len(frame.columns):
        return bool(frame.where(f"_dq_suite = {sql.text(suite)}").selectExpr("1").head())
    folder = check.source.address if check.source.kind == "path" else catalog_entries.folder_of(env, check.source)
    loads = writer.visible_loads(env, folder) if folder else None
    return loads is not None and loads.has_loads_of(suite, check.plan.dataset)
