"""One report for several tables that load as one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from airflow_dq._core import policy
from airflow_dq._core.report import Report


def report_of(name: str, reports: Mapping[str, Report]) -> Report:
    """Its rules are named `table.rule`, and the worst verdict stands."""
    verdict = policy.worst(report.verdict for report in reports.values())
    escalations = [
        f"{table}: {one.escalation}" for table, one in reports.items() if one.escalation and one.verdict == verdict
    ]
    volumes = [
        replace(one.volume, message=f"{table}: {one.volume.message}")
        for table, one in reports.items()
        if one.volume and one.volume.incident
    ]
    watches = [
        replace(one.watch, message=f"{table}: {one.watch.message}") for table, one in reports.items() if one.watch
    ]
    return Report(
        suite=name,
        rows=sum(report.rows for report in reports.values()),
        rows_dropped=sum(report.rows_dropped for report in reports.values()),
        verdict=verdict,
        rules=[replace(rule, name=f"{table}.{rule.name}") for table, one in reports.items() for rule in one.rules],
        now=next(iter(reports.values())).now,
        plan="",
        escalation="; ".join(escalations) or None,
        volume=replace(volumes[0], message=". ".join(one.message for one in volumes)) if volumes else None,
        watch=max(watches, key=lambda watch: policy.SEVERITY.index(watch.outcome), default=None),
        changes=[
            replace(change, column=f"{table}.{change.column}")
            for table, one in reports.items()
            for change in one.changes
        ],
        repairs=[
            replace(repair, column=f"{table}.{repair.column}")
            for table, one in reports.items()
            for repair in one.repairs
        ],
        warnings=[f"{table}: {warning}" for table, one in reports.items() for warning in one.warnings],
    )
