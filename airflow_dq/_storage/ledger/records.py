"""A ledger's records: small values that are found by their keys, however many there are.

A record is saved with the state, so only the lock's holder can write one. A later save files it. Each filed version
is named after its holder's number, so a stalled holder cannot hide a newer one.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from airflow_dq._storage.ledger.entries import Entries
from airflow_dq._storage.ledger.state import State

Record = dict[str, Any]


def key_of(*parts: object) -> str:
    """Stored names hold this hash, so it must never change."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


class Records:
    def __init__(self, entries: Entries, state: State) -> None:
        self.entries = entries
        self.state = state
        self._filed: dict[str, Record | None] = {}

    def get(self, key: str) -> Record | None:
        return self.get_all([key])[0]

    def get_all(self, keys: Iterable[str]) -> list[Record | None]:
        keys = list(keys)
        if missing := [key for key in keys if key not in self.state.records and key not in self._filed]:
            self._filed.update({**dict.fromkeys(missing), **self.entries.filed(missing)})
        return [self.state.records.get(key) or self._filed[key] for key in keys]

    def put(self, key: str, record: Record) -> None:
        """It is stored when the lock's holder saves."""
        self.state.records[key] = record

    def file(self, version: str) -> None:
        """For records that a saved state holds."""
        if self.state.records:
            self.entries.file(version, self.state.records)
            self.assume_filed()

    def assume_filed(self) -> None:
        self._filed.update(self.state.records)
        self.state.records = {}
