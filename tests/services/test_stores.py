"""Azure's and Google's storage through their Hadoop connectors on Spark 3.5, against their emulators."""

import io
import json
import os
import sys

import pytest
from pyarrow import parquet

from tests.helpers import POSITIVE, ROOT, write_rows
from tests.jvm import INTERPRETED, QUICK_JVM
from tests.servers import free_port, jars, require, serving

pytestmark = pytest.mark.services

GATE = """
quality_gate("g", suite=SUITE, source=SOURCE, target=f"{LAKE}/out", quarantine=f"{LAKE}/bad", mode="append", **OPTIONS)
"""


def assert_publishes(airflow, spark35, folder, lake, conf, files, **options):
    """`files` returns the content of the store's files by name, as its own client reads them."""
    source = write_rows(folder / "in.parquet", [(1, 5, "mon"), (2, 0, "mon")])
    libraries = [jar for jar in jars("stores") if any(name in jar for name in ("azure", "gcs", "jetty", "-asl"))]
    options |= {"spark_binary": str(spark35), "driver_class_path": os.pathsep.join(libraries)}
    options["conf"] = {**conf, **INTERPRETED, "spark.driver.extraJavaOptions": QUICK_JVM}
    suite = {"name": "s", "rules": [POSITIVE | {"action": "drop"}]}
    assert airflow.run(GATE, SUITE=suite, SOURCE=source, LAKE=lake, OPTIONS=options).state == "success"
    for name, expected in (("out/", [1]), ("bad/", [2])):
        found = [content for file, content in files().items() if file.startswith(name) and file.endswith(".parquet")]
        assert [id for content in found for id in parquet.read_table(io.BytesIO(content))["id"].to_pylist()] == expected


def test_azure_as_target_and_work_location(airflow, spark35, tmp_path, monkeypatch):
    from azure.storage.blob import BlobServiceClient

    azurite = ROOT / ".tools/azurite/node_modules/.bin/azurite-blob"
    require(azurite.exists(), "Azurite (make .tools/azurite/.ready)")
    # Hadoop's connector looks for an emulator at this port alone, with the account and key that Microsoft publishes.
    options = ["--blobHost", "127.0.0.1", "--blobPort", "10000", "--disableTelemetry", "--skipApiVersionCheck"]
    key = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
    login = f"AccountName=devstoreaccount1;AccountKey={key};BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1"
    monkeypatch.setenv("AIRFLOW_CONN_BLOBS", json.dumps({"conn_type": "wasb", "extra": {"connection_string": login}}))
    with serving([azurite, *options, "--inMemoryPersistence"], 10000, tmp_path / "log"):
        container = BlobServiceClient.from_connection_string(login).create_container("lake")

        def files():
            return {blob.name: container.download_blob(blob.name).readall() for blob in container.list_blobs()}

        account = "emulator.localhost"
        conf = {"spark.hadoop.fs.azure.storage.emulator.account.name": account}
        work_dir = f"wasb://blobs@lake@{account}/dq"
        assert_publishes(airflow, spark35, tmp_path, f"wasb://lake@{account}", conf, files, work_dir=work_dir)


def test_google_as_target(airflow, spark35, tmp_path):
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    port = free_port()
    url, where = f"http://127.0.0.1:{port}", ["--host", "127.0.0.1", "--port", str(port)]
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", *where, "--in-memory", "--default-bucket", "lake"]
    with serving(command, port, tmp_path / "log", cwd=tmp_path):
        client = storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": url})
        conf = {
            "spark.hadoop.fs.gs.storage.root.url": f"{url}/",
            "spark.hadoop.fs.gs.auth.service.account.enable": "false",
            "spark.hadoop.fs.gs.auth.null.enable": "true",
            "spark.hadoop.fs.gs.project.id": "test",
            # The emulator takes no batches.
            "spark.hadoop.fs.gs.max.requests.per.batch": "1",
            "spark.hadoop.fs.gs.create.items.conflict.check.enable": "false",
            "spark.hadoop.fs.gs.copy.max.requests.per.batch": "1",
        }

        def files():
            return {blob.name: blob.download_as_bytes() for blob in client.list_blobs("lake") if blob.size}

        assert_publishes(airflow, spark35, tmp_path, "gs://lake", conf, files)
