"""What every gate has between its check and its end."""

from collections.abc import Generator
from datetime import timedelta
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseOperator, TaskGroup, TriggerRule

from airflow_dq._airflow import run_state
from airflow_dq._airflow.alerts import Notifiers
from airflow_dq._core.errors import SuiteError
from airflow_dq.operators import HaltOperator, PolicyBranchOperator
from airflow_dq.rules._fields import duration_of


class Gate(TaskGroup):
    @classmethod
    def of(
        cls, group_id: str, dag: DAG | None, parent_group: TaskGroup | None, default_args: dict[str, Any] | None
    ) -> "Gate":
        return cls(group_id=group_id, **given(default_args=default_args, dag=dag, parent_group=parent_group))

    def get_leaves(self) -> Generator[Any, None, None]:
        """`gate >> task` leaves run_state a leaf of the DAG."""
        return (task for task in super().get_leaves() if task.task_id != self.child_id(run_state.NAME))

    @property
    def inside(self) -> dict[str, Any]:
        """Arguments for a task of the gate."""
        return {"dag": self.dag, "task_group": self}

    @property
    def after_branch(self) -> dict[str, Any]:
        """Arguments for a task that follows whichever path was taken."""
        return {"trigger_rule": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS, **self.inside}

    def wire(
        self,
        check: BaseOperator,
        publish: BaseOperator | None,
        notifiers: Notifiers | None,
        approval: str | timedelta | None,
        done: BaseOperator | None = None,
    ) -> None:
        paths = [EmptyOperator(task_id=verdict, **self.inside) for verdict in ("pass", "warn", "drop")]
        halt = HaltOperator(task_id="halt", check_task_id=check.task_id, **self.after_branch)
        asking, approved = self._asking(approval, check, halt) if approval is not None else (halt, None)
        policy = PolicyBranchOperator(
            task_id="policy",
            check_task_id=check.task_id,
            on_pass=paths[0].task_id,
            on_warn=paths[1].task_id,
            on_drop=paths[2].task_id,
            on_halt=asking.task_id,
            notifiers=notifiers,
            report_only=True,  # a gate that must publish and has no target is refused when it is made
            **self.inside,
        )
        check >> policy >> [*paths, asking]
        paths += [approved] if approved else []
        done = done or EmptyOperator(task_id="done", **self.after_branch)
        if publish:
            paths >> publish >> done
        else:
            done << paths
        halt >> done
        run_state.last_task(run_state.NAME, halt) << [halt, *filter(None, [publish])]

    def _asking(self, approval: str | timedelta, check: Any, halt: HaltOperator) -> tuple[Any, Any]:
        """The task that asks a person, and the one that follows an approval."""
        from airflow_dq.operators._approval import ApprovalTask  # few gates ask, and it takes time to load

        wait, approved = duration("approval", approval), EmptyOperator(task_id="approved", **self.inside)
        answers = {"on_approval": approved.task_id, "on_halt": halt.task_id}
        asking = ApprovalTask(task_id="approval", check_task_id=check.task_id, wait=wait, **answers, **self.inside)
        asking >> [approved, halt]
        return asking, approved


def duration(argument: str, value: str | timedelta) -> timedelta:
    try:
        return duration_of(value)
    except ValueError as cause:
        raise SuiteError(f"{argument}: {cause}.") from None


def given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def taken(arguments: dict[str, Any], name: str) -> dict[str, Any]:
    """One that only a single task of the gate gets."""
    return given(**{name: arguments.pop(name, None)})
