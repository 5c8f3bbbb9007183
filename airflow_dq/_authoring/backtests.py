"""What a backtest found: each day's verdict, what differs from an older suite's, and which limit would hold."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from fractions import Fraction
from typing import Any, NamedTuple

from airflow_dq._core import policy
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.messages import amount, percent
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.report import ERROR, Report, RuleResult


class Halt(NamedTuple):
    """A rule, or a limit of the suite, that halts on some days."""

    rule: str
    days: int
    worst_period: str
    worst_share: float | None  # a whole-table rule has none
    message: str


@dataclass(frozen=True)
class Backtest:
    plan: Plan
    reports: Mapping[date, Report]
    before: Mapping[date, Report] | None  # by the older suite. It lacks a day on which that suite read no rows
    measured: Mapping[date, Measurements]

    @property
    def shown(self) -> dict[date, Report]:
        """Beside an older suite, only the days that differ."""
        if self.before is None:
            return dict(self.reports)
        return {day: report for day, report in self.reports.items() if _gist(report) != _gist(self.before.get(day))}

    def new(self, verdict: str) -> list[date]:
        """The days that have this verdict, and had another before."""
        earlier = {day for day, report in (self.before or {}).items() if report.verdict == verdict}
        return [day for day, report in self.reports.items() if report.verdict == verdict and day not in earlier]

    @property
    def days_without_rows(self) -> list[date]:
        between = range(min(self.reports).toordinal(), max(self.reports).toordinal())
        return [day for day in map(date.fromordinal, between) if day not in self.reports]

    def reasons(self, day: date) -> list[str]:
        """What lies behind a day's verdict. Beside an older suite, only what has changed."""
        now = _reasons(self.reports[day])
        if self.before is None:
            return [f"{name}: {text}" for name, text in now.items()]
        then = _reasons(self.before.get(day))
        return [
            f"{name}: {now.get(name, 'nothing')}, was {then.get(name, 'nothing')}"
            for name in now | then
            if now.get(name) != then.get(name)
        ]

    def halts(self) -> Iterator[Halt]:
        """Those that halt on a day that is shown. The worst day is the worst of all."""
        judged = {day: report for day, report in self.reports.items() if report.verdict != ERROR}
        shown = self.shown
        for position, rule in enumerate(self.plan.rules):
            results = {day: report.rules[position] for day, report in judged.items()}
            halting = [day for day, result in results.items() if result.outcome == "halt"]
            if any(day in shown for day in halting):
                yield self._of_table(rule, results, halting) if rule.judges_table else self._of_rows(rule, halting)
        limit = self.plan.max_dropped
        shares = {day: Fraction(report.rows_dropped, report.rows) for day, report in judged.items()}
        halting = [day for day, share in shares.items() if limit is not None and share > limit]
        if any(day in shown for day in halting):
            worst = max(halting, key=shares.__getitem__)
            found = f"{_share(judged[worst].rows_dropped, judged[worst].rows)} dropped"
            yield _halt("max_dropped", halting, worst, found + _way_on("max_dropped", shares[worst]), shares[worst])

    def _of_rows(self, rule: RulePlan, halting: list[date]) -> Halt:
        def worst_counts(day: date) -> tuple[int, int]:
            found = self.measured[day].rules[rule.name]
            sizes = found.groups.violating if found.groups else [found]
            pairs = [(one.violations, max(one.evaluated, 1)) for one in sizes]
            return max(pairs, key=lambda pair: Fraction(*pair), default=(0, 1))

        counts = {day: worst_counts(day) for day in halting}
        worst = max(halting, key=lambda day: Fraction(*counts[day]))
        share, found = Fraction(*counts[worst]), _share(*counts[worst]) + " in its worst group" * bool(rule.per)
        if any(policy.outcome(rule, self.measured[day].rules[rule.name]) != "halt" for day in halting):
            return _halt(rule.name, halting, worst, f"{found}. It has on_incident: halt", share)
        limit = f"{'action: warn and ' * (rule.action == 'halt')}halt_above"
        return _halt(rule.name, halting, worst, found + _way_on(limit, share), share)

    def _of_table(self, rule: RulePlan, results: Mapping[date, RuleResult], halting: list[date]) -> Halt:
        numbers = {day: one.observed for day, one in results.items() if isinstance(one.observed, int | float)}
        worst, span = halting[-1], ""
        if numbers.keys() & set(halting):
            usual = sorted(numbers.values())[len(numbers) // 2]
            worst = max(numbers.keys() & set(halting), key=lambda day: (abs(numbers[day] - usual), day))
            span = f". All days lie between {min(numbers.values()):,.10g} and {max(numbers.values()):,.10g}"
        return _halt(rule.name, halting, worst, results[worst]._cause + span, None)

    def to_dict(self) -> dict[str, Any]:
        periods = []
        for day, report in self.shown.items():
            periods.append({"period": day.isoformat(), **_period(report)})
            if self.before is not None:
                periods[-1]["before"] = _period(self.before[day]) if day in self.before else None
        return {"periods": periods, "halts": [halt._asdict() for halt in self.halts()]}


def _period(report: Report) -> dict[str, Any]:
    keys = ("name", "outcome", "evaluated", "violations", "observed", "incident", "message")
    of_repairs = ("column", "outcome", "rows_changed", "failed_casts", "incident", "message")
    return {
        "verdict": report.verdict,
        "rows": report.rows,
        "rows_dropped": report.rows_dropped,
        "rules": [{key: getattr(rule, key) for key in keys} for rule in report.rules],
        "repairs": [{key: getattr(repair, key) for key in of_repairs} for repair in report.repairs],
        "incidents": report.incidents(),
        "escalation": report.escalation,
    }


def _gist(report: Report | None) -> object:
    return report and (report.verdict, report.rows, report.rows_dropped, _reasons(report))


def _reasons(report: Report | None) -> dict[str, str]:
    """A few words for each rule that did not pass, each repair that changed rows, and any other cause."""
    if report is None:
        return {}
    found = {}
    for rule in report.rules:
        if rule.outcome != "pass" or rule.incident:
            counted = "" if rule.whole_table else f" {rule.violations:,} ({percent(rule.violations, rule.evaluated)})"
            found[rule.name] = f"{rule.outcome}{counted}{' incident' * rule.incident}"
    for repair in report.repairs:
        if repair.rows_changed or repair.failed_casts:
            failed = f", {amount(repair.failed_casts, 'failed cast')}" * bool(repair.failed_casts)
            found[repair.name] = f"{repair.rows_changed:,} changed{failed}{' incident' * repair.incident}"
    if report.volume and report.volume.incident:
        found["row count"] = "incident"
    if report.changes:
        found["watch"] = ", ".join(dict.fromkeys(change.label for change in report.changes))
    elif report.escalation and not (report.volume and report.escalation.startswith(report.volume.message)):
        found["no verdict" if report.verdict == ERROR else "the suite"] = report.escalation
    return found


def _halt(name: str, halting: list[date], worst: date, found: str, share: Fraction | None) -> Halt:
    message = f"{name} halts {amount(len(halting), 'day')}. The worst is {worst}: {found}"
    return Halt(name, len(halting), worst.isoformat(), None if share is None else float(share), message)


def _way_on(limit: str, share: Fraction) -> str:
    """With a percentage of two digits that is not below the share."""
    step = Fraction(10) ** (math.floor(math.log10(share * 100)) - 1)
    rounded = math.ceil(share * 100 / step) * step
    written = f"{float(rounded):.15f}".rstrip("0").rstrip(".")
    return f". With {limit}: {written}%, it would halt none" if rounded < 100 else ""


def _share(part: int, rows: int) -> str:
    return f"{part:,} of {amount(rows, 'row')} ({percent(part, rows)})"
