"""How one task does some of its work inside another."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow.sdk import Context


@dataclass(frozen=True, eq=False)
class Hooks:
    """Ours, and then the task's own."""

    first: Callable[..., object]
    second: Callable[..., object] | None

    def __call__(self, *arguments: Any) -> None:
        self.first(*arguments)
        if self.second:
            self.second(*arguments)


def state_of(task_id: str, ti: Any, map_index: int | None = None) -> str | None:
    """That of a task in this instance's run. The map index is by default this instance's."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    index = ti.map_index if map_index is None else map_index
    states = RuntimeTaskInstance.get_task_states(ti.dag_id, index, [task_id], run_ids=[ti.run_id])
    return next(iter(states.get(ti.run_id, {}).values()), None)


def context_of(task: Any, context: Context, **of_instance: Any) -> Any:
    """That task's context, from that of another in the same run."""
    its: Any = context["ti"]
    ti = its.model_copy(update={"task_id": task.task_id, "task": task, **of_instance})
    own = {**context, "task": task, "ti": ti, "task_instance": ti}
    if key := context.get("task_instance_key_str"):
        own["task_instance_key_str"] = key.replace(f"{ti.dag_id}__{its.task_id}", f"{ti.dag_id}__{ti.task_id}", 1)
    return own
