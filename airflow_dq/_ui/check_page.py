"""What the page of a run, or of one check, shows."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from airflow_dq._airflow import addresses, lifetimes
from airflow_dq._core.report import Change, Report, RuleResult
from airflow_dq._ui import consumers, questions, runs, tables
from airflow_dq._ui.access import Visitor
from airflow_dq.history import _acceptances, _approvals, _events, _facts, _states
from airflow_dq.history._entries import Entry
from airflow_dq.history._events import Event
from airflow_dq.history._store import HistoryStore

_MOST_IN_FULL = 5  # each may read a file
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    entry: Entry
    state: str  # its own
    table: _states.Table
    report: Report  # with only the row values that the visitor may see
    why_no_values: str  # empty if the report has them
    events: list[Event]
    holdings: list[_events.Holding]
    source_read_by: Entry | None  # a later check that found other rows in the same place
    held_by: list[Entry]  # the tables that load with this one, and that have halted
    waiting_dags: list[str]
    request: _approvals.Request | None
    question: str
    waivers: list[tables.ShownWaiver]
    acceptance: _acceptances.Acceptance | None
    offer: _acceptances.Offer | None
    may_edit: bool
    may_accept: bool
    may_answer: bool
    scope_of_waiver: str | None

    @property
    def publishes(self) -> list[Event]:
        """Of its last try."""
        return [one for one in _events.since_last_check(self.events) if one.kind == _events.PUBLISHED]

    @property
    def failures(self) -> list[Event]:
        return _events.open_failures(_events.since_last_check(self.events))

    @property
    def is_overtaken(self) -> bool:
        return self.entry.is_undone and _states.is_overtaken(self.entry, self.table.last_load)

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


def of(store: HistoryStore, visitor: Visitor, entries: list[Entry], progress: runs.Progress) -> dict[str, Any]:
    now = datetime.now(UTC)
    states = {entry.id: _states.of_check(entry, [], now) for entry in entries}
    entries = sorted(entries, key=lambda entry: (_states.STATES.index(states[entry.id]), not entry.approval, entry.id))
    checks = [check for entry in entries[:_MOST_IN_FULL] if (check := _check(store, visitor, entry))]
    seen = [entries, progress, [(check.state, check.question, check.events) for check in checks]]
    return {
        "checks": checks,
        "others": [(entry, states[entry.id]) for entry in entries[_MOST_IN_FULL:]],
        "progress": progress,
        # While there is a stamp, the page's script asks again, and reloads once that differs.
        "stamp": hashlib.sha256(repr(seen).encode()).hexdigest() if progress.is_running else "",
    }


def _check(store: HistoryStore, visitor: Visitor, listed: Entry) -> Check | None:
    table, entry = tables.one(store, visitor, listed.suite, listed.dataset), store.entry(listed.id)
    if not (table and entry):  # a rerun has just replaced it
        return None
    may_edit = visitor.may_edit(entry.dag_id)
    report, why_no_values = _with_values(entry) if may_edit else _without_values(entry)
    request = next(iter(_approvals.matching(store, id=entry.approval)), None) if entry.approval else None
    with store.transaction() as connection:
        held_by = [one for _, one in _facts.halted_beside(connection, [entry.id])] if entry.awaits_publish else []
    state = "unpublished" if held_by else _states.of_check(entry, table.waivers, datetime.now(UTC), request)
    waiting = consumers.waiting_dags(entry) if state in ("halt", "unpublished") and not entry.superseded_by else []
    is_overwritten = any(one.overwritten_by and one.entry.id == entry.id for one in table.concerns)
    may_accept = may_edit and visitor.may_accept(store, entry.suite, entry.dataset)
    return Check(
        entry=entry,
        state="unpublished" if is_overwritten else state,
        table=table,
        report=report,
        why_no_values=why_no_values,
        events=_events.of(store, entry),
        holdings=_events.holdings(store, entry, visitor.dags(store, suite=entry.suite, dataset=entry.dataset)),
        source_read_by=_later_reader(store, entry) if entry.is_undone else None,
        held_by=held_by,
        waiting_dags=list(filter(visitor.may_see, waiting)),
        request=request,
        question=questions.state(request) if request else questions.CLOSED,
        waivers=tables.waivers(store, visitor, [table]),
        acceptance=_acceptances.matching(store, id=entry.acceptance)[0] if entry.acceptance else None,
        offer=_acceptances.offer(store, entry) if may_accept else None,
        may_edit=may_edit,
        may_accept=may_accept,
        may_answer=bool(request and visitor.may_answer(request.dag_id)),
        scope_of_waiver=visitor.scope_of_waiver(store, entry) if may_edit else None,
    )


def _later_reader(store: HistoryStore, entry: Entry) -> Entry | None:
    """Only of a path, which may be replaced for each batch. A table keeps its rows."""
    if not (entry.source and "/" in entry.source):
        return None
    same = {name: getattr(entry, name) for name in ("suite", "dataset", "dag_id", "task_id", "source")}
    return next((one for one in store.entries(last=1, **same) if one.at > entry.at and one.target), None)


def _without_values(entry: Entry) -> tuple[Report, str]:
    changes = [Change(one.column, one.measure, message=f"{one.label} changed") for one in entry.report.changes]
    return replace(entry.report, changes=changes), "To see row values, you need the permission to edit the DAG."


def _with_values(entry: Entry) -> tuple[Report, str]:
    """The history has no records or segments. They are in the full report, for as long as that is kept."""
    report = entry.report
    if not entry.report_path:
        return report, "This check kept no full report, so it has no example rows."
    try:
        content = lifetimes.read_report(entry.report_path)
        full = Report.from_dict(json.loads(content)) if content else None
    except Exception:  # a store's client raises errors of its own, and the rest of the page is still of use
        _log.exception("The full report %s cannot be read", entry.report_path)
        return report, f"The API server cannot read the full report, {entry.report_path}. Its log has the cause."
    if full is None or full.plan != report.plan:
        return report, f"The full report has expired, or the API server does not see it: {entry.report_path}."
    rules = [_completed(rule, whole) for rule, whole in zip(report.rules, full.rules, strict=True)]
    repairs = [replace(one, records=whole.records) for one, whole in zip(report.repairs, full.repairs, strict=True)]
    return replace(report, rules=rules, repairs=repairs), ""


def _completed(rule: RuleResult, whole: RuleResult) -> RuleResult:
    if rule.message_without_values:
        rule = replace(rule, message=whole.message, baseline=whole.baseline, incident_message=whole.incident_message)
    return replace(rule, records=whole.records, groups=whole.groups, segments=whole.segments)
