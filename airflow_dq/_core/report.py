"""What a check found."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_dq._core.wire import record


@record
@dataclass(frozen=True)
class Record:
    """A record anomaly: one row that broke a rule."""

    message: str
    key: dict[str, Any]
    values: dict[str, Any]


@record
@dataclass(frozen=True)
class RuleResult:
    name: str
    kind: str
    action: str
    evaluated: int
    violations: int
    passed: bool
    outcome: str
    message: str
    whole_table: bool = False
    observed: int | str | None = None
    description: str | None = None
    owner: str | None = None
    records: list[Record] = field(default_factory=list)


@record
@dataclass(frozen=True)
class Report:
    suite: str
    rows: int
    rows_dropped: int
    verdict: str
    rules: list[RuleResult]
    now: str
    plan: str
    escalation: str | None = None  # why the verdict is worse than every rule's outcome
    format: int = 1

    def to_dict(self, *, records: bool = True) -> dict[str, Any]:
        """Plain JSON values. Without records it holds no row values and does not grow with the data."""
        document = {"format": self.format, **asdict(self)}
        if not records:
            for rule in document["rules"]:
                del rule["records"]
        return document

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Report:
        """Read what `to_dict` wrote, with or without records."""
        if document.get("format") != 1:
            raise ValueError(f"This release reads reports of format 1, not {document.get('format')!r}.")
        rules = [
            RuleResult(**{**rule, "records": [Record(**found) for found in rule.get("records", [])]})
            for rule in document["rules"]
        ]
        known = {key: value for key, value in document.items() if key in cls.__dataclass_fields__}
        return cls(**{**known, "rules": rules})

    def causes(self, outcome: str) -> list[str]:
        """One sentence for each thing that led to this outcome."""
        causes = [
            f"{rule.name}: {rule.message}" + (f" (owner: {rule.owner})" if rule.owner else "")
            for rule in self.rules
            if rule.outcome == outcome
        ]
        return [*causes, self.escalation] if self.escalation and self.verdict == outcome else causes
