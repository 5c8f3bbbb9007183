"""Follows how many rows each batch has in a quarantine, so that a page can tell its size without Spark."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.jobs import Quarantined, Removed
from airflow_dq.history._entries import Entry
from airflow_dq.history._schema import QUARANTINED
from airflow_dq.history._store import HistoryStore, of_dags


def published(store: HistoryStore, entry: Entry, quarantine: str, batch: str, dropped: Quarantined) -> None:
    """A batch that is published again replaces its rows."""
    values = {name: getattr(entry, name) for name in ("suite", "dataset", "dag_id")}
    values |= {"quarantine": quarantine, "batch": batch, **vars(dropped)}
    with store.transaction() as connection:
        if dropped.rows:
            connection.execute(store.upsert(QUARANTINED, ["suite", "quarantine", "batch"], values))
        else:
            connection.execute(sa.delete(QUARANTINED).where(*_of(entry.suite, quarantine, batch)))


def replayed(store: HistoryStore, suite: str, quarantine: str, remaining: Mapping[str, Quarantined]) -> None:
    with store.transaction() as connection:
        for batch, left in remaining.items():
            is_kept = left.rows or left.removed
            change: Any = sa.update(QUARANTINED).values(vars(left)) if is_kept else sa.delete(QUARANTINED)
            connection.execute(change.where(*_of(suite, quarantine, batch)))


def removed(store: HistoryStore, quarantine: str, result: Removed) -> None:
    for suite, remaining in result.left.items():
        replayed(store, suite, quarantine, remaining)


def _of(suite: str, quarantine: str, batch: str) -> list[Any]:
    return [QUARANTINED.c.suite == suite, QUARANTINED.c.quarantine == quarantine, QUARANTINED.c.batch == batch]


def not_replayed(connection: sa.engine.Connection, suite: str, quarantine: str, batch: str) -> int:
    rows = QUARANTINED.c.rows + sa.func.coalesce(QUARANTINED.c.removed, 0)
    return connection.scalar(sa.select(rows).where(*_of(suite, quarantine, batch))) or 0


def sizes(store: HistoryStore, suite: str, dataset: str, dags: Collection[str | None]) -> dict[str, Quarantined]:
    """By quarantine. In each, the rule with the most rows comes first."""
    chosen = [QUARANTINED.c.suite == suite, QUARANTINED.c.dataset == dataset, *of_dags(dags, QUARANTINED)]
    query = sa.select(*(QUARANTINED.c[name] for name in ("quarantine", "rows", "rules")))
    query = query.where(*chosen, QUARANTINED.c.rows > 0)
    rows: Counter[str] = Counter()
    rules: dict[str, Counter[str]] = {}
    with store.transaction() as connection:
        for quarantine, count, by_rule in connection.execute(query):
            rows[quarantine] += count
            rules.setdefault(quarantine, Counter()).update(by_rule)
    return {name: Quarantined(count, dict(rules[name].most_common())) for name, count in rows.most_common()}
