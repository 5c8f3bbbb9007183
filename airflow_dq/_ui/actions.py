"""The routes that change something. Each needs the permission to edit the DAG, and a form of our own.

Sent twice, each does its work once. After a mistake, it shows the form again as it was filled in.
"""

import hmac
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Form, HTTPException, Request
from fastapi.responses import RedirectResponse

from airflow_dq._airflow import monitoring
from airflow_dq._core.errors import SuiteError
from airflow_dq._ui import questions, render, runs
from airflow_dq._ui.access import CurrentVisitor, Visitor, require_to_act, require_to_see
from airflow_dq._ui.page import Render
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


class Reply:
    """Leads back to the page that had the form."""

    def __init__(self, request: Request, page: Render, back: Text = "") -> None:
        self._page, self._back = page, back if render.VIEW.fullmatch(back) else "./"
        request.state.back = self._back  # for the page of an error

    def done(self) -> object:
        return RedirectResponse(self._back, 303)

    def again(self, mistake: object, typed: dict[str, str], **form: Any) -> object:
        values = {"mistake": f"Nothing was changed. {mistake}", "typed": typed, "view": self._back}
        return self._page("again.html", values | form)


Replying = Annotated[Reply, Depends(Reply)]


def _editable(store: HistoryStore, visitor: Visitor, check: int) -> Entry:
    entry = store.entry(check)
    require_to_see(entry is not None and visitor.may_see(entry.dag_id))
    assert entry
    require_to_act(visitor.may_edit(entry.dag_id))
    return entry


@router.post("/waive")
def waive(
    visitor: CurrentVisitor,
    reply: Replying,
    check: Id,
    rule: Text,
    until: Text = "",
    since: Text = "",
    reason: Text = "",
) -> object:
    store = monitoring.configured()
    entry = _editable(store, visitor, check)
    rules = {result.name: result for result in entry.report.rules}
    _waivers.require_among(entry.suite, rule, rules)
    dag_id, halt = visitor.scope_of_waiver(store, entry), entry if _waivers.has_halted(entry, rule) else None
    known = _waivers.in_force(store)
    try:
        ending = _waivers.end_time(until.strip(), "Until")
        scope: dict[str, Any] = {"dag_id": dag_id, "since": _waivers.start_time(since.strip(), "Since", ending)}
        waiver = _waivers.waive(
            store, entry.suite, rule, until=ending, reason=reason, user=visitor.name, halt=halt, **scope
        )
    except SuiteError as mistake:
        typed = {"until": until, "since": since, "reason": reason}
        return reply.again(mistake, typed, entry=entry, rule=rules[rule], scope=dag_id)
    if waiver not in known:
        runs.audit("dq_waive", visitor.name, entry.dag_id, vars(waiver))
    return reply.done()


@router.post("/end-waiver")
def end_waiver(visitor: CurrentVisitor, reply: Replying, waiver: Id) -> object:
    store = monitoring.configured()
    found = _waivers.matching(store, id=waiver)
    require_to_act(bool(found) and visitor.may_end(store, found[0]))
    if found[0].is_in_force:
        _waivers.end(store, found, visitor.name)
        runs.audit("dq_end_waiver", visitor.name, found[0].dag_id, vars(found[0]))
    return reply.done()


@router.post("/accept")
def accept(visitor: CurrentVisitor, reply: Replying, check: Id, covers: Text = "", reason: Text = "") -> object:
    store = monitoring.configured()
    entry = _editable(store, visitor, check)
    require_to_act(visitor.may_accept(store, entry.suite, entry.dataset))
    if entry.acceptance:
        return reply.done()
    offer = _acceptances.offer(store, entry)
    if offer is None:
        why = "accepting would not lift its halt" if _acceptances.other_halts(entry) else "it has no open change"
        raise HTTPException(409, f"Nothing was accepted: {why}. Look at the check's page again.")
    try:
        if covers and covers != offer.summary:
            raise SuiteError("The check has run again, and found other changes. This is what you would accept now.")
        accepted = _acceptances.accept(store, offer, visitor.name, _waivers.require_reason(reason))
    except SuiteError as mistake:
        return reply.again(mistake, {"reason": reason}, entry=entry, offer=offer)
    if accepted:
        runs.audit("dq_accept", visitor.name, entry.dag_id, vars(accepted))
    return reply.done()


@router.post("/undo-acceptance")
def undo_acceptance(visitor: CurrentVisitor, reply: Replying, acceptance: Id) -> object:
    store = monitoring.configured()
    found = _acceptances.matching(store, id=acceptance)
    require_to_act(bool(found) and visitor.may_accept(store, found[0].suite, found[0].dataset))
    if _acceptances.undo(store, found[0], visitor.name):
        runs.audit("dq_undo_acceptance", visitor.name, None, vars(found[0]))
    return reply.done()


@router.post("/answer")
def answer(
    visitor: CurrentVisitor,
    reply: Replying,
    request: Id,
    choice: Annotated[Literal["approve", "reject"], Form()],
    reason: Text = "",
) -> object:
    store, approves = monitoring.configured(), choice == "approve"
    found = _approvals.matching(store, id=request)
    require_to_act(bool(found) and visitor.may_answer(found[0].dag_id))
    asked, entry = found[0], _editable(store, visitor, found[0].check_id)
    # After a rerun, the page that was answered showed other rows than the gate now asks about.
    if entry.approval == request and questions.state(asked) == questions.OPEN:
        try:
            why = _waivers.require_reason(reason) if reason or approves else ""
        except SuiteError as mistake:
            return reply.again(mistake, {"reason": reason}, entry=entry, request=asked)
        try:
            questions.answer(asked, visitor.user, approves, why)
        except HTTPException as refusal:
            if refusal.status_code != 409:  # which says that another request was quicker
                raise
    if entry.approval != request or not questions.has_answer(asked, approves):
        raise HTTPException(409, "The gate no longer waits for this answer. Look at the run's page again.")
    return reply.done()
