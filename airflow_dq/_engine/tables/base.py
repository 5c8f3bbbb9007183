"""What all whole-table checks share: they ask Spark for a few figures, and say what those mean."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import privacy
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.messages import PRIVATE
from airflow_dq._core.plan import RulePlan
from airflow_dq._core.report import Record
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind import equality
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.scan.counting import Measure

GROUP = "__dq_per"  # the column that says which group a row, or a row of figures, belongs to
Figures = Mapping[str, Any]
CHECKS: dict[str, Callable[..., TableCheck]] = {}


@dataclass(frozen=True)
class Finding:
    violated: bool
    observed: int | float | str | None
    text: str  # such as "the sum is 12". Each value in it has passed `CheckContext.shown`
    distance: float = float("inf")  # how far from passing it is; failed groups are ranked by this


@dataclass(frozen=True)
class CheckContext:
    """What a check is bound to."""

    rule: RulePlan
    data: Dataset
    references: Mapping[str, Dataset]
    now: datetime

    def shown(self, figure: object) -> str:
        """How a finding's text quotes something that may be a row's value."""
        return PRIVATE if privacy.has_private_figure(self.rule, self.data.private) else str(figure)

    def paired_with(self, name: str, condition: str | None) -> tuple[str, DataFrame]:
        """SQL for the GROUP of the source's rows, and the reference's rows that meet the condition, with theirs."""
        reference = self.references[name]
        with as_invalid_rule("reference_filter"):
            (scope,) = reference.hoist([reference.fragment(condition or "TRUE", "filter").sql])
            if not isinstance(reference.frame.schema[scope].dataType, types.BooleanType):
                raise InvalidRule("reference_filter: it does not give TRUE or FALSE. Add a comparison")
        ours, theirs = equality.paired_group_ids(
            [self.data.value(column) for column in self.rule.per], [reference.value(column) for column in self.rule.per]
        )
        return ours, reference.frame.where(scope).selectExpr("*", f"{theirs} AS {GROUP}")


@contextmanager
def as_invalid_rule(part: str) -> Iterator[None]:
    """Report SQL that Spark refuses as a fault of this part of the rule."""
    try:
        yield
    except failures.SPARK_ERRORS as error:
        raise InvalidRule(f"{part}: {failures.in_analysis(error)}") from None


def measured(rows: DataFrame, measures: Mapping[str, Measure]) -> DataFrame:
    return backends.aggregate(rows, [GROUP], [f"{measure.sql} AS {name}" for name, measure in measures.items()])


class TableCheck(ABC):
    """A whole-table rule bound to the data's columns.

    A subclass states the name by which a `WholeTable` shape calls it, and takes the context and that
    shape's arguments. It raises `InvalidRule` where the columns do not fit.
    """

    group: str | None = None  # SQL for a row's GROUP, if the check has its own
    observes_values = False  # whether `observed` is taken from the columns' values, or only counts something

    def __init_subclass__(cls, name: str) -> None:
        CHECKS[name] = cls

    def measures(self, scope: str) -> dict[str, Measure]:
        """Aggregates that the scan of the row rules can compute too. `scope` is the rule's filter."""
        return {}

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        """Other figures, with at most one row for each GROUP. `rows` are those in scope."""
        return []

    def later_queries(self, rows: DataFrame, found: Collection[Figures]) -> list[DataFrame]:
        """Like `queries`, but for what only the groups' figures so far show to be needed."""
        return []

    @abstractmethod
    def finding(self, evaluated: int, figures: Figures) -> Finding:
        """What the figures mean. A figure is missing or None where no row gave one."""

    def records(self, rows: DataFrame, most: int) -> list[Record]:
        """Example rows, which are asked for only after a violation."""
        return []
