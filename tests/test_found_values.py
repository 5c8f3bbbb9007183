"""A minimum, a maximum and a quantile are some row's value, so they go only where a sample may."""

import json
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

from airflow_dq import _pipeline
from airflow_dq._core import policy
from airflow_dq._core.jobs import CheckJob, ResolvedLocation
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._core.report import Halted, Report
from airflow_dq._core.totals import Totals
from airflow_dq._suite import compiler
from airflow_dq.history import _forgetting
from airflow_dq.history._entries import Origin
from tests.helpers import suite, write_rows
from tests.history.test_store import START
from tests.ui.site import site  # noqa: F401

TOP = {"kind": "aggregate", "name": "top", "function": "max", "column": "qty", "max": 10, "action": "halt"}
GATE = """
def tell(context):
    with open(f"{HERE}/told", "a") as file:
        print(context["dq_summary"], context["dq_report"], file=file)

quality_gate("g", suite=SUITE, source=f"{HERE}/in.parquet", references={"same": f"{HERE}/in.parquet"},
             target=f"{HERE}/out", mode="append", notifiers={"warn": tell, "halt": tell}, **ENGINE)
"""


def shows(text, number):
    return str(number) in text or f"{number:,}" in text


def found(number, violations=0):
    return Measurements(
        9, 0, {"top": RuleMeasurement(9, violations, observed=number, finding=f"the maximum is {number:,}")}
    )


def test_a_dag_run_has_them_only_in_the_full_report(airflow, tmp_path):
    low, middle, high = 1357924680, 2468013579, 9753186420
    write_rows(tmp_path / "in.parquet", [(1, low, "mon"), (2, middle, "mon"), (3, high, "mon")])
    rules = [
        TOP,
        TOP | {"name": "bottom", "function": "min", "action": "warn"},
        TOP | {"name": "median", "function": "quantile", "quantile": 0.5, "action": "warn"},
        {
            "kind": "reconciles",
            "name": "same",
            "function": "max",
            "column": "qty",
            "reference": "same",
            "action": "warn",
        },
        TOP | {"name": "total", "function": "sum", "action": "warn"},
    ]
    run = airflow.run(GATE, SUITE={"name": "pay", "rules": rules}, HERE=tmp_path)
    assert run.state == "failed"
    assert "top: The maximum of qty must be at most 10: the result is a row's value, and is not shown here" in run.log
    public = run.log + str(run.xcoms) + (tmp_path / "told").read_text()
    assert [number for number in (low, middle, high) if shows(public, number)] == []

    document = run.returned("g.check")
    assert [rule["observed"] for rule in document["rules"]] == [None, None, None, None, low + middle + high]
    full = json.loads(Path(document["report_path"]).read_text())
    assert [rule["observed"] for rule in full["rules"]] == [high, low, middle, high, low + middle + high]
    assert full["rules"][0]["message"].endswith("the maximum is 9,753,186,420")


def test_a_streams_total_and_its_halt_have_none():
    plan = compiler.plan_of(suite(TOP), [], {}, None)
    first, second = (Totals.of(plan, policy.decide(plan, found(number, 1))) for number in (7654321, 7654322))
    report = (first + second).report
    assert report.rules[0].message.endswith("the maximum is 7,654,322")
    assert not shows(f"{Halted(report)} {report.to_dict(records=False)}", 7654322)
    assert Report.from_dict(report.to_dict()) == report


def test_an_incident_is_found_and_only_an_editor_sees_its_numbers(site):  # noqa: F811
    for day, number in enumerate([4321] * 9 + [87654]):
        plan = compiler.plan_of(suite(TOP | {"max": 10**6}, name="pay"), [], {}, START + timedelta(day))
        runner = SimpleNamespace(measure=lambda job, number=number: found(number))
        origin = Origin(f"ours/{day}", plan.now, "ours", f"run{day}", "check", -1)
        checked = _pipeline.check(runner, CheckJob(plan, ResolvedLocation("path", "/pay"), {}), site.store, origin)
    report = checked.report
    (path := site.folder / "full.json").write_text(report.to_json())
    site.store.update(checked.entry, report_path=str(path))
    assert report.incidents() == ["top: The observed value is far from its usual one"]
    assert not any(shows(str(report.to_dict(records=False)), number) for number in (4321, 87654))

    series = {"suite": "pay", "dataset": plan.dataset}
    pages = {"/": {}, "/check": {"id": checked.entry}, "/suite": series, "/rule": series | {"rule": "top"}}
    pages |= {"/run": {"dag_id": "ours", "run_id": "run9"}, "/dag": {"dag_id": "ours"}}
    for site.role, expected in (("editor", {"/check", "/run", "/rule"}), ("viewer", set())):
        for number in (4321, 87654):
            assert {path for path, query in pages.items() if shows(site.text(path, **query), number)} == expected

    private = compiler.plan_of(suite(TOP | {"max": 10**6}, name="pay", private=["qty"]), [], {}, START + timedelta(10))
    _forgetting.private_values(site.store, private)
    site.role = "editor"
    assert not shows(site.text("/check", id=checked.entry), 87654), "an old full report does not bring it back"
