"""A Spark 3.5 job whose Python has no Airflow. `make spark35` installs it as docs/deployment.md says."""

import json
import os
import subprocess
import tomllib

import pytest

from airflow_dq.history import History
from tests.helpers import POSITIVE, ROOT, ids, write_rows
from tests.jvm import QUICK_JVM

JOB = """
import json, sys
from importlib import util
from pathlib import Path

assert util.find_spec("airflow") is None
attempts = []

class Watcher:
    def find_spec(self, name, path=None, target=None):
        attempts.append(name)

sys.meta_path.insert(0, Watcher())

from pyspark.sql import SparkSession
import airflow_dq as dq
from airflow_dq.history import History

spark = SparkSession.builder.getOrCreate()
rows, suite, history = spark.read.parquet("in.parquet"), dq.Suite.load("orders.yaml"), History("history.db")

@dq.expectations(quarantine="bad", batch_id="today", history=history)
@dq.expect_or_drop("positive", "qty > 0")
@dq.expect("monday", "day = 'mon'")
def decorated():
    return rows

@dq.expect_or_fail("positive", "qty > 0")
def strict():
    return rows

def ids(frame):
    return sorted(row.id for row in frame.collect())

parts = dq.split(rows, suite)
seen = {
    "spark": spark.version[:3],
    "check": dq.check(rows, suite, history=history).rules[0].violations,
    "split": [ids(parts.kept), ids(parts.dropped)],
    "decorated": [ids(decorated()), ids(decorated())],
}
try:
    strict()
except dq.Halted as halt:
    seen["halt"] = halt.report.verdict
seen["airflow"] = [name for name in attempts if name.partition(".")[0] == "airflow"]
Path("seen.json").write_text(json.dumps(seen))
"""


def run(program, *arguments, folder):
    """With this clone's code, because the installed copy is as old as the last `make spark35`."""
    env = os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{program.parent}:{os.environ['PATH']}"}
    return subprocess.run([program, *arguments], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.stack
def test_check_split_and_the_decorators_with_a_quarantine_and_a_history(spark35, tmp_path):
    write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 0, "mon"), (3, 7, "tue")])
    (tmp_path / "orders.yaml").write_text(json.dumps({"name": "orders", "rules": [POSITIVE | {"action": "drop"}]}))
    (tmp_path / "job.py").write_text(JOB)
    quick = ["--driver-java-options", QUICK_JVM, "-c", "spark.sql.shuffle.partitions=2", "-c", "spark.ui.enabled=false"]
    done = run(spark35, "--master", "local[2]", *quick, "job.py", folder=tmp_path)
    assert done.returncode == 0, done.stdout
    assert json.loads((tmp_path / "seen.json").read_text()) == {
        "spark": "3.5",
        "check": 1,
        "split": [[1, 3], [2]],
        "decorated": [[1, 3], [1, 3]],
        "halt": "halt",
        "airflow": [],
    }
    assert ids(tmp_path / "bad") == [2]
    entries = History(tmp_path / "history.db")._store.entries(last=9)
    assert [(entry.suite, entry.rows_dropped) for entry in entries] == [("orders", 1), ("decorated", 1)]


def test_the_doctor_needs_no_airflow(spark35, tmp_path):
    done = run(spark35.with_name("airflow-dq"), "doctor", "--work-dir", "work", "--history", "h.db", folder=tmp_path)
    said = " ".join(done.stdout.split())
    assert done.returncode == 0, done.stdout + done.stderr
    for line in ("ok Airflow not installed", "ok spark-submit Spark 3.5.", f"ok History {tmp_path}/h.db"):
        assert line in said


def test_what_needs_airflow_says_so(spark35, tmp_path):
    source = {"jdbc": {"conn_id": "shop", "table": "orders"}}
    suite = {"name": "orders", "source": source, "rules": [POSITIVE | {"action": "warn"}]}
    (tmp_path / "orders.yaml").write_text(json.dumps(suite))
    for command in (["history"], ["check", "orders.yaml"]):
        done = run(spark35.with_name("airflow-dq"), *command, folder=tmp_path)
        assert (done.returncode, "Python has no Airflow" in done.stderr) == (2, True)


def test_the_requirements_are_the_packages_own_less_airflow_and_pyspark():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (ROOT / "requirements/without-airflow.txt").read_text().splitlines()
    listed = [line for line in lines if not line.startswith("#")]
    assert listed == [name for name in declared if not name.startswith(("apache-airflow", "pyspark"))]
