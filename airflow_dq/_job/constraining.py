"""The job that brings a Delta table's CHECK constraints in line with a suite.

A constraint is named `dq_<hash of the suite's name>_<rule>_<hash of the SQL>`. The first hash says which suite
owns it. The second gives a changed rule a new name, so that it can be added before the old one is removed.
"""

from __future__ import annotations

import re
from dataclasses import replace

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ConstraintJob, Synced
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundRowRule, BoundSuite
from airflow_dq._job.checking import report_without_history
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources
from airflow_dq._storage.write.batches import short_hash
from airflow_dq._storage.write.delta_constraints import DeltaConstraints


def sync(env: SparkEnvironment, job: ConstraintJob) -> Synced:
    constraints = DeltaConstraints(env, job.table)
    bound = bind(job.plan, sources.read_target(env, job.table), {}, env.backend.portable_dialect)
    prefix = f"dq_{short_hash(job.plan.suite)[:8]}_"
    left_out = dict(job.left_out)
    wanted = {}
    for rule in bound.row_rules:
        if obstacle := env.backend.constraint_obstacle(env.spark, _condition(rule)):
            left_out[rule.plan.name] = obstacle
        else:
            wanted[prefix + _name_suffix(rule)] = rule

    existing = [name for name in constraints.names() if name.startswith(prefix)]
    added = {name: rule for name, rule in wanted.items() if name not in existing}
    removed = [name for name in existing if name not in wanted]
    unchanged = [name for name in wanted if name in existing]
    if removed:
        constraints.require_removal_is_possible(removed)
    if added:
        _require_clean_rows(job, bound, list(added.values()))
    conditions = {name: _condition(rule) for name, rule in added.items()}
    if not job.dry_run:
        for name, condition in conditions.items():
            constraints.add(name, condition)
        constraints.remove(removed)
    return Synced(conditions, removed, unchanged, left_out)


def _name_suffix(rule: BoundRowRule) -> str:
    readable = re.sub("[^a-z0-9]+", "_", rule.plan.name.lower())[:60]
    return f"{readable}_{short_hash(_condition(rule))[:8]}"


def _condition(rule: BoundRowRule) -> str:
    """Never NULL: Delta refuses a row for which a constraint is NULL, where standard SQL lets it in."""
    return f"NOT coalesce({rule.violation}, FALSE)"


def _require_clean_rows(job: ConstraintJob, bound: BoundSuite, rules: list[BoundRowRule]) -> None:
    plan = replace(bound.plan, rules=[rule.plan for rule in rules])
    report = report_without_history(replace(bound, plan=plan, row_rules=rules))
    broken = [f"{rule.name}: {rule.message}" for rule in report.rules if rule.violations]
    if broken:
        heading = f"{job.table} has rows that break a new constraint, so nothing was changed. Correct them first."
        raise JobError("\n  ".join([heading, *broken]))
