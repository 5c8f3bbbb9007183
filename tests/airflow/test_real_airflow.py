"""API server, scheduler, DAG processor and triggerer, with the history in PostgreSQL, seen through Chromium."""

import json
import shutil
import socket

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from airflow_dq.history import History
from scripts import ui
from tests.helpers import POSITIVE, write_rows
from tests.history.test_store import usual
from tests.servers import PASSWORD, eventually, free_port, require

pytestmark = pytest.mark.stack

DAGS = """
from airflow.sdk import DAG
from airflow_dq import quality_gate
from airflow_dq.sensors import SuitePassedSensor

def suite(name, action):
    return {"name": name, "rules": [RULE | {"action": action}]}

with DAG("load", is_paused_upon_creation=False):
    orders = quality_gate("orders", suite=suite("orders", "drop"), source="in.parquet", target="../out",
                          mode="append", quarantine="../bad", engine="sail")
    orders >> quality_gate("strict", suite=suite("strict", "halt"), source="in.parquet", engine="sail")

with DAG("report", is_paused_upon_creation=False):
    SuitePassedSensor(task_id="wait", suite="orders", verdicts=["drop"], since="2020-01-01", poke_interval=1)
"""


def test_a_gate_the_deferred_sensor_and_the_pages(tmp_path, postgres, psql):
    chromium = require(shutil.which("chromium"), "Chromium (apt install chromium)")
    database = f"postgres://dq:{PASSWORD}@127.0.0.1:{postgres}/postgres"
    usual(History(database)._store.url)
    dags = write_rows(tmp_path / "dags/in.parquet", [(1, 5, "mon"), (2, 0, "mon")]).parent
    (dags / "both.py").write_text(f"RULE = {POSITIVE}\n{DAGS}")
    with socket.socket(type=socket.SOCK_DGRAM) as statsd:
        statsd.bind(("127.0.0.1", 0))
        settings = {
            "AIRFLOW_CONN_PAST": database,
            "AIRFLOW__DQ__HISTORY_CONN_ID": "past",
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(statsd.getsockname()[1]),
            "AIRFLOW__METRICS__METRICS_ALLOW_LIST": "^dq[.]",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps({"type": "file", "log_file_path": f"{tmp_path}/lineage"}),
        }
        with ui.airflow(tmp_path, dags, free_port(), PASSWORD, settings) as url:
            link = run_both_dags(url)
            for path in (
                "/",
                "/dag?dag_id=load",
                "/run?dag_id=load&run_id=one",
                "/check?id=1",
                "/suite?suite=a&dataset=a",
            ):
                assert httpx.get(f"{url}/dq{path}").status_code == 401
            look_at_the_pages(chromium, url, link, tmp_path)
        statsd.settimeout(1)
        metrics = {statsd.recv(999).decode() for _ in range(10)}
    assert {"airflow.dq.violations.orders.positive:1|g", "airflow.dq.verdict.strict.halt:1|c"} <= metrics
    events = [json.loads(file.read_text()) for file in tmp_path.glob("lineage*")]
    (halted,) = (e["inputs"][0] for e in events if e["job"]["name"] == "load.strict.check" and e["inputs"])
    (assertion,) = halted["facets"]["dataQualityAssertions"]["assertions"]
    assert (assertion["name"], assertion["column"], assertion["success"]) == ("positive", "qty", False)
    assert halted["inputFacets"]["dataQualityMetrics"]["rowCount"] == 2


def run_both_dags(url):
    token = httpx.post(f"{url}/auth/token", json={"username": "admin", "password": PASSWORD}, timeout=60).json()
    headers = {"Authorization": f"Bearer {token['access_token']}"}
    with httpx.Client(base_url=f"{url}/api/v2/dags", headers=headers, timeout=60) as api:

        def start(dag):
            eventually(lambda: api.post(f"/{dag}/dagRuns", json={"dag_run_id": "one", "logical_date": None}).is_success)

        def ending(dag):
            return eventually(lambda: {api.get(f"/{dag}/dagRuns/one").json()["state"]} & {"success", "failed"}, 240)

        start("report")
        eventually(lambda: api.get("/report/dagRuns/one/taskInstances/wait").json()["state"] == "deferred")
        start("load")
        assert (ending("load"), ending("report")) == ({"failed"}, {"success"})
        assert api.get("/load/dagRuns/one/taskInstances/strict.halt").json()["state"] == "failed"
        return api.get("/load/dagRuns/one/taskInstances/orders.check/links").json()["extra_links"]["Data quality"]


def look_at_the_pages(chromium, url, link, folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(color_scheme="null")  # no emulation
        page.set_default_timeout(60_000)
        expect.set_options(timeout=30_000)
        asked = []
        page.on("request", lambda request: request.frame.parent_frame and asked.append(request.url))
        page.goto(url)
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", PASSWORD)
        page.click("[type=submit]")
        page.get_by_role("link", name="Data quality").click()
        view = page.frame_locator("iframe")
        expect(view.locator(".catalogue .badge")).to_have_text(["halted", "drop", "pass"])
        view.get_by_role("link", name="test", exact=True).click()
        expect(view.locator("figcaption")).to_contain_text("Rows")
        page.goto(f"{url}/dags/load/plugin/data-quality-dag")
        expect(view.locator(".catalogue .badge")).to_have_text(["halted", "drop"])
        page.evaluate("localStorage.setItem('theme', 'dark')")
        page.goto(link)
        expect(view.locator("dl").last).to_contain_text(str(folder / "bad"))
        expect(view.locator("body")).to_contain_text("qty is 0 or less in 1 of 2 rows")
        expect(view.locator("body")).to_have_css("background-color", "rgb(14, 21, 35)")
    assert asked
    assert [address for address in asked if not address.startswith(f"{url}/dq/")] == []
