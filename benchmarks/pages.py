"""Times each page, with 1,000 suites of 20 rules and a year of daily checks: python -m benchmarks.pages [URL].

URL is an empty PostgreSQL database. Without it the history is in SQLite, and has 100 suites.
"""

import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import sqlalchemy as sa

from airflow_dq import Suite
from airflow_dq._core.jobs import Destination, Published, ResolvedLocation
from airflow_dq._core.report import Report, RuleResult
from airflow_dq._suite import compiler
from airflow_dq.history import _events
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import CHECKS, EVENTS
from airflow_dq.history._store import HistoryStore

SERIES = "suite=s7&dataset=first&last=365"
PAGES = {
    "overview": "/",
    "a search": "/?q=s7&sort=-load",
    "a DAG's tab": "/dag?dag_id=d7",
    "scorecard": "/scorecard",
    "a suite's year": f"/suite?{SERIES}",
    "a rule's year": f"/rule?{SERIES}&rule=not_null_c7",
    "a run": "/run?dag_id=d7&run_id=7",
}
ROUNDS = 5


def fill(history: HistoryStore, suites: int) -> None:
    """Each suite has a DAG of its own. Of 100 checks, one halts and the others publish."""
    rules = [{"kind": "not_null", "column": f"c{n}", "action": "warn"} for n in range(20)]
    plan = compiler.plan_of(Suite.model_validate({"name": "first", "rules": rules}), [], {}, None)
    results = [RuleResult(r.name, r.kind, "warn", 1000, 1, False, "warn", "x" * 60, owner="team") for r in plan.rules]
    entry = history.record(plan, Report("first", 1000, 0, "warn", results, "", ""), Origin("first", plan.now, "first"))
    to = Destination(ResolvedLocation("path", "/silver/first"), "append", "b")
    _events.published(history, history.entry(entry), to, Published(1000, 0, True), "publish")
    names = sa.union_all(*(sa.select(sa.literal(n).label("n")) for n in range(100))).subquery()
    for day in range(365):
        at = datetime.now(UTC) - timedelta(364 - day)
        with history.transaction() as connection:
            for hundreds in range(suites // 100):
                number = sa.cast(names.c.n + 100 * hundreds, sa.Text)
                own = {"suite": "s" + number, "dag_id": "d" + number, "key": str(day), "run_id": str(day), "at": at}
                verdict = sa.case((names.c.n == day % 100, "halt"), else_="warn")
                connection.execute(copies(CHECKS, names, own | {"ran_at": at, "verdict": verdict}))
                connection.execute(copies(EVENTS, names, own | {"checked_for": at}))


def copies(table: sa.Table, names: sa.Subquery, own: dict[str, object]) -> sa.Insert:
    columns = [column for column in table.c if column.name != "id"]
    values = (sa.type_coerce(own.get(column.name, column), column.type) for column in columns)
    rows = sa.select(*values).select_from(table).join(names, sa.true()).where(table.c.suite == "first")
    return table.insert().from_select(columns, rows)


def main(home: str, url: str | None) -> None:
    os.environ |= {"AIRFLOW_HOME": home, "AIRFLOW__LOGGING__LOGGING_LEVEL": "WARNING"}
    if url:
        os.environ |= {"AIRFLOW_CONN_PAST": url, "AIRFLOW__DQ__HISTORY_CONN_ID": "past"}
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
    from airflow.api_fastapi.app import init_auth_manager
    from airflow.api_fastapi.core_api.security import get_user
    from fastapi.testclient import TestClient

    from airflow_dq._airflow import monitoring
    from airflow_dq._ui import routes

    history = monitoring.configured()
    if not history.dag_ids():  # it takes two minutes, so a second run uses the same
        fill(history, 1000 if url else 100)
    init_auth_manager()
    admin = SimpleNamespace(get_id=lambda: "admin", get_role=lambda: "admin", role="admin", teams=[])
    routes.app.dependency_overrides[get_user] = lambda: admin
    client = TestClient(routes.app)
    for name, address in PAGES.items():
        client.get(address).raise_for_status()  # the first request compiles the templates
        started = time.perf_counter()
        for _ in range(ROUNDS):
            client.get(address)
        print(f"{name:<16}{(time.perf_counter() - started) / ROUNDS:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder, next(iter(sys.argv[1:]), None))
