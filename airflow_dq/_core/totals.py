"""Adds up the reports of several batches: a stream's micro-batches, or the functions that one task calls."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from airflow_dq._core import messages, policy
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.report import Change, RepairResult, Report, RuleResult, WatchResult


@dataclass(frozen=True)
class _RuleTotal:
    rule: RulePlan
    worst: RuleResult  # of the batch with the worst outcome, and of the latest such batch
    incident: RuleResult | None  # of the latest batch with an incident
    batches: int
    evaluated: int
    violations: int

    def __add__(self, later: _RuleTotal) -> _RuleTotal:
        return _RuleTotal(
            rule=later.rule,
            worst=max(later.worst, self.worst, key=_badness),
            incident=later.incident or self.incident,
            batches=self.batches + later.batches,
            evaluated=self.evaluated + later.evaluated,
            violations=self.violations + later.violations,
        )

    def result(self, name: str) -> RuleResult:
        result = replace(self.worst, name=name, evaluated=self.evaluated, violations=self.violations)
        if self.incident:
            trend = self.incident
            result = replace(result, incident=True, baseline=trend.baseline, incident_message=trend.incident_message)
        if self.batches == 1:
            return result
        bare = result.message_without_values and self._message(result.message_without_values)
        return replace(result, message=self._message(result.message), message_without_values=bare)

    def _message(self, of_worst: str) -> str:
        if self.rule.judges_table:
            if not self.violations:
                return f"All {self.batches:,} batches pass"
            return f"{self.violations:,} of {self.batches:,} batches fail. In the latest: {of_worst}"
        # Each batch is judged by itself, so one can fail while the total is within the rule's limits.
        if self.worst.passed:
            return messages.for_rows(self.rule, self.evaluated, self.violations, "pass")
        remark = ""
        if policy.outcome_of_counts(self.rule, self.evaluated, self.violations) != self.worst.outcome:
            remark = f"In one batch that is {self.worst.violations:,} of {self.worst.evaluated:,} rows"
        return messages.for_rows(self.rule, self.evaluated, self.violations, self.worst.outcome, remark)


@dataclass(frozen=True)
class _RepairTotal:
    rows: int
    result: RepairResult

    def __add__(self, later: _RepairTotal) -> _RepairTotal:
        both, rows = (later.result, self.result), self.rows + later.rows
        changed, failed = sum(one.rows_changed for one in both), sum(one.failed_casts for one in both)
        total = replace(
            max(both, key=lambda one: one.incident),
            rows_changed=changed,
            failed_casts=failed,
            outcome=policy.worst(one.outcome for one in both),
            message=messages.for_repair(rows, changed, failed),
            records=later.result.records or self.result.records,
        )
        return _RepairTotal(rows, total)


def _badness(result: RuleResult) -> tuple[int, bool]:
    return policy.SEVERITY.index(result.outcome), not result.passed


@dataclass(frozen=True)
class Totals:
    """Counts add up, and the worst outcome stands. Its size does not grow with the number of batches."""

    worst: Report
    rows: int
    rows_dropped: int
    rules: dict[tuple[str, str], _RuleTotal]  # by the names of the suite and the rule
    watch: WatchResult | None  # of the latest batch with the worst outcome among those with changes
    changes: dict[str, Change]  # the latest of each column and measure
    repairs: dict[tuple[str, str], _RepairTotal]  # by the names of the suite and the column

    @classmethod
    def of(cls, plan: Plan, report: Report) -> Totals:
        rules = {
            (plan.suite, rule.name): _RuleTotal(
                rule, result, result if result.incident else None, 1, result.evaluated, result.violations
            )
            for rule, result in zip(plan.rules, report.rules)
        }
        changes = {change.label: change for change in report.changes}
        repairs = {(plan.suite, one.column): _RepairTotal(report.rows, one) for one in report.repairs}
        return cls(report, report.rows, report.rows_dropped, rules, report.watch if changes else None, changes, repairs)

    def __add__(self, later: Totals) -> Totals:
        rules = dict(self.rules)
        for key, total in later.rules.items():
            rules[key] = rules[key] + total if key in rules else total
        repairs = dict(self.repairs)
        for key, repair in later.repairs.items():
            repairs[key] = repairs[key] + repair if key in repairs else repair
        worst = self.worst if policy.is_worse(self.worst.verdict, later.worst.verdict) else later.worst
        watches = filter(None, [later.watch, self.watch])
        watch = max(watches, key=lambda result: policy.SEVERITY.index(result.outcome), default=None)
        rows, rows_dropped = self.rows + later.rows, self.rows_dropped + later.rows_dropped
        return Totals(worst, rows, rows_dropped, rules, watch, self.changes | later.changes, repairs)

    @property
    def rule_names(self) -> dict[str, str]:
        """Each rule's own name, by its name in the report. That is `suite.rule` where two suites share a name."""
        uses = Counter(rule for _, rule in self.rules)
        return {f"{suite}.{rule}" if uses[rule] > 1 else rule: rule for suite, rule in self.rules}

    @property
    def report(self) -> Report:
        results = [total.result(name) for name, total in zip(self.rule_names, self.rules.values())]
        escalation = self.worst.escalation
        if escalation and self.rows != self.worst.rows:
            escalation += ", in one batch"
        return replace(
            self.worst,
            rows=self.rows,
            rows_dropped=self.rows_dropped,
            rules=results,
            escalation=escalation,
            watch=self.watch or self.worst.watch,
            changes=list(self.changes.values()),
            repairs=[total.result for total in self.repairs.values()],
        )
