"""The recipes for Databricks, Dataproc and Livy, against stand-ins that follow their API references."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.services.cluster import assert_gates_the_flights, recipe

pytestmark = pytest.mark.services


class Jobs:
    """Each runs in the background, and is known by its number."""

    def __init__(self, cluster):
        self._cluster, self._threads, self._started = cluster, ThreadPoolExecutor(1), []

    def start(self, script, arguments, conf=None):
        self._started.append(self._threads.submit(self._cluster.run, script, arguments, conf))
        return len(self._started)

    def state(self, number, running, success, failure):
        job = self._started[int(number) - 1]
        return running if not job.done() else success if job.result() else failure


@contextmanager
def serving_http(app):
    from werkzeug.serving import make_server

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever).start()
    try:
        yield {"host": "127.0.0.1", "port": server.port, "schema": "http"}
    finally:
        server.shutdown()


def test_databricks(airflow, cluster, monkeypatch):
    from flask import Flask, request

    app, jobs = Flask("databricks"), Jobs(cluster)

    @app.post("/api/<version>/jobs/runs/submit")
    def submit(version):
        (task,) = request.json["tasks"]
        return {"run_id": jobs.start(task["spark_python_task"]["python_file"], task["spark_python_task"]["parameters"])}

    @app.get("/api/<version>/jobs/runs/get")
    def get(version):
        number = request.args.get("run_id") or request.json["run_id"]
        result = jobs.state(number, None, "SUCCESS", "FAILED")
        state = (
            {"life_cycle_state": "TERMINATED", "result_state": result} if result else {"life_cycle_state": "RUNNING"}
        )
        return {"run_id": int(number), "job_id": 1, "run_page_url": "/run", "state": state, "tasks": []}

    with serving_http(app) as server:
        connection = {"conn_type": "databricks", "password": "a-t0ken", **server}
        monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", json.dumps(connection))
        quickly = {"polling_period_seconds": 1}
        run = assert_gates_the_flights(airflow, cluster, recipe("Databricks"), monkeypatch, default_args=quickly)
    assert run.log.count("Pausing task as DEFERRED") >= 2


def test_livy(airflow, cluster, monkeypatch):
    from flask import Flask, request

    app, jobs = Flask("livy"), Jobs(cluster)

    @app.post("/batches")
    def start():
        asked = request.json
        return {"id": jobs.start(asked["file"], asked["args"], asked["conf"]), "state": "starting"}, 201

    @app.get("/batches/<number>")
    @app.get("/batches/<number>/state")
    def batch(number):
        return {"id": int(number), "appId": f"app-{number}", "state": jobs.state(number, "running", "success", "dead")}

    @app.get("/batches/<number>/log")
    def log(number):
        return {"id": int(number), "from": 0, "total": 0, "log": []}

    with serving_http(app) as server:
        monkeypatch.setenv("AIRFLOW_CONN_LIVY_DEFAULT", json.dumps({"conn_type": "livy", **server}))
        assert_gates_the_flights(airflow, cluster, recipe("Livy").replace("=30", "=1"), monkeypatch)


def test_dataproc(airflow, cluster, monkeypatch):
    import grpc
    from airflow.providers.google.cloud.hooks.dataproc import DataprocAsyncHook, DataprocHook
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import dataproc_v1 as api
    from google.cloud.dataproc_v1.services.job_controller import transports

    jobs = Jobs(cluster)

    def job(number):
        state = jobs.state(number, "RUNNING", "DONE", "ERROR")
        return api.Job(reference={"job_id": str(number)}, status={"state": state})

    def submit(request, _):
        asked = request.job.pyspark_job
        return job(jobs.start(asked.main_python_file_uri, list(asked.args), asked.properties))

    def method(handle, request):
        return grpc.unary_unary_rpc_method_handler(handle, request.deserialize, api.Job.serialize)

    methods = {
        "SubmitJob": method(submit, api.SubmitJobRequest),
        "GetJob": method(lambda request, _: job(request.job_id), api.GetJobRequest),
    }
    service = grpc.method_handlers_generic_handler("google.cloud.dataproc.v1.JobController", methods)
    server = grpc.server(ThreadPoolExecutor(2), [service])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"

    def client(*_, **__):
        return api.JobControllerClient(
            transport=transports.JobControllerGrpcTransport(channel=grpc.insecure_channel(address))
        )

    async def async_client(*_, **__):
        channel = grpc.aio.insecure_channel(address)
        return api.JobControllerAsyncClient(transport=transports.JobControllerGrpcAsyncIOTransport(channel=channel))

    # The hooks have no setting for another endpoint.
    monkeypatch.setattr(
        DataprocHook, "get_credentials_and_project_id", lambda _: (AnonymousCredentials(), "my-project")
    )
    monkeypatch.setattr(DataprocHook, "get_job_client", client)
    monkeypatch.setattr(DataprocAsyncHook, "get_job_client", async_client)
    connection = {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True}}
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", json.dumps(connection))
    server.start()
    try:
        quickly = {"polling_interval_seconds": 1}
        assert_gates_the_flights(airflow, cluster, recipe("Dataproc"), monkeypatch, default_args=quickly)
    finally:
        server.stop(None)
