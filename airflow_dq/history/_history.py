"""The history as users hold it."""

import os
from datetime import date

import sqlalchemy as sa

from airflow_dq._suite.compiler import instant
from airflow_dq.history._store import HistoryStore


class History:
    """A history store: a `sqlite:///` or `postgresql://` URL, or the path of a SQLite file.

    The first use creates or upgrades its table.
    """

    def __init__(self, url: str | os.PathLike[str] | sa.engine.URL) -> None:
        self._store = HistoryStore(url)

    def __repr__(self) -> str:
        return f"History({str(self._store)!r})"

    def prune(self, before: date | str, suite: str | None = None) -> int:
        """Remove the entries dated before this time, of one suite or of all. Return their number."""
        return self._store.prune(instant(before, "before"), suite)


def store_of(history: History) -> HistoryStore:
    return history._store
