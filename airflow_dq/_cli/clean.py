"""airflow-dq clean."""

import json
import os
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from functools import partial
from importlib import util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq._cli import history, running, terminal
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.messages import amount
from airflow_dq._suite.location import absolute, for_spark

if TYPE_CHECKING:
    from airflow_dq._airflow.cleaning import Cleaning

_LOG_DAYS = 30  # without an Airflow whose settings say otherwise
Removed = list[tuple[str, str]]  # what it is, and where


def clean(
    folders: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="Targets and quarantines that no task has written.")
    ] = None,
    work_dirs: Annotated[
        list[str] | None,
        typer.Option("--work-dir", metavar="PATH", help="A work location besides Airflow's and the history's."),
    ] = None,
    url: history.Url = None,
    history_retention_days: Annotated[
        int | None, typer.Option(min=1, metavar="DAYS", help="Default: Airflow's setting of that name, or for ever.")
    ] = None,
    dry_run: terminal.DryRun = False,
    spark: Annotated[bool, typer.Option(help="Start Spark if a catalog's table has an expired staging.")] = True,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    as_json: terminal.Json = False,
) -> None:
    """Remove the reports, staged rows, logs and history that have expired. Exits 2 if some could not be reached."""
    has_airflow = util.find_spec("airflow") is not None
    if (folders or work_dirs) and not has_airflow:
        raise SuiteError("Folders are cleaned through Airflow's file systems, and this Python has no Airflow.")
    for path in [*(folders or []), *(work_dirs or [])]:
        if "://" not in path and not os.path.exists(os.path.expanduser(path)):
            terminal.warn(f"{path} does not exist.")  # a target that was deleted may still have a ledger beside it
    problems: list[str] = []
    with redirect_stdout(sys.stderr):  # where Airflow logs
        log_days, history_days = _settings() if has_airflow else (_LOG_DAYS, None)
        removed, days = _logs(log_days, dry_run), history_retention_days or history_days
        try:
            checks, roots, written = _history(url, days, dry_run) if url or has_airflow else (0, [], [])
        except JobError as error:
            checks, roots, written, problems = 0, [], [], [str(error)]
        if has_airflow:
            from airflow_dq._airflow.cleaning import Cleaning
            from airflow_dq._airflow.work import work_root

            cleaning = Cleaning([*(work_root(one, Path.cwd()) for one in [None, *(work_dirs or [])]), *roots], dry_run)
            cleaning.run([*(absolute(for_spark(folder), Path.cwd()) for folder in folders or []), *written])
            _audits(cleaning, engine if spark else None, conf, dry_run)
            removed, problems = removed + cleaning.removed, problems + cleaning.problems
    _show(removed, checks, dry_run, as_json)
    for problem in problems:
        terminal.complain(problem)
    raise typer.Exit(terminal.NO_VERDICT if problems else 0)


def _settings() -> tuple[int, int | None]:
    from airflow_dq._airflow import lifetimes, monitoring

    return lifetimes.retention_days(), monitoring.retention_days()


def _logs(days: int, dry_run: bool) -> Removed:
    """Of commands that failed. They have the engine's own words, which may quote rows."""
    removed = []
    for file in sorted(Path(tempfile.gettempdir()).glob("airflow-dq-????????.log")):
        with suppress(FileNotFoundError):
            status = file.lstat()
            if status.st_uid == os.getuid() and status.st_mtime < time.time() - days * 86400:
                removed.append(("log", str(file)))
                if not dry_run:
                    file.unlink()
    return removed


def _history(url: str | None, days: int | None, dry_run: bool) -> tuple[int, list[str], list[str]]:
    """How many checks have expired, and before that the places which they name."""
    from airflow_dq.history import _retention

    store = history.existing(url) if url else history.store_at(None)
    if not store.probe():
        return 0, [], []
    roots, written = _retention.places(store)
    return _retention.expire(store, days, dry_run) if days else 0, roots, written


def _audits(cleaning: "Cleaning", engine: str | None, conf: list[str] | None, dry_run: bool) -> None:
    """Only Spark can drop a branch, or a table of its catalog."""
    notes = cleaning.needs_spark
    names = {file: f"{note.name} of table {note.address}" for file, note in notes.items()}
    if dry_run and engine:
        cleaning.removed += [("audit staging", name) for name in names.values()]
    elif notes and not engine:
        cleaning.problems.append(
            f"These stagings have expired, and only Spark can drop them: {', '.join(names.values())}. Run "
            "airflow-dq clean, with the catalog's settings in --conf."
        )
    elif notes and engine:
        from airflow_dq._job.audits.staging import drop_if_expired

        tables = {file: ResolvedLocation(note.kind, note.address) for file, note in notes.items()}
        with running.environment_for(engine, conf, list(tables.values())) as env:
            for file, note in notes.items():
                work_dir = for_spark(file.rsplit("/", 2)[0])
                try:
                    if running.attempt(env, partial(drop_if_expired, env, tables[file], note.name, work_dir)):
                        cleaning.removed.append(("audit staging", names[file]))
                        cleaning.forget(file)
                except (JobError, SuiteError) as error:
                    cleaning.problems.append(f"The staging {names[file]} stays: {error} If it is gone, delete {file}")


def _show(removed: Removed, checks: int, dry_run: bool, as_json: bool) -> None:
    if as_json:
        paths = [{"kind": kind, "path": path} for kind, path in removed]
        print(json.dumps({"removed": paths, "checks_removed": checks, "dry_run": dry_run}, indent=2))
        return
    lines = [f"{kind}: {path}" for kind, path in removed] + [f"{amount(checks, 'check')} from the history"] * bool(
        checks
    )
    print("\n".join(f"{'Would remove' if dry_run else 'Removed'} {line}" for line in lines) or "Nothing has expired")
