"""The bases of users' own kinds. They give SQL, so the cluster needs none of their code."""

import inspect
from abc import abstractmethod
from typing import Any, ClassVar, Self

from pydantic import model_validator

from airflow_dq._core import fragments, messages, shapes, sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq.rules import _wording
from airflow_dq.rules._base import ColumnRule, Model, Rule, Run
from airflow_dq.rules._fields import RowTotal, plain_type, without_semicolon
from airflow_dq.rules._parts import Ungrouped


class _WritesSql(Model):
    @staticmethod
    def literal(value: object) -> str:
        """Text, a number, a date or a list of them as a SQL literal, safely quoted."""
        return sql.literal(value)

    @staticmethod
    def identifier(name: str) -> str:
        """A column's name as SQL."""
        return sql.name(name)


class ValueRule(_WritesSql, ColumnRule):
    """A row kind that tests the value of each of its `columns`. Give it a `kind` and a `condition`."""

    value_type: ClassVar[str | None] = None
    """A Spark type to which values are converted first. One that cannot be converted is a violation."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "max_violations" in inspect.get_annotations(cls):  # it would let rows fail, whatever it was meant for
            raise TypeError(
                f"{cls.__name__} has a field max_violations, which is a key of row rules. Rename the field."
            )
        super().__pydantic_init_subclass__(**kwargs)

    @abstractmethod
    def condition(self, value: str) -> str:
        """Spark SQL that is TRUE for a good value. `value` is SQL for that value. `nulls` decides about NULL."""

    def problem(self) -> str:
        """Words that follow "amount is" in the message about a bad value, such as "odd"."""
        return f"rejected by the {self.kind} check"

    @model_validator(mode="after")
    def _gives_a_condition(self) -> Self:
        if fragments.sees_other_rows(fragments.validate(self.condition(shapes.VALUE))):
            raise InvalidRule("its condition has a subquery or window function. Subclass QueryRule for that")
        plain_type(self.value_type or "string")
        return self

    @property
    def _written_sql(self) -> str:
        return self.condition(shapes.VALUE)

    def _shape(self, run: Run) -> shapes.Shape:
        value_type = self.value_type and plain_type(self.value_type)
        return self._values(shapes.Holds(value_type, run.substitute(self._written_sql)))

    def _problem(self) -> str:
        return self._describe(_wording.joined(self.columns, "or"), f"is {self.problem()}")


class QueryRule(_WritesSql, Ungrouped, Rule):
    """A whole-table kind that allows at most `max` violations. Give it a `kind` and a `query`.

    :param max: How many rows the query may return.
    """

    max: RowTotal = 0

    @abstractmethod
    def query(self) -> str:
        """A SELECT whose rows are the violations. It reads `{{ self }}`, and references by their names."""

    def problem(self) -> str:
        """What is wrong with a table that has violations."""
        if self.max:
            return f"The query must return at most {messages.amount(self.max, 'row')}"
        return "The query must return no rows"

    @model_validator(mode="after")
    def _gives_a_query(self) -> Self:
        fragments.references_of(without_semicolon(self.query()))
        return self

    @property
    def _written_sql(self) -> str:
        return without_semicolon(self.query())

    @property
    def _references(self) -> list[str]:
        return fragments.references_of(self._written_sql)

    def _shape(self, run: Run) -> shapes.Shape:
        query = run.substitute(self._written_sql)
        return shapes.WholeTable(
            "query",
            {"query": query, "references": self._references, "max_rows": self.max},
            references=self._references,
            sql={"query": query},
            shuffles=["as the query needs"],
        )

    def _problem(self) -> str:
        return self.problem()
