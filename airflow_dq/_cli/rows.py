"""airflow-dq rows."""

import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq._cli import places, running, terminal
from airflow_dq._core import messages
from airflow_dq._core.errors import SuiteError, suggestion
from airflow_dq._core.jobs import RowsJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._suite import compiler, usage
from airflow_dq._suite.location import absolute, for_spark
from airflow_dq._suite.model import Suite
from airflow_dq.rules._base import RowRule

_NOT_WRITTEN = re.compile(r"(?i)\.(xlsx?|zip|gz|bz2|zst|lz4|snappy|deflate)$")


def rows(
    suite_file: terminal.SuiteFile,
    rule: Annotated[str, typer.Option(metavar="NAME", help="The rule's name.")],
    output: Annotated[
        str, typer.Option(metavar="PATH", help="A new .csv, .json or .parquet file, or a new folder for Parquet.")
    ],
    source: terminal.Source = None,
    table: places.SourceTable = None,
    references: terminal.References = None,
    variables: terminal.Variables = None,
    at: terminal.At = None,
    engine: terminal.Engine = "spark",
    conf: terminal.Conf = None,
) -> None:
    """Write all rows that break a rule, and say in which column values they gather."""
    suite = Suite.load(suite_file)
    known = {str(one.name): one for one in suite.rules}
    if rule not in known:
        raise SuiteError(f"Suite '{suite.name}' has no rule '{rule}'. {suggestion(rule, known, 'rules')}")
    if not isinstance(known[rule], RowRule):
        raise SuiteError(f"Rule '{rule}' judges the whole table, so no single row breaks it. Run airflow-dq check.")
    if _NOT_WRITTEN.search(output):
        raise SuiteError("--output: give a folder, or a file that ends in .csv, .tsv, .json, .jsonl or .parquet.")
    values, named = terminal.variables(variables), terminal.pairs(references, "--ref")
    usage.require_used([suite], values, named, source, table)
    check = compiler.check_job(
        suite.model_copy(update={"rules": [known[rule]], "watch": None, "dataset": None, "max_dropped": None}),
        source=places.one_of("source", source, table),
        references=named,
        variables=values,
        now=at,
        folder=Path.cwd(),
    )
    plan = replace(check.plan.rules[0], action="drop", coverage=Fraction(1), halt_above=None, per=[])
    job = RowsJob(replace(check, plan=replace(check.plan, rules=[plan])), absolute(for_spark(output), Path.cwd()))
    found = running.alone(job, Measurements, engine, conf, f"Finding the rows that break {rule}").rules[rule]
    lines = [f"{rule}: {messages.for_rows(plan, found.evaluated, found.violations, 'drop', found.hint)}"]
    if found.violations:
        lines += [f"    {segment.message}" for segment in found.segments] or ["    They gather in no column value"]
        lines.append(f"{messages.amount(found.violations, 'row')} written to {job.output}")
    else:
        lines.append("Nothing was written")
    print("\n".join(lines))
