"""Runs jobs for a command, in one session."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, TypeVar

from airflow_dq._cli.terminal import pairs, progress
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob, Failure
from airflow_dq._launch import connections, settings

if TYPE_CHECKING:
    from airflow_dq._storage.site import Site

_Result = TypeVar("_Result")


@contextmanager
def site_for(engine: str, conf: list[str] | None, job: CheckJob) -> Iterator["Site"]:
    if engine not in ("spark", "sail") and not engine.startswith("sc://"):
        raise SuiteError(f"--engine takes spark, sail or sc://HOST, not '{engine}'.")
    given = pairs(conf, "--conf")
    if engine == "spark":
        given = settings.defaults(job, given, given.get("spark.master", "local").startswith("local")) | given
    # Airflow, which is loaded only to look up a connection, logs to standard output.
    with redirect_stdout(sys.stderr):
        credentials = connections.credentials(job.places)
    with ExitStack() as stack:
        with progress("Starting Spark"):
            from airflow_dq._launch.sessions import session
            from airflow_dq._storage.site import Site

            spark = stack.enter_context(session(engine, given))
        yield Site(spark, credentials)


def outcome(result: object, expected: type[_Result]) -> _Result:
    """The job's result, or else its error."""
    if isinstance(result, Failure):
        if not result.detail:
            raise result.error()
        with tempfile.NamedTemporaryFile("w", prefix="airflow-dq-", suffix=".log", delete=False) as file:
            file.write(result.detail)
        raise result.error(file.name)
    assert isinstance(result, expected)
    return result
