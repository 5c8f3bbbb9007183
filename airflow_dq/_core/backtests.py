"""A table's past days, each as if it had been a batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone

from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan


@dataclass(frozen=True)
class BacktestJob:
    """Only commands run it, in their own process, so it need not travel."""

    check: CheckJob  # of the whole table, as of today
    on_day: Callable[[date], CheckJob]  # the same, with that day's clock and variables
    varying: set[str]  # the rules that differ between days
    by: str
    dating: Plan  # without rules. It computes `by`, where that is not the source's own
    delay_hours: float  # from the start of a day to its date in a history
    absent: list[str]  # the columns that the table has, and a batch would not

    def at(self, day: date) -> datetime:
        return datetime.combine(day, time(), timezone.utc) + timedelta(hours=self.delay_hours)


@dataclass(frozen=True)
class PastDay:
    day: date
    at: datetime
    plan: Plan
    measured: Measurements  # after an error, only its rows
    error: str | None = None  # why a check of the day would reach no verdict


@dataclass(frozen=True)
class Backtested:
    days: list[PastDay]  # the oldest first
    undated: int  # rows that belong to no day
    one_by_one: list[str]  # the rules that took queries of their own for each day
    is_published: bool  # whether the table is this suite's own target, and so lacks what its gate has dropped
