"""A gate that asks a person, in real DAG runs. A thread answers, as the page does."""

import re
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

from airflow_dq.history import _approvals
from scripts import ui
from tests.airflow.test_monitoring import asset_events
from tests.dag_runs import is_airflow_3_1
from tests.helpers import POSITIVE, ids, write_rows
from tests.servers import PASSWORD, eventually, free_port

KIM = SimpleNamespace(get_id=lambda: "7", get_name=lambda: "kim")
ROWS = [(1, 5, "mon"), (2, 0, "mon"), (3, 0, "mon"), (4, 7, "Private-Value"), (4, 8, "mon")]
SUITE = {
    "name": "orders",
    "rules": [
        POSITIVE | {"action": "drop", "halt_above": 0.1, "description": "Never *free* {{ stock }}"},
        {"kind": "in_set", "name": "weekday", "column": "day", "values": ["mon"], "action": "halt"},
        {"kind": "unique", "name": "once", "column": "id", "action": "drop", "halt_above": 0.1},
    ],
}
GATE = """
gate = quality_gate("g", suite=SUITE, source=f"{HERE}/in.parquet", target=f"{HERE}/out", mode="append", **ENGINE,
                    quarantine=f"{HERE}/bad", approval="4h", default_args={"execution_timeout": timedelta(minutes=9)})
gate >> step("load")
"""


@contextmanager
def answering(approves, before=lambda: None):
    """Yields each question as Airflow shows it, with its state as our page sees it."""
    if is_airflow_3_1():
        pytest.skip("the dag.test() of Airflow 3.1 cannot wait for a person")
    from airflow.models.hitl import HITLDetail
    from airflow.utils.session import create_session

    from airflow_dq._ui import questions

    asked, done = [], threading.Event()

    def waiting():
        with create_session() as session:
            details = session.query(HITLDetail).filter_by(responded_at=None).all()
            parked = [(one, one.task_instance) for one in details]
            names = ("dag_id", "run_id", "task_id", "map_index")
            return [
                SimpleNamespace(
                    text=f"{one.subject}\n{one.body}", is_waiting=True, **{n: getattr(ti, n) for n in names}
                )
                for one, ti in parked
                if ti.state in ("awaiting_input", "deferred")
            ]

    def answer():
        eventually(lambda: done.is_set() or waiting(), 600)
        for request in waiting():
            before()
            asked.append((request.text, questions.state(request)))
            questions.answer(request, KIM, approves, "It is real")

    thread = threading.Thread(target=answer)
    thread.start()
    try:
        yield asked
    finally:
        done.set()
        thread.join()


@pytest.fixture
def here(tmp_path):
    write_rows(tmp_path / "in.parquet", ROWS)
    return tmp_path


def test_an_approval_publishes_with_the_halts_lifted(airflow, here):
    with answering(approves=True) as asked:
        run = airflow.run(f"dag.params['day'] = 'mon'{GATE}", SUITE=SUITE, HERE=here)
    assert (run.state, run.states["g.halt"], run.states["load"]) == ("success", "skipped", "success")
    assert (ids(here / "out"), ids(here / "bad")) == ([1, 4], [2, 3, 4])
    ((question, state),) = asked
    assert state == "open"
    assert "qty is 0 or less in 2 of 5 rows" in question
    assert r"Never \*free\* {{ stock }}" in question
    assert "publishes 2 rows and drops 3" in question
    assert "Private-Value" not in f"{asked} {run.log} {run.xcoms}"
    (entry,) = airflow.history._store.entries(last=9, reports=True)
    assert (entry.verdict, entry.rows_dropped, entry.awaits_publish, entry.is_usual) == ("drop", 3, False, False)
    assert [rule.outcome for rule in entry.report.rules] == ["drop", "warn", "drop"]
    (request,) = _approvals.matching(airflow.history._store)
    assert (request.answer, request.answered_by, request.reason) == ("approved", "kim", "It is real")
    assert entry.report.approval.user == "kim"


def test_an_approved_gate_without_a_target_tells_the_lifted_verdict(airflow, here):
    body = """quality_gate("g", suite=SUITE, source=f"{HERE}/in.parquet", report_only=True, approval="4h", **ENGINE,
        outlets=[Asset(f"{HERE}/checked")])"""
    with answering(True):
        airflow.run(body, SUITE=SUITE, HERE=here)
    assert [extra["verdict"] for extra in asset_events(here)] == ["drop"]


def test_a_rejection_halts(airflow, here):
    with answering(approves=False):
        run = airflow.run(GATE, SUITE=SUITE, HERE=here)
    assert (run.state, run.states["g.halt"], run.states["g.publish"]) == ("failed", "failed", "skipped")
    assert [path.name for path in here.iterdir()] == ["in.parquet"]
    assert [request.answer for request in _approvals.matching(airflow.history._store)] == ["rejected"]


def test_an_approval_is_of_the_rows_that_were_judged(airflow, here):
    with answering(True, before=lambda: write_rows(here / "in.parquet", [*ROWS[1:], (9, 5, "mon")])):
        run = airflow.run(GATE, SUITE=SUITE, HERE=here)
    assert (run.state, sorted(ids(here / "out") + ids(here / "bad"))) == ("success", [row[0] for row in ROWS])
    assert not list(here.rglob(".dq-staging*"))


def test_an_approval_does_not_hold_for_a_later_try_of_the_check(airflow):
    from airflow_dq._airflow import reports

    dag = airflow.load(airflow.write(GATE, SUITE=SUITE, HERE="/data"))
    answer = {"answer": "approved", "user": "kim", "at": "", "reason": "", "report_path": "first"}
    context = {"ti": SimpleNamespace(map_index=-1, xcom_pull=lambda **_: answer)}
    found = [reports.approval_of(dag.get_task("g.check"), {"report_path": one}, context) for one in ("first", "later")]
    assert [approval and approval.user for approval in found] == ["kim", None]


def test_nobody_is_asked_without_a_halt(airflow, tmp_path):
    write_rows(tmp_path / "in.parquet", ROWS[:1])
    run = airflow.run(GATE, SUITE=SUITE, HERE=tmp_path)
    assert (run.state, run.states["g.approval"], ids(tmp_path / "out")) == ("success", "skipped", [1])


def test_a_mapped_gate_without_a_history_asks_about_the_source_that_halted(airflow, here):
    write_rows(here / "good.parquet", [(7, 1, "mon")])
    body = """
    @task_group
    def each(source):
        quality_gate("g", suite=SUITE, source=source, target=f"{HERE}/out", mode="append", **ENGINE, discard=True,
                     history=False, approval=timedelta(hours=1))
    each.expand(source=[f"{HERE}/good.parquet", f"{HERE}/in.parquet"]) >> step("load")
    """
    with answering(approves=True) as asked:
        run = airflow.run(body, SUITE=SUITE, HERE=here)
    assert (run.state, len(asked), ids(here / "out")) == ("success", 1, [1, 4, 7])
    assert run.xcoms["each.g.approval[1]", "approval"]["user"] == "kim"


TWO_GATES = """
from airflow.sdk import DAG
from airflow_dq import quality_gate

with DAG("d", is_paused_upon_creation=False):
    # Airflow fails a task that resumes before its first process has ended, so no wait is shorter than that.
    for name, wait in {"answered": "4h", "silent": "20s"}.items():
        quality_gate(name, suite=SUITE | {"name": name}, source="in.parquet", target=f"../{name}", mode="append",
                     discard=True, engine="sail", approval=wait)
"""


@pytest.mark.skipif(not is_airflow_3_1(), reason="tests/ui/test_bad_night.py has this for later releases")
def test_airflow_3_1_waits_in_its_triggerer(tmp_path):
    dags = write_rows(tmp_path / "dags/in.parquet", ROWS).parent
    (dags / "d.py").write_text(f"SUITE = {SUITE}\n{TWO_GATES}")
    with ui.airflow(tmp_path, dags, free_port(), PASSWORD, {}) as url:
        login = httpx.post(f"{url}/auth/token", json={"username": "admin", "password": PASSWORD}, timeout=60).json()
        site = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {login['access_token']}"}, timeout=60)

        def state(task):
            time.sleep(1)
            return site.get(f"/api/v2/dags/d/dagRuns/r/taskInstances/{task}").json()["state"]

        run = {"dag_run_id": "r", "logical_date": None}
        eventually(lambda: time.sleep(1) or site.post("/api/v2/dags/d/dagRuns", json=run).is_success)
        eventually(lambda: state("silent.halt") == "failed" and state("answered.approval") == "deferred", 300)
        page = site.get("/dq/run?dag_id=d&run_id=r").text
        form = dict(re.findall(r'name="(token|request)" value="(\w+)"', page)) | {"choice": "approve", "reason": "r"}
        assert site.post("/dq/answer", data=form).status_code == 303
        eventually(lambda: state("answered.done") == "success", 300)
    assert (ids(tmp_path / "answered"), ids(tmp_path / "silent")) == ([1, 4], [])


def test_a_wait_that_is_no_duration_is_refused(airflow):
    assert "approval: soon is not a duration" in airflow.parse_error(GATE.replace("4h", "soon"), SUITE=SUITE, HERE="/")
