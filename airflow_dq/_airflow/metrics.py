"""Sends a check's numbers to Airflow's metrics."""

import re

from airflow_dq._compat import Stats
from airflow_dq._core.report import Report


def emit(report: Report) -> None:
    """The names stand in the metric, for StatsD, and in its tags, for the backends that have those."""
    suite, tags = _metric_part(report.suite), {"suite": report.suite, "dataset": report.dataset or report.suite}
    Stats.incr(f"dq.verdict.{suite}.{report.verdict}", tags=tags)
    totals = {"rows": report.rows, "rows_dropped": report.rows_dropped, "incidents": len(report.incidents())}
    if report.watch:
        totals["changes"] = len(report.changes)
    for name, value in totals.items():
        Stats.gauge(f"dq.{name}.{suite}", value, tags=tags)
    for rule in report.rules:
        Stats.gauge(
            f"dq.violations.{suite}.{_metric_part(rule.name)}", rule.violations, tags={**tags, "rule": rule.name}
        )


def _metric_part(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
