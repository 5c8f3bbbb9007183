"""Runs a job through the Spark provider's spark-submit support."""

import inspect
import json
import logging
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

from airflow_dq._compat import submit_arguments
from airflow_dq._core import driver_protocol, secrets
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Credentials, Failure, Request, Result, failure_in
from airflow_dq._launch import clusters, connections, script, settings
from airflow_dq._launch.job_folder import JobFolder
from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.launcher_log import cause_of
from airflow_dq._launch.processes import ending_descendants, environment
from airflow_dq._launch.reaper import Reaper

_LOCAL = "airflow_dq_local"
_TRACKING_OPTIONS = ("track_driver_via_k8s_api", "yarn_track_via_rm_api")
_log = logging.getLogger("airflow.task")


class Submission:
    """One spark-submit."""

    def __init__(self, launcher: Launcher, folder: JobFolder, request: Request) -> None:
        self.launcher, self.folder, self.request = launcher, folder, request
        self.operator: Any = None
        self._cluster = clusters.cluster_of(launcher)
        self._reaper: Reaper | None = None

    def run(self, credentials: Credentials, context: Any) -> Result:
        heartbeat = self.folder.heartbeat() if self.launcher.is_remote else nullcontext()
        with heartbeat, self._submitted(credentials, context, waits=True) as crash:
            result = self.folder.answer(self.request)
            if result is not None:
                self._leave_application()
        if result is None:
            raise self._without_answer(crash and f"spark-submit failed:\n{crash}")
        if crash and not (isinstance(result, Failure) or failure_in(result, self.request.job)):
            raise JobError(f"spark-submit failed after the job had answered:\n{crash}")
        return result

    def start(self, credentials: Credentials, context: Any) -> None:
        """Hand the job to its cluster, and leave it running there."""
        with self._submitted(credentials, context, waits=False) as crash:
            # On Kubernetes, the provider takes it for a failure that the driver has no exit code yet.
            process = self.operator and self.operator._hook and self.operator._hook._submit_sp
            if not process or process.returncode != 0:
                raise JobError(f"spark-submit failed:\n{crash}")
            self._leave_application()

    def finish(self, has_ended: bool) -> Result:
        """Return the result of a job that `start` has left running."""
        assert self._cluster, "no other job is left"
        tag = clusters.job_tag(self.request.nonce)
        if has_ended and (result := self.folder.answer(self.request)):
            return result
        self._reaper = Reaper(self._cluster, tag)
        try:
            while not all(application.has_ended for application in self._cluster.applications(tag)):
                time.sleep(self.launcher.poll_seconds)
            self._leave_application()
        finally:
            self._end_application()
        if result := self.folder.answer(self.request):
            return result
        ends = [f"{one.id} has ended: {cause_of(one.diagnostics)}" for one in self._cluster.applications(tag)]
        raise self._without_answer("\n".join(ends) or "The job's application was deleted.")

    def _without_answer(self, crash: str | None) -> JobError:
        """What a remote driver prints does not reach this task."""
        uri = self.folder.uri
        if not crash:
            return JobError(f"The Spark job ended without a report in {uri}. {driver_protocol.SHARE_WORK_DIR}")
        if self.launcher.is_remote:
            crash += "\nIf the driver started, its own log on the cluster has the cause."
            crash += f" It may not see {uri}. {driver_protocol.SHARE_WORK_DIR}" if uri.startswith("/") else ""
        return JobError(crash)

    @contextmanager
    def _submitted(self, credentials: Credentials, context: Any, waits: bool) -> Iterator[str | None]:
        """Yield the cause, if spark-submit fails. The application may be running even then, so it is ended."""
        self.folder.ask(self.request)
        with tempfile.TemporaryDirectory(prefix="airflow-dq-") as shipped:
            variables = self._prepare(credentials, Path(shipped), waits)
            try:
                if self._cluster:
                    self._end_earlier_tries(self._cluster)
                    self._reaper = Reaper(self._cluster, clusters.job_tag(self.request.nonce))
                yield self._execute(variables, context)
            finally:
                self._end_application()

    def stop(self) -> None:
        operator, self.operator = self.operator, None
        hook = operator and operator._hook
        try:
            if hook:
                self._stop_launcher(hook)
        finally:
            self._end_application()

    def _execute(self, variables: dict[str, str | None], context: Any) -> str | None:
        """Return the cause, if spark-submit fails."""
        try:
            with environment(variables):
                # Airflow wraps execute() to warn when one operator runs another, which here is on purpose.
                inspect.unwrap(type(self.operator).execute)(self.operator, context)
        except Exception as error:
            return cause_of(str(error))
        except BaseException:
            self.stop()
            raise
        return None

    def _stop_launcher(self, hook: Any) -> None:
        process = hook._submit_sp
        is_running = process and process.poll() is None
        # The provider kills the launcher alone, which would leave the Python driver.
        with ending_descendants(process.pid if is_running else None):
            if is_running and self._cluster:
                # If the hook found it running, it would need a client, such as `yarn`, that few workers have.
                process.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(timeout=2)
            hook.on_kill()

    def _end_earlier_tries(self, cluster: clusters.Cluster) -> None:
        """Their folders are gone by now, so an application that the cluster learns of only later finds no job to do."""
        if self.folder.follows_a_try:
            for application in Reaper(cluster, clusters.task_tag(self.folder.owner)).reap():
                _log.warning("Ended %s, which an earlier try of this task left running.", application)

    def _leave_application(self) -> None:
        reaper, self._reaper = self._reaper, None
        if reaper:
            reaper.dismiss()

    def _end_application(self) -> None:
        reaper, self._reaper = self._reaper, None
        try:
            for application in reaper.reap() if reaper else []:
                _log.info("Ended %s.", application)
        except JobError as error:
            _log.warning("%s The next try of this task ends it before it starts.", error)

    def _prepare(self, credentials: Credentials, shipped: Path, waits: bool) -> dict[str, str | None]:
        """Make the provider's operator, and return the environment for its process."""
        launcher = self.launcher
        binary, variables = launcher.binary()
        hidden_conf = connections.secret_values(launcher.conf)
        env_vars = dict(launcher.env_vars)
        self._refuse_exposed_secrets(hidden_conf)
        if credentials or hidden_conf:
            key = secrets.new_key()
            sealed = secrets.seal({"credentials": credentials, "conf": hidden_conf}, key)
            # A driver on this machine inherits the environment. A remote one gets only env_vars.
            if launcher.is_remote:
                self.folder.write(driver_protocol.SEALED, sealed)
                env_vars[driver_protocol.KEY_VARIABLE] = key
            else:
                file = shipped / driver_protocol.SEALED
                file.write_text(sealed)
                variables |= {driver_protocol.SEALED_VARIABLE: str(file), driver_protocol.KEY_VARIABLE: key}
        if not launcher.is_remote:
            variables[driver_protocol.OWNER_VARIABLE] = f"{socket.gethostname()}:{os.getpid()}"
        if launcher.connection is None:
            variables[f"AIRFLOW_CONN_{_LOCAL.upper()}"] = json.dumps({"conn_type": "spark", "host": launcher.master})
        application = shipped / "airflow_dq_job.py"
        application.write_text(script.text())
        options = {
            "name": "airflow-dq",
            **{name: value for name, value in launcher.options.items() if waits or name not in _TRACKING_OPTIONS},
            "conf": {name: value for name, value in self._conf(waits).items() if name not in hidden_conf},
            "env_vars": env_vars or None,
            "spark_binary": binary,
        }
        self.operator = SparkSubmitOperator(
            task_id=f"airflow_dq_{self.request.nonce}",
            conn_id=launcher.connection.conn_id if launcher.connection else _LOCAL,
            application=str(application),
            application_args=[driver_protocol.FOLDER_FLAG, self.folder.uri],
            **submit_arguments(options),
        )
        return variables

    def _conf(self, waits: bool) -> dict[str, Any]:
        launcher = self.launcher
        conf = settings.defaults(self.request.job, launcher.conf, is_local=launcher.master.startswith("local"))
        if launcher.is_yarn:
            conf["spark.yarn.maxAppAttempts"] = "1"  # retries are Airflow's
        if launcher.is_kubernetes and launcher.is_remote:
            conf["spark.kubernetes.file.upload.path"] = self.folder.uri
        conf |= launcher.conf
        if self._cluster:
            tags = [clusters.task_tag(self.folder.owner), clusters.job_tag(self.request.nonce)]
            conf |= self._cluster.tagging(tags, conf) | ({} if waits else self._cluster.detaching())
        return conf

    def _refuse_exposed_secrets(self, hidden_conf: dict[str, str]) -> None:
        exposed = [name for name in hidden_conf if name.startswith(("spark.kubernetes.", "spark.yarn."))]
        if self.launcher.is_yarn or self.launcher.is_kubernetes:
            exposed += connections.secret_values(self.launcher.env_vars)
        if exposed:
            raise JobError(
                f"{exposed[0]} would stand on the command line of spark-submit. Put it in the cluster's "
                "spark-defaults.conf, in a properties_file, or in a Kubernetes secret."
            )
