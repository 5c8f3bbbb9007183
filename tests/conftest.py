import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.jvm import FEW_ROWS, INTERPRETED, QUICK_JVM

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
    "SPARK_SUBMIT_OPTS": QUICK_JVM,
}
# Or each process that a test starts compiles this package, and whatever was installed without bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever modules are loaded, which differ from run to run.
providers._get_local_constants = lambda: providers._local_constants
pytest_plugins = ["tests.servers", "tests.dag_runs", "tests.commands", "tests.selection", "tests.stack.hadoop"]
# With Airflow loaded, each full collection walks millions of objects.
gc.set_threshold(50_000, 20, 100)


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
    conf = FEW_ROWS | {
        "spark.master": "local[2]",
        "spark.driver.memory": "3g",
        "spark.driver.host": "127.0.0.1",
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
def _interpreted(request):
    """On a few rows, compiling a query takes longer than running it. The command does the same on a small file.

    The tests of the engine keep Spark's defaults, because compiled code has limits and corners of its own.
    """
    from tests.helpers import session_settings

    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    is_on_apache = "apache" in (*request.fixturenames, parameters.get("spark"), parameters.get("engine"))
    folder = request.path.parent.name
    if folder == "engine" or not is_on_apache:
        yield
        return
    is_about_writing = folder in ("write", "job", "protocol", "released", "loads")
    settings = INTERPRETED | ({"spark.sql.shuffle.partitions": "1"} if is_about_writing else {})
    with session_settings(request.getfixturevalue("apache"), settings):
        yield
