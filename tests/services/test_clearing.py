"""Clearing the tasks of a gate with `submit`, in a real Airflow."""

import sys

import httpx
import pytest

from scripts import ui
from tests.helpers import POSITIVE, ids, write_rows
from tests.servers import PASSWORD, eventually, free_port

pytestmark = pytest.mark.services

DAGS = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow_dq import quality_gate

def submit(job):
    command = f"{PYTHON} {job.script} {' '.join(job.arguments)}"
    return BashOperator(task_id=job.task_id, bash_command=command, env={"SPARK_REMOTE": URL})

with DAG("load", is_paused_upon_creation=False):
    quality_gate("g", suite=SUITE, source="in.parquet", target="../out", mode="append", submit=submit)
"""


def test_a_check_that_is_cleared_after_its_job_judges_todays_rows(sail, tmp_path):
    source = write_rows(tmp_path / "dags/in.parquet", [(1, 5, "mon")])
    names = {"SUITE": {"name": "s", "rules": [POSITIVE | {"action": "halt"}]}, "PYTHON": sys.executable}
    names["URL"] = f"sc://{sail.client._builder.endpoint}"
    (source.parent / "load.py").write_text("".join(f"{name} = {value!r}\n" for name, value in names.items()) + DAGS)
    with ui.airflow(tmp_path, source.parent, free_port(), PASSWORD, {}) as url:
        token = httpx.post(f"{url}/auth/token", json={"username": "admin", "password": PASSWORD}, timeout=60).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        api = httpx.Client(base_url=f"{url}/api/v2/dags/load", headers=headers, timeout=60)

        def ending():
            return eventually(lambda: {api.get("/dagRuns/one").json()["state"]} & {"success", "failed"}, 240).pop()

        def clear(task, **more):
            asked = {"dag_run_id": "one", "task_ids": [task], "dry_run": False, "only_failed": False, **more}
            api.post("/clearTaskInstances", json=asked).raise_for_status()
            return ending()

        eventually(lambda: api.post("/dagRuns", json={"dag_run_id": "one", "logical_date": None}).is_success)
        assert (ending(), clear("g.check_job")) == ("success", "success")
        write_rows(source, [(2, 0, "mon")])
        assert clear("g.check", include_downstream=True) == "failed"
        assert api.get("/dagRuns/one/taskInstances/g.halt").json()["state"] == "failed"
        shown = api.get("/dagRuns/one/taskInstances/g.check_job").json()["rendered_fields"]["bash_command"]
    assert shown.endswith("--dq-key ***")
    assert (ids(tmp_path / "out"), list((tmp_path / "dq/jobs").iterdir())) == ([1], [])
