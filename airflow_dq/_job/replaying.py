"""The replay job: checks quarantined rows again, and moves those that pass to the target.

They are checked and moved with today's repairs. Those that stay keep their original values.

Batch by batch, rows are first written to the target and then removed from the quarantine. In the target they
are marked with the fingerprint of the batch's quarantined rows. The quarantine's ledger has that mark until the
batch's next commit there. So after a kill between the two steps, the retry finds the written rows and replaces them.
"""

from __future__ import annotations

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError, QuarantineMissing
from airflow_dq._core.jobs import OWN_TARGET, Merge, Quarantined, Replayed, ReplayJob
from airflow_dq._core.plan import RepairPlan
from airflow_dq._engine import backends, diagnosis
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import corrections, own_target, rechecking, repairing, replayable
from airflow_dq._job.holdings import Holder
from airflow_dq._job.identity import identifying_columns
from airflow_dq._job.repaired_keys import refuse_second_spelling
from airflow_dq._job.replayable import Batch
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.read import quarantines, readings
from airflow_dq._storage.write import winners, writer
from airflow_dq._storage.write.batches import Mode, Write, short_hash
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.targets import open_target
from airflow_dq._storage.write.writer import Writer

# These stand among the rules for which rows stay.
UNFINISHED = "(its publish did not finish)"
OVERWRITTEN = "(overwritten since)"
_FAILED = "_dq_failed_cast_"
_PASSES = "size(_dq_rules) = 0"
_IS_OVERWRITTEN = f"array_contains(_dq_rules, {sql.text(OVERWRITTEN)})"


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
        self._to_target = to_target = replace(to_target, partition_by=job.partition_by)
        quarantine = open_target(env, self._to_quarantine)
        if not quarantine.exists:
            raise QuarantineMissing(f"{job.quarantine} does not exist.")
        if not open_target(env, to_target).exists:
            raise JobError(f"The target {job.target} does not exist. Name the one that the gate writes.")
        self._is_json = quarantine.format == "json"
        self._target_lock: Lock | None = None
        self._quarantine_lock: Lock | None = None
        if job.dry_run:
            self._target, self._quarantine = (Holder.unlocked(env, w) for w in (to_target, self._to_quarantine))
            return
        self._target_lock = locks.enter_context(writer.locked(env, to_target))
        self._quarantine_lock = locks.enter_context(writer.locked(env, self._to_quarantine))
        self._target = Holder(open_target(env, to_target), to_target, self._target_lock.loads)
        self._quarantine = Holder(quarantine, self._to_quarantine, self._quarantine_lock.loads)

    def run(self) -> Replayed:
        job = self._job
        quarantined = self._read_quarantine([])
        sizes = {summary.batch: summary.rows for summary in quarantines.summarize(quarantined)}  # the oldest first
        batches = replayable.batches(job, list(sizes), self._target, self._quarantine)
        left = {batch.id: reason for batch in batches if (reason := self._why_it_stays(batch))}
        results = [Replayed(0, sizes[batch], {reason: sizes[batch]}) for batch, reason in left.items()]

        # Where a rule looks at the target, each batch must see what the one before has moved.
        one_by_one = OWN_TARGET in job.plan.references and OWN_TARGET not in job.references
        marks, layouts = _readings(quarantined), quarantines.layouts(quarantined)
        groups: dict[object, list[Batch]] = {}
        for batch in batches:
            if batch.id not in left:
                alike = (
                    marks.get(batch.id),
                    layouts[batch.id],
                    str(self._merge_of(batch)),
                    str(self._repairs_of(batch)),
                )
                groups.setdefault(batch.id if one_by_one else alike, []).append(batch)
        return _sum([*results, *(self._replay(group, marks.get(group[0].id)) for group in groups.values())])

    def _why_it_stays(self, batch: Batch) -> str | None:
        # Its rows in the target may be those of an earlier run, which a move would double.
        if self._target.hash(batch.id_in_target) in self._target.loads.state.unfinished:
            return UNFINISHED
        # With `coalesce(day, {{ ds }})`, Monday's rows would get Friday's date.
        then = batch.dropped.variables if batch.dropped else {}
        for repair in [] if self._job.batches else self._job.plan.repairs:
            for name, digest in repair.variables.items():
                if then.get(name, "") != digest:
                    return f"(a repair needs the '{name}' of their own run: pass it, and name their batch)"
        return None

    def _repairs_of(self, batch: Batch) -> list[RepairPlan]:
        """Today's, with the clock of the batch's own check."""
        plan = self._job.plan
        then = datetime.fromisoformat(batch.dropped.now) if batch.dropped and batch.dropped.now else plan.now
        return [replace(one, sql=one.sql.replace(sql.literal(plan.now), sql.literal(then))) for one in plan.repairs]

    def _merge_of(self, batch: Batch) -> Merge | None:
        """As the replay is told, or else as the gate last merged, or else as the batch itself was merged."""
        if self._job.mode:
            return self._job.merge
        stored = self._target.loads.state.merges.get(self._job.plan.suite) or (batch.dropped and batch.dropped.merge)
        return Merge(**stored) if stored else None

    def _replay(self, batches: list[Batch], mark: str | None) -> Replayed:
        """For batches whose rows are read alike, and are written alike."""
        quarantined = quarantines.restored(self._read_quarantine([batch.id for batch in batches]))
        if self._is_json:
            dropped_as = {name: kind for one in batches if one.dropped for name, kind in one.dropped.columns.items()}
            quarantined = rechecking.with_empty_columns(quarantined, dropped_as, self._job)
        table = rechecking.as_checked(self._env, self._job, quarantined, mark)
        repairs = rechecking.repairs_for(quarantined, self._repairs_of(batches[0]), self._target)
        repaired = repairing.bound(repairs, table)
        with diagnosis.naming_sql_that_throws(repaired):
            return self._check_and_move(batches, quarantined, repaired)

    def _check_and_move(self, batches: list[Batch], quarantined: DataFrame, repaired: BoundSuite) -> Replayed:
        env, job, merge = self._env, self._job, self._merge_of(batches[0])
        to_target = replace(self._to_target, mode=Mode.MERGE, merge=merge) if merge else self._to_target
        columns = quarantines.data_columns(quarantined)
        fingerprints = _fingerprints_by_batch(quarantined, columns)
        begun = self._quarantine.loads.state.moves
        marks = {b.id: begun.get(self._quarantine.hash(b.id)) or fingerprints[b.id] for b in batches}
        moves = [replace(to_target, batch=batch.id_in_target, replay=marks[batch.id]) for batch in batches]
        # A killed try of these moves may have written rows, which this one replaces.
        target_rows = open_target(env, to_target).read_without(moves, self._target.loads)
        failures = (f"{one.failed or 'FALSE'} AS {_FAILED}{n}" for n, one in enumerate(repaired.repairs))
        table = repairing.with_originals(repaired, *failures)
        key, loads = identifying_columns(job.plan, table), self._target.loads
        if job.plan.repairs and any(batch.load for batch in batches):
            repairing.note_earlier_loads(self._target)
        if merge or OWN_TARGET in job.plan.references or any(rule.shape.judges == "key" for rule in job.plan.rules):
            holder = self._target.writing(env, to_target)
            refuse_second_spelling(holder, moves, repaired.data.given, repaired.plan.repairs, key)
        stale, current = replayable.stale_and_current(batches, target_rows, loads, bool(job.batches), key, table)
        stale, table = rechecking.unchecked(stale, OVERWRITTEN), replace(table, frame=current)
        reference = own_target.with_columns_of(
            replace(table, frame=current.select(*map(sql.name, columns))), target_rows
        )
        if target_rows:
            staying = winners.outlasting(target_rows.frame, current, to_target.reading_like(table))
            table = rechecking.with_target_rows(table, columns, staying)

        # The rows are staged, because the quarantine that they come from is about to change.
        with Writer(env, self._to_quarantine, self._quarantine_lock) as staging:
            checked = staging.stage_aside(rechecking.recheck(env, job, table, reference).unionByName(stale))
            originals = repairing.originals(repaired, checked)
            if _fingerprints_by_batch(originals, columns) != fingerprints:
                raise JobError(
                    f"{job.quarantine} changed while its rows were checked. Nothing was written. Run the replay again."
                )
            target_columns = _columns_for_target(checked, columns, target_rows)
            counts = _count_by_batch(checked)
            for batch, move in [] if job.dry_run else zip(batches, moves):
                move = replace(move.reading_like(table), omits_nulls=bool(batch.dropped and batch.dropped.omits_nulls))
                passing = checked.where(_PASSES).where(quarantines.of_batches([batch.id]))
                passing = passing.select(*map(sql.name, batch.own(target_columns)))
                self._move(batch, move, passing, originals, counts[batch.id], quarantined.columns)
            summaries = quarantines.summarize(checked)
            return Replayed(
                rows_moved=sum(found.passing for found in counts.values()),
                rows_remaining=sum(found.failing for found in counts.values()),
                reasons=quarantines.rows_by_rule(summaries),
                remaining={
                    one.batch: Quarantined(counts[one.batch].failing, one.rules, self._quarantine.removed(one.batch))
                    for one in summaries
                },
                failed_casts=_failed_casts(checked, repaired),
            )

    def _move(
        self,
        batch: Batch,
        move: Write,
        passing: DataFrame,
        originals: DataFrame,
        counts: _BatchCounts,
        for_quarantine: list[str],
    ) -> None:
        rows = originals.where(quarantines.of_batches([batch.id]))
        failing = rows.where(f"NOT ({_PASSES})")
        if counts.passing:
            assert self._quarantine_lock, "it is no dry run"
            self._quarantine_lock.state.moves[self._quarantine.hash(batch.id)] = move.replay
            self._note_move(batch, move, rows, failing)
            self._quarantine_lock.save()
            repairing.note(self._target, self._job.plan.repairs)
        with Writer(self._env, move, self._target_lock) as to_target:
            self._target.loads.state.replays += bool(counts.passing)
            if counts.passing or to_target.target.holds(move, self._target.loads):
                to_target.publish(passing, counts.passing)
        if counts.changed:
            # A row that was overwritten keeps the rules that it broke.
            rules = f"IF({_IS_OVERWRITTEN}, {rechecking.EARLIER_RULES}, _dq_rules)"
            failing = failing.withColumn("_dq_rules", backends.expr(failing, rules))
            rewrite = replace(self._to_quarantine, batch=batch.id, replay=move.replay)
            with Writer(self._env, rewrite, self._quarantine_lock) as quarantine:
                quarantine.publish(failing.select(*map(sql.name, for_quarantine)), counts.failing)

    def _note_move(self, batch: Batch, move: Write, rows: DataFrame, staying: DataFrame) -> None:
        """So that a rerun of the batch can tell a correction from what a replay did."""
        dropped = batch.dropped
        if dropped is None:
            return
        corrected = replace(dropped, corrected_replays=[*dropped.corrected_replays, move.replay])
        record = corrections.before_removal(dropped, rows, staying) or corrected
        self._quarantine.loads.note_dropped(self._quarantine.hash(batch.id), record)

    def _read_quarantine(self, batches: list[str]) -> DataFrame:
        """The rows of this suite in these batches, or with none in all."""
        location = self._job.quarantine
        if self._is_json:
            location = replace(location, schema=self._decimal_columns())
        rows = quarantines.read(self._env, location).frame.where(f"_dq_suite = {sql.text(self._job.plan.suite)}")
        return rows.where(quarantines.of_batches(batches)) if batches else rows

    def _decimal_columns(self) -> str | None:
        """A schema of the target's decimal columns. Without it, JSON numbers would be read as doubles."""
        target = open_target(self._env, self._to_target).read_without([], self._target.loads)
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
    failed_casts = sum((Counter(result.failed_casts) for result in results), Counter())
    return Replayed(moved, remaining, dict(reasons.most_common()), by_batch, dict(failed_casts))


def _failed_casts(checked: DataFrame, repaired: BoundSuite) -> dict[str, int]:
    """Among the rows that move, by the repair's column."""
    totals = [f"count_if({_PASSES} AND {_FAILED}{n}) AS n{n}" for n in range(len(repaired.repairs))]
    counts = checked.selectExpr(*totals).collect()[0] if totals else []
    return {repair.plan.column: count for repair, count in zip(repaired.repairs, counts) if count}


def _fingerprints_by_batch(rows: DataFrame, columns: list[str]) -> dict[str, str]:
    found = backends.aggregate(rows, ["_dq_batch"], fingerprint.aggregates(rows, columns)).collect()
    return {batch: short_hash(str(count), str(content)) for batch, count, content in found}


def _count_by_batch(checked: DataFrame) -> dict[str, _BatchCounts]:
    counts = [
        f"count_if({_PASSES}) AS passing",
        f"count_if(NOT ({_PASSES})) AS failing",
        f"count_if(_dq_rules <> {rechecking.EARLIER_RULES} AND NOT {_IS_OVERWRITTEN}) AS changed",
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
