"""airflow-dq waive."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq import _display
from airflow_dq._cli import history, terminal
from airflow_dq._core.errors import SuiteError
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:
    from airflow_dq.history._store import HistoryStore


def waive(
    suite: Annotated[str, typer.Argument(help="A suite's name or file.")],
    rule: Annotated[str, typer.Argument(help="The rule's name.")],
    until: Annotated[str | None, typer.Option(metavar="TIME", help="A time, or a duration such as 3d.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why the rule may fail.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="The earliest check's date. Default: that of the last halt.")
    ] = None,
    url: history.Url = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this dataset. Default: all.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Who decides it. Default: your login.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End the rule's waivers now.")] = False,
) -> None:
    """Lift a rule's halt, and silence its alerts, until a time."""
    from airflow_dq.history import _waivers

    name, user = history.name_of(suite), user or getpass.getuser()
    if end:
        if until or since:
            raise SuiteError("--end ends a waiver now. Leave out --until and --since, or leave out --end to change it.")
        return _end(history.existing(url), name, rule, dataset, user)
    if until is None or reason is None:
        raise SuiteError(f"A waiver needs --{'until' if until is None else 'reason'}. To end one early, pass --end.")
    ending, store = _waivers.end_time(until, "--until"), history.existing(url)
    start = _waivers.start_time(since, "--since", ending)
    if Path(suite).is_file():
        _waivers.require_among(name, rule, [str(known.name) for known in Suite.load(suite).rules])
    else:
        _waivers.require_known_rule(store, name, rule, dataset)
    waiver = _waivers.waive(store, name, rule, until=ending, reason=reason, user=user, dataset=dataset, since=start)
    print(
        f"{name}: {rule} neither halts nor alerts until {_display.time(ending)}, in checks dated "
        f"{_display.time(waiver.since)} or later. Run any halted batch again."
    )
    halts = _waivers.open_halts(store, name, rule, dataset, None)
    if halts and halts[0].at < waiver.since:
        terminal.warn(f"Older checks have halted too. To cover them, add --since {halts[0].at:%Y-%m-%dT%H:%M:%SZ}")
    return None


def _end(store: "HistoryStore", suite: str, rule: str, dataset: str | None, user: str) -> None:
    from airflow_dq.history import _waivers

    open_ones = _waivers.matching(store, suite=suite, rule=rule, ended_at=None)
    chosen = [waiver for waiver in open_ones if dataset in (None, waiver.dataset)]
    if not chosen:
        raise SuiteError(
            f"Rule '{rule}' of suite '{suite}' has no waiver{f' of its own on {dataset}' * bool(dataset)}."
        )
    _waivers.end(store, chosen, user)
    print(f"{suite}: the waiver of {rule} has ended")
