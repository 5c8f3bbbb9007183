"""What follows from the numbers. These are pure functions, and shares are fractions, so nothing is rounded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from airflow_dq._core import messages, privacy, wire
from airflow_dq._core.jobs import CheckJob, Decision
from airflow_dq._core.measurements import Drops, Groups, Measurements, RepairMeasurement, RuleMeasurement
from airflow_dq._core.plan import Plan, RepairPlan, RulePlan
from airflow_dq._core.report import (
    Approval,
    Change,
    Group,
    KeptStaging,
    RepairResult,
    Report,
    RuleResult,
    Trend,
    Waiver,
    WatchResult,
)

SEVERITY = ("pass", "warn", "drop", "halt")


@dataclass(frozen=True)
class Trends:
    """How a check's numbers compare with those in the history."""

    rules: dict[str, Trend]
    volume: Trend
    vanished: dict[str, list[Group]] = field(default_factory=dict)  # by rule
    changes: list[Change] = field(default_factory=list)
    watch_message: str = ""
    repairs: dict[str, Trend] = field(default_factory=dict)  # by column


def worst(outcomes: Iterable[str]) -> str:
    return max(outcomes, key=SEVERITY.index, default="pass")


def is_worse(outcome: str, other: str) -> bool:
    return SEVERITY.index(outcome) > SEVERITY.index(other)


def outcome_of_counts(rule: RulePlan, evaluated: int, violations: int) -> str:
    if rule.judges_table:
        return rule.action if violations else "pass"
    if rule.halt_above is not None and violations > rule.halt_above * evaluated:
        return "halt"
    return "pass" if violations <= rule.tolerated(evaluated) else rule.action


def outcome(rule: RulePlan, measured: RuleMeasurement) -> str:
    """A rule with `per` has the outcome of its worst group."""
    if measured.groups:
        return worst(outcome_of_counts(rule, size.evaluated, size.violations) for size in measured.groups.violating)
    return outcome_of_counts(rule, measured.evaluated, measured.violations)


def drops(plan: Plan, measured: Mapping[str, RuleMeasurement]) -> Drops:
    """The rules, among those measured, whose outcome is drop."""
    found = {}
    for rule in plan.rules:
        if rule.name in measured and rule.action == "drop":
            counted = outcome(rule, measured[rule.name])
            if counted == "drop" or (counted == "halt" and rule.halt_is_lifted):
                found[rule.name] = min(1 - rule.coverage, Fraction(1) if rule.halt_above is None else rule.halt_above)
    return found


def halting(plan: Plan, measured: Measurements) -> list[str]:
    """The rules whose counts halt the check, by themselves or through `max_dropped`."""
    rules = [rule for rule in plan.rules if not rule.halt_is_lifted]
    halts = [rule.name for rule in rules if outcome(rule, measured.rules[rule.name]) == "halt"]
    return halts or (list(drops(plan, measured.rules)) if _drops_too_many(plan, measured) else [])


def possible_drops(plan: Plan) -> tuple[set[str], set[str]]:
    """Before counting: the rules that drop any violation, and those for which that depends on the count."""
    dropping = [rule for rule in plan.rules if rule.action == "drop"]
    certain = {rule.name for rule in dropping if rule.coverage == 1 and rule.halt_above is None}
    return certain, {rule.name for rule in dropping} - certain


def decide(
    plan: Plan, measured: Measurements, trends: Trends | None = None, waivers: Mapping[str, Waiver] | None = None
) -> Report:
    results = [_result(rule, measured.rules[rule.name]) for rule in plan.rules]
    if trends:
        results = [_with_trend(rule, result, trends) for rule, result in zip(plan.rules, results)]
    results = [
        replace(_lifted(result), waiver=(waivers or {}).get(rule.name)) if rule.halt_is_lifted else result
        for rule, result in zip(plan.rules, results)
    ]
    repairs = [_repair_result(plan, repair, measured, trends) for repair in plan.repairs]
    outcomes = [*(result.outcome for result in results), *(result.outcome for result in repairs)]
    verdict, escalation = _verdict(plan, worst(outcomes), measured)
    if trends and trends.volume.incident and is_worse(plan.on_incident, verdict):
        verdict, escalation = plan.on_incident, f"{trends.volume.message} (on_incident: {plan.on_incident})"
    watch = None
    if trends and plan.watch:
        watch = WatchResult(plan.watch.on_incident if trends.changes else "pass", trends.watch_message)
        if is_worse(watch.outcome, verdict):
            verdict, escalation = watch.outcome, watch.message
    audited = measured.audited
    return Report(
        suite=plan.suite,
        rows=measured.rows,
        rows_dropped=measured.rows_dropped,
        verdict=verdict,
        rules=results,
        now=plan.now.isoformat(),
        plan=wire.digest(plan),
        escalation=escalation,
        dataset=plan.dataset,
        volume=trends.volume if trends else None,
        watch=watch,
        changes=trends.changes if trends else [],
        kept_staging=KeptStaging(audited.staging, audited.until) if audited and verdict == "halt" else None,
        repairs=repairs,
        warnings=list(map(messages.for_hidden, measured.hidden)),
    )


def decision(job: CheckJob, measured: Measurements, report: Report) -> Decision:
    dropping = drops(job.plan, measured.rules)
    found = Decision(job, measured.rows, measured.rows_dropped, dropping, measured.fingerprints, measured.staging)
    if not (job.may_be_approved and report.verdict == "halt"):
        return found
    plan = job.plan.with_halts_lifted({rule.name for rule in report.rules if rule.outcome == "halt"})
    dropped = measured.rows_dropped if measured.rows_dropped_if_approved is None else measured.rows_dropped_if_approved
    lifted = replace(found, check=replace(job, plan=plan), drops=drops(plan, measured.rules), rows_dropped=dropped)
    return replace(found, if_approved=lifted)


def approved(report: Report, rows_dropped: int, approval: Approval) -> Report:
    """The report of a halted check, with every halt lifted."""
    results = [_lifted(result) for result in report.rules]
    watch = report.watch
    return replace(
        report,
        rows_dropped=rows_dropped,
        verdict=worst(["warn", *(result.outcome for result in results)]),
        rules=results,
        watch=replace(watch, outcome="warn") if watch and watch.outcome == "halt" else watch,
        approval=approval,
        kept_staging=None,
        repairs=[replace(one, outcome="warn") if one.outcome == "halt" else one for one in report.repairs],
    )


def _lifted(result: RuleResult) -> RuleResult:
    """Without its halt, a failed drop rule still drops, and any other warns."""
    if result.outcome != "halt":
        return result
    lifted = "drop" if result.action == "drop" and not result.passed else "warn"
    groups = [replace(group, outcome=lifted) if group.outcome == "halt" else group for group in result.groups]
    return replace(result, outcome=lifted, groups=groups, halt_lifted=True)


def idle_report(plan: Plan) -> Report:
    """For a stream in which nothing arrived. There was no batch, so not even an empty one can fail."""
    nothing = RuleMeasurement(evaluated=0, violations=0, finding="the rule saw no rows")
    return decide(replace(plan, on_empty="pass"), Measurements(0, 0, {rule.name: nothing for rule in plan.rules}))


def _verdict(plan: Plan, worst_outcome: str, measured: Measurements) -> tuple[str, str | None]:
    """Return the verdict, and the reason if the suite's own limits made it worse than every outcome."""
    rows, dropped, audited = measured.rows, measured.rows_dropped, measured.audited
    if audited and audited.deletes_too_many:
        lost, before = audited.rows_lost, audited.rows_before
        return "halt", (
            f"the table would lose {lost:,} of its {before:,} rows ({messages.percent(lost, before)}), "
            f"more than max_deleted ({messages.percent(*audited.max_deleted.as_integer_ratio())})"
        )
    for rule, count in measured.orphans.items():
        return "halt", (
            f"this load removes the parent of {messages.amount(count, 'row')} that the target keeps (rule {rule}). "
            "Load the changes to those rows with it, or delete them first"
        )
    if (audited.is_empty if audited else rows == 0) and is_worse(plan.on_empty, worst_outcome):
        cause = "the job wrote nothing to its staging" if audited else "the source has no rows"
        return plan.on_empty, f"{cause} (on_empty: {plan.on_empty})"
    if worst_outcome != "halt" and plan.max_dropped is not None and _drops_too_many(plan, measured):
        return "halt", (
            f"{dropped:,} of {rows:,} rows ({messages.percent(dropped, rows)}) would be dropped, "
            f"more than max_dropped ({messages.percent(*plan.max_dropped.as_integer_ratio())})"
        )
    return worst_outcome, None


def _drops_too_many(plan: Plan, measured: Measurements) -> bool:
    return plan.max_dropped is not None and measured.rows_dropped > plan.max_dropped * measured.rows


def _result(rule: RulePlan, measured: RuleMeasurement) -> RuleResult:
    found, groups = outcome(rule, measured), measured.groups
    groups_failed = _count_failed(rule, groups) if groups else None
    of_groups = messages.for_groups(rule, groups.total, groups_failed or 0) if groups else ""
    if rule.judges_table:
        finding = ". ".join(filter(None, [of_groups or measured.finding, measured.hint]))
        message = messages.for_table(rule, finding, bool(measured.violations))
    else:
        message = messages.for_rows(rule, measured.evaluated, measured.violations, found, of_groups, measured.hint)
    return RuleResult(
        name=rule.name,
        kind=rule.kind,
        action=rule.action,
        evaluated=measured.evaluated,
        violations=measured.violations,
        passed=found == "pass",
        outcome=found,
        message=message,
        whole_table=rule.judges_table,
        observed=measured.observed,
        description=rule.description,
        owner=rule.owner,
        records=measured.records,
        groups_judged=groups.total if groups else None,
        groups_failed=groups_failed,
        groups=_worst_failed(rule, groups) if groups else [],
        dimension=rule.dimension,
        segments=measured.segments,
        message_without_values=_without_values(rule, measured, message),
    )


def _without_values(rule: RulePlan, measured: RuleMeasurement, message: str) -> str | None:
    if not privacy.finds_row_value(rule):
        return None
    if measured.observed is None:  # the message says why
        return message
    return messages.for_table(rule, "the result is a row's value, and is not shown here", bool(measured.violations))


def _repair_result(plan: Plan, repair: RepairPlan, measured: Measurements, trends: Trends | None) -> RepairResult:
    found = measured.repairs.get(repair.column, RepairMeasurement())  # a source without records has no columns
    message = messages.for_repair(measured.rows, found.rows_changed, found.failed_casts)
    counted = "warn" if found.failed_casts else "pass"
    result = RepairResult(repair.column, found.rows_changed, found.failed_casts, counted, message, found.records)
    if trends is None:
        return result
    trend = trends.repairs[repair.column]
    return replace(
        result,
        outcome=worst([counted, plan.on_incident]) if trend.incident else counted,
        incident=trend.incident,
        baseline=trend.baseline,
        incident_message=trend.message,
    )


def _count_failed(rule: RulePlan, groups: Groups) -> int:
    return sum(
        size.groups for size in groups.violating if outcome_of_counts(rule, size.evaluated, size.violations) != "pass"
    )


def _worst_failed(rule: RulePlan, groups: Groups) -> list[Group]:
    failed = []
    for group in groups.worst:
        found = outcome_of_counts(rule, group.evaluated, group.violations)
        if found != "pass":
            text = group.finding or messages.for_rows(rule, group.evaluated, group.violations, found)
            message = messages.for_group(group.key, text)
            failed.append(Group(message, group.key, group.evaluated, group.violations, found, group.observed))
    return failed


def _with_trend(rule: RulePlan, result: RuleResult, trends: Trends) -> RuleResult:
    """An incident raises the outcome to the rule's `on_incident`. It does not change `passed`."""
    trend = trends.rules[rule.name]
    return replace(
        result,
        outcome=worst([result.outcome, rule.on_incident]) if trend.incident else result.outcome,
        incident=trend.incident,
        baseline=trend.baseline,
        incident_message=trend.message,
        groups=[*result.groups, *trends.vanished.get(rule.name, [])],
    )
