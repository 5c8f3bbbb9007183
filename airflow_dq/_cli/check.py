"""airflow-dq check."""

import json
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from airflow_dq import _display, _pipeline
from airflow_dq._cli import check_many, places, reporting, running, terminal
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import Invocation
from airflow_dq._run import Run
from airflow_dq._suite import compiler, destination, usage
from airflow_dq._suite.model import Suite, files_of


def check(
    suite_files: Annotated[list[str], typer.Argument(metavar="SUITE...", help="Suites, or folders of them.")],
    source: terminal.Source = None,
    references: terminal.References = None,
    variables: terminal.Variables = None,
    target: Annotated[str | None, typer.Option(metavar="PATH", help="Where kept rows go.")] = None,
    quarantine: Annotated[str | None, typer.Option(metavar="PATH", help="Where dropped rows go.")] = None,
    discard: Annotated[bool, typer.Option("--discard", help="Throw dropped rows away instead.")] = False,
    mode: Annotated[
        str | None,
        typer.Option(help="overwrite, overwrite_partitions, append or merge. Without it the target must be new."),
    ] = None,
    target_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Of a new target, such as delta. Default: parquet.")
    ] = None,
    partition_by: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Repeat for several.")] = None,
    allow_empty: Annotated[bool, typer.Option("--allow-empty", help="Let an empty batch remove rows.")] = False,
    mark_rows: Annotated[bool, typer.Option("--mark-rows", help="Add the batch's columns to your table.")] = False,
    batch: Annotated[
        str | None, typer.Option(metavar="ID", help="Running a batch again replaces its rows. Default: by its rows.")
    ] = None,
    at: terminal.At = None,
    history: Annotated[str | None, typer.Option(metavar="URL", help="Store the counts, and find incidents.")] = None,
    dataset: terminal.Dataset = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write the run as a page.")] = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    as_json: terminal.Json = False,
    merge_order: places.MergeOrder = None,
    delete_when: places.DeleteWhen = None,
    partition: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="What overwrite_partitions replaces. Repeatable.")
    ] = None,
    table: places.SourceTable = None,
    target_table: places.TargetTable = None,
    quarantine_table: places.QuarantineTable = None,
    work_dir: places.WorkDir = None,
    quarantine_retention: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Remove this gate's older quarantined rows, such as 90d.")
    ] = None,
) -> None:
    """Check a source and, with --target, publish it. Exits 0 on pass, warn and drop, 1 on halt, 2 on errors."""
    given, named, now = terminal.variables(variables), terminal.pairs(references, "--ref"), compiler.instant(at)
    converted = {
        "target": places.one_of("target", target, target_table, target_format),
        "quarantine": places.one_of("quarantine", quarantine, quarantine_table),
        "partition_by": partition_by or None,
        "partitions": places.partitions(partition),
        "batch_id": batch,
    }
    options = destination.WriteOptions.of(locals() | converted)
    is_writing = bool(target_format or set(options.given) - {"batch_id"})  # the history takes that too
    if len(suite_files) > 1 or Path(suite_files[0]).is_dir():
        if any([source, table, dataset, html, is_writing]):
            raise SuiteError(
                "Several suites are only checked, each on its own source. Leave out --source, --table, --dataset, "
                "--html and the options for writing, or check one suite."
            )
        files = files_of(suite_files, Path())
        run_of = partial(Run, references=named, variables=given, now=now, **_history(history, now, at, batch))
        raise typer.Exit(check_many.check(files, run_of, engine, conf, as_json))
    suite, writing = compiler.with_dataset(Suite.load(suite_files[0]), dataset), None
    others = [source, table, target, target_table, quarantine, quarantine_table, batch, partition, delete_when]
    usage.require_used([suite], given, named, others)
    values = suite._with_default_values(given)
    if options.target:
        has_quarantine = options.quarantine is not None
        destination.require_home_for_dropped_rows(suite, has_quarantine, discard, "--quarantine and --discard")
        if mode is not None:
            destination.require_mode(mode)
        invocation = Invocation(f"cli/{now.isoformat()}", now, f"cli/{now.isoformat()}")
        with places.naming_flags():
            writing = options.destination(Path.cwd(), suite.key, values, now, invocation)
    elif is_writing:
        raise SuiteError("Without --target nothing is written. Add it, or leave out the options for writing.")
    if html and not html.parent.is_dir():
        raise SuiteError(f"--html: the folder {html.parent} does not exist.")
    reading, published = places.one_of("source", source, table), None
    run = Run(suite, reading, named, values, now, **_history(history, now, at, batch))
    run = replace(run, destination=writing, publishes_at_once=bool(writing), work_dir=places.work_folder(work_dir))
    with ExitStack() as session:
        with run.recording_errors():
            env = session.enter_context(running.environment_for(engine, conf, run.job, writing))
            runner = running.SessionRunner(env, run.work_dir)
            if writing:
                runner.require_connectors(writing)
            checked = run.check(runner)
            if checked.decision.staging:  # nobody retries a command's publish
                session.callback(runner.discard, checked.decision.staging)
        report = checked.report
        if not as_json:
            reporting.show(report)
        if writing and report.verdict != "halt":
            published = _pipeline.publish(runner, checked, writing, run.history)
    if html:
        from airflow_dq._ui import render

        summary = _display.publish_summary(published, writing) if published and writing else []
        html.write_text(render.report_file(report, summary), encoding="utf-8")
    if as_json:
        written = _display.replaced(published) | _display.expired(published) if published else {}
        print(json.dumps(report.to_dict() | written, indent=2))
    elif writing:
        lines = _display.publish_summary(published, writing) if published else ["Nothing was written"]
        terminal.console().print("\n".join(lines), soft_wrap=True)
    if published and writing:
        for line in _display.publish_warnings(published, writing, report, names_partitions=True):
            terminal.warn(line)
    raise typer.Exit(terminal.HALT if report.verdict == "halt" else 0)


def _history(url: str | None, now: datetime, at: str | None, batch: str | None) -> dict[str, Any]:
    """As arguments of `Run`."""
    if url is None:
        return {}
    from airflow_dq.history._entries import Origin
    from airflow_dq.history._store import HistoryStore

    store = HistoryStore(url)
    store.require_reachable()  # before Spark is started
    return {"history": store, "origin": replace(Origin.outside_airflow(now, None if at else batch), batch=batch)}
