"""Hands each series that a check belongs to to its detector."""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from airflow_dq._core import headings, privacy
from airflow_dq._core.measurements import GroupRows, Measurements, RepairMeasurement
from airflow_dq._core.plan import Plan, RepairPlan, RulePlan
from airflow_dq._core.policy import Trends
from airflow_dq._core.profile import BatchProfile
from airflow_dq._core.report import Group, Trend
from airflow_dq.history import _absences, _bands, _incidents
from airflow_dq.history._baselines import Baselines, Earlier, Past
from airflow_dq.history._entries import Origin, Point
from airflow_dq.history._forecasts import Reading
from airflow_dq.history._shares import Share
from airflow_dq.history._store import HistoryStore
from airflow_dq.history._watch import changes


def trends(store: HistoryStore, plan: Plan, measured: Measurements, origin: Origin) -> Trends:
    return against(Baselines(store, plan, origin), plan, measured, origin.at)


def against(baselines: Past, plan: Plan, measured: Measurements, at: datetime, without: Collection[str] = ()) -> Trends:
    """The rules named in `without` get no trend."""
    series = len(plan.rules) + len(plan.repairs)
    checks, sigmas = baselines.checks() if series else [], _bands.sigmas_for(series)
    gone = {
        grouping: _absences.groups(_groups_of(grouping, checks), at, measured.rows, found, sigmas)
        for grouping, found in measured.group_rows.items()
    }
    rules: dict[str, Trend] = {}
    vanished: dict[str, list[Group]] = {}
    for rule in (one for one in plan.rules if one.name not in without):
        rules[rule.name] = _of_rule(rule, measured, checks, at, sigmas)
        if (groups := gone.get(rule.grouping)) and measured.rules[rule.name].evaluated:
            rules[rule.name] = _absences.with_groups(rules[rule.name], rule, groups)
            vanished[rule.name] = _absences.listed(rule, groups, plan)
    volume = _incidents.volume(baselines.volumes(), Reading(at, measured.rows, 1), sigmas)
    repairs = {repair.column: _of_repair(repair, measured, checks, at, sigmas) for repair in plan.repairs}
    found = Trends(rules, volume, vanished, repairs=repairs)
    if not (plan.watch and measured.profile):
        return found
    past, now = baselines.profiles(), changes.Profiled(at, measured.profile)
    listed = changes.changes(plan.watch, past, now)
    return replace(found, changes=listed, watch_message=changes.summary(past, now, listed))


def without_unknown_headings(store: HistoryStore, plan: Plan, profile: BatchProfile, origin: Origin) -> BatchProfile:
    """A header of which neither the suite nor an earlier check knows a name may be a row."""
    past = Baselines(store, plan, origin).profiles() if profile.unconfirmed else []
    known = {name for earlier in past for name in earlier.profile.schema if not headings.is_position(name)}
    if not known or headings.are_confirmed(profile.unconfirmed, known):
        return profile
    return profile.renamed(lambda name: headings.by_position(name, profile.unconfirmed))


def _of_rule(rule: RulePlan, measured: Measurements, checks: list[Earlier], at: datetime, sigmas: float) -> Trend:
    points = [(check, point) for check in checks if (point := check.point(rule.name))]
    # Accepting a check does not make a rule's own failure in it usual.
    points = [(c, p) for c, p in points if c.acceptance_of(rule.name) or not (p.is_excused or p.outcome == "halt")]
    definitions = _definitions(rule, [point for _, point in points])
    series, found = [pair for pair in points if pair[1].definition in definitions], measured.rules[rule.name]
    observed = privacy.roughly(found.magnitude) if found.magnitude else found.observed
    if not rule.judges_table:
        rates = [Share(c.at, p.violations, p.evaluated, c.acceptance_of(rule.name)) for c, p in series if p.evaluated]
        trend = _incidents.rate(rates, Share(at, found.violations, found.evaluated), sigmas)
    elif isinstance(observed, int | float) and math.isfinite(observed):
        past = [
            Reading(check.at, point.number, point.evaluated, check.acceptance_of(rule.name))
            for check, point in series
            if point.number is not None
        ]
        trend = _incidents.observed(past, Reading(at, observed, found.evaluated), sigmas)
        if found.magnitude and trend.baseline is not None:
            trend = Trend(trend.incident, None, privacy.incident_message(trend.incident))
    else:
        trend = Trend(False, None, "The rule observed no number to compare")
    if rule.filter and measured.rows and not found.evaluated:
        scopes = [Share(c.at, point.evaluated, c.rows, c.acceptance_of(rule.name)) for c, point in series if c.rows]
        if message := _absences.of_filter(scopes, Share(at, 0, measured.rows), sigmas):
            return Trend(True, trend.baseline, message)
    if trend.baseline is None and not found.magnitude and len(series) < len(points):
        return replace(trend, message=f"{trend.message} since the rule's definition changed")
    return trend


def _of_repair(repair: RepairPlan, measured: Measurements, checks: list[Earlier], at: datetime, sigmas: float) -> Trend:
    points = [(check, point) for check in checks if (point := check.point(repair.series)) and point.evaluated]
    rates = [
        Share(check.at, point.violations, point.evaluated, accepted)
        for check, point in points
        if point.definition == repair.definition
        if (accepted := check.acceptance_of(repair.series)) or point.outcome != "halt"
    ]
    changed = measured.repairs.get(repair.column, RepairMeasurement()).rows_changed
    trend = _incidents.rate(rates, Share(at, changed, measured.rows), sigmas, counted="change", whose="repair")
    if trend.baseline is None and any(point.definition != repair.definition for _, point in points):
        return replace(trend, message=f"{trend.message} since the repair changed")
    return trend


def _groups_of(grouping: str, checks: list[Earlier]) -> list[_absences.Grouped]:
    return [
        _absences.Grouped(check.at, check.rows, GroupRows(**check.group_rows[grouping]), bool(check.acceptance))
        for check in checks
        if check.rows and check.group_rows and grouping in check.group_rows
    ]


def _definitions(rule: RulePlan, points: list[Point]) -> set[str | None]:
    """The digests under which this very rule is stored.

    Its legacy digest also changes with computed columns that it does not use. So each point remembers the
    legacy digest of its day, which still leads to the entries of older releases after such an edit.
    """
    remembered = {point.legacy_definition for point in points if point.definition == rule.definition}
    return {rule.definition, rule.legacy_definition, *remembered}
