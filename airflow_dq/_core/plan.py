"""A suite compiled for one run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from fractions import Fraction

from airflow_dq._core import fragments
from airflow_dq._core.shapes import Shape
from airflow_dq._core.wire import digest, serializable


@serializable
@dataclass(frozen=True)
class RulePlan:
    name: str
    kind: str
    shape: Shape
    problem: str  # what is wrong with a violating row or table, for messages
    action: str
    coverage: Fraction = Fraction(1)
    halt_above: Fraction | None = None
    filter: str | None = None
    filter_as_written: str | None = None
    per: list[str] = field(default_factory=list)
    description: str | None = None
    owner: str | None = None
    on_incident: str = "warn"
    definition: str = ""  # a digest of what the rule counts, by which the history finds its series
    legacy_definition: str | None = None  # the digest of the first release, where that differs
    origin: str = ""  # "file:line: " where the suite came from a file
    dimension: str = "validity"
    halt_is_lifted: bool = False  # by a waiver or an approval
    max_violations: int | None = None

    def tolerated(self, evaluated: int) -> Fraction:
        """The most violations with which the rule passes."""
        by_share = (1 - self.coverage) * evaluated
        return by_share if self.max_violations is None else min(by_share, Fraction(self.max_violations))

    @property
    def label(self) -> str:
        return f"{self.origin}rule '{self.name}'"

    @property
    def fragments(self) -> list[str]:
        """The user's SQL that is evaluated for each row."""
        return [self.filter, *self.shape.expressions()] if self.filter else self.shape.expressions()

    @property
    def grouping(self) -> str:
        """The same for all rules that see the same groups. The history finds those by it."""
        return digest([[column.lower() for column in self.per], self.filter_as_written])

    @property
    def judges_table(self) -> bool:
        return self.shape.judges == "table"

    @property
    def references(self) -> list[str]:
        return self.shape.reference_names()

    @property
    def mentioned_names(self) -> set[str]:
        """In lower case, each name in the rule that may be a column of the source."""
        names = set()
        for column in [*self.shape.column_names(), *self.per]:
            path = column.lower().replace("`", "")
            names |= {path, path.split(".")[0]}
        for text in [*self.fragments, *self.shape.other_sql().values()]:
            names |= fragments.names(text)
        return names


@serializable
@dataclass(frozen=True)
class RepairPlan:
    column: str
    sql: str
    definition: str = ""  # as in `RulePlan`
    varies: bool = False  # whether a variable or the clock was written into it
    variables: dict[str, str] = field(default_factory=dict)  # a digest of each one's value, or "" for its default

    @property
    def label(self) -> str:
        return f"repair of '{self.column}'"

    @property
    def series(self) -> str:
        return series_of_repair(self.column)


def series_of_repair(column: str) -> str:
    """Its name in the history, among those of the rules."""
    return f"(repair of {column.lower()})"


def is_among(column: str, names: Iterable[str]) -> bool:
    """Whether the column is one of these, or a field of one. Letter case and backticks do not matter."""
    path = column.lower().replace("`", "") + "."
    return any(path.startswith(name.lower().replace("`", "") + ".") for name in names)


def is_private(column: str, private: Collection[str]) -> bool:
    """Whether the column's values show a private one: it is one, a field of one, or a struct around one."""
    return is_among(column, private) or any(is_among(name, [column]) for name in private)


@serializable
@dataclass(frozen=True)
class WatchPlan:
    columns: list[str] = field(default_factory=list)  # none means all
    exclude: list[str] = field(default_factory=list)
    on_incident: str = "warn"

    def covers(self, column: str) -> bool:
        return (not self.columns or is_among(column, self.columns)) and not is_among(column, self.exclude)


@serializable
@dataclass(frozen=True)
class Plan:
    suite: str
    rules: list[RulePlan]
    now: datetime
    computed: dict[str, str] = field(default_factory=dict)
    key: list[str] = field(default_factory=list)
    max_records: int = 10
    max_dropped: Fraction | None = None
    on_empty: str = "warn"
    on_incident: str = "warn"
    dataset: str = ""
    watch: WatchPlan | None = None
    private: list[str] = field(default_factory=list)  # with the repaired and computed ones that are made from them
    # Text that a variable put where a column could be meant, and the words that name that variable.
    possible_names: dict[str, str] = field(default_factory=dict)
    repairs: list[RepairPlan] = field(default_factory=list)

    @property
    def column_sql(self) -> list[str]:
        """The user's SQL that makes columns."""
        return [*(repair.sql for repair in self.repairs), *self.computed.values()]

    def names_taken_for_text(self, columns: Iterable[str]) -> list[str]:
        """A problem for each such text that is one of these columns, or a field of one."""
        known = [*columns, *self.computed]
        return [
            f"{variable} is the name of a column, but SQL would take it for text. For the text, put the variable in "
            "single quotes. For the column, write its name, or in an included file put the variable in backticks."
            for text, variable in self.possible_names.items()
            if is_among(text, known)
        ]

    @property
    def references(self) -> list[str]:
        return list(dict.fromkeys(name for rule in self.rules for name in rule.references))

    def rules_with(self, reference: str) -> list[RulePlan]:
        return [rule for rule in self.rules if reference in rule.references]

    def with_halts_lifted(self, rules: Collection[str]) -> Plan:
        lifted = [replace(rule, halt_is_lifted=True) if rule.name in rules else rule for rule in self.rules]
        return replace(self, rules=lifted)

    @property
    def halts_on_incident(self) -> bool:
        """Whether the history may still make a halt of a verdict."""
        watch = [self.watch.on_incident] if self.watch else []
        return "halt" in (self.on_incident, *watch, *(rule.on_incident for rule in self.rules))

    @property
    def needs_several_scans(self) -> bool:
        return bool(self.watch) or any(rule.per or rule.shape.cost() for rule in self.rules)

    @property
    def uses_lambdas(self) -> bool:
        texts = self.column_sql
        for rule in self.rules:
            texts += [*rule.fragments, *rule.shape.other_sql().values()]
        if any("->" in text for text in texts) or any(rule.shape.tests_elements() for rule in self.rules):
            return True
        # Finding the elements that a cast has lost takes lambdas too.
        return any(re.search(r"(?i)(array|map)\s*<", repair.sql) for repair in self.repairs)
