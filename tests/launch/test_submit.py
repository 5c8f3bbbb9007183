"""The hand-over to spark-submit, and its faults."""

import json
import os
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._launch.clusters import Yarn
from airflow_dq._launch.hadoop import HadoopClient
from airflow_dq._launch.reaper import Reaper
from tests.helpers import POSITIVE, ROOT, write_rows
from tests.servers import JDBC_DRIVER, PASSWORD, eventually

SUITE = {"name": "s", "rules": [POSITIVE | {"action": "warn"}]}
CHECK = "SparkCheckOperator(task_id='check', suite=SUITE, **OPTIONS)"
ENDLESS = {"query": "SELECT id % 7 + 1 AS qty FROM range(0, 1000000000000000, 1, 1)"}


def stand_in(folder, behaviour):
    binary = folder / "spark-submit"
    script = Path(__file__).with_name("stand_in.py")
    binary.write_text(
        f"#!/bin/sh\nenv | grep -E '^(PYSPARK_|PYTHONPATH|SPARK_HOME)' > {folder}/variables\n"
        f'PYTHONPATH={ROOT} exec {sys.executable} {script} {folder}/notes {behaviour} "$@"'
    )
    binary.chmod(0o755)
    return str(binary)


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("silent", "ended without a report"),
        ("half", "A work file is incomplete"),
        ("stale", "answers another plan"),
        ("crash", "OutOfMemoryError: Java heap space"),
    ],
)
def test_a_job_without_its_own_whole_report_is_a_failure(airflow, tmp_path, behaviour, cause):
    options = {"source": "in", "spark_binary": stand_in(tmp_path, behaviour), "work_dir": str(tmp_path / "work")}
    run = airflow.run(CHECK, SUITE=SUITE, OPTIONS=options)
    assert (run.states["check"], run.xcoms) == ("failed", {})
    assert cause in run.log
    assert not list((tmp_path / "work/jobs").iterdir())


def test_the_spark_providers_options_are_passed_on(airflow, tmp_path):
    options = {
        "conf": {"spark.x": "{{ dag.dag_id[:3] }}"},
        "packages": "a:b:1",
        "executor_memory": "3g",
        "name": "mine",
    }
    airflow.run(CHECK, SUITE=SUITE, OPTIONS={"source": "in", "spark_binary": stand_in(tmp_path, "silent"), **options})
    command = " ".join(json.loads((tmp_path / "notes").read_text())["arguments"])
    for part in ("--master local[*]", "--conf spark.x=dag", "--packages a:b:1", "--executor-memory 3g", "--name mine"):
        assert part in command


def in_cluster_mode(monkeypatch, master):
    cluster = {"conn_type": "spark", "host": master, "extra": {"deploy-mode": "cluster"}}
    monkeypatch.setenv("AIRFLOW_CONN_CLUSTER", json.dumps(cluster))


def test_a_remote_driver_is_not_given_the_workers_python(airflow, tmp_path, monkeypatch):
    in_cluster_mode(monkeypatch, "k8s://https://127.0.0.1:1")
    monkeypatch.setenv("PYTHONPATH", "/opt/airflow")
    monkeypatch.setenv("PYSPARK_PYTHON", "/on/the/cluster/python")
    # As pip lays them out beside spark-submit.
    (tmp_path / "python3").symlink_to(sys.executable)
    (tmp_path / "find_spark_home.py").write_text(f"print({str(tmp_path)!r})")
    options = {"source": "in", "conn_id": "cluster", "spark_binary": stand_in(tmp_path, "crash")}
    run = airflow.run(CHECK, SUITE=SUITE, OPTIONS=options)
    variables = dict(line.split("=") for line in (tmp_path / "variables").read_text().splitlines())
    assert (variables["PYSPARK_PYTHON"], variables["SPARK_HOME"]) == ("/on/the/cluster/python", str(tmp_path))
    assert not {"PYSPARK_DRIVER_PYTHON", "PYTHONPATH"} & set(variables)
    assert "a remote driver need a shared work_dir" in run.log


def test_a_retry_does_not_start_while_yarn_cannot_be_asked_for_the_old_job(airflow, tmp_path, monkeypatch):
    in_cluster_mode(monkeypatch, "yarn")
    binary = tmp_path / "spark-submit"
    binary.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\necho "Kerberos login failed"\nexit 1')
    binary.chmod(0o755)
    body = f"{CHECK[:-1]}, retries=1, retry_delay=timedelta(0))"
    run = airflow.run(body, SUITE=SUITE, OPTIONS={"source": "in", "conn_id": "cluster", "spark_binary": str(binary)})
    assert (run.states["check"], run.tries["check"]) == ("failed", 2)
    assert (tmp_path / "calls").read_text().count("--master yarn") == 1
    assert re.search(r"tag airflow-dq-task-\w+ may still be running", run.log)


def test_a_launcher_that_outlives_its_task_is_ended_before_it_can_submit():
    tag = uuid.uuid4().hex
    waiting = [sys.executable, "-c", "import time; time.sleep(600)", "--conf"]
    own = subprocess.Popen([*waiting, f"spark.yarn.tags=nightly,{tag}"])
    other = subprocess.Popen([*waiting, f"spark.yarn.tags=nightly,{tag}0"])
    try:
        with pytest.raises(JobError, match="could not start Hadoop's client"):
            Reaper(Yarn(HadoopClient(["false"], {}, {}), "yarn"), tag).reap()
        assert (own.wait(timeout=10), other.poll()) == (-signal.SIGKILL, None)
    finally:
        for process in (own, other):
            process.kill()
            process.wait()


@pytest.mark.stack
@pytest.mark.parametrize("master", ["yarn", "k8s://https://127.0.0.1:1"])
def test_cluster_mode_reads_a_database_and_shows_its_password_nowhere(
    airflow, postgres, psql, tmp_path, monkeypatch, master
):
    psql("CREATE TABLE orders AS SELECT * FROM (VALUES (1), (0)) t(qty)")
    login = {"host": "127.0.0.1", "port": postgres, "schema": "postgres", "login": "dq", "password": PASSWORD}
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", json.dumps({"conn_type": "postgres", **login}))
    in_cluster_mode(monkeypatch, master)
    monkeypatch.setenv("STORE_KEY", "st0re-key")
    options = {
        "source": {"jdbc": {"conn_id": "shop", "table": "orders"}},
        "conn_id": "cluster",
        "jars": str(JDBC_DRIVER),
        "spark_binary": stand_in(tmp_path, "cluster"),
        "work_dir": str(tmp_path / "work"),
    }
    body = f"import os\n{CHECK[:-1]}, conf={{'spark.hadoop.fs.s3a.secret.key': os.environ['STORE_KEY']}})"
    run = airflow.run(body, SUITE=SUITE, OPTIONS=options)
    assert run.xcoms["check", "anomaly_counts"] == {"positive": 1}
    notes = (tmp_path / "notes").read_text()
    assert '"--deploy-mode", "cluster"' in notes
    kept = "".join(file.read_text() for file in (tmp_path / "work").rglob("*.json"))
    for secret in (PASSWORD, "st0re-key"):
        assert secret not in run.log + run.rendered + str(run.xcoms) + notes + kept


def test_a_wrong_password_is_named_but_not_shown(apache, postgres, psql):
    from tests import helpers

    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": "wr0ng"}}
    with pytest.raises(JobError, match="password authentication failed") as error:
        helpers.run(apache, helpers.check_job({"jdbc": {"conn_id": "db", "table": "t"}}), login)
    assert "wr0ng" not in f"{error.value} {error.value.__notes__}"


def test_a_row_that_makes_a_rule_throw_stays_out_of_the_log(airflow, tmp_path):
    source = write_rows(tmp_path / "in.parquet", [(1, 1, "Private-Value")])
    rule = {"kind": "expression", "name": "as_number", "sql": "CAST(day AS INT) > 0", "action": "warn"}
    run = airflow.run(CHECK, SUITE={"name": "s", "rules": [rule]}, OPTIONS={"source": str(source)})
    assert "rule 'as_number': sql: it failed on some row: [CAST_INVALID_INPUT]" in run.log
    assert "Private-Value" not in run.log


def processes_naming(folder):
    found = psutil.process_iter(["cmdline", "name", "status"])
    return [p for p in found if str(folder) in " ".join(p.info["cmdline"] or []) and p.info["status"] != "zombie"]


@pytest.mark.stack
def test_a_timeout_leaves_no_process(airflow, tmp_path):
    body = f"{CHECK[:-1]}, execution_timeout=timedelta(seconds=12))"
    run = airflow.run(body, SUITE=SUITE, OPTIONS={"source": ENDLESS, "work_dir": str(tmp_path / "work")})
    assert run.states["check"] == "failed"
    assert eventually(lambda: not processes_naming(tmp_path), 10)


@pytest.mark.stack
def test_a_task_that_is_killed_outright_leaves_no_process(airflow, tmp_path):
    file = airflow.write(CHECK, SUITE=SUITE, OPTIONS={"source": ENDLESS, "work_dir": str(tmp_path / "work")})
    file.write_text(file.read_text() + "\nif __name__ == '__main__':\n    dag.test()")
    with subprocess.Popen([sys.executable, file], stdout=subprocess.DEVNULL, env=os.environ) as task:
        try:
            eventually(lambda: any(p.info["name"].startswith("python") for p in processes_naming(tmp_path)))
        finally:
            task.kill()
    assert eventually(lambda: not processes_naming(tmp_path), 60)


def test_a_work_location_in_an_object_store(airflow, s3, tmp_path, monkeypatch):
    variables, client = s3
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    client.upload_file(write_rows(tmp_path / "in.parquet", [(1, 5, "a"), (2, 0, "a")]), "lake", "gate/in.parquet")
    body = """
    quality_gate("g", suite=SUITE, source="s3://lake/gate/in.parquet", work_dir="s3://lake/gate/jobs", engine="sail",
                 target={"path": "s3://lake/gate/out", "format": "delta"}, mode="append")
    """
    run = airflow.run(body, SUITE=SUITE)
    assert run.returned("g.publish")["rows_kept"] == 2
    keys = [found["Key"] for found in client.list_objects_v2(Bucket="lake", Prefix="gate/jobs/")["Contents"]]
    files = sorted(key.removeprefix("gate/jobs/").split("/") for key in keys if not key.endswith("/"))
    assert [parts[0] for parts in files] == ["reports", "reports", "stagings"]  # the last says where `clean` must look
    assert [parts[-1] for parts in files[:2]] == ["decision.json", "report.json"]
