"""What a merged table no longer shows: the deletes that it has had, and the keys that several batches changed.

Both are in its ledger, where readers do not see them. They hold a hash of each key, and never the key.
"""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.parts import parts_of
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.write import unmarked
from airflow_dq._storage.write.winners import Winners

KEY = "__dq_key"
# For each key its last delete: the column of merge_order, the value there, and the batch with its number.
_DELETES = {"key_hash": "STRING", "ordered_by": "STRING", "position": "STRING", "batch": "STRING", "number": "BIGINT"}


@dataclass(frozen=True)
class Unordered:
    """In place of `Winners`, for changes that rank only by their batch."""

    rows: DataFrame
    key: list[str]
    order_column: None = None

    def order(self, value: str) -> str:
        return "0"


class MergeMemory:
    def __init__(self, env: SparkEnvironment, loads: Loads, winners: Winners | Unordered) -> None:
        self._state, self._winners = loads.state, winners
        self._name = key_of(loads.state.life, sorted(name.lower() for name in winners.key))
        self._deletes = parts_of(env, loads.entries, "deletes", _DELETES)
        self._contested = parts_of(env, loads.entries, "contested", {"key_hash": "STRING"})
        column = winners.order_column
        self._ordered_by = sql.text(column.name.lower() if column else "")
        self._new_deletes: str | None = None

    @property
    def key_hash(self) -> str:
        """SQL, for rows with the table's key columns."""
        return unmarked.key_hash(self._winners.rows.schema, self._winners.key)

    def _stored_deletes(self) -> DataFrame:
        return self._deletes.read([self._state.deletes.get(self._name, "")])

    def deletes(self) -> DataFrame:
        """`__dq_deleted_at` is NULL unless the delete was ordered by the same column as this batch."""
        order, column = "CAST(NULL AS INT)", self._winners.order_column
        if column:
            position = _from_text(f"IF(ordered_by = {self._ordered_by}, position, NULL)", column.dataType)
            order = self._winners.order(position)
        named = ["batch AS __dq_deleted_by", "number AS __dq_deleted_in", f"{order} AS __dq_deleted_at"]
        return self._stored_deletes().selectExpr(f"key_hash AS {KEY}", *named)

    def stage_deletes(self, new: DataFrame, batch_hash: str, number: int, replaces_earlier: bool) -> None:
        """`new` are the batch's deletes that no earlier one outranks. `remember` makes them count."""
        column = self._winners.order_column
        position = _to_text(sql.name(column.name), column.dataType) if column else "CAST(NULL AS STRING)"
        values = [self.key_hash, self._ordered_by, position, sql.text(batch_hash), f"{number}L"]
        new = new.selectExpr(*(f"{value} AS {name}" for value, name in zip(values, _DELETES)))
        old = self._stored_deletes()
        old = old.where(f"batch <> {sql.text(batch_hash)}") if replaces_earlier else old
        staying = old.join(new.select("key_hash"), "key_hash", "left_anti")
        self._new_deletes = self._deletes.write(self._name, staying.unionByName(new))

    def remember(self) -> None:
        """The last part stays until the next, because the ledger may fail to save this one."""
        if self._new_deletes:
            needed = (self._state.deletes.get(self._name), self._new_deletes)
            self._deletes.delete(name for name in self._deletes.names(self._name) if name not in needed)
            self._state.deletes[self._name] = self._new_deletes

    def contested(self) -> DataFrame:
        """Only a batch that takes a change back reads these, so they are never rewritten."""
        return self._contested.read(self._contested.names(self._name)).selectExpr(f"key_hash AS {KEY}")

    def add_contested(self, keys: DataFrame) -> None:
        self._contested.write(self._name, keys.selectExpr(f"{KEY} AS key_hash"))


def _to_text(value: str, kind: types.DataType) -> str:
    is_special = isinstance(kind, (types.TimestampType, types.BinaryType))
    return matching.as_text(value, kind) if is_special else f"CAST({value} AS STRING)"


def _from_text(text: str, kind: types.DataType) -> str:
    if isinstance(kind, types.TimestampType):
        return f"timestamp_micros(try_cast({text} AS BIGINT))"
    return f"unhex({text})" if isinstance(kind, types.BinaryType) else f"try_cast({text} AS {kind.simpleString()})"
