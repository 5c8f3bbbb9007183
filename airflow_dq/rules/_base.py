"""What all rule kinds share. A kind adds its own fields, `_shape` and `_problem`."""

import functools
import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from airflow_dq._core import fragments, shapes
from airflow_dq._core.report import DIMENSIONS
from airflow_dq._core.shapes import Shape
from airflow_dq.rules import _wording
from airflow_dq.rules._docstrings import describe_keys
from airflow_dq.rules._examples import Examples
from airflow_dq.rules._fields import Action, Columns, Consequence, Dimension, Name, Names, RowTotal, Share, Sql

KINDS: dict[str, type["Rule"]] = {}


@functools.cache
def load_installed_kinds() -> list[str]:
    """Import the modules that packages list under our entry point. Return a message for each that fails."""
    failures = []
    for entry in metadata.entry_points(group="airflow_dq.rules"):
        try:
            entry.load()
        except Exception as error:
            failures.append(f"The kinds of {entry.value} could not be loaded: {error}.")
    return failures


class Model(BaseModel):
    # Validators are built on first use, so a DAG pays only for the kinds in its suites.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True, json_schema_extra=describe_keys
    )


@dataclass(frozen=True)
class Run:
    """What differs from one run of a suite to the next."""

    variables: dict[str, object]
    now: datetime

    def substitute(self, fragment: str) -> str:
        return fragments.substitute(fragment, self.variables, self.now)


class Rule(Model, ABC):
    """Something that should be true of the data, and what to do if it is not.

    :param kind: Which kind of rule this is.
    :param name: Default: the kind and the columns, such as `not_null_amount`. An `expression` or a `query` needs a
        name.
    :param action: What happens when the rule fails. Only a row rule can drop.
    :param filter: A Spark SQL condition. The rule ignores the rows for which it is FALSE or NULL.
    :param per: Columns to group by. The rule is checked in each group, of which there can be 250,000.
    :param examples: Rows that must pass and rows that must fail, for `airflow-dq test`.
    :param description: Free text for reports and alerts.
    :param owner: Who answers for the rule. Alerts can be routed by it.
    :param on_incident: What an incident of this rule leads to. Default: the suite's `on_incident`.
    :param dimension: Where the scorecard counts the rule. Default: its kind's dimension.
    """

    # What a rule without a name is called after: its kind and "columns", its "kind" alone, or "nothing".
    _named_after: ClassVar[str] = "columns"
    _default_dimension: ClassVar[str] = "validity"

    kind: str
    name: Name | None = None
    action: Action | None = None
    filter: Sql | None = None
    per: Names = []
    examples: Examples | None = None
    description: str | None = None
    owner: str | None = None
    on_incident: Consequence | None = None
    dimension: Dimension | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if cls.model_fields["dimension"].default not in (None, *DIMENSIONS):
            raise TypeError(f"{cls.__name__} has a field dimension, which is a key of every rule. Rename the field.")
        kind = cls.model_fields["kind"].default
        if not isinstance(kind, str) or "kind" not in inspect.get_annotations(cls):
            return
        # The same class comes again when a DAG file is parsed again.
        if kind in KINDS and KINDS[kind].__qualname__ != cls.__qualname__:
            raise TypeError(f"The kind '{kind}' already belongs to {KINDS[kind].__module__}.{KINDS[kind].__name__}.")
        if kind not in KINDS or not KINDS[kind].__module__.startswith("airflow_dq."):
            KINDS[kind] = cls

    @property
    def _references(self) -> list[str]:
        return []

    @property
    def _written_sql(self) -> str | None:
        """The SQL that a user's own kind gives, which none of its keys holds."""
        return None

    @property
    def _dimension(self) -> str:
        return self.dimension or self._default_dimension

    @abstractmethod
    def _shape(self, run: Run) -> Shape:
        """What the engine must execute."""

    @abstractmethod
    def _problem(self) -> str:
        """The start of a violation's message. It must be true of every way to violate the rule.

        A row rule's, such as "amount is NULL", is followed by "in 1 of 4 rows". A whole-table
        rule's is followed by a colon and what was found.
        """


class RowRule(Rule):
    """A rule that each row passes or violates.

    :param coverage: The share of evaluated rows that must be good, such as `0.995` or `99.5%`. Default: all of them.
    :param halt_above: If the share of violations is above this, the rule halts, whatever `action` and `coverage`
        say.
    :param nulls: Whether a NULL passes or fails. The default depends on the kind.
    :param max_violations: How many violations the rule tolerates. If it states a `coverage` too, it must meet both.
    """

    _nulls_by_default: ClassVar[str] = "pass"

    coverage: Share | None = None
    halt_above: Share | None = None
    nulls: Literal["pass", "fail"] | None = None
    max_violations: RowTotal | None = None

    @property
    def _nulls_fail(self) -> bool:
        return (self.nulls or self._nulls_by_default) == "fail"


class OnColumns(Model):
    """Names the columns to check.

    :param columns: The columns to check. `column: x` is short for `columns: [x]`.
    """

    columns: Columns

    @model_validator(mode="before")
    @classmethod
    def _accept_one_column(cls, data: Any) -> Any:
        if isinstance(data, dict) and "column" in data:
            if "columns" in data:
                raise ValueError("it has both column and columns. Keep one")
            return {"columns" if key == "column" else key: value for key, value in data.items()}
        return data


class OnOneColumn(OnColumns):
    @model_validator(mode="after")
    def _has_one_column(self) -> Any:
        if len(self.columns) > 1:
            raise ValueError("this kind takes one column. Write one rule for each column")
        return self

    @property
    def column(self) -> str:
        return self.columns[0]


class ColumnRule(OnColumns, RowRule):
    """A row rule on named columns.

    :param elements: Test each element of an array. An empty array passes.
    """

    elements: bool = False

    def _values(self, test: shapes.Test) -> shapes.Values:
        return shapes.Values(self.columns, test, self._nulls_fail, self.elements)

    def _describe(self, subject: str, predicate: str) -> str:
        """Join "amount" and "is below 0", and add what `elements` and `nulls: fail` change."""
        if self.elements:
            of_element = _wording.null_or(predicate) if self._nulls_fail else predicate
            predicate = f"has an element that {of_element}"
        if self._nulls_fail:
            predicate = _wording.null_or(predicate)
        return f"{subject} {predicate}"
