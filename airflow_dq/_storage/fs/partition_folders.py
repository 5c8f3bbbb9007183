"""One spelling for the folders of a partition, whichever engine wrote them."""

from __future__ import annotations

import math
import re
import struct
from decimal import Decimal
from urllib.parse import unquote

from pyspark.sql import types

# What Hive and Apache Spark escape. Sail leaves some of these, and escapes others, such as letters outside ASCII.
_ESCAPED_BY_HIVE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


def canonical(relative_folder: str, schema: types.StructType | None = None) -> str:
    """A folder such as `city=Z%C3%BCrich/`, as Apache Spark names it: `city=Zürich/`.

    Every engine escapes a % in a value, so a name is decoded in one way only. `schema` tells which columns
    are floats, whose very large and very small values each engine writes in its own way.
    """
    kinds = {column.name.lower(): column.dataType for column in schema or []}
    levels = []
    for level in relative_folder.split("/"):
        if "=" in level:
            column, value = map(_decoded, level.split("=", 1))
            level = f"{_escaped(column)}={_escaped(canonical_value(value, kinds.get(column.lower())) or '')}"
        levels.append(level)
    return "/".join(levels)


def canonical_value(text: str | None, kind: types.DataType | None) -> str | None:
    """A value as Apache Spark writes it, given as any engine does."""
    if text is None or not isinstance(kind, (types.FloatType, types.DoubleType)):
        return text
    return _as_java_writes(text, is_single=isinstance(kind, types.FloatType))


def _escaped(text: str) -> str:
    return _ESCAPED_BY_HIVE.sub(lambda found: f"%{ord(found[0]):02X}", text)


def _decoded(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:  # Apache Spark takes each escape for a character
        return unquote(text, encoding="latin-1")


def _as_java_writes(text: str, is_single: bool) -> str:
    try:
        number = float(text)
        if is_single:  # the fewest digits that give the same 32 bits
            bits = struct.pack("f", number)
            number = next(n for n in (float(f"{number:.{d}e}") for d in range(17)) if struct.pack("f", n) == bits)
    except (ValueError, OverflowError):
        return text
    if not math.isfinite(number):
        return {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}[str(number)]
    if not number or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
