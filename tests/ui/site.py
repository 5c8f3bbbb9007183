"""The pages, without a server. Airflow's default auth manager has no rights by DAG, so these are stated here."""

import html
import re
from datetime import timedelta
from types import SimpleNamespace

import pytest

from airflow_dq import _pipeline
from airflow_dq._core.jobs import CheckJob, ResolvedLocation
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._core.profile import LEVELS, BatchProfile, ColumnProfile
from airflow_dq._core.report import Record, Segment
from airflow_dq._suite import compiler
from airflow_dq.history._entries import Origin
from tests.helpers import suite
from tests.history.test_store import START

MARKUP = "<img src=x onerror=alert('x')>"
SECRET = f"Row-Value{MARKUP}"
RULES = [
    {"kind": "not_null", "name": MARKUP, "column": "v", "action": "drop", "halt_above": 0.25, "owner": MARKUP},
    {"kind": "not_null", "name": "other", "column": "w", "action": "drop", "description": MARKUP},
]
RIGHTS = {"editor": {"GET", "PUT"}, "viewer": {"GET"}}


class Site:
    """Its visitor has rights on the DAG `ours`, and on `other_dags`."""

    def __init__(self, client, store, folder):
        self.client, self.store, self.folder, self.role = client, store, folder, "editor"
        self.other_dags = []

    def check(self, day=0, bad=1, dag_id="ours", name="shared", median=5.0):
        """Through the pipeline, with numbers in place of Spark."""
        plan = compiler.plan_of(suite(*RULES, name=name, dataset=MARKUP, watch="all"), [], {}, START + timedelta(day))
        records, segments = [Record(SECRET, {"id": SECRET}, {"v": None})], [Segment("shop", SECRET, 9, 9, SECRET)]
        rules = {MARKUP: RuleMeasurement(100, bad, records, segments=segments), "other": RuleMeasurement(100, 2)}
        column = ColumnProfile({"null": 0, "number": 100}, 41, [median] * len(LEVELS), values={SECRET: 60})
        measured = Measurements(100, 2, rules, profile=BatchProfile(100, {MARKUP: "int"}, {MARKUP: column}))
        origin = Origin(f"{dag_id}/{day}", plan.now, dag_id, MARKUP, "check", -1, f"{MARKUP}{day}")
        job = CheckJob(plan, ResolvedLocation("path", MARKUP), {})
        checked = _pipeline.check(SimpleNamespace(measure=lambda job: measured), job, self.store, origin)
        (report := self.folder / f"{checked.entry}.json").write_text(checked.report.to_json())
        self.store.update(checked.entry, report_path=str(report))
        return checked.entry

    def get(self, path, **query):
        page = self.client.get(path, params=query)
        assert page.headers["content-type"].startswith("text/html")
        assert "<img" not in page.text
        return page

    def text(self, path, **query):
        page = self.get(path, **query)
        assert page.status_code == 200
        body = re.sub(r"<(style|script)>.*?</\1>", "", page.text, flags=re.S)
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())

    def post(self, path, headers=None, **form):
        from airflow_dq._ui.access import Visitor

        form.setdefault("token", Visitor(self.user).token)
        return self.client.post(path, data=form, headers=headers, follow_redirects=False)

    def audit_log(self):
        from airflow.models.log import Log
        from airflow.utils.session import create_session

        with create_session() as session:
            return [tuple(row) for row in session.query(Log.event, Log.owner).order_by(Log.id)]

    @property
    def user(self):
        return SimpleNamespace(get_id=lambda: self.role, get_name=lambda: self.role)


@pytest.fixture
def site(airflow, monkeypatch, tmp_path):
    from airflow.api_fastapi.app import init_auth_manager
    from airflow.api_fastapi.core_api.security import get_user
    from fastapi.testclient import TestClient

    from airflow_dq._ui.routes import app

    def is_authorized(self, *, method, details=None, **_):
        return details.id in ("ours", *site.other_dags) and method in RIGHTS[site.role]

    site = Site(TestClient(app), airflow.history._store, tmp_path)
    monkeypatch.setattr(type(init_auth_manager()), "is_authorized_dag", is_authorized)
    monkeypatch.setitem(app.dependency_overrides, get_user, lambda: site.user)
    return site
