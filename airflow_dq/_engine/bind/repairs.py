"""Binds one repair: the column's new value, and when that is a change or comes from a failed cast."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import types

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.plan import RepairPlan
from airflow_dq._engine.bind import conversions, equality, failed_casts, sql_parts
from airflow_dq._engine.bind.bound import BoundRepair
from airflow_dq._engine.bind.columns import PLAIN, TEXT, Names, Value, is_orderable
from airflow_dq._engine.bind.dataset import Dataset, Fragment, Rewrite
from airflow_dq._engine.bind.repair_values import RepairValues


class Repair:
    """Raises `InvalidRule`. All repairs are made before any is applied, so each reads the original values."""

    def __init__(self, plan: RepairPlan, data: Dataset) -> None:
        self.plan, self._data = plan, data
        data.value(plan.column)  # which says what is missing
        path, _ = Names(data.table.frame.schema).resolve(plan.column, data.owner)
        if len(path) > 1:
            raise InvalidRule(
                f"it is a field inside {path[0]}, and a repair rewrites a whole column. Repair {path[0]}, as in "
                f"named_struct('{path[1]}', ..., ...)"
            )
        self.column = next(value for value in data.source if value.name == path[0])
        self._part = sql_parts.bare(tokens.read(data.with_clear_names(plan.sql)))
        self._values = RepairValues(data, self.column.type)

    def fragment(self) -> Fragment:
        whole = self._values.fragment(tokens.write(self._part))
        return replace(whole, sql=f"({self._values.of(self._part)})")

    def rewrite(self, fragment: Fragment, kind: types.DataType) -> tuple[Rewrite, BoundRepair]:
        """For a fragment that Spark has found valid, and to be of this type."""
        data, old = self._data, self.column
        failed = failed_casts.condition(self._values, self._part)
        if failed and data.type_of(failed) is None:  # SQL that is not understood here must not be silent either
            present = (f"{value.text or value.sql} IS NOT NULL" for value in fragment.values)
            failed = sql.all_of([*present, f"{fragment.sql} IS NULL"])
        value = fragment.sql
        if isinstance(kind, types.NullType):
            value, kind = f"IF(FALSE, {old.sql}, NULL)", old.type
        new, *fails = data.hoist([value, *([sql.is_true(failed)] if failed else [])])
        (changed,) = data.hoist([f"NOT ({self._is_same(old, replace(old, sql=new, type=kind))})"])
        bound = BoundRepair(self.plan, old.name, changed, fails[0] if fails else None, fragment.values)
        return Rewrite(old.name, new, kind, is_cast=sql_parts.is_cast(self._part)), bound

    def _is_same(self, old: Value, new: Value) -> str:
        """A value that only takes another type, as '1.5' does that becomes 1.50, is not changed."""
        both = (old, new)
        if all(isinstance(value.type, TEXT) for value in both) and self._values.writes_numbers:
            return " <=> ".join(equality.canonical(value.sql, value.text_format) for value in both)
        is_one_type = old.type.simpleString() == new.type.simpleString() and is_orderable(old.type)
        if is_one_type or all(isinstance(value.type, types.NumericType) for value in both):
            return f"{old.sql} <=> {new.sql}"
        if isinstance(old.type, TEXT) and isinstance(new.type, PLAIN):
            read = conversions.typed(old.sql, new.type, old.text_format)
            is_written_alike = f"{old.sql} <=> CAST({new.sql} AS STRING)"  # which is far cheaper to tell
            return sql.first_that_applies({is_written_alike: "TRUE"}, otherwise=sql.is_true(f"{read} = {new.sql}"))
        return f"CAST({old.sql} AS STRING) <=> CAST({new.sql} AS STRING)"
