"""Counts the rows that stay in a child's target, and whose parent a load of several tables would remove."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from airflow_dq._core.jobs import Decision
from airflow_dq._core.shapes import Lookup
from airflow_dq._engine.bind.binder import bind
from airflow_dq._job import checking, own_target, siblings
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write.table_rows import has_any


def by_rule(env: SparkEnvironment, child: Decision, parents: Mapping[str, Decision]) -> dict[str, int]:
    """Only where they are more than the rule tolerates."""
    plan, found = child.check.plan, {}
    for rule in plan.rules:
        lookup = rule.shape
        if not (isinstance(lookup, Lookup) and lookup.wanted and lookup.reference in parents):
            continue
        if rule.action == "warn" or rule.halt_is_lifted:
            continue
        parent = siblings.outlook(env, parents[lookup.reference])
        if not (parent.before and parent.after):
            continue
        key = [name.strip("`").split(".")[0] for name in lookup.reference_columns]
        lost = replace(parent.before, frame=matching.split(parent.before, parent.after.frame, key)[1])
        own = siblings.outlook(env, child) if has_any(lost.frame) else None
        if not (own and own.staying):
            continue
        staying = own_target.with_columns_of(own.arriving or own.staying, own.staying)
        refers_to_lost = replace(rule, shape=replace(lookup, wanted=False), action="warn", per=[])
        references = {lookup.reference: replace(lost, expected_rows=None)}
        # The target's rows are repaired already.
        alone = replace(plan, rules=[refers_to_lost], repairs=[], key=[], max_records=0, watch=None)
        bound = bind(alone, staying, references)
        measured = checking.measure(bound)[0].rules[rule.name]
        if measured.violations > rule.tolerated(measured.evaluated):
            found[rule.name] = measured.violations
    return found
