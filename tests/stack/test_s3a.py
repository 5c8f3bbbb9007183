"""S3 through hadoop-aws, as source, target and work location."""

import io
import json
import os

import pytest
from pyarrow import parquet

from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import HadoopFiles
from tests.helpers import POSITIVE, write_rows
from tests.jvm import QUICK_JVM
from tests.servers import jars

pytestmark = pytest.mark.stack

SECRET = "s3-s3cret-key"


@pytest.fixture
def s3a(s3, monkeypatch):
    """The arguments that lead Spark to the server, without the secret key."""
    variables, _ = s3
    # Not the keys: Spark would take those from the environment, and not from conf.
    for name in ("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, variables[name])
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name, raising=False)
    conf = {
        "spark.hadoop.fs.s3a.endpoint": variables["AWS_ENDPOINT_URL"],
        "spark.hadoop.fs.s3a.endpoint.region": variables["AWS_REGION"],
        "spark.hadoop.fs.s3a.path.style.access": "true",
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "spark.hadoop.fs.s3a.access.key": "s3-access-key",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": "1",
    }
    return {"conf": conf, "driver_class_path": os.pathsep.join(jars("s3a"))}


def files_under(client, prefix):
    found = client.list_objects_v2(Bucket="lake", Prefix=prefix).get("Contents", [])
    return [entry["Key"] for entry in found if not entry["Key"].endswith("/")]


def ids_under(client, prefix):
    keys = [key for key in files_under(client, prefix) if key.endswith(".parquet")]
    tables = [parquet.read_table(io.BytesIO(client.get_object(Bucket="lake", Key=key)["Body"].read())) for key in keys]
    return sorted(number for table in tables for number in table["id"].to_pylist())


GATE = """
import os
from airflow.sdk import ObjectStoragePath

root = ObjectStoragePath("s3://lake/s3a", conn_id="store")
OPTIONS["conf"]["spark.hadoop.fs.s3a.secret.key"] = os.environ["STORE_KEY"]
quality_gate("g", suite=SUITE, source=root / "in.parquet", target=root / "out", quarantine="s3a://lake/s3a/bad",
             mode="overwrite", work_dir=root / "scratch", **OPTIONS)
"""


def test_a_gate_with_everything_on_s3_and_its_keys_in_conf(airflow, s3, s3a, tmp_path, monkeypatch):
    variables, client = s3
    extra = {"endpoint_url": variables["AWS_ENDPOINT_URL"], "region_name": variables["AWS_REGION"]}
    connection = {"conn_type": "aws", "login": "s3-access-key", "password": "an0ther-key", "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_STORE", json.dumps(connection))
    monkeypatch.setenv("STORE_KEY", SECRET)
    client.upload_file(write_rows(tmp_path / "in.parquet", [(1, 5, "a"), (2, 0, "a")]), "lake", "s3a/in.parquet")
    client.upload_file(write_rows(tmp_path / "old.parquet", [(9, 9, "z")]), "lake", "s3a/out/part-0.parquet")
    run = airflow.run(GATE, SUITE={"name": "s", "rules": [POSITIVE | {"action": "drop"}]}, OPTIONS=s3a)
    assert run.state == "success"
    assert run.returned("g.publish")["target"] == "s3://lake/s3a/out"
    assert (ids_under(client, "s3a/out/"), ids_under(client, "s3a/bad/")) == ([1], [2])
    left = [key for key in files_under(client, "s3a/scratch/") if "/stagings/" not in key]  # the notes for `clean`
    assert [key.rpartition("/")[2] for key in left] == ["decision.json", "report.json"]
    assert [key.rpartition(".")[2] for key in files_under(client, "s3a/.dq-")] == ["state", "state"]
    assert SECRET not in run.log + run.rendered + str(run.xcoms)


def test_a_task_reaches_a_work_location_through_sparks_connector(s3, s3a):
    """As it does for every store that Airflow has no file system for."""
    conf = s3a["conf"] | {"spark.hadoop.fs.s3a.secret.key": SECRET}
    launcher = Launcher(None, {"conf": conf, "jars": ",".join(jars("s3a"))})
    files = HadoopFiles("s3a://lake/connector", launcher)
    files.make_folder("s3a://lake/connector/job")
    files.write("s3a://lake/connector/job/plan", "größer")
    assert files_under(s3[1], "connector/") == ["connector/job/plan"]
    assert files.names("s3a://lake/connector") == ["job"]
    assert files.read("s3a://lake/connector/job/plan") == "größer"
    files.delete("s3a://lake/connector/job")
    assert files.read("s3a://lake/connector/job/plan") is None
    assert SECRET not in str(launcher.hadoop_client(with_connectors=True).command)
