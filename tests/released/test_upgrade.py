"""Today's code continues from the files that an earlier release wrote. README.md says how they were made."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import yaml
from pyarrow import parquet

from airflow_dq import Suite, check
from airflow_dq.history import History
from tests import manual
from tests.helpers import POSITIVE, check_job, rows_in

HERE = Path(__file__).parent
OLD_REPORT = json.loads((HERE / "written/report.json").read_text())
# The share of the five rows of mon.csv that violates each rule.
OLD_RATES = {"is_paid": 0.2, "small_total": 0.6, "short_id": 0.2, "known_customer": 0.4}


@pytest.fixture
def folder(tmp_path):
    """A copy of the files, for a test to change."""
    for part in ("inputs", "written"):
        shutil.copytree(HERE / part, tmp_path, dirs_exist_ok=True)
    return tmp_path


def check_in_history(spark, folder, source, now, **computed):
    keys = yaml.safe_load((folder / "orders.yaml").read_text())
    keys["computed"] |= computed
    reader = spark.read.option("header", True)
    customers = reader.csv(str(folder / "customers.csv"))
    rows = reader.schema("number INT, day STRING, customer STRING, qty INT, price INT, paid STRING")
    history = History(folder / "history.db")
    suite = Suite.model_validate(keys)
    return check(rows.csv(str(folder / source)), suite, {"customers": customers}, now=now, history=history)


def baselines(report):
    return {rule.name: rule.baseline for rule in report.rules}


def test_baselines_go_on(spark, folder):
    report = check_in_history(spark, folder, "tue.csv", "2026-03-09")
    assert baselines(report) == OLD_RATES
    assert (report.rows, report.volume.baseline) == (3, 5)


def test_baselines_go_on_after_a_column_becomes_private(sail, folder):
    with open(folder / "orders.yaml", "a") as suite:
        suite.write("\nprivate: [price, customer]\n")
    assert baselines(check_in_history(sail, folder, "tue.csv", "2026-03-09")) == OLD_RATES


def test_old_and_new_checks_count_towards_one_baseline(sail, folder):
    # A baseline needs seven checks. Six old ones are left, and the first new one is the seventh.
    assert History(folder / "history.db").prune("2026-03-03") == 2
    assert baselines(check_in_history(sail, folder, "tue.csv", "2026-03-09")) == dict.fromkeys(OLD_RATES)
    assert baselines(check_in_history(sail, folder, "tue.csv", "2026-03-10")) == OLD_RATES


def test_changing_a_computed_column_restarts_only_the_baseline_of_its_rule(sail, folder):
    report = check_in_history(sail, folder, "tue.csv", "2026-03-09", total="qty * price * 2")
    assert baselines(report) == OLD_RATES | {"small_total": None}


def test_a_rerun_replaces_its_old_entry_in_the_history(sail, folder):
    check_in_history(sail, folder, "tue.csv", "2026-03-08")
    assert History(folder / "history.db").prune("2027-01-01") == 8


def test_the_command_shows_the_old_history(folder):
    heading, *lines = manual.shell("airflow-dq history --history history.db", folder).splitlines()
    assert "2026-03-01 to 2026-03-08" in heading
    (is_paid,) = (line.split() for line in lines if line.startswith("is_paid"))
    assert is_paid[2:] == ["20%", "20%", "0"]


def test_an_old_report_is_read_without_loss_and_the_same_check_agrees_with_it(sail, folder):
    report = check_in_history(sail, folder, "mon.csv", "2026-03-08")
    old = type(report).from_dict(OLD_REPORT)
    added = {"dimension": None, "segments": [], "waiver": None, "halt_lifted": False}
    assert old.to_dict() == OLD_REPORT | {"rules": [rule | added for rule in OLD_REPORT["rules"]]}

    def findings(report):
        rules = [(r.name, r.evaluated, r.violations, r.passed, r.outcome, r.baseline) for r in report.rules]
        return report.verdict, report.rows, report.rows_dropped, report.now, rules

    assert findings(report) == findings(old)


def test_tasks_act_on_an_old_report_and_an_old_history(airflow):
    history = Path(os.environ["AIRFLOW_HOME"]) / "dq/history.db"
    history.parent.mkdir(exist_ok=True)
    shutil.copy(HERE / "written/history.db", history)
    body = """
    checked = PythonOperator(task_id="check", python_callable=lambda: REPORT)
    policy = PolicyBranchOperator(
        task_id="policy", check_task_id="check", on_pass="passed", on_drop="dropped", routes={"short_id": "routed"}
    )
    checked >> policy >> [step("passed"), step("dropped"), step("routed")]
    SuitePassedSensor(
        task_id="wait", suite="orders", since="2026-03-08", verdicts=["drop"], deferrable=False, timeout=0
    )
    """
    run = airflow.run(body, REPORT=OLD_REPORT)
    assert run.ran() == {"check", "policy", "dropped", "routed", "wait"}
    assert (run.returned("wait")["now"], run.returned("wait")["rows_dropped"]) == (OLD_REPORT["now"], 2)


@pytest.mark.parametrize(
    ("engine", "written"),
    [
        pytest.param("spark", "appended", marks=pytest.mark.stack),
        ("sail", "appended"),
        ("sail", "partitioned"),
        ("sail", "delta"),
    ],
)
def test_a_rerun_replaces_its_old_batch_and_a_replay_moves_old_rows(sail, folder, engine, written):
    target, quarantine = folder / written / "target", folder / written / "quarantine"
    places = f"--engine {engine} --target {written}/target --quarantine {written}/quarantine"

    def numbers():
        kept = sail.read.format("delta").load(str(target)).collect() if written == "delta" else rows_in(target)
        return sorted(row["number"] for row in kept), sorted(int(row["number"]) for row in rows_in(quarantine))

    # Row 4 belongs to the batch `mon`, and reached the target through the release's replay.
    assert numbers() == ([1, 2, 3, 4, 21], [10, 22, 23])

    (folder / "mon.csv").write_text("number,day,customer,qty,price,paid\n5,mon,known,1,1,yes\n6,mon,never,1,1,yes\n")
    manual.shell(f"airflow-dq check orders.yaml {places} --mode append --batch mon", folder)
    assert numbers() == ([5, 21], [6, 22, 23])

    (folder / "customers.csv").write_text("customer\nknown\nlate\n")
    replayed = json.loads(manual.shell(f"airflow-dq replay orders.yaml {places} --json", folder))
    assert replayed == {"rows_moved": 1, "rows_remaining": 2, "reasons": {"known_customer": 2}}
    assert numbers() == ([5, 21, 22], [6, 23])


def test_the_files_are_small_and_hold_no_absolute_path():
    files = [file for part in ("inputs", "written") for file in (HERE / part).rglob("*") if file.is_file()]
    assert 0 < sum(file.stat().st_size for file in files) < 150_000
    absolute_path = re.compile(rb"file:/|(?<![\w=.])/[A-Za-z][\w.-]+/[\w.-]+")
    for file in files:
        content = file.read_bytes()
        if file.suffix == ".parquet":  # whose values are compressed
            content += repr(parquet.ParquetFile(file).read().to_pylist()).encode()
        assert absolute_path.findall(content) == [], file


def test_a_rule_finds_the_groups_that_release_0_1_stored(tmp_path):
    (rule,) = check_job(tmp_path, POSITIVE | {"per": "shop"}).plan.rules
    assert rule.grouping == "6476c9521ed429e1e35f"
