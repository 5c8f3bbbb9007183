"""Expectations under @task.pyspark, on a Spark Connect server that is Sail."""

import json

import pytest

from tests import manual
from tests.airflow.test_monitoring import asset_events
from tests.helpers import ids

BUILD = """
import airflow_dq as dq

@dq.expectations(quarantine=BAD)
@dq.expect_or_drop("positive", "id > 0")
@dq.expect_or_fail("small", "id < 5")
def orders(spark):
    return spark.range(ROWS)

def policy(after, **paths):
    return after >> PolicyBranchOperator(task_id="policy", check_task_id=after.operator, **paths)
"""


@pytest.fixture(autouse=True)
def connection(sail, monkeypatch):
    server = {"conn_type": "spark_connect", "host": f"sc://{sail.client._builder.endpoint}"}
    monkeypatch.setenv("AIRFLOW_CONN_SPARK_DEFAULT", json.dumps(server))


@pytest.mark.stack
def test_the_manuals_example(airflow, tmp_path):
    file = airflow.folder / "orders.py"
    file.write_text(manual.blocks("spark-jobs.md", "python")[2].replace("silver/", f"{tmp_path}/"))
    run = airflow.run_apart(file)
    assert (run.state, run.ran(), ids(tmp_path / "orders")) == ("success", {"build", "policy", "tell_sales"}, [1])
    assert (run.xcoms["build", "anomaly_counts"], run.xcoms["policy", "verdict"]) == ({"amount_positive": 1}, "drop")
    assert [entry.rows_dropped for entry in airflow.history._store.entries(last=9, suite="orders")] == [1]


def test_a_halt_is_not_retried_and_a_retry_replaces_the_quarantined_rows(airflow, tmp_path):
    """One DAG has both, because its process takes long to start. The halt also reaches its handlers."""
    body = """
@task.pyspark(conn_id="spark_default", retries=2)
def build(spark):
    orders(spark)

policy(build(), on_halt="page", trigger_rule="all_done") >> [step("load"), page := step("page")]
page >> HaltOperator(task_id="halt")

@task.pyspark(conn_id="spark_default", retries=1, retry_delay=timedelta(0))
def flaky(spark, ti=None):
    dq.expectations(name="s", quarantine=BAD + "2")(dq.expect_or_drop("positive", "id > 0")(lambda: spark.range(3)))()
    assert ti.try_number == 2

flaky()
"""
    run = airflow.run_apart(airflow.write(BUILD + body, BAD=tmp_path / "bad", ROWS=6))
    assert (run.state, run.ran(), run.tries["build"]) == ("failed", {"policy", "page", "flaky"}, 1)
    assert (run.xcoms["build", "anomaly_counts"], ids(tmp_path / "bad")) == ({"positive": 1, "small": 1}, [])
    assert (run.tries["flaky"], ids(tmp_path / "bad2")) == (2, [0])


@pytest.mark.stack
def test_a_function_that_is_the_task_returns_its_report(airflow, tmp_path):
    checking = "task.pyspark(conn_id='spark_default', outlets=[Asset(BAD)])(orders)()"
    body = f"policy({checking}, on_drop='mend') >> [step('load'), step('mend')]"
    run = airflow.run_apart(airflow.write(BUILD + body, BAD=tmp_path / "bad", ROWS=3))
    assert (run.ran(), run.returned("orders")["rows_dropped"]) == ({"orders", "policy", "mend"}, 1)
    assert [extra["verdict"] for extra in asset_events(tmp_path)] == ["drop"]


@pytest.mark.stack
def test_two_suites_in_one_task_keep_their_rules_apart_and_their_routes(airflow, sail):
    body = """
    import airflow_dq as dq
    from pyspark.sql import SparkSession

    @task
    def build():
        spark = SparkSession.builder.remote(SAIL).create()
        for name, first in [("orders", 1), ("refunds", -1)]:
            dq.expectations(name=name)(dq.expect("positive", "id > 0")(lambda: spark.range(first, 3)))()

    policy = PolicyBranchOperator(task_id="policy", check_task_id="build", routes={"positive": "tell"})
    build() >> policy >> [step("load"), step("tell")]
    """
    run = airflow.run_apart(airflow.write(body, SAIL=f"sc://{sail.client._builder.endpoint}"))
    assert run.xcoms["build", "anomaly_counts"] == {"orders.positive": 0, "refunds.positive": 2}
    assert run.ran() == {"build", "policy", "load", "tell"}
