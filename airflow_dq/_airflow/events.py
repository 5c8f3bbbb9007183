"""What a task tells of its check in the events of its outlets."""

from collections.abc import Mapping
from typing import Any

from airflow.sdk import Asset
from airflow.sdk.definitions.asset import AssetRef

from airflow_dq._airflow import reports
from airflow_dq._core.report import Report


def extras(report: Report) -> dict[str, Any]:
    """Only a publish has a batch."""
    return {
        "suite": report.suite,
        "verdict": report.verdict,
        "batch": None,
        "rows": report.rows,
        "rows_kept": report.rows - report.rows_dropped,
        "rows_dropped": report.rows_dropped,
        "anomaly_counts": reports.counts(report),
    }


def announce(task: Any, context: Any, told: Mapping[str, Any], outlets: list[Any] | None = None) -> None:
    """Extras that are set already, as by the user's own code, stay."""
    for outlet in outlets or task.outlets:
        if isinstance(outlet, Asset | AssetRef):
            event = context["outlet_events"][outlet]
            event.extra = {**told, **event.extra}


def with_target(outlets: list[Any], target: Any) -> list[Any]:
    return [*(outlet for outlet in outlets if outlet != target), target] if isinstance(target, Asset) else outlets
