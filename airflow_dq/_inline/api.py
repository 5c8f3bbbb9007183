"""`check` and `split`, for any Spark job."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame

from airflow_dq import _pipeline
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.report import Report
from airflow_dq._inline.frames import GIVEN, FrameRunner, Split
from airflow_dq._inline.surroundings import history_store
from airflow_dq._run import Run
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite import compiler, usage
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq.history import History


def check(
    df: DataFrame,
    suite: Suite,
    references: Mapping[str, DataFrame] | None = None,
    variables: Mapping[str, object] | None = None,
    now: datetime | str | None = None,
    *,
    history: "History | None" = None,
    dataset: str | None = None,
) -> Report:
    """Count each rule's violations and return the report, whatever its verdict.

    With a `history`, the counts are compared with those before `now`, and stored under that time.
    """
    _, checked = _check(df, suite, references or {}, variables, now, history, dataset)
    return checked.report


def split(
    df: DataFrame,
    suite: Suite,
    references: Mapping[str, DataFrame] | None = None,
    variables: Mapping[str, object] | None = None,
    now: datetime | str | None = None,
    *,
    history: "History | None" = None,
    dataset: str | None = None,
) -> Split:
    """Check, then split the rows into `kept` and `dropped`. Raise `Halted` on a halt.

    Both parts are lazy and read `df` again, so `df` must give the same rows each time.
    """
    runner, checked = _check(df, suite, references or {}, variables, now, history, dataset)
    return runner.split(checked)


def _check(
    df: DataFrame,
    suite: Suite,
    references: Mapping[str, DataFrame],
    variables: Mapping[str, object] | None,
    now: datetime | str | None,
    history: "History | None",
    dataset: str | None,
) -> tuple[FrameRunner, _pipeline.Checked]:
    if df.isStreaming:
        raise SuiteError("This DataFrame is a stream. Use split_stream for it.")
    suite, now = compiler.with_dataset(Suite.model_validate(suite), dataset), compiler.instant(now)
    usage.require_used([suite], variables, {})
    # Only the caller's DataFrames are read, never the locations that the suite states.
    suite = suite.model_copy(update={"references": {}})
    store, origin = history_store(history, suite), None
    if store:
        from airflow_dq.history._entries import Origin

        origin = Origin.outside_airflow(now)
    run = Run(suite, GIVEN, dict.fromkeys(references, GIVEN), variables, now, history=store, origin=origin)
    with run.recording_errors():
        runner = FrameRunner(SparkEnvironment(df.sparkSession), df, references)
        return runner, run.check(runner)
