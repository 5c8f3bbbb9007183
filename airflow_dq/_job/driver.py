"""What spark-submit starts: reads a request from the work location, and writes its answer beside it."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from pyspark import SparkContext
from pyspark.sql import SparkSession

from airflow_dq._core import handover, secrets, wire
from airflow_dq._core.jobs import Answer, Failure, Request
from airflow_dq._job import runner
from airflow_dq._storage.site import Site
from airflow_dq._storage.stores import HadoopStore, LocalStore, Store


def main(folder: str) -> int:
    _end_with_the_task()
    store = _store_before_the_session(folder)
    if not store.kind(f"{folder}/{handover.REQUEST}"):
        print(f"The driver cannot see {folder}. {handover.SHARE_WORK_DIR}", file=sys.stderr)
        return 1
    request = wire.loads(_read(store, f"{folder}/{handover.REQUEST}"), Request)
    pad = os.environ.pop(secrets.KEY_VARIABLE, None)
    opened = secrets.unseal(_read(store, f"{folder}/{handover.SEALED}"), pad) if pad else {}
    spark = SparkSession.builder.config(map=opened.get("conf", {})).getOrCreate()
    result = runner.run(Site(spark, opened.get("credentials", {})), request.job, opened.get("conf", {}).values())
    store.write(f"{folder}/{handover.ANSWER}", wire.dumps(Answer(request.fingerprint, result)).encode())
    spark.stop()
    return int(isinstance(result, Failure))


def _store_before_the_session(folder: str) -> Store:
    """The session needs the secrets in the work location, so this uses the settings of the launch alone."""
    if folder.startswith("/"):
        return LocalStore()
    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    hadoop_conf = jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(jvm.SparkConf())
    return HadoopStore(jvm, hadoop_conf, folder)


def _read(store: Store, path: str) -> str:
    with store.open(path) as file:
        return file.read().decode()


def _end_with_the_task() -> None:
    """A task that is killed outright cannot stop its job, which could then commit beside the retry."""
    host, _, task = os.environ.get(handover.OWNER_VARIABLE, "").rpartition(":")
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
