"""The gate around a job that writes its table itself."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Any

from airflow.sdk import DAG, TaskGroup, XComArg

from airflow_dq._airflow.alerts import Notifiers
from airflow_dq._core.errors import SuiteError
from airflow_dq._gate.wiring import Gate, duration, given, taken
from airflow_dq._suite.model import SuiteArgument
from airflow_dq.operators import SparkPublishOperator
from airflow_dq.operators._audit import AuditTask, StageTask, Staging, location_of_table


def audit_gate(
    group_id: str = "audit_gate",
    *,
    suite: SuiteArgument,
    table: Any,
    write: Callable[[Staging], Any],
    scope: str = "change",
    references: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
    now: datetime | str | None = None,
    quarantine: Any = None,
    discard: bool = False,
    batch_id: str | None = None,
    max_deleted: float = 0.5,
    keep_staging: str | timedelta = "7d",
    dataset: str | None = None,
    history: bool | None = None,
    notifiers: Notifiers | None = None,
    approval: str | timedelta | None = None,
    quarantine_retention: str | timedelta | None = None,
    dag: DAG | None = None,
    parent_group: TaskGroup | None = None,
    default_args: dict[str, Any] | None = None,
    **kwargs: Any,
) -> TaskGroup:
    """Run a job on a staging of its table, check what it did, and publish that unless the verdict is halt.

    The other arguments are those of `quality_gate`.

    :param table: The name of an Iceberg or Delta table, or the path of a Delta table. (templated)
    :param write: Makes the job's task or task group. Its argument has `table`, a name to use in place of the
        table's, and for Iceberg `conf`, Spark settings that send an unchanged job there. Both are templates.
    :param scope: `"change"` judges the rows that the job added or changed, and `"table"` all rows.
    :param max_deleted: The gate halts if the table would lose a greater share of its rows.
    :param keep_staging: For how long a staging that was not published can be queried.
    """
    if scope not in ("change", "table"):
        raise SuiteError(f"scope must be 'change' or 'table', not {scope!r}.")
    if not 0 <= max_deleted <= 1:
        raise SuiteError(f"max_deleted is a share from 0 to 1, such as 0.5, and not {max_deleted!r}.")
    kept_for = duration("keep_staging", keep_staging)
    if approval is not None:
        kept_for += duration("approval", approval)
    gate, location = Gate.of(group_id, dag, parent_group, default_args), location_of_table(table)
    entering, outlets = taken(kwargs, "trigger_rule"), taken(kwargs, "outlets")
    shared = {"suite": suite, "variables": variables, **gate.inside, **kwargs}
    stage = StageTask(task_id="stage", table=location, kept_for=kept_for, **entering, **shared)
    job = _job_of(write, stage, gate)
    check = AuditTask(
        task_id="check",
        stage_task_id=stage.task_id,
        judges_table=scope == "table",
        max_deleted=Fraction(str(max_deleted)),
        source=location,
        references=references,
        now=now,
        **given(dataset=dataset, history=history),
        **shared,
    )
    stage.comes_before(job)
    check << [task for task in job if not task.downstream_task_ids & {one.task_id for one in job}]
    writing = {"target": location, "mode": "append", "quarantine": quarantine, "discard": discard, **outlets}
    writing |= given(batch_id=batch_id, quarantine_retention=quarantine_retention)
    publish = SparkPublishOperator(
        task_id="publish", check_task_id=check.task_id, **writing, **gate.after_branch, **kwargs
    )
    XComArg.apply_upstream_relationship(check, quarantine)
    gate.wire(check, publish, notifiers, approval)
    return gate


def _job_of(write: Callable[[Staging], Any], stage: StageTask, gate: Gate) -> list[Any]:
    """The tasks that `write` makes."""
    before = set(gate.dag.task_ids)
    with gate.dag, gate:
        write(Staging(stage))
    tasks = [task for task in gate.dag.tasks if task.task_id not in before]
    if not tasks:
        raise SuiteError(f"Gate '{gate.group_id}': write must make a task or a task group, and it made none.")
    if not (stage.by_name or stage.by_setting):
        raise SuiteError(
            f"Gate '{gate.group_id}': write uses neither staging.table nor staging.conf, so the job would write to "
            "the table itself, unchecked."
        )
    return tasks
