"""The "Data quality" pages, and the hourly cleaning. Every Airflow process imports this, so the pages load late."""

from typing import Any

from airflow_dq._airflow import addresses, housekeeping
from airflow_dq._compat import AirflowPlugin

_BASE = addresses.base_path() + addresses.PREFIX


async def _pages(scope: Any, receive: Any, send: Any) -> None:
    from airflow_dq._ui.routes import app

    await app(scope, receive, send)


def _view(destination: str, route: str, path: str) -> dict[str, Any]:
    return {"name": "Data quality", "destination": destination, "url_route": route, "href": f"{_BASE}{path}"}


class DataQualityPlugin(AirflowPlugin):
    name = "airflow_dq"
    listeners = [housekeeping]
    fastapi_apps = [{"app": _pages, "url_prefix": addresses.PREFIX, "name": "Data quality"}]
    external_views = [
        _view("nav", "data-quality", "/") | {"nav_top_level": True},
        _view("dag", "data-quality-dag", "/dag?dag_id={DAG_ID}"),
        _view("dag_run", addresses.RUN_TAB, "/run?dag_id={DAG_ID}&run_id={RUN_ID}"),
    ]
