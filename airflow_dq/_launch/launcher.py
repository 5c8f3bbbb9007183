"""Which spark-submit a task uses, and where that sends its jobs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_dq._core.errors import JobError
from airflow_dq._launch import connections, installation
from airflow_dq._launch.hadoop import HadoopClient

# Spark hands these on to a remote driver, where this machine's paths mean nothing.
_WORKERS_OWN = ("PYSPARK_DRIVER_PYTHON", "PYTHONPATH")
_CONNECTOR_OPTIONS = ("jars", "packages", "exclude_packages", "repositories", "driver_class_path")
_KUBERNETES_LOGIN = tuple(
    f"spark.kubernetes.{name}" for name in ("namespace", "context", "trust.", "authenticate.submission.", "submission.")
)


class Launcher:
    """`options` are the Spark provider's arguments."""

    def __init__(self, connection: Any, options: Mapping[str, Any]) -> None:
        self.connection, self.options = connection, dict(options)
        self.conf: dict[str, Any] = dict(options.get("conf") or {})
        self.env_vars: dict[str, Any] = dict(options.get("env_vars") or {})
        self.master = _master_of(connection) if connection else str(self.conf.get("spark.master", "local[*]"))
        self._extra = connection.extra_dejson if connection else {}

    @property
    def is_remote(self) -> bool:
        stated = self.options.get("deploy_mode") or self._extra.get("deploy-mode")
        return bool((stated or self.conf.get("spark.submit.deployMode")) == "cluster")

    @property
    def is_yarn(self) -> bool:
        return "yarn" in self.master and not self.is_kubernetes

    @property
    def is_kubernetes(self) -> bool:
        return "k8s" in self.master

    @property
    def poll_seconds(self) -> float:
        return float(self.options.get("status_poll_interval") or 10)

    def binary(self) -> tuple[str, dict[str, str | None]]:
        """The spark-submit to run, and the variables that make it find its own Spark and Python. None unsets one."""
        named = self.options.get("spark_binary") or self._extra.get("spark-binary")
        found = shutil.which(named or "spark-submit") if named or self.connection else None
        if named and not found and named != "spark-submit":
            raise JobError(f"The spark_binary '{named}' does not exist, or cannot be run.")
        variables: dict[str, str | None] = {"SPARK_LOCAL_IP": "127.0.0.1"} if self.master.startswith("local") else {}
        given = {*os.environ, *self.env_vars}
        if found is None:
            installation.require_java()
            home = installation.spark_home()
            found, python = str(home / "bin" / "spark-submit"), Path(sys.executable)
            variables["SPARK_HOME"] = str(home)
        else:
            python = Path(found).with_name("python3")
            if "SPARK_HOME" not in given and (installed := _spark_installed_by_pip(python)):
                variables["SPARK_HOME"] = installed
        if self.is_remote:
            variables |= dict.fromkeys(_WORKERS_OWN)
        elif python.exists() and not {"PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"} & given:
            variables["PYSPARK_DRIVER_PYTHON"] = str(python)
        return found, variables

    def hadoop_client(self, with_connectors: bool = False) -> HadoopClient:
        """A client with the settings and the identity of this launcher's jobs."""
        binary, variables = self.binary()
        hidden = connections.secret_values(self.conf)
        prefixes, conf = ["spark.hadoop.", "spark.kerberos.", *_KUBERNETES_LOGIN], dict(self.conf)
        if self.is_kubernetes and self._extra.get("namespace"):
            conf.setdefault("spark.kubernetes.namespace", self._extra["namespace"])
        flags = {**self._kerberos_login(), **self._flags("properties_file", "proxy_user")}
        if with_connectors:
            prefixes += ["spark.jars", "spark.driver.extraClassPath"]
            flags |= self._flags(*_CONNECTOR_OPTIONS)
        command = [binary]
        for name, value in conf.items():
            if name.startswith(tuple(prefixes)) and name not in hidden:
                command += ["--conf", f"{name}={value}"]
        for flag, value in flags.items():
            command += [flag, value]
        variables |= {name: str(value) for name, value in self.env_vars.items()}
        return HadoopClient(command, variables, hidden)

    def _flags(self, *names: str) -> dict[str, str]:
        return {f"--{name.replace('_', '-')}": str(self.options[name]) for name in names if self.options.get(name)}

    def _kerberos_login(self) -> dict[str, str]:
        keytab = self.options.get("keytab")
        principal = self.options.get("principal") or self._extra.get("principal")
        if not keytab and self._extra.get("keytab"):
            from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

            # The connection holds the keytab's content, which the hook saves as a file.
            keytab = SparkSubmitHook(conn_id=self.connection.conn_id, principal=principal)._connection["keytab"]
        return {"--keytab": str(keytab), "--principal": str(principal)} if keytab and principal else {}


def _master_of(connection: Any) -> str:
    """As the Spark provider puts it together."""
    host = connection.host or ""
    is_whole = connection.conn_type == "spark" and ("://" in host or not connection.port)
    master = host if is_whole else f"{connection.conn_type}://{host}"
    return f"{master}:{connection.port}" if connection.port else master


def _spark_installed_by_pip(python: Path) -> str | None:
    """Left alone, pip's launcher takes the pyspark of whichever Python it finds, which may be Airflow's."""
    finder = python.with_name("find_spark_home.py")
    if not (python.exists() and finder.exists()):
        return None
    home = subprocess.run([python, "-E", finder], capture_output=True, text=True).stdout.strip()
    return home if os.path.isdir(home) else None
