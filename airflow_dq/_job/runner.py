"""Runs a job, and turns whatever goes wrong into an answer that is safe to log."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError, SourceMissing, SuiteError
from airflow_dq._core.jobs import (
    CheckJob,
    CheckJobs,
    CheckTogether,
    ConstraintJob,
    Failure,
    Job,
    Measured,
    Published,
    PublishedAll,
    PublishJob,
    PublishTogether,
    ReplayJob,
    Result,
    RowsJob,
    StageJob,
)
from airflow_dq._core.plan import Plan
from airflow_dq._engine.backends import failures
from airflow_dq._job import (
    constraining,
    discretion,
    expiring,
    exporting,
    gate_check,
    no_records,
    publishing,
    replaying,
    together,
)
from airflow_dq._job.audits import checking as audit_checking
from airflow_dq._job.audits import publishing as audit_publishing
from airflow_dq._job.audits import staging
from airflow_dq._storage import connectors
from airflow_dq._storage.environment import SparkEnvironment

_Result = TypeVar("_Result")
_WORK: dict[type, Callable[[SparkEnvironment, Any], Result]] = {
    CheckJob: gate_check.check,
    PublishJob: publishing.publish,
    ReplayJob: replaying.replay,
    ConstraintJob: constraining.sync,
    RowsJob: exporting.export,
}
_WORK_OF_AUDITS: dict[type, Callable[[SparkEnvironment, Any], Result]] = {
    CheckJob: audit_checking.check,
    PublishJob: audit_publishing.publish,
}


def run(env: SparkEnvironment, job: Job, hidden: Collection[str] = ()) -> Result:
    if isinstance(job, CheckJobs):
        return Measured([safely(env, partial(no_records.check_any, env, one), hidden, one.plan) for one in job.checks])
    if isinstance(job, CheckTogether):
        return together.check(env, job, lambda work, plan: safely(env, work, hidden, plan))
    if isinstance(job, PublishTogether):
        answer = together.publish(env, job, lambda work, plan: safely(env, work, hidden, plan))
        return answer if answer.failure else _all_with_expiry(env, job, answer.results, hidden)
    if isinstance(job, StageJob):
        return safely(env, partial(staging.stage, env, job), hidden)
    check = job.decision.check if isinstance(job, PublishJob) else job.check if isinstance(job, RowsJob) else job
    work = (_WORK_OF_AUDITS if isinstance(check, CheckJob) and check.audit else _WORK)[type(job)]
    result = safely(env, partial(work, env, job), hidden, check.plan)
    if isinstance(job, PublishJob) and isinstance(result, Published):
        return _with_expiry(env, job, discretion.without_partition_values(result, check.plan), hidden)
    return result


def _with_expiry(
    env: SparkEnvironment, job: PublishJob, published: Published, hidden: Collection[str]
) -> Published | Failure:
    result = safely(env, partial(expiring.after, env, job, published), hidden, job.decision.check.plan)
    if isinstance(result, Failure):
        return replace(result, lines=[f"The rows are published, but quarantine_retention failed. {result.lines[0]}"])
    return result


def _all_with_expiry(
    env: SparkEnvironment, job: PublishTogether, results: list[Published], hidden: Collection[str]
) -> PublishedAll:
    """After the last commit, so that no table waits for it."""
    for number, one in enumerate(job.publishes):
        if isinstance(result := _with_expiry(env, one, results[number], hidden), Failure):
            return PublishedAll(results, result, number)
        results[number] = result
    return PublishedAll(results)


def safely(
    env: SparkEnvironment, work: Callable[[], _Result], hidden: Iterable[str] = (), plan: Plan | None = None
) -> _Result | Failure:
    discretion.silence_failed_queries()
    try:
        with discretion.keeping_private(plan):
            try:
                return work()
            except failures.SPARK_ERRORS as error:
                connectors.raise_if_missing(env.spark, error)
                raise
    except Exception as error:
        passwords = (v for options in env.credentials.values() for k, v in options.items() if secrets.is_secret(k))
        return failure(error, [*hidden, *passwords])


def failure(error: Exception, hidden: list[str]) -> Failure:
    lines = failures.lines_of(error)
    is_explained = isinstance(error, SourceMissing) or (
        isinstance(error, (SuiteError, JobError)) and not error.__cause__
    )
    detail = "" if is_explained else "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return Failure(
        type(error).__name__, [secrets.redact(line, hidden) for line in lines], secrets.redact(detail, hidden)
    )
