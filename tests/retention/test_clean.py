"""airflow-dq clean, and the scheduler that runs it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_dq._core.jobs import ResolvedLocation, StageJob
from tests import manual
from tests.airflow.test_approval import GATE, ROWS, SUITE, answering
from tests.helpers import POSITIVE, checked_job, gate, ids, run, write_rows
from tests.retention.quarantines import files_with
from tests.servers import eventually
from tests.ui.site import site  # noqa: F401

SECRET = "Private-Value"
OF_A_TASK = "dag.task-0123456789abcdef.0123456789ab"


def day(ago):
    return (datetime.now(UTC) - timedelta(days=ago)).date().isoformat()


def write(file, text=SECRET):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def let_days_pass(folder, days):
    """Reports, notes and staged rows have their age in their names."""
    for path in sorted(folder.rglob("*"), reverse=True):
        parts = path.name.split("-")
        if path.name.startswith(".dq-staging-"):
            parts[4] = str(int(parts[4]) - days * 86400)
            older = path.rename(path.with_name("-".join(parts)))
            for decision in folder.rglob("decision.json"):
                decision.write_text(decision.read_text().replace(path.name, older.name))
        elif path.name.startswith(day(0)):
            path.rename(path.with_name(path.name.replace(day(0), day(days))))


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DQ__WORK_DIR", str(tmp_path / "work"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "work"


def set_states(dag_id, of_run, task, is_paused):
    from airflow.models import DagModel, DagRun, TaskInstance
    from airflow.utils.session import create_session

    with create_session() as session:
        session.query(DagRun).filter_by(dag_id=dag_id).update({"_state": of_run})
        session.query(TaskInstance).filter_by(dag_id=dag_id, task_id="pause").update({"state": task})
        session.query(DagModel).filter_by(dag_id=dag_id).update({"is_paused": is_paused, "is_stale": False})


UNPUBLISHED = """
check = SparkCheckOperator(task_id="check", suite=SUITE, source=f"{HERE}/in.parquet", history=False, **ENGINE)
publish = SparkPublishOperator(task_id="publish", check_task_id="check", target=f"{HERE}/data/out", mode="append",
                               quarantine=f"{HERE}/data/bad")
check >> PythonOperator(task_id="pause", python_callable=lambda: 1 / 0) >> publish
"""


def test_what_a_paused_dag_has_left_expires_but_not_what_a_run_still_needs(airflow, cli, work, tmp_path):
    source = write_rows(tmp_path / "in.parquet", [(1, 5, SECRET), (2, 0, SECRET)])
    suite = {"name": "s", "key": ["day"], "rules": [POSITIVE | {"action": "drop"}]}
    dag = airflow.load(airflow.write(UNPUBLISHED, SUITE=suite, HERE=tmp_path))
    assert airflow.test(dag).ran() == {"check"}
    source.unlink()
    held = files_with(SECRET, tmp_path)
    assert {Path(file).relative_to(tmp_path).parts[1] for file in held} == {
        "reports",
        ".dq-ledger-out",
        ".dq-ledger-bad",
    }
    assert cli("clean").stdout == "Nothing has expired\n"

    let_days_pass(tmp_path, 31)
    for task, is_paused in [(None, False), ("deferred", True)]:
        set_states(dag.dag_id, "running", task, is_paused)
        assert cli("clean").returncode == 0
        assert len([*tmp_path.rglob("settled.json"), *tmp_path.rglob("decision.json")]) == 2
    set_states(dag.dag_id, "running", None, is_paused=True)
    kinds = {one["kind"] for one in json.loads(cli("clean --dry-run --json").stdout)["removed"]}
    assert kinds == {"reports", "staged rows"} and files_with(SECRET, tmp_path)
    assert "Removed staged rows" in cli("clean").stdout
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == []


def test_a_publish_does_without_the_files_of_its_rehearsal(sail, tmp_path):
    source = write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 0, "mon")])
    job = checked_job(sail, tmp_path, source, tmp_path / "out", "append", quarantine=tmp_path / "bad")
    shutil.rmtree(next(tmp_path.glob(".dq-ledger-bad/.dq-staging-*")))
    run(sail, job)
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1], [2])


@pytest.mark.stack
def test_an_audits_clone_of_a_delta_folder_goes_when_its_ledger_says_so(airflow, cli, work, tmp_path):
    from airflow_dq._airflow import stagings
    from airflow_dq._launch.work_files import work_files

    until = {"dq_audit_old": 1, "dq_audit_again": time.time() + 3600}
    state = {"format": 1, "stagings": {name: {"until": at} for name, at in until.items()}}
    write(tmp_path / ".dq-ledger-orders/000000000001-000002.state", json.dumps(state))
    for name in until:
        write(tmp_path / f".orders_{name}/part-1.parquet")
        job = StageJob(ResolvedLocation("path", str(tmp_path / "orders")), "s", name, 0, str(work), True, False)
        stagings.note_job(work_files(str(work)), str(work), job, "task")
    assert cli("clean --no-spark").stdout == f"Removed audit staging: {tmp_path}/.orders_dq_audit_old\n"
    assert [folder.name for folder in tmp_path.glob(".orders*")] == [".orders_dq_audit_again"]
    stagings.note_job(work_files(str(work)), str(work), replace(job, table=ResolvedLocation("table", "a.b")), "task")
    assert "only Spark can drop them: dq_audit_again of table a.b" in cli("clean --no-spark").stderr
    assert "Give it the catalog's settings" in cli("clean").stderr


def test_only_what_is_ours_and_old_goes(airflow, cli, work, tmp_path):
    old = int(time.time()) - 8 * 86400
    staged = f".dq-staging-{'a' * 20}-1-{old}-12345678"
    spent = [
        work / f"jobs/{day(31)}.{OF_A_TASK}/rows",
        work / f".dq-staged/{staged}/rows",
        tmp_path / f"other/reports/{day(31)}/{OF_A_TASK}/report.json",
        tmp_path / f".dq-ledger-silver/{staged}/rows",
        tmp_path / "airflow-dq-abcd1234.log",
    ]
    kept = [
        work / f"reports/{day(29)}/{OF_A_TASK}/report.json",
        work / "reports/mine/notes.txt",
        *(work / f"{part}/{day(31)}.json" for part in ("reports", "jobs", "holds", "stagings")),
        work / f"reports/{day(32)}/sales/eu.pdf",
        work / f"reports/{day(33)}",
        work / f"jobs/{day(31)}/log.txt",
        work / f".dq-staged/{staged.replace(str(old), str(old + 2 * 86400))}/rows",
        work / "ledgers/abc/1.state",
        tmp_path / f".dq-ledger-killed/{staged}/rows",
        tmp_path / "silver/part-1.parquet",
        tmp_path / "airflow-dq-my-own-notes.log",
    ]
    for file in spent + kept:
        os.utime(write(file), (0, 0))
    kept.append(write(tmp_path / "airflow-dq-wxyz9876.log"))
    # The next publish finishes this commit.
    state = json.dumps({"format": 1, "commit": {"folder": {"staging": staged}}})
    write(tmp_path / ".dq-ledger-killed/000000000001-000002.state", state)
    done = cli("clean silver killed --work-dir other")
    assert done.returncode == 0, done.stderr
    assert [file for file in spent + kept if file.exists()] == kept


@pytest.mark.stack
def test_a_long_approval_outlasts_other_tasks_and_the_cleaning(airflow, sail, work, tmp_path, monkeypatch):
    from airflow_dq._airflow import lifetimes
    from airflow_dq._airflow.cleaning import Cleaning
    from airflow_dq._storage.write import staging

    source = write_rows(tmp_path / "in.parquet", ROWS)

    def ten_days_later():
        source.unlink()
        with monkeypatch.context() as later:
            later.setattr(lifetimes, "today", lambda: datetime.now(UTC).date() + timedelta(days=10))
            later.setattr(staging, "is_over_a_week_old", staging.is_staging_folder)
            later.setattr("airflow_dq._airflow.cleaning.live_tasks", lambda: None)
            Cleaning([str(work)], is_dry_run=False).run([])
            gate(sail, tmp_path, write_rows(tmp_path / "next.parquet", [(9, 5, "mon")]), tmp_path / "out", "append")

    monkeypatch.setenv("AIRFLOW__DQ__REPORT_RETENTION_DAYS", "2")
    with answering(True, before=ten_days_later):
        done = airflow.run(GATE.replace("4h", "14d"), SUITE=SUITE, HERE=tmp_path)
    assert done.state == "success" and {1, 9} <= set(ids(tmp_path / "out"))


def test_a_page_serves_no_expired_report(site, work):  # noqa: F811
    entry = site.check(bad=30)
    for ago, is_served in [(29, True), (31, False)]:
        report = write(work / f"reports/{day(ago)}/task.1/report.json", (site.folder / f"{entry}.json").read_text())
        site.store.update(entry, report_path=str(report))
        assert ("The full report has expired" not in site.text("/check", id=entry)) == is_served


@pytest.mark.stack
def test_a_scheduler_cleans_without_any_dag(airflow_database, tmp_path):
    shutil.copy(f"{os.environ['AIRFLOW_HOME']}/airflow.db", tmp_path)
    old, new = (write(tmp_path / f"dq/reports/{day(ago)}/{OF_A_TASK}/report.json") for ago in (31, 1))
    settings = {"AIRFLOW_HOME": str(tmp_path), "TMPDIR": str(tmp_path), "AIRFLOW__CORE__PARALLELISM": "1"}
    command = [sys.executable, "-m", "airflow", "scheduler", "--skip-serve-logs"]
    with (
        open(tmp_path / "log", "w") as log,
        subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log) as scheduler,
    ):
        try:
            eventually(lambda: "airflow-dq clean" in (tmp_path / "log").read_text(), 120)
        finally:
            scheduler.terminate()
    assert "airflow-dq clean: Removed reports" in (tmp_path / "log").read_text()
    assert (old.exists(), new.exists()) == (False, True)


def test_the_manuals_example(airflow, work, tmp_path):
    manual.save_files("retention.md", tmp_path)
    printed = manual.shell(manual.blocks("retention.md", "sh")[0], tmp_path)
    assert "1 row would be removed" in printed and "1 row removed" in printed
    assert (ids(tmp_path / "quarantine"), files_with("ann@", tmp_path / "quarantine")) == (["3"], [])
