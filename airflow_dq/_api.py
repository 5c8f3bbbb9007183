"""`check` and `split`, for any Spark job."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from pyspark.sql import DataFrame

from airflow_dq._core.errors import Halted
from airflow_dq._core.report import Report
from airflow_dq._engine import outputs
from airflow_dq._engine.binding import Bound, bind
from airflow_dq._engine.dataset import Table
from airflow_dq._engine.judge import judge
from airflow_dq._suite.compiler import plan_of
from airflow_dq._suite.model import Suite


@dataclass(frozen=True)
class Split:
    kept: DataFrame
    dropped: DataFrame
    report: Report


def check(
    df: DataFrame,
    suite: Suite,
    references: Mapping[str, DataFrame] | None = None,
    variables: Mapping[str, object] | None = None,
    now: datetime | str | None = None,
) -> Report:
    """Count each rule's violations and return the report, whatever its verdict."""
    return judge(_bind(df, suite, references or {}, variables, now)).report


def split(
    df: DataFrame,
    suite: Suite,
    references: Mapping[str, DataFrame] | None = None,
    variables: Mapping[str, object] | None = None,
    now: datetime | str | None = None,
) -> Split:
    """Check, then part the rows into `kept` and `dropped`. Raise `Halted` on a halt.

    Both parts are lazy and read `df` again, so `df` must give the same rows each time.
    """
    bound = _bind(df, suite, references or {}, variables, now)
    report = judge(bound).report
    if report.verdict == "halt":
        raise Halted(report)
    kept, dropped = outputs.part(bound, [rule.name for rule in report.rules if rule.outcome == "drop"])
    return Split(kept, dropped, report)


def _bind(
    df: DataFrame,
    suite: Suite,
    references: Mapping[str, DataFrame],
    variables: Mapping[str, object] | None,
    now: datetime | str | None,
) -> Bound:
    plan = plan_of(Suite.model_validate(suite), references, variables, now)
    return bind(plan, Table(df), {name: Table(references[name]) for name in plan.references})
