"""Rules that judge the table as a whole, by itself."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, field_validator

from airflow_dq._core import shapes
from airflow_dq.rules import _wording
from airflow_dq.rules._base import OnOneColumn, Rule, Run
from airflow_dq.rules._fields import Duration, Name, Period, Required, Timezone, TypeName, format_duration
from airflow_dq.rules._parts import HasCountLimits, HasLimits, Statistical, Ungrouped

_END_OF_TIME = datetime(9999, 12, 31, tzinfo=UTC)


class Freshness(OnOneColumn, Rule):
    """The newest value is recent enough. `observed` is that value. A column without values fails.

    :param max_age: Such as `90m`, `2h` or `1d`.
    :param timezone: The zone of dates, and of timestamps that state none.
    :param future: Whether values more than `max_age` in the future count. By default they do not, because one row
        dated 2099 would make a stale table look fresh.
    """

    _default_dimension: ClassVar[str] = "freshness"
    kind: Literal["freshness"] = "freshness"
    max_age: Duration
    timezone: Timezone = "UTC"
    future: Literal["ignore", "pass"] = "ignore"

    def _shape(self, run: Run) -> shapes.Shape:
        arguments = {
            "column": self.column,
            "zone": self.timezone,
            "earliest": run.now - self.max_age,
            "latest": run.now + self.max_age if self.future == "ignore" else _END_OF_TIME,
        }
        return shapes.WholeTable("freshness", arguments, self.columns)

    def _problem(self) -> str:
        return f"{self.column} has no value from the last {format_duration(self.max_age)}"


class RowCount(HasCountLimits, Rule):
    """The number of rows is inside the bounds. `observed` is that number."""

    _default_dimension: ClassVar[str] = "completeness"
    kind: Literal["row_count"] = "row_count"

    def _shape(self, run: Run) -> shapes.Shape:
        return shapes.WholeTable("aggregate", {"statistic": shapes.Statistic("count"), "limits": self._limits})

    def _problem(self) -> str:
        return f"The row count is {_wording.violating(self._limits, _wording.with_commas)}"


class Aggregate(HasLimits, Statistical, Rule):
    """A `function` of the column is inside the bounds. `observed` is its result.

    `min` and `max` work on times too. A value that is not a number, such as NaN, fails the rule. If the column has
    no values, a sum or a count is 0, and any other function fails.
    """

    kind: Literal["aggregate"] = "aggregate"

    def _shape(self, run: Run) -> shapes.Shape:
        statistic = self._statistic(self.column)
        arguments = {"statistic": statistic, "limits": self._limits}
        return shapes.WholeTable("aggregate", arguments, statistic.columns, shuffles=statistic.shuffles)

    def _problem(self) -> str:
        # Not "is below 0": the rule also fails where there is no value to compare.
        return f"The {self._statistic_name(self.column)} must be {_wording.allowed(self._limits)}"


class HasValues(OnOneColumn, Rule):
    """Each listed value is in some row. `observed` counts the missing ones.

    :param values: Up to 1,000 required values.
    """

    _default_dimension: ClassVar[str] = "completeness"
    kind: Literal["has_values"] = "has_values"
    values: Required

    def _shape(self, run: Run) -> shapes.Shape:
        arguments = {"column": self.column, "values": self.values}
        return shapes.WholeTable("has_values", arguments, self.columns, shuffles=[shapes.DISTINCT_VALUES])

    def _problem(self) -> str:
        return f"{self.column} is missing a required value"


class NoGaps(OnOneColumn, Rule):
    """Each period from the first value to the last has a row. `observed` counts the empty periods.

    A column without values fails. Days, weeks and months follow the calendar, and shorter periods have a fixed
    length. Where a change of the clocks makes a local time ambiguous, the rule takes the reading with the fewest
    gaps.

    :param every: The period, such as `15m`, `1d`, `1w` or `month`.
    :param timezone: The zone of the calendar, and of values that state none.
    """

    _default_dimension: ClassVar[str] = "completeness"
    kind: Literal["no_gaps"] = "no_gaps"
    every: Period
    timezone: Timezone = "UTC"

    def _shape(self, run: Run) -> shapes.Shape:
        seconds = int(self.every.total_seconds()) if isinstance(self.every, timedelta) else None
        arguments = {"column": self.column, "seconds": seconds, "zone": self.timezone}
        return shapes.WholeTable("no_gaps", arguments, self.columns, shuffles=[shapes.DISTINCT_VALUES])

    def _problem(self) -> str:
        period = f"period of {format_duration(self.every)}" if isinstance(self.every, timedelta) else self.every
        return f"{self.column} must have a value in every {period}"


def _of_any_type(columns: Any) -> Any:
    is_list = isinstance(columns, list) and all(isinstance(name, str) for name in columns)
    return dict.fromkeys(columns, "any") if is_list else columns


class Schema(Ungrouped, Rule):
    """The source has these columns. `observed` counts the differences. It cannot have `per`.

    A column of a CSV or JSON file has a type if all its values can be read as that type. Text is a `varchar(3)` if
    no value is longer.

    :param columns: A list of names, or a type for each name. A type is a Spark type or a family: `any`, `string`,
        `integer`, `number`, `decimal`, `timestamp`, `array`, `map` or `struct`.
    :param extras: Whether other columns pass or fail.
    :param ordered: Require this order. The keys of JSON may be as written or sorted.
    """

    _named_after: ClassVar[str] = "kind"
    kind: Literal["schema"] = "schema"
    columns: Annotated[
        dict[Name, TypeName], BeforeValidator(_of_any_type, json_schema_input_type=dict[str, str] | list[str])
    ]
    extras: Literal["pass", "fail"] = "pass"
    ordered: bool = False

    @field_validator("columns")
    @classmethod
    def _lists_a_column(cls, columns: dict[str, str]) -> dict[str, str]:
        if not columns:
            raise ValueError("it is empty. List at least one")
        return columns

    def _shape(self, run: Run) -> shapes.Shape:
        arguments = {"columns": self.columns, "allows_extras": self.extras == "pass", "ordered": self.ordered}
        return shapes.WholeTable("schema", arguments)

    def _problem(self) -> str:
        return "The columns do not match the expected schema"
