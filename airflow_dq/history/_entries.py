"""What the history holds of a check."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from airflow_dq._core import policy, privacy
from airflow_dq._core.plan import RepairPlan, RulePlan
from airflow_dq._core.report import ERROR, RepairResult, Report, RuleResult

BACKFILLED = "backfilled"  # in place of a verdict: no rule has run on such a day
CHECKED = "checked"  # the kind of event that each try of a check adds
ERROR_KEY = f"{ERROR}/"  # before the key of a try that reached no verdict
SCHEDULED_RUNS = ("scheduled__", "backfill__", "asset_triggered__")  # how their ids start


@dataclass(frozen=True)
class Origin:
    """Which check this is. One with the same suite, dataset and `key` replaces it."""

    key: str
    at: datetime
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    batch: str | None = None  # that a publish will write

    @classmethod
    def outside_airflow(cls, at: datetime, batch: str | None = None) -> "Origin":
        """Its batch names the check, or else its time."""
        return cls(f"batch/{batch}" if batch else at.isoformat(), at, batch=batch)


class Point(NamedTuple):
    """One rule or repair in one run. It is stored as a JSON list, so new fields go last and need a default."""

    definition: str
    evaluated: int
    violations: int
    outcome: str
    incident: bool
    baseline: float | None
    tolerated: float | None  # the share that the rule allows; None for a whole-table rule
    legacy_definition: str | None = None
    observed: float | None = None  # of a whole-table rule, if that is a number
    halt_above: float | None = None
    is_excused: bool = False  # a waiver lifted its halt or silenced its incident, so it is no part of a baseline
    magnitude: list[int] | None = None  # in place of an `observed` that is private. It is never shown

    @classmethod
    def of(cls, rule: RulePlan, result: RuleResult, magnitude: list[int] | None = None) -> "Point":
        observed, rows = result.observed, max(result.evaluated, 1)
        would_halt = not result.passed and policy.outcome_of_counts(rule, result.evaluated, result.violations) == "halt"
        return cls(
            definition=rule.definition,
            evaluated=result.evaluated,
            violations=result.violations,
            outcome=result.outcome,
            incident=result.incident,
            baseline=result.baseline,
            tolerated=None if result.whole_table else float(rule.tolerated(rows) / rows),
            legacy_definition=rule.legacy_definition,
            observed=observed if isinstance(observed, int | float) and math.isfinite(observed) else None,
            halt_above=None if rule.halt_above is None else float(rule.halt_above),
            is_excused=bool(result.waiver) and (would_halt or result.incident),
            magnitude=magnitude,
        )

    @classmethod
    def of_repair(cls, repair: RepairPlan, result: RepairResult, rows: int) -> "Point":
        """Changed rows stand for violations, and any share of them is allowed."""
        return cls(repair.definition, rows, result.rows_changed, result.outcome, result.incident, result.baseline, 1.0)

    @property
    def passes(self) -> bool:
        """The one meaning that the pages and the scorecard give the word."""
        return self.outcome == "pass" and not self.incident

    @property
    def number(self) -> float | None:
        """What a whole-table rule observed, for finding incidents."""
        return privacy.roughly(self.magnitude) if self.magnitude else self.observed

    @property
    def stored(self) -> list[Any]:
        values = list(self)
        for default in reversed(self._field_defaults.values()):
            if values[-1] is not default:
                break
            values.pop()
        return values

    @property
    def rate(self) -> float | None:
        if self.tolerated is None:
            return self.violations
        return self.violations / self.evaluated if self.evaluated else None


@dataclass(frozen=True)
class Entry:
    id: int
    suite: str
    dataset: str
    key: str
    at: datetime
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    verdict: str
    rows: int
    rows_dropped: int
    rows_baseline: float | None
    rows_incident: bool
    incidents: int
    awaits_publish: bool
    target: str | None
    quarantine: str | None
    counts: dict[str, list[Any]]
    ran_at: datetime
    source: str | None = None
    batch: str | None = None
    report_path: str | None = None  # of the full report, which has the row values
    error: str | None = None  # why it reached no verdict, or why its publish failed
    superseded_by: int | None = None  # the later check that dealt with the rows that this one left undone
    owners: list[str] | None = None  # of its rules
    arguments: str | None = None  # with which a command reads the same rows
    approval: int | None = None
    acceptance: int | None = None
    document: dict[str, Any] | None = None  # the report, where it was asked for
    changes: list[dict[str, Any]] | None = None  # with their values, which the document leaves out

    @property
    def name(self) -> str:
        return self.suite if self.dataset == self.suite else f"{self.suite} on {self.dataset}"

    @property
    def check_key(self) -> str:
        """The same for a verdict and for an error that stands beside it."""
        return self.key.removeprefix(ERROR_KEY) if self.verdict == ERROR else self.key

    @property
    def is_undone(self) -> bool:
        return self.verdict in ("halt", ERROR) or self.awaits_publish

    @property
    def is_by_hand(self) -> bool:
        return not (self.run_id or "").startswith(SCHEDULED_RUNS)

    @property
    def is_usual(self) -> bool:
        """Whether it is part of the baselines."""
        return self.acceptance is not None or (self.verdict not in ("halt", ERROR) and self.approval is None)

    def point(self, rule: str) -> Point | None:
        return Point(*self.counts[rule]) if rule in self.counts else None

    @property
    def report(self) -> Report:
        return Report.from_dict({**(self.document or {}), "changes": self.changes or []})
