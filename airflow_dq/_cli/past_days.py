"""What `backtest` and `backfill` share: their flags, and running their job."""

from collections.abc import Collection
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq._cli import running, terminal
from airflow_dq._core.backtests import Backtested, BacktestJob
from airflow_dq._core.messages import amount, for_hidden, some
from airflow_dq._suite.past_days import PastDays

if TYPE_CHECKING:
    from airflow_dq._storage.environment import SparkEnvironment

By = Annotated[str, typer.Option(metavar="COLUMN", help="The date or time that says which day a row is of.")]
Days = Annotated[int, typer.Option(min=1, max=400, help="How many of the last days with rows. Today is left out.")]
Delay = Annotated[
    float | None,
    typer.Option(
        metavar="HOURS", min=0, max=240, help="From the start of a day to its check. Default: rules see the day's end."
    ),
]


def measure(env: "SparkEnvironment", job: BacktestJob, days: int | Collection[date]) -> Backtested:
    from airflow_dq._job import backtesting

    with terminal.progress(f"Checking the days of {job.check.source}"):
        return running.attempt(env, lambda: backtesting.backtest(env, job, days), job.check.plan)


def notes(stated: PastDays, found: Backtested) -> list[str]:
    """How the table was taken for batches."""
    lines = []
    if stated.left_out:
        lines.append(f"All days were read, without {' AND '.join(part.strip() for part in stated.left_out)}")
    if stated.formats:
        lines.append(f"Each day gave its own value to {', '.join(f'{{{{ {name} }}}}' for name in stated.formats)}")
    if stated.job.check.reads_own_target:
        lines.append("For the reference 'target', each day saw the table's earlier days")
    if found.is_published:
        lines.append(
            "The table is this suite's own target, so it is repaired already and lacks the dropped rows. "
            "For the numbers of repairs and of rules that drop, use the rows as they arrived"
        )
    lines += map(for_hidden, found.days[-1].measured.hidden)
    if found.one_by_one:
        lines.append(f"These rules ran day by day, which is slower: {some(found.one_by_one, 10)}")
    if found.undated:
        lines.append(f"{amount(found.undated, 'row')} left out, without a date in {stated.by}")
    return lines
