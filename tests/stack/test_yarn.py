"""YARN in cluster mode, with Spark 3.5 and the work location on HDFS. No `yarn` or `hdfs` command is used."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.helpers import FLIGHT_COUNTS, FLIGHTS, FLIGHTS_DROPPED, FLIGHTS_KEPT, POSITIVE, ROOT
from tests.jvm import QUICK_JVM
from tests.servers import eventually, jars

pytestmark = pytest.mark.stack


@pytest.fixture
def yarn(hadoop, spark35, tmp_path, monkeypatch):
    """The arguments that send an operator's job to the cluster."""
    (spark_jars,) = spark35.parent.parent.glob("lib/*/site-packages/pyspark/jars")
    defaults = {
        "spark.yarn.jars": f"local:{spark_jars}/*",
        "spark.yarn.report.interval": "200ms",
        "spark.executor.instances": 1,
        "spark.executor.cores": 2,
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": "false",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
    }
    (tmp_path / "spark-defaults.conf").write_text("".join(f"{name} {value}\n" for name, value in defaults.items()))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(hadoop.conf_dir))
    connection = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    monkeypatch.setenv("AIRFLOW_CONN_YARN", json.dumps(connection))
    name = tmp_path.name
    return {"conn_id": "yarn", "spark_binary": str(spark35), "work_dir": f"hdfs:///scratch/{name}", "name": name}


GATE = """
quality_gate(
    "g",
    suite=SUITE,
    source="hdfs:///flights/flights.csv.gz",
    references={"airports": "hdfs:///flights/airports.csv", "planes": "hdfs:///flights/planes.csv"},
    target={"table": "lake.silver.flights", "format": "iceberg"},
    quarantine={"table": "lake.quarantine.flights", "format": "iceberg"},
    mode="append",
    batch_id="2013",
    **OPTIONS,
)
"""


def rows_in_iceberg(hadoop, table):
    metadata = f"/warehouse/{table}/metadata"
    version = hadoop.files.cat_file(f"{metadata}/version-hint.text").decode()
    state = json.loads(hadoop.files.cat_file(f"{metadata}/v{version}.metadata.json"))
    (current,) = (found for found in state["snapshots"] if found["snapshot-id"] == state["current-snapshot-id"])
    assert current["summary"]["total-delete-files"] == "0"
    return int(current["summary"]["total-records"])


@pytest.mark.long
def test_the_flights_go_from_hdfs_to_iceberg_and_a_second_run_changes_nothing(airflow, hadoop, yarn):
    """DQ_FLIGHTS may name a folder with all of 2013, in place of the sample."""
    year = os.environ.get("DQ_FLIGHTS")
    expected = (320_960, 15_816) if year else (FLIGHTS_KEPT, FLIGHTS_DROPPED)
    for name in ("flights.csv.gz", "airports.csv", "planes.csv"):
        hadoop.upload(Path(year or ROOT / "example_dags/data", name), f"/flights/{name}")
    (iceberg,) = (jar for jar in jars("spark-3.5") if "iceberg-spark-runtime" in jar)
    conf = {
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": f"{hadoop.hdfs}/warehouse",
        "spark.sql.catalogImplementation": "in-memory",
        "spark.yarn.tags": "nightly",
    }
    dag = airflow.load(airflow.write(GATE, SUITE=FLIGHTS, OPTIONS={**yarn, "conf": conf, "jars": f"local:{iceberg}"}))
    for _ in range(2):
        run = airflow.test(dag)
        assert run.state == "success"
        assert (rows_in_iceberg(hadoop, "silver/flights"), rows_in_iceberg(hadoop, "quarantine/flights")) == expected

    assert year or run.xcoms["g.check", "anomaly_counts"] == FLIGHT_COUNTS
    report = hadoop.files.cat_file(run.returned("g.check")["report_path"].removeprefix("hdfs://"))
    assert json.loads(report)["rows"] == sum(expected)
    assert hadoop.files.ls(f"/scratch/{yarn['name']}/jobs") == []
    applications = hadoop.applications(yarn["name"])
    assert [application["finalStatus"] for application in applications] == ["SUCCEEDED"] * 4
    assert "nightly" in applications[0]["applicationTags"].split(",")
    assert "PYSPARK_DRIVER_PYTHON" not in hadoop.driver_script(applications[0])


ENDLESS_CHECK = """
SparkCheckOperator(
    task_id="check",
    suite=SUITE,
    source={"query": "SELECT id % 7 + 1 AS qty FROM range(0, 1000000000000000, 1, 1)"},
    execution_timeout=timedelta(hours=1),
    **OPTIONS,
)
"""
SAME_RUN_EACH_TIME = """
if __name__ == "__main__":
    from datetime import UTC, datetime

    day = datetime(2026, 1, 1, tzinfo=UTC)
    dag.test(logical_date=day, run_after=day)
"""


class Worker:
    """Runs one task instance, whose job never ends, in a process that a test can kill."""

    def __init__(self, airflow, hadoop, options, log):
        self.hadoop, self.name, self.log = hadoop, options["name"], log
        suite = {"name": "s", "rules": [POSITIVE | {"action": "warn"}]}
        self.file = airflow.write(ENDLESS_CHECK, SUITE=suite, OPTIONS=options)
        self.file.write_text(self.file.read_text() + SAME_RUN_EACH_TIME)

    def states(self):
        return [application["state"] for application in self.hadoop.applications(self.name)]

    @contextmanager
    def task(self, until):
        """Yield the task's process once its application is in one of these states."""
        earlier = len(self.states())
        with open(self.log, "a") as log:
            task = subprocess.Popen([sys.executable, self.file], stdout=log, stderr=log, start_new_session=True)
        try:
            eventually(lambda: task.poll() is not None or set(self.states()[earlier:]) & set(until))
            assert task.poll() is None, self.log.read_text()[-5000:]
            yield task
        finally:
            kill_with_descendants(task)

    def has_processes(self):
        ids = [application["id"] for application in self.hadoop.applications(self.name)]
        commands = [" ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])]
        return any(application in command for application in ids for command in commands)


def kill_with_descendants(task):
    """As when the machine dies. The descendants go first, so that none can react."""
    if task.poll() is None:
        task.send_signal(signal.SIGSTOP)
        for process in psutil.Process(task.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        task.kill()
    task.wait()


@pytest.fixture
def worker(airflow, hadoop, yarn, tmp_path):
    return Worker(airflow, hadoop, yarn, tmp_path / "log")


SUBMITTED = ("ACCEPTED", "RUNNING")


def test_a_retry_ends_the_job_of_a_dead_worker_first_and_a_timeout_ends_its_own(hadoop, worker):
    with worker.task(until=["RUNNING"]) as task:
        kill_with_descendants(task)
    with worker.task(until=SUBMITTED) as retry:
        old, new = hadoop.applications(worker.name)
        assert old["state"] == "KILLED"
        assert old["finishedTime"] < new["startedTime"]
        assert f"Ended {old['id']}, which an earlier try" in worker.log.read_text()
        retry.send_signal(signal.SIGALRM)  # how execution_timeout tells a task that its time is up
        retry.wait(timeout=120)
    assert "AirflowTaskTimeout" in worker.log.read_text()
    assert worker.states() == ["KILLED", "KILLED"]
    assert eventually(lambda: not worker.has_processes(), 30)


def test_a_task_that_is_killed_ends_its_application(worker):
    """Airflow sends SIGTERM to the task's process group, and does not wait long with SIGKILL."""
    with worker.task(until=SUBMITTED) as task:
        os.killpg(task.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            task.wait(timeout=0.5)
        os.killpg(task.pid, signal.SIGKILL)
        task.wait()
    assert eventually(lambda: worker.states() == ["KILLED"], 60)
    assert eventually(lambda: not worker.has_processes(), 30)


def test_a_task_that_is_killed_outright_ends_its_application(worker):
    with worker.task(until=SUBMITTED) as task:
        task.kill()
        task.wait()
    assert eventually(lambda: worker.states() == ["KILLED"], 60)
