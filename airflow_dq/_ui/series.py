"""What the pages of a suite, a rule and a watched column show, over a range of dates."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from fastapi import HTTPException

from airflow_dq._core.errors import suggestion
from airflow_dq._core.report import ERROR, Report, RuleResult
from airflow_dq._ui import measures, tables
from airflow_dq._ui.access import Visitor, require_to_see
from airflow_dq.history import _acceptances, _decisions, _events, _expected, _quarantines, _states
from airflow_dq.history._entries import BACKFILLED, Entry, Point
from airflow_dq.history._store import HistoryStore

MAX_CHECKS = 2_000
_USUAL_CHECKS = 90
_MAX_SPARKLINES = 200


class Span(NamedTuple):
    last: int | None
    since: date | None
    until: date | None
    mistake: str = ""  # in the dates that were asked for

    @property
    def query(self) -> dict[str, object]:
        return {"last": self.last, "since": self.since, "until": self.until}

    @property
    def most(self) -> int:
        return self.last or (MAX_CHECKS if self.since else _USUAL_CHECKS)


@dataclass
class Series:
    """The checks of one suite on one dataset that a visitor may see."""

    store: HistoryStore
    visitor: Visitor
    suite: str
    dataset: str
    dags: list[str | None]
    span: Span

    def __post_init__(self) -> None:
        tables_found = tables.states(self.store, self.dags, (self.suite, self.dataset))
        require_to_see(bool(tables_found))
        (self.table,) = tables_found

    @cached_property
    def entries(self) -> list[Entry]:
        since, until = (day and datetime.combine(day, time(), UTC) for day in (self.span.since, self.span.until))
        return self._entries(last=self.span.most, since=since, before=until and until + timedelta(1))

    def _entries(self, **chosen: Any) -> list[Entry]:
        return self.store.entries(**chosen, dags=self.dags, suite=self.suite, dataset=self.dataset)

    @cached_property
    def _lead_in(self) -> list[Entry]:
        """The checks before the range, from which its first expectations follow."""
        return self._entries(last=_expected.LEAD_IN, before=self.entries[0].at) if self.entries else []

    def _report(self, entry: Entry) -> Report:
        return self._whole([entry])[0].report

    def _whole(self, entries: list[Entry]) -> list[Entry]:
        """With their reports."""
        found = self.store.with_ids([entry.id for entry in entries], reports=True)
        return [found[entry.id] for entry in entries if entry.id in found]

    @cached_property
    def _shows_values(self) -> bool:
        return self.visitor.may_edit_all({entry.dag_id for entry in [*self._lead_in, *self.entries]})

    def _shows_observed(self, rule: RuleResult) -> bool:
        """A minimum, a maximum or a quantile is a row's value."""
        return rule.message_without_values is None or self._shows_values

    def _shared(self) -> dict[str, Any]:
        waivers = tables.waivers(self.store, self.visitor, [self.table])
        return {"series": self, "entries": self.entries, "waivers": waivers, "mistake": self.span.mistake}

    def of_suite(self) -> dict[str, Any]:
        counted = [entry for entry in self.entries if entry.verdict != ERROR]
        judged = [entry for entry in counted if entry.verdict != BACKFILLED]
        newest = _states.worst_of_last_date(judged) if judged else None
        rules = self._report(newest).rules if newest else []
        errors = [entry for entry in self.entries if entry.verdict == ERROR]
        unrun = Counter(rule.name for entry in self._whole(errors) for rule in entry.report.rules)
        failures = {rule.name: measures.failures(judged, rule.name) + unrun[rule.name] for rule in rules}
        drawn = sorted(failures, key=lambda name: -failures[name])[:_MAX_SPARKLINES]
        hidden = {rule.name for rule in rules if not self._shows_observed(rule)}
        changes = [change for entry in self._with_changes() for change in entry.report.changes]
        watched = [name for _, profile in self.store.profiles(counted[-1:]) for name in profile.columns]
        now, loads = datetime.now(UTC), _events.loads(self.store, self.entries)
        return self._shared() | {
            "concerns": tables.with_causes(self.store, tables.concerns([self.table])),
            "checks": [(entry, _states.of_check_in(self.table, entry, now)) for entry in reversed(self.entries)],
            "loads": loads,
            "may_accept": self.visitor.may_accept(self.store, self.suite, self.dataset),
            "newest": newest,
            "rules": rules,
            "failures": failures,
            "sparklines": {
                name: measures.of_rule([], judged, name, with_ranges=False, shows_observed=name not in hidden)
                for name in drawn
            },
            "rows": measures.of_rows(counted),
            "columns": {name: sum(change.column == name for change in changes) for name in watched},
            "quarantines": _quarantines.sizes(self.store, self.suite, self.dataset, self.dags),
            "decisions": _decisions.of(self.store, self.suite, self.dataset, self.dags),
        }

    def of_rule(self, name: str) -> dict[str, Any]:
        with_rule = [entry for entry in self.entries if name in entry.counts]
        known = with_rule or [entry for entry in self._entries(last=_USUAL_CHECKS) if name in entry.counts]
        newest = _states.worst_of_last_date(known) if known else None
        rules = {one.name: one for one in self._report(newest).rules} if newest else {}
        if newest is None or name not in rules:  # a repair has counts too
            names = {other: None for entry in self.entries for other in entry.counts if other != name}
            raise HTTPException(404, f"No check here has a rule '{name}'. {suggestion(name, names, 'rules')}")
        sizes = _quarantines.sizes(self.store, self.suite, self.dataset, self.dags)
        accepted = {one.id for one in _acceptances.of(self.store, self.suite, self.dataset) if name in one.rules}
        rule, last = rules[name], Point(*newest.counts[name])
        could_help = not last.passes or rule.action == "halt" or last.halt_above is not None
        ages = measures.of_ages(self._whole(with_rule), name) if rule.kind == "freshness" else None
        errors = self._whole([entry for entry in self.entries if entry.verdict == ERROR])
        shows_observed = self._shows_observed(rule)
        return self._shared() | {
            "rule": rule,
            "shows_observed": shows_observed,
            "newest": newest,
            "may_waive": could_help and self.visitor.may_edit(newest.dag_id),
            "scope": self.visitor.scope_of_waiver(self.store, newest),
            "chart": ages or measures.of_rule(self._lead_in, with_rule, name, accepted, shows_observed=shows_observed),
            "errors": [entry for entry in errors if any(one.name == name for one in entry.report.rules)],
            "troubled": [(entry, point) for entry in with_rule if (point := measures.trouble(entry, name))],
            "quarantined": sum(size.rules.get(name, 0) for size in sizes.values()),
        }

    def of_column(self, name: str) -> dict[str, Any]:
        entries = [*self._lead_in, *self.entries]
        profiles = {
            number: measures.Profiled(profile.rows, column, len(profile.columns), profile.schema.get(known, ""))
            for number, profile in self.store.profiles(entries)
            for known, column in profile.columns.items()
            if known.lower() == name.lower()
        }
        changes = [
            (entry, change)
            for entry in self._with_changes()
            for change in entry.report.changes
            if change.column.lower() == name.lower()
        ]
        if self.entries and not (profiles or changes):
            raise HTTPException(404, f"No check in this range watched a column '{name}'.")
        newest = next((profiles[entry.id] for entry in reversed(self.entries) if entry.id in profiles), None)
        return self._shared() | {
            "column": name,
            "newest": newest,
            "shows_values": self._shows_values,
            "charts": measures.of_column(self._lead_in, self.entries, profiles, changes, self._shows_values),
            "changes": changes,
        }

    def _with_changes(self) -> list[Entry]:
        return self.store.with_changes([entry for entry in self.entries if entry.incidents])
