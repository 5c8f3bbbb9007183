"""airflow-dq constraints."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq import _display
from airflow_dq._cli import running, terminal
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import Synced
from airflow_dq._suite import usage
from airflow_dq._suite.constraints import constraint_job
from airflow_dq._suite.model import Suite


def constraints(
    suite_file: terminal.SuiteFile,
    path: Annotated[str | None, typer.Argument(metavar="PATH", help="A Delta table's folder.")] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="A table of the catalog, in place of PATH.")] = None,
    variables: terminal.Variables = None,
    dry_run: terminal.DryRun = False,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
    as_json: terminal.Json = False,
) -> None:
    """Bring a Delta table's CHECK constraints in line with the suite's halt rules."""
    if (path is None) == (table is None):
        raise SuiteError("Name the Delta table either by its path or with --table, and not both.")
    suite, values = Suite.load(suite_file), terminal.variables(variables)
    usage.require_used([suite], values, {}, path, table)
    job = constraint_job(
        suite,
        table=path or {"table": table},
        variables=values,
        dry_run=dry_run,
        folder=Path.cwd(),
    )
    synced = running.alone(job, Synced, engine, conf, f"Reading {job.table}")
    print(json.dumps(asdict(synced), indent=2) if as_json else "\n".join(_display.synced(synced, dry_run)))
