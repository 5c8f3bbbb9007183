"""The rule kinds, for suites written in Python. Each class takes the same keys as its YAML form.

`ValueRule` and `QueryRule` are the bases of your own kinds.
"""

from airflow_dq.rules._comparisons import Query, Reconciles, SameRows
from airflow_dq.rules._custom import QueryRule, ValueRule
from airflow_dq.rules._keys import ExistsIn, NotExistsIn, Unique
from airflow_dq.rules._rows import AnyNotNull, Compare, Expression, InSet, NotInFuture, NotInSet, NotNull, Range
from airflow_dq.rules._tables import Aggregate, Freshness, HasValues, NoGaps, RowCount, Schema
from airflow_dq.rules._texts import HasFormat, Length, Matches, NotBlank, NotContains, ParsesAs

__all__ = [
    "Aggregate",
    "AnyNotNull",
    "Compare",
    "ExistsIn",
    "Expression",
    "Freshness",
    "HasFormat",
    "HasValues",
    "InSet",
    "Length",
    "Matches",
    "NoGaps",
    "NotBlank",
    "NotContains",
    "NotExistsIn",
    "NotInFuture",
    "NotInSet",
    "NotNull",
    "ParsesAs",
    "Query",
    "QueryRule",
    "Range",
    "Reconciles",
    "RowCount",
    "SameRows",
    "Schema",
    "Unique",
    "ValueRule",
]
