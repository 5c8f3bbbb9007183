"""The commands, and the exit codes that they share."""

import io
import sys

import typer

from airflow_dq._cli import (
    accept,
    authoring,
    backfill,
    backtest,
    check,
    clean,
    constraints,
    doctor,
    explain,
    history,
    quarantine,
    rows,
    suggest,
    waive,
)
from airflow_dq._cli.terminal import NO_VERDICT, complain
from airflow_dq._core.errors import JobError, SuiteError

app = typer.Typer(
    help="Check data against a suite of quality rules.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
app.command()(check.check)
app.command()(explain.explain)
app.command()(rows.rows)
app.command()(suggest.suggest)
app.command("import")(authoring.import_)
app.command()(authoring.lint)
app.command()(authoring.schema)
app.command()(authoring.test)
app.command()(backtest.backtest)
app.command()(history.history)
app.command()(waive.waive)
app.command()(accept.accept)
app.command()(backfill.backfill)
app.command()(quarantine.quarantine)
app.command()(quarantine.replay)
app.command()(constraints.constraints)
app.command()(clean.clean)
app.command()(doctor.doctor)


def run() -> int:
    """Return the exit code. A crash is raised."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a letter that the terminal lacks must not cost the verdict
    try:
        app()
    except (SuiteError, JobError, OSError) as error:
        complain(str(error))
    except SystemExit as ending:
        # Only a command's own code counts. Typer and rich exit with 1 when a pipe breaks.
        if isinstance(chosen := ending.__context__, typer.Exit):
            print(end="", flush=True)  # a full disk shows only now
            return chosen.exit_code
    return NO_VERDICT
