"""Stores a table's past days, which no check has seen."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, time, timedelta

import sqlalchemy as sa

from airflow_dq._core.backtests import PastDay
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._core.report import ERROR, Report
from airflow_dq.history._entries import BACKFILLED, Origin
from airflow_dq.history._schema import CHECKS
from airflow_dq.history._store import HistoryStore, columns_of


def store(history: HistoryStore, plan: Plan, days: Sequence[PastDay]) -> int:
    """Store the days, in place of an earlier backfill of them. Return how many no real check had profiled."""
    series = [CHECKS.c.suite == plan.suite, CHECKS.c.dataset == plan.dataset]
    first, last = (datetime.combine(day.at.date(), time(), UTC) for day in (days[0], days[-1]))
    series += [CHECKS.c.at >= first, CHECKS.c.at < last + timedelta(days=1), CHECKS.c.verdict != ERROR]
    with history.transaction() as connection:
        connection.execute(sa.delete(CHECKS).where(*series, CHECKS.c.verdict == BACKFILLED))
        found = connection.execute(sa.select(CHECKS.c.at, CHECKS.c.id, CHECKS.c.profile.is_(None)).where(*series))
        checked = {at.date(): number if lacks_profile else None for at, number, lacks_profile in found.all()}
        for day in days:
            if day.at.date() not in checked:
                report = Report(plan.suite, day.rows, 0, BACKFILLED, [], day.at.isoformat(), "", None, plan.dataset)
                values = columns_of(plan, report, Measurements(day.rows, 0, {}, profile=day.profile))
                origin = Origin(day.at.isoformat(), day.at)
                connection.execute(history.upsert_check({**asdict(origin), **values, "awaits_publish": False}))
            elif number := checked[day.at.date()]:  # it was checked before the suite had `watch`
                values = {"profile": day.profile.to_dict(), "private": None}  # the two suites may differ
                connection.execute(sa.update(CHECKS).where(CHECKS.c.id == number).values(values))
    return sum(checked.get(day.at.date(), 0) is not None for day in days)
