"""Checks and publishes within the limits of Databricks' serverless compute, on Apache Spark with Delta."""

import sys

import pytest

from tests.engine.test_cases import CASES, assert_case, on_engine
from tests.helpers import FLIGHT_COUNTS, FLIGHTS, FLIGHTS_DROPPED, FLIGHTS_KEPT, POSITIVE, check_place, session_settings
from tests.servers import serving_connect
from tests.stack import lake
from tests.stack.audits import Audited

pytestmark = pytest.mark.services

PROBE = "[CONFIG_NOT_AVAILABLE] Configuration spark.sql.parser.escapedStringLiterals is not available."


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    from tests.stack.serverless import limiting

    folder = tmp_path_factory.mktemp("serverless")
    settings = lake.settings(folder) | {"spark.connect.session.planCompression.threshold": "-1"}
    with serving_connect(folder, settings) as (port, _), limiting(port) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def serverless(proxy):
    from airflow_dq._launch.sessions import session

    with session(proxy.url, {"spark.sql.session.timeZone": "UTC"}) as spark:
        yield spark


@pytest.fixture(autouse=True)
def _nothing_else_is_refused(proxy):
    proxy.refused.clear()
    yield
    assert set(proxy.refused) <= {PROBE}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(serverless, case):
    with session_settings(serverless, {"spark.sql.session.timeZone": case.get("zone", "UTC")}):
        assert_case(serverless, on_engine(case, "apache"))


SUBMIT = """
from airflow.providers.standard.operators.bash import BashOperator

def submit(job):
    command = f"{PYTHON} -I {job.script} {' '.join(job.arguments)}"
    return BashOperator(task_id=job.task_id, bash_command=command, env={"SPARK_REMOTE": URL})
"""
GATE = """
quality_gate("g", suite=SUITE, target={"table": "flights"}, quarantine={"table": "spark_catalog.default.bad"},
             mode="append", submit=submit, work_dir=f"{HERE}/work")
"""


def test_the_script_gates_the_flights_into_new_tables_which_are_delta(airflow, proxy, serverless, tmp_path):
    run = airflow.run(SUBMIT + GATE, SUITE=FLIGHTS, HERE=tmp_path, PYTHON=sys.executable, URL=proxy.url)
    assert run.xcoms["g.check", "anomaly_counts"] == FLIGHT_COUNTS
    assert [serverless.table(name).count() for name in ("flights", "bad")] == [FLIGHTS_KEPT, FLIGHTS_DROPPED]
    assert serverless.sql("DESCRIBE DETAIL flights").collect()[0]["format"] == "delta"


def test_a_rerun_a_merge_and_an_overwrite_of_a_table_that_another_program_made(serverless, tmp_path):
    load = lake.Load(serverless, tmp_path, "default")
    load.sql(f"CREATE TABLE $table ({lake.COLUMNS}) USING delta")

    def rows():
        return sorted(map(tuple, load.sql("SELECT id, qty FROM $table")))

    load.publish("(1, 5, 'mon'), (2, 0, 'mon')", "append")
    load.publish("(1, 6, 'mon')", "append")
    assert rows() == [(1, 6)]
    load.publish("(1, 7, 'tue'), (3, 1, 'tue')", "merge", key="id", batch="b2")
    assert rows() == [(1, 7), (3, 1)]
    load.refuses(
        "Serverless compute lacks", "(4, 4, 'wed')", "overwrite", batch="b3", options={"overwriteSchema": "true"}
    )
    load.publish("(4, 4, 'wed')", "overwrite", batch="b3")
    assert rows() == [(4, 4)]


AUDIT = """
from airflow_dq import audit_gate

@task
def insert(table):
    from pyspark.sql.connect.session import SparkSession

    SparkSession(URL).sql(f"INSERT INTO {table} VALUES (4, 6, 'wed'), (5, 0, 'wed')").collect()

audit_gate("g", suite=SUITE, table=TABLE, write=lambda staging: insert(staging.table), discard=True, submit=submit,
           work_dir=f"{HERE}/work")
"""


def test_an_audit(airflow, proxy, serverless, tmp_path):
    table = Audited(serverless, tmp_path, "delta")
    names = {"HERE": tmp_path, "PYTHON": sys.executable, "URL": proxy.url, "TABLE": table.name}
    run = airflow.run(SUBMIT + AUDIT, SUITE={"name": "s", "rules": [POSITIVE | {"action": "drop"}]}, **names)
    assert {"g.stage_job", "g.check_job", "g.publish_job", "g.done"} <= run.ran()
    assert table.rows == [(1, 5), (2, 5), (3, 5), (4, 6)]


def test_times_in_nanoseconds_as_pandas_writes_them(serverless, tmp_path):
    import pandas

    times = pandas.to_datetime(["2026-03-01", "2026-03-09"])
    pandas.DataFrame({"qty": [1, 2], "at": times}).to_parquet(tmp_path / "in.parquet")
    early = {"kind": "range", "column": "at", "max": "2026-03-05 00:00:00"}
    assert [r.violations for r in check_place(serverless, str(tmp_path / "in.parquet"), POSITIVE, early).rules] == [
        0,
        1,
    ]
