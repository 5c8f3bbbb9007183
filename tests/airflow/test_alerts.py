"""Who hears of what, in real DAG runs."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dq.history import _waivers
from tests.helpers import POSITIVE, write_rows

TELL = """
import json
def tell(whom):
    def notify(context):
        with open(f"{HERE}/told", "a") as file:
            print(json.dumps([whom, *(context[f"dq_{key}"] for key in ("event", "summary", "owners"))]), file=file)
    return notify

routed = {"sales": tell("sales"), "fleet": tell("fleet"), "*": tell("others")}
notifiers = dict.fromkeys(("warn", "halt", "error"), routed)
"""
GATE = f"""{TELL}
quality_gate("g", suite=SUITE, source=SOURCE, **ENGINE, notifiers=notifiers, retries=1, retry_delay=timedelta(0),
             on_failure_callback=lambda context: open(f"{{HERE}}/own_callback", "w"))
"""
SUITE = {
    "name": "orders",
    "rules": [
        POSITIVE | {"action": "halt", "owner": "sales", "description": "Returns have\ntheir own table."},
        {"kind": "in_set", "name": "weekday", "column": "day", "values": ["mon"], "action": "halt", "owner": "it"},
        {"kind": "row_count", "name": "many", "min": 9, "action": "warn", "owner": "sales"},
    ],
}


def told(folder):
    return [json.loads(line) for line in (folder / "told").read_text().splitlines()]


def test_each_owner_hears_of_its_own_rules_unless_they_are_waived(airflow, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "http://127.0.0.1:1/airflow/")
    until = datetime.now(UTC) + timedelta(1)
    _waivers.waive(
        airflow.history._store, "orders", "many", since=until - timedelta(9), until=until, reason="r", user="kim"
    )
    airflow.run(GATE, SUITE=SUITE, HERE=tmp_path, SOURCE=write_rows(tmp_path / "in.parquet", [(1, 0, "tue")]))
    sales, others = told(tmp_path)
    assert [alert[:2] + alert[3:] for alert in (sales, others)] == [
        ["sales", "halt", ["sales"]],
        ["others", "halt", ["it"]],
    ]
    heading, line = sales[2].splitlines()
    assert line == "- positive: qty is 0 or less in 1 of 1 row (100%) (owner: sales). Returns have their own table."
    assert " http://127.0.0.1:1/airflow/dags/dag_" in heading
    assert heading.endswith("/plugin/data-quality-run")


@pytest.mark.parametrize(
    ("source", "cause", "tries"),
    [
        ("renamed.csv", "has no column 'qty'", 1),
        ("absent.csv", "absent.csv", 2),
        ("{{ nil.x }}", "The check failed", 2),
    ],
)
def test_no_verdict_is_recorded_and_alerts_once(airflow, tmp_path, source, cause, tries):
    (tmp_path / "renamed.csv").write_text("id,quantity,day\n1,1,mon\n")
    run = airflow.run(GATE, SUITE=SUITE, HERE=tmp_path, SOURCE=f"{tmp_path}/{source}")
    assert (run.state, run.tries["g.check"], (tmp_path / "own_callback").exists()) == ("failed", tries, True)
    assert [(whom, event, cause in summary) for whom, event, summary, _ in told(tmp_path)] == [
        ("sales", "error", True),
        ("others", "error", True),
    ]
    (entry,) = airflow.history._store.entries(last=9)
    assert (entry.verdict, entry.task_id, cause in entry.error) == ("error", "g.check", True)


def test_a_function_with_expectations_alerts_through_its_branch_and_keeps_a_halts_report(airflow, tmp_path):
    body = f"""{TELL}
from airflow_dq import expect_or_drop, expect_or_fail, expectations
from airflow_dq._launch.sessions import session

def job(name, condition, expect=expect_or_fail, **options):
    @task(task_id=name)
    def checked():
        with session("sail", {{}}) as spark:
            expectations(**options)(expect(name, condition)(lambda: spark.range(3)))()
    checked() >> PolicyBranchOperator(task_id=f"after_{{name}}", check_task_id=name, notifiers=notifiers)

job("broken", "absent > 0")
job("halting", "id > 0")
job("unwritten", "id > 0", expect_or_drop, quarantine=f"{{HERE}}/taken")
"""
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.docx").write_text("not ours")
    assert airflow.run(body, HERE=tmp_path).state == "failed"
    assert [alert[:2] for alert in told(tmp_path)] == [["others", "error"]] * 2
    entries = {entry.task_id: entry for entry in airflow.history._store.entries(last=9)}
    assert entries["unwritten"].error.startswith("The publish failed: ")
    assert entries["broken"].verdict == "error"
    with open(entries["halting"].report_path) as report:
        assert json.load(report)["rules"][0]["records"][0]["values"] == {"id": 0}
