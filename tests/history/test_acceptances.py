"""What `airflow-dq accept` covers, what it refuses, and how it is undone."""

from datetime import UTC, datetime, timedelta

import pytest

from airflow_dq.history import History, _waivers
from tests.history.gates import Gate
from tests.history.test_store import START, url  # noqa: F401  (a fixture)


def accepted(gate):
    return [(entry.at - START).days for entry in gate.store.entries(last=99) if entry.acceptance]


@pytest.fixture
def gate(tmp_path):
    return Gate(History(tmp_path / "h.db")._store).runs(range(10))


def test_the_whole_run_of_a_change_is_accepted_and_can_be_undone(url, cli):  # noqa: F811
    gate = Gate(History(url)._store).runs(range(10))
    gate.run(10, rows=9000)
    for day in (11, 12, 13):
        gate.run(day, lenient=500)
    assert "It covers rule lenient in 3 checks" in cli("accept orders --history", url).stdout
    assert "Nothing to accept" in cli("accept orders --history", url).stdout
    assert (accepted(gate), gate.run(14, lenient=500).report.incidents()) == ([11, 12, 13], [])
    assert "undone" in cli("accept orders --undo --history", url).stdout
    assert "Nothing to undo" in cli("accept orders --undo --history", url).stdout
    assert (accepted(gate), len(gate.run(14, lenient=500).report.incidents())) == ([], 1)


def test_a_rules_halt_is_never_accepted(gate, cli):
    gate.run(10, lenient=500)
    gate.run(11, strict=500, lenient=500)
    refused = cli("accept orders --history h.db")
    assert (refused.returncode, "would not lift the halt" in refused.stderr, accepted(gate)) == (2, True, [])
    cli("accept orders --history h.db --since 2026-01-01")
    assert (accepted(gate), gate.run(12).report.rules[0].baseline) == ([10], 0)


def test_a_waived_storm_does_not_become_usual_with_another_change(gate, cli):
    until = datetime.now(UTC) + timedelta(1)
    _waivers.waive(gate.store, "orders", "strict", until=until, reason="r", user="u")
    for day in range(10, 40):
        gate.run(day, strict=500, rows=1000 if day < 39 else 9000)
    assert "It covers the row count in 1 check" in cli("accept orders --history h.db").stdout
    assert gate.run(40, rows=9000).report.rules[0].baseline == 0
