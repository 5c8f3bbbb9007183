"""How Apache Spark spells a rule's SQL. docs/performance.md says why the tuned forms are faster."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal

from pyspark.sql import types

from airflow_dq._core import sql, tokens
from airflow_dq._core.tokens import Token, at
from airflow_dq._engine.backends import java_patterns


def let_by_lambda(values: dict[str, str], condition: Callable[..., str]) -> str:
    bound = f"__dq_{next(iter(values))}"
    fields = ", ".join(f"'{name}', {value}" for name, value in values.items())
    return f"exists(array(named_struct({fields})), {bound} -> {condition(**{n: f'{bound}.{n}' for n in values})})"


class Dialect:
    """Plain Spark SQL, which other programs can read too."""

    def regex(self, java: str, *, whole: bool) -> str:
        """A pattern that matches the same texts as this Java one. `whole` says that the caller anchors it."""
        return java

    def decimal(self, number: Decimal, kind: types.DecimalType) -> str:
        return f"CAST('{number:f}' AS {kind.simpleString()})"

    def let(self, values: dict[str, str], condition: Callable[..., str]) -> str:
        """A condition that uses long SQL often. `condition` gets SQL for each of the values, by its name."""
        return condition(**values)

    def adapt_expression(self, top: list[Token]) -> None:
        """Rewrite a user's expression in place."""
        self.adapt_query(top)

    def adapt_query(self, top: list[Token]) -> None:
        """Rewrite a user's whole query in place."""


class TunedDialect(Dialect):
    """The same SQL, in the forms that Apache Spark evaluates fastest."""

    def regex(self, java: str, *, whole: bool) -> str:
        return java_patterns.flattened(java)

    def let(self, values: dict[str, str], condition: Callable[..., str]) -> str:
        """Spark would generate code for each use, and run out of memory on a few such rules."""
        return let_by_lambda(values, condition)

    def decimal(self, number: Decimal, kind: types.DecimalType) -> str:
        """A literal that Spark holds in a long. Compared with any other, each row's value becomes a BigDecimal."""
        if kind.precision > 18 or kind.scale > 6 or abs(number) >= 10**12:
            return super().decimal(number, kind)
        return f"CAST(INTERVAL '{number:f}' SECOND AS {kind.simpleString()})"

    def adapt_query(self, top: list[Token]) -> None:
        for siblings, position, _ in tokens.walk(top):
            token = siblings[position]
            if token.kind == "string" and at(siblings, position - 1).key in ("rlike", "regexp"):
                flattened = java_patterns.flattened(token.string_value)
                token.text = token.text if flattened == token.string_value else sql.text(flattened)
