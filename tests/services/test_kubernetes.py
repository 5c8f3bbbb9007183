"""The Spark Operator's recipe, and spark-submit in cluster mode, against a real API server."""

import json
import subprocess
import sys

import pytest

from tests.helpers import POSITIVE, write_rows
from tests.launch.test_submit import ENDLESS, processes_naming
from tests.servers import eventually
from tests.services.cluster import assert_gates_the_flights, recipe
from tests.services.kubernetes import APPLICATIONS, DRIVER, api_server, for_each_new
from tests.stack.test_yarn import SAME_RUN_EACH_TIME, kill_with_descendants

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


def test_the_spark_operator(airflow, kubernetes, cluster, monkeypatch):
    def operate(application):
        name, spec = application["metadata"]["name"], application["spec"]
        labels = {**spec["driver"].get("labels", {}), "spark-role": "driver"}
        pod = {
            "metadata": {"name": f"{name}-driver", "labels": labels},
            "spec": {"containers": [{"name": DRIVER, "image": "x"}]},
        }
        kubernetes.core.create_namespaced_pod("spark", pod)
        kubernetes.tell(f"{name}-driver")
        running = {"status": {"applicationState": {"state": "RUNNING"}}}
        kubernetes.custom.patch_namespaced_custom_object_status(
            namespace="spark", name=name, body=running, **APPLICATIONS
        )
        ok = cluster.run(spec["mainApplicationFile"], spec["arguments"], spec["sparkConf"])
        kubernetes.tell(f"{name}-driver", int(not ok))

    connection = {"conn_type": "kubernetes", "extra": {"kube_config_path": str(kubernetes.config_file)}}
    monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", json.dumps(connection))
    with for_each_new(lambda: {one["metadata"]["name"]: one for one in kubernetes.applications()}, operate):
        submit, without_nodes = recipe("The Spark Operator on Kubernetes"), {"get_logs": False, "poll_interval": 1}
        assert_gates_the_flights(airflow, cluster, submit, monkeypatch, default_args=without_nodes)


CHECK = "SparkCheckOperator(task_id='check', suite=SUITE, status_poll_interval=1, **OPTIONS)"
SUITE = {"name": "s", "rules": [POSITIVE | {"action": "warn"}]}


@pytest.fixture
def on_kubernetes(kubernetes, tmp_path, monkeypatch):
    extra = {"deploy-mode": "cluster", "namespace": "spark"}
    monkeypatch.setenv(
        "AIRFLOW_CONN_K8S", json.dumps({"conn_type": "spark", "host": f"k8s://{kubernetes.url}", "extra": extra})
    )
    monkeypatch.setenv("KUBECONFIG", str(kubernetes.config_file))
    kubernetes.core.delete_collection_namespaced_pod("spark")
    return {"conn_id": "k8s", "work_dir": f"{tmp_path}/work", "conf": {"spark.kubernetes.container.image": "spark"}}


def as_a_node(kubernetes, handle):
    return for_each_new(lambda: {pod.metadata.name: pod for pod in kubernetes.pods()}, handle)


def run_driver(cluster, pod):
    *_, script, flag, folder = pod.spec.containers[0].args
    return cluster.run(script, [flag, folder])


def test_a_deferred_check_gets_its_answer_or_the_cause(
    airflow, kubernetes, on_kubernetes, cluster, tmp_path, monkeypatch
):
    monkeypatch.setenv("AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE", "True")
    options = {**on_kubernetes, "source": str(write_rows(tmp_path / "in.parquet", [(1, 0, "mon")]))}
    with as_a_node(kubernetes, lambda pod: kubernetes.tell(pod.metadata.name, int(not run_driver(cluster, pod)))):
        run = airflow.run(CHECK, SUITE=SUITE, OPTIONS=options)
    assert (run.xcoms["check", "anomaly_counts"], "Pausing task as DEFERRED" in run.log) == ({"positive": 1}, True)
    assert "cannot follow" not in run.log
    with as_a_node(kubernetes, lambda pod: kubernetes.tell(pod.metadata.name, 137)):
        assert "OOMKilled, exit code 137" in airflow.run(CHECK, SUITE=SUITE, OPTIONS=options).log
    assert not list((tmp_path / "work/jobs").iterdir())


def test_a_driver_outlives_neither_its_task_nor_its_worker(airflow, kubernetes, on_kubernetes, cluster, tmp_path):
    body = f"from airflow_dq._launch import job_folder\njob_folder.HEARTBEAT_SECONDS = 0.5\n{CHECK}"
    file = airflow.write(body, SUITE=SUITE, OPTIONS={**on_kubernetes, "source": ENDLESS})
    file.write_text(file.read_text() + SAME_RUN_EACH_TIME)

    def task():
        return subprocess.Popen([sys.executable, file])

    def drivers():
        return [
            found
            for found in processes_naming(tmp_path)
            if "--dq-job" in found.info["cmdline"] and "python" in found.info["name"]
        ]

    with as_a_node(kubernetes, lambda pod: run_driver(cluster, pod)), task() as first:
        eventually(drivers)
        kill_with_descendants(first)  # as when the machine dies
        assert eventually(lambda: not drivers(), 90)
    assert "has gone silent" in (tmp_path / "cluster.log").read_text()
    (old,) = (pod.metadata.name for pod in kubernetes.pods())
    with task() as retry:
        try:
            eventually(lambda: retry.poll() is not None or {pod.metadata.name for pod in kubernetes.pods()} - {old})
            assert retry.poll() is None
            assert len(kubernetes.pods()) == 1
        finally:
            retry.kill()
    assert eventually(lambda: kubernetes.pods() == [], 60)
