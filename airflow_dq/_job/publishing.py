"""The publish job: stage, verify, lock, then commit, the quarantine first."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import policy, sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import OWN_TARGET, Decision, Published, PublishJob
from airflow_dq._core.messages import amount
from airflow_dq._core.plan import is_among
from airflow_dq._engine import split
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import checking, late_rows, no_records, own_target
from airflow_dq._job.batching import Batching, IncrementalBatching
from airflow_dq._job.holdings import Holder, Holdings, writes_of
from airflow_dq._job.identity import identifying_columns
from airflow_dq._job.increments import reading
from airflow_dq._job.quarantining import Quarantining
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources
from airflow_dq._storage.write.batches import Mode
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.writer import Writer, is_filled_from_json

_CHECK_AGAIN = "Nothing was written. Clear the check task, so that the data is checked again."


def publish(env: SparkEnvironment, job: PublishJob) -> Published:
    require_connectors(env, job.destination.locations)
    refuse_overlaps(env, job.decision.check.inputs, job.destination.locations)
    with ExitStack() as resources:
        return _Publish(env, job, resources).from_source()


def publish_bound(env: SparkEnvironment, bound: BoundSuite, job: PublishJob) -> Published:
    """For a caller that still has the suite which it measured."""
    with ExitStack() as resources:
        return _Publish(env, job, resources).run(bound.data.table, bound.references, bound)


class _Publish:
    """The target is locked once the rows are staged, unless they depend on what it holds."""

    def __init__(self, env: SparkEnvironment, job: PublishJob, resources: ExitStack) -> None:
        self._env, self._job, self._resources = env, job, resources
        self._decision, self._destination, self._check = job.decision, job.destination, job.decision.check
        self._target, self._quarantine = (
            resources.enter_context(Writer(env, write)) if write else None
            for write in writes_of(job.destination, self._check, job.scratch, job.work_dir, job.decision.content)
        )
        self._batching: Batching | None = None

    def from_source(self) -> Published:
        env, check, decision = self._env, self._check, self._decision
        if decision.fingerprints == no_records.FINGERPRINTS:
            return self._without_records()
        if check.increment:
            self._batching = batching = IncrementalBatching(env, self._job, self._lock(), check.increment)
            if batch := batching.loaded_as():
                return Published(decision.rows - decision.rows_dropped, decision.rows_dropped, True, batch=batch)
            source = reading.rows_of(env, check, check.increment, self._holdings)
        else:
            source = sources.read_for_gate(env, check.source)
        return self.run(*self._resources.enter_context(checking.opened(env, check, bool(decision.drops), source)))

    def _without_records(self) -> Published:
        """There are no columns to write. But allow_empty removes rows, for which the target's own columns serve."""
        check, target = self._check, self._target
        if not no_records.is_such(self._env, check.source):
            raise JobError(f"{check.source} changed after the check. {_CHECK_AGAIN}")
        if target is None:
            return Published(0, 0, False, batch=self._destination.batch)
        holder = self._lock().target
        may_remove = self._destination.allow_empty and not check.source.incremental
        own = holder.target.read_without([], holder.loads) if may_remove else None
        if own is None:
            remark = f"The source has no records, so nothing was written to {target.write.location}"
            return Published(0, 0, False, batch=self._destination.batch, remark=remark)
        no_rows = sources.without_marks(own.frame).limit(0)
        if merge := target.write.merge:  # which notes the columns that each suite brings
            brought = holder.loads.state.merged_columns.get(target.write.suite) or merge.key
            no_rows = no_rows.select(*(sql.name(name) for name in no_rows.columns if is_among(name, brought)))
            target.rename(replace(target.write, merge=replace(merge, delete_when=merge.delete_when and "FALSE")))
        self._check = check = replace(check, plan=no_records.without_rules(check.plan))
        self._decision = replace(self._decision, check=check, drops={})
        return self.run(Table(no_rows), {})

    def run(self, source: Table, references: Mapping[str, Table], bound: BoundSuite | None = None) -> Published:
        check, fingerprints = self._check, self._decision.fingerprints
        self._source, self._references = source, references
        if fingerprints and self._decision.rows and checking.columns_digest(source) != fingerprints.columns:
            raise JobError(f"The columns of {check.source} changed after the check. {_CHECK_AGAIN}")
        quarantine = Quarantining(self._quarantine, self._job, source) if self._quarantine else None
        target = self._target
        if target is None:
            return self._quarantine_alone(quarantine, bound or bind(check.plan, source, references))
        from_json_folder = not source.from_text and is_filled_from_json(self._env, check.source)
        target.rename(replace(target.write.reading_like(source), from_json_folder=from_json_folder))
        if check.reads_own_target or check.increment:
            self._name_batch(target, source)
        if check.reads_own_target:
            bound = self._bind_to_target()
        bound = bound or bind(check.plan, source, references)

        kept, dropped = split.kept_and_dropped(bound, self._decision.drops)
        kept = target.stage(kept)
        dropped = quarantine.stage(dropped) if quarantine else dropped
        rows_kept, kept_fingerprint = fingerprint.of(kept, source.frame.columns)
        rows_dropped, dropped_fingerprint, by_rule = _count_dropped(dropped, source, list(self._decision.drops))
        _verify(bound, self._decision, rows_kept, rows_dropped, kept_fingerprint + dropped_fingerprint)

        staged = replace(source, frame=kept.unionByName(dropped.select(*map(sql.name, source.frame.columns))))
        batching = self._batching if self._batching and self._batching.batch else self._name_batch(target, staged)
        result = Published(rows_kept, rows_dropped, True, dropped_by_rule=by_rule, batch=batching.batch)
        left_alone = self._left_alone(result, batching)
        if left_alone:
            batching.skip()
            target.lock().save()
        result = left_alone or self._commit(target, quarantine, batching, result, dropped_fingerprint)
        with suppress(Exception):  # the rows are published all the same
            batching.clean_up()
        return result

    def _lock(self) -> Holdings:
        assert self._target, "only a gate with a target has batches to tell apart"
        quarantine, dataset = self._quarantine, self._check.plan.dataset
        self._holdings = Holdings(
            Holder.locked(self._target), lambda: Holder.locked(quarantine) if quarantine else None, dataset
        )
        return self._holdings

    def _name_batch(self, target: Writer, source: Table) -> Batching:
        self._batching = batching = self._batching or Batching(self._env, self._job, self._lock())
        target.rename(batching.write_for(target.write, source))
        self._holdings.target = Holder.locked(target)
        return batching

    def _commit(
        self,
        target: Writer,
        quarantine: Quarantining | None,
        batching: Batching,
        result: Published,
        dropped_fingerprint: int,
    ) -> Published:
        holder, quarantined_as = self._holdings.target, ""
        writes_target = self._may_write(result, batching)
        if writes_target:
            key, load = identifying_columns(self._check.plan, self._source), holder.load(batching.batch)
            is_unchanged = bool(load and load.rows_kept == result.rows_kept and not batching.has_other_rows)
            target.rename(late_rows.write_for_rerun(holder, self._source, key, is_unchanged))
            self._holdings.target = holder = Holder.locked(target)
            target.prepare(result.rows_kept)
            late_rows.refuse_to_remove(holder, self._source, key)
        if quarantine:
            quarantined_as = self._holdings.id_in_quarantine(batching.batch, self._source, batching.is_new)
            quarantine.prepare(quarantined_as, result.rows_dropped, holder)
        if writes_target:  # first, so that a target which cannot be set up leaves the quarantine as it was
            target.set_up()
        if quarantine:
            quarantine.writer.set_up()
        batching.begin(self._source, result.rows_kept, result.rows_dropped, quarantined_as)
        target.announce()
        if quarantine:
            quarantine.commit(result.rows_dropped, dropped_fingerprint, holder)
        if writes_target:
            target.commit(batching.finish)
        else:
            batching.finish()
            target.finish()
        replaced, increment = target.target.replaced, self._check.increment
        remark = "" if writes_target else _stays("No rows were kept", holder)
        if increment and increment.waiting:
            remark = f"This was a rerun of batch '{batching.batch}'. The next run takes the source's new rows"
        result = replace(result, target_written=writes_target, quarantined_as=quarantined_as, remark=remark)
        return replace(result, rows_replaced=replaced.rows, shrunk=replaced.shrunk)

    def _quarantine_alone(self, quarantine: Quarantining | None, bound: BoundSuite) -> Published:
        decision = self._decision
        result = Published(
            decision.rows - decision.rows_dropped, decision.rows_dropped, False, batch=self._destination.batch
        )
        if not quarantine or not decision.rows:
            return result
        staged = quarantine.stage(split.kept_and_dropped(bound, decision.drops)[1])
        count, content, by_rule = _count_dropped(staged, self._source, list(decision.drops))
        quarantine.writer.require_count(count, decision.rows_dropped)
        batch = quarantine.id_without_target()
        quarantine.prepare(batch, count, None)
        quarantine.writer.set_up()
        quarantine.commit(count, content, None)
        return replace(result, dropped_by_rule=by_rule, quarantined_as=batch)

    def _left_alone(self, result: Published, batching: Batching) -> Published | None:
        """The answer, if nothing is written: the target may have the only copy of rows that the source has lost."""
        holder, increment, is_allowed = self._holdings.target, self._check.increment, self._destination.allow_empty
        if increment and increment.lost and not is_allowed:
            cause = f"The source no longer has {amount(increment.lost, 'row')} of batch '{batching.batch}'"
            return Published(0, 0, False, batch=batching.batch, remark=_stays(cause, holder))
        if self._decision.rows or (is_allowed and not batching.is_new):
            return None
        has_batch = not batching.is_new and bool(self._holdings.rows_of(batching.batch, self._source))
        if not has_batch and not holder.target.has_rows():
            return None  # so that it exists, with its columns
        if has_batch or (holder.write.mode not in (Mode.APPEND, Mode.MERGE) and not increment):
            return replace(result, target_written=False, remark=_stays("The source has no rows", holder))
        return replace(result, rows_replaced=None if holder.write.mode is Mode.APPEND else 0)

    def _may_write(self, result: Published, batching: Batching) -> bool:
        """A batch whose rows are all dropped removes no others, unless that is allowed."""
        holder = self._holdings.target
        if result.rows_kept or not result.rows_dropped or self._destination.allow_empty:
            return True
        removes_others = holder.write.mode is Mode.OVERWRITE or bool(holder.write.partitions)
        if (removes_others or batching.has_other_rows) and holder.holds(batching.batch):
            raise JobError(
                f"Nothing was written: every row is dropped now, but {holder.write.location} still has those that "
                f"batch '{batching.batch}' kept before. Set allow_empty to remove them."
            )
        return not (removes_others and holder.target.has_rows())

    def _bind_to_target(self) -> BoundSuite:
        """The lock keeps the target as the rules see it. Judge the rows again if it has changed since the check."""
        holder, replacing = self._holdings.target, self._source.frame
        follows_rows = holder.write.mode is Mode.OVERWRITE_PARTITIONS and not holder.write.partitions
        while True:
            reference = own_target.as_reference(holder, self._source, replacing)
            bound = bind(self._decision.check.plan, self._source, {**self._references, OWN_TARGET: reference})
            bound = self._judge_again_if_changed(bound)
            if not follows_rows or not self._decision.rows_dropped:
                return bound
            # A partition whose rows are all dropped is not replaced after all, so its keys count.
            replacing = split.kept_and_dropped(bound, self._decision.drops)[0]
            narrower = own_target.as_reference(holder, self._source, replacing)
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


def _stays(cause: str, holder: Holder) -> str:
    return f"{cause}, so {holder.write.location} stays as it was. With allow_empty, rows would be removed"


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
    is_locked = {OWN_TARGET} if decision.check.reads_own_target else set()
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
