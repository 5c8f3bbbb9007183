"""The replay job: checks quarantined rows again, and moves those that pass to the target.

Batch by batch, rows are first written to the target and then removed from the quarantine. In the target they
are marked with the fingerprint of the batch's quarantined rows. If the job is killed between the two steps,
that fingerprint has not changed, so the retry finds the rows that were written and replaces them.
"""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError, QuarantineMissing
from airflow_dq._core.jobs import OWN_TARGET, Merge, Quarantined, Replayed, ReplayJob
from airflow_dq._engine import backends
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import own_target, rechecking
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.read import quarantines, readings
from airflow_dq._storage.write import merging, writer
from airflow_dq._storage.write.batches import Mode, Write, short_hash
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.targets import open_target
from airflow_dq._storage.write.writer import Writer

UNFINISHED = "(its publish did not finish)"  # stands among the rules for which rows stay
_PASSES = "size(_dq_rules) = 0"


@dataclass(frozen=True)
class _BatchCounts:
    passing: int
    failing: int
    changed: int  # rows that pass now, or that break other rules than before


def replay(env: SparkEnvironment, job: ReplayJob) -> Replayed:
    refuse_overlaps(env, list(job.references.values()), [job.target, job.quarantine])
    with ExitStack() as locks:
        return _Replay(env, job, locks).run()


class _Replay:
    """It holds the locks of the target and the quarantine throughout, unless it is a dry run."""

    def __init__(self, env: SparkEnvironment, job: ReplayJob, locks: ExitStack) -> None:
        self._env = env
        self._job = job
        # Each batch fills in its own id and fingerprint.
        to_target = Write(job.target, Mode.APPEND, job.plan.suite, "", job.scratch, job.work_dir or job.scratch)
        self._to_quarantine = replace(to_target, location=job.quarantine, is_quarantine=True)
        to_target = replace(to_target, partition_by=job.partition_by)
        quarantine = open_target(env, self._to_quarantine)
        if not quarantine.exists:
            raise QuarantineMissing(f"{job.quarantine} does not exist.")
        if not open_target(env, to_target).exists:
            raise JobError(f"The target {job.target} does not exist. Name the one that the gate writes.")
        self._is_json = quarantine.format == "json"
        self._target_lock: Lock | None = None
        self._quarantine_lock: Lock | None = None
        if not job.dry_run:
            self._target_lock = locks.enter_context(writer.locked(env, to_target))
            self._quarantine_lock = locks.enter_context(writer.locked(env, self._to_quarantine))
        self._state = self._target_lock.state if self._target_lock else writer.state_of(env, to_target)
        last_merge = self._state.merges.get(job.plan.suite)
        merge = job.merge if job.mode or not last_merge else Merge(**last_merge)
        self._to_target = replace(to_target, mode=Mode.MERGE, merge=merge) if merge else to_target

    def run(self) -> Replayed:
        job = self._job
        quarantined = self._read_quarantine(job.batches)
        found = {summary.batch: summary for summary in quarantines.summarize(quarantined)}  # the oldest first
        self._require_batches(set(found))
        # Their rows in the target may be those of an earlier run, which a move would double.
        unfinished = [batch for batch in found if short_hash(job.plan.suite, batch) in self._state.unfinished]
        results = [Replayed(0, found[batch].rows, {UNFINISHED: found[batch].rows}) for batch in unfinished]

        # Where a rule looks at the target, each batch must see what the one before has moved.
        one_by_one = OWN_TARGET in job.plan.references and OWN_TARGET not in job.references
        marks, layouts = _readings(quarantined), quarantines.layouts(quarantined)
        groups: dict[object, list[str]] = {}
        for batch in found:
            if batch not in unfinished:
                groups.setdefault(batch if one_by_one else (marks.get(batch), layouts[batch]), []).append(batch)
        return _sum([*results, *(self._replay(batches, marks.get(batches[0])) for batches in groups.values())])

    def _replay(self, batches: list[str], mark: str | None) -> Replayed:
        """For batches whose rows are read alike."""
        env, job = self._env, self._job
        quarantined = quarantines.restored(self._read_quarantine(batches))
        columns = quarantines.data_columns(quarantined)
        fingerprints = _fingerprints_by_batch(quarantined, columns)
        moves = [replace(self._to_target, batch=batch, replay=fingerprints[batch]) for batch in batches]
        target = open_target(env, self._to_target)
        # A killed try of these moves may have written rows, which this one replaces.
        target_rows = target.read_without(moves, self._state)
        table = rechecking.as_checked(env, job, quarantined, mark)
        reference = own_target.with_columns_of(
            replace(table, frame=quarantined.select(*map(sql.name, columns))), target_rows
        )
        if target_rows:
            staying = merging.outlasting(target_rows.frame, quarantined, self._to_target.reading_like(table))
            table = rechecking.with_target_rows(table, columns, staying)

        # The rows are staged, because the quarantine that they come from is about to change.
        with Writer(env, self._to_quarantine, self._quarantine_lock) as staging:
            checked = staging.stage_aside(rechecking.recheck(env, job, table, reference))
            if _fingerprints_by_batch(checked, columns) != fingerprints:
                raise JobError(
                    f"{job.quarantine} changed while its rows were checked. Nothing was written. Run the replay again."
                )
            target_columns = _columns_for_target(checked, columns, target_rows)
            counts = _count_by_batch(checked)
            for move in [] if job.dry_run else moves:
                self._move(move.reading_like(table), checked, counts[move.batch], target_columns, quarantined.columns)
            summaries = quarantines.summarize(checked)
            return Replayed(
                rows_moved=sum(found.passing for found in counts.values()),
                rows_remaining=sum(found.failing for found in counts.values()),
                reasons=quarantines.rows_by_rule(summaries),
                remaining={one.batch: Quarantined(counts[one.batch].failing, one.rules) for one in summaries},
            )

    def _move(
        self, move: Write, checked: DataFrame, counts: _BatchCounts, for_target: list[str], for_quarantine: list[str]
    ) -> None:
        rows = checked.where(f"_dq_batch = {sql.text(move.batch)}")
        passing = rows.where(_PASSES).select(*map(sql.name, for_target))
        failing = rows.where(f"NOT ({_PASSES})").select(*map(sql.name, for_quarantine))
        count = counts.passing
        if move.merge and move.merge.order and move.merge.delete_when and count:
            # A row must not come back after the delete of another batch that is replayed with it.
            passing = merging.outlasting(passing, checked.where(_PASSES), move)
            count = passing.count()
        with Writer(self._env, move, self._target_lock) as to_target:
            if count or to_target.target.holds(move, self._state):
                to_target.publish(passing, count, dropped=failing)
        if counts.changed:
            rewrite = replace(self._to_quarantine, batch=move.batch, replay=move.replay)
            with Writer(self._env, rewrite, self._quarantine_lock) as quarantine:
                quarantine.publish(failing, counts.failing)

    def _require_batches(self, found: set[str]) -> None:
        job = self._job
        for batch in job.batches:
            if batch not in found:
                raise JobError(
                    f"{job.quarantine} has no rows of suite '{job.plan.suite}' in batch '{batch}'. "
                    "The command airflow-dq quarantine lists its batches."
                )

    def _read_quarantine(self, batches: list[str]) -> DataFrame:
        """The rows of this suite in these batches, or with none in all."""
        location = self._job.quarantine
        if self._is_json:
            location = replace(location, schema=self._decimal_columns())
        rows = quarantines.read(self._env, location).frame.where(f"_dq_suite = {sql.text(self._job.plan.suite)}")
        return rows.where(f"_dq_batch IN ({', '.join(map(sql.text, batches))})") if batches else rows

    def _decimal_columns(self) -> str | None:
        """A schema of the target's decimal columns. Without it, JSON numbers would be read as doubles."""
        target = open_target(self._env, self._to_target).read_without([], self._state)
        columns = []
        for column in target.frame.schema if target else []:
            if isinstance(column.dataType, types.DecimalType):
                columns.append(f"{sql.name(column.name)} {column.dataType.simpleString()}")
        return ", ".join(columns) or None


def _readings(rows: DataFrame) -> dict[str, str | None]:
    if readings.COLUMN not in rows.columns:
        return {}
    return {row[0]: row[1] for row in rows.select("_dq_batch", readings.COLUMN).distinct().collect()}


def _sum(results: list[Replayed]) -> Replayed:
    reasons = sum((Counter(result.reasons) for result in results), Counter())
    moved, remaining = sum(r.rows_moved for r in results), sum(r.rows_remaining for r in results)
    by_batch = {batch: left for result in results for batch, left in result.remaining.items()}
    return Replayed(moved, remaining, dict(reasons.most_common()), by_batch)


def _fingerprints_by_batch(rows: DataFrame, columns: list[str]) -> dict[str, str]:
    found = backends.aggregate(rows, ["_dq_batch"], fingerprint.aggregates(rows, columns)).collect()
    return {batch: short_hash(str(count), str(content)) for batch, count, content in found}


def _count_by_batch(checked: DataFrame) -> dict[str, _BatchCounts]:
    counts = [
        f"count_if({_PASSES}) AS passing",
        f"count_if(NOT ({_PASSES})) AS failing",
        f"count_if(_dq_rules <> {rechecking.EARLIER_RULES}) AS changed",
    ]
    return {row[0]: _BatchCounts(*row[1:]) for row in backends.aggregate(checked, ["_dq_batch"], counts).collect()}


def _columns_for_target(rows: DataFrame, columns: list[str], target: Table | None) -> list[str]:
    """A quarantine that suites share has the columns of all. Those of other suites are empty, and are left out."""
    if target is None:
        return columns
    target_columns = Names(target.frame.schema)
    extra = [name for name in columns if not target_columns.get(name)]
    if not extra:
        return columns
    (counts,) = rows.selectExpr(*(f"count({sql.name(name)})" for name in extra)).collect()
    empty = {name for name, count in zip(extra, counts) if not count}
    return [name for name in columns if name not in empty]
