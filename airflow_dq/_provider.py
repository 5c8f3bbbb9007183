"""What Airflow's provider discovery reads. It runs in every Airflow process, so it imports nothing."""

from typing import Any

_INTEGRATION = "Data quality"


def _option(description: str, kind: str, default: str, example: str) -> dict[str, Any]:
    return {
        "description": description,
        "version_added": "0.1.0",
        "type": kind,
        "example": example,
        "default": default,
    }


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-dq",
        "name": _INTEGRATION,
        "description": "A data-quality gate on Spark: warn, drop into a quarantine, or halt.",
        "integrations": [{"integration-name": _INTEGRATION, "tags": ["software"]}],
        "operators": [{"integration-name": _INTEGRATION, "python-modules": ["airflow_dq.operators"]}],
        "sensors": [{"integration-name": _INTEGRATION, "python-modules": ["airflow_dq.sensors"]}],
        "config": {
            "dq": {
                "description": "Settings of airflow-provider-dq.",
                "options": {
                    "work_dir": _option(
                        "Where tasks and their Spark jobs exchange plans and reports. Every worker and "
                        "driver must reach it. Empty means the folder dq under the Airflow home.",
                        "string",
                        "",
                        "s3://bucket/airflow-dq",
                    ),
                    "history_conn_id": _option(
                        "A postgres connection to the database that keeps each check's counts. Empty means "
                        "dq/history.db under the Airflow home, a SQLite file that serves one machine only.",
                        "string",
                        "",
                        "dq_history",
                    ),
                    "report_retention_days": _option(
                        "How many days full reports, which hold row values, stay in the work location. The folders of "
                        "killed jobs and the logs of failed commands stay as long. The scheduler removes them.",
                        "integer",
                        "30",
                        "7",
                    ),
                    "history_retention_days": _option(
                        "How many days a check stays in the history after it ran, with its profile and its events. "
                        "Empty or 0 keeps everything. Each table's last check stays, without row values. Baselines "
                        "learn only from what is left.",
                        "integer",
                        "",
                        "400",
                    ),
                },
            }
        },
    }
