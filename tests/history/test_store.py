import multiprocessing
import sqlite3
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy

from airflow_dq import Halted, _pipeline, check, split
from airflow_dq._core.jobs import CheckJob, ResolvedLocation
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._suite import compiler
from airflow_dq.history import History, HistoryError
from airflow_dq.history._schema import CHECKS, RULE_RESULTS
from tests.helpers import suite
from tests.servers import PASSWORD

START = datetime(2026, 1, 1, tzinfo=UTC)
FILLED = {"kind": "not_null", "name": "filled", "column": "v", "coverage": 0.4, "action": "warn", "owner": "sales"}


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/new folder/history.db"
    request.getfixturevalue("psql")
    return f"postgresql://dq:{PASSWORD}@127.0.0.1:{request.getfixturevalue('postgres')}/postgres"


def record(history, day, bad=1, rows=1000, rule=FILLED, **keys):
    """Store counts without running Spark."""
    plan = compiler.plan_of(suite(rule, **keys), [], {}, START + timedelta(day))
    measured = Measurements(rows, 0, {rule["name"]: RuleMeasurement(rows, bad)})
    job = CheckJob(plan, ResolvedLocation("path", "/orders"), {})
    return _pipeline.check(SimpleNamespace(measure=lambda job: measured), job, history._store).report


def usual(url, days=range(10)):
    history = History(url)
    for day in days:
        record(history, day)
    return history


def table(spark, bad):
    return spark.range(1000).selectExpr(f"IF(id < {bad}, NULL, id) AS v")


def test_a_rule_that_passes_can_be_an_incident(sail, url):
    history = History(url)
    for day, bad in enumerate([*[1] * 8, 300]):
        report = check(table(sail, bad), suite(FILLED), history=history, now=START + timedelta(day))
    (rule,) = report.rules
    assert (rule.passed, rule.incident, rule.baseline, rule.outcome, report.verdict) == (
        True,
        True,
        0.001,
        "warn",
        "warn",
    )
    assert report.incidents() == ["filled: A violation rate of 30% is far above the usual 0.1% (owner: sales)"]
    assert history._store.entries(last=1, reports=True)[0].report.to_dict(records=False) == report.to_dict(
        records=False
    )


def test_an_incident_can_halt_a_split(sail, tmp_path):
    with pytest.raises(Halted, match="far above the usual"):
        split(table(sail, 300), suite(FILLED, on_incident="halt"), history=usual(tmp_path / "h.db"), now="2026-01-11")


@pytest.mark.parametrize(
    ("rule", "keys", "verdict"),
    [({}, {"on_incident": "pass"}, "pass"), ({"on_incident": "halt"}, {"on_incident": "pass"}, "halt")],
)
def test_on_incident(tmp_path, rule, keys, verdict):
    report = record(usual(tmp_path / "h.db"), 10, 300, rule=FILLED | rule, **keys)
    assert (report.rules[0].incident, report.verdict) == (True, verdict)


def test_a_missing_half_of_the_rows_is_an_incident(url):
    report = record(usual(url), 10, rows=500)
    assert (report.volume.incident, report.verdict) == (True, "warn")
    assert report.causes("warn") == ["A row count of 500 is far below the usual 1,000 (on_incident: warn)"]


def test_a_rerun_replaces_its_entry_and_is_no_part_of_its_own_baseline(url):
    history = usual(url)
    assert all(record(history, 10, 300).rules[0].incident for _ in range(15))
    record(history, 10, 2)
    assert [entry.point("filled").violations for entry in history._store.entries(last=99)] == [1] * 10 + [2]


def test_a_backfill_is_judged_against_the_runs_before_its_date(url):
    history = usual(url)
    for day in range(20, 50):
        record(history, day, 300)
    assert record(history, 15, 300).rules[0].incident
    assert "too little history" in record(history, -1, 300).rules[0].incident_message


def test_a_series_ends_when_its_rule_counts_something_else(url):
    history = usual(url)
    assert record(history, 10, 300, rule=FILLED | {"coverage": 0.3, "owner": "new"}).rules[0].incident
    changed = record(history, 11, 300, rule=FILLED | {"filter": "v > 0"}).rules[0]
    assert (changed.incident, "definition changed" in changed.incident_message) == (False, True)
    assert not record(history, 12, 300, computed={"v": "w + 1"}).rules[0].incident
    assert not record(history, 13, 300, dataset="other").rules[0].incident


def test_a_definitions_digest_is_the_same_in_every_release():
    assert compiler.plan_of(suite(FILLED), [], {}, START).rules[0].definition == "8f830313f2c4"


PAID = FILLED | {"column": "paid"}


@pytest.mark.parametrize(
    ("rule", "before", "after", "goes_on"),
    [
        (PAID, {"id": "a + 1"}, {"id": "a + 2"}, True),
        (PAID, {"columns": "1"}, {"columns": "2"}, True),
        (FILLED | {"filter": "state = 'id'"}, {"id": "1"}, {"id": "2"}, True),
        (PAID, {"PAID": "a + 1"}, {"PAID": "a + 2"}, False),
        (PAID, {"net": "1", "paid": "net * 2"}, {"net": "2", "paid": "net * 2"}, False),
        (PAID, {"net": "1", "paid": "network"}, {"net": "2", "paid": "network"}, True),
        (FILLED | {"column": "order.total"}, {"order": "a"}, {"order": "b"}, False),
        (FILLED | {"filter": "`is late`"}, {"is late": "a"}, {"is late": "b"}, False),
        (FILLED | {"per": "shop"}, {"shop": "a"}, {"shop": "b"}, False),
    ],
)
def test_a_series_ends_only_with_a_computed_column_that_its_rule_uses(tmp_path, rule, before, after, goes_on):
    history = History(tmp_path / "h.db")
    for day in range(10):
        record(history, day, rule=rule, computed=before)
    assert record(history, 10, 300, rule=rule, computed=after).rules[0].incident == goes_on


def test_entries_under_the_first_releases_digest_are_found_after_an_unrelated_edit(tmp_path):
    history = History(tmp_path / "h.db")
    for day in range(10):
        record(history, day, rule=PAID, computed={"id": "a + 1"})
    with history._store.transaction() as connection:
        connection.execute(
            CHECKS.update().values(counts={"filled": ["86b5d8004bdc", 1000, 1, "pass", False, None, 0.6]})
        )
    assert record(history, 10, rule=PAID, computed={"id": "a + 1"}).rules[0].baseline == 0.001
    assert record(history, 11, 300, rule=PAID, computed={"id": "a + 2"}).rules[0].incident


def test_pruning(url):
    history = usual(url)
    assert (history.prune("2026-01-04", suite="other"), history.prune("2026-01-04")) == (0, 3)
    assert history._store.entries(last=99)[0].at == datetime(2026, 1, 4, tzinfo=UTC)


def _write(url, writer, barrier):
    barrier.wait()
    for day in range(3):
        record(History(url), day, name=f"writer {writer}")
        record(History(url), day, name="shared")


def test_sixteen_writers_at_once_on_a_new_database(url):
    import alembic.command  # noqa: F401  (loaded once, before the fork)
    import psycopg  # noqa: F401

    processes = multiprocessing.get_context("fork")
    barrier = processes.Barrier(16)
    writers = [processes.Process(target=_write, args=(url, n, barrier)) for n in range(16)]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    assert [writer.exitcode for writer in writers] == [0] * 16
    assert len(History(url)._store.entries(last=99)) == 17 * 3


def test_the_migrations_lead_to_the_tables_in_use(url):
    history = usual(url, [0])
    for wanted in [*CHECKS.metadata.tables.values(), RULE_RESULTS]:
        found = sqlalchemy.inspect(history._store._engine).get_columns(wanted.name)
        assert {column["name"] for column in found} == set(wanted.c.keys())


def test_an_unreachable_store_is_no_verdict(sail, postgres):
    history = History(f"postgresql://dq:wr0ng@127.0.0.1:{postgres}/postgres")
    with pytest.raises(HistoryError, match="password authentication failed") as error:
        check(table(sail, 1), suite(FILLED), history=history)
    assert "wr0ng" not in f"{error.value} {history!r}"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE dag_run (x); CREATE TABLE task_instance (x)", "Airflow's own database"),
        ("CREATE TABLE dq_alembic_version AS SELECT '99' AS version_num", "a later release"),
    ],
)
def test_a_database_that_is_not_ours_to_change(tmp_path, script, cause):
    sqlite3.connect(tmp_path / "h.db").executescript(script).connection.close()
    with pytest.raises(HistoryError, match=cause):
        usual(tmp_path / "h.db")
