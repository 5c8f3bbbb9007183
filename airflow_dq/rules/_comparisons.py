"""Rules that judge the table as a whole, against other tables."""

from typing import Any, ClassVar, Literal

from airflow_dq._core import messages, shapes
from airflow_dq.rules._base import Rule, Run
from airflow_dq.rules._custom import QueryRule
from airflow_dq.rules._fields import Name, Names, RowTotal, Sql, SqlQuery, Tolerance, tolerance_of
from airflow_dq.rules._parts import Statistical


class _AgainstReference(Rule):
    """A whole-table rule that compares the source with another table.

    :param reference: The name of the table to compare with.
    :param reference_filter: A Spark SQL condition that selects the reference's rows.
    """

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
    """A `function` gives the same result for the source and the reference. `observed` is the source's result.

    :param reference_column: Default: the same name as `column`.
    :param tolerance: The difference to allow: a number, a percentage of the reference's result, or a duration.
    """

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
    """The source has the same rows as the reference. `observed` counts those that are extra, missing or different.

    :param key: The columns by which rows are paired.
    :param columns: The columns to compare. Default: all.
    :param max: How many rows may differ.
    :param distinct: Count equal rows as one.
    """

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
    """A SQL query finds no violations. `observed` is the number of rows that it returns. It cannot have `per`.

    :param sql: A SELECT. It reads the rows that match `filter` as `{{ self }}`, and references by their names.
    """

    _named_after: ClassVar[str] = "nothing"
    kind: Literal["query"] = "query"
    sql: SqlQuery

    def query(self) -> str:
        return self.sql
