"""Counts what the command reads and shuffles on a standalone cluster with two workers, from Spark's event log."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from airflow_dq._launch.installation import spark_home
from benchmarks.whole import COMMAND, DATA, DIRTY, OUT, as_csv, run
from benchmarks.workloads import KEY_RULES, ROW_RULES

ROWS = 6_001_215
EVENTS = OUT / "events"
WRITING = ["--target", OUT / "kept", "--quarantine", OUT / "bad"]
WITH_KEYS = {"rules": ROW_RULES + KEY_RULES, "references": {"orders": {"path": str(DATA / "scale1/orders.parquet")}}}


@contextmanager
def cluster() -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    master, start = f"spark://127.0.0.1:{port}", spark_home() / "bin/spark-class"
    local = ["--host", "127.0.0.1", "--webui-port", "0"]
    worker = [start, "org.apache.spark.deploy.worker.Worker", *local, "--cores", "1", "--memory", "2g"]
    commands = [[start, "org.apache.spark.deploy.master.Master", *local, "--port", str(port)]]
    commands += [[*worker, "--work-dir", DATA / f"worker{number}", master] for number in (1, 2)]
    with ExitStack() as running:
        for command in commands:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            running.enter_context(process)
            running.callback(process.terminate)
            time.sleep(5)  # a worker that finds no master waits long before it tries again
        yield master


def totals() -> tuple[Counter, set[str]]:
    """Over all tasks, and the executors that ran them."""
    (log,) = EVENTS.iterdir()
    found, executors = Counter(), set()
    for event in map(json.loads, log.read_text().splitlines()):
        if metrics := event.get("Task Metrics"):
            found["read"] += metrics["Input Metrics"]["Records Read"]
            found["shuffled"] += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            found["returned"] += metrics["Result Size"]
            executors.add(event["Task Info"]["Executor ID"])
    return found, executors


def measure(name: str, master: str, keys: dict, source: Path = DIRTY, writes: bool = False) -> None:
    shutil.rmtree(OUT, ignore_errors=True)
    EVENTS.mkdir(parents=True)
    (OUT / "suite.json").write_text(json.dumps({"name": "bench", "defaults": {"action": "drop"}, **keys}))
    conf = {"master": master, "driver.host": "127.0.0.1", "ui.enabled": "false", "eventLog.dir": EVENTS}
    conf |= {"eventLog.enabled": "true", "eventLog.compress": "false", "eventLog.rolling.enabled": "false"}
    options = [f"--conf=spark.{key}={value}" for key, value in conf.items()]
    history = ["--history", OUT / "history.db"] if "watch" in keys else []
    run(COMMAND, "check", OUT / "suite.json", "--source", source, *options, *history, *WRITING * writes)
    found, executors = totals()
    print(
        f"{name:<16}{found['read'] / ROWS:5.2f} scans {found['shuffled'] / ROWS:8.3f} shuffled bytes per row "
        f"{found['returned'] / 1000:8,.0f} kB to the driver, from {len(executors)} executors",
        flush=True,
    )


def main() -> None:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": "2.13"}
    os.environ["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    csv = as_csv()
    with cluster() as master:
        measure("rows", master, {"rules": ROW_RULES})
        measure("rows of CSV", master, {"rules": ROW_RULES}, csv)
        measure("keys", master, WITH_KEYS)
        measure("watch", master, {"watch": "all"})
        measure("gate", master, {"rules": ROW_RULES}, writes=True)
        measure("gate with keys", master, WITH_KEYS, writes=True)


if __name__ == "__main__":
    main()
