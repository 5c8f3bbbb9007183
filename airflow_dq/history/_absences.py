"""Detectors for rows that a rule usually sees and no longer does. No violation shows that they are missing."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple

from airflow_dq._core import messages
from airflow_dq._core.measurements import GroupRows
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.report import Group, Trend
from airflow_dq.history import _calendar, _shares, _wording
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW
from airflow_dq.history._shares import Share


class Grouped(NamedTuple):
    at: datetime
    rows: int
    groups: GroupRows
    is_accepted: bool


class Gone(NamedTuple):
    usual_rows: float
    key: dict[str, Any] | None


def of_filter(past: Sequence[Share], now: Share, sigmas: float) -> str | None:
    """The shares are those of the rows that the filter matches."""
    usual = _shares.jump(past, now, sigmas, 0) if len(past) >= LEAST_RUNS else None
    return f"The filter matches no rows, and usually {_wording.share(usual)} of them" if usual else None


def groups(past: Sequence[Grouped], at: datetime, rows: int, now: GroupRows, sigmas: float) -> list[Gone]:
    """The groups that every comparable check had and this one lacks, the largest first."""
    if len(past) < LEAST_RUNS or not rows:
        return []
    peers = _peers(past, at)
    accepted = [check for check in past if check.is_accepted][-1:]
    regular = set.intersection(*(set(check.groups.rows) for check in [*peers, *accepted]))
    is_fixed = all(len(check.groups.rows) == len(regular) for check in peers)
    scale = min(1, rows / median(check.rows for check in peers))
    # Chance alone leaves out a group of n expected rows once in e^n checks.
    least = 0 if is_fixed and scale > 0.5 else sigmas**2 / 2 + len(regular).bit_length()
    usual = {group: median(check.groups.rows[group] for check in peers) for group in regular - now.rows.keys()}
    gone = [Gone(count, peers[-1].groups.keys.get(group)) for group, count in usual.items() if count * scale > least]
    if len(gone) <= _usual_turnover(past, least):
        return []
    return sorted(gone, key=lambda one: (-one.usual_rows, str(one.key)))


def _peers(past: Sequence[Grouped], at: datetime) -> Sequence[Grouped]:
    """The checks at this hour of this weekday, at this hour or on this weekday, as soon as there are enough."""
    for slot, _ in (_calendar.HOUR_OF_WEEK, _calendar.HOUR, _calendar.WEEKDAY):
        alike = [check for check in past if slot(check.at) == slot(at)]
        if len({check.at.date() for check in alike}) >= 3:
            return alike[-WINDOW:]
    return past[-WINDOW:]


def _usual_turnover(past: Sequence[Grouped], least: float) -> int:
    """How many groups usually leave for good in one check, as the oldest day does in a table of the last 30."""
    recent, leavers = past[-WINDOW:], []
    later: set[str] = set()
    for after, before in pairwise(reversed(recent)):
        later |= after.groups.rows.keys()
        leavers.append(sum(rows > least and group not in later for group, rows in before.groups.rows.items()))
    return sorted(leavers)[-2]


def with_groups(trend: Trend, rule: RulePlan, gone: list[Gone]) -> Trend:
    """It names none of them, because their keys are row values."""
    verb = "has" if len(gone) == 1 else "have"
    message = f"{messages.amount(len(gone), 'group')} by {', '.join(rule.per)} that usually {verb} rows {verb} none"
    return Trend(True, trend.baseline, f"{trend.message}. {message}" if trend.incident else message)


def listed(rule: RulePlan, gone: list[Gone], plan: Plan) -> list[Group]:
    """Those whose keys the history has."""
    return [
        Group(messages.for_group(key, f"it has no rows, and usually {rows:,.0f}"), key, 0, 0, rule.on_incident)
        for rows, key in gone[: plan.max_records]
        if key
    ]
