"""Reads and answers the question that a gate has put to a person. Airflow holds it, and resumes the gate."""

from typing import Any

from airflow.api_fastapi.core_api.datamodels.hitl import UpdateHITLDetailPayload
from airflow.api_fastapi.core_api.routes.public.hitl import update_hitl_detail
from airflow.models.hitl import HITLDetail
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_dq._airflow import reports
from airflow_dq.history._approvals import Request

OPEN, ANSWERED, CLOSED = "open", "answered", "closed"


def state(request: Request) -> str:
    """ANSWERED lasts until the gate has taken the answer up. CLOSED also covers a run that someone stopped."""
    if not request.is_waiting:
        return CLOSED
    names = ("dag_id", "run_id", "task_id", "map_index")
    query = select(TaskInstance.state, HITLDetail.responded_at).join(HITLDetail, HITLDetail.ti_id == TaskInstance.id)
    query = query.where(*(getattr(TaskInstance, name) == getattr(request, name) for name in names))
    with create_session() as session:
        task_state, answered_at = session.execute(query).first() or (None, None)
    if task_state in ("awaiting_input", "deferred", "scheduled", "queued", "running"):
        return ANSWERED if answered_at else OPEN
    return CLOSED


def answer(request: Request, user: Any, approves: bool, reason: str) -> None:
    """Through the function behind Airflow's own form, so that both have the same effect."""
    option = reports.APPROVE if approves else reports.REJECT
    payload = UpdateHITLDetailPayload(chosen_options=[option], params_input={"reason": reason})
    with create_session() as session:
        update_hitl_detail(request.dag_id, request.run_id, request.task_id, payload, user, session, request.map_index)
