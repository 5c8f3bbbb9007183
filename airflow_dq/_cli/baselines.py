"""airflow-dq backfill."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq._cli import history, past_days, places, running, terminal
from airflow_dq._core.backtests import BackfillJob
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.messages import amount
from airflow_dq._suite import compiler, usage
from airflow_dq._suite.model import Suite

_MAX_DAYS = 400


def backfill(
    suite_file: terminal.SuiteFile,
    by: Annotated[str, typer.Option(metavar="COLUMN", help="The date or time that says which day a row is of.")],
    source: terminal.Source = None,
    table: places.SourceTable = None,
    url: history.Url = None,
    dataset: terminal.Dataset = None,
    days: Annotated[int, typer.Option(min=1, max=_MAX_DAYS, help="How many of the last days with rows.")] = 90,
    delay: Annotated[
        float, typer.Option(metavar="HOURS", min=0, max=240, help="From the start of a day to its check's time.")
    ] = 0,
    variables: terminal.Variables = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
) -> None:
    """Fill the history from a table's past days, so that watch can judge the very next batch."""
    suite = compiler.with_dataset(Suite.load(suite_file), dataset)
    if not suite.watch:
        raise SuiteError(f"Suite '{suite.name}' watches no column, so there is nothing to backfill. Add watch: all.")
    values = terminal.variables(variables)
    usage.require_used([suite], values, {}, source, table)
    suite, left_out = past_days.of_all_days(suite, by, values, has_source=bool(source or table))
    check = compiler.check_job(
        suite.model_copy(update={"rules": []}),
        source=places.one_of("source", source, table),
        references={},
        variables=values,
        now=None,
        folder=Path.cwd(),
    )
    store = history.store_at(url)
    store.require_reachable()  # before Spark is started
    job = BackfillJob(replace(check.plan, key=[]), check.source, by, days, delay, past_days.folder_columns(suite))
    from airflow_dq._job import backfilling
    from airflow_dq.history import _backfills

    with running.environment_for(engine, conf, job.locations) as env, terminal.progress(f"Reading {job.source}"):
        found = running.attempt(env, lambda: backfilling.backfill(env, job), job.plan)
    stored = _backfills.store(store, job.plan, found.days)
    console, span = terminal.console(), f"{found.days[0].at:%Y-%m-%d} to {found.days[-1].at:%Y-%m-%d}"
    console.print(f"{job.plan.suite} on {job.plan.dataset}: {amount(stored, 'day')} backfilled, {span}", soft_wrap=True)
    if left_out:
        console.print(f"All days were read, without {' AND '.join(part.strip() for part in left_out)}", soft_wrap=True)
    if stored < len(found.days):
        console.print(f"{amount(len(found.days) - stored, 'day')} left as checked before")
    if found.undated:
        terminal.warn(f"{amount(found.undated, 'row')} left out, without a date in {by}")
