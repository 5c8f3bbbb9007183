"""Reaches HDFS, YARN and Kubernetes from a task, through the clients inside Spark's own jars.

So a worker needs no `hdfs`, `yarn` or `kubectl` command, and the cluster's settings apply as they do to spark-submit.
"""

import os
import re
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError
from airflow_dq._launch.launcher_log import cause_of

# With pyspark-shell for an application, spark-submit only serves its JVM on loopback. It starts no session.
_SERVE = ("--master", "local", "--deploy-mode", "client", "--driver-memory", "512m", "pyspark-shell")
_QUICK_START = "-XX:TieredStopAtLevel=1"
_SETTINGS = ("HADOOP_", "YARN_", "SPARK_", "JAVA_", "KRB5")
# Each JVM stays for the next use. It ends when its input closes, so at the latest with this process.
_started: dict[str, tuple["subprocess.Popen[bytes]", Any]] = {}
_starting = threading.Lock()  # the triggerer asks from several threads


@dataclass(frozen=True, repr=False)
class HadoopClient:
    command: list[str]  # spark-submit and its options
    variables: dict[str, str | None]  # None unsets one
    hidden_conf: dict[str, str]  # Spark settings that must stay off the command line

    def jvm(self) -> Any:
        settings = {name: value for name, value in self._environment().items() if name.startswith(_SETTINGS)}
        key = repr((self.command, settings, self.variables, self.hidden_conf))
        with _starting:
            if key not in _started or _started[key][0].poll() is not None:
                _started[key] = self._start()
        return _started[key][1].jvm

    def configuration(self) -> Any:
        from airflow_dq._storage.fs.hadoop_store import hadoop_configuration

        return hadoop_configuration(self.jvm(), self.hidden_conf)

    @contextmanager
    def explaining(self, failure: str, fix: str) -> Iterator[None]:
        """Turn Java's errors into one line, between these two sentences."""
        from py4j.protocol import Py4JError

        try:
            yield
        except Py4JError as error:
            thrown = getattr(error, "java_exception", None)
            words = (thrown.toString() if thrown else str(error)).partition("\n")[0]
            cause = secrets.redact(re.sub(r"; For more details see.*", "", words), self.hidden_conf.values())
            raise JobError(f"{failure}: {cause[:400].rstrip('. ')}. {fix}") from None

    def _environment(self) -> dict[str, str]:
        found = {name: value for name, value in {**os.environ, **self.variables}.items() if value is not None}
        java_options = f"{_QUICK_START} {found.get('SPARK_SUBMIT_OPTS', '')}"
        return found | {"SPARK_SUBMIT_OPTS": java_options, "PYSPARK_PIN_THREAD": "false"}

    def _start(self) -> tuple["subprocess.Popen[bytes]", Any]:
        from py4j.java_gateway import GatewayParameters, JavaGateway

        with tempfile.TemporaryDirectory(prefix="airflow-dq-") as folder, open(f"{folder}/log", "wb") as log:
            address = Path(folder, "address")
            process = subprocess.Popen(
                [*self.command, *_SERVE],
                env=self._environment() | {"_PYSPARK_DRIVER_CONN_INFO_PATH": str(address)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # a task that is told to stop still needs it, to clean up
            )
            while not address.exists():
                if process.poll() is not None:
                    cause = cause_of(Path(log.name).read_text(errors="replace"))
                    raise JobError(f"{self.command[0]} could not start Hadoop's client:\n{secrets.redact(cause)}")
                time.sleep(0.05)
            content = address.read_bytes()
        port, length = struct.unpack_from("!ii", content)
        return process, JavaGateway(
            gateway_parameters=GatewayParameters(port=port, auth_token=content[-length:].decode())
        )
