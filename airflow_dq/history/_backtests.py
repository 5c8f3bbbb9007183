"""Judges past days in their order, each against those before it, as a history would. It stores nothing."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from airflow_dq._core import policy
from airflow_dq._core.backtests import PastDay
from airflow_dq._core.report import ERROR, Report, Trend
from airflow_dq.history import _comparison
from airflow_dq.history._baselines import RECENT, Earlier
from airflow_dq.history._forecasts import Reading
from airflow_dq.history._store import columns_of
from airflow_dq.history._watch.changes import Profiled

LEAD_IN = 35  # days before the first one that is shown, so that it has baselines and a weekly pattern


class _Past:
    """The `Past` in memory."""

    def __init__(self) -> None:
        self._checks: list[Earlier] = []
        self._profiles: list[Profiled] = []

    def add(self, day: PastDay, report: Report) -> None:
        stored = columns_of(day.plan, report, replace(day.measured, profile=None))
        self._checks.append(Earlier(day.at, report.rows, None, stored["counts"], stored["group_rows"]))
        if day.measured.profile:
            self._profiles.append(Profiled(day.at, day.measured.profile))

    def checks(self) -> list[Earlier]:
        return self._checks[-RECENT:]

    def volumes(self) -> list[Reading]:
        return [Reading(check.at, check.rows, 1) for check in self.checks()]

    def profiles(self) -> list[Profiled]:
        return self._profiles[-RECENT:]


def reports(days: Sequence[PastDay], since: date) -> dict[date, Report]:
    """Those from `since` on."""
    past, found = _Past(), {}
    for day in days:
        plan, measured = day.plan, day.measured
        if day.error:
            report = Report(plan.suite, measured.rows, 0, ERROR, [], plan.now.isoformat(), "", day.error)
        else:
            is_compared = day.day >= since or plan.halts_on_incident
            report = policy.decide(plan, measured, _trends(past, day) if is_compared else None)
        if report.verdict not in ("halt", ERROR):
            past.add(day, report)
        if day.day >= since:
            found[day.day] = report
    return found


def _trends(past: _Past, day: PastDay) -> policy.Trends:
    """A rate of 0 is never too high, and no one sees its baseline here. That spares most rules their forecast."""
    counts = day.measured.rules
    calm = {
        rule.name: Trend(False, None, "")
        for rule in day.plan.rules
        if counts[rule.name].evaluated and not (counts[rule.name].violations or rule.judges_table or rule.per)
    }
    found = _comparison.against(past, day.plan, day.measured, day.at, without=calm)
    return replace(found, rules=found.rules | calm)
