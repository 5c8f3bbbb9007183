"""Refuses a variable or a reference that a run is given and nothing would use, as when its name is misspelt."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.jobs import OWN_TARGET
from airflow_dq._core.variable_values import typed
from airflow_dq.rules._base import Rule

if TYPE_CHECKING:
    from airflow_dq._suite.model import Suite

_BRACES = re.compile(r"\{\{[^{}]*\}\}")


def variables_in(value: Any) -> set[str]:
    """Each name between double braces, in any text of a suite, a location or an argument."""
    if isinstance(value, BaseModel):
        parts = [inner for key, inner in value if key != "examples"]
        return variables_in([*parts, value._written_sql if isinstance(value, Rule) else None])
    if isinstance(value, Mapping):
        return variables_in([*value, *value.values()])
    if isinstance(value, list | tuple):
        return {name for inner in value for name in variables_in(inner)}
    text = str(value) if isinstance(value, str | os.PathLike) or hasattr(value, "protocol") else ""
    return {name for inside in _BRACES.findall(text) for name in re.findall(r"[A-Za-z_]\w*", inside)} - {"self"}


def known_variables(suites: Iterable["Suite"], *arguments: Any) -> set[str]:
    return variables_in(arguments).union(*(variables_in(suite) | set(suite.variables) for suite in suites))


def known_references(suites: Iterable["Suite"]) -> set[str]:
    return {name for suite in suites for name in (*suite.references, *references_of_rules(suite))}


def require_used(
    suites: Collection["Suite"], variables: Mapping[str, object] | None, references: Any, *arguments: Any
) -> None:
    """One suite that knows a name is enough. `arguments` are the run's others that may hold a variable."""
    references = references or {}
    known = known_variables(suites, references, *arguments)
    for name, value in (variables or {}).items():
        if name not in known:
            hint = suggestion(str(name), sorted(known), "variables")
            raise SuiteError(f"The variable '{name}' is given, but nothing uses it. Correct it or leave it out. {hint}")
        for suite in suites:
            _require_not_fixed(suite, name, value)
    for suite in suites:
        _require_defaults_used(suite, references, *arguments)
    # One too many does no harm, unless it was meant in place of one that has a location already.
    left = [name for suite in suites for name in references_of_rules(suite) if name not in references]
    left = [name for name in left if name == OWN_TARGET or any(name in suite.references for suite in suites)]
    for name in sorted(references.keys() - known_references(suites)) if left else []:
        hint = suggestion(name, left, "references")
        raise SuiteError(f"The reference '{name}' is given, but no rule uses it. Correct it or leave it out. {hint}")


def references_of_rules(suite: "Suite") -> list[str]:
    return [name for rule in suite.rules for name in rule._references]


def _require_not_fixed(suite: "Suite", name: str, value: object) -> None:
    fixed = suite._file.fixed if suite._file else {}
    if name in fixed and str(typed(value)) != str(fixed[name]):
        raise SuiteError(
            f"The variable '{name}' stands for a name or an action in suite '{suite.name}', so a run cannot change "
            "it. Set it in the suite's variables, or in those of the include."
        )


def _require_defaults_used(suite: "Suite", *arguments: Any) -> None:
    """A default may serve another command's arguments, so only a near miss of an included one is refused."""
    file = suite._file
    if not (file and file.included):
        return
    included = {name.lower(): name for name in suite.variables if name in file.included_variables}
    used = variables_in([suite, *arguments]) | file.included_variables
    for name in suite.variables:
        if name not in used and (near := get_close_matches(name.lower(), included, n=1, cutoff=0.85)):
            cause = f"variables: nothing uses '{name}'. Did you mean '{included[near[0]]}'?"
            raise SuiteError(file.problem(("variables", name), cause))
