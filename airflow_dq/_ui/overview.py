"""What the overview shows."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any, NamedTuple

from airflow_dq._core.report import ERROR
from airflow_dq._display import time
from airflow_dq._ui import actions, render
from airflow_dq._ui.access import Visitor
from airflow_dq.history import _attention, _waivers
from airflow_dq.history._store import HistoryStore


class ShownWaiver(NamedTuple):
    waiver: _waivers.Waiver
    dataset: str  # one on which its rule has a page
    may_end: bool


def of(store: HistoryStore, visitor: Visitor, dags: list[str | None], dag_id: str | None = None) -> dict[str, Any]:
    standings = sorted(_attention.standings(store, dags), key=lambda one: (one.last.suite, one.last.dataset))
    concerns = _attention.concerns(store, dags, standings, datetime.now(UTC))
    counts: Counter[str] = Counter()
    for concern in concerns:
        counts[concern.kind] += len(concern.entries)
    series = [(one.last.suite, one.last.dataset) for one in standings]
    return {
        "dag_id": dag_id,
        "standings": standings,
        "concerns": [(concern, _causes(concern)) for concern in concerns],
        "counts": counts,
        "waivers": waivers_in_force(store, visitor, dags, series),
    }


def _causes(concern: _attention.Concern) -> list[str]:
    """They hold no row values."""
    entry, interval = concern.entries[0], concern.standing.interval
    if concern.kind == "overdue" and interval:
        return [f"Its checks are usually at most {render.span(interval)} apart. The last ran on {time(entry.ran_at)}"]
    if concern.kind == "unpublished":
        return [entry.error or "The check did not halt, but its publish has not finished"]
    if concern.kind == "incident":
        return _attention.unwaived_incidents(entry)
    return [str(entry.error)] if concern.kind == ERROR else entry.report.causes("halt")


def waivers_in_force(
    store: HistoryStore, visitor: Visitor, dags: list[str | None], series: list[tuple[str, str]]
) -> list[ShownWaiver]:
    """Those that cover one of these suites on its dataset, in one of these DAGs. The next to end comes first."""
    shown = []
    for waiver in sorted(_waivers.matching(store, ended_at=None), key=lambda waiver: waiver.until):
        datasets = [dataset for suite, dataset in series if suite == waiver.suite and waiver.dataset in (None, dataset)]
        if waiver.is_in_force and datasets and waiver.dag_id in (None, *dags):
            shown.append(ShownWaiver(waiver, datasets[0], actions.may_end(store, visitor, waiver)))
    return shown
