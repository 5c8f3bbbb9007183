"""A task's variables: their types once Jinja has rendered them, and whether anything uses them."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from airflow_dq._airflow.spark_options import argument_of
from airflow_dq._core.variable_values import written
from airflow_dq._suite import usage
from airflow_dq._suite.destination import TEMPLATED
from airflow_dq._suite.model import Suite, suite_of

_OF_WRITING = (*TEMPLATED, "delete_when")
_MAY_HOLD_VARIABLES = ("source", "references", "table", "dataset", *_OF_WRITING)


def with_types(stated: Any, rendered: Any) -> Any:
    """Jinja gives only text, which then means what it would after --var."""
    if isinstance(stated, Mapping) and isinstance(rendered, Mapping):
        return {name: with_types(stated.get(name), value) for name, value in rendered.items()}
    if isinstance(stated, list | tuple) and isinstance(rendered, list | tuple):
        return list(map(with_types, stated, rendered))
    if isinstance(stated, str) and isinstance(rendered, str):
        return stated if stated == rendered else written(rendered)
    return rendered


def values_of(check: Any, renderer: Any, context: Any) -> dict[str, object]:
    """A check's variables, with its suite's defaults, as a later task renders them."""
    stated, suite = argument_of(check, "variables"), argument_of(check, "suite")
    variables = with_types(stated, renderer.render_template(stated, context)) or {}
    return suite_of(suite, renderer._folder)._with_default_values(variables) if suite else variables


def require_used(task: Any, suites: Collection[Suite]) -> None:
    """Tasks often share their arguments, as by default_args. So a name may be meant for any that is given it."""
    variables, references = dict(task.variables or {}), dict(getattr(task, "references", None) or {})
    places = _places_of(task)
    unknown_variables = variables.keys() - usage.known_variables(suites, places)
    unknown_references = references.keys() - usage.known_references(suites)
    for other in task.dag.tasks:
        for name in unknown_variables & _given(other, "variables"):
            theirs = _suites_of(other, task._folder)
            if theirs is None or name in usage.known_variables(theirs, _places_of(other)):
                variables.pop(name, None)
        for name in unknown_references & _given(other, "references"):
            theirs = _suites_of(other, task._folder)
            if theirs is None or name in usage.known_references(theirs):
                references.pop(name, None)
    usage.require_used(suites, variables, references, places)


def _given(task: Any, argument: str) -> set[str]:
    given = argument_of(task, argument)
    return set(given) if isinstance(given, Mapping) else set()


def _places_of(task: Any) -> list[Any]:
    """The arguments that may hold its variables: its own, and those of the tasks that publish after it."""
    own = [argument_of(task, name) for name in _MAY_HOLD_VARIABLES]
    later = [argument_of(other, name) for other in task.get_flat_relatives() for name in _OF_WRITING]
    return [*own, *later, task.expand_input.value if task.is_mapped else None]


def _suites_of(task: Any, folder: Path) -> list[Suite] | None:
    """None for a task that is mapped over them."""
    if suite := argument_of(task, "suite"):
        return [suite_of(suite, folder)]
    return None if task.is_mapped else argument_of(task, "suites") or []
