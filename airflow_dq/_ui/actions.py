"""The routes that change something. Each needs the permission to edit the DAG, and a form of our own."""

import hmac
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request
from fastapi.responses import RedirectResponse

from airflow_dq._airflow import monitoring
from airflow_dq._ui import questions, render
from airflow_dq._ui.access import CurrentVisitor, Visitor, require_to_act, require_to_see
from airflow_dq.history import _acceptances, _approvals, _waivers
from airflow_dq.history._entries import Entry
from airflow_dq.history._store import HistoryStore

Id = Annotated[int, Form(ge=1, lt=2**31)]
Text = Annotated[str, Form()]


def _require_own_form(request: Request, visitor: CurrentVisitor, token: Text = "") -> None:
    is_from_here = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not (is_from_here and hmac.compare_digest(token.encode(), visitor.token.encode())):
        raise HTTPException(403, "Nothing was changed: the request did not come from this page. Load it anew.")


router = APIRouter(dependencies=[Depends(_require_own_form)])


def _editable(store: HistoryStore, visitor: Visitor, check: int) -> Entry:
    entries = store.entries(last=1, reports=True, id=check)
    require_to_see(bool(entries) and visitor.may_see(entries[0].dag_id))
    require_to_act(visitor.may_edit(entries[0].dag_id))
    return entries[0]


def _back_to(view: str) -> RedirectResponse:
    return RedirectResponse(view if render.VIEW.fullmatch(view) else "./", 303)


@router.post("/waive")
def waive(
    visitor: CurrentVisitor, check: Id, rule: Text, until: Text, since: Text = "", reason: Text = "", back: Text = ""
) -> object:
    store = monitoring.configured()
    entry = _editable(store, visitor, check)
    _waivers.require_among(entry.suite, rule, [result.name for result in entry.report.rules])
    ending = _waivers.end_time(until, "Until")
    start = _waivers.start_time(since.strip(), "Since", ending)
    halt = entry if _waivers.has_halted(entry, rule) else None
    # Other DAGs may run the same suite, and nobody lifts the halts of a DAG that they may not edit.
    dag_id = None if visitor.may_edit_all(store.dag_ids(suite=entry.suite)) else entry.dag_id
    _waivers.waive(
        store, entry.suite, rule, until=ending, reason=reason, user=visitor.name, dag_id=dag_id, since=start, halt=halt
    )
    return _back_to(back)


def may_end(store: HistoryStore, visitor: Visitor, waiver: _waivers.Waiver) -> bool:
    return visitor.may_edit_all([waiver.dag_id] if waiver.dag_id else store.dag_ids(suite=waiver.suite) or [None])


@router.post("/end-waiver")
def end_waiver(visitor: CurrentVisitor, waiver: Id, back: Text = "") -> object:
    store = monitoring.configured()
    found = _waivers.matching(store, id=waiver)
    require_to_act(bool(found) and may_end(store, visitor, found[0]))
    _waivers.end(store, found, visitor.name)
    return _back_to(back)


@router.post("/accept")
def accept(visitor: CurrentVisitor, check: Id, reason: Text = "", back: Text = "") -> object:
    store = monitoring.configured()
    entry = _editable(store, visitor, check)
    # They share one baseline.
    require_to_act(visitor.may_edit_all(store.dag_ids(suite=entry.suite, dataset=entry.dataset)))
    checks = _acceptances.open_checks(store, entry.suite, entry.dataset, entry.at)
    if entry.id not in checks:
        raise HTTPException(409, "This check has no change that is still open.")
    _acceptances.accept(store, checks, visitor.name, _waivers.require_reason(reason))
    return _back_to(back)


@router.post("/answer")
def answer(
    visitor: CurrentVisitor,
    request: Id,
    choice: Annotated[Literal["approve", "reject"], Form()],
    reason: Text = "",
    back: Text = "",
) -> object:
    store = monitoring.configured()
    found = _approvals.matching(store, id=request)
    require_to_act(bool(found) and visitor.may_answer(found[0].dag_id))
    # After a rerun, the page that was answered showed other rows than the gate now asks about.
    if _editable(store, visitor, found[0].check_id).approval != request or questions.state(found[0]) != questions.OPEN:
        raise HTTPException(409, "The gate no longer waits for this answer. Look at the run's page again.")
    reason = _waivers.require_reason(reason) if reason or choice == "approve" else ""
    questions.answer(found[0], visitor.user, choice == "approve", reason)
    return _back_to(back)
