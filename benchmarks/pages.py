"""Times the queries and rendering of each page, with 100 suites of 20 rules and a year of daily runs."""

import os
import tempfile
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import sqlalchemy as sa

from airflow_dq import Suite
from airflow_dq._core.report import Report, RuleResult
from airflow_dq._suite import compiler
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import CHECKS
from airflow_dq.history._store import HistoryStore

SERIES = "suite=s7&dataset=first&last=365"
PAGES = {
    "overview": "/",
    "scorecard": "/scorecard",
    "a suite's year": f"/suite?{SERIES}",
    "a rule's year": f"/rule?{SERIES}&rule=not_null_c7",
    "a run": "/run?dag_id=d7&run_id=7",
}


def fill(history: HistoryStore) -> None:
    rules = [{"kind": "not_null", "column": f"c{n}", "action": "warn"} for n in range(20)]
    plan = compiler.plan_of(Suite.model_validate({"name": "first", "rules": rules}), [], {}, None)
    results = [RuleResult(rule.name, rule.kind, "warn", 1000, 1, False, "warn", "x" * 60) for rule in plan.rules]
    report = Report("first", 1000, 0, "warn", results, "", "")
    history.record(plan, report, Origin("first", plan.now, "first"))
    with history.transaction() as connection:
        row = {**connection.execute(sa.select(CHECKS)).mappings().one(), "id": None}
        for day in range(365):
            at = datetime.now(UTC) - timedelta(364 - day)
            when = {"key": str(day), "run_id": str(day), "at": at, "ran_at": at}
            connection.execute(
                CHECKS.insert(), [row | when | {"suite": f"s{n}", "dag_id": f"d{n}"} for n in range(100)]
            )


def main(home: str) -> None:
    os.environ["AIRFLOW_HOME"] = home
    from fastapi.testclient import TestClient

    from airflow_dq._ui import access, routes

    class Admin(access.Visitor):
        def _ask(self, *_: object) -> bool:
            return True

    fill(HistoryStore(f"{home}/dq/history.db"))
    routes.app.dependency_overrides[access.Visitor] = lambda: Admin(SimpleNamespace(get_id=lambda: "admin"))
    client = TestClient(routes.app)
    for name, address in PAGES.items():
        client.get(address).raise_for_status()  # the first request compiles the templates
        started = time.perf_counter()
        client.get(address)
        print(f"{name:<16}{time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
