"""How a quarantine keeps values that its own column of that name cannot hold.

They go to a side column, such as `_dq_original_price__double`. Each row of such a batch says in
`_dq_originals` which side columns it uses, and which columns and types they stand for.
"""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import NESTED, Names
from airflow_dq._storage.columns import as_text, casts

COLUMN = "_dq_originals"
_PREFIX = "_dq_original_"
_LONGEST_LABEL = 36  # PostgreSQL cuts a name at 63 bytes


def is_side_column(name: str) -> bool:
    return name == COLUMN or name.startswith(_PREFIX)


@dataclass(frozen=True)
class Original:
    """A column of the source, whose values are in a side column."""

    name: str
    type: types.DataType
    # "value" in its own type, "text" as `as_text` writes it, or "json" for that text inside JSON.
    # "converted" needs no side column, because every value converts back from the column of its own name.
    form: str

    @property
    def side(self) -> str:
        """A name that every store takes. It is stored with the rows, so it may change between releases."""
        kind = casts.type_sql(self.type)
        label = f"{self.name.lower()}__{self.type.typeName() if isinstance(self.type, NESTED) else kind}"
        plain = re.sub(r"[^a-z0-9_]+", "_", label).rstrip("_")[:_LONGEST_LABEL]
        if plain != label or isinstance(self.type, NESTED):
            plain += "_" + hashlib.sha256(repr((self.name.lower(), kind)).encode()).hexdigest()[:6]
        return _PREFIX + plain + ("" if self.form == "value" else f"_{self.form}")

    @property
    def _in_json(self) -> types.DataType:
        return types.ArrayType(self.type)

    def saved(self) -> str:
        """SQL for the side column."""
        value = sql.name(self.name)
        if self.form == "json":
            return f"IF({value} IS NULL, NULL, {as_text.encode(f'array({value})', self._in_json)})"
        return value if self.form == "value" else as_text.encode(value, self.type)

    def restored(self, side: types.StructField | None) -> str:
        """SQL for the original column. A JSON folder may not show a side column that has no values."""
        if side is None:
            return casts.null(self.type)
        value = sql.name(side.name)
        if self.form in ("value", "converted"):
            return casts.cast(value, side.dataType, self.type, None).value
        text = f"CAST({value} AS STRING)"
        return as_text.decode(text, self.type) if self.form == "text" else f"{as_text.decode(text, self._in_json)}[0]"


def mark(originals: list[Original]) -> str:
    """The value of _dq_originals."""
    entries = {
        original.side: {"name": original.name, "type": original.type.jsonValue(), "form": original.form}
        for original in originals
    }
    return json.dumps(entries, sort_keys=True, separators=(",", ":"))


def from_mark(text: str) -> dict[str, Original]:
    """The originals, by the names of their side columns."""
    originals = {}
    for side, entry in json.loads(text).items():
        column = types.StructField.fromJson({**entry, "nullable": True, "metadata": {}})
        originals[side] = Original(column.name, column.dataType, entry["form"])
    return originals


def as_dropped(rows: DataFrame) -> dict[str, str]:
    """For each column that has side columns, SQL for its values in all batches. Types that differ become text."""
    if COLUMN not in rows.columns:
        return {}
    columns = Names(rows.schema)
    versions: dict[str, tuple[str, dict[str, tuple[str, types.DataType]]]] = {}
    for (text,) in rows.select(COLUMN).distinct().collect():
        for side, original in from_mark(text or "{}").items():
            value = original.restored(columns.get(original.name if original.form == "converted" else side))
            _, others = versions.setdefault(original.name.lower(), (original.name, {}))
            others[f"{COLUMN} = {sql.text(text)}"] = value, original.type
    view = {}
    for name, cases in versions.values():
        main = columns.get(name)
        cases["TRUE"] = (sql.name(main.name), main.dataType) if main else ("NULL", types.NullType())
        kind = reduce(_holding_both, (own for _, own in cases.values()))
        branches = (f"WHEN {when} THEN {_as_type(value, own, kind)}" for when, (value, own) in cases.items())
        view[main.name if main else name] = f"CASE {' '.join(branches)} END"
    return view


def _holding_both(first: types.DataType, second: types.DataType) -> types.DataType:
    if isinstance(first, types.NullType) or casts.same(first, second):
        return second
    if isinstance(second, types.NullType):
        return first
    if isinstance(first, types.StructType) and isinstance(second, types.StructType):
        kinds = {field.name: field.dataType for field in first}
        kinds |= {f.name: _holding_both(kinds.get(f.name, types.NullType()), f.dataType) for f in second}
        return types.StructType([types.StructField(*field) for field in kinds.items()])
    if isinstance(first, types.ArrayType) and isinstance(second, types.ArrayType):
        return types.ArrayType(_holding_both(first.elementType, second.elementType))
    return types.StringType()


def _as_type(value: str, own: types.DataType, kind: types.DataType) -> str:
    is_text = isinstance(kind, types.StringType)
    return f"CAST({value} AS STRING)" if is_text else casts.cast(value, own, kind, None).value
