"""Finishes a replay that the first release left half done in a quarantine's folder.

Its journal lists the new files and the old ones. All new files arrived before any old one was deleted,
so whoever finds a journal can tell which of the two sets is complete.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from airflow_dq._storage.fs.stores import Store

_PREFIX = ".dq-exchange-"


def among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(_PREFIX)]


def recover(store: Store, folder: str) -> bool:
    """Return whether there was anything to do."""
    journals = among(store.names(folder))
    for name in journals:
        _keep_complete_set(store, folder, f"{folder}/{name}")
    return bool(journals)


def _keep_complete_set(store: Store, folder: str, journal: str) -> None:
    with store.open(journal) as file:
        files = json.load(file)
    all_have_arrived = all(store.kind(f"{folder}/{name}") for name in files["new"])
    for name in files["old"] if all_have_arrived else files["new"]:
        store.delete(f"{folder}/{name}")
    store.delete(journal)
