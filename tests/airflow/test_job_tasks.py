"""`submit` in real DAG runs. The operator calls the driver in its own process; tests/services has real ones."""

import json
import shutil
import subprocess
import sys

import pytest

from airflow_dq._airflow import job_task
from airflow_dq._job import driver_session
from tests.airflow.test_alerts import TELL, told
from tests.dag_runs import is_airflow_3_1
from tests.helpers import POSITIVE, ids, write_rows

SERVICE = """
import pathlib
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.sdk import BaseOperator
from airflow_dq import quality_gates
from airflow_dq._job import driver

class Service(BaseOperator):
    template_fields = ("script", "arguments", "conf")

    def __init__(self, job, does="run", deferrable=False, **kwargs):
        super().__init__(task_id=job.task_id, **kwargs)
        self.script, self.arguments, self.conf = job.script, job.arguments, job.conf
        self.does, self.deferrable = does, deferrable

    def execute(self, context, event=None):
        if (self.deferrable or self.does == "always defer") and not event:  # as EMR Serverless does
            self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="execute")
        folder = pathlib.Path(self.arguments[1])
        with open(f"{HERE}/seen", "a") as seen:
            print(self.task_id, self.conf, [file.read_text() for file in folder.glob("*.*")], file=seen)
        if self.does == "crash":
            raise RuntimeError("The role spark may not pass")
        old = pathlib.Path(HERE, "old_answer")
        if self.does == "answer again":
            (folder / "answer.json").write_text(old.read_text())
        for _ in range({"run": 1, "always defer": 1, "twice": 2}.get(self.does, 0)):
            try:
                driver.main(self.arguments)
            except SystemExit:
                raise RuntimeError("The job is in state FAILED") from None
            old.write_text((folder / "answer.json").read_text())
            assert not (folder / "sealed.txt").exists()

def submit(job):
    return Service(job=job, does=DOES)

SPARK = {"submit": submit, "work_dir": f"{HERE}/work"}
WRITE = {"target": f"{HERE}/out", "quarantine": f"{HERE}/bad", "mode": "append"}
"""
GATE = f"""{TELL}
step("before") >> quality_gate("g", suite=SUITE, source=f"{{HERE}}/in.parquet", **WRITE, **SPARK, notifiers=notifiers,
                               retry_delay=timedelta(0), **MORE) >> step("after")
"""


def suite(action="drop", **rule):
    return {"name": "s", "rules": [POSITIVE | {"action": action, **rule}]}


@pytest.fixture
def run(airflow, sail, tmp_path, monkeypatch):
    monkeypatch.setattr(driver_session, "_provided", lambda: sail)
    write_rows(tmp_path / "in.parquet", [(1, 5, "mon"), (2, 0, "mon")])

    def run(body=GATE, does="run", rules=None, **more):
        return airflow.run(SERVICE + body, HERE=tmp_path, DOES=does, SUITE=rules or suite(), MORE=more)

    return run


def jobs_left(folder):
    return list((folder / "work/jobs").iterdir())


def test_a_job_that_is_deferred_and_started_twice_publishes_once(run, airflow, tmp_path):
    done = run(does="twice", deferrable=True)
    assert {"g.check_job", "g.check", "g.publish_job", "g.publish", "after"} <= done.ran()
    assert done.log.count("Pausing task as DEFERRED") >= 2
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad"), jobs_left(tmp_path)) == ([1], [2], [])
    assert done.returned("g.publish")["rows_kept"] == 1
    (entry,) = airflow.history._store.entries(last=9)
    assert (entry.task_id, entry.verdict, entry.awaits_publish) == ("g.check", "drop", False)


def test_a_halt_starts_no_publish(run, tmp_path):
    done = run(rules=suite("halt"))
    assert (done.state, done.states["g.publish_job"], done.states["g.publish"]) == ("failed", "skipped", "skipped")
    assert not (tmp_path / "out").exists()


def test_a_missing_or_old_answer_is_an_error(run, tmp_path):
    run()
    shutil.rmtree(tmp_path / "out")
    for does, cause in (("nothing", "no job has answered"), ("answer again", "answers another plan")):
        done = run(does=does)
        assert (done.states["g.check_job"], done.states["g.check"]) == ("failed", "upstream_failed")
        assert cause in told(tmp_path)[-1][2]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("accident", "cause", "tries"),
    [("no source", "in.parquet does not exist", 2), ("crash", "may not pass", 2), ("typo", "Did you mean 'qty'", 1)],
)
def test_the_cause_reaches_the_log_the_history_and_one_alert(run, airflow, tmp_path, accident, cause, tries):
    if accident == "crash" and is_airflow_3_1():
        pytest.skip("the dag.test() of Airflow 3.1.0 gives callbacks no exception")
    if accident == "no source":
        (tmp_path / "in.parquet").unlink()
    rules = suite(column="qtty") if accident == "typo" else None
    done = run(does="crash" if accident == "crash" else "run", rules=rules, retries=1)
    assert (done.states["g.check_job"], done.tries["g.check_job"]) == ("failed", tries)
    ((_, event, summary, _),) = told(tmp_path)
    (entry,) = airflow.history._store.entries(last=9, reports=True)
    assert (event, entry.verdict, jobs_left(tmp_path)) == ("error", "error", [])
    assert [cause in text for text in (done.log, summary, entry.document["escalation"])] == [True] * 3


def test_a_failed_publish_has_its_cause_in_the_alert_and_the_history(run, airflow, tmp_path):
    (tmp_path / "out").write_text("a file")
    assert run().states["g.publish_job"] == "failed"
    (entry,) = airflow.history._store.entries(last=9)
    assert entry.error.startswith("The publish failed: ")
    assert entry.error in told(tmp_path)[-1][2]


def test_secrets_are_in_no_field_and_no_file(run, tmp_path, monkeypatch, sail):
    monkeypatch.setenv("AIRFLOW_VAR_KEY", "st0re-key")
    conf = {"a.secret": "{{ var.value.key }}", "a.url": "x://me:{{ var.value.key[:5] }}@host", "a.day": "{{ 1 + 1 }}"}
    conf["a.link"] = "{{ 'x:' ~ '//me' ~ ':' ~ var.value.key ~ '@host' }}"
    done = run(conf=conf)
    assert (done.state, sail.conf.get("a.secret"), sail.conf.get("a.day")) == ("success", "st0re-key", "2")
    seen = (tmp_path / "seen").read_text()
    assert "'a.day': '2'" in seen
    assert "st0re" not in seen + done.log + done.rendered + str(done.xcoms)


def test_a_task_that_runs_again_alone_starts_its_own_job(run, tmp_path, monkeypatch):
    from airflow_dq.operators import _publishing

    real, calls = _publishing.told, []
    monkeypatch.setattr(_publishing, "told", lambda *given: real(*given) if calls.append(1) or calls[1:] else 1 / 0)
    done = run(does="always defer", retries=1)
    assert (done.state, done.tries["g.publish_job"], done.tries["g.publish"]) == ("success", 1, 2)
    assert "g.publish_own_job" in (tmp_path / "seen").read_text()
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1], [2])


def test_the_answer_of_a_job_that_was_cleared_alone_is_never_a_verdict(run, tmp_path, monkeypatch):
    states = iter(["success"])  # of the check, when its job ends
    monkeypatch.setattr(job_task, "state_of", lambda *_: next(states, None))
    done = run()
    assert "Clear 'g.check', with the tasks downstream" in done.log
    assert ("g.check_own_job" in (tmp_path / "seen").read_text(), ids(tmp_path / "out")) == (True, [1])


BY_HAND = """
@task
def source():
    return f"{HERE}/in.parquet"

wait = QualitySensor(task_id="wait", suite={**SUITE, "rules": [{"kind": "not_null", "column": "id", "action": "halt"}]},
                     source=f"{HERE}/in.parquet", **SPARK)
check = SparkCheckOperator(task_id="check", suite=SUITE, source=source(), **SPARK)
branch = PolicyBranchOperator(task_id="branch", check_task_id="check", on_drop="publish")
publish = SparkPublishOperator(task_id="publish", check_task_id="check", **WRITE)
lenient = {**SUITE, "rules": [{**SUITE["rules"][0], "greater_than": -1}]}
places = {"target": WRITE["target"], "quarantine": WRITE["quarantine"]}
wait >> check >> branch >> publish >> ReplayOperator(task_id="replay", suite=lenient, **places, **SPARK)
ReplayOperator(task_id="none", suite=SUITE, target=f"{HERE}/a", quarantine=f"{HERE}/b", **SPARK)
SparkCheckOperator.partial(task_id="each", suite=SUITE, history=False, **SPARK).expand(source=[f"{HERE}/in.parquet"])
"""


def test_operators_that_are_wired_by_hand_a_sensor_and_a_mapped_check(run, tmp_path):
    done = run(BY_HAND)
    assert {task for task, state in done.states.items() if state != "success"} == {"none"}
    assert (done.states["none"], done.returned("replay")["rows_moved"]) == ("skipped", 1)
    assert {"check_job", "publish_job", "replay_job"} <= done.ran()
    assert (ids(tmp_path / "out"), done.returned("each[0]")["verdict"]) == ([1, 2], "drop")


SEVERAL = """
@task_group
def each(name):
    quality_gate("g", suite=SUITE, source=f"{HERE}/in.parquet", target=name, quarantine=f"{HERE}/bad", mode="append",
                 history=False, **SPARK)

each.expand(name=[f"{HERE}/one", f"{HERE}/two"])
table = {"suite": SUITE, "source": f"{HERE}/in.parquet", "mode": "append", "discard": True}
quality_gates("all", {name: {**table, "target": f"{HERE}/{name}"} for name in "ab"}, **SPARK)
suites = [{**SUITE, "name": name, "source": {"path": f"{HERE}/{name}.parquet"}} for name in ("in", "missing")]
SparkMonitorOperator(task_id="monitor", suites=suites, **SPARK)
"""


def test_a_mapped_group_several_tables_and_a_monitor(run, tmp_path):
    done = run(SEVERAL)
    assert {task for task, state in done.states.items() if state not in ("success", "skipped")} == {"monitor"}
    assert done.xcoms["monitor", "verdicts"] == {"in": "drop", "missing": "error"}
    assert [ids(tmp_path / name) for name in ("one", "two", "a", "b")] == [[1]] * 4


def test_the_script_needs_no_other_file_and_says_what_it_lacks(run, tmp_path):
    run(does="nothing")
    (script,) = (tmp_path / "work/scripts").iterdir()
    ended = subprocess.run([sys.executable, "-I", script], capture_output=True, text=True)
    assert "Give the operator job.arguments" in ended.stderr


@pytest.mark.parametrize(("kind", "operator"), [("databricks", "DatabricksSubmitRun"), ("ftp", "<an operator")])
def test_a_connection_of_another_type_is_refused_with_its_recipe(airflow, monkeypatch, kind, operator):
    monkeypatch.setenv("AIRFLOW_CONN_THEIRS", json.dumps({"conn_type": kind, "host": "127.0.0.1"}))
    body = "SparkCheckOperator(task_id='c', suite=SUITE, source='in', conn_id='theirs', retries=1, deferrable=True)"
    done = airflow.run(body, SUITE=suite())
    assert (done.tries["c"], f"submit=lambda job: {operator}" in done.log) == (1, True)


def test_a_job_outside_the_templated_fields_is_refused(airflow):
    body = """
    submit = lambda job: PythonOperator(task_id=job.task_id, python_callable=lambda: print(job.arguments))
    SparkCheckOperator(task_id="c", suite=SUITE, source="in", submit=submit)
    """
    assert "its templated fields: templates_dict, op_args" in airflow.run(body, SUITE=suite()).log


def test_submit_must_return_an_operator(airflow):
    body = "SparkCheckOperator(task_id='c', suite=SUITE, source='in', submit=lambda job: None)"
    assert "submit must return one operator" in airflow.parse_error(body, SUITE=suite())
