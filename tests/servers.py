"""Real servers on loopback. A test that needs a missing program is skipped, except in CI."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from airflow_dq._launch.installation import spark_home
from tests.helpers import BIN, ROOT
from tests.jvm import QUICK_JVM

JDBC_DRIVER = Path("/usr/share/java/postgresql.jar")
PASSWORD = "c0rrect-h0rse"


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def jars(*sets):
    """The jars of these profiles of tests/pom.xml."""
    found = [sorted((ROOT / ".jars" / name).glob("*.jar")) for name in sets]
    require(all(found), f"the jars of {', '.join(sets)} (make jars)")
    return [str(jar) for files in found for jar in files]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.2)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, port, log, env=None, **options):
    with open(log, "w") as output:
        process = subprocess.Popen(command, env=os.environ | (env or {}), stdout=output, stderr=output, **options)
    try:
        eventually(lambda: process.poll() is not None or port is None or is_listening(port))
        assert process.poll() is None, Path(log).read_text()
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


@pytest.fixture(scope="session")
def postgres():
    """The port of a PostgreSQL with the user dq, whose password is PASSWORD."""
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    programs = Path(require(programs[-1], "PostgreSQL (apt install postgresql)")).parent
    folder, port = Path(tempfile.mkdtemp(prefix="airflow-dq-postgres-")), free_port()
    (folder / "password").write_text(PASSWORD)
    owner = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses to run as root
    if owner:
        shutil.chown(folder, "postgres")
    initdb = [programs / "initdb", "-D", folder / "data", "-U", "dq", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"]
    subprocess.run([*initdb, "--pwfile", folder / "password"], check=True, capture_output=True, **owner)
    control = [programs / "pg_ctl", "-D", folder / "data", "-w", "-l", folder / "log"]
    options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off"
    subprocess.run([*control, "-o", options, "start"], check=True, capture_output=True, **owner)
    yield port
    subprocess.run([*control, "-m", "immediate", "stop"], check=True, capture_output=True, **owner)
    shutil.rmtree(folder)


@pytest.fixture
def psql(postgres):
    require(JDBC_DRIVER.exists(), "PostgreSQL's JDBC driver (apt install libpostgresql-jdbc-java)")

    def execute(statement):
        command = ["psql", f"postgresql://dq@127.0.0.1:{postgres}/postgres", "-XAtq", "-c", statement]
        done = subprocess.run(command, env=os.environ | {"PGPASSWORD": PASSWORD}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return execute


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """An S3 API with the bucket lake. Yields the environment that leads clients to it."""
    import boto3

    port = free_port()
    env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with serving(command, port, tmp_path_factory.mktemp("s3") / "log"):
        client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=env["AWS_ENDPOINT_URL"],
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )
        client.create_bucket(Bucket="lake")
        yield env, client


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """A Python with nothing installed: no Airflow, no pydantic, and not this package."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin/python"


@pytest.fixture(scope="session")
def spark35():
    binary = ROOT / ".venv-spark35/bin/spark-submit"
    return require(binary.exists() and binary, "Spark 3.5 (make spark35)")


@pytest.fixture
def standalone(tmp_path_factory):
    """The port of a master with one worker, which is set up as in docker/compose.yaml."""
    folder, port, home = tmp_path_factory.mktemp("standalone"), free_port(), spark_home()
    env = {"SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13", "SPARK_DAEMON_JAVA_OPTS": QUICK_JVM}
    env["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
    start = [home / "bin/spark-class"]
    local = ["--host", "127.0.0.1", "--webui-port", "0"]
    master = [*start, "org.apache.spark.deploy.master.Master", *local, "--port", str(port)]
    worker = [*start, "org.apache.spark.deploy.worker.Worker", *local, *WORKER_SIZE, "--work-dir", folder]
    with (
        serving(master, port, folder / "master.log", env),
        serving([*worker, f"spark://127.0.0.1:{port}"], None, folder / "worker.log", env),
    ):
        yield port


WORKER_SIZE = ["--cores", "2", "--memory", "2g"]


@pytest.fixture(scope="module")
def connect_server(tmp_path_factory):
    """The port and the log of an Apache Spark Connect server."""
    with serving_connect(tmp_path_factory.mktemp("connect"), {}) as server:
        yield server


@contextmanager
def serving_connect(folder, settings):
    port, home = free_port(), spark_home()
    conf = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.connect.authenticate.token": PASSWORD,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        **settings,
    }
    command = [home / "bin/spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [part for name, value in conf.items() for part in ("--conf", f"{name}={value}")]
    with serving(command, port, folder / "log", {"SPARK_HOME": str(home)}, cwd=folder):
        yield port, folder / "log"
