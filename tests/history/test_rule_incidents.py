"""Incidents of rules that no single jump of the violation rate shows."""

from datetime import timedelta

import pytest

from airflow_dq import check
from airflow_dq.history import History, _acceptances
from tests.helpers import suite
from tests.history.test_store import FILLED, START, record, url, usual  # noqa: F401  (a fixture)


def accept(history):
    store = history._store
    _acceptances.accept(store, _acceptances.offer(store, store.entries(last=1, reports=True)[0]), "ops", None)


@pytest.mark.parametrize("halts", [1, 40])
def test_halts_never_become_the_baseline_until_they_are_accepted(url, halts):  # noqa: F811
    history = usual(url)
    assert {record(history, day, 300, on_incident="halt").verdict for day in range(50 - halts, 50)} == {"halt"}
    accept(history)
    verdicts = [record(history, day, bad, on_incident="halt").verdict for day, bad in ((49, 300), (50, 300), (51, 590))]
    assert verdicts == ["pass", "pass", "halt"]


def test_an_accepted_row_count_is_normal_at_once(tmp_path):
    history = usual(tmp_path / "h.db", range(30))
    assert record(history, 30, rows=5000, on_incident="halt").verdict == "halt"
    accept(history)
    assert [record(history, day, rows=5000).volume.incident for day in range(30, 40)] == [False] * 10


def test_accepting_a_check_does_not_make_a_rules_own_halts_usual(tmp_path):
    rule, history = FILLED | {"action": "halt"}, usual(tmp_path / "h.db")
    assert {record(history, day, 900, rule=rule).verdict for day in range(10, 30)} == {"halt"}
    halted = _acceptances.Offer(history._store.entries(last=20), [_acceptances.Moved("rows")])
    _acceptances.accept(history._store, halted, "ops", None)
    assert record(history, 30, 500, rule=rule).rules[0].baseline == 0.001


def test_a_rate_that_creeps(tmp_path):
    history = History(tmp_path / "h.db")
    rules = [record(history, day, 20 + max(0, day - 30)).rules[0] for day in range(65)]
    first = next(rule for rule in rules if rule.incident)
    assert first.incident_message == f"The violation rate crept up from 2% to {first.violations / 10:g}%"


@pytest.fixture
def on_day(sail, tmp_path):
    """Check 300 rows of three shops. The history has eight such days."""
    history = History(tmp_path / "h.db")
    rules = [
        {"kind": "aggregate", "name": "total", "function": "sum", "column": "v", "min": 0},
        FILLED | {"name": "each_shop", "per": "shop"},
        FILLED | {"name": "paid", "filter": "state = 'paid'"},
    ]

    def run(day, v="id + 1", shop="id % 3", state="IF(id < 100, 'paid', 'open')"):
        rows = sail.range(300 + day).selectExpr(f"{v} AS v", f"{shop} AS shop", f"{state} AS state")
        report = check(rows, suite(*rules, defaults={"action": "warn"}), history=history, now=START + timedelta(day))
        return {rule.name: rule.incident_message for rule in report.rules if rule.incident}

    assert [run(day) for day in range(8)] == [{}] * 8
    return run


def test_a_sum_that_jumps_a_group_that_vanishes_and_a_filter_that_matches_nothing(on_day):
    assert on_day(8, v="100 * id")["total"].endswith("times as much")
    assert on_day(8, shop="id % 2") == {"each_shop": "1 group by shop that usually has rows has none"}
    assert on_day(8, state="'PAID'")["paid"].startswith("The filter matches no rows, and usually 3")
    assert on_day(8) == {}
