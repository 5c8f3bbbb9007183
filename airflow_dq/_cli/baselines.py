"""airflow-dq accept and backfill."""

import getpass
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq._cli import history, places, running, terminal
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.jobs import Backfilled, BackfillJob
from airflow_dq._core.messages import amount, some
from airflow_dq._suite import compiler, usage
from airflow_dq._suite.model import Suite

_MAX_DAYS = 400
_SHOWN = 10


def accept(
    suite: Annotated[str, typer.Argument(help="A suite's name or file.")],
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="When the change began. Default: after the last quiet check.")
    ] = None,
    url: history.Url = None,
    dataset: terminal.Dataset = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why the change is real.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Who accepts it. Default: your login.")] = None,
) -> None:
    """Make the changes that a suite's last checks found its new normal."""
    from airflow_dq.history import _acceptances, _decisions

    name, store = history.name_of(suite), history.existing(url)
    start = compiler.instant(since, "--since") if since else None
    datasets = [entry.dataset for entry in store.latest(suite=name, dataset=dataset)]
    if not datasets:
        hint = suggestion(name, [entry.suite for entry in store.latest()], "suites")
        raise SuiteError(f"The history has no check of suite '{name}'{f' on {dataset}' * bool(dataset)}. {hint}")
    waiting = {one: checks for one in datasets if (checks := _acceptances.open_checks(store, name, one, start))}
    if len(waiting) > 1:
        raise SuiteError(f"Several datasets have changed: {some(list(waiting), _SHOWN)}. Choose one with --dataset.")
    console = terminal.console()
    if not waiting:
        which = f"No check since {since}" if since else "The last check neither halted nor"
        console.print(f"Nothing to accept. {which}{' halted or' * bool(since)} had an incident that is still open.")
        return
    (checks,) = waiting.values()
    accepted = _acceptances.accept(store, checks, user or getpass.getuser(), reason)
    console.print(f"{accepted.suite} on {accepted.dataset}: {_decisions.of_acceptance(accepted)}", soft_wrap=True)
    report = store.entries(last=1, id=checks[-1], reports=True)[0].report
    incidents = report.incidents(values=True)
    for line in incidents[:_SHOWN] + [f"and {len(incidents) - _SHOWN:,} more"] * (len(incidents) > _SHOWN):
        console.print(f"    {line}", soft_wrap=True)
    if any(rule.outcome == "halt" and not rule.passed for rule in report.rules):
        terminal.warn("A rule failed too. Accepting changes no rule, so that one may halt again.")
    elif report.verdict == "halt":
        console.print("Nothing was published. Run the halted batches again.")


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
    job = BackfillJob(replace(check.plan, key=[]), check.source, by, days, delay)
    found = running.alone(job, Backfilled, engine, conf, f"Profiling the days of {job.source}")
    stored = store.backfill(job.plan, found.days)
    console, span = terminal.console(), f"{found.days[0].at:%Y-%m-%d} to {found.days[-1].at:%Y-%m-%d}"
    console.print(f"{job.plan.suite} on {job.plan.dataset}: {amount(stored, 'day')} backfilled, {span}", soft_wrap=True)
    if stored < len(found.days):
        console.print(f"{amount(len(found.days) - stored, 'day')} left as checked before")
    if found.undated:
        terminal.warn(f"{amount(found.undated, 'row')} left out, without a date in {by}")
