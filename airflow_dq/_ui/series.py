"""What the pages of a suite, a rule and a watched column show, over a range of dates."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from fastapi import HTTPException

from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.report import ERROR, Report
from airflow_dq._ui import measures, overview
from airflow_dq._ui.access import Visitor
from airflow_dq.history import _decisions, _expected, _quarantines
from airflow_dq.history._entries import BACKFILLED, Entry
from airflow_dq.history._store import HistoryStore

MAX_CHECKS = 2_000
_USUAL_CHECKS = 90
_MAX_SPARKLINES = 200


class Span(NamedTuple):
    last: int | None
    since: date | None
    until: date | None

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

    @cached_property
    def entries(self) -> list[Entry]:
        since, until = (day and datetime.combine(day, time(), UTC) for day in (self.span.since, self.span.until))
        if since and until and since > until:
            raise SuiteError("The range of dates ends before it starts.")
        return self._entries(last=self.span.most, since=since, before=until and until + timedelta(1))

    def _entries(self, **chosen: Any) -> list[Entry]:
        return self.store.entries(**chosen, dags=self.dags, suite=self.suite, dataset=self.dataset)

    @cached_property
    def _lead_in(self) -> list[Entry]:
        """The checks before the range, from which its first expectations follow."""
        return self._entries(last=_expected.LEAD_IN, before=self.entries[0].at) if self.entries else []

    def _report(self, entry: Entry) -> Report:
        return self.store.entries(last=1, reports=True, id=entry.id)[0].report

    def _shared(self) -> dict[str, Any]:
        waivers = overview.waivers_in_force(self.store, self.visitor, self.dags, [(self.suite, self.dataset)])
        return {"series": self, "entries": self.entries, "waivers": waivers}

    def of_suite(self) -> dict[str, Any]:
        counted = [entry for entry in self.entries if entry.verdict != ERROR]
        judged = [entry for entry in counted if entry.verdict != BACKFILLED]
        rules = self._report(judged[-1]).rules if judged else []
        failures = {rule.name: measures.failures(judged, rule.name) for rule in rules}
        drawn = sorted(failures, key=lambda name: -failures[name])[:_MAX_SPARKLINES]
        changes = [change for entry in self._with_changes() for change in entry.report.changes]
        watched = [name for _, profile in self.store.profiles(counted[-1:]) for name in profile.columns]
        return self._shared() | {
            "newest": judged[-1] if judged else None,
            "rules": rules,
            "failures": failures,
            "sparklines": {name: measures.of_rule([], judged, name, with_ranges=False) for name in drawn},
            "rows": measures.of_rows(counted),
            "columns": {name: sum(change.column == name for change in changes) for name in watched},
            "quarantines": _quarantines.sizes(self.store, self.suite, self.dataset, self.dags),
            "decisions": _decisions.of(self.store, self.suite, self.dataset, self.dags),
        }

    def of_rule(self, name: str) -> dict[str, Any]:
        with_rule = [entry for entry in self.entries if name in entry.counts]
        known = with_rule or [entry for entry in self._entries(last=_USUAL_CHECKS) if name in entry.counts]
        if not known:
            names = {name: None for entry in self.entries for name in entry.counts}
            raise HTTPException(404, f"No check here has a rule '{name}'. {suggestion(name, names, 'rules')}")
        sizes = _quarantines.sizes(self.store, self.suite, self.dataset, self.dags)
        return self._shared() | {
            "rule": next(rule for rule in self._report(known[-1]).rules if rule.name == name),
            "newest": known[-1],
            "may_edit": self.visitor.may_edit(known[-1].dag_id),
            "chart": measures.of_rule(self._lead_in, with_rule, name),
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
        shows_values = self.visitor.may_edit_all({entry.dag_id for entry in entries})
        newest = next((profiles[entry.id] for entry in reversed(self.entries) if entry.id in profiles), None)
        return self._shared() | {
            "column": name,
            "newest": newest,
            "shows_values": shows_values,
            "charts": measures.of_column(self._lead_in, self.entries, profiles, changes, shows_values),
            "changes": changes,
        }

    def _with_changes(self) -> list[Entry]:
        return self.store.with_changes([entry for entry in self.entries if entry.incidents])
