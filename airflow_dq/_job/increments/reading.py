"""Opens the rows of an increment, for its check and again for its publish."""

from __future__ import annotations

from dataclasses import replace

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.slices import COMMITS, FILES, Increment
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.increments.by_column import ByColumn
from airflow_dq._job.increments.by_commits import ByCommits
from airflow_dq._job.increments.by_files import ByFiles
from airflow_dq._job.increments.finder import Finder, opened
from airflow_dq._job.increments.series import Series
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import commits, slices


def find(env: SparkEnvironment, job: CheckJob, holdings: Holdings) -> tuple[Increment, Table]:
    kind: type[Finder] = ByColumn
    if job.source.incremental is True:
        kind = ByCommits if commits.table_id(env, job.source) else ByFiles
        progress = Series(env, holdings.loads, job).progress
        if progress.generation and not progress.column and progress.where != job.source.where:
            raise SuiteError(
                "incremental: true takes each file or commit once, so with another where than before it would skip "
                "rows. Keep the earlier where, or name a column in place of true."
            )
    finder = kind(env, job, holdings)
    increment = finder.find()
    return increment, rows_of(env, job, increment, holdings, finder.source)


def rows_of(
    env: SparkEnvironment, job: CheckJob, increment: Increment, holdings: Holdings, table: Table | None = None
) -> Table:
    location = replace(job.source, slice=increment.slice)
    series = Series(env, holdings.loads, job)
    if table is None:
        table = opened(env, location, series.progress)
    elif increment.slice.kind not in (FILES, COMMITS):
        table = slices.rows(table, location)
    if not increment.rows:
        return replace(table, frame=table.frame.where("FALSE"), expected_rows=None)
    hashes = series.parts.read([increment.part])
    return replace(table, frame=matching.chosen(table.frame, hashes, increment.counts_copies), expected_rows=None)
