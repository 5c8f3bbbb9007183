"""JSON states no types, so a folder's first batches may have given a field one that only stood in for the real one.

That is text where it was NULL, a map where it was {}, BIGINT where its numbers were whole, and a struct without the
fields that were left out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import NESTED, TEXT, Names
from airflow_dq._storage.columns import casts, widening


@dataclass(frozen=True)
class _Place:
    """A column, or a field or the elements inside it."""

    value: str
    anywhere: Callable[[str], str] = str  # turns a condition on `value` into one on a row
    depth: int = 0

    def field(self, name: str) -> _Place:
        return _Place(f"{self.value}.{sql.name(name)}", self.anywhere, self.depth)

    def elements(self) -> _Place:
        element = f"__dq_element{self.depth}"
        return _Place(element, lambda test: self.anywhere(f"exists({self.value}, {element} -> {test})"), self.depth + 1)


@dataclass(frozen=True)
class Retyping:
    """Only where no stored value changes, and the batch's values would."""

    batch: DataFrame
    declared: dict[str, types.DataType]
    stored: Callable[[], DataFrame]
    only_shapes: bool  # for a JSON folder, whose text and whole numbers take any single value anyway

    def schema(self, existing: types.StructType) -> types.StructType:
        ours, columns = Names(self.batch.schema), []
        for column in existing:
            kind = column.dataType
            if own := ours.get(column.name):
                declared = self.declared.get(own.name)
                kind = self._type(_Place(sql.name(column.name)), kind, declared or own.dataType, bool(declared))
            columns.append(column if casts.same(kind, column.dataType) else types.StructField(column.name, kind))
        return types.StructType(columns)

    def _type(self, at: _Place, theirs: types.DataType, ours: types.DataType, is_declared: bool) -> types.DataType:
        if isinstance(theirs, types.StructType) and isinstance(ours, types.StructType):
            known, fields = Names(ours), []
            for field in theirs:
                own = known.get(field.name)
                kind = self._type(at.field(field.name), field.dataType, own.dataType, False) if own else field.dataType
                fields.append(types.StructField(field.name, kind))
            stored = Names(theirs)
            new = [] if self.only_shapes else [field for field in ours if not stored.get(field.name)]
            fields += [field for field in new if _has(self.batch, at, f"{at.field(field.name).value} IS NOT NULL")]
            return types.StructType(fields)
        if isinstance(theirs, types.ArrayType) and isinstance(ours, types.ArrayType):
            return types.ArrayType(self._type(at.elements(), theirs.elementType, ours.elementType, False))
        if self.only_shapes and not isinstance(ours, NESTED):
            return theirs
        if isinstance(theirs, TEXT) and not isinstance(ours, TEXT):
            return theirs if _has(self.stored(), at, f"{at.value} IS NOT NULL") else ours
        if isinstance(theirs, types.MapType) and isinstance(ours, types.StructType):
            return theirs if _has(self.stored(), at, f"size({at.value}) > 0") else ours
        if isinstance(theirs, types.LongType) and isinstance(ours, types.FractionalType):
            wider = widening.wider(theirs, ours) or theirs
            is_needed = is_declared or _has(self.batch, at, casts.cast(at.value, ours, theirs, None).loses)
            if is_needed and not _has(self.stored(), at, casts.cast(at.value, theirs, wider, None).loses):
                return wider
        return theirs


def _has(rows: DataFrame, at: _Place, condition: str) -> bool:
    return bool(rows.where(at.anywhere(condition)).selectExpr("1").head())
