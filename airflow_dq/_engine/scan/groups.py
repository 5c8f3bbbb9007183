"""Counts a rule in each group of rows that share the values of its `per` columns."""

from __future__ import annotations

import hashlib
import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeVar

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.measurements import Drops, GroupMeasurement, GroupRows, Groups, GroupSize, RuleMeasurement
from airflow_dq._engine import backends
from airflow_dq._engine.bind.bound import BoundKeyRule, BoundRowRule, BoundRule, BoundSuite, Counts
from airflow_dq._engine.keys import flagging
from airflow_dq._engine.scan.sampling import MAX_VALUE_LENGTH, plain
from airflow_dq._engine.tables.base import GROUP, Figures

MAX_GROUPS = 250_000
MAX_TRACKED = 5_000  # of the groups that the history remembers
_Rule = TypeVar("_Rule", bound=BoundRowRule)


def with_group_column(frame: DataFrame, rule: BoundRule) -> DataFrame:
    return frame.selectExpr("*", f"{rule.group} AS {GROUP}")


def collected(figures: DataFrame, rule: BoundRule) -> dict[str, Figures]:
    """The frame's rows by their group."""
    rows = figures.limit(MAX_GROUPS + 1).collect()
    if len(rows) > MAX_GROUPS:
        raise SuiteError(f"{rule.plan.label}: per makes over {MAX_GROUPS:,} groups, which is the limit.")
    return {row[GROUP]: row.asDict() for row in rows}


def counted(bound: BoundSuite, names: Collection[str]) -> BoundSuite:
    """The suite, with the counts by group of the row rules that have these names and `per`."""
    by_columns: dict[str, list[BoundRowRule]] = defaultdict(list)
    for rule in [*bound.row_rules, *bound.key_rules]:
        if rule.per and rule.name in names and rule.name not in bound.group_counts:
            by_columns[rule.group].append(rule)
    counts = dict(bound.group_counts)
    for rules in by_columns.values():
        counts.update(_count_in_one_scan(bound, rules))
    return replace(bound, group_counts=counts)


def _count_in_one_scan(bound: BoundSuite, rules: list[BoundRowRule]) -> dict[str, dict[str, Counts]]:
    totals = [f"count_if({rule.scope or 'TRUE'}) AS rows{n}" for n, rule in enumerate(rules)]
    totals += [f"count_if({rule.violation}) AS bad{n}" for n, rule in enumerate(rules)]
    found = collected(backends.aggregate(with_group_column(bound.data.frame, rules[0]), [GROUP], totals), rules[0])
    counts = {}
    for n, rule in enumerate(rules):
        if isinstance(rule, BoundKeyRule):
            violations = _key_violations(bound, rule)
        else:
            violations = {group: row[f"bad{n}"] for group, row in found.items()}
        counts[rule.name] = {
            group: Counts(row[f"rows{n}"], violations.get(group) or 0)
            for group, row in found.items()
            if row[f"rows{n}"]
        }
    return counts


def _key_violations(bound: BoundSuite, rule: BoundKeyRule) -> dict[str, int]:
    frame, columns = flagging.flag(bound, [rule], [], "FALSE")
    totals = backends.aggregate(with_group_column(frame, rule), [GROUP], [f"count_if({columns[rule.name]}) AS bad"])
    return {group: row["bad"] for group, row in collected(totals, rule).items()}


def as_dropping(bound: BoundSuite, rules: Sequence[_Rule], drops: Drops) -> list[_Rule]:
    """The rules among `drops`. Each leaves out the groups whose share of violations it tolerates."""
    return [_without_spared_groups(bound, rule, drops[rule.name]) for rule in rules if rule.name in drops]


def spares_some(bound: BoundSuite, rules: Sequence[BoundRowRule], drops: Drops) -> bool:
    """Whether one of the rules drops in some groups, and tolerates the violations in others."""
    return any(all(_failing_and_spared(bound, rule, drops[rule.name])) for rule in rules if rule.name in drops)


def _failing_and_spared(bound: BoundSuite, rule: BoundRule, tolerated: Fraction) -> tuple[list[str], list[str]]:
    failing, spared = [], []
    for group, (evaluated, violations) in bound.group_counts.get(rule.name, {}).items():
        if violations > min(tolerated * evaluated, rule.plan.tolerated(evaluated)):
            failing.append(group)
        elif violations:
            spared.append(group)
    return failing, spared


def _without_spared_groups(bound: BoundSuite, rule: _Rule, tolerated: Fraction) -> _Rule:
    failing, spared = _failing_and_spared(bound, rule, tolerated)
    if not (failing and spared):
        return rule
    relation, listed = ("IN", failing) if len(failing) < len(spared) else ("NOT IN", spared)
    is_failing = f"{rule.group} {relation} ({', '.join(map(sql.text, sorted(listed)))})"
    return replace(rule, scope=sql.all_of(filter(None, [rule.scope, is_failing])))


def of_row_rule(bound: BoundSuite, rule: BoundRowRule) -> Groups:
    counts = bound.group_counts[rule.name]
    violating = {group: found for group, found in counts.items() if found.violations}

    def worst_first(group: str) -> tuple[Fraction, int, str]:
        evaluated, violations = violating[group]
        return -Fraction(violations, evaluated), -violations, group

    worst = heapq.nsmallest(bound.plan.max_records, violating, key=worst_first)
    listed = [GroupMeasurement(key_of(rule, group), *violating[group]) for group in worst]
    rows = tracked({group: found.evaluated for group, found in counts.items()})
    return Groups(len(counts), sizes(violating.values()), listed, rows)


def tracked(rows: Mapping[str, int]) -> dict[str, int] | None:
    return {group: count for group, count in rows.items() if count} if len(rows) <= MAX_TRACKED else None


def for_history(bound: BoundSuite, measured: Mapping[str, RuleMeasurement]) -> dict[str, GroupRows]:
    """The groups that had rows, once for all rules that share them."""
    found = {}
    for rule in [*bound.row_rules, *bound.key_rules, *bound.table_rules]:
        groups = measured[rule.name].groups
        if groups and groups.rows is not None and rule.plan.grouping not in found:
            digests = {group: hashlib.sha256(group.encode()).hexdigest()[:10] for group in groups.rows}
            shows_keys = bound.plan.watch and not any(value.is_private for value in rule.per)
            keys = {digest: key_of(rule, group) for group, digest in digests.items()} if shows_keys else {}
            found[rule.plan.grouping] = GroupRows({digests[group]: n for group, n in groups.rows.items()}, keys)
    return found


def sizes(counts: Iterable[Counts]) -> list[GroupSize]:
    return [GroupSize(evaluated, violations, groups) for (evaluated, violations), groups in Counter(counts).items()]


def key_of(rule: BoundRule, group: str) -> dict[str, Any]:
    texts = [text and text[:MAX_VALUE_LENGTH] for text in json.loads(group)]
    return {value.name: plain(value, text) for value, text in zip(rule.per, texts)}
