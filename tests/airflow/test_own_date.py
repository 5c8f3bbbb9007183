"""`SuitePassedSensor` judges the checks of its own run's date."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pendulum
import pytest
from airflow.sdk import DAG

from airflow_dq._airflow import monitoring
from airflow_dq._airflow.waiting import HistoryTrigger, accepted_report
from airflow_dq._core.plan import Plan
from airflow_dq._core.report import Report
from airflow_dq.history._entries import Origin
from airflow_dq.history._store import HistoryStore
from airflow_dq.sensors import SuitePassedSensor
from tests.helpers import POSITIVE, write_rows


def at(day, hour=0, minute=0):
    return datetime(2026, 3, day, hour, minute, tzinfo=UTC)


@pytest.fixture
def check(tmp_path, monkeypatch):
    store = HistoryStore(tmp_path / "history.db")
    monkeypatch.setattr(monitoring, "configured", lambda: store)

    def check(date, verdict="pass", dataset="t", index=-1, by="scheduled", source=None, awaits_publish=False):
        report = Report("t", 1, 0, verdict, [], date.isoformat(), "", None, dataset)
        origin = Origin(f"{index}/{date}", date, "producer", f"{by}__{date}", "check", index)
        store.record(Plan("t", [], date, dataset=dataset), report, origin, awaits_publish, source=source or str(date))

    return check


def seen(date, schedule="@daily", lasts=timedelta(), is_dated=True, zone="UTC", runs=(), **arguments):
    """The date of the check that ends the wait, if one does."""
    with DAG("consumer", schedule=schedule, start_date=pendulum.datetime(2026, 1, 1, tz=zone)):
        sensor = SuitePassedSensor(task_id="wait", suite="t", **arguments)
    dates = {"logical_date": date, "data_interval_start": date, "data_interval_end": date + lasts}
    run = SimpleNamespace(**(dates if is_dated else dict.fromkeys(dates)), run_after=date)
    events = {"asset": [SimpleNamespace(source_dag_id="producer", source_run_id=run) for run in runs]}
    wanted = sensor._wanted({"dag_run": run, "triggering_asset_events": events})
    report = accepted_report(HistoryTrigger(wanted, 1).serialize()[1]["wanted"])
    return report and datetime.fromisoformat(report["now"])


def test_a_later_pass_covers_neither_a_halted_day_nor_a_missing_one(check):
    check(at(1), "halt")
    check(at(3))
    check(at(4), "halt")
    assert [seen(at(day)) for day in (1, 2, 3, 4)] == [None, None, at(3), None]
    check(at(1), awaits_publish=True)
    assert seen(at(1)) is None
    check(at(1))
    assert seen(at(1)) == at(1)


@pytest.mark.parametrize("lasts", [timedelta(), timedelta(days=1)])
@pytest.mark.parametrize("hour", [2, 9])
def test_a_producer_may_run_earlier_or_later_in_the_day(check, hour, lasts):
    check(at(1, hour))
    check(at(2, hour), "halt")
    assert [seen(at(day, 6), "0 6 * * *", lasts) for day in (1, 2)] == [at(1, hour), None]


def test_the_day_is_that_of_the_dags_zone(check):
    check(at(2))
    assert seen(at(1, 23), zone="Europe/Berlin") == at(2)
    assert seen(at(1, 23)) is None


@pytest.mark.parametrize("schedule", ["30 * * * *", timedelta(hours=1)])
def test_an_hourly_consumer_judges_its_hour(check, schedule):
    for hour, verdict in enumerate(["pass", "halt", "pass"]):
        check(at(1, hour), verdict)
    assert [seen(at(1, hour, 30), schedule) for hour in range(4)] == [at(1, 0), None, at(1, 2), None]


def test_a_daily_consumer_judges_every_hour_that_is_due(check):
    whole_day = {"date": at(1), "lasts": timedelta(days=1)}
    for hour in range(23):
        check(at(1, hour))
        if hour in (5, 6):
            assert seen(at(1, 6), "0 6 * * *") == (at(1, 6) if hour == 6 else None)
    assert seen(**whole_day) is None
    check(at(1, 23))
    assert seen(**whole_day) == at(1)
    check(at(1, 3), "halt")
    check(at(1, 23, 30), by="manual", source=str(at(1, 3)))
    assert seen(**whole_day) is None


def test_a_producer_that_stops_in_the_evening_is_not_awaited(check):
    for date in (at(day, hour) for day in (1, 2) for hour in (15, 16, 17)):
        check(date)
    assert seen(at(2), lasts=timedelta(days=1)) == at(2, 17)


@pytest.mark.parametrize("other", [{"dataset": "eu"}, {"index": 1}])
def test_one_halt_among_a_dates_checks_is_not_covered(check, other):
    check(at(1), "halt", **other)
    check(at(1))
    assert (seen(at(1)), seen(at(1), since="2026-03-01")) == (None, None)
    assert bool(seen(at(1), dataset="t")) == ("dataset" in other)


def test_a_run_by_hand_repeats_a_halted_check_only_on_the_same_source(check):
    check(at(1), "halt")
    check(at(1, 9), by="manual")
    assert seen(at(1)) is None
    check(at(1, 10), by="manual", source=str(at(1)))
    assert seen(at(1)) == at(1, 10)


def test_a_run_without_a_date_judges_the_run_that_started_it_or_else_its_day(check):
    check(at(1, 8), "halt")
    check(at(1, 23))
    check(at(3))
    undated = {"schedule": None, "is_dated": False}
    assert [seen(at(day, 12), **undated) for day in (1, 2, 3)] == [None, None, at(3)]
    assert seen(at(2, 0, 5), **undated, runs=[f"scheduled__{at(1, 23)}"]) == at(1, 23)


def test_since_asks_for_the_newest_check(check):
    check(at(1), "halt")
    check(at(2))
    assert [seen(at(1), since=since) for since in ("2026-03-01", "2026-03-03")] == [at(2), None]


def test_in_real_runs(airflow, tmp_path):
    suite = {"name": "t", "rules": [POSITIVE | {"action": "halt"}]}
    body = 'SparkCheckOperator(task_id="check", suite=SUITE, source=HERE + "/{{ ds }}.parquet", **ENGINE)'
    producer = airflow.load(airflow.write(body, SUITE=suite, HERE=tmp_path))
    for day in (1, 2):
        write_rows(tmp_path / f"2026-03-0{day}.parquet", [(1, day - 1, "mon")])
        airflow.test(producer, logical_date=at(day))
    consumer = airflow.load(airflow.write('SuitePassedSensor(task_id="w", suite="t", deferrable=False, timeout=0)'))
    assert [airflow.test(consumer, logical_date=at(day)).state for day in (1, 2)] == ["failed", "success"]
