"""Tables that load as one, as they will be after the load: for references, and to find children that lose a parent."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SourceMissing
from airflow_dq._core.jobs import Decision
from airflow_dq._engine.bind.columns import PLAIN, Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import own_target, repairing, settling
from airflow_dq._job.holdings import Holder, Holdings
from airflow_dq._job.later_runs import LaterRuns
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read.sources import without_marks
from airflow_dq._storage.write import merging, partitions
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.staging import Staged, StagingFolder
from airflow_dq._storage.write.table import TableTarget
from airflow_dq._storage.write.winners import DELETES


@dataclass(frozen=True)
class Outlook:
    """What a publish will do to its target. A table that does not exist yet has no rows that stay."""

    staying: Table | None
    arriving: Table | None = None
    before: Table | None = None  # only if rows may go

    @property
    def after(self) -> Table | None:
        if not (self.staying and self.arriving):
            return self.staying or self.arriving
        rows = without_marks(self.staying.frame).unionByName(self.arriving.frame, allowMissingColumns=True)
        return replace(self.staying, frame=rows, expected_rows=None)


def after_load(env: SparkEnvironment, parent: Decision) -> Table:
    if table := outlook(env, parent).after:
        return table
    raise SourceMissing(f"{parent.check.source} has no records, and its target does not exist yet.")


def outlook(env: SparkEnvironment, decision: Decision) -> Outlook:
    job, settled = decision.check, settling.stored(env, decision.staging)
    assert job.destination, "each of several tables has a target"
    holdings = Holdings.for_check(env, job)
    before = holdings.target.target.read_without([], holdings.loads)
    removes_nothing = decision.rows == decision.rows_dropped and not job.destination.allow_empty
    if settled is None or (before and removes_nothing) or _is_overtaken(env, decision, holdings.target):
        return Outlook(before)
    source, kept = settled.table(env), settled.kept_rows(env)
    repaired = repairing.applied(job.plan.repairs, source)
    holder = own_target.holder_of(env, job, source, repaired, holdings)
    write = holder.write
    if write.merge:
        changes = _changes(env, decision, holder, kept, before)
        kept = without_marks(changes.where(f"NOT {DELETES}").drop(DELETES, merging.MATCHED))
        staying = before and replace(before, expected_rows=None)
        staying = staying and staying.with_same_rows(matching.split(staying, changes, write.merge.key)[1])
    else:
        staying = holder.target.read_without([write], holder.loads, kept)
    arriving = replace(repaired, frame=_like(staying, write, kept), expected_rows=None)
    only_adds = write.mode is Mode.APPEND and not holder.load(write.batch)
    return Outlook(staying, arriving, None if only_adds else before)


def _is_overtaken(env: SparkEnvironment, decision: Decision, holder: Holder) -> bool:
    to = decision.check.destination
    assert to, "each of several tables has a target"
    whole = Region("", where=holder.write.location.replace_where)
    return to.mode == "overwrite" and bool(LaterRuns(env, decision, to, holder).overwriter(whole))


def _changes(
    env: SparkEnvironment, decision: Decision, holder: Holder, kept: DataFrame, before: Table | None
) -> DataFrame:
    """Those of a merge that win, against each other, the table's rows and its past deletes."""
    assert isinstance(holder.target, TableTarget), "only tables are merged"
    folder = StagingFolder(env, decision.staging, "outlook", time.time())  # so it goes with the staged rows
    staged = Staged(kept, decision.rows - decision.rows_dropped, 0, folder, [])
    return holder.target.foresee_merge(staged, holder.loads, partial(_like, before, holder.write))


def _like(table: Table | None, write: Write, kept: DataFrame) -> DataFrame:
    """With the names and types that the table will give them."""
    if table is None:
        return kept
    known, columns = Names(table.frame.schema), []
    for column in kept.schema:
        stored = known.get(column.name) or column
        is_plain = isinstance(column.dataType, PLAIN) and isinstance(stored.dataType, PLAIN)
        converts = is_plain and column.dataType != stored.dataType
        value = partitions.as_type(column, stored.dataType, write.text_format) if converts else sql.name(column.name)
        columns.append(f"{value} AS {sql.name(stored.name)}")
    return kept.selectExpr(*columns)
