"""Reads and answers the question that a gate has put to a person. Airflow holds it, and resumes the gate."""

from typing import Any

from airflow.api_fastapi.core_api.datamodels.hitl import UpdateHITLDetailPayload
from airflow.api_fastapi.core_api.routes.public.hitl import update_hitl_detail
from airflow.models.dagrun import DagRun
from airflow.models.hitl import HITLDetail
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_dq._airflow import reports
from airflow_dq._ui import runs
from airflow_dq.history._approvals import Request

OPEN, ANSWERED, CLOSED = "open", "answered", "closed"
_WAITING = ("awaiting_input", "deferred", "scheduled", "queued", "running")


def state(request: Request) -> str:
    """ANSWERED lasts until the gate has taken the answer up. CLOSED also covers a run that was stopped or deleted."""
    if not request.is_waiting:
        return CLOSED
    task_state, run_state, chosen = _question(request)
    if task_state not in _WAITING or run_state not in ("queued", "running"):
        return CLOSED
    return ANSWERED if chosen else OPEN


def has_answer(request: Request, approves: bool) -> bool:
    return bool(_question(request)[2] == [_option(approves)])


def _question(request: Request) -> Any:
    query = select(TaskInstance.state, DagRun.state, HITLDetail.chosen_options).select_from(TaskInstance)
    query = query.join(TaskInstance.dag_run).join(HITLDetail, HITLDetail.ti_id == TaskInstance.id)
    names = ("dag_id", "run_id", "task_id", "map_index")
    with create_session() as session:
        found = session.execute(query.where(*(getattr(TaskInstance, name) == getattr(request, name) for name in names)))
        return found.first() or (None, None, None)


def answer(request: Request, user: Any, approves: bool, reason: str) -> None:
    """Through the function behind Airflow's own form, so that both have the same effect."""
    payload = UpdateHITLDetailPayload(chosen_options=[_option(approves)], params_input={"reason": reason})
    with create_session() as session:
        update_hitl_detail(request.dag_id, request.run_id, request.task_id, payload, user, session, request.map_index)
    task = {name: getattr(request, name) for name in ("run_id", "task_id", "map_index")}
    runs.audit("update_hitl_detail", user.get_name(), request.dag_id, payload.model_dump(), **task)


def _option(approves: bool) -> str:
    return reports.APPROVE if approves else reports.REJECT
