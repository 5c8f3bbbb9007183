"""What differs between the supported releases of Airflow and of its Spark provider."""

import inspect
import sys
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow import __version__
from airflow.sdk._shared.secrets_masker import redact

from airflow_dq._core.errors import SuiteError

_AIRFLOW = tuple(int(part) for part in __version__.split(".")[:2])

# Airflow 3.2 moved these into the Task SDK, and warns of the old places.
if TYPE_CHECKING or _AIRFLOW >= (3, 2):
    from airflow.sdk import BaseBranchOperator, conf
    from airflow.sdk.exceptions import (
        AirflowFailException,
        AirflowNotFoundException,
        AirflowSkipException,
        TaskDeferred,
    )
    from airflow.sdk.observability.stats import Stats
    from airflow.sdk.plugins_manager import AirflowPlugin
else:
    from airflow.configuration import conf
    from airflow.exceptions import AirflowFailException, AirflowNotFoundException, AirflowSkipException, TaskDeferred
    from airflow.plugins_manager import AirflowPlugin
    from airflow.providers.standard.operators.branch import BaseBranchOperator
    from airflow.stats import Stats

__all__ = [
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowPlugin",
    "AirflowSkipException",
    "BaseBranchOperator",
    "Stats",
    "TaskDeferred",
    "conf",
    "dags_defined_by",
    "get_connection",
    "redact",
    "response_timeout",
    "submit_arguments",
]


def get_connection(conn_id: str) -> Any:
    """From a task, and also from the API server or a shell. Raise `AirflowNotFoundException` if there is none."""
    from airflow.sdk import BaseHook

    try:
        return BaseHook.get_connection(conn_id)
    except (AirflowNotFoundException, ImportError):  # the second in 3.1.0, which assumes that it is in a task
        if hasattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS"):
            raise
    # Outside a task, the SDK may not look in Airflow's database.
    from airflow.models.connection import Connection

    return Connection.get_connection_from_secrets(conn_id)


def dags_defined_by(file: Path) -> list[Any]:
    if TYPE_CHECKING or _AIRFLOW >= (3, 2):
        from airflow.dag_processing.dagbag import DagBag
    else:
        from airflow.models.dagbag import DagBag

    sys.path.append(str(file.absolute().parent))  # as the folder of DAGs is
    bag = DagBag(dag_folder=file.resolve(strict=True))
    for error in bag.import_errors.values():
        raise ValueError(error.strip().splitlines()[-1])
    return list(bag.dags.values())


def response_timeout(wait: timedelta) -> dict[str, Any]:
    """The arguments that limit the wait for a person. The DAG's own `execution_timeout` must not cut it short."""
    from airflow.providers.standard.operators.hitl import HITLOperator

    if "response_timeout" in inspect.signature(HITLOperator.__init__).parameters:
        return {"response_timeout": wait, "execution_timeout": None}
    return {"execution_timeout": wait}


def submit_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for this release's `SparkSubmitOperator`. Raise `SuiteError` for an option that it lacks."""
    from airflow.providers.apache.spark import __version__ as release
    from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

    known = inspect.signature(SparkSubmitOperator.__init__).parameters
    if unknown := sorted(options.keys() - known.keys()):
        raise SuiteError(
            f"The Spark provider {release} has no option {unknown[0]}. Leave it out, or upgrade "
            "apache-airflow-providers-apache-spark."
        )
    # A cleared task must check again, and never adopt the job of an earlier try. The switch for that has had two
    # names, and releases that cannot adopt a job have neither.
    switch = next((name for name in ("durable", "reconnect_on_retry") if name in known), None)
    return {**options, switch: False} if switch else dict(options)
