"""The gate of several tables that load as one."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import DAG, TaskGroup

from airflow_dq._airflow.alerts import Notifiers
from airflow_dq._gate.wiring import Gate, given, taken
from airflow_dq._suite.destination import retention_of
from airflow_dq.operators._publish_several import PublishAllTask
from airflow_dq.operators._several import CheckAllTask


def quality_gates(
    group_id: str,
    tables: Mapping[str, Mapping[str, Any]],
    *,
    variables: Mapping[str, Any] | None = None,
    now: datetime | str | None = None,
    history: bool | None = None,
    notifiers: Notifiers | None = None,
    approval: str | timedelta | None = None,
    quarantine_retention: str | timedelta | None = None,
    dag: DAG | None = None,
    parent_group: TaskGroup | None = None,
    default_args: dict[str, Any] | None = None,
    **kwargs: Any,
) -> TaskGroup:
    """Check several sources in one job, and publish them all unless one halts.

    A reference that is named after another of the tables is that table as it will be after this load. The other
    arguments are those of `quality_gate`, and apply to all tables.

    :param tables: For each name, the `suite`, `source`, `references`, `variables` and `dataset` of a `quality_gate`,
        its `target`, and its options for writing, such as `mode` and `quarantine`.
    :param quarantine_retention: For each table that has a quarantine, and states no retention of its own.
    """
    if quarantine_retention is not None:
        quarantines = {name: one["quarantine"] for name, one in tables.items() if one.get("quarantine") is not None}
        retention_of(quarantine_retention, quarantines or None)
        shared_by = {name: {"quarantine_retention": quarantine_retention, **tables[name]} for name in quarantines}
        tables = {**tables, **shared_by}
    gate = Gate.of(group_id, dag, parent_group, default_args)
    entering, outlets = taken(kwargs, "trigger_rule"), taken(kwargs, "outlets")
    shared = given(variables=variables, now=now, history=history)
    check = CheckAllTask(task_id="check", tables=tables, **shared, **entering, **gate.inside, **kwargs)
    targets = {name: table["target"] for name, table in tables.items()}
    publish = PublishAllTask(
        task_id="publish", check_task_id=check.task_id, targets=targets, **outlets, **gate.after_branch, **kwargs
    )
    gate.wire(check, publish, notifiers, approval)
    return gate
