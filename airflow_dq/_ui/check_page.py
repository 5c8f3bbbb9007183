"""What the page of a run, or of one check, shows."""

import json
import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_dq._airflow import addresses
from airflow_dq._core.report import Change, Report
from airflow_dq._launch.work_files import work_files
from airflow_dq._ui import consumers, overview, questions, render
from airflow_dq._ui.access import Visitor
from airflow_dq.history import _acceptances, _approvals
from airflow_dq.history._entries import Entry
from airflow_dq.history._store import HistoryStore

_MOST_IN_FULL = 5  # each may read a file
_FOLLOWED = timedelta(minutes=10)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    entry: Entry
    report: Report  # with only the row values that the visitor may see
    why_no_values: str  # empty if the report has them
    may_edit: bool
    may_accept: bool
    request: _approvals.Request | None
    question: str
    may_answer: bool
    waivers: list[overview.ShownWaiver]
    acceptance: _acceptances.Acceptance | None
    held_by: list[Entry]  # the tables that load with this one, and that have halted
    waiting_dags: list[str]

    @property
    def is_about_to_change(self) -> bool:
        """Then the page loads itself again, so that whoever has just answered sees the rows arrive."""
        answered_at = self.request and self.request.at
        is_publishing = self.entry.awaits_publish and answered_at and datetime.now(UTC) - answered_at < _FOLLOWED
        return self.question == questions.ANSWERED or bool(is_publishing)

    @property
    def waived(self) -> list[str]:
        """The rules that would not halt if this check ran again now."""
        entry = self.entry
        return [one.waiver.rule for one in self.waivers if one.waiver.covers(entry.dataset, entry.dag_id, entry.at)]

    @property
    def in_airflow(self) -> dict[str, str]:
        entry = self.entry
        if not (entry.dag_id and entry.run_id and entry.task_id):
            return {}
        task = addresses.of_task(entry.dag_id, entry.run_id, entry.task_id, entry.map_index)
        return {"run": addresses.of_run(entry.dag_id, entry.run_id), "task": task}


def of(store: HistoryStore, visitor: Visitor, entries: list[Entry]) -> dict[str, Any]:
    entries = sorted(entries, key=lambda entry: (render.WORST_FIRST.index(entry.verdict), not entry.approval, entry.id))
    in_full = [found for entry in entries[:_MOST_IN_FULL] for found in store.entries(last=1, reports=True, id=entry.id)]
    return {"checks": [_check(store, visitor, entry) for entry in in_full], "others": entries[_MOST_IN_FULL:]}


def _check(store: HistoryStore, visitor: Visitor, entry: Entry) -> Check:
    may_edit = visitor.may_edit(entry.dag_id)
    report, why_no_values = _with_values(entry) if may_edit else _without_values(entry)
    request = next(iter(_approvals.matching(store, id=entry.approval)), None) if entry.approval else None
    accepted = _acceptances.of(store, entry.suite, entry.dataset) if entry.acceptance else []
    held_by = _held_by(store, entry)
    waiting = consumers.waiting_dags(entry) if held_by or entry.verdict == "halt" else []
    return Check(
        entry=entry,
        report=report,
        why_no_values=why_no_values,
        may_edit=may_edit,
        may_accept=visitor.may_edit_all(store.dag_ids(suite=entry.suite, dataset=entry.dataset)),
        request=request,
        question=questions.state(request) if request else questions.CLOSED,
        may_answer=bool(request and visitor.may_answer(request.dag_id)),
        waivers=overview.waivers_in_force(store, visitor, [entry.dag_id], [(entry.suite, entry.dataset)]),
        acceptance=next((one for one in accepted if one.id == entry.acceptance), None),
        held_by=held_by,
        waiting_dags=list(filter(visitor.may_see, waiting)),
    )


def _held_by(store: HistoryStore, entry: Entry) -> list[Entry]:
    if not (entry.awaits_publish and entry.task_id):
        return []
    of_task = {name: getattr(entry, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
    return store.entries(last=_MOST_IN_FULL, verdict="halt", **of_task)


def _without_values(entry: Entry) -> tuple[Report, str]:
    changes = [Change(one.column, one.measure, message=f"{one.label} changed") for one in entry.report.changes]
    return replace(entry.report, changes=changes), "To see row values, you need the permission to edit the DAG."


def _with_values(entry: Entry) -> tuple[Report, str]:
    """The history has no records or segments. They are in the full report, for as long as that is kept."""
    report = entry.report
    if not entry.report_path:
        return report, "This check kept no full report, so it has no example rows."
    try:
        content = work_files(entry.report_path).read(entry.report_path)
        full = Report.from_dict(json.loads(content)) if content else None
    except Exception:  # a store's client raises errors of its own, and the rest of the page is still of use
        _log.exception("The full report %s cannot be read", entry.report_path)
        return report, f"The API server cannot read the full report, {entry.report_path}. Its log has the cause."
    if full is None or full.plan != report.plan:
        return report, f"The full report has expired, or the API server does not see it: {entry.report_path}."
    rules = [
        replace(rule, records=whole.records, groups=whole.groups, segments=whole.segments)
        for rule, whole in zip(report.rules, full.rules, strict=True)
    ]
    return replace(report, rules=rules), ""
