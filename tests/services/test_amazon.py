"""The recipes for EMR and Glue, against moto. It runs no job, so its backends are made to run ours."""

import json
import os

import pytest

from tests.servers import free_port, jars
from tests.services.cluster import assert_gates_the_flights, recipe

pytestmark = pytest.mark.services

QUICKLY = {"default_args": {"waiter_delay": 1, "job_poll_interval": 1}, "work_dir": "s3://aws_default@lake/dq"}


@pytest.fixture(scope="module")
def moto():
    from moto.server import ThreadedMotoServer

    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{port}"
    server.stop()


@pytest.fixture
def aws(moto, cluster, monkeypatch):
    """A function that makes clients."""
    import boto3

    url, keys = moto, {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    variables = {
        **keys,
        "AWS_ENDPOINT_URL": url,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    extra = {"endpoint_url": url, "region_name": "us-east-1"}
    connection = {"conn_type": "aws", "login": "testing", "password": "testing", "extra": extra}
    for name, value in {**variables, "AIRFLOW_CONN_AWS_DEFAULT": json.dumps(connection)}.items():
        monkeypatch.setenv(name, value)
    cluster.env |= variables
    cluster.conf = {
        "spark.driver.extraClassPath": os.pathsep.join(jars("s3a")),
        "spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",
        "spark.hadoop.fs.s3a.endpoint": url,
        "spark.hadoop.fs.s3a.endpoint.region": "us-east-1",
        "spark.hadoop.fs.s3a.path.style.access": "true",
    }
    boto3.client("s3", endpoint_url=url).create_bucket(Bucket="lake")
    return lambda service: boto3.client(service, endpoint_url=url)


def after(monkeypatch, backend, method, then):
    original = getattr(backend, method)

    def both(*arguments, **keywords):
        result = original(*arguments, **keywords)
        then(arguments[0], result)
        return result

    monkeypatch.setattr(backend, method, both)


def left_in_jobs(aws):
    return [
        key["Key"]
        for key in aws("s3").list_objects_v2(Bucket="lake", Prefix="dq/jobs/").get("Contents", [])
        if key["Size"]
    ]


def test_emr_serverless(airflow, aws, cluster, monkeypatch):
    from moto.emrserverless.models import EMRServerlessBackend

    def run(_, job):
        asked, (defaults,) = job.job_driver["sparkSubmit"], job.configuration_overrides["applicationConfiguration"]
        ok = cluster.run(asked["entryPoint"], asked["entryPointArguments"], defaults["properties"])
        job.state = "SUCCESS" if ok else "FAILED"

    after(monkeypatch, EMRServerlessBackend, "start_job_run", run)
    application = aws("emr-serverless").create_application(type="SPARK", releaseLabel="emr-7.5.0")["applicationId"]
    submit = recipe("EMR Serverless").replace("00f1a2b3c4d5e6f7", application)
    assert_gates_the_flights(airflow, cluster, submit, monkeypatch, **QUICKLY)
    assert cluster.confs == [{"spark.sql.shuffle.partitions": "1"}] * 2
    assert left_in_jobs(aws) == []


def test_emr_steps(airflow, aws, cluster, monkeypatch):
    from moto.emr.models import ElasticMapReduceBackend

    def run(_, steps):
        (step,) = steps
        *start, conf, script = step.args[:6]
        assert start == ["spark-submit", "--deploy-mode", "cluster", "--conf"]
        step.state = "COMPLETED" if cluster.run(script, step.args[6:], dict([conf.split("=")])) else "FAILED"

    after(monkeypatch, ElasticMapReduceBackend, "add_job_flow_steps", run)
    instances = {"InstanceCount": 1, "KeepJobFlowAliveWhenNoSteps": True, "MasterInstanceType": "m5.xlarge"}
    flow = aws("emr").run_job_flow(Name="spark", ReleaseLabel="emr-7.5.0", Instances=instances)["JobFlowId"]
    submit = recipe("EMR steps").replace("j-1A2B3C4D5E6F7", flow)
    assert_gates_the_flights(airflow, cluster, submit, monkeypatch, **QUICKLY)


def test_glue(airflow, aws, cluster, monkeypatch):
    from moto.glue.models import FakeJob
    from moto.glue.responses import GlueResponse

    def update_job(call):
        """Which moto lacks."""
        name = call._get_param("JobName")
        call.glue_backend.get_job(name).command = call._get_param("JobUpdate")["Command"]
        return json.dumps({"JobName": name})

    def run(job, run_id):
        (started,) = (one for one in job.job_runs if one.job_run_id == run_id)
        arguments = [part for pair in started.arguments.items() for part in pair]
        own = ["--JOB_ID", "j_1", "--enable-metrics", "--JOB_RUN_ID", run_id]
        started.status = "SUCCEEDED" if cluster.run(job.command["ScriptLocation"], own + arguments) else "FAILED"

    monkeypatch.setattr(GlueResponse, "update_job", update_job, raising=False)
    after(monkeypatch, FakeJob, "start_job_run", run)
    aws("iam").create_role(RoleName="spark", AssumeRolePolicyDocument="{}")
    earlier = {"Name": "glueetl", "ScriptLocation": "s3://lake/dq/scripts/of_an_earlier_release.py"}
    aws("glue").create_job(Name="airflow-dq", Role="spark", Command=earlier)
    assert_gates_the_flights(airflow, cluster, recipe("Glue"), monkeypatch, **QUICKLY)
