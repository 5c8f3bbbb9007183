"""airflow-dq quarantine --purge."""

import getpass
import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from airflow_dq import _display
from airflow_dq._cli import history, running, terminal
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.messages import amount
from airflow_dq._suite.compiler import instant
from airflow_dq.rules._fields import duration_of

if TYPE_CHECKING:
    from airflow_dq._job.purging import Request
    from airflow_dq._storage.ledger.removals import Purge


def request_of(
    quarantine: ResolvedLocation, where: str | None, before: str | None, user: str | None, reason: str | None
) -> "Request":
    from airflow_dq._job.purging import Request

    if where is None and before is None:
        raise SuiteError("--purge needs --where SQL or --before TIME, to say which rows go. --where TRUE takes all.")
    return Request(
        quarantine, user or getpass.getuser(), where, None if before is None else _time(before), None, reason
    )


def _time(given: str) -> datetime:
    with suppress(ValueError):
        return (datetime.now(UTC) - duration_of(given)).replace(microsecond=0)
    try:
        return instant(given)
    except SuiteError:
        raise SuiteError(f"--before: {given!r} is no time. Write it as 90d or 2026-03-01T12:00:00Z.") from None


def purge(request: "Request", engine: str, conf: list[str] | None, url: str | None, as_json: bool) -> None:
    from airflow_dq._job.purging import Purging

    location, store = request.quarantine, history.existing(url) if url else None
    with tempfile.TemporaryDirectory(prefix="airflow-dq-") as scratch:
        if location.kind == "jdbc":  # its rows are staged in the database, so no executor needs the folder
            request = replace(request, work_dir=scratch)
        purging = Purging(request)
        with running.environment_for(engine, conf, [location]) as env, terminal.progress(f"Purging {location}"):
            purged = running.attempt(env, lambda: purging.run(env))
    removed = purged.removed
    how_to_erase = purged.how_to_erase if removed.rows else ""
    if as_json:
        told = {"rows_removed": removed.rows, "suites": removed.by_suite, "dry_run": request.dry_run}
        print(json.dumps({**told, "how_to_erase": how_to_erase or None}, indent=2))
    else:
        suites = f" ({_display.by_rule(removed.by_suite)})" if len(removed.by_suite) > 1 else ""
        print(f"{amount(removed.rows, 'row')} {'would be ' * request.dry_run}removed from {location}{suites}")
        print(how_to_erase, end="\n" * bool(how_to_erase))
    for warning in purged.warnings:
        terminal.warn(warning)
    if removed.rows and request.where and not request.dry_run:
        terminal.warn("The source, reports and the history may hold these values too. See docs/retention.md.")
    if store:
        from airflow_dq.history import _quarantines

        try:
            _quarantines.removed(store, str(location), removed)
        except JobError as error:  # the rows are gone all the same
            terminal.warn(f"The pages will show the quarantine's old size. {error}")


def line_of(one: "Purge") -> tuple[str, str, int, str, str]:
    """For the table of a quarantine's purges."""
    chosen = [f"of suite {one.suite}"] if one.suite else []
    chosen += [f"before {_display.time(one.before)}"] if one.before else []
    chosen += [f"by {', '.join(one.columns)}"] if one.columns else []
    return _display.time(one.at), one.user, sum(one.rows.values()), ", ".join(chosen), one.reason or ""
