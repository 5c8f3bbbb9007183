"""airflow-dq quarantine and airflow-dq replay."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airflow_dq import _display
from airflow_dq._cli import history, places, running, terminal
from airflow_dq._core.jobs import Replayed
from airflow_dq._core.messages import amount
from airflow_dq._suite import destination, usage
from airflow_dq._suite.model import Suite
from airflow_dq._suite.replay import replay_job

if TYPE_CHECKING:
    from airflow_dq._storage.read.quarantines import BatchSummary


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
    url: Annotated[
        str | None, typer.Option("--history", metavar="URL", help="Update the quarantine's size on the pages.")
    ] = None,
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
) -> None:
    """Count a quarantine's rows by rule and by run."""
    from airflow_dq._storage.read import quarantines

    location = destination.writable(places.required("quarantine", path, table), "quarantine", Path.cwd(), {})
    with running.environment_for(engine, conf, [location]) as env, terminal.progress(f"Reading {location}"):
        batches = running.attempt(env, lambda: quarantines.summarize(quarantines.read(env, location).frame))
    suites = dict.fromkeys(batch.suite for batch in batches if suite in (None, batch.suite))
    summaries = [_summary(name, [batch for batch in batches if batch.suite == name]) for name in suites]
    if as_json:
        print(json.dumps(summaries, indent=2))
        return
    console = terminal.console()
    for summary in summaries:
        console.print(f"Suite {summary['suite']}: {amount(summary['rows'], 'row')}", style="bold")
        console.print(_display.grid(["Rule", "Rows"], summary["rules"].items()), "")
        lines = [(run["batch"], run["at"], run["rows"], _display.by_rule(run["rules"])) for run in summary["runs"]]
        console.print(_display.grid(["Batch", "Quarantined at", "Rows", "By rule"], lines), "")
    if not summaries:
        console.print(f"{location} has no rows" + (f" of suite '{suite}'" if suite else ""), soft_wrap=True)


def _summary(suite: str, batches: "list[BatchSummary]") -> dict[str, Any]:
    from airflow_dq._storage.read.quarantines import rows_by_rule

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
    }
