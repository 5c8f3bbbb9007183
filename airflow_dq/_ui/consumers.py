"""Which DAGs a halt keeps waiting. Only Airflow's database knows what an asset starts."""

from typing import Any

from airflow.models.asset import (
    AssetModel,
    DagScheduleAssetNameReference,
    DagScheduleAssetReference,
    DagScheduleAssetUriReference,
    TaskOutletAssetReference,
)
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_dq.history._entries import Entry


def waiting_dags(entry: Entry) -> list[str]:
    """Those that are scheduled on an outlet of a task after the check, unless that task has succeeded."""
    with create_session() as session:
        dag = entry.dag_id and SerializedDagModel.get_dag(entry.dag_id, session=session)
        if not (dag and entry.task_id in dag.task_dict):
            return []
        later = dag.task_dict[entry.task_id].get_flat_relative_ids(upstream=False)
        of_run = select(TaskInstance.task_id).filter_by(dag_id=entry.dag_id, run_id=entry.run_id)
        done = of_run.where(TaskInstance.state == "success", TaskInstance.map_index.in_([-1, entry.map_index]))
        outlet = TaskOutletAssetReference
        assets = select(outlet.asset_id).where(outlet.dag_id == entry.dag_id, outlet.task_id.in_(later))
        is_held = AssetModel.id.in_(assets.where(outlet.task_id.not_in(done)))
        schedules: dict[Any, Any] = {
            DagScheduleAssetReference: DagScheduleAssetReference.asset_id == AssetModel.id,
            DagScheduleAssetNameReference: DagScheduleAssetNameReference.name == AssetModel.name,
            DagScheduleAssetUriReference: DagScheduleAssetUriReference.uri == AssetModel.uri,
        }
        queries = (select(kind.dag_id).join(AssetModel, on).where(is_held) for kind, on in schedules.items())
        return sorted({dag_id for query in queries for dag_id in session.scalars(query)})
