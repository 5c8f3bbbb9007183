import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Airflow reads these when it is first imported.
HOME = Path(tempfile.mkdtemp(prefix="airflow-dq-tests-"))
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "DQ_EXAMPLE"))]:
    del os.environ[name]
os.environ |= {
    "AIRFLOW_HOME": str(HOME),
    "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
    "SPARK_LOCAL_IP": "127.0.0.1",
    # Starting a JVM forks. With a Sail session open, gRPC's fork handlers can crash the child before it starts Java.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever modules are loaded, which differ from run to run.
providers._get_local_constants = lambda: providers._local_constants
pytest_plugins = ["tests.servers", "tests.dag_runs", "tests.stack.hadoop"]


def pytest_addoption(parser):
    parser.addoption(
        "--dag-engine",
        choices=["sail", "connect"],
        default="sail",
        help="Where the gate's DAG tests run their jobs: on a Sail in each task, or on one Spark Connect server",
    )


def pytest_unconfigure():
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture(scope="session")
def apache(tmp_path_factory):
    from airflow_dq._launch.sessions import session

    folder = tmp_path_factory.mktemp("spark")
    conf = {
        "spark.master": "local[2]",
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
        "spark.driver.extraClassPath": "/usr/share/java/postgresql.jar",
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    with session("spark", conf) as spark:
        yield spark


@pytest.fixture(scope="session")
def sail():
    from airflow_dq._launch.sessions import session

    with session("sail", {"spark.sql.session.timeZone": "UTC"}) as spark:
        yield spark


@pytest.fixture(params=["apache", "sail"])
def spark(request):
    """Each engine in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _quick_writes(request):
    """A publish runs many queries on a few rows, and compiling each would take longer than running it."""
    from tests.helpers import session_settings

    engine = getattr(request.node, "callspec", None) and request.node.callspec.params.get("spark")
    is_about_writing = request.path.parent.name in ("write", "job", "protocol", "released")
    if not is_about_writing or not (engine == "apache" or "apache" in request.fixturenames):
        yield
        return
    settings = {
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    }
    with session_settings(request.getfixturevalue("apache"), settings):
        yield
