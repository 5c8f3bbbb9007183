"""A gate that asks a person, in real DAG runs. A thread answers, as the page does."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from airflow_dq.history import _approvals
from tests.helpers import POSITIVE, ids, write_rows
from tests.servers import eventually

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
def answering(airflow, approves, before=lambda: None):
    """Yields the questions as Airflow shows them."""
    from airflow.models.hitl import HITLDetail
    from airflow.utils.session import create_session

    from airflow_dq._ui import questions

    store, asked, done = airflow.history._store, [], threading.Event()

    def is_open(request):
        with create_session() as session:
            details = session.query(HITLDetail).filter_by(responded_at=None).all()
            waiting = [one for one in details if one.task_instance.state in ("awaiting_input", "deferred")]
            asked.extend(f"{one.subject}\n{one.body}" for one in waiting)
        return waiting and questions.state(request) == questions.OPEN

    def answer():
        eventually(lambda: done.is_set() or any(map(is_open, _approvals.matching(store, answer=None))), 600)
        before()
        for request in _approvals.matching(store, answer=None):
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
    with answering(airflow, approves=True) as asked:
        run = airflow.run(GATE, SUITE=SUITE, HERE=here)
    assert (run.state, run.states["g.halt"], run.states["load"]) == ("success", "skipped", "success")
    assert (ids(here / "out"), ids(here / "bad")) == ([1, 4], [2, 3, 4])
    assert "qty is 0 or less in 2 of 5 rows" in asked[0]
    assert r"Never \*free\* {{ stock }}" in asked[0]
    assert "publishes 2 rows and drops 3" in asked[0]
    assert "Private-Value" not in f"{asked} {run.log} {run.xcoms}"
    (entry,) = airflow.history._store.entries(last=9, reports=True)
    assert (entry.verdict, entry.rows_dropped, entry.awaits_publish, entry.is_usual) == ("drop", 3, False, False)
    assert [rule.outcome for rule in entry.report.rules] == ["drop", "warn", "drop"]
    (request,) = _approvals.matching(airflow.history._store)
    assert (request.answer, request.answered_by, request.reason) == ("approved", "kim", "It is real")
    assert entry.report.approval.user == "kim"


def test_a_rejection_halts(airflow, here):
    with answering(airflow, approves=False):
        run = airflow.run(GATE, SUITE=SUITE, HERE=here)
    assert (run.state, run.states["g.halt"], run.states["g.publish"]) == ("failed", "failed", "skipped")
    assert [path.name for path in here.iterdir()] == ["in.parquet"]
    assert [request.answer for request in _approvals.matching(airflow.history._store)] == ["rejected"]


def test_an_approval_is_of_the_rows_that_were_judged(airflow, here):
    with answering(airflow, True, before=lambda: write_rows(here / "in.parquet", [*ROWS[1:], (9, 5, "mon")])):
        run = airflow.run(GATE, SUITE=SUITE, HERE=here)
    assert (run.state, ids(here / "out"), ids(here / "bad")) == ("failed", [], [])
    assert "changed after the check" in run.log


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


def test_a_wait_that_is_no_duration_is_refused(airflow):
    assert "approval: soon is not a duration" in airflow.parse_error(GATE.replace("4h", "soon"), SUITE=SUITE, HERE="/")
