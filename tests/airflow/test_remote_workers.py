"""Where each worker has its own Airflow home, what depends on a shared one is refused."""

from types import SimpleNamespace

import pytest

from airflow_dq._airflow import workers
from airflow_dq._core.errors import SuiteError
from tests.helpers import POSITIVE, check_job, ids, suite, write_rows

SUITE = {"name": "t", "rules": [POSITIVE | {"action": "halt"}]}
ECS = "airflow.providers.amazon.aws.executors.ecs.ecs_executor.AwsEcsExecutor"


def task(**given):
    return SimpleNamespace(**{"executor": None, "work_dir": None, "history": True, **given})


@pytest.mark.parametrize(
    ("setting", "own", "remote"),
    [
        ("LocalExecutor", None, None),
        ("LocalExecutor,CeleryExecutor", None, None),
        ("LocalExecutor,KubernetesExecutor", "KubernetesExecutor", "KubernetesExecutor"),
        ("CeleryExecutor, near:LocalExecutor", None, "CeleryExecutor"),
        ("CeleryExecutor, near:LocalExecutor", "near", None),
        (f"far:{ECS}", None, "AwsEcsExecutor"),
    ],
)
def test_which_executors_are_remote(monkeypatch, setting, own, remote):
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", setting)
    assert workers.remote_executor(task(executor=own)) == remote


def test_a_pod_is_remote_whatever_it_is_told(monkeypatch):
    monkeypatch.setenv("AIRFLOW_IS_K8S_EXECUTOR_POD", "True")
    assert workers.remote_executor(task()) == "KubernetesExecutor"


@pytest.mark.parametrize(
    ("keys", "incremental"),
    [({"watch": {}}, None), ({"on_incident": "halt"}, None), ({"on_incident": "warn"}, None), ({}, "id")],
)
def test_what_needs_the_past_needs_a_shared_history(monkeypatch, keys, incremental):
    job = check_job({"path": "/in", "incremental": incremental}, with_fingerprints=False)
    workers.require_for_check(task(), suite(POSITIVE, **keys), job)
    with pytest.raises(SuiteError, match=r"under CeleryExecutor .* Set \[dq\] history_conn_id"):
        workers.require_for_check(task(executor="CeleryExecutor"), suite(POSITIVE, **keys), job)
    monkeypatch.setenv("AIRFLOW__DQ__HISTORY_CONN_ID", "past")
    workers.require_for_check(task(executor="CeleryExecutor"), suite(POSITIVE, **keys), job)


def test_a_publish_on_another_worker_needs_a_shared_work_location():
    arguments = suite(POSITIVE), check_job("/in"), [task(executor="CeleryExecutor")]
    workers.require_for_check(task(work_dir="/mnt/dq"), *arguments)
    with pytest.raises(SuiteError, match=r"Set \[dq\] work_dir"):
        workers.require_for_check(task(), *arguments)


def test_a_plain_check_runs_and_a_gate_and_the_sensor_name_their_settings(airflow, tmp_path, monkeypatch):
    body = """
    SparkCheckOperator(task_id="plain", suite=SUITE, source=SOURCE, **ENGINE)
    quality_gate("g", suite=SUITE, source=SOURCE, target=SOURCE + ".out", mode="append", **ENGINE)
    SuitePassedSensor(task_id="wait", suite="t")
    """
    dag = airflow.load(airflow.write(body, SUITE=SUITE, SOURCE=write_rows(tmp_path / "in.parquet", [(1, 5, "mon")])))
    monkeypatch.setenv("AIRFLOW_IS_EXECUTOR_CONTAINER", "true")
    run = airflow.test(dag)
    assert (run.ran(), run.states["g.check"], run.states["wait"]) == ({"plain"}, "failed", "failed")
    assert "Set [dq] work_dir" in run.log
    assert "This sensor reads what other tasks have recorded" in run.log


def test_a_publish_leaves_another_historys_entry_alone(airflow, tmp_path):
    """Between the check and the publish, the history becomes that of another worker."""
    body = """
    @task
    def move():
        from airflow_dq._airflow import monitoring
        monitoring.configured().update(1, suite="other", report_path="/elsewhere/report.json")

    check = SparkCheckOperator(task_id="check", suite=SUITE, source=HERE + "/in.parquet", **ENGINE)
    check >> move() >> SparkPublishOperator(task_id="out", check_task_id="check", target=HERE + "/out", mode="append")
    """
    write_rows(tmp_path / "in.parquet", [(1, 5, "mon")])
    assert airflow.run(body, SUITE=SUITE, HERE=tmp_path).state == "success"
    (entry,) = airflow.history._store.entries(last=9)
    assert (entry.awaits_publish, entry.target, ids(tmp_path / "out")) == (True, None, [1])
