"""The base of every task that runs a Spark job."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from airflow.sdk import BaseOperator, Context
from airflow.sdk.log import mask_secret

from airflow_dq import _pipeline
from airflow_dq._airflow.work import WorkLocation, work_root
from airflow_dq._compat import AirflowFailException
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, Credentials, Failure, Job, Published, PublishJob, Request, Result
from airflow_dq._core.measurements import Measurements
from airflow_dq._launch import connections
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import JobFolder, work_files
from airflow_dq._suite.addresses import without_assets
from airflow_dq._suite.location import for_spark

_Result = TypeVar("_Result")
# The Spark provider's arguments that are passed on to it.
SUBMIT_OPTIONS = (
    *("conf", "packages", "exclude_packages", "repositories", "jars", "driver_class_path", "files", "py_files"),
    *("archives", "driver_memory", "executor_memory", "executor_cores", "num_executors", "total_executor_cores"),
    *("env_vars", "spark_binary", "properties_file", "deploy_mode", "yarn_queue", "name", "verbose", "keytab"),
    *("principal", "proxy_user", "use_krb5ccache", "status_poll_interval", "post_submit_commands"),
    *("track_driver_via_k8s_api", "yarn_track_via_rm_api", "yarn_rm_auth", "openlineage_inject_parent_job_info"),
    *("openlineage_inject_transport_info",),
)


class SparkOptions:
    """Holds the options so that Jinja renders them, while Airflow shows them without their secrets."""

    template_fields: ClassVar[Sequence[str]] = ("values",)

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {name: value for name, value in values.items() if value is not None}

    def secrets(self, option: str) -> dict[str, str]:
        value = self.values.get(option)
        return connections.secret_values(value) if isinstance(value, dict) else {}

    def serialize(self) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        for name, value in self.values.items():
            if isinstance(value, dict):
                shown[name] = {key: "***" if key in self.secrets(name) else str(v) for key, v in value.items()}
            else:
                shown[name] = type(value).__name__ if name == "yarn_rm_auth" else str(value)
        return shown

    def __repr__(self) -> str:
        return repr(self.serialize())


class SparkTask(BaseOperator):
    template_fields: Sequence[str] = ("work_dir", "spark_options")

    def __init__(
        self,
        *,
        conn_id: str | None = None,
        engine: str | None = None,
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
        self.conn_id = conn_id
        self.engine = engine
        self.work_dir = as_template(work_dir, "work_dir")
        self.spark_options = SparkOptions({name: as_template(given.get(name)) for name in SUBMIT_OPTIONS})
        self._stop: Callable[[], object] | None = None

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

    def _run(self, context: Context, job_in: Callable[[str], Job], expected: type[_Result]) -> _Result:
        """Run the job that `job_in` makes for a scratch folder."""
        work = self._work(context)
        hidden = [v for option in ("conf", "env_vars") for v in self.spark_options.secrets(option).values()]
        for secret in hidden:
            mask_secret(secret)
        with work.job_folder() as folder:
            job = job_in(folder.uri)
            credentials = connections.credentials(job.locations)
            result = self._launch(context, job, credentials, folder, hidden)
        if isinstance(result, Failure):
            raise self._error_of(result, context)
        if not isinstance(result, expected):
            raise JobError(f"The Spark job answered with a {type(result).__name__}, not a {expected.__name__}.")
        return result

    def _error_of(self, failure: Failure, context: Context) -> Exception:
        if not failure.detail:
            return failure.error()
        return failure.error(f"{self._work(context).keep({'error.txt': failure.detail})}/error.txt")

    def _launch(
        self,
        context: Context,
        job: Job,
        credentials: Credentials,
        folder: JobFolder,
        hidden: list[str],
    ) -> Result:
        launcher = self._launcher()
        connection = launcher.connection
        if self.engine == "sail":
            return self._run_in_this_process("sail", job, credentials, hidden)
        if connection and connection.conn_type == "spark_connect":
            from airflow.providers.apache.spark.hooks.spark_connect import SparkConnectHook

            url = SparkConnectHook(connection.conn_id).get_connection_url()
            return self._run_in_this_process(url, job, credentials, [*hidden, connection.password or ""])
        if connection and connection.conn_type not in ("spark", "k8s"):
            raise JobError(f"conn_id '{self.conn_id}' is of type {connection.conn_type}, not spark or spark_connect.")
        from airflow_dq._launch.submit import Submission

        submission = Submission(launcher, folder)
        self._stop = submission.stop
        return submission.run(Request(job), credentials, context)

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
                return runner.run(SparkEnvironment(spark, credentials), job, hidden)
            finally:
                self._stop = None

    def on_kill(self) -> None:
        if self._stop:
            self._stop()


@dataclass(frozen=True)
class TaskRunner:
    """Runs the pipeline's jobs on a task's engine."""

    task: SparkTask
    context: Context

    def measure(self, job: CheckJob) -> Measurements:
        return self.task._run(self.context, lambda scratch: job, Measurements)

    def publish(self, job: PublishJob) -> Published:
        from airflow_dq._job import rehearsal

        if published := rehearsal.perform(job):
            return published
        job = replace(job, work_dir=self.task._work_root)
        return self.task._run(self.context, lambda scratch: replace(job, scratch=scratch), Published)

    def discard(self, staging: str) -> None:
        _pipeline.discard_staged(staging, lambda: work_files(staging, self.task._launcher).delete(staging))


def argument_of(task: Any, name: str) -> Any:
    """An argument of another task in the DAG, before Jinja. None if it has no such one, or is mapped over it."""
    return (task.partial_kwargs if task.is_mapped else vars(task)).get(name)


@dataclass(frozen=True)
class Engine:
    """Where and how a task runs Spark. Its options may hold secrets, so it is read from the DAG and never stored."""

    conn_id: str | None
    name: str | None
    options: Mapping[str, Any] = field(compare=False, repr=False)

    @classmethod
    def of(cls, task: Any) -> "Engine":
        held = argument_of(task, "spark_options")  # which a mapped task has not gathered yet
        options = held or SparkOptions({name: argument_of(task, name) for name in SUBMIT_OPTIONS})
        return cls(argument_of(task, "conn_id"), argument_of(task, "engine"), options.values)

    def follows(self, check: "Engine") -> bool:
        """Whether a publish with this engine runs on the check's, whose options it then inherits."""
        return self == check or not (self.conn_id or self.name)


def as_template(value: Any, role: str = "location") -> Any:
    """A path object or an Asset as text, so that Jinja renders it and Airflow can store it."""
    value = without_assets(value, role)
    if isinstance(value, dict):
        return {key: as_template(item) for key, item in value.items()}
    return str(value) if isinstance(value, os.PathLike) or type(value).__name__ == "ObjectStoragePath" else value


def task_error(error: SuiteError | JobError) -> Exception:
    """The error without its frames. A broken suite is not retried: it would fail in the same way."""
    return AirflowFailException(str(error)) if isinstance(error, SuiteError) else error.with_traceback(None)
