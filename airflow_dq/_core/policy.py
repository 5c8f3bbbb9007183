"""Turns counts into outcomes and a verdict. Shares are fractions, so nothing is rounded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from airflow_dq._core.messages import percent
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.report import Report, Trend

SEVERITY = ("pass", "warn", "drop", "halt")


def outcome(rule: RulePlan, evaluated: int, violations: int) -> str:
    if rule.judges_table:
        return rule.action if violations else "pass"
    if rule.halt_above is not None and violations > rule.halt_above * evaluated:
        return "halt"
    return "pass" if evaluated - violations >= rule.coverage * evaluated else rule.action


def drops_every_violation(rule: RulePlan) -> bool:
    """Whether the outcome is known to be drop as soon as one row violates the rule."""
    return rule.action == "drop" and rule.coverage == 1 and rule.halt_above is None


def verdict(plan: Plan, outcomes: Iterable[str], rows: int, rows_dropped: int) -> tuple[str, str | None]:
    """Return the verdict, and the reason if the suite's own limits made it worse than every outcome."""
    worst = max(outcomes, key=SEVERITY.index)
    if rows == 0 and SEVERITY.index(plan.on_empty) > SEVERITY.index(worst):
        return plan.on_empty, f"the source has no rows (on_empty: {plan.on_empty})"
    if worst != "halt" and plan.max_dropped is not None and rows_dropped > plan.max_dropped * rows:
        return "halt", (
            f"{rows_dropped:,} of {rows:,} rows ({percent(rows_dropped, rows)}) would be dropped, "
            f"more than max_dropped ({percent(*plan.max_dropped.as_integer_ratio())})"
        )
    return worst, None


def combined(earlier: Report, later: Report) -> Report:
    """Two reports as one, as for the micro-batches of a run: counts add up, and the worse outcome stands."""
    rules = {rule.name: rule for rule in earlier.rules}
    for rule in later.rules:
        if before := rules.get(rule.name):
            worse = max(rule, before, key=lambda result: SEVERITY.index(result.outcome))
            evaluated, violations = before.evaluated + rule.evaluated, before.violations + rule.violations
            rule = replace(worse, evaluated=evaluated, violations=violations)
        rules[rule.name] = rule
    return replace(
        max(later, earlier, key=lambda report: SEVERITY.index(report.verdict)),
        rows=earlier.rows + later.rows,
        rows_dropped=earlier.rows_dropped + later.rows_dropped,
        rules=list(rules.values()),
    )


def with_incidents(plan: Plan, report: Report, trends: Mapping[str, Trend], volume: Trend) -> Report:
    """An incident raises an outcome, or the verdict, to `on_incident`. Whether a rule passed stays."""
    consequences = {rule.name: rule.on_incident for rule in plan.rules}
    rules = []
    for rule in report.rules:
        trend = trends[rule.name]
        raised = max(rule.outcome, consequences[rule.name] if trend.incident else "pass", key=SEVERITY.index)
        judged = replace(rule, incident=trend.incident, baseline=trend.baseline, incident_message=trend.message)
        rules.append(replace(judged, outcome=raised))
    worst, escalation = verdict(plan, (rule.outcome for rule in rules), report.rows, report.rows_dropped)
    if volume.incident and SEVERITY.index(plan.on_incident) > SEVERITY.index(worst):
        worst, escalation = plan.on_incident, f"{volume.message} (on_incident: {plan.on_incident})"
    return replace(report, rules=rules, verdict=worst, escalation=escalation, volume=volume)
