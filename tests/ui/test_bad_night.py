"""From a halt to a decision in Chromium: a real Airflow with the FAB auth manager, PostgreSQL and a URL prefix."""

import hmac
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import pytest

from airflow_dq.history import History, _approvals, _waivers
from scripts import ui
from tests.helpers import POSITIVE, ids, write_rows
from tests.history.test_store import FILLED, record
from tests.servers import PASSWORD, eventually, free_port, require

pytestmark = pytest.mark.stack

# Every fifth row is bad, and all of those come from one till.
ROWS = [(n, n % 5, f"till_{n % 5}") for n in range(100)]
GOOD, BAD = [n for n in range(100) if n % 5], list(range(0, 100, 5))
DAGS = """
from airflow.sdk import DAG
from airflow_dq import quality_gate

# Airflow fails a task that resumes before its first process has ended, so no wait is shorter than that.
for name, approval in {"asks": "4h", "gives_up": "30s", "strict": None, "stopped": "4h"}.items():
    with DAG(name, is_paused_upon_creation=name == "stopped", params={"region": "eu"}):
        quality_gate("g", suite={"name": f"suite_{name}", "key": ["id"], "rules": [RULE]}, source="in.parquet",
                     target="../out/{{ run_id }}", quarantine="../bad/{{ run_id }}", mode="append", engine="sail",
                     approval=approval)
"""
# Through FAB's own security manager, because each of its commands takes seconds to start.
USERS = """
import sys
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

with get_application_builder() as builder:
    security = builder.sm
    security.sync_roles()
    one_dag = security.add_role("OneDag")
    own = [(action, "DAG:strict") for action in ("can_read", "can_edit")]
    shared = [("can_read", name) for name in ("Website", "Plugins", "DAG Runs", "Task Instances")]
    for action, resource in own + shared:
        security.add_permission_to_role(one_dag, security.create_permission(action, resource))
    for user, role in {"admin": "Admin", "viewer": "Viewer", "one_dag": "OneDag"}.items():
        assert security.add_user(user, user, user, f"{user}@example.com", security.find_role(role), sys.argv[1])
"""


class Night:
    def __init__(self, url, folder, browser, store):
        self.url, self.folder, self.browser, self.store, self.asked = url, folder, browser, store, []
        self.api = self.client("admin", "/api/v2/dags")

    def client(self, user, path):
        login = httpx.post(f"{self.url}/auth/token", json={"username": user, "password": PASSWORD}, timeout=60)
        headers = {"Authorization": f"Bearer {login.json()['access_token']}"}
        return httpx.Client(base_url=self.url + path, headers=headers, timeout=60)

    def start(self, dag, run):
        eventually(lambda: self.api.post(f"/{dag}/dagRuns", json={"dag_run_id": run, "logical_date": None}).is_success)

    def state(self, dag, run, task):
        return self.api.get(f"/{dag}/dagRuns/{run}/taskInstances/g.{task}").json()["state"]

    def ending(self, dag, run):
        def ended():
            time.sleep(1)
            return {self.api.get(f"/{dag}/dagRuns/{run}").json()["state"]} & {"success", "failed"}

        return eventually(ended, 300).pop()

    def wait_for_question(self, run):
        eventually(lambda: time.sleep(1) or self.state("asks", run, "approval") == "awaiting_input", 300)

    def sign_in(self, user, address):
        """A colleague follows a link, and meets the login first."""
        page = self.browser.new_page(viewport={"width": 1024, "height": 768})
        page.set_default_timeout(60_000)
        page.on("request", lambda request: "/dq/" in request.frame.url and self.asked.append(request.url))
        assert page.goto(self.url + address).status == 401
        page.get_by_role("link", name="Sign in").click()
        page.fill("[name=username]", user)
        page.fill("[name=password]", PASSWORD)
        with page.expect_navigation(url=lambda url: "/auth/" not in url):
            page.click("[type=submit]")
        return page

    def tab(self, page, dag, run):
        page.goto(f"{self.url}/dags/{dag}/runs/{run}/plugin/data-quality-run")
        return page.frame_locator("iframe")


@pytest.fixture(scope="module")
def night(tmp_path_factory, postgres):
    import psycopg
    from playwright.sync_api import expect, sync_playwright

    chromium, folder = (
        require(shutil.which("chromium"), "Chromium (apt install chromium)"),
        tmp_path_factory.mktemp("n"),
    )
    server, port = f"postgresql://dq:{PASSWORD}@127.0.0.1:{postgres}", free_port()
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute("CREATE DATABASE night")
    dags = write_rows(folder / "dags/in.parquet", ROWS).parent
    (dags / "gates.py").write_text(f"RULE = {POSITIVE | {'action': 'drop', 'halt_above': 0.1}}\n{DAGS}")
    settings = {
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}/team/airflow",
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "AIRFLOW__API__SECRET_KEY": PASSWORD,
        "AIRFLOW__FAB__AUTH_RATE_LIMITED": "False",
        "AIRFLOW_CONN_PAST": f"{server}/night".replace("postgresql", "postgres", 1),
        "AIRFLOW__DQ__HISTORY_CONN_ID": "past",
    }
    expect.set_options(timeout=120_000)
    with ExitStack() as running:
        url = running.enter_context(ui.airflow(folder, dags, port, PASSWORD, settings))
        env = os.environ | settings | {"AIRFLOW_HOME": str(folder)}
        subprocess.run([sys.executable, "-c", USERS, PASSWORD], env=env, check=True)
        browser = running.enter_context(sync_playwright()).chromium.launch(executable_path=chromium)
        night = Night(url, folder, browser, History(f"{server}/night")._store)
        for dag, run in (("asks", "approved"), ("strict", "before"), ("asks", "rejected"), ("gives_up", "silent")):
            night.start(dag, run)
        yield night
    assert [address for address in night.asked if not address.startswith(f"http://127.0.0.1:{port}/team/")] == []


@pytest.fixture(scope="module")
def admin(night):
    return night.sign_in("admin", "/dq/")


def test_a_viewer_sees_no_row_value_and_can_change_nothing(night, admin):
    from playwright.sync_api import expect

    night.wait_for_question("approved")
    address = "/dq/run?dag_id=asks&run_id=approved"
    admin.goto(night.url + address)
    forms = admin.evaluate("[...document.forms].map(form => [form.action, [...new FormData(form)]])")
    page = night.sign_in("viewer", address)
    page.goto(night.url + address)
    expect(page.locator("h1")).to_contain_text("Halted")
    assert ("till_" in admin.content(), "till_" in page.content(), page.locator("form").count()) == (True, False, 0)
    assert len(forms) == 2
    # The token that the viewer's forms would have, so that it is the permission which refuses them.
    token = hmac.new(PASSWORD.encode(), b"airflow-dq form of 2", "sha256").hexdigest()
    for action, fields in forms:
        form = dict(fields) | {"choice": "approve", "reason": "r", "token": token}
        for who, cause in ((page, "needs the permission to edit"), (admin, "did not come from this page")):
            answer = who.request.post(action, form=form)
            assert (answer.status, cause in answer.text()) == (403, True)
    assert (night.state("asks", "approved", "approval"), _waivers.matching(night.store)) == ("awaiting_input", [])
    assert "till_" not in json.dumps(night.api.get("/asks/dagRuns/approved/hitlDetails").json())


def test_a_user_of_one_dag_sees_no_other(night):
    assert night.ending("strict", "before") == "failed"
    night.wait_for_question("approved")
    (other,) = night.store.entries(last=1, dag_id="asks", run_id="approved")
    record(History(night.store.url), 0, name="suite_outside_airflow", rule=FILLED | {"action": "halt", "coverage": 1})
    (outside,) = night.store.entries(last=1, suite="suite_outside_airflow")
    assert "Waive filled" in night.client("admin", "/dq").get(f"/check?id={outside.id}").text
    assert "Waive filled" not in night.client("viewer", "/dq").get(f"/check?id={outside.id}").raise_for_status().text
    pages = night.client("one_dag", "/dq")
    for path in ("/", "/scorecard?days=366"):
        assert set(re.findall(r"suite_\w+", pages.get(path).text)) == {"suite_strict"}
    assert "till_0" in pages.get("/run?dag_id=strict&run_id=before").text
    series = "suite=suite_asks&dataset=suite_asks"
    for path in ("dag?dag_id=asks", "run?dag_id=asks&run_id=approved", f"check?id={other.id}", f"suite?{series}"):
        assert pages.get(f"/{path}").status_code == 403
    assert pages.get(f"/rule?{series}&rule=positive").status_code == 403


def test_from_a_halt_to_its_rows_and_an_approval(night, admin):
    from playwright.sync_api import expect

    night.wait_for_question("approved")
    view = night.tab(admin, "asks", "approved")
    expect(view.locator(".verdict")).to_contain_text("100% of them have day = till_0, which is 20% of the rows")
    expect(view.locator(".verdict")).to_contain_text("Nothing was published")
    assert {int(text) for text in view.locator(".sheet td:first-child").all_inner_texts()} < set(BAD)
    expect(view.locator(".sheet td.bad")).to_have_text(["0"] * 10)
    assert view.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")
    assert ids(night.folder / "out/approved") == []
    view.get_by_label("Reason").first.fill("The till is being repaired")
    form = dict(view.locator("form").first.evaluate("form => [...new FormData(form)]")) | {"choice": "approve"}
    view.get_by_role("button", name="Approve").dblclick()
    expect(view.locator(".verdict")).to_contain_text("80 rows published, and 20 quarantined")
    expect(view.locator(".verdict")).to_contain_text("Approved by admin")
    assert (ids(night.folder / "out/approved"), ids(night.folder / "bad/approved")) == (GOOD, BAD)
    assert night.ending("asks", "approved") == "success"
    expect(view.locator(".verdict")).to_contain_text("positive halted: qty is 0 or less")
    again = [admin.request.post(f"{night.url}/dq/answer", form=form | {"choice": one}) for one in ("approve", "reject")]
    assert [answer.status for answer in again] == [200, 409]
    logs = night.client("admin", "/api/v2").get("/eventLogs", params={"event": "update_hitl_detail"}).json()
    assert [(log["owner"], log["run_id"]) for log in logs["event_logs"]] == [("admin", "approved")]


def test_a_tab_follows_its_run_and_a_stopped_run_no_longer_waits(night, admin):
    from playwright.sync_api import expect

    def waiting():
        return "waits for approval" in night.client("admin", "/dq").get("/dag?dag_id=stopped").text

    night.start("stopped", "r")
    view = night.tab(admin, "stopped", "r")
    expect(view.locator("main")).to_contain_text("No check of this run has ended yet")
    night.api.patch("/stopped", json={"is_paused": False}).raise_for_status()
    expect(view.locator("main")).to_contain_text("The gate waits for an answer")
    assert waiting()
    night.api.patch("/stopped/dagRuns/r", json={"state": "failed"}).raise_for_status()
    expect(view.locator("main")).to_contain_text("It no longer waits")
    assert not waiting()
    night.api.delete("/stopped/dagRuns/r").raise_for_status()
    assert not waiting()


def test_a_rejection_in_airflows_own_form_and_silence_halt(night, admin):
    from playwright.sync_api import expect

    night.wait_for_question("rejected")
    admin.goto(f"{night.url}/dags/asks/runs/rejected/tasks/g.approval/required_actions")
    expect(admin.get_by_text("qty is 0 or less in 20 of 100 rows")).to_be_visible()
    admin.get_by_role("button", name="Reject").click()
    for dag, run in (("asks", "rejected"), ("gives_up", "silent")):
        assert (night.ending(dag, run), night.state(dag, run, "halt")) == ("failed", "failed")
        assert not (night.folder / "out" / run).exists()
    expect(night.tab(admin, "asks", "rejected").locator(".verdict")).to_contain_text("Rejected by admin")
    assert [request.answer for request in _approvals.matching(night.store, dag_id="gives_up")] == ["unanswered"]


def test_a_waiver_lets_a_batch_through_until_it_expires(night, admin):
    from playwright.sync_api import expect

    def waive(until):
        view.get_by_text("Waive positive").click()
        view.get_by_label("Until").fill(until)
        view.get_by_label("Reason").fill("A known fault")
        with admin.expect_event("framenavigated"):
            view.get_by_role("button", name="Waive").click()

    assert night.ending("strict", "before") == "failed"
    view = night.tab(admin, "strict", "before")
    waive("1h")
    expect(view.get_by_text("is waived until")).to_be_visible()
    night.start("strict", "waived")
    assert (night.ending("strict", "waived"), ids(night.folder / "out/waived")) == ("success", GOOD)
    view.get_by_role("link", name="positive").first.click()
    waive("3s")
    eventually(lambda: not any(waiver.is_in_force for waiver in _waivers.matching(night.store)))
    view.get_by_role("link", name="Overview").click()
    expect(view.locator("h2")).to_have_text(["Needs attention", "Tables"])
    night.start("strict", "expired")
    assert (night.ending("strict", "expired"), ids(night.folder / "out/expired")) == ("failed", [])


def test_each_view_has_an_address_and_links_leave_the_frame(night, admin):
    from playwright.sync_api import expect

    assert night.ending("strict", "before") == "failed"
    view = night.tab(admin, "strict", "before")
    view.get_by_role("link", name="positive").first.click()
    admin.wait_for_url("**#rule?*")
    admin.reload()
    expect(view.locator("h1")).to_have_text("positive")
    view.locator(".hover").first.hover()
    expect(view.locator(".tip").first).to_contain_text("20 of 100 rows", use_inner_text=True)
    view.locator(".hover").first.click()
    view.get_by_role("link", name="g.check").click()
    admin.wait_for_url(f"{night.url}/dags/strict/runs/before/tasks/g.check")
    admin.goto(f"{night.url}/plugin/data-quality")
    view.get_by_role("link", name="Scorecard").click()
    expect(view.locator("h1")).to_have_text("Scorecard")
    admin.get_by_role("link", name="Data quality").click()
    expect(view.locator("h1")).to_have_text("Data quality")


def test_every_page_fits_a_phone(night, admin):
    assert night.ending("strict", "before") == "failed"
    admin.set_viewport_size({"width": 390, "height": 800})
    series = "suite=suite_strict&dataset=suite_strict"
    for view in ("", "scorecard", "run?dag_id=strict&run_id=before", f"suite?{series}", f"rule?{series}&rule=positive"):
        assert admin.goto(f"{night.url}/dq/{view}").status == 200
        assert admin.evaluate("document.documentElement.scrollWidth") <= 390, view
    admin.locator(".hover").first.hover()
    tip = admin.locator(".tip").first.bounding_box()
    assert 0 <= tip["x"] < tip["x"] + tip["width"] <= 390
