"""Rules that judge the table as a whole."""

from typing import Literal, Self

from pydantic import model_validator

from airflow_dq._core import plan
from airflow_dq.rules._base import OnOneColumn, Rule, Run
from airflow_dq.rules._fields import Duration, RowTotal, Timezone, spell_duration


class Freshness(OnOneColumn, Rule):
    """The newest value is at most `max_age` old. Dates and zoneless timestamps are in `timezone`."""

    kind: Literal["freshness"] = "freshness"
    max_age: Duration
    timezone: Timezone = "UTC"

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Newest(self.column, self.timezone, run.now - self.max_age, run.now + self.max_age)

    def _problem(self) -> str:
        return f"{self.column} has no value from the last {spell_duration(self.max_age)}"


class RowCount(Rule):
    """The number of rows is inside the bounds, which are inclusive."""

    kind: Literal["row_count"] = "row_count"
    min: RowTotal | None = None
    max: RowTotal | None = None

    @model_validator(mode="after")
    def _admits_a_count(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("it has no bound. Add min or max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max. Are they swapped?")
        return self

    def _shape(self, run: Run) -> plan.Shape:
        return plan.Count(self.min, self.max)

    def _problem(self) -> str:
        bounds = {"at least": self.min, "at most": self.max}
        wanted = " and ".join(f"{words} {bound:,}" for words, bound in bounds.items() if bound is not None)
        return f"The row count is not {wanted}"
