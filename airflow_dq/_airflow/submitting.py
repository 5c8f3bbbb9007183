"""`submit`: the user's own operator starts the job, on whichever service it knows."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context, TaskGroup
from airflow.sdk.log import mask_secret

from airflow_dq._airflow.work import WorkLocation
from airflow_dq._compat import TaskDeferred, redact
from airflow_dq._core import driver_protocol, secrets
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import Failure, Job, Request, Result, failure_in
from airflow_dq._launch import connections, settings
from airflow_dq._launch.job_folder import JobFolder
from airflow_dq._launch.launcher_log import cause_of

if TYPE_CHECKING:
    from airflow_dq._airflow.spark_task import SparkTask

# The options of spark-submit that are settings too.
_AS_SETTINGS = {
    "packages": "spark.jars.packages",
    "jars": "spark.jars",
    "driver_memory": "spark.driver.memory",
    "executor_memory": "spark.executor.memory",
    "executor_cores": "spark.executor.cores",
    "num_executors": "spark.executor.instances",
}
# What a task's arguments say of its own identity and result. The others apply to its operator too.
_NOT_INHERITED = {
    *("task_id", "dag", "task_group", "default_args", "params", "task_display_name", "outlets", "inlets"),
    *("pre_execute", "post_execute", "on_execute_callback", "on_success_callback", "on_skipped_callback"),
    *("do_xcom_push", "multiple_outputs", "map_index_template"),
}
# The names by which the providers' operators are told to wait for their job.
_WAITING = {"wait_for_completion": True, "wait_for_termination": True, "asynchronous": False}
_RECIPES = {
    "databricks": (
        "DatabricksSubmitRunOperator(task_id=job.task_id, databricks_conn_id={id!r}, existing_cluster_id=..., "
        "spark_python_task={{'python_file': job.script, 'parameters': job.arguments}})"
    ),
    "livy": "LivyOperator(task_id=job.task_id, livy_conn_id={id!r}, file=job.script, args=job.arguments)",
    "aws": (
        "EmrServerlessStartJobOperator(task_id=job.task_id, aws_conn_id={id!r}, application_id=..., "
        "execution_role_arn=..., job_driver={{'sparkSubmit': {{'entryPoint': job.script, "
        "'entryPointArguments': job.arguments}}}})"
    ),
    "emr": (
        "EmrAddStepsOperator(task_id=job.task_id, job_flow_id=..., steps=[{{'Name': job.task_id, 'ActionOnFailure': "
        "'CONTINUE', 'HadoopJarStep': {{'Jar': 'command-runner.jar', 'Args': ['spark-submit', job.script, "
        "*job.arguments]}}}}])"
    ),
    "google_cloud_platform": (
        "DataprocSubmitJobOperator(task_id=job.task_id, gcp_conn_id={id!r}, region=..., job={{'placement': "
        "{{'cluster_name': ...}}, 'pyspark_job': {{'main_python_file_uri': job.script, 'args': job.arguments}}}})"
    ),
    "kubernetes": (
        "SparkKubernetesOperator(task_id=job.task_id, kubernetes_conn_id={id!r}, template_spec={{..., 'spec': "
        "{{..., 'mainApplicationFile': job.script, 'arguments': job.arguments}}}})"
    ),
}
_log = logging.getLogger("airflow.task")


@dataclass(frozen=True)
class SparkJob:
    """What `submit` is given. The last three belong in the operator's templated fields."""

    task_id: str
    script: str  # the address of a Python file that needs no other
    arguments: list[str]  # flags and their values, in turn
    conf: dict[str, str]  # the task's Spark settings, without the secret ones


Submit = Callable[[SparkJob], Any]


def refusal_of(connection: Any) -> SuiteError:
    recipe = _RECIPES.get(connection.conn_type, "<an operator that runs job.script with job.arguments>")
    return SuiteError(
        f"conn_id '{connection.conn_id}' is of type {connection.conn_type}, not spark or spark_connect. In its place, "
        f"pass a work_dir that the cluster reaches, and submit=lambda job: {recipe.format(id=connection.conn_id)}"
    )


def inherited_arguments(arguments: Mapping[str, Any], deferrable: bool | None) -> dict[str, Any]:
    """Of a task's `BaseOperator` arguments, such as `retries`, those that are defaults for its operator."""
    own = {
        name: value for name, value in arguments.items() if name not in _NOT_INHERITED and not name.startswith("doc")
    }
    return {
        **(arguments.get("default_args") or {}),
        **own,
        **({} if deferrable is None else {"deferrable": deferrable}),
    }


def settings_of(task: "SparkTask") -> dict[str, Any]:
    """With their secrets. A `conf` that is another task's output is not known until the templates are rendered."""
    options = task.spark_options.values
    conf = options["conf"] if isinstance(options.get("conf"), Mapping) else {}
    return {**{_AS_SETTINGS[name]: value for name, value in options.items() if name in _AS_SETTINGS}, **conf}


def public_settings_of(task: "SparkTask") -> dict[str, str]:
    return connections.public_values(settings_of(task))


def arguments_for(folder_uri: str, key: str) -> list[str]:
    return [driver_protocol.FOLDER_FLAG, folder_uri, driver_protocol.KEY_FLAG, key]


def own_name(task: "SparkTask") -> str:
    """Its id without that of its group."""
    return str(task.task_id.removeprefix(task.task_group.child_id("") if task.task_group else ""))


def operator_for(task: "SparkTask", job: SparkJob) -> Any:
    """Call `submit`, and return an operator that starts a job of its own and waits for it."""
    assert task.submit, "only a task with submit asks"
    with _beside(task):
        made = task.submit(job)
    operator: Any = getattr(made, "operator", made)  # a TaskFlow function returns its output
    if not isinstance(operator, BaseOperator):
        raise SuiteError(f"submit must return one operator, which runs job.script, and not {type(made).__name__}.")
    operator.params.update(task.params)
    _set_where_known(operator, {"durable": False})  # an earlier try's job has no folder left to answer in
    if not getattr(operator, "deferrable", False):
        _have_it_wait(operator)
    return operator


def _have_it_wait(operator: Any) -> None:
    livy = {"_polling_interval": getattr(operator, "_polling_interval", 0) or 10}
    _set_where_known(operator, {"deferrable": False, **_WAITING, **livy})


def _set_where_known(operator: Any, values: Mapping[str, Any]) -> None:
    for name in values.keys() & vars(operator).keys():
        setattr(operator, name, values[name])


@contextmanager
def _beside(task: "SparkTask") -> Iterator[None]:
    """Operators that are made meanwhile join the task's DAG and group, with its arguments as their defaults."""
    group: Any = task.task_group or task.dag.task_group
    defaults = group.default_args
    group.default_args = {**defaults, **task._for_its_operator}
    with task.dag:
        TaskGroup.__enter__(group)  # a mapped group's own methods would wire its tasks too early
        try:
            yield
        finally:
            TaskGroup.__exit__(group, None, None, None)
            group.default_args = defaults


def hand_over(task: "SparkTask", work: WorkLocation, job: Job, folder: JobFolder, key: str) -> Request:
    """Put into the work location all that the driver needs."""
    if unused := sorted(task.spark_options.values.keys() - {"conf", *_AS_SETTINGS}):
        _log.warning("With submit, the job runs without %s. Give that to your operator.", ", ".join(unused))
    conf = public_settings_of(task)
    request = Request(job, conf, settings.defaults(job, conf, is_local=False))
    hidden = {
        "credentials": connections.credentials(job.locations),
        "conf": connections.secret_values(settings_of(task)),
    }
    work.put_script()
    if any(hidden.values()):
        folder.write(driver_protocol.SEALED, secrets.seal(hidden, key))
    folder.ask(request)
    return request


def result_in(folder: JobFolder, request: Request, task_id: str, crash: object) -> Result:
    """The job's answer, once its operator has ended. `crash` is that operator's error, if it failed."""
    result = folder.answer(request)
    if result is not None and (crash is None or isinstance(result, Failure) or failure_in(result, request.job)):
        return result
    if crash is None:
        raise JobError(
            f"The operator '{task_id}' has ended, but no job has answered in {folder.uri}. It must start a new job "
            f"that runs job.script with job.arguments, and wait for it. {driver_protocol.SHARE_WORK_DIR}"
        )
    words = f"{type(crash).__name__}: {crash}" if isinstance(crash, BaseException) else str(crash)
    cause = cause_of(secrets.redact(str(redact(words))))
    if result is not None:
        raise JobError(
            f"The operator '{task_id}' failed after its job had done its work, so any rows are written. A retry "
            f"doubles none.\n{cause}"
        )
    advice = f" {driver_protocol.SHARE_WORK_DIR}" if _is_about_local_files(words, folder) else ""
    raise JobError(
        f"The operator '{task_id}' failed before its job had answered:\n{cause}\n"
        f"If the driver started, its own log on the cluster has the cause.{advice}"
    )


def _is_about_local_files(words: str, folder: JobFolder) -> bool:
    return folder.uri.startswith("/") and folder.uri.rpartition("/jobs/")[0] in words


def run_here(task: "SparkTask", context: Context, job: Job, folder: JobFolder) -> Result:
    """Run the operator inside this task, where it cannot be a task of its own."""
    work, key = task._work(context), secrets.new_key()
    mask_secret(key)
    request = hand_over(task, work, job, folder, key)
    given = SparkJob(f"{own_name(task)}_own_job", work.script, arguments_for(folder.uri, key), dict(request.conf))
    made = operator_for(task, given)
    _take_out_of_dag(made)
    _have_it_wait(made)
    operator, crash = made.prepare_for_execution(), None
    its: Any = {**context, "task": operator}
    operator.render_template_fields(its)
    task._stop = operator.on_kill
    try:
        _execute(operator, its)
    except Exception as error:
        crash = error
    task._stop = None  # but not on a timeout, after which Airflow calls on_kill
    return result_in(folder, request, operator.task_id, crash)


def _execute(operator: Any, context: Any) -> None:
    """If it defers all the same, its trigger runs here too."""
    # Airflow wraps execute() to warn when one operator runs another, which here is on purpose.
    step = partial(inspect.unwrap(type(operator).execute), operator, context)
    while True:
        try:
            step()
            return
        except TaskDeferred as deferred:
            deferred.trigger.task_instance = context["ti"]
            arguments = {**(deferred.kwargs or {}), "event": asyncio.run(_first_event(deferred.trigger))}
            step = partial(operator.resume_execution, deferred.method_name, arguments, context)


async def _first_event(trigger: Any) -> Any:
    async with aclosing(trigger.run()) as events:
        return (await anext(events)).payload


def _take_out_of_dag(operator: Any) -> None:
    for earlier in operator.upstream_list:
        earlier.downstream_task_ids.discard(operator.task_id)
    del operator.dag.task_dict[operator.task_id], operator.task_group.children[operator.task_id]
    operator.task_group.used_group_ids.discard(operator.task_id)
