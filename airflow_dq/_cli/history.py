"""airflow-dq history."""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from airflow_dq import _display
from airflow_dq._cli import terminal
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.messages import amount
from airflow_dq._core.report import ERROR
from airflow_dq._suite.compiler import instant
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq.history import _states
    from airflow_dq.history._entries import Entry
    from airflow_dq.history._store import HistoryStore

_MOST_CONCERNS = 10
_BARS = "▁▂▃▄▅▆▇█"
Url = Annotated[str | None, typer.Option("--history", metavar="URL", help="Default: Airflow's.")]


def history(
    suite: Annotated[str | None, typer.Argument(help="A suite's name or file. Default: all.")] = None,
    url: Url = None,
    dataset: terminal.Dataset = None,
    last: Annotated[int, typer.Option(min=1, help="How many runs to show.")] = 30,
    prune_before: Annotated[str | None, typer.Option(metavar="TIME", help="Remove the older entries.")] = None,
    as_json: terminal.Json = False,
) -> None:
    """Show each table's state, and each rule's violation rate over time."""
    from airflow_dq.history import _results, _states

    name, store = suite and name_of(suite), existing(url)
    console = terminal.console()
    if prune_before:
        if dataset:
            raise SuiteError("--prune-before removes a suite's entries for every dataset. Leave out --dataset.")
        removed = store.prune(instant(prune_before, "--prune-before"), name)
        print(json.dumps({"removed": removed}) if as_json else f"Entries removed: {removed:,}")
        return
    series = store.latest(suite=name, dataset=dataset)
    if as_json:
        print(
            json.dumps([row for one in series for row in _results.rows(store, one.suite, one.dataset, last)], indent=2)
        )
        return
    if not series:
        known = [entry.suite for entry in store.latest()]
        console.print(f"The history has no such entries. {suggestion(name or '', known, 'suites')}")
    only = (series[0].suite, series[0].dataset) if len(series) == 1 else None
    for table in _states.tables(store, only=only) if series else []:
        if name in (None, table.suite) and dataset in (None, table.dataset):
            _show(console, store, table, last)


def _show(console: Console, store: "HistoryStore", table: "_states.Table", last: int) -> None:
    from airflow_dq.history import _decisions, _states
    from airflow_dq.history._entries import BACKFILLED

    def say(*parts: str | tuple[str, str]) -> None:
        console.print(Text.assemble(*parts), soft_wrap=True)

    entries = store.entries(last=last, suite=table.suite, dataset=table.dataset)
    heading = f"{table.suite} on {table.dataset}, {entries[0].at:%Y-%m-%d} to {entries[-1].at:%Y-%m-%d}: "
    style = "bold red" if table.concerns else _display.STYLES.get(table.state, "dim")
    say((heading, "bold"), (_states.WORDS[table.state], style))
    for concern in table.concerns[:_MOST_CONCERNS]:
        causes = _states.causes(table, concern, store.entry(concern.entry.id) or concern.entry)
        say((_states.WORDS[concern.kind], "red"), f" {_display.date(concern.entry.at)}: {'; '.join(causes)}")
    if len(table.concerns) > _MOST_CONCERNS:
        say(f"and {len(table.concerns) - _MOST_CONCERNS:,} more")
    if load := table.last_load:
        say(f"Last load: {amount(load.rows_kept or 0, 'row')} into {load.target}, on {_display.time(load.at)}")
    if judged := [entry for entry in entries if entry.verdict != ERROR]:
        console.print(_table(judged, _states.worst_of_last_date(judged)))
    if backfilled := sum(entry.verdict == BACKFILLED for entry in entries):
        say((f"Rates on {amount(backfilled, 'backfilled day')} count for baselines, and are not shown", "dim"))
    for change in newest.report.changes if (newest := store.entry(table.newest.id)) else []:
        say(("change ", "red"), change.message)
    for decision in _decisions.of(store, table.suite, table.dataset)[-last:]:
        say(str(decision))
    console.print()


def name_of(suite: str) -> str:
    return Suite.load(suite).name if Path(suite).is_file() else suite


def store_at(url: str | None) -> "HistoryStore":
    from airflow_dq.history._store import HistoryStore

    if url is not None:
        return HistoryStore(url)
    if util.find_spec("airflow") is None:
        raise SuiteError("This Python has no Airflow whose history could be used. Name one with --history.")
    with redirect_stdout(sys.stderr):  # where Airflow logs
        from airflow_dq._airflow.monitoring import configured

        return configured()


def existing(url: str | None) -> "HistoryStore":
    store = store_at(url)
    if store.file and not store.file.exists():
        raise SuiteError(f"There is no history at {store.file}. Name one with --history.")
    return store


def _table(entries: "list[Entry]", newest: "Entry") -> Table:
    table = Table(
        "Rule", "Over time", "Latest", "Usual", "Incidents", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False
    )
    volumes = [(entry.rows, entry.rows_incident) for entry in entries]
    usual = "" if newest.rows_baseline is None else f"{newest.rows_baseline:,.0f}"
    table.add_row("(rows)", _sparkline(volumes), f"{newest.rows:,}", usual, str(sum(i for _, i in volumes)))
    for rule in newest.counts:
        points = [entry.point(rule) for entry in entries]
        rates = [(point.rate, point.incident) if point else (None, False) for point in points]
        if point := newest.point(rule):
            latest = point.outcome if point.tolerated is None else _display.share(point.rate)
            usual = _display.baseline(point.baseline, whole_table=point.tolerated is None)
            incidents = str(sum(incident for _, incident in rates))
            table.add_row(Text(rule), _sparkline(rates), latest, usual, incidents)
    return table


def _sparkline(values: Sequence[tuple[float | None, bool]]) -> Text:
    top = max((value or 0 for value, _ in values), default=0) or 1
    bars = (
        (" " if v is None else _BARS[round(v / top * (len(_BARS) - 1))], "red" * incident) for v, incident in values
    )
    return Text.assemble(*bars)
