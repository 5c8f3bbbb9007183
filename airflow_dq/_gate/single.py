"""The gate that checks a source and writes its target."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from airflow.sdk import DAG, TaskGroup, XComArg

from airflow_dq._airflow.alerts import Notifiers
from airflow_dq._core.errors import SuiteError
from airflow_dq._gate.wiring import Gate, given, taken
from airflow_dq._suite import destination
from airflow_dq._suite.model import SuiteArgument
from airflow_dq.operators import SparkCheckOperator, SparkPublishOperator
from airflow_dq.operators._done import AnnounceTask


def quality_gate(
    group_id: str = "quality_gate",
    *,
    suite: SuiteArgument,
    source: Any = None,
    references: Mapping[str, Any] | None = None,
    variables: Mapping[str, Any] | None = None,
    now: datetime | str | None = None,
    target: Any = None,
    mode: str | None = None,
    partition_by: str | Sequence[str] | None = None,
    quarantine: Any = None,
    discard: bool = False,
    batch_id: str | None = None,
    allow_empty: bool = False,
    report_only: bool = False,
    dataset: str | None = None,
    history: bool | None = None,
    notifiers: Notifiers | None = None,
    dag: DAG | None = None,
    parent_group: TaskGroup | None = None,
    default_args: dict[str, Any] | None = None,
    merge_order: str | None = None,
    delete_when: str | None = None,
    partitions: Mapping[str, Any] | None = None,
    approval: str | timedelta | None = None,
    mark_rows: bool = False,
    quarantine_retention: str | timedelta | None = None,
    **kwargs: Any,
) -> TaskGroup:
    """Check a source, branch on the verdict, and publish to `target` unless it is halt.

    A task after the gate runs on pass, warn and drop. The arguments are those of `SparkCheckOperator`
    and `SparkPublishOperator`; any others, such as `conn_id`, `conf` or `retries`, go to both.

    :param notifiers: As for `PolicyBranchOperator`.
    :param approval: On a halt, wait this long, such as "4h", for a person to approve the batch.
    :param report_only: Without a target, accept a suite that can drop or repair, although no row is changed.
    """
    writing = destination.WriteOptions.of(locals())
    stray = [name for name in writing.given if name != "allow_empty"]
    if target is None and stray:
        raise SuiteError(f"Gate '{group_id}' has {stray[0]} but no target, so it writes nothing. Add target.")
    if target is not None and report_only:
        raise SuiteError(f"Gate '{group_id}' has a target and report_only=True. Pass one of them.")
    entering, outlets = taken(kwargs, "trigger_rule"), taken(kwargs, "outlets")
    gate = Gate.of(group_id, dag, parent_group, default_args)
    check = SparkCheckOperator(
        task_id="check",
        suite=suite,
        source=source,
        references=references,
        variables=variables,
        now=now,
        **given(dataset=dataset, history=history),
        **entering,
        **gate.inside,
        **kwargs,
    )
    if target is None and check.reads_own_target:
        raise SuiteError(
            f"Gate '{group_id}' has no target, but a rule has the reference 'target', which is the gate's target. "
            "Add target, or add 'target' to references."
        )
    if target is None and check.suite._dropping_rules and not report_only:
        raise SuiteError(
            f"Gate '{group_id}' has no target, but rule '{check.suite._dropping_rules[0]}' can drop rows, which "
            "downstream tasks would read anyway. Add target and quarantine, or pass report_only=True."
        )
    if target is None and check.suite.repairs and not report_only:
        raise SuiteError(
            f"Gate '{group_id}' has no target, but its suite has repairs, and downstream tasks would read the "
            "unrepaired source. Add target, or pass report_only=True."
        )
    following = {"check_task_id": check.task_id, **outlets, **gate.after_branch}
    if target is None:
        done = AnnounceTask(task_id="done", **following) if outlets.get("outlets") else None
        gate.wire(check, None, notifiers, approval, done)
        return gate
    gate.wire(
        check, SparkPublishOperator(task_id="publish", **vars(writing), **following, **kwargs), notifiers, approval
    )
    if check.looks_at_target:  # so it comes after the tasks whose outputs name the destination
        XComArg.apply_upstream_relationship(check, [getattr(writing, name) for name in destination.TEMPLATED])
    return gate
