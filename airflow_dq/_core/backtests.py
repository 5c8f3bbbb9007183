"""A table's past days, each as if it had been a batch."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.plan import Plan
from airflow_dq._core.profile import BatchProfile


@dataclass(frozen=True)
class BackfillJob:
    plan: Plan  # without its rules
    source: ResolvedLocation
    by: str
    days: int
    delay_hours: float  # from the start of a day to the time of its check
    absent: list[str] = field(default_factory=list)  # the columns that the table has, and a batch would not

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [self.source]


@dataclass(frozen=True)
class PastDay:
    at: datetime
    rows: int
    profile: BatchProfile


@dataclass(frozen=True)
class Backfilled:
    days: list[PastDay]  # the oldest first
    undated: int  # rows that belong to no day
