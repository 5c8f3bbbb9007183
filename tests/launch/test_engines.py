"""The flights suite on each kind of Spark that a DAG can reach. The examples run it on Sail."""

import json

import pytest

from tests.helpers import FLIGHT_COUNTS, FLIGHTS, FLIGHTS_DROPPED, FLIGHTS_KEPT, POSITIVE, rows_in
from tests.jvm import QUICK_JVM
from tests.servers import PASSWORD, eventually

pytestmark = pytest.mark.stack

GATE = """
quality_gate("g", suite=SUITE, target=f"{HERE}/out", mode="overwrite", quarantine=f"{HERE}/bad", **OPTIONS)
"""


def assert_flights(airflow, folder, **options):
    run = airflow.run(GATE, SUITE=FLIGHTS, HERE=folder, OPTIONS=options)
    assert run.state == "success"
    assert run.xcoms["g.check", "anomaly_counts"] == FLIGHT_COUNTS
    assert (len(rows_in(folder / "out")), len(rows_in(folder / "bad"))) == (FLIGHTS_KEPT, FLIGHTS_DROPPED)
    return run


def connect(monkeypatch, **connection):
    monkeypatch.setenv("AIRFLOW_CONN_SPARK_TEST", json.dumps(connection))
    return "spark_test"


def test_a_standalone_cluster_whose_python_has_nothing_installed(
    airflow, standalone, bare_python, tmp_path, monkeypatch
):
    conn_id = connect(monkeypatch, conn_type="spark", host="spark://127.0.0.1", port=standalone)
    conf = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}
    conf |= {f"spark.{part}.extraJavaOptions": QUICK_JVM for part in ("driver", "executor")}
    run = assert_flights(airflow, tmp_path, conn_id=conn_id, conf=conf, env_vars={"PYSPARK_PYTHON": str(bare_python)})
    assert f"--master spark://127.0.0.1:{standalone}" in run.log


def test_spark_3_5_outside_this_environment(airflow, spark35, tmp_path):
    run = assert_flights(airflow, tmp_path, spark_binary=str(spark35))
    assert "Running Spark version 3.5" in run.log


OWN_KIND = """
from typing import Literal
from airflow_dq.rules import ValueRule

class Even(ValueRule):
    kind: Literal["even"] = "even"

    def condition(self, value):
        return f"{value} % 2 = 0"

columns = "id, id % 2 AS g, concat('0', id, '.03.2026') AS text, date_add(DATE '2026-03-01', 2 * int(id)) AS day"
rows = {"query": f"SELECT {columns} FROM range(4)"}
SparkCheckOperator(task_id="check", suite=SUITE, source=rows, references={"same": rows}, spark_binary=BINARY)
"""


def test_the_catalogue_and_an_own_kind_need_nothing_on_the_cluster(airflow, spark35):
    expected = [
        ({"kind": "even", "column": "id", "per": "g"}, 2),
        ({"kind": "parses_as", "column": "text", "format": "dd.MM.yyyy"}, 1),
        ({"kind": "has_format", "column": "text", "format": "card_number"}, 4),
        ({"kind": "compare", "columns": ["id", "g"], "relation": "=", "tolerance": 1.5}, 2),
        ({"kind": "not_exists_in", "column": "id", "reference": "same"}, 4),
        ({"kind": "schema", "columns": {"id": "bigint", "day": "date"}}, 0),
        ({"kind": "aggregate", "function": "quantile", "quantile": 0.5, "column": "id", "min": 1.5, "max": 1.5}, 0),
        ({"kind": "has_values", "column": "g", "values": [0, 1]}, 0),
        ({"kind": "no_gaps", "column": "day", "every": "1d"}, 1),
        ({"kind": "reconciles", "function": "sum", "column": "id", "reference": "same", "per": "g"}, 0),
        ({"kind": "same_rows", "reference": "same", "reference_filter": "id > 0"}, 1),
        ({"kind": "query", "name": "q", "sql": "SELECT * FROM {{ self }} JOIN same USING (id)"}, 1),
    ]
    suite = {"name": "s", "defaults": {"action": "warn"}, "rules": [rule for rule, _ in expected]}
    run = airflow.run(OWN_KIND, SUITE=suite, BINARY=spark35)
    assert [rule["violations"] for rule in run.returned("check")["rules"]] == [count for _, count in expected]


@pytest.fixture
def spark_connect(connect_server, monkeypatch):
    return connect(monkeypatch, conn_type="spark_connect", host="localhost", port=connect_server[0], password=PASSWORD)


def test_a_connect_server(airflow, spark_connect, tmp_path):
    run = assert_flights(airflow, tmp_path, conn_id=spark_connect)
    assert PASSWORD not in run.log + run.rendered + str(run.xcoms)


def test_a_timeout_ends_the_connect_query(airflow, connect_server, spark_connect):
    body = """
    SparkCheckOperator(task_id="check", suite=SUITE, source=SOURCE, conn_id=CONN_ID,
                       execution_timeout=timedelta(seconds=8))
    """
    endless = {"query": "SELECT id % 7 + 1 AS qty FROM range(0, 1000000000000000, 1, 1)"}
    log = connect_server[1]
    before = len(log.read_text())
    run = airflow.run(
        body, SUITE={"name": "s", "rules": [POSITIVE | {"action": "warn"}]}, SOURCE=endless, CONN_ID=spark_connect
    )
    assert run.states["check"] == "failed"
    assert eventually(lambda: "TaskKilled" in log.read_text()[before:], 30)


def test_a_wrong_token_is_named_but_not_shown(airflow, connect_server, monkeypatch):
    conn_id = connect(
        monkeypatch, conn_type="spark_connect", host="localhost", port=connect_server[0], password="wr0ng-t0ken"
    )
    run = airflow.run("SparkCheckOperator(task_id='c', suite=SUITE, conn_id=CONN_ID)", SUITE=FLIGHTS, CONN_ID=conn_id)
    assert "cannot be used (UNAUTHENTICATED)" in run.log
    assert "wr0ng-t0ken" not in run.log
