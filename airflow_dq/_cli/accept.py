"""airflow-dq accept."""

import getpass
from typing import Annotated

import typer

from airflow_dq._cli import history, terminal
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.messages import some
from airflow_dq._suite import compiler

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
