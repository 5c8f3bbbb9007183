"""Finds the Airflow task around the user's code, if there is one, and the history that applies there."""

import sys
from typing import TYPE_CHECKING

from airflow_dq._core.errors import SuiteError
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq._airflow.inline_task import InlineTask
    from airflow_dq.history import History
    from airflow_dq.history._store import HistoryStore


def current_task() -> "InlineTask | None":
    if "airflow.sdk" not in sys.modules:
        return None
    from airflow_dq._airflow.inline_task import InlineTask

    return InlineTask.current()


def history_store(history: "History | bool | None", suite: Suite) -> "HistoryStore | None":
    """`True` asks for Airflow's."""
    if history is None or history is False:
        return None
    if history is not True:
        from airflow_dq.history._history import store_of

        return store_of(history)
    if (task := current_task()) is None:
        raise SuiteError(
            "history=True means Airflow's history, but this code does not run in an Airflow task. "
            'Pass History("history.db"), with a path or URL.'
        )
    from airflow_dq._airflow import monitoring, workers

    workers.require_history_for(task.context["task"], suite)
    return monitoring.configured()
