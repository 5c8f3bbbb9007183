"""Other spellings of the same SQL that Apache Spark evaluates faster. docs/performance.md says why."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from pyspark.sql import DataFrame, types

from airflow_dq._core import tokens
from airflow_dq._core.tokens import NOTHING, Token, at
from airflow_dq._engine import sail

_MAX_FUSED_LENGTH = 4000  # a character of SQL becomes under two bytes of code
_LENGTHS = ("length", "len", "char_length", "character_length")


def decimal(number: Decimal, kind: types.DecimalType) -> str | None:
    """A literal that Spark holds in a long. Compared with any other, each row's value becomes a BigDecimal."""
    if kind.precision > 18 or kind.scale > 6 or abs(number) >= 10**12:
        return None
    return f"CAST(INTERVAL '{number:f}' SECOND AS {kind.simpleString()})"


def length_limits(siblings: list[Token], is_text_column: Callable[[Token], object]) -> None:
    """In `length(text) <= 40`, characters need counting only where the bytes are too many."""
    if any(token.key == "between" for token in siblings):  # whose AND joins no conditions
        return
    for start in reversed(range(len(siblings))):
        function, argument, relation, limit = (at(siblings, start + step) for step in range(4))
        before, after = at(siblings, start - 1), at(siblings, start + 4)
        stands_alone = all(side is NOTHING or side.key in ("and", "or") for side in (before, after))
        is_limit = function.key in _LENGTHS and relation.key in ("<", "<=") and limit.kind == "number"
        if is_limit and stands_alone and len(argument.inner) == 1 and is_text_column(argument.inner[0]):
            rest = tokens.write(siblings[start + 1 : start + 4])
            siblings[start : start + 4] = tokens.read(f" (octet_length{rest} OR length{rest})")


def compilable(frame: DataFrame, condition: str, beside: str = "") -> str:
    """The condition, such that the JVM compiles it and the SQL `beside` it, however long they are.

    Spark fuses a stage into one method, and the JVM never compiles one of over 8,000 bytes. A lambda
    cannot be fused, so with one Spark generates many small methods instead.
    """
    if len(condition) + len(beside) <= _MAX_FUSED_LENGTH or sail.is_sail(frame.sparkSession):
        return condition
    return f"({condition} AND exists(array(TRUE), __dq_true -> __dq_true))"
