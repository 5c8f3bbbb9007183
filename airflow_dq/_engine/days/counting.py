"""Counts the rules on each day, in as few queries as one check takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.measurements import Drops, RepairMeasurement, RuleMeasurement
from airflow_dq._core.plan import RulePlan
from airflow_dq._core.shapes import Uniqueness
from airflow_dq._engine import backends, other_formats
from airflow_dq._engine.bind import equality
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundKeyRule, BoundRowRule, BoundRule, BoundSuite, BoundTableRule, Counts
from airflow_dq._engine.days import lifting
from airflow_dq._engine.days.dating import DAY, is_among
from airflow_dq._engine.keys import flagging, suspects
from airflow_dq._engine.scan import groups, planner
from airflow_dq._engine.tables import measuring
from airflow_dq._engine.tables.base import GROUP

_ByDayAndGroup = dict[int, dict[str, dict[str, Any]]]  # the aggregates' results, by their SQL
_WHOLE_DAY = equality.group_id([])


class TooManyGroups(SuiteError):
    """All days together have more groups than may reach the driver."""


@dataclass(frozen=True)
class DailySuite:
    """Its rules hold for all days, and its frame has the column DAY."""

    bound: BoundSuite
    days: list[int]
    forms: Mapping[str, Mapping[int, BoundTableRule]]  # of the rules that differ between days

    def only(self, names: Collection[str]) -> DailySuite:
        kinds = ("row_rules", "key_rules", "table_rules")
        kept: dict[str, Any] = {kind: [r for r in getattr(self.bound, kind) if r.name in names] for kind in kinds}
        return replace(self, bound=replace(self.bound, **kept))

    @property
    def rules(self) -> list[BoundRule]:
        return [*self.bound.row_rules, *self.bound.key_rules, *self.bound.table_rules]


@dataclass(frozen=True)
class DayCounts:
    rules: dict[str, RuleMeasurement]
    repairs: dict[str, RepairMeasurement]
    bound: BoundSuite  # with the day's `group_counts`


def for_all_days(bound: BoundSuite, days: list[int], varying: Mapping[str, Sequence[RulePlan]]) -> DailySuite:
    """`varying` has some rules' plans on each day. One that cannot be lifted is left out."""
    if varying:
        plans = [rule for rule in bound.plan.rules if rule.name not in varying]
        plans += [replace(one, name=f"{day}/{name}") for name in varying for day, one in zip(days, varying[name])]
        bound = replace(bind(replace(bound.plan, rules=plans), bound.data.given, bound.references), plan=bound.plan)
    rules = {rule.name: rule for rule in DailySuite(bound, days, {}).rules}
    forms: dict[str, Any] = {}
    for name in varying:
        forms[name] = {day: replace(rules.pop(f"{day}/{name}"), plan=one) for day, one in zip(days, varying[name])}
        with suppress(lifting.NotAlike):
            lifted = lifting.of_rule(forms[name])
            if isinstance(lifted, BoundTableRule):
                _measures(lifted, forms[name])
            rules[name] = lifted
    ordered = [rules[rule.name] for rule in bound.plan.rules if rule.name in rules]
    bound = replace(
        bound,
        key=[],
        row_rules=[rule for rule in ordered if isinstance(rule, BoundRowRule) and not isinstance(rule, BoundKeyRule)],
        key_rules=[_within_days(rule) for rule in ordered if isinstance(rule, BoundKeyRule)],
        table_rules=[rule for rule in ordered if isinstance(rule, BoundTableRule)],
    )
    return DailySuite(bound, days, forms)


def _within_days(rule: BoundKeyRule) -> BoundKeyRule:
    if not isinstance(rule.plan.shape, Uniqueness):
        return rule
    return replace(rule, key=replace(rule.key, parts=[*rule.key.parts, DAY]))


def counted(suite: DailySuite) -> dict[int, DayCounts]:
    bound = suite.bound
    repairs = {
        one.plan.column: [f"count_if({test or 'FALSE'})" for test in (one.changed, one.failed)] for one in bound.repairs
    }
    wanted = [(_WHOLE_DAY, aggregate) for both in repairs.values() for aggregate in both]
    wanted += [(rule.group, _in_scope(rule)) for rule in suite.rules]
    wanted += [(rule.group, f"count_if({rule.violation})") for rule in bound.row_rules]
    measures = {rule.name: _measures(rule, suite.forms.get(rule.name)) for rule in bound.table_rules}
    wanted += [(rule.group, measure) for rule in bound.table_rules for measure in measures[rule.name].values()]
    found = _aggregated(bound.data.frame, wanted)
    flagged, columns = flagging.flag(bound, bound.key_rules, [], "FALSE")
    of_keys = _aggregated(flagged, [(rule.group, f"count_if({columns[rule.name]})") for rule in bound.key_rules])

    by_day = {}
    for day in suite.days:
        changes = {name: [found[_WHOLE_DAY][day][""][one] or 0 for one in both] for name, both in repairs.items()}
        by_day[day] = DayCounts(
            {}, {name: RepairMeasurement(n, failed) for name, (n, failed) in changes.items()}, bound
        )
    for rule in [*bound.row_rules, *bound.key_rules]:
        totals, test = (of_keys, columns[rule.name]) if rule.name in columns else (found, rule.violation)
        in_scope, violations = _in_scope(rule), f"count_if({test})"
        for day, one in by_day.items():
            counts = {
                group: Counts(row[in_scope], totals[rule.group][day][group][violations] or 0)
                for group, row in found[rule.group][day].items()
                if row[in_scope]
            }
            by_day[day] = _with_row_rule(one, rule, counts)
    for table_rule in bound.table_rules:
        figures = _figures(bound, table_rule, measures[table_rule.name], found[table_rule.group])
        for day, one in by_day.items():
            form = suite.forms.get(table_rule.name, {}).get(day, table_rule)
            evaluated = sum(own.get(measuring.ROWS, 0) for own in figures[day].values())
            one.rules[table_rule.name] = measuring.judged(bound, form, evaluated, figures[day])
    return by_day


def _with_row_rule(day: DayCounts, rule: BoundRowRule, counts: dict[str, Counts]) -> DayCounts:
    bound = replace(day.bound, group_counts={**day.bound.group_counts, rule.name: counts}) if rule.per else day.bound
    day.rules[rule.name] = RuleMeasurement(
        evaluated=sum(found.evaluated for found in counts.values()),
        violations=sum(found.violations for found in counts.values()),
        groups=groups.of_row_rule(bound, rule) if rule.per else None,
    )
    return replace(day, bound=bound)


def _in_scope(rule: BoundRule) -> str:
    return f"count_if({rule.scope})" if rule.scope else "count(*)"


def _measures(rule: BoundTableRule, forms: Mapping[int, BoundTableRule] | None) -> dict[str, str]:
    if not forms:
        return {name: measure.sql for name, measure in rule.check.measures(rule.scope or "TRUE").items()}
    each = {day: _measures(form, None) for day, form in forms.items()}
    if len({tuple(own) for own in each.values()}) > 1:
        raise lifting.NotAlike
    return {name: lifting.of_sql({day: own[name] for day, own in each.items()}) for name in each[max(each)]}


def _aggregated(frame: DataFrame, wanted: Iterable[tuple[str, str]]) -> dict[str, _ByDayAndGroup]:
    """Each aggregate comes after the SQL for its groups, by which the result is. Those with the same share a query."""
    aggregates: dict[str, dict[str, None]] = defaultdict(dict)
    for group, aggregate in wanted:
        aggregates[group][aggregate] = None
    found: dict[str, _ByDayAndGroup] = {}
    for group, texts in aggregates.items():
        named = [f"{text} AS m{n}" for n, text in enumerate(texts)]
        found[group] = defaultdict(dict)
        for day, key, *results in _collected(
            backends.aggregate(frame.selectExpr("*", f"{group} AS {GROUP}"), [DAY, GROUP], named)
        ):
            found[group][day][key] = dict(zip(texts, results))
    return found


def _collected(figures: DataFrame) -> list[Any]:
    rows = figures.limit(groups.MAX_GROUPS + 1).collect()
    if len(rows) > groups.MAX_GROUPS:
        raise TooManyGroups(f"All days together have over {groups.MAX_GROUPS:,} groups.")
    return rows


def _figures(
    bound: BoundSuite, rule: BoundTableRule, measures: dict[str, str], found: _ByDayAndGroup
) -> _ByDayAndGroup:
    """The check's own queries know one column of groups, so that names the day too."""
    figures: _ByDayAndGroup = defaultdict(dict)
    named = {**measures, measuring.ROWS: _in_scope(rule)}
    for day, by_group in found.items():
        for group, row in by_group.items():
            if row[_in_scope(rule)] or not rule.per:
                figures[day][group] = {name: row[text] for name, text in named.items()}
    rows = bound.data.frame.where(rule.scope or "TRUE")
    rows = rows.selectExpr("*", f"concat(CAST({DAY} AS STRING), '|', {rule.group}) AS {GROUP}")

    def gather(queries: list[DataFrame]) -> None:
        for row in (row for query in queries for row in _collected(query)):
            number, _, key = row[GROUP].partition("|")
            figures[int(number)].setdefault(key, {}).update(row.asDict())

    gather(rule.check.queries(rows))
    gather(rule.check.later_queries(rows, [own for by_group in figures.values() for own in by_group.values()]))
    return figures


def dropped(
    suite: DailySuite, counts: Mapping[int, DayCounts], drops: Mapping[int, Drops]
) -> tuple[dict[int, int], set[int]]:
    """The rows that each day drops. And the days on which a column may be in another format, and so drop none."""
    bound, days = suite.bound, [day for day, found in drops.items() if found]
    if not days:
        return {}, set()
    row_rules, key_rules = (
        [one for rule in rules if (one := _as_dropping(rule, counts, drops))]
        for rules in (bound.row_rules, bound.key_rules)
    )
    frame, is_dropped = bound.data.frame, planner.any_violation(row_rules)
    if key_rules:
        frame, columns = _flagged(replace(bound, key_rules=key_rules), is_dropped)
        is_dropped = sql.any_of([is_dropped, *columns.values()])
    doubts = [doubt for rule in [*row_rules, *key_rules] for doubt in other_formats.doubts(rule)]
    totals = [f"count_if({is_dropped}) AS n", f"{sql.any_of(doubts)} AS is_doubtful"]
    found = backends.aggregate(frame.where(is_among(days)), [DAY], totals).collect()
    return {day: rows or 0 for day, rows, _ in found}, {day for day, _, is_doubtful in found if is_doubtful}


def _flagged(bound: BoundSuite, dropped_by_rows: str) -> tuple[DataFrame, dict[str, str]]:
    """All rows. Choosing among copies shuffles whole rows, so only the suspects take part in that."""
    names = [rule.name for rule in bound.key_rules]
    if any(isinstance(rule.plan.shape, Uniqueness) for rule in bound.key_rules):
        bound = suspects.narrowed(bound, names)
    flagged, columns = flagging.flag(bound, bound.key_rules, names, dropped_by_rows)
    is_suspect, frame = suspects.condition(bound.key_rules), bound.data.frame
    if is_suspect == "TRUE":
        return flagged, columns
    others = frame.where(f"NOT {sql.is_true(is_suspect)}").selectExpr("*", *(f"FALSE AS {c}" for c in columns.values()))
    return others.union(flagged.selectExpr(*map(sql.name, others.columns))), columns


def _as_dropping(rule: Any, counts: Mapping[int, DayCounts], drops: Mapping[int, Drops]) -> Any:
    """The rule, for the days and groups in which it drops. None if it never does."""
    days_by_scope = defaultdict(list)
    for day, found in drops.items():
        for narrower in groups.as_dropping(counts[day].bound, [replace(rule, scope=None)], found):
            days_by_scope[narrower.scope or "TRUE"].append(day)
    if not days_by_scope:
        return None
    where = sql.any_of(sql.all_of([is_among(days), scope]) for scope, days in days_by_scope.items())
    return replace(rule, scope=sql.all_of([where, rule.scope]) if rule.scope else where)
