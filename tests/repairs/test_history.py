"""The share of changed rows has a baseline, and is no rule."""

from datetime import UTC, datetime, timedelta

import pytest

import airflow_dq as dq
from airflow_dq._core import policy
from airflow_dq._core.report import Approval, Report
from airflow_dq._ui import render
from airflow_dq.history import History, _approvals, _results
from tests.ui.site import site  # noqa: F401  (a fixture)

START = datetime(2026, 3, 1, tzinfo=UTC)
KNOWN = {"kind": "in_set", "name": "known", "column": "status", "values": ["ok"], "action": "drop"}
SUITE = {"name": "orders", "on_incident": "halt", "repairs": {"status": "trim(status)"}, "rules": [KNOWN]}
INCIDENT = "repair of status: A change rate of 40% is far above the usual 1%"


@pytest.fixture
def check(sail, airflow):
    def check(day, changed, **keys):
        rows = sail.range(1000).selectExpr(f"IF(id < {changed}, ' ok', 'ok') AS status")
        return dq.check(rows, SUITE | keys, now=START + timedelta(day), history=airflow.history)

    for day in range(8):
        assert check(day, 10).verdict == "pass"
    return check


def test_an_incident_halts_until_it_is_accepted(check, cli, airflow):
    report, store = check(8, 400), airflow.history._store
    assert (report.verdict, report.incidents(), report.repairs[0].baseline) == ("halt", [INCIDENT], 0.01)
    assert report.causes("halt")[0].startswith("repair of status: It changes 400 of 1,000 rows (40%). A change rate")
    assert Report.from_dict(report.to_dict()) == report

    entry = store.entries(last=1)[0]
    approved = policy.approved(report, 0, Approval("ann", START.isoformat(), ""))
    assert (approved.verdict, approved.repairs[0].outcome) == ("warn", "warn")
    _approvals.lift(store, entry.id, approved, awaits_publish=False)
    assert store.entry(entry.id).counts.keys() == entry.counts.keys()

    assert "It covers repair of status in 1 check" in cli(f"accept orders --history {store.file}").stdout
    assert [check(day, 400).verdict for day in (8, 9)] == ["pass", "pass"]
    assert {row["rule"] for row in _results.rows(store, "orders", "orders", 99)} == {"known"}

    changed = check(10, 1000, repairs={"status": "lower(trim(status))"})
    assert changed.repairs[0].incident_message.endswith("0 of 7 earlier runs since the repair changed")
    assert changed.rules[0].incident_message.endswith("since the rule's definition changed")


def test_the_pages_show_a_repair_and_take_it_for_no_rule(check, site):  # noqa: F811
    check(8, 400)
    entry = site.store.entries(last=1)[0]
    for one in site.store.entries(last=99):
        site.store.update(one.id, dag_id="ours")
    text = site.text("/check", id=entry.id)
    assert "repair of status : It changes 400 of 1,000 rows (40%). A change rate" in text
    assert "Repairs Column Outcome Finding Changed Usual status" in text
    names = {"suite": "orders", "dataset": "orders"}
    assert "known" in site.text("/suite", **names)
    assert site.get("/rule", **names, rule="(repair of status)").status_code == 404


def test_only_the_full_report_has_the_rows_of_failed_casts(sail, tmp_path):
    history = History(tmp_path / "history.db")
    suite = {"name": "s", "repairs": {"qty": "try_cast(qty AS INT)"}}
    report = dq.check(sail.sql("SELECT 'plenty' AS qty"), suite, history=history)
    assert report.verdict == "warn" and "plenty" in render.report_file(report, [])
    assert "plenty" not in f"{report.to_dict(records=False)} {history._store.entries(last=1, reports=True)}"
