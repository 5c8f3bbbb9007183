"""What a plan will cost, step by step, for people to read. It runs no rule."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date, datetime

from pyspark.sql import types

from airflow_dq._core import privacy
from airflow_dq._core.messages import PRIVATE, amount
from airflow_dq._core.plan import Plan, RulePlan, is_private
from airflow_dq._core.shapes import Compared, Condition, Cost, Holds, InRange, Not, OneOf, Test, Values
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.columns import TEXT, Value, types_in
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import planner, row_rules
from airflow_dq._engine.tables import measuring


@dataclass(frozen=True)
class Step:
    title: str
    scans: list[str]
    shuffles: list[str]
    sql: dict[str, str] = field(default_factory=dict)
    is_certain: bool = True


def steps(plan: Plan, bound: BoundSuite | None) -> list[Step]:
    """Without the data's columns, which `bound` has, the SQL is only what the suite itself states."""
    key_rules = [rule for rule in plan.rules if rule.shape.judges == "key"]
    found = [_shared_scan(plan, len(plan.rules) - len(key_rules), bound)]
    found += [_suspect_keys(rule, bound) for rule in key_rules]
    for per in dict.fromkeys(tuple(rule.per) for rule in plan.rules if rule.per and not rule.judges_table):
        found.append(Step(f"Count violations per {', '.join(per)}", ["the source"], ["counts for each group"]))
    found += [_own_queries(rule) for rule in plan.rules if rule.judges_table and (rule.per or rule.shape.cost())]
    if plan.watch:
        found.append(Step("Profile a sample of the watched columns", ["the source"], ["the sampled rows"]))
    if key_rules:
        references = dict.fromkeys(name for rule in key_rules for name in rule.references)
        scans = ["the source", *(f"reference {name}" for name in references)]
        shuffles = [f"the suspect rows, for {rule.name}" for rule in key_rules]
        found.append(Step("Only if there are suspect keys: judge their rows", scans, shuffles, is_certain=False))
    return _without_private_keys(found, bound) if bound else found


def _without_private_keys(found: list[Step], bound: BoundSuite) -> list[Step]:
    """The SQL that compares a struct as a whole names its keys, which can be data."""
    named = privacy.words_of(bound.plan)
    kinds = [
        kind for one in bound.data.values if is_private(one.name, bound.plan.private) for kind in types_in(one.type)
    ]
    keys = {name for kind in kinds if isinstance(kind, types.StructType) for name in kind.names}
    quoted = [f"`{key.replace('`', '``')}`" for key in keys if key.lower() not in named]
    return [
        replace(
            step, sql={name: PRIVATE if any(key in text for key in quoted) else text for name, text in step.sql.items()}
        )
        for step in found
    ]


def readings(bound: BoundSuite) -> list[str]:
    """How the suite reads a text file's columns, with a line for each rule or piece of SQL."""
    if not bound.data.table.from_text:
        return []
    found = dict(bound.readings)
    for rule in bound.row_rules:
        if isinstance(rule.plan.shape, Values):
            texts = [value for value in rule.values if value.text or isinstance(value.type, TEXT)]
            found[f"rule '{rule.name}'"] = [f"{value.name} {_reading(rule.plan.shape.test, value)}" for value in texts]
    return [f"{owner}: {'; '.join(columns)}" for owner, columns in found.items() if columns]


def _reading(test: Test, value: Value) -> str:
    test = test.test if isinstance(test, Not) else test
    if value.text:
        return f"as {value.type.simpleString()}, by the schema"
    if isinstance(test, Compared):
        return (
            "by each value: as a number, a time or text"
            if test.relation in ("=", "!=")
            else "by each value: as a number or a time"
        )
    if isinstance(test, (InRange, OneOf)):
        nouns = {str: "text", bool: "a boolean", date: "a time", datetime: "a time"}
        stated = test.values if isinstance(test, OneOf) else test.limits.values()
        return f"as {' or '.join(dict.fromkeys(nouns.get(type(one), 'a number') for one in stated))}"
    return f"as {test.type}" if isinstance(test, Holds) and test.type else "as text"


def _shared_scan(plan: Plan, rules: int, bound: BoundSuite | None) -> Step:
    title = f"Count the rows, and measure {amount(rules, 'rule')}"
    title += f" and {amount(len(plan.repairs), 'repair')}" if plan.repairs else ""
    repairs = {repair.label: repair.sql for repair in plan.repairs}
    scans, shuffles = ["the source"], ["counts and a few sampled records"]
    if bound is None:
        stated = {rule.name: rule.shape.sql for rule in plan.rules if isinstance(rule.shape, Condition)}
        return Step(title, scans, shuffles, repairs | stated)
    scan = row_rules.planned(bound)
    if scan.prefilter:
        scans = ["the source's suspect rows, skipping what statistics clear", "the source's number of rows"]
    sql = repairs | {f"every row ({amount(len(planner.merged(bound.row_rules)), 'test')})": scan.guard}
    for rule in bound.row_rules:
        sql[f"suspect rows, {rule.name}"] = rule.violation
    for table_rule in bound.table_rules:
        for figure, measure in measuring.shared_measures(table_rule).items():
            sql[f"{table_rule.name}, {figure}"] = measure.sql
    return Step(title, scans, shuffles, sql)


def _own_queries(rule: RulePlan) -> Step:
    cost = rule.shape.cost() or Cost([], [])
    if rule.per:
        cost = Cost(["the source", *cost.scans], ["figures for each group", *cost.shuffles])
    return Step(f"Judge {rule.name}", cost.scans, cost.shuffles, rule.shape.other_sql())


def _suspect_keys(rule: RulePlan, bound: BoundSuite | None) -> Step:
    cost, sql = rule.shape.cost() or Cost([], []), {}
    if bound:
        (key_rule,) = (found for found in bound.key_rules if found.name == rule.name)
        sql = {"key": ", ".join(key_rule.key.parts), "of rows": suspects.is_compared(key_rule)}
        if not key_rule.key.hashable:
            return Step(f"For {rule.name}, every row is a suspect: its key has no exact hash", [], [], sql)
    return Step(f"Find suspect keys for {rule.name}", cost.scans, cost.shuffles, sql)
