"""Gathers a whole-table rule's figures, for the table or for each group, and has its check read them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import privacy
from airflow_dq._core.measurements import GroupMeasurement, Groups, RuleMeasurement
from airflow_dq._engine.bind.bound import BoundSuite, BoundTableRule, Counts
from airflow_dq._engine.scan import groups
from airflow_dq._engine.scan.counting import Measure
from airflow_dq._engine.tables.base import Figures, measured

ROWS = "__dq_rows"
_WHOLE_TABLE = ""  # the one group of a rule without `per`


def shared_measures(rule: BoundTableRule) -> dict[str, Measure]:
    """What the scan of the row rules computes for this rule."""
    return {} if rule.per else rule.check.measures(rule.scope or "TRUE")


def own_queries(bound: BoundSuite, rule: BoundTableRule) -> list[DataFrame]:
    rows = _rows_in_scope(bound, rule)
    by_group = [measured(rows, {ROWS: Measure("count(*)"), **rule.check.measures("TRUE")})] if rule.per else []
    return [*by_group, *rule.check.queries(rows)]


def measure(bound: BoundSuite, rule: BoundTableRule, evaluated: int, shared: Mapping[Measure, Any]) -> RuleMeasurement:
    """`shared` holds the results of `shared_measures`."""
    figures: dict[str, dict[str, Any]] = defaultdict(dict)

    def gather(queries: list[DataFrame]) -> None:
        for query in queries:
            for group, found in groups.collected(query, rule).items():
                figures[group].update(found)

    if not rule.per:
        figures[_WHOLE_TABLE] = {name: shared[aggregate] for name, aggregate in shared_measures(rule).items()}
    gather(own_queries(bound, rule))
    gather(rule.check.later_queries(_rows_in_scope(bound, rule), figures.values()))
    result = judged(bound, rule, evaluated, figures)
    if result.violations and bound.plan.max_records:
        return replace(result, records=rule.check.records(_rows_in_scope(bound, rule), bound.plan.max_records))
    return result


def judged(bound: BoundSuite, rule: BoundTableRule, evaluated: int, figures: Mapping[str, Figures]) -> RuleMeasurement:
    """`figures` are by group."""
    if rule.per and figures:
        by_group = _groups(bound, rule, figures)
        return RuleMeasurement(evaluated, int(bool(by_group.violating)), groups=by_group)
    finding = rule.check.finding(evaluated, figures.get(_WHOLE_TABLE, {}))
    result = RuleMeasurement(evaluated, int(finding.violated), observed=finding.observed, finding=finding.text)
    if _observes_private(bound, rule):
        return replace(result, observed=None, magnitude=privacy.magnitude(finding.observed))
    return result


def _rows_in_scope(bound: BoundSuite, rule: BoundTableRule) -> DataFrame:
    return groups.with_group_column(bound.data.frame.where(rule.scope or "TRUE"), rule)


def _observes_private(bound: BoundSuite, rule: BoundTableRule) -> bool:
    return rule.check.observes_values and privacy.has_private_figure(rule.plan, bound.plan.private)


def _groups(bound: BoundSuite, rule: BoundTableRule, figures: Mapping[str, Figures]) -> Groups:
    rows = {group: found.get(ROWS, 0) for group, found in figures.items()}
    findings = {group: rule.check.finding(rows[group], found) for group, found in figures.items()}
    if _observes_private(bound, rule):
        findings = {group: replace(finding, observed=None) for group, finding in findings.items()}
    violating = [group for group, finding in findings.items() if finding.violated]
    violating.sort(key=lambda group: (-findings[group].distance, group))
    worst = [
        GroupMeasurement(groups.key_of(rule, group), rows[group], 1, findings[group].observed, findings[group].text)
        for group in violating[: bound.plan.max_records]
    ]
    sizes = groups.sizes(Counts(rows[group], 1) for group in violating)
    return Groups(len(findings), sizes, worst, groups.tracked(rows))
