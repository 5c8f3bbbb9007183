"""What a run's page says became of its rows, and what it offers."""

import json
import re
import shlex
from datetime import UTC, datetime

from airflow_dq.history import _acceptances, _waivers
from tests.helpers import POSITIVE, ids, write_rows
from tests.history.gates import Gate

RULE = POSITIVE | {"action": "drop"}


def card(site, checked):
    return site.text("/check", id=checked.entry).partition("This check Source")[0]


def visible_dag(site, airflow, body, folder):
    write_rows(folder / "in.parquet", [(1, 5, "mon")])
    dag = airflow.load(airflow.write(body, RULE=RULE, HERE=folder))
    site.other_dags = [dag.dag_id]
    return dag


def test_a_failed_publish_shows_its_cause_and_its_own_log(site, airflow, tmp_path):
    body = """
    def fail(context):
        raise OSError("a row's value")
    quality_gate("g", suite={"name": "s", "rules": [RULE]}, source=f"{HERE}/in.parquet", target=f"{HERE}/out",
        mode="append", discard=True, **ENGINE,
        notifiers={"error": lambda context: print("ALERT", context["dq_summary"])})
    dag.get_task("g.publish")._pre_execute_hook = fail
    """
    run = airflow.test(visible_dag(site, airflow, body, tmp_path))
    (entry,) = site.store.entries(last=9)
    assert (run.state, run.log.count("ALERT Data quality error")) == ("failed", 1)
    page = site.get("/run", dag_id=entry.dag_id, run_id=entry.run_id).text
    assert re.search(r'publish failed[\w ]*\. See its log\. <a class="airflow" href="[^"]*/tasks/g\.publish"', page)
    assert "a row&#39;s value" not in page
    assert "not published s , " in site.text("/dag", dag_id=entry.dag_id).partition("Needs attention")[2]


def test_a_run_that_ends_before_its_check_or_its_publish_says_so(site, airflow, tmp_path):
    body = """
    quality_gate("g", suite={"name": "s", "rules": [RULE]}, source=f"{HERE}/in.parquet", target=f"{HERE}/out",
        mode="append", discard=True, **ENGINE)
    for day, name in enumerate(["check", "publish"], 1):
        PythonOperator(task_id=f"before_{name}", op_args=[day, "{{ ds }}"],
            python_callable=lambda failing, date: 1 / (int(date[-2:]) - failing)) >> dag.get_task(f"g.{name}")
    """
    dag, days = visible_dag(site, airflow, body, tmp_path), [datetime(2026, 3, n, tzinfo=UTC) for n in (1, 2)]
    texts = []
    for day in days:
        airflow.test(dag, logical_date=day)
        texts.append(site.text("/run", dag_id=dag.dag_id, run_id=run_id_of(dag, day)))
    assert "none will come. Failed: before_check" in texts[0]
    assert "Not published" in texts[1]
    assert "The run ended before its publish. Failed: before_publish" in texts[1]


def run_id_of(dag, day):
    from airflow.models.dagrun import DagRun

    return next(run.run_id for run in DagRun.find(dag_id=dag.dag_id) if run.logical_date == day)


def test_the_command_on_a_halts_page_runs_as_it_is(site, cli, tmp_path, monkeypatch):
    from airflow_dq._ui.access import Visitor

    monkeypatch.setattr(Visitor, "_ask", lambda *_: True)
    write_rows(tmp_path / "in put.parquet", [(1, 5, "2026-03-01"), (2, 0, "2026-03-01"), (3, 0, "2026-03-02")])
    rule = POSITIVE | {"action": "halt", "filter": "day = {{ day }}"}
    (tmp_path / "s.yaml").write_text(json.dumps({"name": "s", "rules": [rule]}))
    cli("check s.yaml --source 'in put.parquet' --var day=2026-03-01 --engine sail --history", site.store.file)
    (command,) = re.findall(r"airflow-dq rows .*? bad\.csv", site.text("/check", id=1))
    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert cli(f"{command.replace('.csv', '.parquet')} --engine sail", cwd=elsewhere).returncode == 0
    assert (shlex.split(command)[2], ids(elsewhere / "bad.parquet")) == (str(tmp_path / "s.yaml"), [2])


def test_a_batch_that_halts_on_its_rerun_is_still_in_the_target(site):
    gate = Gate(site.store)
    gate.run(0)
    text = card(site, gate.run(0, strict=1, rows=7))
    assert "This try published nothing" in text
    assert "The target holds 1,000 rows of this batch , which an earlier try published" in text
    assert "1,000 rows, by an earlier try, to /silver/orders" in site.text("/suite", suite="orders", dataset="orders")


def test_a_page_says_when_another_run_has_replaced_its_rows(site):
    gate, snapshots = Gate(site.store), Gate(site.store, "snapshots", mode="overwrite")
    first, old = gate.run(0, batch="b"), snapshots.run(0)
    gate.run(1, batch="b", rows=900)
    snapshots.run(1)
    assert "holds 900 rows of this batch , which the run for 2026-01-02 published" in card(site, first)
    assert "no longer holds this batch: the load for 2026-01-02 overwrote it" in card(site, old)


def test_a_lifted_halt_still_names_its_rule_and_its_published_rows(site):
    gate = Gate(site.store)
    approved = gate.run(0, strict=30)
    gate.decide(approved, approves=True)
    site.post("/waive", check=gate.run(1, strict=30).entry, rule="strict", until="1d", reason="r")
    for checked, headline in ((approved, "Approved after a halt"), (gate.run(1, strict=30), "Passed under a waiver")):
        text = card(site, checked)
        assert headline in text
        assert "strict halted: a is NULL in 30 of 1,000 rows (3%) Its 30 bad rows were published" in text


def test_an_approval_that_is_cleared_and_rejected_is_only_rejected(site):
    gate = Gate(site.store)
    halted = gate.run(0, strict=30)
    for approves in (True, False):
        gate.decide(halted, approves)
    text = card(site, halted)
    assert ("Halted and rejected" in text, "Approved" in text) == (True, False)
    assert "The target holds 1,000 rows of this batch" in text
    assert "rejected orders , 2026-01-01 By kim." in site.text("/")


def test_an_incident_that_passes_is_never_plain_green(site):
    checked = Gate(site.store, on_incident="pass").runs(range(10)).run(10, lenient=500)
    assert checked.report.verdict == "pass"
    assert re.search("Passed, with an incident.*lenient : .*far above", card(site, checked))


def test_accept_says_what_it_covers_and_is_not_offered_for_a_rules_halt(site):
    gate = Gate(site.store).runs(range(10))
    changed = [gate.run(day, lenient=500) for day in (10, 11, 12)]
    storm = gate.run(13, strict=500, lenient=500)
    assert "Accept" not in card(site, storm)
    assert site.post("/accept", check=storm.entry, reason="r").status_code == 409
    for checked in changed:
        assert "rule lenient normal. It covers the 3 checks from 2026-01-11 to 2026-01-13" in card(site, checked)
    assert "found other changes" in site.post("/accept", check=changed[-1].entry, reason="r", covers="other").text
    site.post("/accept", check=changed[-1].entry, reason="r")
    assert [entry.acceptance for entry in site.store.entries(last=5)] == [None, 1, 1, 1, None]
    assert gate.run(14, lenient=500).report.incidents() == []


def test_each_action_is_done_once_and_is_in_airflows_audit_log(site):
    checked = Gate(site.store).runs(range(10)).run(10, lenient=500)
    forms = {
        "/waive": {"check": checked.entry, "rule": "lenient", "until": "1d", "reason": "r"},
        "/end-waiver": {"waiver": 1},
        "/accept": {"check": checked.entry, "reason": "r"},
        "/undo-acceptance": {"acceptance": 1},
    }
    before = len(site.audit_log())
    assert {site.post(path, **form).status_code for path, form in forms.items() for _ in range(2)} == {303}
    assert (len(_waivers.matching(site.store)), len(_acceptances.matching(site.store))) == (1, 1)
    events = ["dq_waive", "dq_end_waiver", "dq_accept", "dq_undo_acceptance"]
    assert site.audit_log()[before:] == [(event, "editor") for event in events]


def test_a_page_does_not_advise_a_rerun_that_would_lose_rows(site):
    snapshots, daily = Gate(site.store, "snapshots", mode="overwrite").runs([0, 1]), Gate(site.store)
    text = card(site, snapshots.run(0, strict=1))
    assert ("so nothing is left to do" in text, "Next:" in text) == (True, False)
    halted = daily.run(0, strict=1, source="/in/latest.csv")
    daily.run(1, source="/in/latest.csv")
    assert "put this batch's rows back first" in card(site, halted)


def test_data_that_a_command_has_overwritten_with_an_older_day_is_not_shown_as_passed(site, monkeypatch):
    monkeypatch.setattr("airflow_dq._ui.access.Visitor.may_see", lambda *_: True)
    snapshots = Gate(site.store, "snapshots", dag_id=None, mode="overwrite")
    newest = snapshots.run(1)
    assert "Not published" not in card(site, newest)
    snapshots.run(0)
    assert "Not published" in card(site, newest)


def test_another_suites_overwrite_and_another_gates_halt_show(site):
    appended, other = Gate(site.store).run(0), Gate(site.store, "other", mode="overwrite")
    other.name = "orders"  # which names its target
    other.run(0)
    assert "no longer holds this batch: the load of other for" in card(site, appended)
    site.other_dags = ["theirs"]
    Gate(site.store, dag_id="theirs").run(1, strict=30)
    Gate(site.store).run(1)
    assert "strict 3% halt" in site.text("/suite", suite="orders", dataset="orders")
