"""Rules that judge the table as a whole, against other tables."""

from typing import Any, ClassVar, Literal

from airflow_dq._core import messages, shapes
from airflow_dq.rules._base import Rule, Run
from airflow_dq.rules._custom import QueryRule
from airflow_dq.rules._fields import Name, Names, RowTotal, Sql, SqlQuery, Tolerance, tolerance_of
from airflow_dq.rules._parts import Statistical


class _AgainstReference(Rule):
    reference: Name
    reference_filter: Sql | None = None

    @property
    def _references(self) -> list[str]:
        return [self.reference]

    def _comparison(
        self, run: Run, check: str, arguments: dict[str, Any], columns: list[str], shuffles: list[str]
    ) -> shapes.WholeTable:
        condition = self.reference_filter and run.substitute(self.reference_filter)
        return shapes.WholeTable(
            check,
            {**arguments, "reference": self.reference, "reference_filter": condition},
            columns,
            references=[self.reference],
            sql={"reference_filter": condition} if condition else {},
            shuffles=shuffles,
        )


class Reconciles(Statistical, _AgainstReference):
    """A `function` of the column equals that of the reference's, within `tolerance`."""

    _default_dimension: ClassVar[str] = "integrity"
    kind: Literal["reconciles"] = "reconciles"
    reference_column: Name | None = None
    tolerance: Tolerance | None = None

    def _shape(self, run: Run) -> shapes.Shape:
        ours, theirs = self._statistic(self.column), self._statistic(self.reference_column or self.column)
        arguments = {"ours": ours, "theirs": theirs, "tolerance": tolerance_of(self.tolerance)}
        return self._comparison(run, "reconciles", arguments, ours.columns, ours.shuffles)

    def _problem(self) -> str:
        ours, theirs = self._statistic_name(self.column), self._statistic_name(self.reference_column or self.column)
        relation = f"be within {self.tolerance} of" if self.tolerance else "equal"
        return f"The {ours} must {relation} the {theirs} in {self.reference}"


class SameRows(_AgainstReference):
    """At most `max` rows are extra, missing or, under the same `key`, different from the reference's."""

    _named_after: ClassVar[str] = "kind"
    _default_dimension: ClassVar[str] = "integrity"
    kind: Literal["same_rows"] = "same_rows"
    key: Names = []
    columns: Names = []
    max: RowTotal = 0
    distinct: bool = False

    def _shape(self, run: Run) -> shapes.Shape:
        arguments = {"key": self.key, "columns": self.columns, "max_differences": self.max, "distinct": self.distinct}
        shuffles = ["the compared columns of both"]
        return self._comparison(run, "same_rows", arguments, [*self.key, *self.columns], shuffles)

    def _problem(self) -> str:
        if self.max:
            return f"The source differs from {self.reference} in more than {messages.amount(self.max, 'row')}"
        return f"The source differs from {self.reference}"


class Query(QueryRule):
    """The SQL query, whose rows are the violations, returns at most `max` of them."""

    _named_after: ClassVar[str] = "nothing"
    kind: Literal["query"] = "query"
    sql: SqlQuery

    def query(self) -> str:
        return self.sql
