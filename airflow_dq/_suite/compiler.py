"""Turns a suite and one run's arguments into a plan or a job."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from airflow_dq._core import fragments, privacy, wire
from airflow_dq._core.errors import InvalidRule, SuiteError, suggestion
from airflow_dq._core.jobs import OWN_TARGET, CheckJob, Destination, ResolvedLocation
from airflow_dq._core.plan import Plan, RepairPlan, RulePlan, WatchPlan
from airflow_dq._core.variable_values import typed
from airflow_dq._core.variables import in_text
from airflow_dq._core.variables_in_sql import possible_names
from airflow_dq._suite import definitions, problems
from airflow_dq._suite.defaults import Defaults
from airflow_dq._suite.location import Location
from airflow_dq._suite.model import Suite
from airflow_dq._suite.usage import variables_in
from airflow_dq.rules import _templates
from airflow_dq.rules._base import RowRule, Rule, Run
from airflow_dq.rules._fields import exactly

_SQL_OF_RULES = ("sql", "filter", "reference_filter", "order_by")


def instant(now: date | str | None, argument: str = "now") -> datetime:
    """The time of a check, in UTC. A time without a zone is taken as UTC."""
    if now is None:
        return datetime.now(UTC)
    try:
        moment = datetime.fromisoformat(now.strip() if isinstance(now, str) else now.isoformat())
        return moment.astimezone(UTC) if moment.tzinfo else datetime.combine(moment.date(), moment.time(), UTC)
    except (ValueError, AttributeError, OverflowError):
        raise SuiteError(f"{argument}: {now!r} is no time. Write it as 2026-03-01T12:00:00Z.") from None


def require_names(
    suite: Suite, references: Collection[str], variables: Collection[str], now: date | str | None
) -> None:
    """What `plan_of` refuses, as far as that can be told before the variables have values."""
    blank, found = dict.fromkeys([*suite.variables, *variables], ""), missing_references(suite, references)
    for part in [suite, suite.defaults, *suite.rules]:
        owner = _label(part, suite) if isinstance(part, Rule) else f"suite '{suite.name}'"
        try:
            for template in _templates.templates_of(part):
                in_text(template, blank)
        except InvalidRule as cause:
            found.append(f"{owner}: {cause}")
    if found:
        raise SuiteError(*found)
    plan_of(without_variables(suite).model_copy(update={"variables": {}}), references, blank, now)


def without_variables(suite: Suite) -> Suite:
    """The suite without its shares, and without the rules that have a variable outside their SQL."""
    rules = [rule for rule in suite.rules if not _templates.templates_of(rule)]
    defaults = suite.defaults.model_copy(update={"coverage": None})
    return suite.model_copy(update={"rules": rules, "defaults": defaults, "max_dropped": None, "dataset": None})


def plan_of(
    suite: Suite, references: Collection[str], variables: Mapping[str, object] | None, now: date | str | None
) -> Plan:
    run = Run(suite._with_default_values(variables), instant(now))
    found = missing_references(suite, references)
    rules, computed, in_doubt = [], {}, dict(suite._file.possible_names if suite._file else {})
    repairs = []
    for name, fragment in suite.repairs.items():
        try:
            repairs.append(_repair_plan(name, fragment, suite, run))
            in_doubt |= _possible_names(repairs[-1].label, [fragment], run.variables)
        except InvalidRule as cause:
            found.append(f"{RepairPlan(name, fragment).label}: {cause}")
    for name, fragment in suite.computed.items():
        try:
            computed[name] = run.substitute(fragment)
            in_doubt |= _possible_names(f"computed column '{name}'", [fragment], run.variables)
        except InvalidRule as cause:
            found.append(f"computed column '{name}': {cause}")
    for rule in suite.rules:
        try:
            rules.append(rule_plan(rule, suite, run))
            stated = [rule._written_sql, *(getattr(rule, key, None) for key in _SQL_OF_RULES)]
            in_doubt |= _possible_names(_label(rule, suite), stated, run.variables)
        except InvalidRule as cause:
            found.append(f"{_label(rule, suite)}: {cause}")
    if found:
        raise SuiteError(*found)
    with naming("max_dropped"):
        max_dropped = _share(suite.max_dropped, run)
    with naming("dataset"):
        dataset = in_text(suite.dataset, run.variables) if suite.dataset else suite.name
    watch = suite.watch
    return Plan(
        suite=suite.name,
        rules=rules,
        now=run.now,
        computed=computed,
        key=suite.key,
        max_records=suite.max_records,
        max_dropped=exactly(max_dropped),
        on_empty=suite.on_empty,
        on_incident=suite.on_incident,
        dataset=dataset,
        watch=WatchPlan(watch.columns, watch.exclude, watch.on_incident or suite.on_incident) if watch else None,
        private=privacy.with_computed(privacy.with_repaired(suite.private, repairs), computed),
        possible_names=in_doubt,
        repairs=repairs,
    )


def _repair_plan(column: str, fragment: str, suite: Suite, run: Run) -> RepairPlan:
    text, defaults = run.substitute(fragment), suite._with_default_values(None)
    digests = {}
    for name in sorted(variables_in(fragment) & run.variables.keys()):
        value = str(typed(run.variables[name]))
        is_default = name in defaults and value == str(typed(defaults[name]))
        digests[name] = "" if is_default else wire.digest(value)
    return RepairPlan(column, text, definitions.repair_digest(fragment), fragments.varies(fragment), digests)


def _possible_names(owner: str, stated: list[Any], variables: Mapping[str, object]) -> dict[str, str]:
    found = (possible_names(fragment, variables) for fragment in stated if isinstance(fragment, str))
    return {text: f"{owner}: the variable '{name}'" for names in found for text, name in names.items()}


@contextmanager
def naming(part: str) -> Iterator[None]:
    try:
        yield
    except InvalidRule as cause:
        raise SuiteError(f"{part}: {cause}" + ("" if str(cause).endswith((".", "?")) else ".")) from None


def _share(stated: Decimal | None, run: Run) -> Decimal | None:
    return _templates.filled(Defaults(coverage=stated), run.variables).coverage


def missing_references(suite: Suite, references: Collection[str]) -> list[str]:
    return [
        f"{_label(rule, suite)}: {_why_missing(name, references)}"
        for rule in suite.rules
        for name in rule._references
        if name not in references
    ]


def _why_missing(name: str, references: Collection[str]) -> str:
    if name == OWN_TARGET:
        return (
            f"the reference '{name}' is the gate's target, and this check has none. Give the gate a target "
            f"(--target), or add '{name}' to references (--ref {name}=PATH)."
        )
    hint = suggestion(name, [known for known in references if known != OWN_TARGET], "references")
    return f"the reference '{name}' was not given. Add it to references. {hint}"


def reads_own_target(suite: Suite, references: Collection[str]) -> bool:
    """Whether a rule has the reference `target`, and neither the suite nor `references` says where that is."""
    is_given = OWN_TARGET in suite.references or OWN_TARGET in references
    return not is_given and any(OWN_TARGET in rule._references for rule in suite.rules)


def _label(rule: Rule, suite: Suite) -> str:
    return f"{suite._origin(rule)}rule '{rule.name}'"


def rule_plan(stated: Rule, suite: Suite, run: Run) -> RulePlan:
    """The digest is that of the rule as it is stated, so that a variable's values share one history."""
    rule = _templates.filled(stated, run.variables)
    coverage = halt_above = max_violations = None
    if isinstance(rule, RowRule):
        coverage, halt_above, max_violations = rule.coverage, rule.halt_above, rule.max_violations
        if max_violations == 0:
            coverage = Decimal(1)
        elif coverage is None:
            coverage = _share(suite.defaults.coverage, run) if max_violations is None else Decimal(0)
    plan = RulePlan(
        name=str(rule.name),
        kind=rule.kind,
        shape=rule._shape(run),
        problem=rule._problem(),
        action=str(rule.action or suite.defaults.action),
        coverage=Fraction(1 if coverage is None else coverage),
        halt_above=exactly(halt_above),
        filter=rule.filter and run.substitute(rule.filter),
        filter_as_written=rule.filter and rule.filter.strip(),
        per=rule.per,
        description=rule.description,
        owner=rule.owner,
        on_incident=rule.on_incident or suite.on_incident,
        origin=suite._origin(rule),
        dimension=rule._dimension,
        max_violations=max_violations,
    )
    repairs = definitions.repairs_of(plan, suite.computed, suite.repairs)
    definition = definitions.digest(stated, definitions.computed_columns_of(plan, suite.computed), repairs)
    legacy = definitions.legacy_digest(stated, suite.computed) if suite.computed and not repairs else definition
    return replace(plan, definition=definition, legacy_definition=None if legacy == definition else legacy)


def with_dataset(suite: Suite, dataset: str | None) -> Suite:
    return suite.model_copy(update={"dataset": str(dataset)}) if dataset else suite


def location_of(given: Any, role: str) -> Location:
    try:
        return Location.model_validate(given)
    except ValidationError as error:
        found = problems.in_fields(error, {}, Location)
        raise SuiteError(*(f"{role}: {problems.describe(problem, {})}" for problem in found)) from None


def resolved(
    location: Location, variables: Mapping[str, object] | None, folder: Path, role: str, now: datetime | None = None
) -> ResolvedLocation:
    """With None for `variables`, templates are left as they are, as when Airflow has yet to render them."""
    if location.incremental and role != "source":
        raise SuiteError(f"{role}: only a source can be incremental. Remove that key, or use where.")
    if variables is None:
        return location._resolved(folder)
    with naming(role):
        found = location_of(location._filled(variables), role)._resolved(folder)
    if found.where is None:
        return found
    with naming(f"{role}: where"):
        if fragments.sees_other_rows(fragments.validate(found.where)):
            raise InvalidRule("it has a subquery or a window function. Use a query for that")
        return replace(found, where=fragments.substitute(found.where, variables, instant(now)))


def resolve_location(
    suite: Suite,
    given: Any,
    stated: Location | None,
    variables: Mapping[str, object] | None,
    folder: Path,
    role: str,
    now: datetime | None = None,
) -> ResolvedLocation:
    """Where to read: at `given`, which is relative to `folder`, or else where the suite states."""
    if isinstance(given, ResolvedLocation):
        return given
    if given is not None:
        own = location_of(given, role)
        merged = own._overriding(stated)
        inherited = [name for name in merged.options if name not in own.options]
        return replace(resolved(merged, variables, folder, role, now), inherited_options=inherited)
    if stated is None:
        raise SuiteError(f"Suite '{suite.name}' has no {role}. State one in the suite, or pass one.")
    return resolved(stated, variables, suite._folder or folder, role, now)


def resolve_references(
    suite: Suite, plan: Plan, given: Mapping[str, Any], variables: Mapping[str, object] | None, folder: Path
) -> dict[str, ResolvedLocation]:
    """The gate's own target is left to the job."""
    return {
        name: resolve_location(
            suite, given.get(name), suite.references.get(name), variables or {}, folder, f"reference '{name}'", plan.now
        )
        for name in plan.references
        if name in given or name in suite.references
    }


def require_mode_for(source: ResolvedLocation, writing: Destination) -> None:
    """A slice that replaced the target, or a partition of it, would remove the slices before it."""
    columns = [name.lower() for name in writing.partition_by or writing.partitions]
    replaces_whole_slices = writing.mode == "overwrite_partitions" and str(source.incremental).lower() in columns
    if source.incremental and writing.mode.startswith("overwrite") and not replaces_whole_slices:
        raise SuiteError(
            f"The source is incremental, so mode {writing.mode} would remove the rows of earlier checks. "
            "Use append or merge."
        )


def check_job(
    suite: Suite,
    *,
    source: Any,
    references: Mapping[str, Any],
    variables: Mapping[str, object] | None,
    now: date | str | None,
    folder: Path,
    with_fingerprints: bool = False,
    destination: Destination | None = None,
) -> CheckJob:
    variables = suite._with_default_values(variables)
    own = [OWN_TARGET] if destination and destination.target else []
    plan = plan_of(suite, {*suite.references, *references, *own}, variables, now)
    locations = resolve_references(suite, plan, references, variables, folder)
    stated = suite.source._resolved(folder) if suite.source else None
    places = [source, suite.source, *references.values(), *suite.references.values()]
    with naming("where"):
        conditions = [problems.keys_of(place).get("where") for place in places]
        plan = replace(plan, possible_names=plan.possible_names | _possible_names("where", conditions, variables))
    source = resolve_location(suite, source, suite.source, variables, folder, "source", plan.now)
    if destination:
        require_mode_for(source, destination)
    return CheckJob(plan, source, locations, with_fingerprints, stated, destination)
