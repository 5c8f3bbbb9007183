"""Which history Airflow's checks go to, and how a task names its entry."""

import logging
import os
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from airflow_dq._airflow import lifetimes
from airflow_dq._airflow.hooks import state_of
from airflow_dq._compat import conf
from airflow_dq._launch import connections
from airflow_dq.history._database import HistoryError
from airflow_dq.history._entries import Origin
from airflow_dq.history._store import HistoryStore

_MOST_MAPPED = 1_024  # Airflow's own default limit


def configured() -> HistoryStore:
    conn_id = conf.get("dq", "history_conn_id", fallback="")
    if not conn_id:
        return HistoryStore(os.path.join(os.environ.get("AIRFLOW_HOME", "~/airflow"), "dq", "history.db"))
    found = connections.get(conn_id)
    if found.conn_type == "sqlite":
        return HistoryStore(found.host or "")
    if found.conn_type != "postgres":
        raise HistoryError(f"[dq] history_conn_id '{conn_id}' is of type {found.conn_type}, not postgres or sqlite.")
    (user, password, port), options = connections.login_of(found), connections.client_options(found)
    return HistoryStore(sa.engine.URL.create("postgresql", user, password, found.host, port, found.schema, options))


def retention_days() -> int | None:
    """None keeps everything."""
    return lifetimes.days_in("history_retention_days") or None


def entry_of(document: dict[str, Any]) -> int | None:
    """The entry that a check's XCom names. In another worker's history, or a new one, that id is another check's."""
    number = document.get("history_entry")
    if not number:
        return None
    # No two checks have the same report.
    if any(entry.report_path == document.get("report_path") for entry in configured().entries(last=1, id=number)):
        return int(number)
    logging.getLogger("airflow.task").warning(
        "This task's history lacks the check's entry, so it does not record what becomes of the check. "
        "With several workers, set [dq] history_conn_id."
    )
    return None


def forget_moved_checks(store: HistoryStore, entry: int, ti: Any) -> None:
    """When a rerun maps over a shorter list, a source moves to a lower index. Its old entry would count twice."""
    if ti.map_index is None or ti.map_index < 0 or not (own := store.entry(entry, reports=False)):
        return
    same = {name: getattr(own, name) for name in ("suite", "dataset", "dag_id", "task_id", "at", "source")}
    date = "/" + own.key.rpartition("/")[2]  # with `now`, the checks of several runs may share `at`
    alike = [other for other in store.entries(last=_MOST_MAPPED, **same) if other.key.endswith(date)]
    for other in sorted(alike, key=lambda one: -(one.map_index or 0)):
        if other.id == entry or state_of(ti.task_id, ti, other.map_index) not in (None, "removed"):
            return
        store.forget(other.id)


def origin(context: Any, key: str, now: datetime | None, batch: str | None) -> Origin:
    """A run keeps its date when it is cleared, or backfilled, long afterwards."""
    ti, run = context["ti"], context["dag_run"]
    at = now or run.logical_date or run.run_after
    return Origin(key, at, ti.dag_id, ti.run_id, ti.task_id, ti.map_index, batch)
