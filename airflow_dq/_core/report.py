"""What a check found."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from airflow_dq._core.wire import serializable

ERROR = "error"  # in the history, in place of the verdict and the outcomes of a check that reached none
DIMENSIONS = ("completeness", "uniqueness", "validity", "integrity", "freshness")


@serializable
@dataclass(frozen=True)
class Record:
    """One row that broke a rule, as a sample.

    :param message: What is wrong with the row.
    :param key: Its values in the suite's `key`.
    :param values: The values that were checked.
    """

    message: str
    key: dict[str, Any]
    values: dict[str, Any]


@serializable
@dataclass(frozen=True)
class Group:
    """A group of rows in which a rule with `per` failed."""

    message: str
    key: dict[str, Any]
    evaluated: int
    violations: int
    outcome: str
    observed: int | float | str | None = None


@serializable
@dataclass(frozen=True)
class Segment:
    """The rows with one value in one column, in which a rule's violations gather."""

    column: str
    value: Any
    evaluated: int
    violations: int
    message: str = ""


@serializable
@dataclass(frozen=True)
class Waiver:
    """Someone's decision that a rule neither halts nor alerts until a time."""

    user: str
    at: str
    until: str
    reason: str


@serializable
@dataclass(frozen=True)
class Approval:
    """Someone's decision that a batch goes on, although it halted."""

    user: str
    at: str
    reason: str


@serializable
@dataclass(frozen=True)
class KeptStaging:
    """Where people can see what a halted job wrote."""

    table: str
    until: str

    def __str__(self) -> str:
        return f"The job's rows can be queried as {self.table} until {self.until}."


@serializable
@dataclass(frozen=True)
class Trend:
    """How a number compares with the earlier runs. Without enough of them it has no baseline."""

    incident: bool
    baseline: float | None
    message: str


@serializable
@dataclass(frozen=True)
class Change:
    """A measure of a watched column that is far from its own past. Only `column` and `measure` hold no row values.

    :param column: The column, or `*` for the whole row.
    :param measure: What changed, such as `median`.
    :param value: The measure in this batch.
    :param usual: Its usual value.
    :param message: The change in one sentence.
    :param segment: If only some rows changed, the `column` and `value` that they share.
    """

    column: str
    measure: str
    value: float | str | None = None
    usual: float | str | None = None
    message: str = ""
    segment: dict[str, str] | None = None  # the `column` and `value` of the rows, if only some have changed

    @property
    def label(self) -> str:
        return f"{self.column} ({self.measure})"


@serializable
@dataclass(frozen=True)
class WatchResult:
    """What the changes lead to. Its message holds no row values."""

    outcome: str
    message: str  # such as "Changed: amount (median)"; it holds no row values


@serializable
@dataclass(frozen=True)
class RuleResult:
    """What a check found for one rule.

    :param name: The rule's name.
    :param kind: Its kind.
    :param action: Its action.
    :param evaluated: How many rows the rule looked at.
    :param violations: How many of them break it. A whole-table rule has 0 or 1.
    :param passed: Whether the rule tolerates that many.
    :param outcome: `pass`, `warn`, `drop` or `halt`.
    :param message: The violations in one sentence (the shape anomaly).
    :param whole_table: Whether this is a whole-table rule.
    :param observed: The value that a whole-table rule found. XCom has none for a minimum, a maximum or a quantile.
    :param description: Copied from the suite.
    :param owner: Copied from the suite.
    :param records: Some of the violating rows (the record anomalies).
    :param groups_judged: With `per`, how many groups were checked.
    :param groups_failed: With `per`, how many of them failed.
    :param groups: With `per`, up to `max_records` groups, the worst first.
    :param incident: Whether the rule has an incident.
    :param baseline: The usual share of violations, or the usual `observed`.
    :param incident_message: A sentence that compares this check with the baseline.
    :param dimension: The rule's dimension.
    :param segments: If the rule halts, where its violations gather.
    :param waiver: The waiver that covered this check.
    :param halt_lifted: Whether the rule would have halted without a waiver or an approval.
    :param message_without_values: What logs, XCom and alerts show in place of `message`. The JSON has it only if
        the rule finds a row's value: a minimum, a maximum or a quantile.
    """

    name: str
    kind: str
    action: str
    evaluated: int
    violations: int
    passed: bool
    outcome: str
    message: str
    whole_table: bool = False
    observed: int | float | str | None = None
    description: str | None = None
    owner: str | None = None
    records: list[Record] = field(default_factory=list)
    groups_judged: int | None = None
    groups_failed: int | None = None
    groups: list[Group] = field(default_factory=list)  # the worst first
    incident: bool = False
    baseline: float | None = None  # the usual share of violations, or a whole-table rule's usual `observed`
    incident_message: str | None = None  # how the rate compares with it, where there is a history
    dimension: str | None = None  # None only in the reports of the first release
    segments: list[Segment] = field(default_factory=list)  # of a rule that halts, the best first
    waiver: Waiver | None = None
    halt_lifted: bool = False  # by a waiver or an approval
    message_without_values: str | None = None

    def _without_values(self) -> RuleResult:
        if self.message_without_values is None:
            return self
        comparison = self.incident_message
        if self.baseline is not None:  # or else it quotes no number
            comparison = without_numbers("The observed value", self.incident)
        message = self.message_without_values
        return replace(self, message=message, observed=None, baseline=None, incident_message=comparison)

    @property
    def _cause(self) -> str:
        return f"{self.message}. {self.incident_message}" if self.incident else self.message


@serializable
@dataclass(frozen=True)
class RepairResult:
    """What one repair did.

    :param column: The repaired column.
    :param rows_changed: The rows in which it got another value. Another type alone is no change.
    :param failed_casts: The rows in which a cast or another function got a value and gave NULL.
    :param outcome: `pass`, `warn` after a failed cast, or what an incident leads to.
    :param message: The counts in a sentence.
    :param records: Samples of the failed casts. XCom leaves them out.
    :param incident: Whether far more rows changed than usual.
    :param baseline: The usual share of changed rows.
    :param incident_message: How this share compares with it, where there is a history.
    """

    column: str
    rows_changed: int
    failed_casts: int
    outcome: str
    message: str
    records: list[Record] = field(default_factory=list)
    incident: bool = False
    baseline: float | None = None
    incident_message: str | None = None

    @property
    def name(self) -> str:
        return f"repair of {self.column}"

    @property
    def _cause(self) -> str:
        return f"{self.name}: {self.message}" + f". {self.incident_message}" * self.incident


@serializable
@dataclass(frozen=True)
class Report:
    """What a check found.

    :param suite: The suite's name.
    :param rows: The number of rows in the source.
    :param rows_dropped: The number of dropped rows. A row that several rules drop counts once.
    :param verdict: `pass`, `warn`, `drop` or `halt`.
    :param rules: One result for each rule, in the suite's order.
    :param now: The time of the check.
    :param plan: A hash of the compiled suite.
    :param escalation: Why the verdict is worse than every rule's outcome, as when `max_dropped` is exceeded.
    :param dataset: The data's name in the history.
    :param volume: With a history, how the row count compares with earlier checks.
    :param format: The version of the report's format, which is 1.
    :param watch: The outcome of `watch`. The JSON has it only if the suite watches columns.
    :param changes: What watch found, the worst first. The JSON has it only with `watch`.
    :param approval: In the history, who approved the halt. The JSON has it only if someone did.
    :param kept_staging: Where a halted audit's rows are. The JSON has it only after such a halt.
    :param repairs: One result for each repair. The JSON has it only if the suite has repairs.
    :param warnings: Remarks on the suite, which do not change the verdict. The JSON has it only if there are some.
    """

    suite: str
    rows: int
    rows_dropped: int
    verdict: str
    rules: list[RuleResult]
    now: str
    plan: str
    escalation: str | None = None  # why the verdict is worse than every rule's outcome
    dataset: str | None = None
    volume: Trend | None = None  # of the number of rows, where there is a history
    format: int = 1
    watch: WatchResult | None = None  # of a suite that watches columns
    changes: list[Change] = field(default_factory=list)  # the worst first
    approval: Approval | None = None  # of a halt that a person has lifted
    kept_staging: KeptStaging | None = None  # of an audit that halted
    repairs: list[RepairResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def to_dict(self, *, records: bool = True) -> dict[str, Any]:
        """Plain JSON values. Without records it holds no row values and does not grow with the data."""
        document = {"format": self.format, **asdict(replace(self, rules=self._rules(values=records)))}
        for rule in document["rules"]:
            if rule["message_without_values"] is None:
                del rule["message_without_values"]
        if not records:
            for rule in document["rules"]:
                del rule["records"], rule["groups"], rule["segments"]
            for repair in document["repairs"]:
                del repair["records"]
            document["changes"] = [{"column": change.column, "measure": change.measure} for change in self.changes]
        if not self.watch:
            del document["watch"], document["changes"]
        for key in ("approval", "kept_staging", "repairs", "warnings"):
            if not document[key]:
                del document[key]
        return document

    def to_json(self) -> str:
        """The whole report as JSON text."""
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Report:
        """Read what `to_dict` wrote, with or without records."""
        if document.get("format") != 1:
            raise ValueError(f"This release reads reports of format 1, not {document.get('format')!r}.")
        rules = []
        for rule in document["rules"]:
            parts = {
                "records": [Record(**record) for record in rule.get("records", [])],
                "groups": [Group(**group) for group in rule.get("groups", [])],
                "segments": [Segment(**segment) for segment in rule.get("segments", [])],
                "waiver": Waiver(**rule["waiver"]) if rule.get("waiver") else None,
            }
            rules.append(RuleResult(**{**rule, **parts}))
        known = {key: value for key, value in document.items() if key in cls.__dataclass_fields__}
        kinds = {"volume": Trend, "watch": WatchResult, "approval": Approval, "kept_staging": KeptStaging}
        for key, kind in kinds.items():
            known[key] = kind(**known[key]) if known.get(key) else None
        known["repairs"] = [
            RepairResult(**{**repair, "records": [Record(**record) for record in repair.get("records", [])]})
            for repair in known.get("repairs", [])
        ]
        return cls(**{**known, "rules": rules, "changes": [Change(**one) for one in known.get("changes", [])]})

    def causes(self, outcome: str) -> list[str]:
        """One sentence, without row values, for each thing that led to this outcome."""
        causes = [_about(rule, rule._cause) for rule in self._rules(values=False) if rule.outcome == outcome]
        causes += [repair._cause for repair in self.repairs if repair.outcome == outcome]
        if self.changes and self.watch and self.watch.outcome == outcome:
            causes.append(self.watch.message)
        is_escalated = self.escalation and self.verdict == outcome and self.escalation not in causes
        return [*causes, str(self.escalation)] if is_escalated else causes

    def incidents(self, *, values: bool = False) -> list[str]:
        """One sentence for each incident. Only with `values` can it hold row values."""
        found = [_about(rule, str(rule.incident_message)) for rule in self._rules(values) if rule.incident]
        found += [f"{repair.name}: {repair.incident_message}" for repair in self.repairs if repair.incident]
        if self.volume and self.volume.incident:
            found.append(self.volume.message)
        return found + [(values and change.message) or f"{change.label} changed" for change in self.changes]

    def _rules(self, values: bool) -> list[RuleResult]:
        return self.rules if values else [rule._without_values() for rule in self.rules]


class Halted(Exception):
    """The verdict is halt. `report` says why."""

    def __init__(self, report: Report) -> None:
        super().__init__(f"Suite '{report.suite}' halted: " + "; ".join(report.causes("halt")))
        self.report = report

    def __reduce__(self) -> tuple[Any, ...]:
        return Halted, (self.report,)


def without_numbers(subject: str, is_incident: bool) -> str:
    """The `incident_message` of a value that is not shown."""
    return f"{subject} is " + ("far from its usual one" if is_incident else "no incident")


def _about(rule: RuleResult, text: str) -> str:
    notes = [f"owner: {rule.owner}"] * bool(rule.owner)
    notes += [f"waived by {rule.waiver.user} until {rule.waiver.until}"] if rule.waiver else []
    return f"{rule.name}: {text}" + (f" ({'; '.join(notes)})" if notes else "")
