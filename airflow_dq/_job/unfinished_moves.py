"""Lets a killed replay be finished after a purge.

A replay marks the rows that it moves with a fingerprint of their batch's quarantined rows, by which its retry finds
them. A purge changes that fingerprint. So the mark is noted, together with the states of the batch for which it holds.
"""

from __future__ import annotations

from pyspark.sql import DataFrame

from airflow_dq._job import corrections
from airflow_dq._job.holdings import Holder
from airflow_dq._storage.ledger.loads import Dropped, Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.read import quarantines


def begin(lock: Lock, batch_hash: str, rows: DataFrame, mark: str) -> None:
    """Before rows are written to the target. `rows` are all that the batch has in the quarantine."""
    earlier = lock.loads.get(key := key_of("move", batch_hash))
    is_carried = bool(earlier and earlier["mark"] == mark and earlier["is_carried"])
    lock.loads.put(key, {"mark": mark, "states": [_state(lock.loads, batch_hash, rows)], "is_carried": is_carried})
    lock.save()


def carry_over(loads: Loads, batch_hash: str, rows: DataFrame, staying: DataFrame) -> None:
    """Before a purge commits. A move that was finished has changed the rows, so its state is not theirs."""
    move = loads.get(key_of("move", batch_hash))
    if move and (now := _state(loads, batch_hash, rows)) in move["states"]:
        states = [now, _state(loads, batch_hash, staying)]
        loads.put(key_of("move", batch_hash), {**move, "states": states, "is_carried": True})


def mark_of(quarantine: Holder, batch: str, quarantined: DataFrame) -> str | None:
    """The mark of a move of this batch that a purge has come between."""
    loads, batch_hash = quarantine.loads, quarantine.hash(batch)
    move = loads.get(key_of("move", batch_hash)) if loads.state.has_removals else None
    if not (move and move["is_carried"]):
        return None
    now = _state(loads, batch_hash, quarantined.where(quarantines.of_batches([batch])))
    return str(move["mark"]) if now in move["states"] else None


def _state(loads: Loads, batch_hash: str, rows: DataFrame) -> str:
    """Release 0.1 did not note a batch's columns."""
    columns = {name: kind for name, kind in rows.dtypes if not name.startswith(("_dq_", "__dq_"))}
    return corrections.fingerprint_of(rows, loads.dropped([batch_hash])[0] or Dropped("", columns=columns))
