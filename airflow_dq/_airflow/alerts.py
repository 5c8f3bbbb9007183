"""Tells people what a check found, through Airflow's notifiers."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from airflow_dq._airflow import addresses, reports
from airflow_dq._core.report import ERROR, Report

Notifier = Callable[[Any], object]
_Some = Notifier | Sequence[Notifier]
Notifiers = Mapping[str, _Some | Mapping[str, _Some]]
ByOwner = dict[str, list[Notifier]]
EVENTS = ("warn", "drop", "halt", "incident", ERROR)
_OTHERS = "*"
_MOST_LINES = 20
_log = logging.getLogger("airflow.task")


class _Cause(NamedTuple):
    owner: str | None
    text: str


def listed(notifiers: Notifiers | None) -> dict[str, ByOwner]:
    found: dict[str, ByOwner] = {}
    for event, given in (notifiers or {}).items():
        routes = given if isinstance(given, Mapping) else {_OTHERS: given}
        found[event] = {owner: list(some) if isinstance(some, Sequence) else [some] for owner, some in routes.items()}
        if event not in EVENTS or not all(callable(one) for some in found[event].values() for one in some):
            raise ValueError(
                f"notifiers maps {', '.join(EVENTS)} to a notifier, a list of them, or a dict of those by owner. "
                f"Correct '{event}'."
            )
    return found


def notify(notifiers: Mapping[str, ByOwner], report: Report, context: Any, remark: str = "") -> None:
    """Each owner's notifiers hear of that owner's rules. `remark` ends the alerts of a halt."""
    for event, routes in notifiers.items():
        causes = _causes(report, event)
        for owner, given in routes.items():
            own = [cause for cause in causes if (cause.owner if cause.owner in routes else _OTHERS) == owner]
            if own:
                _send(given, _extras(report, event, own, context["ti"], remark if event == "halt" else ""), context)


def notify_of_error(report: Report, context: Any) -> None:
    """The branch after a failed check never runs, so the check sends that branch's alerts."""
    for branch in reports.followers(context["task"], "_sends_alerts"):
        notify(branch.notifiers, report, context)


def _causes(report: Report, event: str) -> list[_Cause]:
    if (event == ERROR) != (report.verdict == ERROR) or (event, report.verdict) == ("drop", "halt"):
        return []  # a halt drops nothing
    if event == ERROR:
        owners = dict.fromkeys([None, *(rule.owner for rule in report.rules)])
        return [_Cause(owner, str(report.escalation)) for owner in owners]

    def about(part: Report) -> list[str]:
        return part.incidents() if event == "incident" else part.causes(event)

    rules_alone = replace(report, escalation=None, volume=None, watch=None, changes=[], repairs=[])
    causes = [
        _Cause(rule.owner, f"{sentence}. {' '.join(rule.description.split())}" if rule.description else sentence)
        for rule in report.rules
        if not rule.waiver
        for sentence in about(replace(rules_alone, rules=[rule]))
    ]
    return causes + [_Cause(None, sentence) for sentence in about(replace(report, rules=[]))]


def sentences(report: Report, event: str) -> list[str]:
    return [cause.text for cause in _causes(report, event)]


def run_url(ti: Any) -> str:
    """An alert is read outside Airflow, so it needs a host. This default is that of Airflow's own links."""
    return (addresses.base_url() or "http://localhost:8080") + addresses.of_run_tab(ti.dag_id, ti.run_id)


def _extras(report: Report, event: str, causes: list[_Cause], ti: Any, remark: str) -> dict[str, Any]:
    lines = list(dict.fromkeys(cause.text for cause in causes))
    more = [f"and {len(lines) - _MOST_LINES:,} more"] * (len(lines) > _MOST_LINES)
    heading = f"Data quality {event} in suite {report.suite} ({ti.dag_id}, {ti.run_id}): {run_url(ti)}"
    return {
        "dq_event": event,
        "dq_summary": "\n- ".join([heading, *lines[:_MOST_LINES], *more]) + (remark and f"\n{remark}"),
        "dq_url": run_url(ti),
        "dq_owners": sorted({cause.owner for cause in causes if cause.owner}),
        "dq_report": report.to_dict(records=False),
    }


def _send(notifiers: list[Notifier], extras: dict[str, Any], context: Any) -> None:
    for notifier in notifiers:
        try:
            # A notifier renders its templates in place, and one may serve several events.
            copy.copy(notifier)({**context, **extras})
        except Exception:
            _log.exception("The notifier for %s failed. The verdict is carried out all the same.", extras["dq_event"])
