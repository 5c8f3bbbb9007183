"""Compiles a constraint job from the rules that can be a table's CHECK constraints."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from airflow_dq._core import fragments
from airflow_dq._core.errors import InvalidRule, SuiteError
from airflow_dq._core.jobs import ConstraintJob
from airflow_dq._suite import compiler, destination
from airflow_dq._suite.model import Suite
from airflow_dq.rules._base import Rule, Run


def constraint_job(
    suite: Suite, *, table: Any, variables: Mapping[str, object] | None, dry_run: bool, folder: Path
) -> ConstraintJob:
    variables = suite._with_default_values(variables)
    obstacles = {str(rule.name): _obstacle(rule, suite, variables) for rule in suite.rules}
    rules = [rule.model_copy(update={"per": []}) for rule in suite.rules if not obstacles[str(rule.name)]]
    eligible = suite.model_copy(update={"rules": rules, "repairs": {}, "computed": {}, "key": [], "max_records": 0})
    location = destination.writable(table, "table", folder, variables)
    if location.kind == "jdbc":
        raise SuiteError("table: constraints are for Delta tables. Give a path or a table of the catalog.")
    plan = compiler.plan_of(eligible, [], variables, None)
    return ConstraintJob(plan, location, {name: why for name, why in obstacles.items() if why}, dry_run)


def _obstacle(rule: Rule, suite: Suite, variables: dict[str, object]) -> str | None:
    """Why the rule cannot be a constraint, which sees one row and knows nothing of the run."""
    action = rule.action or suite.defaults.action
    if action != "halt" and getattr(rule, "halt_above", None) != 0:
        return f"its action is {action}, not halt"
    try:
        # A rule that reads the clock compiles differently on two dates.
        plan = compiler.rule_plan(rule, suite, Run(variables, compiler.instant(date(2000, 1, 1))))
        later = compiler.rule_plan(rule, suite, Run(variables, compiler.instant(date(2001, 1, 1))))
    except InvalidRule as cause:
        return str(cause).split(". ")[0]
    if plan.judges_table:
        return "it checks the whole table, but a constraint checks one row at a time"
    if plan.shape.judges == "key" or any(map(fragments.sees_other_rows, plan.fragments)):
        return "it compares a row with other rows, but a constraint checks one row at a time"
    if plan.coverage < 1 and plan.halt_above != 0:
        key = "max_violations" if plan.max_violations else "coverage"
        return f"its {key} lets some rows fail, but a constraint rejects every failing row"
    if (plan.shape, plan.filter) != (later.shape, later.filter):
        return "it depends on the clock, but a constraint must give the same answer at any time"
    computed = [name for name in suite.computed if name.lower() in plan.mentioned_names]
    return f"it uses the computed column '{computed[0]}', which the table lacks" if computed else None
