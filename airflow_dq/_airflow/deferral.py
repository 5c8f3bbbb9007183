"""Frees the worker while a job runs in cluster mode on YARN or Kubernetes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_dq._airflow.hooks import state_of
from airflow_dq._airflow.work import Order
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Request, Result
from airflow_dq._launch import clusters, connections
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.reaper import Reaper
from airflow_dq._launch.work_files import work_files

if TYPE_CHECKING:
    from airflow_dq._airflow.spark_task import SparkTask

RESUME = "_resume"
_FAILED_POLLS = 5
# What it takes to ask the cluster.
_LOGIN_OPTIONS = (
    "conf",
    "env_vars",
    "spark_binary",
    "properties_file",
    "deploy_mode",
    "keytab",
    "principal",
    "proxy_user",
)
_log = logging.getLogger("airflow.task")


def defer_if_remote(task: "SparkTask", context: Context, order: Order) -> None:
    """Any other job has its driver in this task, which must then stay."""
    if task.engine == "sail" or not clusters.cluster_of(launcher := task._launcher()):
        return
    from airflow_dq._launch.submit import Submission

    work, request = task._work(context), Request(order.job)
    folder = work.make_job_folder(work.new_job_path())
    try:
        order.leave_notes(folder)
        submission = Submission(launcher, folder, request)
        task._stop = submission.stop
        submission.start(connections.credentials(order.job.locations), context)
    except BaseException:
        folder.delete()
        raise
    started = context["ti"].start_date
    left = task.execution_timeout and task.execution_timeout - (datetime.now(UTC) - started)
    trigger = JobTrigger(task.conn_id, _login(launcher), folder.path, request.nonce, launcher.poll_seconds)
    task.defer(trigger=trigger, method_name=RESUME, timeout=left)


def _login(launcher: Launcher) -> dict[str, Any]:
    """Airflow stores these, so they hold no secret."""
    options = {name: launcher.options[name] for name in _LOGIN_OPTIONS if name in launcher.options}
    return {
        name: connections.public_values(value) if isinstance(value, dict) else value for name, value in options.items()
    }


def answer(task: "SparkTask", context: Context, event: dict[str, Any]) -> tuple[Order, Result]:
    from airflow_dq._launch.submit import Submission

    folder = task._work(context).job_folder_at(event["folder"])
    try:
        left = Order.left_in(folder)
        if left is None:
            end_job(task, context)
            raise JobError(f"The job's request is gone from {folder.uri}. Run this task again.")
        if event["problem"]:
            _log.warning("The triggerer cannot follow the job, so this task waits for it. %s", event["problem"])
        submission = Submission(task._launcher(), folder, left[1])
        task._stop = submission.stop
        return left[0], submission.finish(has_ended=not event["problem"])
    finally:
        folder.delete()


def end_job(task: "SparkTask", context: Context) -> None:
    work = task._work(context)
    try:
        work.remove_job_folders()
        if cluster := clusters.cluster_of(task._launcher()):
            Reaper(cluster, clusters.task_tag(work.owner)).reap()
    except JobError as error:
        _log.warning("%s The next try of this task ends it before it starts.", error)


class JobTrigger(BaseTrigger):
    """Fires when a job's application has ended, or with a `problem` if it cannot tell."""

    def __init__(self, conn_id: str | None, options: dict[str, Any], folder: str, nonce: str, interval: float) -> None:
        super().__init__()
        self.conn_id, self.options, self.folder, self.nonce, self.interval = conn_id, options, folder, nonce, interval
        self._cluster: clusters.Cluster | None = None

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("conn_id", "options", "folder", "nonce", "interval")
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        try:
            problem = await self._wait()
        except asyncio.CancelledError:
            # A triggerer that stops cancels its triggers too, and then the job goes on.
            with suppress(Exception):  # if Airflow cannot be asked, the next try ends the job
                ti: Any = self.task_instance
                if await sync_to_async(state_of)(ti.task_id, ti) != "deferred":
                    await sync_to_async(self._end, thread_sensitive=False)()
            raise
        yield TriggerEvent({"folder": self.folder, "problem": problem})

    async def _wait(self) -> str:
        failures = 0
        while True:
            try:
                found, failures = await sync_to_async(self._applications, thread_sensitive=False)(), 0
                if not found:
                    return "It finds no application. Has it the workers' settings, such as HADOOP_CONF_DIR?"
                if all(application.has_ended for application in found):
                    return ""
            except (JobError, OSError) as error:
                if (failures := failures + 1) == _FAILED_POLLS:
                    return str(error)
            await asyncio.sleep(self.interval)

    def _launcher(self) -> Launcher:
        return Launcher(connections.get(self.conn_id) if self.conn_id else None, self.options)

    def _applications(self) -> list[clusters.Application]:
        self._cluster = self._cluster or clusters.cluster_of(self._launcher())
        return self._cluster.applications(clusters.job_tag(self.nonce)) if self._cluster else []

    def _end(self) -> None:
        if cluster := clusters.cluster_of(self._launcher()):
            cluster.end(clusters.job_tag(self.nonce))
        work_files(self.folder, self._launcher).delete(self.folder)
