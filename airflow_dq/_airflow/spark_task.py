"""The base of every task that runs a Spark job."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from airflow.sdk import BaseOperator, Context, TriggerRule
from airflow.sdk.log import mask_secret

from airflow_dq._airflow import deferral, reports, submitting
from airflow_dq._airflow.job_task import JobTask
from airflow_dq._airflow.spark_options import SUBMIT_OPTIONS, SparkOptions, as_template
from airflow_dq._airflow.work import Order, WorkLocation, work_root
from airflow_dq._compat import AirflowFailException, conf
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import (
    CheckJob,
    CheckTogether,
    Credentials,
    Failure,
    Job,
    Measured,
    Request,
    Result,
    with_scratch,
)
from airflow_dq._core.measurements import Measurements
from airflow_dq._launch import connections
from airflow_dq._launch.job_folder import JobFolder
from airflow_dq._launch.launcher import Launcher
from airflow_dq._suite.location import for_spark

_Result = TypeVar("_Result")


class SparkTask(BaseOperator):
    """A subclass states its job in `_order`, and acts on the answer in `_conclude`.

    The two run in different processes if the task defers, or has `submit`. They share only the order.
    """

    template_fields: Sequence[str] = ("work_dir", "spark_options")
    _job_task_id: str | None = None

    def __init__(
        self,
        *,
        conn_id: str | None = None,
        engine: str | None = None,
        submit: submitting.Submit | None = None,
        deferrable: bool | None = None,
        work_dir: str | os.PathLike[str] | None = None,
        conf: Mapping[str, Any] | None = None,
        packages: str | None = None,
        jars: str | None = None,
        env_vars: Mapping[str, Any] | None = None,
        spark_binary: str | None = None,
        driver_memory: str | None = None,
        executor_memory: str | None = None,
        executor_cores: int | None = None,
        num_executors: int | None = None,
        **kwargs: Any,
    ) -> None:
        # The common options are named above, because default_args and partial() see only named ones.
        given = locals() | {name: kwargs.pop(name) for name in SUBMIT_OPTIONS if name in kwargs}
        super().__init__(**kwargs)
        if engine not in (None, "spark", "sail"):
            raise ValueError(f"engine must be 'spark' or 'sail', not {engine!r}. Reach a server with conn_id.")
        if engine == "sail" and conn_id:
            raise ValueError(f"engine='sail' runs inside the task, but conn_id='{conn_id}' elsewhere. Pass one.")
        if submit and (conn_id or engine):
            raise ValueError(f"submit and {'conn_id' if conn_id else 'engine'} both say where Spark runs. Pass one.")
        self.conn_id = conn_id
        self.engine = engine
        self.submit = submit
        self.deferrable = _defers_by_default() if deferrable is None else deferrable
        self.work_dir = as_template(work_dir, "work_dir")
        self.spark_options = SparkOptions({name: as_template(given.get(name)) for name in SUBMIT_OPTIONS})
        self._stop: Callable[[], object] | None = None
        self._for_its_operator = submitting.inherited_arguments(kwargs, deferrable)
        self._add_job_task()

    def _add_job_task(self) -> None:
        """A mapped task or a sensor has none, and runs the operator itself."""
        if self.submit and not self._job_task_id and self.has_dag() and self.dag.task_dict.get(self.task_id) is self:
            job = JobTask.made_for(self)
            super().set_upstream(job)
            self._job_task_id, self.trigger_rule = job.task_id, TriggerRule.ALL_SUCCESS

    @property
    def roots(self) -> list[Any]:
        """What is wired before this task comes before its job."""
        return [self.dag.get_task(self._job_task_id)] if self._job_task_id else [self]

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Any = None) -> None:
        BaseOperator.set_upstream(self.roots[0], task_or_task_list, edge_modifier)

    @property
    def _folder(self) -> Path:
        """What the DAG file's relative paths are relative to."""
        dag = self.get_dag()
        return Path(dag.fileloc).absolute().parent if dag and dag.fileloc else Path.cwd()

    @property
    def _work_root(self) -> str:
        """As Spark addresses it."""
        return for_spark(work_root(self.work_dir, self._folder))

    def _work(self, context: Context) -> WorkLocation:
        return WorkLocation(self.work_dir, self._folder, context["ti"], self._launcher)

    def _launcher(self) -> Launcher:
        return Launcher(connections.get(self.conn_id) if self.conn_id else None, self.spark_options.values)

    def _settle(self, context: Context) -> None:
        """Called once the templates are rendered, in each process that works for this task."""
        for secret in self.spark_options.hidden:
            mask_secret(secret)

    def _order(self, context: Context) -> Order:
        raise NotImplementedError

    def _ordered(self, context: Context) -> Order:
        """The order, once it is certain that the rows which its job stages will expire, and not too soon."""
        order = self._order(context)
        self._work(context).note_stagings_of(order.job)
        waits = [task.wait.total_seconds() for task in reports.followers(self, "_asks_for_approval")]
        return replace(order, job=_waiting(order.job, max(waits))) if waits else order

    def _without_spark(self, job: Any) -> Result | None:
        """The result, if it takes no Spark."""
        return None

    def _conclude(self, context: Context, order: Order, result: Result) -> Any:
        raise NotImplementedError

    def _on_error(self, context: Context, error: Exception) -> None:
        """A try has failed."""

    def _after_last_try(self, context: Any) -> None:
        """Also for what `execute` never sees: a broken template, a timeout or a dead worker."""

    @contextmanager
    def _failing_clearly(self, context: Context) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._on_error(context, error)
            if isinstance(error, SuiteError | JobError):
                raise task_error(error) from None
            raise

    def execute(self, context: Context) -> Any:
        with self._failing_clearly(context):
            self._settle(context)
            if self._job_task_id and (answered := JobTask.answer_for(self, self._job_task_id, context)):
                return self._conclude(context, *answered)
            order = self._ordered(context)
            result = self._without_spark(order.job)
            if result is None and self.deferrable and not self.submit:
                deferral.defer_if_remote(self, context, order)
            return self._conclude(context, order, result or self._run(context, order.job))

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except BaseException:
            if next_method != deferral.RESUME:  # its time is up, or its trigger has failed
                self._settle(context)
                deferral.end_job(self, context)
            raise

    def _resume(self, context: Context, event: dict[str, Any]) -> Any:
        with self._failing_clearly(context):
            self._settle(context)
            return self._conclude(context, *deferral.answer(self, context, event))

    def _expect(self, expected: type[_Result], result: Result, context: Context) -> _Result:
        if isinstance(result, Failure):
            raise self._error_of(result, context)
        if not isinstance(result, expected):
            raise JobError(f"The Spark job answered with a {type(result).__name__}, not a {expected.__name__}.")
        parts = result.results if isinstance(result, Measured) else [result]
        staged = [one.staging for one in parts if isinstance(one, Measurements) and "/.dq-ledger" in one.staging]
        if staged:
            self._work(context).note_staged(staged)
        return result

    def _error_of(self, failure: Failure, context: Context) -> Exception:
        if not failure.detail:
            return failure.error()
        return failure.error(f"{self._work(context).keep({'error.txt': failure.detail})}/error.txt")

    def _run(self, context: Context, job: Job) -> Result:
        """Wait for the job here."""
        with self._work(context).job_folder() as folder:
            return self._launch(context, job, connections.credentials(job.locations), folder)

    def _launch(self, context: Context, job: Job, credentials: Credentials, folder: JobFolder) -> Result:
        if self.submit:
            return submitting.run_here(self, context, job, folder)
        launcher = self._launcher()
        connection = launcher.connection
        if self.engine == "sail":
            return self._run_in_this_process("sail", with_scratch(job, folder.uri), credentials, [])
        if connection and connection.conn_type == "spark_connect":
            url, hidden = connections.connect_url(connection)
            return self._run_in_this_process(url, with_scratch(job, folder.uri), credentials, hidden)
        if connection and connection.conn_type not in ("spark", "k8s"):
            raise submitting.refusal_of(connection)
        from airflow_dq._launch.submit import Submission

        submission = Submission(launcher, folder, Request(job))
        self._stop = submission.stop
        return submission.run(credentials, context)

    def _run_in_this_process(self, engine: str, job: Job, credentials: Credentials, hidden: list[str]) -> Result:
        from airflow_dq._job import runner
        from airflow_dq._launch.sessions import session
        from airflow_dq._storage.environment import SparkEnvironment

        unused = sorted(self.spark_options.values.keys() - {"conf"})
        if unused:
            self.log.warning("Only spark-submit takes %s, so this engine runs without.", ", ".join(unused))
        conf = {name: str(value) for name, value in self.spark_options.values.get("conf", {}).items()}
        with session(engine, conf) as spark:
            self._stop = spark.interruptAll
            try:
                return runner.run(SparkEnvironment(spark, credentials), job, [*self.spark_options.hidden, *hidden])
            finally:
                self._stop = None

    def on_kill(self) -> None:
        if self._stop:
            self._stop()


def _waiting(job: Job, seconds: float) -> Job:
    if isinstance(job, CheckTogether):
        return CheckTogether({name: replace(one, waits=seconds) for name, one in job.checks.items()})
    return replace(job, waits=seconds) if isinstance(job, CheckJob) else job


def _defers_by_default() -> bool:
    return bool(conf.getboolean("operators", "default_deferrable", fallback=False))


def after_last_try(context: Any) -> None:
    """A failure callback. In Airflow 3.1, context["task"] is not the copy that ran."""
    if isinstance(task := context["ti"].task, SparkTask):
        task._after_last_try(context)


@dataclass(frozen=True)
class TaskRunner:
    """Runs a further check on a task's engine, and waits for it."""

    task: SparkTask
    context: Context

    def measure(self, job: CheckJob) -> Measurements:
        return self.task._expect(Measurements, self.task._run(self.context, job), self.context)

    def discard(self, staging: str) -> None:
        self.task._work(self.context).discard(staging)


def task_error(error: SuiteError | JobError) -> Exception:
    """The error without its frames. A broken suite is not retried: it would fail in the same way."""
    return AirflowFailException(str(error)) if isinstance(error, SuiteError) else error.with_traceback(None)
