"""What spark-submit starts: reads a request from the work location, and writes its answer beside it."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from pyspark import SparkContext
from pyspark.sql import SparkSession

from airflow_dq._core import driver_protocol, secrets, wire
from airflow_dq._core.jobs import Answer, Failure, Request
from airflow_dq._job import runner
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.hadoop_store import HadoopStore, alias_s3, hadoop_configuration
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.fs.stores import Store


def main(folder: str) -> int:
    _end_with_the_task()
    pad = os.environ.pop(secrets.KEY_VARIABLE, "")
    # On the task's machine, the secrets come first: the work location may need them.
    local_file = os.environ.pop(driver_protocol.SEALED_VARIABLE, None)
    opened = secrets.unseal(_read(LocalStore(), local_file), pad) if local_file else {}
    store = _store_before_the_session(folder, opened.get("conf", {}))
    if not store.kind(f"{folder}/{driver_protocol.REQUEST}"):
        print(f"The driver cannot see {folder}. {driver_protocol.SHARE_WORK_DIR}", file=sys.stderr)
        return 1
    request = wire.loads(_read(store, f"{folder}/{driver_protocol.REQUEST}"), Request)
    if pad and not local_file:
        opened = secrets.unseal(_read(store, f"{folder}/{driver_protocol.SEALED}"), pad)
    spark = SparkSession.builder.config(map=opened.get("conf", {})).getOrCreate()
    env = SparkEnvironment(spark, opened.get("credentials", {}))
    if env.backend.has_driver:
        alias_s3(spark._jsc.hadoopConfiguration())
    result = runner.run(env, request.job, opened.get("conf", {}).values())
    store.write(f"{folder}/{driver_protocol.ANSWER}", wire.dumps(Answer(request.fingerprint, result)).encode())
    spark.stop()
    return int(isinstance(result, Failure))


def _store_before_the_session(folder: str, secret_conf: dict[str, str]) -> Store:
    """A remote driver's session needs the secrets in the work location, so that is opened first."""
    if folder.startswith("/"):
        return LocalStore()
    SparkContext._ensure_initialized()
    return HadoopStore(SparkContext._jvm, hadoop_configuration(SparkContext._jvm, secret_conf), folder)


def _read(store: Store, path: str) -> str:
    with store.open(path) as file:
        return file.read().decode()


def _end_with_the_task() -> None:
    """A task that is killed outright cannot stop its job, which could then commit beside the retry."""
    host, _, task = os.environ.get(driver_protocol.OWNER_VARIABLE, "").rpartition(":")
    if host != socket.gethostname():
        return
    launcher = os.getppid()

    def watch() -> None:
        with suppress(ProcessLookupError):
            while os.getppid() == launcher:
                with suppress(PermissionError):
                    os.kill(int(task), 0)
                time.sleep(0.2)
        if os.getppid() == launcher and "PYSPARK_GATEWAY_PORT" in os.environ:
            os.kill(launcher, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
