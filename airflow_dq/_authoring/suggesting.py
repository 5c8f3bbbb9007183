"""Proposes rules for a table, checks them all on it, and writes up those that hold."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from decimal import Decimal

from airflow_dq._authoring import foreign_keys, keys, profiling, proposals
from airflow_dq._authoring.draft import Draft, Keys, percent, without_variables
from airflow_dq._authoring.foreign_keys import KeyedTable
from airflow_dq._authoring.proposals import Choice, Proposal
from airflow_dq._core import messages
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.report import RuleResult
from airflow_dq._core.variables import verbatim
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.checking import report_without_history
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources
from airflow_dq._suite import compiler
from airflow_dq._suite.model import Suite

_FEWEST_KEYS = 4  # fewer values are distinct by chance
_PERSONAL = ("email", "card_number", "ip")
# The shares of violations that a suggested coverage may allow.
_TOLERATED = [
    Decimal(share)
    for share in ("0.0001", "0.001", "0.005", "0.01", "0.02", "0.03", "0.05", "0.07", "0.1", "0.15", "0.25")
]


@dataclass(frozen=True)
class Studied(KeyedTable):
    table: Table
    draft: Draft


def suggest(env: SparkEnvironment, location: ResolvedLocation, name: str) -> Draft:
    return studied(env, location, name).draft


def studied(env: SparkEnvironment, location: ResolvedLocation, name: str) -> Studied:
    table = sources.read(env, location)
    Dataset(table)  # refuses duplicate and reserved column names
    table.repeated.clear()  # the draft's schema rule names each column of a repeated heading
    columns = profiling.sample_columns(table)
    uncached = table
    with ExitStack() as cached:
        if (table.from_text or location.kind == "jdbc") and env.backend.can_cache:
            # A compressed file is one task, and parsing its numbers takes longer than reading it.
            table = table.with_same_rows(table.frame.repartition(2 * (os.cpu_count() or 1)))
            cached.callback(table.frame.persist().unpersist)
        profile = profiling.profile(table.frame, columns)
        draft = Draft({"name": name, "source": _location(location), "defaults": {"action": "warn"}})
        draft.heading.append(f"Suggested from {profile.rows:,} rows. Every rule only warns: review each.")
        kinds = {field.name: proposals.type_of(field.dataType) for field in table.frame.schema}
        for column in profile.columns if table.omits_nulls else []:
            if column.count < min(proposals.MIN_VALUES, profile.rows) and len(kinds) > 1:
                kinds.pop(column.value.name, None)  # a rare key of JSON may be in no record of the next batch
        draft.add({"kind": "schema", "columns": list(kinds) if table.from_text else kinds}, "The current columns")
        if commas := [column.value.name for column in profile.columns if proposals.has_decimal_commas(column)]:
            draft.heading.append(f"If {commas[0]!r} has decimal commas, suggest again with --option decimal=,")
        is_small = profile.rows < proposals.MIN_VALUES
        if is_small:
            draft.heading.append(f"Rules on values are suggested only from {proposals.MIN_VALUES} rows or more.")
        key = keys.find(table.frame, profile) if profile.rows >= _FEWEST_KEYS else None
        unique = [[Proposal({"kind": "unique", "columns": key.names}, max_violations=keys.MAX_COPIES)]] if key else []
        _add_what_holds(draft, table, unique + ([] if is_small else _choices(profile)), {})
    if private := [rule["column"] for rule, _ in draft.rules if rule.get("format") in _PERSONAL]:
        draft.keys["private"] = private
        draft.heading.append("private keeps values out of reports and the history. Add other personal columns.")
    draft.keys["watch"] = "all"
    draft.heading.append("watch compares each column with its past. Outside Airflow, give the check a --history.")
    return Studied(name, profile, key if "key" in draft.keys else None, uncached, draft)


def add_foreign_keys(child: Studied, tables: list[Studied]) -> None:
    choices = list(foreign_keys.choices(child, list(tables)))
    proposed = {proposal.rule["reference"] for choice in choices for proposal in choice}
    _add_what_holds(child.draft, child.table, choices, {one.name: one.table for one in tables if one.name in proposed})
    used = {rule.get("reference") for rule, _ in child.draft.rules}
    if references := {one.name: one.draft.keys["source"] for one in tables if one.name in used}:
        child.draft.keys["references"] = references


def _location(location: ResolvedLocation) -> Keys:
    options = {name: verbatim(value) for name, value in location.options.items()}
    address: object = verbatim(location.address)
    if location.kind == "jdbc":
        address = {"url" if options.pop("url", None) else "conn_id": address, "table": options.pop("dbtable")}
    stated = {location.kind: address, "format": location.format, "options": options}
    return {key: value for key, value in stated.items() if value}


def _choices(profile: profiling.Profile) -> list[Choice]:
    choices = []
    for column in profile.columns:
        for choice in proposals.for_column(column, profile.rows):
            on_column = {"column": column.value.name, "filter": column.filter}
            choices.append([replace(proposal, rule=on_column | proposal.rule) for proposal in choice])
    return choices


def _add_what_holds(draft: Draft, table: Table, choices: list[Choice], references: Mapping[str, Table]) -> None:
    proposed = [proposal for choice in choices for proposal in choice]
    rules = [{**without_variables(proposal.rule), "name": str(position)} for position, proposal in enumerate(proposed)]
    if not rules:
        return
    suite = Suite.model_validate({**draft.keys, "max_records": 0, "rules": rules})
    plan = compiler.plan_of(suite, references, None, None)
    results = iter(report_without_history(bind(plan, table, references)).rules)
    for choice in choices:
        tried = [(proposal, next(results)) for proposal in choice]
        _add_first_that_holds(draft, tried)


def _add_first_that_holds(draft: Draft, tried: list[tuple[Proposal, RuleResult]]) -> None:
    for proposal, result in tried:
        rule = _with_coverage(proposal, result)
        if rule is not None:
            draft.add(rule, _evidence(proposal, result))
            if rule["kind"] == "unique":
                draft.keys["key"] = rule["columns"]
            return


def _with_coverage(proposal: Proposal, result: RuleResult) -> Keys | None:
    """The rule with the coverage that it needs, if any. None if too many rows violate it."""
    rows, violations = result.evaluated, result.violations
    if not violations and not proposal.expects_exceptions:
        return proposal.rule
    if violations > proposal.max_violations * rows:
        return None
    # By chance alone, another sample of this size exceeds this at most once in 100,000 times.
    to_allow = proposal.headroom * violations + 10
    for share in _TOLERATED:
        if share * rows >= to_allow:
            return {**proposal.rule, "coverage": percent(1 - share)}
    return None


def _evidence(proposal: Proposal, result: RuleResult) -> str:
    rows, violations = result.evaluated, result.violations
    if violations:
        counted = f"{violations:,} of {rows:,} rows ({messages.percent(violations, rows)}) do not pass"
    elif proposal.expects_exceptions:
        counted = f"All {rows:,} rows pass, but more data may bring exceptions"
    else:
        counted = f"All {rows:,} rows pass"
    return f"{proposal.evidence}. {counted}" if proposal.evidence else counted
