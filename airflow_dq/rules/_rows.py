"""Rules that judge each row by its own values."""

from datetime import timedelta
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from airflow_dq._core import shapes
from airflow_dq.rules import _wording
from airflow_dq.rules._base import ColumnRule, OnOneColumn, RowRule, Run
from airflow_dq.rules._fields import Duration, Listed, Sql, Timezone, Tolerance, format_duration, tolerance_of
from airflow_dq.rules._parts import HasLimits


class NotNull(ColumnRule):
    """Every listed column holds a value."""

    _nulls_by_default: ClassVar[str] = "fail"
    _default_dimension: ClassVar[str] = "completeness"
    kind: Literal["not_null"] = "not_null"
    nulls: Literal["fail"] | None = None

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Present())

    def _problem(self) -> str:
        return self._describe(_wording.joined(self.columns, "or"), "is NULL")


class AnyNotNull(ColumnRule):
    """At least one of the listed columns holds a value."""

    _nulls_by_default: ClassVar[str] = "fail"
    _default_dimension: ClassVar[str] = "completeness"
    kind: Literal["any_not_null"] = "any_not_null"
    nulls: Literal["fail"] | None = None

    def _shape(self, run: Run) -> shapes.Shape:
        return shapes.Values(self.columns, shapes.Present(), self._nulls_fail, self.elements, one_suffices=True)

    def _problem(self) -> str:
        columns = _wording.joined(self.columns, "and")
        if len(self.columns) == 1:
            return self._describe(columns, "is NULL")
        if self.elements:
            return self._describe(f"each of {columns}", "is NULL")
        return f"{columns} are {'both' if len(self.columns) == 2 else 'all'} NULL"


class Range(HasLimits, OnOneColumn, ColumnRule):
    """The number, date or timestamp is inside the bounds."""

    kind: Literal["range"] = "range"

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.InRange(self._limits))

    def _problem(self) -> str:
        return self._describe(self.column, f"is {_wording.violating(self._limits)}")


class InSet(OnOneColumn, ColumnRule):
    """The value is listed. Text is compared with its case.

    :param values: Up to 100,000 allowed values.
    """

    kind: Literal["in_set"] = "in_set"
    values: Listed

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.OneOf(self.values))

    def _problem(self) -> str:
        return self._describe(self.column, f"is not {_wording.one_of(self.values)}")


class NotInSet(OnOneColumn, ColumnRule):
    """The value is not listed. Text is compared with its case.

    :param values: Up to 100,000 forbidden values.
    """

    kind: Literal["not_in_set"] = "not_in_set"
    values: Listed

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Not(shapes.OneOf(self.values)))

    def _problem(self) -> str:
        return self._describe(self.column, f"is {_wording.one_of(self.values)}")


class NotInFuture(OnOneColumn, ColumnRule):
    """The date or timestamp is not later than the time of the check.

    :param tolerance: How much later it may be, such as `5m`.
    :param timezone: The zone of dates, and of timestamps that state none.
    """

    kind: Literal["not_in_future"] = "not_in_future"
    tolerance: Duration | None = None
    timezone: Timezone = "UTC"

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.InRange({"<=": run.now + (self.tolerance or timedelta())}, self.timezone))

    def _problem(self) -> str:
        margin = f"more than {format_duration(self.tolerance)} " if self.tolerance else ""
        return self._describe(self.column, f"is {margin}in the future")


class Compare(ColumnRule):
    """The first of two columns has a relation to the second.

    :param relation: The comparison.
    :param tolerance: The difference to allow: a number, a percentage of the second value, or a duration.
    """

    kind: Literal["compare"] = "compare"
    relation: Literal["=", "!=", "<", "<=", ">", ">="]
    tolerance: Tolerance | None = None

    @model_validator(mode="after")
    def _has_two_columns(self) -> Self:
        if len(self.columns) != 2:
            raise ValueError("this kind takes two columns. Write columns: [first, second]")
        return self

    def _shape(self, run: Run) -> shapes.Shape:
        return self._values(shapes.Compared(self.relation, tolerance_of(self.tolerance)))

    def _problem(self) -> str:
        first, second = self.columns
        margin = f" (tolerance {self.tolerance})" if self.tolerance else ""
        by_element = " by some element" if self.elements else ""
        return f"the condition {first} {self.relation} {second}{margin} is not met{by_element}"


class Expression(RowRule):
    """A condition of your own is TRUE for the row.

    :param sql: The condition, in Spark SQL.
    """

    _nulls_by_default: ClassVar[str] = "fail"
    _named_after: ClassVar[str] = "nothing"
    kind: Literal["expression"] = "expression"
    sql: Sql
    elements: Literal[False] = False

    def _shape(self, run: Run) -> shapes.Shape:
        return shapes.Condition(run.substitute(self.sql), self._nulls_fail)

    def _problem(self) -> str:
        return f"the condition {' '.join(self.sql.split())} is not met"
