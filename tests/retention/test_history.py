"""[dq] history_retention_days."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from airflow_dq.history import History, _acceptances, _retention, _waivers
from airflow_dq.history._schema import ACCEPTANCES, APPROVALS, CHECKS, EVENTS, SLICES, WAIVERS
from tests.history.gates import Gate
from tests.loads import gates
from tests.servers import PASSWORD
from tests.ui.site import MARKUP, site  # noqa: F401


def let_days_pass(store, days):
    times = {CHECKS: ["ran_at"], EVENTS: ["at"], WAIVERS: ["at", "until"], APPROVALS: ["until"], ACCEPTANCES: ["at"]}
    with store.transaction() as connection:
        for table, names in times.items():
            for row in connection.execute(sa.select(table)).mappings().all():
                earlier = {name: row[name] - timedelta(days=days) for name in names}
                connection.execute(sa.update(table).where(table.c.id == row["id"]).values(earlier))


def column(store, column):
    with store.transaction() as connection:
        return sorted(connection.execute(sa.select(column)).scalars())


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.stack)])
def store(request, tmp_path):
    if request.param == "sqlite":
        return History(tmp_path / "history.db")._store
    name = f"retention_{uuid.uuid4().hex}"
    request.getfixturevalue("psql")(f"CREATE DATABASE {name}")
    return History(f"postgresql://dq:{PASSWORD}@127.0.0.1:{request.getfixturevalue('postgres')}/{name}")._store


def test_old_checks_go_by_the_clock_and_what_is_in_force_stays(store):
    orders, once, now = Gate(store), Gate(store, "once"), datetime.now(UTC)
    for number in (10, 11, 13):
        orders.run(number)
    once.run(1)
    waiting = orders.check(12, strict=1).entry
    with store.transaction() as connection:
        connection.execute(
            sa.insert(APPROVALS).values(
                check_id=waiting,
                suite="orders",
                dataset="orders",
                checked_for=now,
                dag_id="d",
                run_id="r",
                task_id="t",
                map_index=-1,
                rows_dropped=0,
                until=now + timedelta(days=60),
            )
        )
    for rule, days in [("strict", 60), ("lenient", 1)]:
        _waivers.waive(store, "orders", rule, until=now + timedelta(days=days), reason="why", user="kim")
    let_days_pass(store, 40)
    orders.run(-500)  # a backfill
    orders.run(14)
    store.update(waiting, report_path="s3://jobs/dq/reports/2026-03-01/task/report.json")

    assert _retention.places(store) == (["s3://jobs/dq"], ["/silver/once", "/silver/orders"])
    assert _retention.expire(store, 50) == 0
    assert _retention.expire(store, 30, is_dry_run=True) == _retention.expire(store, 30) == 3
    assert column(store, CHECKS.c.key) == ["ours/-500", "ours/1", "ours/12", "ours/14"]
    assert set(column(store, EVENTS.c.key)) == set(column(store, CHECKS.c.key))
    assert (column(store, WAIVERS.c.rule), column(store, APPROVALS.c.check_id)) == (["strict"], [waiting])


def test_a_work_location_inside_a_folder_of_reports_is_not_taken_for_that_folder(store):
    orders = Gate(store)
    for number, root in enumerate(["/data/reports/2026/dq", "/data/reports/2027/dq"]):
        store.update(orders.check(number).entry, report_path=f"{root}/reports/2026-03-01/task/report.json")
    assert _retention.places(store)[0] == ["/data/reports/2026/dq", "/data/reports/2027/dq"]


def test_what_a_backfill_observed_expires_too(cli, tmp_path):
    gates.write_csv(tmp_path / "pay.csv", "2026-03-01,7654321", "day,pay")
    rule = "{kind: aggregate, function: max, column: pay, min: 0, action: warn}"
    (tmp_path / "s.yaml").write_text(f"{{name: s, source: pay.csv, rules: [{rule}]}}")
    assert cli("backfill s.yaml --by day --engine sail --history h.db").returncode == 0
    store = History(tmp_path / "h.db")._store
    let_days_pass(store, 40)
    assert b"7654321" in store.file.read_bytes()
    _retention.expire(store, 30)
    assert b"7654321" not in store.file.read_bytes()


def test_a_table_stays_on_the_pages_without_its_values(site, cli, monkeypatch):  # noqa: F811
    for number in range(12):
        entry = site.check(number, bad=30 * (number > 10), median=5.0 if number < 10 else 7777.5)
    _acceptances.accept(site.store, _acceptances.offer(site.store, site.store.entry(entry - 1)), "kim", None)
    let_days_pass(site.store, 40)
    assert cli("clean").stdout == "Nothing has expired\n", "the default keeps everything"
    assert b"Row-Value" in site.store.file.read_bytes()
    monkeypatch.setenv("AIRFLOW__DQ__HISTORY_RETENTION_DAYS", "30")
    assert cli("clean").stdout == "Removed 11 checks from the history\n"
    assert not any(value in site.store.file.read_bytes() for value in (b"Row-Value", b"7777", b"7,777"))
    assert "shared" in site.text("/") and site.text("/check", id=entry)
    assert site.text("/suite", suite="shared", dataset=MARKUP) and cli("history").returncode == 0
    site.check(12)
    assert cli("clean").stdout == "Removed 1 check from the history\n"
    assert column(site.store, ACCEPTANCES.c.id) == []


@pytest.mark.parametrize("by", ["id", True])
def test_a_monitor_goes_on_from_its_mark(sail, tmp_path, by):
    monitor = gates.Gate(sail, tmp_path, source={"path": tmp_path / "in", "format": "csv", "incremental": by})
    store = History(monitor.history)._store

    def rows_judged(number):
        gates.write_csv(tmp_path / f"in/{number}.csv", f"{number},5")
        return monitor.check(gates.day(number), publishes=False).report.rows

    assert [rows_judged(number) for number in (1, 2, 3)] == [1, 1, 1]
    let_days_pass(store, 40)
    assert _retention.expire(store, 30) == 2
    assert by is True or len(column(store, SLICES.c.id)) == 1
    assert rows_judged(4) == 1
