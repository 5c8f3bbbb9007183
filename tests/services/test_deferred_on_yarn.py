"""Deferred gates on the YARN mini cluster, in a real Airflow with one worker slot."""

import os
import subprocess
import sys

import httpx
import psutil
import pytest

from scripts import ui
from tests.helpers import POSITIVE
from tests.servers import PASSWORD, eventually, free_port
from tests.stack.test_yarn import yarn  # noqa: F401

pytestmark = pytest.mark.services

DAGS = """
from datetime import timedelta
from airflow.sdk import DAG
from airflow_dq import quality_gate

with DAG("load", is_paused_upon_creation=False):
    for name, limit in {"killed": 3600, "late": 60, "patient": 3600}.items():
        quality_gate(name, suite=SUITE, source={"query": "SELECT 0 AS qty"}, deferrable=True, status_poll_interval=1,
                     execution_timeout=timedelta(seconds=limit), priority_weight=limit, **{**OPTIONS, "name": name})
"""


def restart_triggerer():
    children = psutil.Process().children()
    (old,) = (child for child in children if "triggerer" in " ".join(child.cmdline()))
    env = {name: value for name, value in old.environ().items() if name}
    old.terminate()
    eventually(lambda: old.status() == "zombie")
    command = [sys.executable, "-m", "airflow", "triggerer", "--skip-serve-logs"]
    return subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def test_three_are_in_flight_and_only_a_kill_or_a_timeout_ends_one(hadoop, yarn, tmp_path):  # noqa: F811
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nuntil [ -e {tmp_path}/go ]; do sleep 0.2; done\nexec python3 "$@"')
    python.chmod(0o755)
    options = {**yarn, "conf": {"spark.pyspark.python": str(python), "spark.yarn.am.waitTime": "1h"}}
    suite = {"name": "s", "rules": [POSITIVE | {"action": "warn"}]}
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/load.py").write_text(f"SUITE = {suite}\nOPTIONS = {options}\n{DAGS}")
    settings = {"AIRFLOW__CORE__PARALLELISM": "1", "AIRFLOW_CONN_YARN": os.environ["AIRFLOW_CONN_YARN"]}
    settings["AIRFLOW__SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL"] = "2"

    def applications(name):
        return [application["state"] for application in hadoop.applications(name)]

    with ui.airflow(tmp_path, tmp_path / "dags", free_port(), PASSWORD, settings) as url:
        token = httpx.post(f"{url}/auth/token", json={"username": "admin", "password": PASSWORD}, timeout=60).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        api = httpx.Client(base_url=f"{url}/api/v2/dags/load/dagRuns", headers=headers, timeout=60)

        def state(task):
            return api.get(f"/one/taskInstances/{task}").json()["state"]

        start = {"dag_run_id": "one", "logical_date": None}
        eventually(lambda: api.post(str(api.base_url).rstrip("/"), json=start).is_success)
        names = ("killed", "late", "patient")
        eventually(lambda: [state(f"{name}.check") for name in names] == ["deferred"] * 3, 300)
        assert [applications(name) for name in names] == [["ACCEPTED"]] * 3

        api.patch("/one/taskInstances/killed.check", json={"new_state": "failed"}).raise_for_status()
        assert eventually(lambda: applications("killed") == ["KILLED"])
        triggerer = restart_triggerer()
        try:
            assert eventually(lambda: (state("late.check"), applications("late")) == ("failed", ["KILLED"]))
            assert (state("patient.check"), applications("patient")) == ("deferred", ["ACCEPTED"])
            (tmp_path / "go").touch()
            assert eventually(lambda: state("patient.warn") == "success", 240)
        finally:
            ui._end(triggerer)
    assert hadoop.files.ls(f"/scratch/{yarn['name']}/jobs") == []
    assert "cannot follow" not in "".join(log.read_text() for log in tmp_path.glob("logs/dag_id=*/**/*.log"))
