"""Runs jobs for a command, in one session."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

from airflow_dq import _pipeline
from airflow_dq._cli.terminal import pairs, progress
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import (
    CheckJob,
    Credentials,
    Destination,
    Failure,
    Job,
    Published,
    PublishJob,
    ResolvedLocation,
)
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._launch import connections, settings

if TYPE_CHECKING:
    from airflow_dq._storage.environment import SparkEnvironment

_Result = TypeVar("_Result")


@contextmanager
def environment_for(
    engine: str, conf: list[str] | None, job: Job | list[ResolvedLocation], writing: Destination | None = None
) -> Iterator["SparkEnvironment"]:
    """`writing` is where the same session will publish what the job checks."""
    if engine not in ("spark", "sail") and not engine.startswith("sc://"):
        raise SuiteError(f"--engine takes spark, sail or sc://HOST, not '{engine}'.")
    given = pairs(conf, "--conf")
    if engine == "spark":
        given = settings.defaults(job, given, given.get("spark.master", "local").startswith("local"), writing) | given
    logins = credentials(settings.locations_of(job, writing))
    with ExitStack() as stack:
        with progress("Starting Spark"):
            from airflow_dq._launch.sessions import session
            from airflow_dq._storage.environment import SparkEnvironment

            spark = stack.enter_context(session(engine, given))
        yield SparkEnvironment(spark, logins)


def credentials(locations: list[ResolvedLocation]) -> Credentials:
    # Airflow, which is loaded only to look up a connection, logs to standard output.
    with redirect_stdout(sys.stderr):
        return connections.credentials(locations)


@dataclass(frozen=True)
class SessionRunner:
    """Runs the pipeline's jobs in the command's session, and shows which one is running."""

    env: "SparkEnvironment"
    work_dir: str = ""

    def require_connectors(self, destination: Destination) -> None:
        from airflow_dq._storage.write.requirements import require_connectors

        attempt(self.env, lambda: require_connectors(self.env, destination.locations))

    def measure(self, job: CheckJob) -> Measurements:
        with progress(f"Checking {job.source}"):
            return run(self.env, job, Measurements)

    def publish(self, job: PublishJob) -> Published:
        with progress(f"Writing {job.destination.target}"):
            return run(self.env, replace(job, scratch=self.work_dir, work_dir=self.work_dir), Published)

    def discard(self, staging: str) -> None:
        from airflow_dq._storage.write.staging import discard

        _pipeline.discard_staged(staging, lambda: discard(self.env.store(staging), staging))


def run(env: "SparkEnvironment", job: Job, expected: type[_Result]) -> _Result:
    from airflow_dq._job import runner

    result = _unless_failed(runner.run(env, job))
    assert isinstance(result, expected)
    return result


def alone(job: Job, expected: type[_Result], engine: str, conf: list[str] | None, step: str) -> _Result:
    """Run a job in a session of its own."""
    with environment_for(engine, conf, job) as env, progress(step):
        return run(env, job, expected)


def attempt(env: "SparkEnvironment", work: Callable[[], _Result], plan: Plan | None = None) -> _Result:
    """Do work that is no job, with the same errors. They keep the private values of `plan` to themselves."""
    from airflow_dq._job import runner

    return _unless_failed(runner.safely(env, work, plan=plan))


def _unless_failed(result: _Result | Failure) -> _Result:
    if isinstance(result, Failure):
        if not result.detail:
            raise result.error()
        with tempfile.NamedTemporaryFile("w", prefix="airflow-dq-", suffix=".log", delete=False) as file:
            file.write(result.detail)
        raise result.error(file.name)
    return result
