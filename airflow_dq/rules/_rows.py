"""Rules that judge each row by its own values."""

from datetime import UTC, date, datetime, time
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from airflow_dq._core import plan
from airflow_dq.rules._base import ColumnRule, OnOneColumn, RowRule, Run
from airflow_dq.rules._fields import Bound, Listed, Sql

_RELATIONS = {">=": "at least", ">": "greater than", "<=": "at most", "<": "less than"}


class NotNull(ColumnRule):
    """Every listed column holds a value."""

    kind: Literal["not_null"] = "not_null"
    nulls: Literal["fail"] | None = None

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Values(self.columns, plan.Present(), True, self.elements)

    def _problem(self) -> str:
        return self._describe(" or ".join(self.columns), "NULL")


class AnyNotNull(ColumnRule):
    """At least one of the listed columns holds a value."""

    kind: Literal["any_not_null"] = "any_not_null"
    nulls: Literal["fail"] | None = None

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Values(self.columns, plan.Present(), True, self.elements, one_suffices=True)

    def _problem(self) -> str:
        return self._describe(f"each of {', '.join(self.columns)}", "NULL")


class Range(OnOneColumn, ColumnRule):
    """The number, date or timestamp is inside the bounds. `min` and `max` are inclusive."""

    kind: Literal["range"] = "range"
    min: Bound | None = None
    max: Bound | None = None
    greater_than: Bound | None = None
    less_than: Bound | None = None

    @property
    def _limits(self) -> dict[str, Any]:
        limits = {">=": self.min, ">": self.greater_than, "<=": self.max, "<": self.less_than}
        return {relation: bound for relation, bound in limits.items() if bound is not None}

    @model_validator(mode="after")
    def _admits_a_value(self) -> Self:
        limits = {relation: _comparable(bound) for relation, bound in self._limits.items()}
        if not limits:
            raise ValueError("it has no bound. Add min, max, greater_than or less_than")
        if len({isinstance(bound, date) for bound in limits.values()}) > 1:
            raise ValueError("its bounds mix a number and a date. Use one type")
        for lower in limits.keys() & {">=", ">"}:
            for upper in limits.keys() & {"<=", "<"}:
                closed = (lower, upper) == (">=", "<=")
                if limits[lower] > limits[upper] or (limits[lower] == limits[upper] and not closed):
                    raise ValueError(f"no value is {self._wanted()}. Are min and max swapped?")
        return self

    def _wanted(self) -> str:
        return " and ".join(f"{_RELATIONS[relation]} {bound}" for relation, bound in self._limits.items())

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Values(self.columns, plan.Bounds(self._limits), self._nulls_fail, self.elements)

    def _problem(self) -> str:
        if self._limits.keys() == {">=", "<="}:
            return self._describe(self.column, f"not between {self.min} and {self.max}")
        return self._describe(self.column, f"not {self._wanted()}")


def _comparable(bound: Any) -> Any:
    if isinstance(bound, datetime):
        return bound if bound.tzinfo else bound.replace(tzinfo=UTC)
    return datetime.combine(bound, time(), UTC) if isinstance(bound, date) else bound


class InSet(OnOneColumn, ColumnRule):
    """The value is listed. Text is compared with its case."""

    kind: Literal["in_set"] = "in_set"
    values: Listed

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Values(self.columns, plan.OneOf(self.values), self._nulls_fail, self.elements)

    def _problem(self) -> str:
        more = f" and {len(self.values) - 8:,} more" if len(self.values) > 8 else ""
        return self._describe(self.column, f"not one of {', '.join(map(str, self.values[:8]))}{more}")


class Matches(OnOneColumn, ColumnRule):
    """The whole value matches a Java regular expression, or any part of it with `partial`."""

    kind: Literal["matches"] = "matches"
    pattern: str = Field(min_length=1, max_length=100_000)
    partial: bool = False

    def _shape(self, run: Run) -> plan.Shape:
        test = plan.Pattern(self.pattern, self.partial)
        return plan.Values(self.columns, test, self._nulls_fail, self.elements)

    def _problem(self) -> str:
        return self._describe(self.column, f"no match for {self.pattern}")


class Expression(RowRule):
    """The Spark SQL condition is TRUE."""

    _nulls_by_default: ClassVar[str] = "fail"

    kind: Literal["expression"] = "expression"
    sql: Sql
    elements: Literal[False] = False

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Condition(run.bind(self.sql), self._nulls_fail)

    def _problem(self) -> str:
        return f"{' '.join(self.sql.split())} is not true"
