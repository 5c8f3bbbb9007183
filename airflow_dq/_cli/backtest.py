"""airflow-dq backtest."""

import json
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated

import typer

from airflow_dq._authoring.backtests import Backtest
from airflow_dq._cli import backtest_output, past_days, places, running, terminal
from airflow_dq._core.backtests import BacktestJob
from airflow_dq._core.errors import SuiteError
from airflow_dq._suite import usage
from airflow_dq._suite.location import Location
from airflow_dq._suite.model import Suite
from airflow_dq._suite.past_days import PastDays


def backtest(
    suite_file: terminal.SuiteFile,
    by: past_days.By,
    days: past_days.Days = 30,
    against: Annotated[
        str | None, typer.Option(metavar="OLD_SUITE", help="Show only the days that this suite judges otherwise.")
    ] = None,
    source: terminal.Source = None,
    table: places.SourceTable = None,
    delay: past_days.Delay = None,
    references: terminal.References = None,
    variables: terminal.Variables = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    as_json: terminal.Json = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")] = False,
) -> None:
    """Judge each past day of a table as a batch, and write nothing. Exits 1 if a day halts that did not before."""
    from airflow_dq.history import _backtests

    if as_json and markdown:
        raise SuiteError("Pass only one of --json and --markdown.")
    suites = [Suite.load(file) for file in (suite_file, against) if file]
    values, named = terminal.variables(variables), terminal.pairs(references, "--ref")
    usage.require_used(suites, values, named, source, table)
    stated = PastDays(suites[0], by, places.one_of("source", source, table), named, values, delay)
    job, old_job = stated.job, _on_same_table(suites[1], stated) if against else None
    locations = [location for one in (job, old_job) if one for location in one.check.locations]
    with running.environment_for(engine, conf, locations) as env:
        found = past_days.measure(env, job, days + _backtests.LEAD_IN)
        old = old_job and past_days.measure(env, old_job, {day.day for day in found.days})
    since = found.days[-days:][0].day
    result = Backtest(
        plan=found.days[-1].plan,
        reports=_backtests.reports(found.days, since),
        before=_backtests.reports(old.days, since) if old else None,
        measured={day.day: day.measured for day in found.days},
    )
    notes = past_days.notes(stated, found)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
        for note in notes:
            terminal.warn(note)
    elif markdown:
        terminal.print_file(backtest_output.markdown(result, notes))
    else:
        backtest_output.show(result, notes)
    raise typer.Exit(terminal.HALT if result.new("halt") else terminal.NO_VERDICT if result.new("error") else 0)


def _on_same_table(old: Suite, new: PastDays) -> BacktestJob:
    """The old suite is often a copy in another folder, where its relative paths lead nowhere."""
    source, theirs = new.suite.source or old.source, old.source
    if source and theirs and _kind_of(source) == _kind_of(theirs):  # how it is read may be what has changed
        source = theirs.model_copy(update={key: getattr(source, key) for key in ("path", "table", "query", "jdbc")})
    references = {name: _from(old._folder or Path(), location) for name, location in old.references.items()}
    old = old.model_copy(update={"source": source, "references": references})
    old._folder = new.suite._folder
    return replace(replace(new, suite=old).job, dating=new.job.dating)


def _kind_of(location: Location) -> object:
    return location.format, location.path and PurePath(location.path).suffixes, bool(location.jdbc)


def _from(folder: Path, location: Location) -> Location:
    """With a path that no longer depends on the folder, if it leads somewhere from there."""
    is_there = location.path and (folder / location.path).exists()
    return location.model_copy(update={"path": str(folder / str(location.path))}) if is_there else location
