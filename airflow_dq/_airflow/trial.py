"""Runs a tiny job as a task would, but outside any DAG run."""

import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.sdk import DAG
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

from airflow_dq._airflow.spark_options import Engine
from airflow_dq._airflow.spark_task import SparkTask, TaskRunner
from airflow_dq._compat import dags_defined_by
from airflow_dq._core.errors import JobError
from airflow_dq._run import Run
from airflow_dq._suite.model import Suite

_SUITE = {"name": "doctor", "rules": [{"kind": "not_null", "column": "n", "action": "warn"}]}


class _Instance(RuntimeTaskInstance):
    """It has no run in which to keep an XCom."""

    def xcom_push(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def xcom_pull(self, *arguments: Any, **keywords: Any) -> None:
        return None


def plain_task(work_dir: str | None, conn_id: str | None) -> SparkTask:
    dag = DAG("doctor")
    dag.fileloc = str(Path.cwd() / "doctor")
    return SparkTask(task_id="job", dag=dag, work_dir=work_dir, conn_id=conn_id)


def tasks_in(file: Path) -> list[SparkTask]:
    """One for each way in which the file's tasks run Spark. A publish follows its check."""
    found: dict[object, SparkTask] = {}
    for task in (task for dag in dags_defined_by(file) for task in dag.tasks):
        if isinstance(task, SparkTask) and not hasattr(task, "check_task_id"):
            found.setdefault((Engine.of(task), repr(task.spark_options), task.work_dir), task)
    return list(found.values())


def run(declared: SparkTask) -> str:
    """Have Spark read a file in the task's work location. Return that location."""
    task: Any = declared.prepare_for_execution()
    context = _context(task)
    for name in SparkTask.template_fields:
        setattr(task, name, task.render_template(getattr(task, name), context))
    SparkTask._settle(task, context)
    work = task._work(context)
    rows = work.job_folder_at(f"{work.root}/doctor-{uuid.uuid4().hex}")
    try:
        rows.files.make_folder(rows.path)
        rows.write("rows.csv", "n\n1\n2\n")
        job = Run(Suite.model_validate(_SUITE), source=f"{rows.uri}/rows.csv", now=datetime.now(UTC)).job
        if TaskRunner(task, context).measure(job).rows != 2:
            raise JobError(f"Spark has read other rows than the task wrote to {rows.uri}.")
    finally:
        rows.delete()
    return str(task._work_root)


def _context(task: Any) -> Any:
    now = datetime.now(UTC)
    names: dict[str, Any] = {"dag_id": task.dag_id, "task_id": task.task_id, "run_id": f"doctor__{uuid.uuid4().hex}"}
    ti = _Instance.model_construct(id=uuid.uuid4(), try_number=1, map_index=-1, start_date=now, task=task, **names)
    return {**ti.get_template_context(), "logical_date": now, "ds": f"{now:%Y-%m-%d}", "params": task.params.dump()}
