"""What people decided about a suite, as one log: waivers, approvals and accepted changes."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from airflow_dq._display import time
from airflow_dq.history import _acceptances, _approvals, _waivers
from airflow_dq.history._store import HistoryStore


class Decided(NamedTuple):
    at: datetime
    user: str
    action: str
    reason: str | None = None
    acceptance: int | None = None  # that can be undone

    def __str__(self) -> str:
        return f"{self.user} {self.action}, on {time(self.at)}" + (f": {self.reason}" if self.reason else "")


def of(store: HistoryStore, suite: str, dataset: str, dags: Collection[str | None] | None = None) -> list[Decided]:
    """The oldest first. With `dags`, without those that concern only other DAGs."""
    found = [decided for one in _acceptances.of(store, suite, dataset) for decided in of_acceptance(one)]
    for waiver in _waivers.matching(store, suite=suite):
        if waiver.dataset in (None, dataset) and (dags is None or waiver.dag_id in (None, *dags)):
            found += of_waiver(waiver)
    for request in _approvals.matching(store, suite=suite, dataset=dataset):
        if request.at and request.answered_by and (dags is None or request.dag_id in dags):
            action = f"{request.answer} the halted batch of {time(request.checked_for)}"
            found.append(Decided(request.at, request.answered_by, action, request.reason))
    return sorted(found, key=lambda decided: decided.at)


def of_acceptance(one: _acceptances.Acceptance) -> Iterator[Decided]:
    changes = f"the changes since {time(one.since)}"
    yield Decided(one.at, one.accepted_by, f"accepted {changes}", one.reason, None if one.undone_at else one.id)
    if one.undone_at and one.undone_by:
        yield Decided(one.undone_at, one.undone_by, f"undid the acceptance of {changes}")


def of_waiver(one: _waivers.Waiver) -> Iterator[Decided]:
    action = f"waived {one.rule} until {time(one.until)}, for checks since {time(one.since)}"
    yield Decided(one.at, one.waived_by, action, one.reason)
    if one.ended_at and one.ended_by:
        yield Decided(one.ended_at, one.ended_by, f"ended the waiver of {one.rule}")
