"""Output and options that the commands share. Results go to standard output, all else to standard error."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.variable_values import Written, written

HALT, NO_VERDICT = 1, 2
_SECONDS_BETWEEN_LINES = 10

SuiteFile = Annotated[str, typer.Argument(metavar="SUITE", help="A YAML or JSON suite.")]
Source = Annotated[str | None, typer.Option(metavar="PATH", help="The data, in place of the suite's source.")]
References = Annotated[list[str] | None, typer.Option("--ref", metavar="NAME=PATH", help="A reference.")]
Variables = Annotated[list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="A variable.")]
Dataset = Annotated[str | None, typer.Option(metavar="NAME", help="The data's name in the history.")]
Engine = Annotated[str, typer.Option(metavar="spark|sail|sc://HOST", help="Where the job runs.")]
At = Annotated[str | None, typer.Option(metavar="TIME", help="The time of the check. Default: now.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would change, and change nothing.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else.")]
Conf = Annotated[list[str] | None, typer.Option("--conf", metavar="NAME=VALUE", help="A Spark setting.")]


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def print_file(text: str) -> None:
    """In UTF-8, whatever the terminal's encoding, because it is meant to be saved."""
    typer.echo(text.encode(errors="backslashreplace"), nl=False)


def complain(message: str) -> None:
    Console(stderr=True).print(Text.assemble(("Error: ", "bold red"), message), soft_wrap=True)


def warn(message: str) -> None:
    Console(stderr=True).print(Text.assemble(("Warning: ", "bold yellow"), message), soft_wrap=True)


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    found = {}
    for pair in given or []:
        name, equals, value = pair.partition("=")
        if not (name and equals) or name in found:
            raise SuiteError(f"{flag} takes NAME=VALUE, once for each name. Correct '{name}'.")
        found[name] = value
    return found


def variables(given: list[str] | None) -> dict[str, Written]:
    return {name: written(text) for name, text in pairs(given, "--var").items()}


@contextmanager
def progress(step: str) -> Iterator[None]:
    """A spinner in a terminal, and elsewhere a line now and then."""
    if sys.stderr.isatty():
        columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        # Its own handle on the terminal, which stays when Spark's start is silenced.
        with (
            open(os.dup(2), "w") as terminal,
            Progress(*columns, console=Console(file=terminal), transient=True) as bar,
        ):
            bar.add_task(step)
            yield
        return
    done, started = threading.Event(), time.monotonic()

    def remind() -> None:
        while not done.wait(_SECONDS_BETWEEN_LINES):
            print(f"{step} ({time.monotonic() - started:.0f} s)", file=sys.stderr, flush=True)

    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        done.set()
