"""The options that say where rows are: each role has one flag for a path, and one for a table of the catalog."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from airflow_dq._core.errors import SuiteError
from airflow_dq._suite.location import absolute, for_spark

SourceTable = Annotated[
    str | None, typer.Option("--table", "--source-table", metavar="NAME", help="A catalog table, in place of --source.")
]
TargetTable = Annotated[str | None, typer.Option(metavar="NAME", help="A catalog table, in place of --target.")]
QuarantineTable = Annotated[str | None, typer.Option(metavar="NAME", help="A catalog table, in place of --quarantine.")]
WorkDir = Annotated[
    str | None, typer.Option(metavar="PATH", help="Where rows for a table are staged. Default: beside the table.")
]
MergeOrder = Annotated[str | None, typer.Option(metavar="COLUMN", help="In a merge, its greatest value wins.")]
DeleteWhen = Annotated[str | None, typer.Option(metavar="SQL", help="In a merge, the rows that delete their key.")]

_FLAGS = {
    "merge_order": "--merge-order",
    "delete_when": "--delete-when",
    "partition_by": "--partition-by",
    "partitions": "--partition",
    "quarantine_retention": "--quarantine-retention",
}


def one_of(role: str, path: str | None, table: str | None, format: str | None = None) -> dict[str, Any] | None:
    if path is not None and table is not None:
        raise SuiteError(f"Name the {role} either by its path or with --{role}-table, and not both.")
    if path is None and table is None:
        return None
    return {"path": path, "format": format} if table is None else {"table": table, "format": format}


def required(role: str, path: str | None, table: str | None) -> dict[str, Any]:
    location = one_of(role, path, table)
    if location is None:
        raise SuiteError(f"The {role} is missing. Name it by its path, or with --{role}-table.")
    return location


def work_folder(work_dir: str | None) -> str:
    return absolute(for_spark(work_dir), Path.cwd()) if work_dir else ""


def partitions(given: list[str] | None) -> dict[str, list[str]] | None:
    found: dict[str, list[str]] = {}
    for pair in given or []:
        name, _, value = pair.partition("=")
        if not (name.strip() and value.strip()):
            raise SuiteError(f"--partition takes NAME=VALUE, and neither may be empty. Correct '{pair}'.")
        found.setdefault(name.strip(), []).append(value)
    return found or None


@contextmanager
def naming_flags() -> Iterator[None]:
    """The arguments for writing are checked in one place, under their names in Python."""
    try:
        yield
    except SuiteError as error:
        argument = re.compile(rf"(?<![\w'/])({'|'.join(_FLAGS)})(?![\w'/])")
        raise SuiteError(*(argument.sub(lambda name: _FLAGS[name[0]], line) for line in error.problems)) from None
