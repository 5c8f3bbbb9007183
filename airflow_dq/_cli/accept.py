"""airflow-dq accept."""

import getpass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq._cli import history, terminal
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.messages import amount, some
from airflow_dq._suite import compiler

if TYPE_CHECKING:
    from airflow_dq.history._entries import Entry
    from airflow_dq.history._store import HistoryStore

_SHOWN = 10


def accept(
    suite: Annotated[str, typer.Argument(help="A suite's name or file.")],
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Accept all changes from then on. Default: the last check's.")
    ] = None,
    url: history.Url = None,
    dataset: terminal.Dataset = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why the change is real.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Who accepts it. Default: your login.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last acceptance.")] = False,
) -> None:
    """Make the changes that a suite's last checks found its new normal."""
    name, store, user = history.name_of(suite), history.existing(url), user or getpass.getuser()
    start = compiler.instant(since, "--since") if since else None
    tables = store.latest(suite=name, dataset=dataset)
    if not tables:
        hint = suggestion(name, [entry.suite for entry in store.latest()], "suites")
        raise SuiteError(f"The history has no check of suite '{name}'{f' on {dataset}' * bool(dataset)}. {hint}")
    if undo and since:
        raise SuiteError("--undo takes back the last acceptance, whatever its dates. Leave out --since.")
    lines = _undo(store, tables, user) if undo else _accept(store, tables, start, user, reason)
    terminal.console().print("\n".join(lines), soft_wrap=True)


def _accept(
    store: "HistoryStore", tables: "list[Entry]", since: datetime | None, user: str, reason: str | None
) -> list[str]:
    from airflow_dq.history import _acceptances, _decisions

    newest = [entry for table in tables if (entry := _acceptances.newest_judged(store, table))]
    found = (_acceptances.offer_since(store, one, since) if since else _acceptances.offer(store, one) for one in newest)
    offers = {offer.checks[0].dataset: offer for offer in found if offer}
    if len(offers) > 1:
        raise SuiteError(f"Several datasets have changed: {some(list(offers), _SHOWN)}. Choose one with --dataset.")
    for offer in offers.values():
        if accepted := _acceptances.accept(store, offer, user, reason):
            incidents = offer.checks[-1].report.incidents(values=True)
            incidents[_SHOWN:] = [f"and {len(incidents) - _SHOWN:,} more"] * (len(incidents) > _SHOWN)
            has_halted = any(entry.verdict == "halt" for entry in offer.checks)
            return [
                f"{accepted.suite} on {accepted.dataset}: {next(_decisions.of_acceptance(accepted))}",
                f"It covers {offer.summary} in {amount(len(offer.checks), 'check')}",
                *(f"    {line}" for line in incidents),
                *["Nothing was published. Run the halted batches again."] * has_halted,
            ]
    for entry in newest:
        if entry.verdict == "halt" and (causes := _acceptances.other_halts(entry)):
            raise SuiteError(
                f"Nothing was accepted, because that would not lift the halt of the last check ({some(causes, _SHOWN)})"
                ". Repair the source, change the suite or waive the rule, and run the check again."
            )
    return [f"Nothing to accept. {'No check since then has an' if since else 'The last check has no'} open incident."]


def _undo(store: "HistoryStore", tables: "list[Entry]", user: str) -> list[str]:
    from airflow_dq.history import _acceptances, _decisions

    last = {one.dataset: one for table in tables for one in _acceptances.of(store, table.suite, table.dataset)}
    standing = [one for one in last.values() if not one.undone_at]
    if len(standing) > 1:
        datasets = some([one.dataset for one in standing], _SHOWN)
        raise SuiteError(f"Several datasets have an acceptance: {datasets}. Choose one with --dataset.")
    if not (standing and _acceptances.undo(store, standing[0], user)):
        return ["Nothing to undo: there is no acceptance, or the last one is undone already."]
    (undone,) = standing
    return [
        f"{undone.suite} on {undone.dataset}: undone that {next(_decisions.of_acceptance(undone))}",
        "Checks that ran meanwhile keep their verdicts until you run them again.",
    ]
