"""airflow-dq doctor, on this environment and on ones that are made to look broken."""

import os
import re
import sqlite3
import subprocess
from importlib import metadata

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._launch import installation, versions
from airflow_dq.history import History, HistoryError
from tests.helpers import BIN
from tests.history.test_store import usual
from tests.servers import PASSWORD


@pytest.fixture
def doctor(tmp_path):
    """Runs the command, and returns its exit code and what it says of each part."""

    def run(*arguments, **variables):
        env = os.environ | {"AIRFLOW_HOME": str(tmp_path / "home"), "PATH": f"{BIN}:{os.environ['PATH']}", **variables}
        command = [BIN / "airflow-dq", "doctor", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        assert not re.search(f"{PASSWORD}|wr0ng", done.stdout + done.stderr)
        lines = re.findall(r"^(ok|problem) +(.{20}) (.*(?:\n +.*)?)", done.stdout, re.M)
        said = {}
        for state, part, text in lines:
            said[part.strip()] = " ".join([*said.get(part.strip(), "").split(), state, *text.split()])
        return done.returncode, said

    return run


def problems(said):
    return [part for part, text in said.items() if text.startswith("problem")]


def test_a_sound_installation_is_described_and_left_as_it_is(doctor, tmp_path):
    code, said = doctor()
    assert (code, problems(said), len(said)) == (0, [], 11)
    assert said["Airflow"] == f"ok {metadata.version('apache-airflow')}"
    assert said["spark-submit"] == f"ok Spark {metadata.version('pyspark')} at {BIN}/spark-submit"
    assert said["Work location"] == f"ok {tmp_path}/home/dq"
    assert said["History"] == f"ok {tmp_path}/home/dq/history.db, which the first check sets up"
    assert list(tmp_path.iterdir()) == []


def test_airflows_settings_are_the_defaults_and_each_problem_has_a_fix(doctor, tmp_path, postgres):
    (tmp_path / "file").touch()
    code, said = doctor(
        AIRFLOW__DQ__WORK_DIR=f"{tmp_path}/file/work",
        AIRFLOW__DQ__HISTORY_CONN_ID="past",
        AIRFLOW_CONN_PAST=f"postgres://dq:wr0ng@127.0.0.1:{postgres}/postgres",
    )
    assert (code, problems(said)) == (1, ["Work location", "History"])
    assert re.search(r"Not a directory.*set \[dq\] work_dir", said["Work location"])
    assert re.search(r"password authentication failed.*Check \[dq\] history_conn_id", said["History"])


def test_an_object_store_and_a_database_are_reached_and_left_as_they_are(doctor, s3, postgres, psql):
    env, client = s3
    database = f"postgresql://dq:{PASSWORD}@127.0.0.1:{postgres}/postgres"
    code, said = doctor("--work-dir", "s3://lake/doctor", "--history", database, **env)
    assert (code, said["Work location"]) == (0, "ok s3://lake/doctor")
    assert client.list_objects_v2(Bucket="lake", Prefix="doctor")["KeyCount"] == 0
    assert psql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
    code, said = doctor("--work-dir", "s3://absent/doctor", **env)
    assert (code, problems(said)) == (1, ["Work location"])
    assert "absent" not in [bucket["Name"] for bucket in client.list_buckets()["Buckets"]]


def test_a_broken_airflow_stops_nothing_else(doctor, tmp_path):
    (tmp_path / "shadow/airflow").mkdir(parents=True)
    (tmp_path / "shadow/airflow/__init__.py").write_text("raise ImportError('no name Styles in structlog')")
    path = os.pathsep.join([str(tmp_path / "shadow"), os.environ.get("PYTHONPATH", "")])
    usual(tmp_path / "h.db", [0])
    code, said = doctor("--history", "h.db", "--work-dir", "s3://key:wr0ng/wr0ng@bucket", PYTHONPATH=path)
    assert (code, problems(said)) == (1, ["Airflow", "Work location"])
    assert re.search("no name Styles in structlog.*constraints file", said["Airflow"])
    assert "holds a password" in said["Work location"]
    assert said["History"] == f"ok {tmp_path}/h.db"


def test_a_history_that_could_store_no_check(tmp_path, postgres, psql):
    sqlite3.connect(tmp_path / "h.db").execute("CREATE TABLE dq_alembic_version AS SELECT '99' AS version_num")
    with pytest.raises(HistoryError, match="a later release"):
        History(tmp_path / "h.db")._store.probe()
    psql(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA public TO reader")
    reader = History(f"postgresql://reader:{PASSWORD}@127.0.0.1:{postgres}/postgres")._store
    with pytest.raises(HistoryError, match="may not write"):
        reader.probe()
    assert usual(f"postgresql://dq:{PASSWORD}@127.0.0.1:{postgres}/postgres", [0])._store.probe()
    psql("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader")
    with pytest.raises(HistoryError, match="may not write"):
        reader.probe()


@pytest.fixture
def install(monkeypatch):
    """Makes it seem that exactly these distributions are installed."""

    def pretend(releases):
        def version(name):
            if name not in releases:
                raise metadata.PackageNotFoundError(name)
            return releases[name]

        monkeypatch.setattr(metadata, "version", version)

    return pretend


AIRFLOW, PROVIDER = {"apache-airflow": "3.1.0"}, "apache-airflow-providers-apache-spark"


@pytest.mark.parametrize(
    ("part", "releases", "problem"),
    [
        (versions.airflow, {"apache-airflow": "3.0.6"}, "Install Airflow 3.1, 3.2 or 3.3"),
        (versions.spark_provider, AIRFLOW, "pip install 'apache-airflow-providers-apache-spark>=5.3.2,<7'"),
        (versions.spark_provider, AIRFLOW | {PROVIDER: "4.11.3"}, "from 5.3.2 to 6"),
        (versions.pyspark, AIRFLOW | {"pyspark": "3.5.7"}, "pip install 'pyspark>=4.0'"),
        (versions.pyspark, {"pyspark": "4.0.1", "pyspark-client": "4.3.0"}, "pyspark==4.0.1 pyspark-client==4.0.1"),
        (versions.pyspark, {"pyspark": "3.5.7", "pyspark-client": "4.1.1"}, "pyspark==4.1.1 pyspark-client==4.1.1"),
        (versions.sail, {"pysail": "0.7.2", "pyspark": "4.3.0"}, 'with its extra "sail"'),
        (versions.own_package, {"airflow-dq": "1.0"}, "pip uninstall airflow-dq"),
    ],
)
def test_versions_that_do_not_fit(install, part, releases, problem):
    install(releases)
    assert problem in part().problem


def test_the_client_alone_serves_for_connect_but_has_no_spark(install):
    install({"pyspark-client": "4.1.1"})
    assert installation.pyspark_problem() is None
    with pytest.raises(JobError, match=r"pip install pyspark==4\.1\.1"):
        installation.spark_home()


def program(file):
    file.parent.mkdir(parents=True)
    file.touch(0o755)


@pytest.mark.parametrize(
    ("releases", "is_a_problem"),
    [({"pyspark": "4.0.1"}, True), ({"pyspark": "3.5.7"}, False), ({"pyspark": "4.2.1", "pysail": "0.7.2"}, False)],
)
def test_java_11(install, tmp_path, monkeypatch, releases, is_a_problem):
    install(releases)
    program(tmp_path / "bin/java")
    (tmp_path / "release").write_text('JAVA_VERSION="11.0.2"')
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    java = versions.java()
    assert (java.found.split()[0], "Install Java 17" in (java.problem or "")) == ("11.0.2", is_a_problem)


def test_a_spark_submit_that_is_too_old_or_has_no_spark(tmp_path, monkeypatch):
    program(tmp_path / "bin/spark-submit")
    program(tmp_path / "jars/spark-core_2.12-3.3.4.jar")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.delenv("SPARK_HOME", raising=False)
    old = versions.spark_submit()
    assert (old.found.split()[1], "Spark 3.5 or later" in old.problem) == ("3.3.4", True)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path / "gone"))
    assert "unset SPARK_HOME" in versions.spark_submit().problem


DAG = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow_dq import quality_gate

def submit(job):
    command = f"spark-submit --master 'local[1]' --conf spark.ui.enabled=false {job.script} {' '.join(job.arguments)}"
    return BashOperator(task_id=job.task_id, bash_command=command)

def elsewhere(job):
    return BashOperator(task_id=job.task_id, bash_command=f"echo {job.script}")

with DAG("load"):
    suite = {"name": "s", "rules": [{"kind": "not_null", "column": "id", "action": "warn"}]}
    for name, way in {"near": submit, "far": elsewhere}.items():
        quality_gate(name, suite=suite, source="in", target=f"/{name}", mode="append", submit=way,
                     work_dir="{{ dag.dag_id }}")
"""


def test_a_tiny_job_runs_as_each_gate_of_a_dag_would(doctor, tmp_path):
    (tmp_path / "load.py").write_text(DAG)
    code, said = doctor("--dag", "load.py")
    assert code == 1
    assert (
        f"ok load.near.check: the driver reaches {tmp_path}/load problem load.far.check: no answer" in said["Spark job"]
    )
    assert [file.parent.name for file in (tmp_path / "load").rglob("*.*")] == ["scripts"]
