import csv
import os
import re
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.airflow.test_approval import answering
from tests.helpers import FLIGHT_COUNTS, FLIGHTS_DROPPED, FLIGHTS_KEPT, ROOT, rows_in
from tests.servers import jars


@pytest.fixture
def example(airflow, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "example_dags", airflow.folder, dirs_exist_ok=True)
    monkeypatch.setenv("DQ_EXAMPLE_OUTPUT", str(tmp_path))
    monkeypatch.setenv("DQ_EXAMPLE_ENGINE", "sail")
    return lambda name, **options: airflow.test(airflow.load(airflow.folder / f"{name}.py"), **options)


def test_each_example_has_a_test():
    assert {f"test_{file.stem}" for file in (ROOT / "example_dags").glob("*.py")} <= set(globals())


@pytest.mark.stack
def test_gate_a_load(example, tmp_path, monkeypatch):
    blizzard = example("gate_a_load", run_conf={"day": "2013-02-08"})
    assert (blizzard.state, blizzard.states["flights.halt"]) == ("failed", "failed")
    assert not (tmp_path / "silver").exists()
    # Through spark-submit, which is not on PATH.
    monkeypatch.delenv("DQ_EXAMPLE_ENGINE")
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    run = example("gate_a_load", logical_date=None)
    assert run.state == "success"
    assert {"flights.drop", "flights.publish", "load"} <= run.ran()
    assert "outside of the Task Runner" not in run.log
    kept, dropped = (len(rows_in(tmp_path / name / "flights")) for name in ("silver", "quarantine"))
    assert (kept + dropped, dropped) == (894, run.returned("flights.check")["rows_dropped"])


def test_the_storm_day_is_one_value_for_the_data_and_the_history(example, airflow):
    storm = datetime(2013, 2, 8, tzinfo=UTC)
    assert example("gate_a_load", logical_date=storm).state == "failed"
    assert example("gate_a_load", run_conf={"day": "2013-02-09"}).state == "failed"
    entries = airflow.history._store.entries(last=9)
    assert [(str(entry.at.date()), entry.batch, entry.rows) for entry in entries] == [
        ("2013-02-08", "2013-02-08", 930),
        ("2013-02-09", "2013-02-09", 684),
    ]


def test_ask_on_a_halt(example, tmp_path):
    with answering(approves=True):
        assert example("ask_on_a_halt").state == "success"
    assert len(rows_in(tmp_path / "quarantine/routes")) == FLIGHT_COUNTS["dest_known"]


def test_load_as_one(example, tmp_path):
    assert example("load_as_one").state == "success"
    planes, flights = ({row["tailnum"] for row in rows_in(tmp_path / "fleet" / name)} for name in ("planes", "flights"))
    assert len(rows_in(tmp_path / "quarantine/fleet/planes")) == 70
    assert flights - planes == {None} and len(flights) > 2000


@pytest.mark.lake
@pytest.mark.long
def test_audit_a_job(example, airflow, tmp_path, monkeypatch):
    from deltalake import DeltaTable

    file = airflow.folder / "audit_a_job.py"
    file.write_text(re.sub('"packages": .*', f'"jars": "{",".join(jars("spark-4.2"))}",', file.read_text()))
    monkeypatch.setenv("AIRFLOW_CONN_SPARK_DEFAULT", '{"conn_type": "spark", "host": "local[2]"}')
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert example("audit_a_job").state == "success"
    years = DeltaTable(tmp_path / "lake/planes").to_pyarrow_table()["year"]
    assert (len(years), years.null_count, len(rows_in(tmp_path / "quarantine/planes"))) == (3322 - 70, 0, 70)


def test_wired_by_hand(example, tmp_path):
    run = example("wired_by_hand")
    assert (run.state, run.ran()) == ("success", {"check", "policy", "publish", "tell_the_fleet_team"})
    assert run.xcoms["check", "anomaly_counts"] == FLIGHT_COUNTS
    assert len(rows_in(tmp_path / "silver/flights_by_month")) == FLIGHTS_KEPT


def test_wait_then_gate(example, tmp_path):
    run = example("wait_then_gate")
    assert (run.state, run.states["wait_for_flights"]) == ("success", "success")
    assert len(rows_in(tmp_path / "quarantine/latest_flights")) == FLIGHTS_DROPPED


def test_monitor_a_table(example):
    for day, path in [(datetime(2013, 1, 15, tzinfo=UTC), "pass"), (datetime(2013, 2, 8, tzinfo=UTC), "warn")]:
        run = example("monitor_a_table", logical_date=day)
        assert (run.state, run.states[f"flights.{path}"]) == ("success", "success")


def test_load_a_week(example, sail, tmp_path):
    """Wednesday, with its late row, is backfilled after Thursday."""
    model = {}
    for day in (2, 3, 5, 4):
        run = example("load_a_week", logical_date=datetime(2026, 3, day, tzinfo=UTC))
        assert (run.state, run.states["report"]) == ("success", "success")
        with (ROOT / f"example_dags/data/orders/2026-03-0{day}.csv").open() as file:
            kept = [row for row in csv.DictReader(file) if row["order_id"] and float(row["amount"]) > 0]
        versions = sorted([*model.values(), *kept], key=lambda row: row["updated_at"])
        newest = {row["order_id"]: row for row in versions}
        model = {key: row for key, row in newest.items() if row["op"] != "D"}
    table = sail.read.format("delta").load(str(tmp_path / "silver/orders"))
    rows = table.selectExpr(*(f"CAST({name} AS STRING) AS {name}" for name in kept[0])).orderBy("order_id").collect()
    assert [row.asDict() for row in rows] == [model[key] for key in sorted(model)]
    assert [row["order_id"] for row in rows_in(tmp_path / "quarantine/orders")] == ["5"]


@pytest.mark.stack
def test_gate_a_stream(example, airflow, tmp_path):
    run = airflow.run_apart(airflow.folder / "gate_a_stream.py")
    assert (run.state, run.states["tell_operations"]) == ("success", "success")
    assert run.xcoms["ingest", "anomaly_counts"]["departed"] == 12
    assert [len(rows_in(tmp_path / name / "stream")) for name in ("silver", "quarantine")] == [1988, 12]
