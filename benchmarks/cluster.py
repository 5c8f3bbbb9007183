"""Counts what the command reads and shuffles on a standalone cluster with two workers, from Spark's event log."""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from airflow_dq._launch.installation import spark_home
from airflow_dq._storage.read.csv_validation import RECORDS_HERE
from benchmarks.whole import COMMAND, DATA, DIRTY, OUT, as_csv, run
from benchmarks.workloads import KEY_RULES, ROW_RULES

ROWS = 6_001_215
EVENTS = OUT / "events"
WRITING = ["--target", OUT / "kept", "--quarantine", OUT / "bad"]
WITH_KEYS = {"rules": ROW_RULES + KEY_RULES, "references": {"orders": {"path": str(DATA / "scale1/orders.parquet")}}}
SUITES = {
    "rows": {"rules": ROW_RULES},
    "rows of CSV": {"rules": ROW_RULES},
    "keys": WITH_KEYS,
    "watch": {"watch": "all"},
    "gate": {"rules": ROW_RULES},
    "gate with keys": WITH_KEYS,
    "gate on CSV": {"rules": ROW_RULES},
}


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
    found, executors, text_stages = Counter(), set(), set()
    for event in map(json.loads, log.read_text().splitlines()):
        if (stage := event.get("Stage Info")) and re.search("Scan (csv|text)", json.dumps(stage["RDD Info"])):
            text_stages.add(stage["Stage ID"])
        if metrics := event.get("Task Metrics"):
            found["read"] += metrics["Input Metrics"]["Records Read"]
            found["text"] += metrics["Input Metrics"]["Records Read"] * (event["Stage ID"] in text_stages)
            found["shuffled"] += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
            found["returned"] += metrics["Result Size"]
            executors.add(event["Task Info"]["Executor ID"])
    return found, executors


def measure(name: str, master: str, keys: dict) -> None:
    source, writes = as_csv() if "CSV" in name else DIRTY, name.startswith("gate")
    shutil.rmtree(OUT, ignore_errors=True)
    EVENTS.mkdir(parents=True)
    (OUT / "suite.json").write_text(json.dumps({"name": "bench", "defaults": {"action": "drop"}, **keys}))
    conf = {"master": master, "driver.host": "127.0.0.1", "ui.enabled": "false", "eventLog.dir": EVENTS}
    conf |= {"eventLog.enabled": "true", "eventLog.compress": "false", "eventLog.rolling.enabled": "false"}
    options = [f"--conf=spark.{key}={value}" for key, value in conf.items()]
    history = ["--history", OUT / "history.db"] if "watch" in keys else []
    run(COMMAND, "check", OUT / "suite.json", "--source", source, *options, *history, *WRITING * writes)
    found, executors = totals()
    # The driver parses the first records itself, which the log does not show.
    of_file = f", {(found['text'] + RECORDS_HERE) / ROWS:.2f} reads of the CSV file" * (source != DIRTY)
    print(
        f"{name:<16}{found['read'] / ROWS:5.2f} scans {found['shuffled'] / ROWS:8.3f} shuffled bytes per row "
        f"{found['returned'] / 1000:8,.0f} kB to the driver, from {len(executors)} executors{of_file}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SUITES)}. Default: all")
    names = parser.parse_args().names or SUITES
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": "2.13"}
    os.environ["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    with cluster() as master:
        for name in names:
            measure(name, master, SUITES[name])


if __name__ == "__main__":
    main()
