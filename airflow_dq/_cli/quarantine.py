"""airflow-dq quarantine and airflow-dq replay."""

import json
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airflow_dq import _display
from airflow_dq._cli import history, places, purging, running, terminal
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import Replayed, ResolvedLocation
from airflow_dq._core.messages import amount
from airflow_dq._suite import destination, usage
from airflow_dq._suite.model import Suite
from airflow_dq._suite.replay import replay_job

if TYPE_CHECKING:
    from airflow_dq._storage.ledger.removals import Purge
    from airflow_dq._storage.read.quarantines import BatchSummary

HistoryUrl = Annotated[
    str | None, typer.Option("--history", metavar="URL", help="Update the quarantine's size on the pages.")
]


def replay(
    suite_file: terminal.SuiteFile,
    quarantine: Annotated[str | None, typer.Option(metavar="PATH", help="The rows to check again.")] = None,
    target: Annotated[str | None, typer.Option(metavar="PATH", help="Where the rows that now pass go.")] = None,
    source: Annotated[
        str | None, typer.Option(metavar="PATH", help="The check's --source. Only its format is used.")
    ] = None,
    references: terminal.References = None,
    variables: terminal.Variables = None,
    batch: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this batch. Default: all.")] = None,
    partition_by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A partition column, for a target that has no rows yet.")
    ] = None,
    at: terminal.At = None,
    dry_run: terminal.DryRun = False,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    as_json: terminal.Json = False,
    mode: Annotated[str | None, typer.Option(help="append or merge. Default: merge, if the gate last did.")] = None,
    merge_order: places.MergeOrder = None,
    delete_when: places.DeleteWhen = None,
    table: places.SourceTable = None,
    target_table: places.TargetTable = None,
    quarantine_table: places.QuarantineTable = None,
    work_dir: places.WorkDir = None,
    url: HistoryUrl = None,
) -> None:
    """Check quarantined rows again, and move those that now pass to the target."""
    suite = Suite.load(suite_file)
    values, named = terminal.variables(variables), terminal.pairs(references, "--ref")
    usage.require_used(
        [suite], values, named, source, table, target, target_table, quarantine, quarantine_table, delete_when
    )
    with places.naming_flags():
        job = replay_job(
            suite,
            quarantine=places.required("quarantine", quarantine, quarantine_table),
            target=places.required("target", target, target_table),
            source=places.one_of("source", source, table),
            references=named,
            variables=values,
            now=at,
            batches=batch,
            partition_by=partition_by,
            dry_run=dry_run,
            folder=Path.cwd(),
            mode=mode,
            merge_order=merge_order,
            delete_when=delete_when,
        )
    job = replace(job, scratch=places.work_folder(work_dir), work_dir=places.work_folder(work_dir))
    store = history.existing(url) if url else None
    replayed = running.alone(job, Replayed, engine, conf, f"Replaying {job.quarantine}")
    if store and not dry_run:
        from airflow_dq.history import _quarantines

        _quarantines.replayed(store, suite.name, str(job.quarantine), replayed.remaining)
    print(json.dumps(replayed.to_dict(), indent=2) if as_json else "\n".join(_display.replayed(replayed, job)))


def quarantine(
    path: Annotated[str | None, typer.Argument(metavar="PATH", help="A quarantine.")] = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Only this suite's rows.")] = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    as_json: terminal.Json = False,
    table: Annotated[
        str | None,
        typer.Option("--table", "--quarantine-table", metavar="NAME", help="A catalog table, in place of PATH."),
    ] = None,
    conn_id: Annotated[
        str | None, typer.Option(metavar="ID", help="An Airflow connection to the PostgreSQL that has --table.")
    ] = None,
    purge: Annotated[bool, typer.Option("--purge", help="Remove the rows that --where and --before choose.")] = False,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="Purge the rows for which this is TRUE. It is never stored.")
    ] = None,
    before: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Purge the rows quarantined before a time, or an age such as 90d."),
    ] = None,
    dry_run: terminal.DryRun = False,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Who purges. Default: your login.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the record of purges.")] = None,
    url: HistoryUrl = None,
    work_dir: places.WorkDir = None,
) -> None:
    """Count a quarantine's rows by rule and by run, and list its purges. With --purge, remove rows."""
    location, folder = _location(path, table, conn_id), places.work_folder(work_dir)
    if purge:
        request = purging.request_of(location, where, before, user, reason)
        purging.purge(replace(request, suite=suite, dry_run=dry_run, work_dir=folder), engine, conf, url, as_json)
        return
    of_purge = {"where": where, "before": before, "dry-run": dry_run or None, "user": user, "reason": reason}
    for flag in (flag for flag, value in {**of_purge, "history": url}.items() if value is not None):
        raise SuiteError(f"--{flag} goes with --purge. To count the rows that it would remove, add --purge --dry-run.")
    from airflow_dq._job.purging import earlier_purges
    from airflow_dq._storage.read import quarantines

    with running.environment_for(engine, conf, [location]) as env, terminal.progress(f"Reading {location}"):
        batches = running.attempt(env, lambda: quarantines.summarize(quarantines.read(env, location).frame))
        purges = [one for one in earlier_purges(env, location, folder) if suite is None or one.suite in (None, suite)]
    names = sorted({*(batch.suite for batch in batches), *(name for one in purges for name in one.rows)})
    summaries = [_summary(name, batches, purges) for name in names if suite in (None, name)]
    if as_json:
        print(json.dumps(summaries, indent=2))
        return
    console = terminal.console()
    summaries = [summary for summary in summaries if summary["rows"]]
    for summary in summaries:
        console.print(f"Suite {summary['suite']}: {amount(summary['rows'], 'row')}", style="bold")
        console.print(_display.grid(["Rule", "Rows"], summary["rules"].items()), "")
        lines = [(run["batch"], run["at"], run["rows"], _display.by_rule(run["rules"])) for run in summary["runs"]]
        console.print(_display.grid(["Batch", "Quarantined at", "Rows", "By rule"], lines), "")
    if not summaries:
        console.print(f"{location} has no rows" + (f" of suite '{suite}'" if suite else ""), soft_wrap=True)
    if purges:
        console.print(_display.grid(["Purged at", "By", "Rows", "Which", "Reason"], map(purging.line_of, purges)))


def _location(path: str | None, table: str | None, conn_id: str | None) -> ResolvedLocation:
    given = places.required("quarantine", path, table)
    if conn_id is not None:
        if table is None:
            raise SuiteError("--conn-id leads to a database. Name the quarantine there with --table, in place of PATH.")
        given = {"jdbc": {"conn_id": conn_id, "table": table}}
    return destination.writable(given, "quarantine", Path.cwd(), {})


def _summary(suite: str, batches: "list[BatchSummary]", purges: "list[Purge]") -> dict[str, Any]:
    from airflow_dq._storage.read.quarantines import rows_by_rule

    batches = [batch for batch in batches if batch.suite == suite]
    return {
        "suite": suite,
        "rows": sum(batch.rows for batch in batches),
        "rules": rows_by_rule(batches),
        "runs": [
            {
                "batch": batch.batch,
                "at": datetime.fromtimestamp(batch.at, UTC).isoformat(),
                "rows": batch.rows,
                "rules": batch.rules,
            }
            for batch in batches
        ],
        "purges": [{**asdict(one), "rows": one.rows.get(suite, 0)} for one in purges if one.suite in (None, suite)],
    }
