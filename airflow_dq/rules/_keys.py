"""Rules that judge a row's key against other rows."""

from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from airflow_dq._core import fragments, shapes
from airflow_dq.rules._base import ColumnRule, Run
from airflow_dq.rules._fields import Columns, Name, OrderBy


class _KeyRule(ColumnRule):
    def _describe_key(self, predicate: str) -> str:
        if len(self.columns) == 1:
            return self._describe(self.columns[0], predicate)
        # A key of several columns has no elements, and counts as NULL if any part of it is.
        null_part = "contains a NULL or " if self._nulls_fail else ""
        return f"({', '.join(self.columns)}) {null_part}{predicate}"


class Unique(_KeyRule):
    """No other row of the batch has the same key. A key counts as NULL if any of its columns is.

    :param keep: With `one`, one row of each key passes, so two equal keys are one violation. With `none`, they are
        two.
    :param order_by: SQL that puts the row to keep first, such as `updated_at desc`. Default: prefer a row that no
        other rule drops, and choose the same one on every run.
    """

    _default_dimension: ClassVar[str] = "uniqueness"
    kind: Literal["unique"] = "unique"
    keep: Literal["one", "none"] = "one"
    order_by: OrderBy | None = None

    @model_validator(mode="after")
    def _orders_only_to_keep(self) -> Self:
        if self.order_by and self.keep == "none":
            raise ValueError("order_by picks the row to keep, but keep is none. Remove one of them")
        return self

    def _shape(self, run: Run) -> shapes.Shape:
        terms = fragments.orderings(self.order_by) if self.order_by else []
        order_by = [replace(term, sql=run.substitute(term.sql)) for term in terms]
        return shapes.Uniqueness(self.columns, self._nulls_fail, self.elements, self.keep == "one", order_by)

    def _problem(self) -> str:
        return self._describe_key("is a duplicate" if self.keep == "one" else "is not unique")


class _LooksUp(_KeyRule):
    """Looks each row's key up in another table.

    :param reference: The name of the table to look in.
    :param reference_columns: The key's columns in the reference. Default: the same names.
    """

    _must_be_found: ClassVar[bool]
    reference: Name
    reference_columns: Columns | None = None

    @model_validator(mode="after")
    def _pairs_its_columns(self) -> Self:
        if len(self.reference_columns or self.columns) != len(self.columns):
            raise ValueError("columns and reference_columns differ in length. List them in pairs")
        return self

    def _shape(self, run: Run) -> shapes.Shape:
        theirs = self.reference_columns or self.columns
        return shapes.Lookup(self.columns, self._nulls_fail, self.elements, self.reference, theirs, self._must_be_found)

    def _problem(self) -> str:
        searched = self.reference
        if self.reference_columns and self.reference_columns != self.columns:
            searched += f"({', '.join(self.reference_columns)})"
        return self._describe_key(f"is not in {searched}" if self._must_be_found else f"is in {searched}")

    @property
    def _references(self) -> list[str]:
        return [self.reference]


class ExistsIn(_LooksUp):
    """The row's key is in the reference."""

    _must_be_found: ClassVar[bool] = True
    _default_dimension: ClassVar[str] = "integrity"
    kind: Literal["exists_in"] = "exists_in"


class NotExistsIn(_LooksUp):
    """The row's key is not in the reference."""

    _must_be_found: ClassVar[bool] = False
    _default_dimension: ClassVar[str] = "integrity"
    kind: Literal["not_exists_in"] = "not_exists_in"
