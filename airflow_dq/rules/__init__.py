"""The rule kinds, for suites written in Python. Each class takes the same keys as its YAML form."""

from airflow_dq.rules._keys import ExistsIn, Unique
from airflow_dq.rules._rows import AnyNotNull, Expression, InSet, Matches, NotNull, Range
from airflow_dq.rules._tables import Freshness, RowCount

__all__ = [
    "AnyNotNull",
    "ExistsIn",
    "Expression",
    "Freshness",
    "InSet",
    "Matches",
    "NotNull",
    "Range",
    "RowCount",
    "Unique",
]
