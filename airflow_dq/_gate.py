"""The check, the branch and the publish, wired as one task group."""

from collections.abc import Generator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseOperator, TaskGroup, TriggerRule, XComArg

from airflow_dq._airflow.alerts import Notifiers
from airflow_dq._core.errors import SuiteError
from airflow_dq._suite import destination
from airflow_dq._suite.model import SuiteArgument
from airflow_dq.operators import HaltOperator, PolicyBranchOperator, SparkCheckOperator, SparkPublishOperator
from airflow_dq.operators._done import AnnounceTask
from airflow_dq.rules._fields import duration_of

_RUN_STATE = "run_state"


class _Gate(TaskGroup):
    def get_leaves(self) -> Generator[Any, None, None]:
        """`gate >> task` leaves run_state a leaf of the DAG."""
        return (task for task in super().get_leaves() if task.task_id != self.child_id(_RUN_STATE))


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
    **kwargs: Any,
) -> TaskGroup:
    """Check a source, branch on the verdict, and publish to `target` unless it is halt.

    A task after the gate runs on pass, warn and drop. The arguments are those of `SparkCheckOperator`
    and `SparkPublishOperator`; any others, such as `conn_id`, `conf` or `retries`, go to both.

    :param notifiers: As for `PolicyBranchOperator`.
    :param approval: On a halt, wait this long, such as "4h", for a person to approve the batch.
    :param report_only: Without a target, accept a suite that can drop, although no row is removed.
    """
    writing = destination.WriteOptions.of(locals())
    stray = [name for name in writing.given if name != "allow_empty"]
    if target is None and stray:
        raise SuiteError(f"Gate '{group_id}' has {stray[0]} but no target, so it writes nothing. Add target.")
    if target is not None and report_only:
        raise SuiteError(f"Gate '{group_id}' has a target and report_only=True. Pass one of them.")
    outlets = kwargs.pop("outlets", None)
    joining: dict[str, Any] = {"trigger_rule": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS}
    entering = {"trigger_rule": kwargs.pop("trigger_rule")} if "trigger_rule" in kwargs else {}
    gate = _Gate(group_id=group_id, **_given(default_args=default_args, dag=dag, parent_group=parent_group))
    inside: dict[str, Any] = {"dag": gate.dag, "task_group": gate}

    check = SparkCheckOperator(
        task_id="check",
        suite=suite,
        source=source,
        references=references,
        variables=variables,
        now=now,
        **_given(dataset=dataset, history=history),
        **entering,
        **inside,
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
    paths = [EmptyOperator(task_id=verdict, **inside) for verdict in ("pass", "warn", "drop")]
    halt = HaltOperator(task_id="halt", check_task_id=check.task_id, **joining, **inside)
    asking, approved = _asking(approval, check, halt, inside) if approval is not None else (halt, None)
    policy = PolicyBranchOperator(
        task_id="policy",
        check_task_id=check.task_id,
        on_pass=paths[0].task_id,
        on_warn=paths[1].task_id,
        on_drop=paths[2].task_id,
        on_halt=asking.task_id,
        notifiers=notifiers,
        **inside,
    )
    check >> policy >> [*paths, asking]
    paths += [approved] if approved else []
    done: BaseOperator
    if target is None and outlets:
        done = AnnounceTask(task_id="done", check_task_id=check.task_id, outlets=outlets, **joining, **inside)
    else:
        done = EmptyOperator(task_id="done", **joining, **inside)
    if target is None:
        done << paths
    else:
        publish = SparkPublishOperator(
            task_id="publish",
            check_task_id=check.task_id,
            **vars(writing),
            **_given(outlets=outlets),
            **joining,
            **inside,
            **kwargs,
        )
        paths >> publish >> done
        if check.looks_at_target:  # so it comes after the tasks whose outputs name the destination
            XComArg.apply_upstream_relationship(check, [getattr(writing, name) for name in destination.TEMPLATED])
    # Only leaves decide a run's state. This one keeps a halted run red behind an all_done clean-up task.
    halt >> [done, EmptyOperator(task_id=_RUN_STATE, trigger_rule=TriggerRule.NONE_FAILED, **inside)]
    return gate


def _asking(approval: str | timedelta, check: Any, halt: HaltOperator, inside: dict[str, Any]) -> tuple[Any, Any]:
    """The task that asks a person, and the one that follows an approval."""
    from airflow_dq.operators._approval import ApprovalTask  # few gates ask, and it takes time to load

    try:
        wait = duration_of(approval)
    except ValueError as cause:
        raise SuiteError(f"approval: {cause}.") from None
    approved = EmptyOperator(task_id="approved", **inside)
    answers = {"on_approval": approved.task_id, "on_halt": halt.task_id}
    asking = ApprovalTask(task_id="approval", check_task_id=check.task_id, wait=wait, **answers, **inside)
    asking >> [approved, halt]
    return asking, approved


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}
