"""What a quarantine's ledger notes of purges and of expired rows. These are stored formats, without row values."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_dq._storage.ledger.records import Records, key_of
from airflow_dq._storage.ledger.state import from_stored


@dataclass(frozen=True)
class Purge:
    """Someone's request to remove rows."""

    user: str
    at: str
    reason: str | None = None
    suite: str | None = None
    before: str | None = None
    columns: list[str] = field(default_factory=list)  # that its condition named. The condition itself is never kept
    rows: dict[str, int] = field(default_factory=dict)  # that it removed, by suite


def account_of(lost: dict[tuple[str, str], int], purge: Purge | None) -> dict[str, Any]:
    """For `note`. `lost` has the rows of each suite and batch."""
    return {"batches": [[*name, rows] for name, rows in lost.items()], "purge": purge and asdict(purge)}


def note(records: Records, account: dict[str, Any]) -> None:
    """Once it is certain that the removal lands, and only once."""
    state, names = records.state, [(suite, batch) for suite, batch, _ in account["batches"]]
    for (suite, batch, rows), earlier in zip(account["batches"], counts(records, names)):
        records.put(key_of("removed", suite, batch), {"rows": earlier + rows})
    state.untold = [list(name) for name in dict.fromkeys([*map(tuple, state.untold), *names])]
    state.has_removals = state.has_removals or bool(names)
    if account["purge"]:
        records.put(key_of("purge", state.purges), account["purge"])
        state.purges += 1


def counts(records: Records, batches: list[tuple[str, str]]) -> list[int]:
    """For each suite and batch, how many rows were removed since its last publish."""
    if not records.state.has_removals:
        return [0] * len(batches)
    return [found["rows"] if found else 0 for found in records.get_all(key_of("removed", *name) for name in batches)]


def forget(records: Records, suite: str, batch: str) -> None:
    """The batch is published anew."""
    if any(counts(records, [(suite, batch)])):
        records.put(key_of("removed", suite, batch), {"rows": 0})


def purges(records: Records) -> list[Purge]:
    """The oldest first."""
    found = records.get_all(key_of("purge", number) for number in range(records.state.purges))
    return [from_stored(Purge, record) for record in found if record]
