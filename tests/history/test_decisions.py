"""Waivers, errors, and the view for BI tools, in both databases."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from airflow_dq import SuiteError, _pipeline, check
from airflow_dq._core.jobs import CheckJob, Destination, ResolvedLocation
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._run import Run
from airflow_dq._suite import compiler
from airflow_dq.history import History, _results, _waivers
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import CHECKS, WAIVERS
from tests.helpers import BUILT_IN, suite
from tests.history.test_states import as_of_revision_6
from tests.history.test_store import FILLED, START, record, table, url, usual  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


@pytest.fixture
def history(url):  # noqa: F811
    return History(url)


HALTING = FILLED | {"action": "halt", "coverage": 1}


def waive(history, **more):
    until = datetime.now(UTC) + timedelta(hours=1)
    return _waivers.waive(history._store, "test", "filled", until=until, reason="r", user="u", **more)


def expire(history):
    with history._store.transaction() as connection:
        connection.execute(WAIVERS.update().values(until=datetime.now(UTC)))


def lifted(history, days, **keys):
    return [day for day in days if record(history, day, rule=HALTING, **keys).verdict != "halt"]


@pytest.mark.parametrize(
    ("rule", "keys", "outcome", "verdict", "dropped"),
    [
        ({"action": "halt"}, {}, "warn", "warn", 0),
        ({"action": "warn", "halt_above": 0.1}, {}, "warn", "warn", 0),
        ({"action": "drop", "halt_above": 0.1}, {}, "drop", "drop", 300),
        ({"action": "drop", "halt_above": 0.1, "coverage": 0.5}, {}, "drop", "drop", 300),
        ({"action": "drop", "halt_above": 0.1}, {"max_dropped": 0.2}, "drop", "halt", 300),
        ({"action": "halt", "coverage": 0.5}, {}, "pass", "pass", 0),
    ],
)
def test_a_waived_drop_rule_drops_and_any_other_warns(sail, tmp_path, rule, keys, outcome, verdict, dropped):
    history = History(tmp_path / "h.db")
    waive(history, since=START)
    report = check(table(sail, 300), suite(FILLED | {"coverage": 1} | rule, **keys), history=history, now=START)
    (result,) = report.rules
    assert (result.outcome, report.verdict, report.rows_dropped) == (outcome, verdict, dropped)
    assert (result.violations, result.waiver.user) == (300, "u")


def test_a_waiver_holds_for_its_scope_and_the_newest_replaces_the_last(history):
    waive(history, since=START, dag_id="another")
    waive(history, since=START, dataset="eu")
    waive(history, since=START + timedelta(5), dataset="eu")
    assert [lifted(history, [4, 5], dataset=name) for name in ("eu", "us")] == [[5], []]
    assert lifted(history, [5], dataset="eu", name="other") == []


def test_a_waiver_covers_the_checks_from_its_halt_until_the_clock_ends_it(history):
    assert lifted(history, [5, 2]) + lifted(history, [8], dataset="us") == []
    record(history, 6, bad=0, rule=HALTING)
    waive(history, dataset="test")
    assert lifted(history, [2, 4, 5, 7, 9999]) == [5, 7, 9999]
    waive(history, dataset="test")  # to prolong it is not to widen it
    assert lifted(history, [2, 4, 5]) == [5]
    expire(history)
    assert lifted(history, [2, 5, 7]) == []


def test_a_waiver_before_any_halt_starts_at_the_last_check_or_else_now(history):
    assert datetime.now(UTC) - waive(history, dataset="new").since < timedelta(minutes=1)
    record(history, 1, rule=HALTING)
    with history._store.transaction() as connection:
        connection.execute(CHECKS.update().values(ran_at=START))  # that halt is long forgotten
    record(history, 5, bad=0, rule=HALTING)
    waive(history)
    assert lifted(history, [1, 4, 6]) == [6]


def checked(history, day, bad, rule=HALTING):
    """As a task does it: its rules go by the clock, and its entry has the run's date."""
    job = CheckJob(compiler.plan_of(suite(rule), [], {}, None), ResolvedLocation("path", "/orders"), {})
    runner = SimpleNamespace(measure=lambda job: Measurements(10, 0, {"filled": RuleMeasurement(10, bad)}))
    return _pipeline.check(runner, job, history._store, Origin(str(day), START + timedelta(day), "dag"))


def test_a_cleared_run_is_covered_by_its_own_date(history):
    checked(history, 5, bad=1)
    waive(history)
    assert [checked(history, day, bad=1).report.verdict for day in (4, 5)] == ["halt", "warn"]


def test_a_publish_needs_the_waiver_that_lifted_its_halt(history):
    class Wrote(Exception):
        pass

    def write(job):
        raise Wrote

    def publish(check):
        to = Destination(ResolvedLocation("path", "/out"), "append", "b")
        _pipeline.publish(SimpleNamespace(publish=write), check, to, history._store)

    waive(history, since=START)
    bad, good = checked(history, 1, bad=1), checked(history, 2, bad=0)
    expire(history)
    with pytest.raises(SuiteError, match="'filled' halts these rows, and its waiver has ended"):
        publish(bad)
    with pytest.raises(Wrote):
        publish(good)
    waive(history, since=START)
    with pytest.raises(Wrote):
        publish(bad)


@pytest.mark.parametrize(("was_rerun", "covered"), [(False, [5, 6]), (True, [4, 5, 6])])
def test_a_waiver_of_an_earlier_release_starts_at_its_halt(url, was_rerun, covered):  # noqa: F811
    history = usual(url, [3, 4])
    lifted(history, [5])
    waive(history)
    if was_rerun:
        lifted(history, [5])
    with history._store.transaction() as connection:
        as_of_revision_6(connection)
        connection.exec_driver_sql("ALTER TABLE dq_waivers DROP COLUMN since")
        connection.exec_driver_sql("ALTER TABLE dq_checks DROP COLUMN private")
        connection.exec_driver_sql("UPDATE dq_alembic_version SET version_num = '5'")
    assert lifted(History(url), [3, 4, 5, 6]) == covered


def test_waived_days_do_not_become_the_baseline(history):
    rule = FILLED | {"on_incident": "halt"}
    usual(history._store.url)
    waive(history)
    assert {record(history, day, 300, rule=rule).verdict for day in range(10, 40)} == {"warn"}
    expire(history)
    assert record(history, 40, 300, rule=rule).verdict == "halt"


def test_an_error_stands_beside_the_last_verdict_until_a_rerun_settles_it(sail, history):
    usual(history._store.url)
    day = START + timedelta(9)
    with pytest.raises(SuiteError):
        check(table(sail, 1).toDF("renamed"), suite(FILLED), history=history, now=day)
    earlier, error = history._store.entries(last=2)
    assert (earlier.at, earlier.verdict, error.at, error.verdict) == (day, "pass", day, "error")
    assert "has no column 'v'" in error.error
    assert record(history, 10).volume.baseline == 1000
    record(history, 9)
    assert {entry.verdict for entry in history._store.entries(last=99)} == {"pass"}


def test_an_engines_own_error_is_recorded_without_its_words(tmp_path):
    store = History(tmp_path / "h.db")._store
    run = Run(suite(FILLED), history=store, origin=Origin.outside_airflow(START))
    with pytest.raises(KeyError), run.recording_errors():
        raise KeyError("a row's value")
    assert store.entries(last=1)[0].error == "The check failed with KeyError. See its log."


def test_the_view_has_a_row_for_each_rule_of_each_check(history):
    usual(history._store.url)
    record(history, 10, 300, rule=FILLED | {"dimension": "integrity"})
    with history._store.transaction() as connection:
        rows = connection.execute(sa.text("SELECT * FROM dq_results ORDER BY checked_for")).mappings().all()
    last = {**rows[-1], "checked_for": str(rows[-1]["checked_for"])[:19]}
    assert (len(rows), rows[0]["dimension"]) == (11, "completeness")
    assert last == {
        "suite": "test",
        "dataset": "test",
        "checked_for": "2026-01-11 00:00:00",
        "rule": "filled",
        "kind": "not_null",
        "dimension": "integrity",
        "owner": "sales",
        "evaluated": 1000,
        "violations": 300,
        "outcome": "warn",
        "incident": True,
    }
    tallies = _results.tallies(history._store, [None], START + timedelta(8), START + timedelta(10))
    assert [tally[:9] for tally in tallies] == [("test", "test", "filled", "sales", "completeness", 2, 2, 2000, 2)]


def test_the_view_gives_an_old_report_the_dimension_of_its_kind(history):
    record(history, 0)
    with history._store.transaction() as connection:
        connection.execute(CHECKS.update().values(document={"rules": [{"kind": kind} for kind in BUILT_IN]}))
        found = dict(connection.execute(sa.text("SELECT kind, dimension FROM dq_results")).all())
    assert found == {kind: model._default_dimension for kind, model in BUILT_IN.items()}


def test_a_dimension_is_no_part_of_a_definition():
    rules = (FILLED, FILLED | {"dimension": "validity"})
    assert len({compiler.plan_of(suite(rule), [], {}, START).rules[0].definition for rule in rules}) == 1
