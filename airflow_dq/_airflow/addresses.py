"""Where a run, a task and our pages are in Airflow's own pages."""

from urllib.parse import quote, urlsplit

from airflow_dq._compat import conf

PREFIX = "/dq"
RUN_TAB = "data-quality-run"


def base_url() -> str:
    """Empty if it is not set, so that an address starts at the root of whichever host serves it."""
    return str(conf.get("api", "base_url", fallback="") or "").rstrip("/")


def base_path() -> str:
    return urlsplit(base_url()).path


def of_run(dag_id: str, run_id: str) -> str:
    return f"/dags/{quote(dag_id)}/runs/{quote(run_id, safe='')}"


def of_task(dag_id: str, run_id: str, task_id: str, map_index: int | None) -> str:
    """It opens with the task's log."""
    mapped = "" if map_index in (None, -1) else f"/mapped/{map_index}"
    return f"{of_run(dag_id, run_id)}/tasks/{quote(task_id)}{mapped}"


def of_run_tab(dag_id: str, run_id: str) -> str:
    return f"{of_run(dag_id, run_id)}/plugin/{RUN_TAB}"
