"""A table's state, and the facts behind it, in both databases."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dq import _pipeline
from airflow_dq._core.jobs import Destination, Published, ResolvedLocation
from airflow_dq.history import History, _events, _states, _waivers
from tests.history.gates import Gate, let_time_pass
from tests.history.test_store import START, url  # noqa: F401  (a fixture)

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


@pytest.fixture
def store(url):  # noqa: F811
    return History(url)._store


@pytest.fixture
def gate(tmp_path):
    return Gate(History(tmp_path / "h.db")._store)


def concerns(gate, **more):
    (table,) = _states.tables(gate.store, **more)
    return [(concern.kind, (concern.entry.at - START).days) for concern in table.concerns]


def test_each_table_has_its_own_facts_and_only_those_of_visible_dags(store):
    Gate(store, "a").runs(range(3)).run(3, strict=1)
    Gate(store, "b", dag_id="theirs", owner="fleet").runs([0]).run(1, fails=True)
    Gate(store, "b", dag_id=None, dataset="eu").run(0)
    Gate(store, "c").crash(0)
    tables = _states.tables(store)
    assert [(one.suite, one.dataset, one.state, one.owners, one.dag_ids) for one in tables] == [
        ("a", "a", "halt", ["sales"], ["ours"]),
        ("b", "b", "unpublished", ["fleet"], ["theirs"]),
        ("b", "eu", "pass", ["sales"], []),
        ("c", "c", "error", ["sales"], ["ours"]),
    ]
    assert [one.last_load and (one.last_load.checked_for - START).days for one in tables] == [2, 0, 0, None]
    assert [one.dataset for one in _states.tables(store, ["ours", None])] == ["a", "eu", "c"]
    assert _states.tables(store, only=("b", "eu")) == [tables[2]]
    assert set(store.dag_ids()) == {"ours", "theirs", None}


def test_a_halt_stays_open_for_a_week_from_when_it_ran(gate):
    gate.runs(range(10, 20))
    for day in (1, 2):
        gate.run(day, strict=1)
    gate.run(20)
    assert concerns(gate) == [("halt", 2), ("halt", 1)]
    gate.run(1)
    later = [concerns(gate, now=datetime.now(UTC) + timedelta(hours=hours)) for hours in (35, 37, 8 * 24)]
    assert later == [[("halt", 2)], [("halt", 2), ("overdue", 20)], [("overdue", 20)]]


def test_no_rerun_hides_an_incident_or_a_delay(gate):
    gate.runs(range(10)).run(10, lenient=500)
    let_time_pass(gate.store, timedelta(3))
    gate.run(4)
    gate.run(10, lenient=500)
    assert concerns(gate) == [("incident", 10), ("overdue", 10)]


def test_a_weekend_is_no_delay(gate):
    gate.runs(day for day in range(16) if (START + timedelta(day)).weekday() < 5)
    assert [bool(concerns(gate, now=datetime.now(UTC) + timedelta(days))) for days in (3.5, 5)] == [False, True]


def test_a_check_that_is_dated_in_the_future_does_not_hide_todays(gate):
    gate.runs([*range(10), 20_000]).run(10, lenient=500)
    assert concerns(gate) == [("incident", 10)]


def test_a_waiver_silences_an_incident_only_while_it_is_in_force(gate):
    gate.runs(range(10)).run(10, lenient=500)
    _waivers.waive(gate.store, "orders", "lenient", until=datetime.now(UTC) + timedelta(hours=1), reason="r", user="u")
    assert _states.tables(gate.store)[0].state == "waived"
    let_time_pass(gate.store, timedelta(hours=2))
    assert concerns(gate) == [("incident", 10)]


def test_one_publishers_success_does_not_hide_anothers_failure(gate):
    checked, to = gate.check(0), Destination(ResolvedLocation("path", "/out"), "append", "")
    assert _states.tables(gate.store)[0].state == "publishing"
    _pipeline.record_failed_publish(checked.entry, KeyError("a row's value"), gate.store, "second")
    _pipeline.record_publish(checked, to, Published(1, 0, True), gate.store, "first")
    assert gate.store.entry(checked.entry).error == "The publish failed with KeyError. See its log."
    _pipeline.record_publish(checked, to, Published(1, 0, True), gate.store, "second")
    _pipeline.record_failed_publish(checked.entry, None, gate.store, "second")  # it was cleared, but its rows are there
    assert _states.tables(gate.store)[0].state == "pass"


@pytest.mark.parametrize(
    ("keys", "halted", "later", "by", "is_open"),
    [
        ({}, "/in/5", "/in/6", "scheduled", True),
        ({}, "/in/5", "/in/6", "manual", True),
        ({}, "/in/5", "/in/5", "manual", False),
        ({}, "/in/4", "/in/4", "scheduled", True),  # each batch comes from this place
        ({}, "/in/4", "/in/4", "manual", False),
        ({"mode": "overwrite"}, "/in/5", "/in/6", "scheduled", False),
    ],
)
def test_a_halt_is_closed_by_a_run_that_loads_its_rows(tmp_path, keys, halted, later, by, is_open):
    gate = Gate(History(tmp_path / "h.db")._store, **keys).runs([4])
    gate.run(5, strict=1, source=halted)
    gate.run(5.5, source=later, origin=gate.origin(5.5, by))
    assert concerns(gate) == [("halt", 5)] * is_open


def test_a_trigger_by_hand_stands_only_for_the_last_scheduled_run(store):
    gate = Gate(store)
    gate.run(3, source="/in")
    gate.run(4, strict=1, source="/in")
    gate.crash(5)
    gate.run(5.5, source="/in", origin=gate.origin(5.5, "manual"))
    assert concerns(gate) == [("halt", 4)]


def test_a_rejected_halt_counts_until_newer_data_comes(gate):
    gate.decide(gate.run(0, strict=1), approves=False)
    assert concerns(gate) == [("halt", 0)]
    gate.run(1)
    assert concerns(gate) == []


def test_a_table_that_loads_with_a_halted_one_is_not_published(store):
    parent, child = Gate(store, "parent"), Gate(store, "child")
    parent.check(0)
    child.check(0, strict=1, origin=replace(child.origin(0), task_id="parent"))
    assert [table.state for table in _states.tables(store)] == ["halt", "unpublished"]


def test_a_rerun_erases_no_publish_and_pruning_does(store):
    gate = Gate(store)
    gate.run(0, fails=True)
    gate.run(0)
    entry = store.entry(gate.run(0, strict=1).entry)
    told = [(event.kind, event.cause) for event in _events.of(store, entry) if event.cause or event.target]
    assert told == [("failed", "The publish failed: the disk is full"), ("published", None), ("checked", "strict")]
    assert [holding.load.rows_kept for holding in _events.holdings(store, entry, ["ours"])] == [1000]
    store.prune(START + timedelta(1))
    assert _events.of(store, entry) == []


def test_the_publishes_of_the_last_release_are_kept(url):  # noqa: F811
    Gate(History(url)._store).runs([0, 1])
    with History(url)._store.transaction() as connection:
        as_of_revision_6(connection)
        published = '{"rows_kept": 3000000000, "rows_dropped": 2, "target_written": true}'
        connection.exec_driver_sql(f"UPDATE dq_checks SET published = '{published}'")
    (table,) = _states.tables(History(url)._store)
    load = table.last_load
    assert table.owners == ["sales"]
    assert (load.checked_for, load.rows_kept, load.target) == (START + timedelta(1), 3_000_000_000, "/silver/orders")


def as_of_revision_6(connection):
    statements = ["DROP TABLE dq_events", "DROP INDEX dq_checks_by_publish", "ALTER TABLE dq_checks ADD published JSON"]
    statements += [f"ALTER TABLE dq_checks DROP COLUMN {name}" for name in ("superseded_by", "arguments", "owners")]
    statements += [f"ALTER TABLE dq_acceptances DROP COLUMN {name}" for name in ("undone_by", "undone_at")]
    statements += ["ALTER TABLE dq_quarantined DROP COLUMN removed", "ALTER TABLE dq_checks DROP COLUMN backfilled"]
    for statement in (*statements, "UPDATE dq_alembic_version SET version_num = '6'"):
        connection.exec_driver_sql(statement)


@pytest.mark.parametrize(("dag_id", "expected"), [(None, [("unpublished", 1)]), ("ours", [])])
def test_an_old_day_of_an_overwritten_table_is_no_concern_until_a_command_goes_back_to_it(tmp_path, dag_id, expected):
    """An old day's task writes only if it has read the source later."""
    gate = Gate(History(tmp_path / "h.db")._store, dag_id=dag_id, mode="overwrite").runs([0, 1])
    gate.run(0, strict=1)
    assert concerns(gate) == []
    gate.run(0)
    assert concerns(gate) == expected
    gate.run(1)
    assert concerns(gate) == []
