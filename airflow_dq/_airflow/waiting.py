"""Waits, in the triggerer, for the history's entries."""

import asyncio
from collections.abc import AsyncIterator
from datetime import datetime, timedelta
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from airflow_dq._airflow import monitoring
from airflow_dq.history._entries import BACKFILLED, Entry
from airflow_dq.history._store import HistoryStore

_ALL = 2**31 - 1
_DAY = timedelta(days=1)


def accepted_report(wanted: dict[str, Any]) -> dict[str, Any] | None:
    """A report, once every check that counts has an accepted verdict, and has published its rows, if any."""
    store = monitoring.configured()
    entries = _own(store, wanted) if "until" in wanted else _newest(store, wanted)
    if not entries or any(entry.verdict not in wanted["verdicts"] or entry.awaits_publish for entry in entries):
        return None
    shown = max(entries, key=lambda entry: (entry.at.isoformat() == wanted.get("date"), entry.at, entry.id))
    return next((entry.document for entry in store.entries(last=1, id=shown.id, reports=True)), None)


def _checks(store: HistoryStore, wanted: dict[str, Any], **more: Any) -> list[Entry]:
    names = {name: wanted[name] for name in ("suite", "dataset", "dag_id")}
    return [entry for entry in store.entries(**{"last": _ALL, **names, **more}) if entry.verdict != BACKFILLED]


def _newest(store: HistoryStore, wanted: dict[str, Any]) -> list[Entry]:
    """Several datasets or mapped checks may share the newest date."""
    newest = _checks(store, wanted, last=1, since=datetime.fromisoformat(wanted["since"]))
    return newest and _checks(store, wanted, since=newest[0].at)


def _own(store: HistoryStore, wanted: dict[str, Any]) -> list[Entry]:
    """The checks of the runs whose assets started this one, or else those of its period. Empty while one is due."""
    runs = [(dag, run) for dag, run in wanted["runs"] if wanted["dag_id"] in (None, dag)]
    if found := [entry for dag, run in runs for entry in _checks(store, wanted, dag_id=dag, run_id=run)]:
        return found
    since, until, due = (datetime.fromisoformat(wanted[name]) for name in ("since", "until", "due"))
    by_task: dict[object, list[Entry]] = {}
    for entry in _checks(store, wanted, since=since - _DAY, before=until):
        by_task.setdefault((entry.dag_id, entry.task_id, entry.map_index, entry.dataset), []).append(entry)
    for recent in by_task.values():
        if _is_one_due(sorted({entry.at for entry in recent if not entry.is_by_hand}), since, due):
            return []
        own = [entry for entry in recent if entry.at >= since]
        found += [entry for entry in own if not _was_repeated(entry, own)]
    return found


def _is_one_due(dates: list[datetime], since: datetime, due: datetime) -> bool:
    """An hourly producer's first hours do not speak for the next. One that stopped here yesterday too is done."""
    if len(dates) < 3 or dates[-1] < since or (step := dates[-1] - dates[-2]) != dates[-2] - dates[-3]:
        return False
    following = dates[-1] + step
    stopped_yesterday = dates[-1] - _DAY in dates and following - _DAY not in dates
    return following <= due and not stopped_yesterday


def _was_repeated(entry: Entry, of_task: list[Entry]) -> bool:
    """A run that is cleared replaces its entry. One that is triggered by hand, on the same source, has its own."""
    is_only_scheduled = not any(other is not entry and not other.is_by_hand for other in of_task)
    return any(
        later.ran_at > entry.ran_at
        and (later.run_id is None or later.run_id != entry.run_id)
        and entry.source in (None, later.source)  # an error names none
        and (entry.is_by_hand or is_only_scheduled)
        for later in of_task
        if entry.ran_at and later.ran_at
    )


class HistoryTrigger(BaseTrigger):
    def __init__(self, wanted: dict[str, Any], interval: float) -> None:
        super().__init__()
        self.wanted, self.interval = wanted, interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"wanted": self.wanted, "interval": self.interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not (report := await sync_to_async(accepted_report, thread_sensitive=False)(self.wanted)):
            await asyncio.sleep(self.interval)
        yield TriggerEvent(report)
