"""An Apache Spark with the jars of Iceberg and Delta. It cannot share a process with the fixture `apache`."""

import itertools
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pyspark
import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._launch.sessions import session
from airflow_dq._suite import replay
from tests.helpers import ROOT, gate, run, suite
from tests.jvm import FEW_ROWS, INTERPRETED, QUICK_JVM
from tests.servers import PASSWORD, free_port, jars, serving, serving_connect

VERSION = ".".join(pyspark.__version__.split(".")[:2])
COLUMNS = "id BIGINT, qty BIGINT, day STRING"
_ICEBERG_CATALOG = "org.apache.iceberg.spark.SparkCatalog"
_QUICK = {
    **FEW_ROWS,
    **INTERPRETED,
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.log.level": "OFF",
    "spark.ui.enabled": "false",
    "spark.default.parallelism": "1",
    "spark.sql.shuffle.partitions": "1",
    "spark.databricks.delta.snapshotPartitions": "1",
}
_numbers = itertools.count()


def has_jar(name):
    return any(name in jar.rpartition("/")[2] for jar in jars(f"spark-{VERSION}"))


def settings(folder):
    """The recipes of docs/table-formats.md, and a session that is unkind to a writer."""
    settings = {
        "spark.jars": ",".join(jars(f"spark-{VERSION}")),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.sources.partitionOverwriteMode": "dynamic",
    }
    extensions = []
    if has_jar("iceberg-spark"):
        extensions.append("org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions")
        settings |= {
            "spark.sql.catalog.lake": _ICEBERG_CATALOG,
            "spark.sql.catalog.lake.type": "hadoop",
            "spark.sql.catalog.lake.warehouse": (folder / "lake").as_uri(),
            "spark.sql.catalog.memory": _ICEBERG_CATALOG,
            "spark.sql.catalog.memory.catalog-impl": "org.apache.iceberg.inmemory.InMemoryCatalog",
        }
    if has_jar("delta-spark"):
        extensions.append("io.delta.sql.DeltaSparkSessionExtension")
        settings["spark.sql.catalog.spark_catalog"] = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
    return {**_QUICK, **settings, "spark.sql.extensions": ",".join(extensions)}


# Each test module imports the fixture, and pytest would start a session for each.
_running = ExitStack()
_sessions = []


@pytest.fixture(scope="session")
def lake_spark(request, tmp_path_factory):
    if not _sessions:
        _sessions.append(_running.enter_context(session("spark", settings(tmp_path_factory.mktemp("lake")))))
        request.addfinalizer(_running.close)
    return _sessions[0]


@contextmanager
def through_connect(folder):
    from pyspark.sql.connect.session import SparkSession

    with serving_connect(folder, settings(folder)) as (port, _):
        spark = SparkSession.builder.remote(f"sc://localhost:{port}/;token={PASSWORD}").create()
        yield spark
        spark.stop()


@contextmanager
def rest_catalog(spark, folder, name):
    """Iceberg's own server, with the namespace `sales`."""
    port = free_port()
    server = ["-cp", ":".join(jars("iceberg-rest")), Path(__file__).with_name("RestCatalog.java"), str(port), folder]
    with serving(["java", *QUICK_JVM.split(), *server], port, folder / "log"):
        settings = {"": _ICEBERG_CATALOG, ".type": "rest", ".uri": f"http://127.0.0.1:{port}"}
        for key, value in {**settings, ".io-impl": "org.apache.iceberg.hadoop.HadoopFileIO"}.items():
            spark.conf.set(f"spark.sql.catalog.{name}{key}", value)
        spark.sql(f"CREATE NAMESPACE {name}.sales")
        yield


class Load:
    """A gate's target and quarantine. `name` is what SQL calls the target."""

    def __init__(self, spark, folder, database, format=None):
        self.spark, self.folder = spark, folder
        self.name = f"{database}.t{next(_numbers)}"
        self.target = {"table": self.name, "format": format}
        self.quarantine = {"path": str(folder / "bad"), "format": "parquet"}

    def sql(self, statement):
        return self.spark.sql(statement.replace("$table", self.name)).collect()

    def publish(self, values, mode, *rules, columns="id, qty, day", options=None, **writing):
        """`values` are rows in SQL, or a whole source."""
        source = {"query": f"SELECT * FROM VALUES {values} AS t({columns})"} if isinstance(values, str) else values
        target = {**self.target, "options": options or {}}
        return gate(self.spark, self.folder, source, target, mode, *rules, quarantine=self.quarantine, **writing)

    def refuses(self, cause, *arguments, **keys):
        """The publish must fail, and must have written nothing."""
        before = self._files()
        with pytest.raises(JobError, match=cause):
            self.publish(*arguments, **keys)
        assert self._files() == before

    def _files(self):
        warehouses = self.folder.parent.glob("lake*")
        files = {file for folder in [self.folder, *warehouses] for file in folder.rglob("*") if file.is_file()}
        return {file for file in files if not any(part.startswith(".dq-ledger") for part in file.parts)}

    def replay(self, *rules):
        unset = {"references": {}, "variables": {}, "now": None, "batches": None, "partition_by": None}
        places = {"quarantine": self.quarantine, "target": self.target, "folder": ROOT}
        job = replay.replay_job(suite(*rules), **places, **unset, dry_run=False)
        return run(self.spark, replace(job, scratch=str(self.folder / "scratch")))

    def read(self, place):
        if "table" in place:
            return self.spark.table(place["table"])
        return self.spark.read.load(f"file://{place['path']}", place["format"])

    @property
    def kept(self):
        return sorted(row["id"] for row in self.read(self.target).collect())

    @property
    def dropped(self):
        return sorted(row["id"] for row in self.read(self.quarantine).collect())
