"""What the overview shows: a catalogue of the tables, as the address filters and sorts it."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from airflow_dq._ui import render, tables
from airflow_dq._ui.access import Visitor
from airflow_dq.history import _facts, _states
from airflow_dq.history._states import CONCERNS, STATES, Table
from airflow_dq.history._store import HistoryStore

PER_PAGE = 100
_CONCERNS, _STRIP = 8, 20
_NEVER = datetime.min.replace(tzinfo=UTC)
# The states that each value of the filter stands for.
CHOICES: dict[str, tuple[str, ...]] = {"": STATES, "attention": CONCERNS, "fine": STATES[STATES.index("waived") + 1 :]}
CHOICES |= {state: (state,) for state in STATES}
ORDERS: dict[str, Callable[[Table], Any]] = {
    "state": lambda table: STATES.index(table.state),
    "name": lambda table: (table.suite.lower(), table.dataset.lower()),
    "owner": lambda table: (not table.owners, table.owners),
    "load": lambda table: table.last_load.at if table.last_load else _NEVER,
    "check": lambda table: table.first_ran,
}


@dataclass(frozen=True)
class Filter:
    """Each field is a part of the address."""

    q: str = ""
    state: str = ""
    owner: str = ""
    dag_id: str = ""
    sort: str = "state"  # with a minus in front, backwards
    page: int = 1

    def link(self, view: str, **changed: object) -> str:
        values, usual = {**asdict(self), "page": 1, **changed}, asdict(Filter())
        return render.link(view, **{name: value for name, value in values.items() if value != usual[name]})

    def finds(self, table: Table) -> bool:
        if self.owner and self.owner not in table.owners:
            return False
        target = table.last_load and table.last_load.target
        text = " ".join([table.suite, table.dataset, target or "", *table.owners, *table.dag_ids]).casefold()
        return all(word in text for word in self.q.casefold().split())


def of(store: HistoryStore, visitor: Visitor, chosen: Filter, is_tab: bool = False) -> dict[str, Any]:
    """A DAG's tab lists only its tables, but with the same states as everywhere."""
    every_dag = store.dag_ids()
    dags, every = visitor.among(every_dag), tables.states(store, visitor.limits(every_dag))
    if chosen.dag_id:
        names = store.names_in(chosen.dag_id) if chosen.dag_id in dags else set()
        in_dag = [table for table in every if (table.suite, table.dataset) in names]
    else:
        in_dag = every
    found = list(filter(chosen.finds, in_dag))
    listed = [table for table in found if table.state in CHOICES[chosen.state]]
    listed.sort(key=ORDERS[chosen.sort.lstrip("-")], reverse=chosen.sort.startswith("-"))
    pages = math.ceil(len(listed) / PER_PAGE)
    page = max(1, min(chosen.page, pages))
    shown, concerns = listed[(page - 1) * PER_PAGE :][:PER_PAGE], tables.concerns(listed)
    is_about_concerns = set(CHOICES[chosen.state]) <= set(CONCERNS)
    counts = Counter(table.state for table in found)
    return {
        "chosen": chosen,
        "home": "dag" if is_tab else "./",
        "is_empty": not (in_dag if is_tab else every),
        "counts": {choice: sum(counts[state] for state in states) for choice, states in CHOICES.items()},
        "owners": sorted({owner for table in in_dag for owner in table.owners} | {chosen.owner} - {""}),
        "dag_ids": sorted(filter(None, dags)),
        "concerns": tables.with_causes(store, concerns[: PER_PAGE if is_about_concerns else _CONCERNS]),
        "all_concerns": len(concerns),
        "waivers": tables.waivers(store, visitor, listed),
        "tables": shown,
        "strips": _strips(store, shown),
        "listed": len(listed),
        "page": page,
        "pages": pages,
    }


def _strips(store: HistoryStore, shown: list[Table]) -> list[list[tuple[Any, str]]]:
    """Each table's last checks, with their states."""
    now = datetime.now(UTC)
    entries = _facts.brief_entries(store, [number for table in shown for number in table.recent[-_STRIP:]])
    return [
        [(entries[n], _states.of_check_in(table, entries[n], now)) for n in table.recent[-_STRIP:] if n in entries]
        for table in shown
    ]
