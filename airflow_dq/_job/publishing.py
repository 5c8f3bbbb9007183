"""The publish job: stage, verify, lock, then commit, the quarantine first."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timezone

from pyspark.sql import DataFrame

from airflow_dq._core import policy, sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import OWN_TARGET, Decision, Published, PublishJob
from airflow_dq._engine import split
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import checking, own_target
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import readings
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.writer import Writer

_CHECK_AGAIN = "Nothing was written. Clear the check task, so that the data is checked again."


def publish(env: SparkEnvironment, job: PublishJob) -> Published:
    check = job.decision.check
    require_connectors(env, job.destination.locations)
    refuse_overlaps(env, check.inputs, job.destination.locations)
    with checking.opened(env, check, rereads=bool(job.decision.drops)) as (source, references), ExitStack() as writers:
        return _Publish(env, job, source, references, writers).run()


def publish_bound(env: SparkEnvironment, bound: BoundSuite, job: PublishJob) -> Published:
    """For a caller that still has the suite which it measured."""
    with ExitStack() as writers:
        return _Publish(env, job, bound.data.table, bound.references, writers).run(bound)


class _Publish:
    def __init__(
        self,
        env: SparkEnvironment,
        job: PublishJob,
        source: Table,
        references: Mapping[str, Table],
        writers: ExitStack,
    ) -> None:
        self._env, self._job, self._source, self._references, self._writers = env, job, source, references, writers
        self._decision, self._destination = job.decision, job.destination

    def run(self, bound: BoundSuite | None = None) -> Published:
        job, source, check = self._job, self._source, self._decision.check
        if self._decision.fingerprints and checking.columns_digest(source) != self._decision.fingerprints.columns:
            raise JobError(f"The columns of {check.source} changed after the check. {_CHECK_AGAIN}")
        if self._destination.target is None:
            return self._quarantine_alone(bound or bind(check.plan, source, self._references))
        write = own_target.write_of(self._destination, check.plan.suite, source, job.scratch, job.work_dir)
        target = self._writers.enter_context(Writer(self._env, write))
        quarantine = self._open_quarantine()
        if check.destination:
            bound = self._bind_to_target(target, write)
        bound = bound or bind(check.plan, source, self._references)

        kept, dropped = split.kept_and_dropped(bound, self._decision.drops)
        kept = target.stage(kept)
        dropped = quarantine.stage(self._for_quarantine(quarantine, dropped)) if quarantine else dropped
        rows_kept, kept_fingerprint = fingerprint.of(kept, source.frame.columns)
        rows_dropped, dropped_fingerprint, by_rule = _count_dropped(dropped, source, list(self._decision.drops))
        _verify(bound, self._decision, rows_kept, rows_dropped, kept_fingerprint + dropped_fingerprint)

        writes_target = self._may_write(target, write, rows_kept, rows_dropped)
        if writes_target:
            target.prepare(rows_kept, dropped if rows_dropped else None)
        if quarantine:
            quarantine.prepare(rows_dropped)
        if writes_target:  # first, so that a target which cannot be set up leaves the quarantine as it was
            target.set_up()
        if quarantine:
            quarantine.set_up()
            target.announce()
            quarantine.commit()
            quarantine.unlock()  # other gates may share it
        if writes_target:
            target.commit()
        else:
            target.finish()
        replaced = target.target.replaced
        return Published(rows_kept, rows_dropped, writes_target, replaced.rows, replaced.shrunk, by_rule)

    def _quarantine_alone(self, bound: BoundSuite) -> Published:
        decision = self._decision
        by_rule: dict[str, int] = {}
        if quarantine := self._open_quarantine():
            dropped = split.kept_and_dropped(bound, decision.drops)[1]
            staged = quarantine.stage(self._for_quarantine(quarantine, dropped))
            count, _, by_rule = _count_dropped(staged, self._source, list(decision.drops))
            quarantine.publish_staged(count, decision.rows_dropped)
        return Published(decision.rows - decision.rows_dropped, decision.rows_dropped, False, dropped_by_rule=by_rule)

    def _open_quarantine(self) -> Writer | None:
        job, destination = self._job, self._destination
        if not destination.quarantine:
            return None
        taken = [name for name in self._source.frame.columns if name.lower() in (*BATCH_COLUMNS, "_dq_at")]
        if taken:
            raise JobError(f"The source has a column {taken[0]}, which a quarantine adds. Leave it out with a query.")
        # The source's declared types do not apply here: a row is often dropped because a value does not fit them.
        write = Write(
            destination.quarantine,
            Mode.APPEND,
            self._decision.check.plan.suite,
            destination.batch,
            job.scratch,
            job.work_dir or job.scratch,
            is_quarantine=True,
            started=destination.started,
        )
        return self._writers.enter_context(Writer(self._env, write))

    def _for_quarantine(self, quarantine: Writer, dropped: DataFrame) -> DataFrame:
        """The dropped rows with the columns that a quarantine adds."""
        dropped = quarantine.write.labelled(dropped)
        dropped = dropped.selectExpr("*", f"{sql.literal(datetime.now(timezone.utc))} AS _dq_at")
        return readings.marked(dropped, self._source, self._decision.check.stated_source)

    def _may_write(self, target: Writer, write: Write, rows_kept: int, rows_dropped: int) -> bool:
        """No rows empty a target only if that is allowed."""
        state = target.lock().state
        if rows_kept or write.mode is not Mode.OVERWRITE or self._destination.allow_empty:
            return True
        if rows_dropped and target.target.holds(write, state):
            raise JobError(
                f"Nothing was written: every row is dropped now, but {write.location} still has those that batch "
                f"'{write.batch}' kept before. Set allow_empty to remove them, which empties it."
            )
        return not target.target.has_rows()

    def _bind_to_target(self, target: Writer, write: Write) -> BoundSuite:
        """Lock the target, so that it stays what the rules see. Judge the rows again if it has changed."""
        state, replacing = target.lock().state, self._source.frame
        follows_rows = write.mode is Mode.OVERWRITE_PARTITIONS and not write.partitions
        while True:
            reference = own_target.as_reference(target.target, write, state, self._source, replacing)
            bound = bind(self._decision.check.plan, self._source, {**self._references, OWN_TARGET: reference})
            bound = self._judge_again_if_changed(bound)
            if not follows_rows or not self._decision.rows_dropped:
                return bound
            # A partition whose rows are all dropped is not replaced after all, so its keys count.
            replacing = split.kept_and_dropped(bound, self._decision.drops)[0]
            narrower = own_target.as_reference(target.target, write, state, self._source, replacing)
            if (
                narrower.staying is None
                or reference.staying is None
                or narrower.staying.count() == reference.staying.count()
            ):
                return bound

    def _judge_again_if_changed(self, bound: BoundSuite) -> BoundSuite:
        decision, plan = self._decision, bound.plan
        assert decision.fingerprints, "a check takes them whenever a target follows"
        checked = decision.fingerprints.references
        names = {rule.name for rule in plan.rules if OWN_TARGET in rule.references}
        found = checking.reference_fingerprints(bound, names)
        if all(checked.get(name) == value for name, value in found.items()):
            return bound
        measured, bound = checking.measure(bound)
        halts_on_incident = "halt" in (plan.on_incident, *(rule.on_incident for rule in plan.rules))
        drops_more = measured.rows_dropped > decision.rows_dropped
        if policy.decide(plan, measured).verdict == "halt" or (drops_more and halts_on_incident):
            raise JobError(
                f"Another batch changed {self._destination.target} after the check, and against it this batch may "
                f"halt. {_CHECK_AGAIN}"
            )
        self._decision = replace(
            decision,
            rows_dropped=measured.rows_dropped,
            drops=policy.drops(plan, measured.rules),
            fingerprints=replace(decision.fingerprints, references={**checked, **found}),
        )
        return bound


def _count_dropped(dropped: DataFrame, source: Table, rules: list[str]) -> tuple[int, int, dict[str, int]]:
    """In one query: the number of rows, their fingerprint, and how many break each rule."""
    by_rule = [f"count_if(array_contains({split.RULES}, {sql.text(name)})) AS n{n}" for n, name in enumerate(rules)]
    totals = dropped.selectExpr(*fingerprint.aggregates(dropped, source.frame.columns), *by_rule)
    rows, content, *counts = totals.collect()[0]
    return rows, int(content or 0), {name: count for name, count in zip(rules, counts) if count}


def _verify(bound: BoundSuite, decision: Decision, kept: int, dropped: int, staged_fingerprint: int) -> None:
    """The staged rows must be the checked rows, value for value, and split by the same references."""
    assert decision.fingerprints, "a check takes them whenever a target follows"
    checked = (decision.rows, decision.fingerprints.rows)
    is_locked = {OWN_TARGET} if decision.check.destination else set()
    unlocked = {rule.name for rule in bound.plan.rules if not is_locked & set(rule.references)}
    for name, found in checking.reference_fingerprints(bound, unlocked & set(decision.drops)).items():
        if found != decision.fingerprints.references[name]:
            raise JobError(f"The reference of rule '{name}' changed after the check. {_CHECK_AGAIN}")
    if (kept + dropped, staged_fingerprint) == checked and dropped == decision.rows_dropped:
        return
    if fingerprint.of(bound.data.table.frame) != checked:
        raise JobError(f"The rows of {decision.check.source} changed after the check. {_CHECK_AGAIN}")
    raise JobError(
        f"The staged rows ({kept:,} kept, {dropped:,} dropped) are not the {decision.rows:,} that were checked. "
        "Nothing was written. The driver and every executor must see the same files at the target and in "
        "work_dir, and the rules must give the same answer each time."
    )
