"""Airflow takes a run's state from its last tasks, so an all_done clean-up task can hide a failure before it."""

from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import TriggerRule

NAME = "run_state"
_PASSES_FAILURE_ON = (TriggerRule.ALL_SUCCESS, TriggerRule.NONE_FAILED, TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS)


def last_task(task_id: str, beside: Any) -> EmptyOperator:
    """It fails with any task before it."""
    return EmptyOperator(
        task_id=task_id, trigger_rule=TriggerRule.NONE_FAILED, dag=beside.dag, task_group=beside.task_group
    )


def fail_with(task: Any) -> None:
    """Add a last task if the run could end green although this one fails. The DAG must be wired by now."""
    if not _fails_the_run(task):
        task >> last_task(f"{task.label}_{NAME}", task)


def _fails_the_run(task: Any) -> bool:
    seen, failing = set(), [task]
    while failing:
        later = [one for one in failing.pop().downstream_list if not one.is_teardown or one.on_failure_fail_dagrun]
        if not later:
            return True
        failing += [one for one in later if one.trigger_rule in _PASSES_FAILURE_ON and one.task_id not in seen]
        seen |= {one.task_id for one in later}
    return False
