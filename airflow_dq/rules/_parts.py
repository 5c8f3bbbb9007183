"""Keys that several kinds have, with their checks."""

from datetime import UTC, date, datetime, time
from typing import Any, Literal, Self

from pydantic import model_validator

from airflow_dq._core import shapes
from airflow_dq.rules import _wording
from airflow_dq.rules._base import Model
from airflow_dq.rules._fields import Limit, Name, RowTotal, Share
from airflow_dq.rules._templates import templates_of

_FUNCTION_NAMES = {"min": "minimum", "max": "maximum", "distinct_count": "distinct count"}


class HasLimits(Model):
    """Bounds, each a number, a date or a timestamp.

    :param min: The lowest value allowed.
    :param max: The highest value allowed.
    :param greater_than: An exclusive lower bound.
    :param less_than: An exclusive upper bound.
    """

    min: Limit | None = None
    max: Limit | None = None
    greater_than: Limit | None = None
    less_than: Limit | None = None

    @property
    def _limits(self) -> dict[str, Any]:
        limits = {">=": self.min, ">": self.greater_than, "<=": self.max, "<": self.less_than}
        return {relation: bound for relation, bound in limits.items() if bound is not None}

    @model_validator(mode="after")
    def _admits_a_value(self) -> Self:
        if templates_of(self) and self._limits:
            return self
        limits = {relation: _comparable(bound) for relation, bound in self._limits.items()}
        if not limits:
            raise ValueError("it has no bound. Add min, max, greater_than or less_than")
        if len({isinstance(bound, date) for bound in limits.values()}) > 1:
            raise ValueError("its bounds mix a number and a date. Use one type")
        for lower in sorted(limits.keys() & {">=", ">"}):
            for upper in sorted(limits.keys() & {"<=", "<"}):
                includes_both_ends = (lower, upper) == (">=", "<=")
                if limits[lower] > limits[upper] or (limits[lower] == limits[upper] and not includes_both_ends):
                    both = [_wording.allowed({relation: self._limits[relation]}) for relation in (lower, upper)]
                    raise ValueError(f"no value can be {' and '.join(both)}. Are the bounds swapped?")
        return self


def _comparable(bound: Any) -> Any:
    if isinstance(bound, datetime):
        return bound if bound.tzinfo else bound.replace(tzinfo=UTC)
    return datetime.combine(bound, time(), UTC) if isinstance(bound, date) else bound


class HasCountLimits(Model):
    """Bounds on a count.

    :param min: The lowest count allowed.
    :param max: The highest count allowed.
    """

    min: RowTotal | None = None
    max: RowTotal | None = None

    @property
    def _limits(self) -> dict[str, int]:
        return {relation: bound for relation, bound in {">=": self.min, "<=": self.max}.items() if bound is not None}

    @model_validator(mode="after")
    def _admits_a_count(self) -> Self:
        if not self._limits:
            raise ValueError("it has no bound. Add min or max")
        if self.min is not None and self.max is not None and not templates_of(self) and self.min > self.max:
            raise ValueError("min is above max. Are they swapped?")
        return self


class Statistical(Model):
    """An exact statistic of a column.

    :param function: What to compute. It ignores NULLs.
    :param column: The column to compute it of. Without one, `count` counts rows.
    :param quantile: Which quantile, such as `0.95`. It is interpolated.
    """

    function: Literal["sum", "mean", "min", "max", "quantile", "distinct_count", "count"]
    column: Name | None = None
    quantile: Share | None = None

    @model_validator(mode="after")
    def _has_its_arguments(self) -> Self:
        if self.column is None and self.function != "count":
            raise ValueError(f"function: {self.function} needs a column. Add one")
        if self.function == "quantile" and self.quantile is None:
            raise ValueError("function: quantile needs to know which quantile. Add one, such as quantile: 0.95")
        if self.function != "quantile" and self.quantile is not None:
            raise ValueError(f"quantile is for function: quantile, but the function is {self.function}. Remove it")
        return self

    def _statistic(self, column: str | None) -> shapes.Statistic:
        return shapes.Statistic(self.function, column, self.quantile)

    def _statistic_name(self, column: str | None) -> str:
        """Such as "sum of amount"."""
        if column is None:
            return "row count"
        if self.function == "quantile":
            return f"{self.quantile} quantile of {column}"
        return f"{_FUNCTION_NAMES.get(self.function, self.function)} of {column}"


class Ungrouped(Model):
    @model_validator(mode="after")
    def _has_no_groups(self) -> Self:
        if getattr(self, "per", None):
            raise ValueError("this kind cannot be checked in groups. Remove per")
        return self
