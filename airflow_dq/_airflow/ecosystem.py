"""Tells the rest of Airflow what a check found: notifiers and metrics."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from logging import Logger
from typing import Any

from airflow_dq._compat import Stats
from airflow_dq._core.report import Report

Notifier = Callable[[Any], object]
Notifiers = Mapping[str, Notifier | Sequence[Notifier]]
EVENTS = ("warn", "drop", "halt", "incident")
_MOST_LINES = 20


def listed(notifiers: Notifiers | None) -> dict[str, list[Notifier]]:
    found = {event: list(n) if isinstance(n, Sequence) else [n] for event, n in (notifiers or {}).items()}
    for event, given in found.items():
        if event not in EVENTS or not all(map(callable, given)):
            raise ValueError(f"notifiers maps {', '.join(EVENTS)} to a notifier or a list of them. Correct '{event}'.")
    return found


def notify(notifiers: Mapping[str, list[Notifier]], report: Report, context: Any, log: Logger | Any) -> None:
    for event, given in notifiers.items():
        lines = report.incidents() if event == "incident" else report.causes(event)
        if not lines or (event == "drop" and report.verdict == "halt"):  # a halt drops nothing
            continue
        more = [f"and {len(lines) - _MOST_LINES:,} more"] * (len(lines) > _MOST_LINES)
        heading = f"Data quality {event} in suite {report.suite} ({context['ti'].dag_id}, {context['ti'].run_id}):"
        summary = "\n- ".join([heading, *lines[:_MOST_LINES], *more])
        for notifier in given:
            extras = {"dq_event": event, "dq_summary": summary, "dq_report": report.to_dict(records=False)}
            try:
                # A notifier renders its templates in place, and one may serve several events.
                copy.copy(notifier)({**context, **extras})
            except Exception:
                log.exception("The notifier for %s failed. The verdict is carried out all the same.", event)


def emit_metrics(report: Report) -> None:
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
