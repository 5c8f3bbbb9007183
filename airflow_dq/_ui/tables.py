"""The tables' states as the pages show them: with each concern's cause, and with what only Airflow knows."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

from airflow_dq._ui import questions, runs
from airflow_dq._ui.access import Visitor
from airflow_dq.history import _approvals, _events, _states
from airflow_dq.history._entries import Entry
from airflow_dq.history._facts import Name
from airflow_dq.history._states import Concern, Table
from airflow_dq.history._store import HistoryStore
from airflow_dq.history._waivers import Waiver


class Listed(NamedTuple):
    """A table's concerns of one kind."""

    table: Table
    concern: Concern  # the one to look at first
    others: list[Entry]
    is_waiting: bool  # for an approval
    causes: Sequence[str] = ()

    @property
    def rejected_by(self) -> str | None:
        request = self.concern.request
        return request.answered_by if request and request.answer == _approvals.REJECTED else None


class ShownWaiver(NamedTuple):
    waiver: Waiver
    dataset: str  # one on which its rule has a page
    may_end: bool


def states(store: HistoryStore, dags: Collection[str | None] | None, only: Name | None = None) -> list[Table]:
    """A publish that never started cannot say so itself. So its run's end is noted here, for the command too."""
    tables = _states.tables(store, dags, only)
    awaited = {one.id: (one.dag_id, one.run_id) for t in tables for one in t.publishing if one.dag_id and one.run_id}
    ended = runs.ended(awaited.values()) if awaited else set()
    if missed := [number for number, run in awaited.items() if run in ended]:
        _events.never_published(store, missed)
        return _states.tables(store, dags, only)
    return tables


def one(store: HistoryStore, visitor: Visitor, suite: str, dataset: str) -> Table | None:
    return next(iter(states(store, visitor.dags(store, suite=suite, dataset=dataset), (suite, dataset))), None)


def concerns(tables: Sequence[Table]) -> list[Listed]:
    """Those that wait for an answer come first, then the kinds in their order, and in each those that ran last."""
    found = []
    for table in tables:
        for _, group in groupby(table.concerns, lambda concern: concern.kind):
            alike = list(group)
            waiting = next(filter(_is_waiting, alike), None)
            first = waiting or alike[0]
            found.append(Listed(table, first, [one.entry for one in alike if one is not first], waiting is not None))
    found.sort(key=lambda one: one.concern.entry.ran_at, reverse=True)
    return sorted(found, key=lambda one: (not one.is_waiting, _states.CONCERNS.index(one.concern.kind)))


def _is_waiting(concern: Concern) -> bool:
    return concern.request is not None and questions.state(concern.request) == questions.OPEN


def with_causes(store: HistoryStore, listed: Sequence[Listed]) -> list[Listed]:
    whole = store.with_ids([one.concern.entry.id for one in listed], reports=True)
    return [
        one._replace(causes=_states.causes(one.table, one.concern, whole[one.concern.entry.id]))
        for one in listed
        if one.concern.entry.id in whole
    ]


def waivers(store: HistoryStore, visitor: Visitor, tables: Sequence[Table]) -> list[ShownWaiver]:
    """The next to end comes first."""
    datasets = {waiver: table.dataset for table in reversed(tables) for waiver in table.waivers}
    ordered = sorted(datasets, key=lambda waiver: waiver.until)
    return [ShownWaiver(waiver, datasets[waiver], visitor.may_end(store, waiver)) for waiver in ordered]
