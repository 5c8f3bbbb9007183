"""Stores a table's past days, so that rules and watch have baselines from the first check on."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_dq._core import policy
from airflow_dq._core.backtests import PastDay
from airflow_dq._core.report import ERROR, Report
from airflow_dq.history._entries import BACKFILLED, Origin
from airflow_dq.history._schema import CHECKS
from airflow_dq.history._store import HistoryStore, columns_of


def store(history: HistoryStore, days: Sequence[PastDay], is_published: bool) -> int:
    """In place of an earlier backfill of these days. Return how many have brought something that no real check had."""
    plan, stored = days[0].plan, 0
    first, last = (datetime.combine(day.at.date(), time(), UTC) for day in (days[0], days[-1]))
    series = [CHECKS.c.suite == plan.suite, CHECKS.c.dataset == plan.dataset, CHECKS.c.verdict != ERROR]
    series += [CHECKS.c.at >= first, CHECKS.c.at < last + timedelta(days=1)]
    known = CHECKS.c.id, CHECKS.c.at, CHECKS.c.counts, CHECKS.c.profile.is_(None).label("lacks_profile")
    with history.transaction() as connection:
        connection.execute(sa.delete(CHECKS).where(*series, CHECKS.c.verdict == BACKFILLED))
        checked = {row.at.date(): row for row in connection.execute(sa.select(*known).where(*series))}
        for day in days:
            values = _columns(day, is_published)
            if not (real := checked.get(day.at.date())):
                origin = Origin(day.at.isoformat(), day.at)
                connection.execute(history.upsert_check({**asdict(origin), **values, "awaits_publish": False}))
            elif added := _lacking(real, values):
                added["private"] = None  # the two suites may differ
                connection.execute(sa.update(CHECKS).where(CHECKS.c.id == real.id).values(added))
            else:
                continue
            stored += 1
    return stored


def _columns(day: PastDay, is_published: bool) -> dict[str, Any]:
    """No gate has acted on the day, so it has no verdict, and the pages and the scorecard show no result of a rule."""
    plan, measured = day.plan, day.measured
    counts = columns_of(plan, policy.decide(plan, measured), replace(measured, profile=None))["counts"]
    if is_published:  # a rate of 0 would make an incident of the rows that each batch usually loses
        counts = {rule.name: counts[rule.name] for rule in plan.rules if rule.action != "drop"}
    report = Report(plan.suite, measured.rows, 0, BACKFILLED, [], day.at.isoformat(), "", None, plan.dataset)
    return columns_of(replace(plan, rules=[], repairs=[]), report, measured) | {"backfilled": counts or None}


def _lacking(real: Any, values: dict[str, Any]) -> dict[str, Any]:
    """What a check lacks that ran before the suite had `watch`, or before a rule was added or changed."""
    points = (values["backfilled"] or {}).items()
    found = {
        "backfilled": {name: point for name, point in points if real.counts.get(name, [None])[0] != point[0]},
        "profile": real.lacks_profile and values["profile"],
    }
    return {name: value for name, value in found.items() if value}
