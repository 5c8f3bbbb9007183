"""How a quarantine keeps values that its own column of that name cannot hold.

They go to a side column, such as `_dq_original_price__double`. Each row of such a batch says in
`_dq_originals` which side columns it uses, and which columns and types they stand for.
"""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._engine.bind.columns import NESTED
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
