"""What Airflow's own database knows of a run, and its audit log."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_dq._airflow import addresses

_MOST_TASKS = 5
_ENDED = ("success", "failed")


class Progress(NamedTuple):
    is_running: bool
    failed_tasks: list[tuple[str, str]]  # their ids and addresses


def progress(dag_id: str | None, run_id: str | None) -> Progress:
    if not (dag_id and run_id):
        return Progress(False, [])
    failed = select(TaskInstance.task_id, TaskInstance.map_index).filter_by(
        dag_id=dag_id, run_id=run_id, state="failed"
    )
    with create_session() as session:
        state = session.scalar(select(DagRun.state).filter_by(dag_id=dag_id, run_id=run_id))
        tasks = session.execute(failed.order_by(TaskInstance.end_date).limit(_MOST_TASKS)).all()
    links = [(task_id, addresses.of_task(dag_id, run_id, task_id, index)) for task_id, index in tasks]
    return Progress(state not in (None, *_ENDED), links)


def ended(runs: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these DAGs' runs."""
    dag_ids, run_ids = ({run[part] for run in runs} for part in (0, 1))
    query = select(DagRun.dag_id, DagRun.run_id).where(DagRun.dag_id.in_(dag_ids), DagRun.run_id.in_(run_ids))
    with create_session() as session:
        return {(dag_id, run_id) for dag_id, run_id in session.execute(query.where(DagRun.state.in_(_ENDED)))}


def audit(event: str, user: str, dag_id: str | None, details: dict[str, object], **place: Any) -> None:
    """Airflow does that only for its own routes."""
    extra = json.dumps(details, default=str)
    with create_session() as session:
        session.add(Log(event=event, owner=user, owner_display_name=user, extra=extra, dag_id=dag_id, **place))
