"""The entry point, and the exit codes that all commands share."""

import io
import signal
import sys
import traceback

import typer

from airflow_dq._cli import (
    authoring,
    baselines,
    check,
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
app.command()(history.history)
app.command()(waive.waive)
app.command()(baselines.accept)
app.command()(baselines.backfill)
app.command()(quarantine.quarantine)
app.command()(quarantine.replay)
app.command()(constraints.constraints)
app.command()(doctor.doctor)


def main() -> None:
    # As an exception, so that Spark is stopped and staged files are removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(NO_VERDICT))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a letter that the terminal lacks must not cost the verdict
    try:
        app()
    except (SuiteError, JobError, OSError) as error:
        complain(str(error))
        sys.exit(NO_VERDICT)
    except Exception:
        # Python's own exit code for a crash is 1, which here would mean a halt.
        traceback.print_exc()
        sys.exit(NO_VERDICT)
