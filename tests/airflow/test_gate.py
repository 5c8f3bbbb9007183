"""quality_gate in real DAG runs. They have no logical date unless a test gives one."""

import json
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.helpers import POSITIVE, ids, write_rows

ROWS = [(1, 5, "mon"), (2, 0, "mon"), (3, 7, "tue")]
GATE = """
gate = quality_gate("orders", suite=SUITE, source=f"{HERE}/in.parquet", target=f"{HERE}/out", mode="append",
                    quarantine=f"{HERE}/bad", **ENGINE, retries=2, retry_delay=timedelta(0))
step("extract") >> gate >> step("load")
"""


def suite(action="drop", **rule):
    return {"name": "orders", "rules": [{**POSITIVE, "action": action, **rule}]}


@pytest.fixture
def here(tmp_path):
    write_rows(tmp_path / "in.parquet", ROWS)
    return tmp_path


@pytest.mark.parametrize(
    ("verdict", "rules", "kept", "dropped"),
    [
        ("pass", suite(coverage=0.5), [1, 2, 3], []),
        ("warn", suite("warn"), [1, 2, 3], []),
        ("drop", suite(), [1, 3], [2]),
    ],
)
def test_what_is_no_halt_is_published(airflow, here, verdict, rules, kept, dropped):
    run = airflow.run(GATE, SUITE=rules, HERE=here)
    inside = {f"orders.{task}" for task in ("check", "policy", verdict, "publish", "done", "run_state")}
    assert (run.state, run.ran()) == ("success", {"extract", *inside, "load"})
    assert (ids(here / "out"), ids(here / "bad")) == (kept, dropped)
    assert run.xcoms["orders.check", "anomaly_counts"] == {"positive": 1}
    assert (f"{verdict}: positive: qty is 0 or less in 1 of 3 rows" in run.log) == (verdict != "pass")


@pytest.mark.quick
def test_the_default_engine_is_this_environments_spark_submit(airflow, here):
    """It starts once: into local folders, the publish only moves files. Options with templates change nothing."""
    conf = {"spark.dq.run": "{{ run_id }}", "spark.dq.password": "hunter2"}
    with patch.object(subprocess.Popen, "__init__", autospec=True, side_effect=subprocess.Popen.__init__) as start:
        run = airflow.run(GATE, SUITE=suite(), HERE=here, ENGINE={"conf": conf})
    assert (run.state, ids(here / "out"), ids(here / "bad")) == ("success", [1, 3], [2])
    assert sum("spark-submit" in str(call.args[1][0]) for call in start.call_args_list) == 1
    assert f"Running Spark version {metadata.version('pyspark')}" in run.log
    kept = Path(run.returned("orders.check")["report_path"]).parent
    assert "hunter2" not in str(run.xcoms) + "".join(file.read_text() for file in kept.iterdir())


def test_a_halt(airflow, here):
    run = airflow.run(GATE + 'gate >> step("tidy", trigger_rule="all_done")', SUITE=suite("halt"), HERE=here)
    assert run.state == "failed"
    assert run.ran() == {"extract", "orders.check", "orders.policy", "tidy"}
    assert (run.states["orders.halt"], max(run.tries.values())) == ("failed", 1)
    assert [path.name for path in here.iterdir()] == ["in.parquet"]
    assert run.xcoms["orders.check", "anomaly_counts"] == {"positive": 1}


def test_a_clean_up_task_does_not_hide_a_failed_publish(airflow, here):
    body = GATE.replace('step("load")', 'step("tidy", trigger_rule="all_done")')
    run = airflow.run(body.replace("mode=", 'partition_by="no_such_column", mode='), SUITE=suite(), HERE=here)
    assert (run.state, run.states["orders.publish"], run.states["tidy"]) == ("failed", "failed", "success")


def test_xcom_and_logs_hold_no_row_values_but_the_full_report_does(airflow, tmp_path):
    write_rows(tmp_path / "in.parquet", [(1, 0, "Private-Value")])
    run = airflow.run(GATE, SUITE=suite() | {"key": ["day"]}, HERE=tmp_path)
    assert "Private-Value" not in run.log + str(run.xcoms)
    report = json.loads(Path(run.returned("orders.check")["report_path"]).read_text())
    assert report["rules"][0]["records"][0]["key"] == {"day": "Private-Value"}
    assert not list(Path(airflow.folder.parent, "dq/jobs").iterdir())


def test_a_rerun_replaces_its_rows_and_other_rows_add(airflow, here):
    dag = airflow.load(airflow.write(GATE, SUITE=suite(), HERE=here))

    def load(*days):
        for day in days:
            assert airflow.test(dag, logical_date=datetime(2026, 3, day, tzinfo=UTC)).state == "success"
        return ids(here / "out"), ids(here / "bad")

    assert load(1, 2) == ([1, 3], [2]), "the same rows from the same place are one batch"
    write_rows(here / "in.parquet", [(4, 5, "tue"), (5, 0, "tue")])
    assert load(3, 3) == ([1, 3, 4], [2, 5])


def test_a_publish_that_fails_after_its_commit_is_retried_without_duplicates(airflow, here):
    body = """
    def fail_once(context, result):
        assert context["ti"].try_number > 1
    quality_gate("g", suite=SUITE, source=f"{HERE}/in.parquet", target=f"{HERE}/out", mode="append", **ENGINE,
                 quarantine=f"{HERE}/bad", retries=1, retry_delay=timedelta(0), post_execute=fail_once)
    """
    run = airflow.run(body, SUITE=suite(), HERE=here)
    assert (run.state, run.tries["g.publish"]) == ("success", 2)
    assert (ids(here / "out"), ids(here / "bad")) == ([1, 3], [2])


def test_two_gates_and_a_gate_in_a_group_share_a_target(airflow, here):
    body = """
    def gate(suite, file="in"):
        return quality_gate("g", suite=suite, source=f"{HERE}/{file}.parquet", target=f"{HERE}/out", mode="append",
                            quarantine=f"{HERE}/bad", **ENGINE)
    first = gate(SUITE)
    with TaskGroup("outer") as outer:
        gate(SUITE, "more")
    with TaskGroup("other") as other:
        gate(HALTING)
    first >> outer >> step("load") >> other >> step("never")
    """
    write_rows(here / "more.parquet", [(4, 5, "tue"), (5, 0, "tue")])
    run = airflow.run(body, SUITE=suite(), HALTING=suite("halt"), HERE=here)
    assert {"g.publish", "outer.g.publish", "load"} <= run.ran()
    assert (run.state, run.states["other.g.halt"], run.states["never"]) == ("failed", "failed", "upstream_failed")
    assert (ids(here / "out"), ids(here / "bad")) == ([1, 3, 4], [2, 5])


def test_a_mapped_gate_judges_each_source_by_itself(airflow, tmp_path):
    batches = [[(1, 5, "a")], [(2, 5, "a"), (3, 0, "a")], [(4, 0, "a")]]
    sources = [str(write_rows(tmp_path / f"{n}.parquet", rows)) for n, rows in enumerate(batches)]
    body = """
    @task_group
    def each(source):
        quality_gate("g", suite=SUITE, source=source, target=f"{HERE}/out", mode="append", quarantine=f"{HERE}/bad",
                     **ENGINE)
    each.expand(source=SOURCES)
    """
    run = airflow.run(body, SUITE=suite(halt_above=0.5), SOURCES=sources, HERE=tmp_path)
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1, 2], [3])
    assert [run.states[f"each.g.halt[{n}]"] for n in range(3)] == ["skipped", "skipped", "failed"]
    assert run.state == "failed"


def test_templates_are_rendered_in_locations_and_variables_but_not_in_rules(airflow, tmp_path):
    write_rows(tmp_path / "2026-03-01.parquet", [(1, 0, "2026-03-01"), (2, 0, "other")])
    body = """
    quality_gate("g", suite=SUITE, source=HERE + "/{{ ds }}.parquet", variables={"d": "{{ ds }}"}, **ENGINE)
    """
    rules = suite("warn", filter="day = {{ d }} AND id <= (SELECT max(id) FROM {{ self }})")
    run = airflow.run(body, datetime(2026, 3, 1, tzinfo=UTC), SUITE=rules, HERE=tmp_path)
    assert run.xcoms["g.check", "anomaly_counts"] == {"positive": 1}
    assert "g.publish" not in run.states


@pytest.mark.parametrize(
    ("source", "rule", "cause", "tries"),
    [("absent", {}, "absent does not exist", 2), ("in.parquet", {"column": "qyt"}, "Did you mean 'qty'?", 1)],
)
def test_an_error_is_no_verdict(airflow, here, source, rule, cause, tries):
    body = """
    quality_gate("g", suite=SUITE, source=SOURCE, **ENGINE, retries=1, retry_delay=timedelta(0)) >> step("load")
    """
    run = airflow.run(body, SUITE=suite("warn", **rule), SOURCE=here / source)
    assert (run.state, run.ran(), run.tries["g.check"], run.xcoms) == ("failed", set(), tries, {})
    assert cause in run.log


def test_a_connection_that_does_not_exist(airflow, here):
    run = airflow.run('quality_gate("g", suite=SUITE, source=HERE, conn_id="typo")', SUITE=suite("warn"), HERE=here)
    assert run.states["g.check"] == "failed"
    assert "The Airflow connection 'typo' does not exist" in run.log


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("source='in'", "can drop rows, which downstream tasks would read anyway"),
        ("source='in', target='out', mode='append'", "nowhere to go"),
        ("source='in', target='out', discard=True", "mode must be one of"),
        ("source='in', target='out', discard=True, mode='overwrite_partitions'", "needs partition_by"),
        ("source='in', quarantine='bad'", "no target"),
        ("report_only=True", "has no source"),
        ("source='in', report_only=True, engine='sail', conn_id='c'", "Pass one"),
        ("source='s3://key:hunter2@bucket/in', report_only=True", "holds a password"),
    ],
)
def test_mistakes_fail_when_the_dag_is_parsed(airflow, arguments, message):
    assert message in airflow.parse_error(f"quality_gate('g', suite=SUITE, {arguments})", SUITE=suite())


def test_an_invalid_suite_file_fails_when_the_dag_is_parsed(airflow):
    (airflow.folder / "bad.yaml").write_text("name: x\nrules:\n  - {kind: range, column: a, mn: 0, action: warn}\n")
    error = airflow.parse_error("quality_gate('g', suite='bad.yaml', source='in')")
    assert "bad.yaml:3: rule 'range_a': mn: unknown key. Did you mean 'min'?" in error
