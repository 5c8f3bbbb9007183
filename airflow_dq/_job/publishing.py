"""The publish job: it locks, and commits the rows that the check has staged, the quarantine first."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache

from airflow_dq._core import policy, sql
from airflow_dq._core.errors import JobError, SourceMissing
from airflow_dq._core.jobs import OWN_TARGET, Published, PublishJob
from airflow_dq._core.messages import amount
from airflow_dq._core.plan import is_among
from airflow_dq._engine import split
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import branching, checking, late_rows, no_records, own_target, rehearsal, repairing, settling
from airflow_dq._job.batching import Batching, IncrementalBatching
from airflow_dq._job.holdings import Holder, Holdings, writes_of
from airflow_dq._job.identity import Identity, identifying_columns
from airflow_dq._job.increments import reading
from airflow_dq._job.quarantining import Quarantining
from airflow_dq._job.repaired_keys import refuse_second_spelling
from airflow_dq._job.settling import CHECK_AGAIN, Changed, Settled
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.read import catalog_entries, sources
from airflow_dq._storage.write import partitions, staging
from airflow_dq._storage.write.batches import Branch, Mode, short_hash
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.writer import Writer, is_filled_from_json


def publish(env: SparkEnvironment, job: PublishJob) -> Published:
    if published := rehearsal.perform(job):
        return published
    require_connectors(env, job.destination.locations)
    refuse_overlaps(env, job.decision.check.inputs, job.destination.locations)
    with ExitStack() as resources:
        publishing = Publishing(env, job, resources)
        published = publishing.cleaned_up(publishing.from_check())
    return with_folder(env, job, published)


def with_folder(env: SparkEnvironment, job: PublishJob, published: Published) -> Published:
    with suppress(Exception):  # only lineage needs it
        return replace(published, table_folder=catalog_entries.folder_of(env, job.destination.locations[0]))
    return published


def try_out(env: SparkEnvironment, job: PublishJob) -> None:
    """Raise what a publish would refuse, and commit nothing. Its references may not be published yet."""
    require_connectors(env, job.destination.locations)
    with ExitStack() as resources, suppress(Changed, SourceMissing):
        publishing = Publishing(env, job, resources)
        publishing.commits = False
        publishing.from_check()


def publish_bound(env: SparkEnvironment, bound: BoundSuite, job: PublishJob) -> Published:
    """For a caller that holds the rows, and still has the suite which it measured."""
    with ExitStack() as resources:
        publishing = Publishing(env, job, resources)
        return publishing.cleaned_up(publishing.run(bound.data.given, lambda: bound.references, bound))


class Publishing:
    """One publish. `held` are the target's and the quarantine's locks in a rehearsal."""

    def __init__(self, env: SparkEnvironment, job: PublishJob, resources: ExitStack, held: Sequence[Lock] = ()) -> None:
        self._env, self._job, self._resources = env, job, resources
        self._decision, self._destination, self._check = job.decision, job.destination, job.decision.check
        writes = writes_of(job.destination, self._check, job.scratch, job.work_dir, job.decision.content)
        locks = iter(held)
        self._target, self._quarantine = (
            resources.enter_context(Writer(env, write, next(locks, None), job.decision.staging)) if write else None
            for write in writes
        )
        self.writers = [writer for writer in (self._target, self._quarantine) if writer]
        self.batching: Batching | None = None
        self.commits = True
        self._branch: Branch | None = None

    def from_check(self) -> Published:
        env, check, decision = self._env, self._check, self._decision
        if decision.fingerprints == no_records.FINGERPRINTS:
            return self._without_records()
        if check.increment:
            self.batching = batching = IncrementalBatching(env, self._job, self._lock(), check.increment)
            if batch := batching.loaded_as():
                return self._as_before(batch)
        elif decision.staging and staging.is_being_committed(env.store(decision.staging), decision.staging):
            self._lock()  # which finishes that commit, and so takes the files away
            if batch := self._published_as():
                return self._as_before(batch)
        if settled := settling.stored(env, decision.staging):
            source, self._branch = settled.table(env), settled.branch
            return self.run(source, cache(lambda: self._opened(source, is_staged=True)[1]), settled=settled)
        try:
            return self._from_source()
        except (Changed, SourceMissing):
            if decision.staging and (batch := self._published_as()):
                return self._as_before(batch)
            raise

    def _from_source(self) -> Published:
        """The check staged nothing, or its rows are gone, as when a publish that succeeded is cleared."""
        env, check, decision = self._env, self._check, self._decision
        if check.increment:
            whole = reading.rows_of(env, check, check.increment, self._holdings)
        else:
            whole = sources.read_for_gate(env, check.source)
        if decision.fingerprints and decision.rows and checking.columns_digest(whole) != decision.fingerprints.columns:
            raise Changed(f"The columns of {check.source}")
        source, references = self._opened(whole, is_staged=False)
        return self.run(source, lambda: references)

    def _opened(self, source: Table, is_staged: bool) -> tuple[Table, Mapping[str, Table]]:
        opened = checking.opened(self._env, self._check, bool(self._decision.drops), source, is_staged=is_staged)
        return self._resources.enter_context(opened)

    def _published_as(self) -> str | None:
        """The batch, if an earlier try has published these rows, and the target still has them."""
        decision, holdings = self._decision, self._lock()
        assert decision.fingerprints, "a check takes them whenever a target follows"
        content, nothing = (decision.rows, decision.fingerprints.rows), Table(self._env.spark.range(0))
        batch = Identity(self._env, holdings, self._check, self._destination, nothing, content).published_as()
        load = holdings.target.load(batch) if batch else None
        if not (batch and load) or load.rows_dropped != decision.rows_dropped:
            return None
        return batch if not load.rows_kept or holdings.target.holds(batch) else None

    def _as_before(self, batch: str) -> Published:
        decision = self._decision
        return Published(decision.rows - decision.rows_dropped, decision.rows_dropped, True, batch=batch)

    def cleaned_up(self, result: Published) -> Published:
        with suppress(Exception):  # the rows are published all the same
            if self.batching:
                self.batching.clean_up()
            if self._branch:
                branching.drop(self._env, replace(self.writers[0].write, branch=self._branch))
            if self._decision.staging and self._is_last_publisher():
                staging.release(self._env.store(self._decision.staging), self._decision.staging)
        return result

    def _is_last_publisher(self) -> bool:
        """Each of several leaves a note beside the staged rows."""
        if self._check.publishers == 1:
            return True
        notes, write = f"{self._decision.staging}/published", self.writers[0].write
        store = self._env.store(notes)
        store.write(f"{notes}/{short_hash(str(write.location), write.work)}", b"")
        return len(store.names(notes)) >= self._check.publishers

    def _without_records(self) -> Published:
        """There are no columns to write. But allow_empty removes rows, for which the target's own columns serve."""
        check, target = self._check, self._target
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
        return self.run(Table(no_rows), dict)

    def run(
        self,
        source: Table,
        references: Callable[[], Mapping[str, Table]],
        bound: BoundSuite | None = None,
        settled: Settled | None = None,
    ) -> Published:
        """Only rows that must be split anew need their `references`."""
        env, check, target, checked = self._env, self._check, self._target, self._decision
        self._source, self._references = source, references
        quarantine = Quarantining(self._quarantine, self._job, source) if self._quarantine else None
        if target is None:
            return self._quarantine_alone(quarantine, bound or bind(check.plan, source, references()))
        from_json_folder = not source.from_text and is_filled_from_json(env, check.source)
        self._repaired = bound.data.table if bound else repairing.applied(check.plan.repairs, source)
        target.rename(replace(target.write.reading_like(self._repaired), from_json_folder=from_json_folder))
        if check.reads_own_target or check.increment:
            self._name_batch(target, source)
        if check.reads_own_target:
            bound = self._bind_to_target()
        if settled is None or self._decision is not checked or settled.drops != checked.drops:
            settled = self._settle(target, bound or bind(check.plan, source, references()))
            source = settled.table(env)
            self._repaired = repairing.applied(check.plan.repairs, source)
        self._hand_over(target, settled)

        dropped = settled.dropped
        batching = self.batching if self.batching and self.batching.batch else self._name_batch(target, source)
        if not settled.is_whole(env):  # from here on, the lock keeps it so
            raise staging.removed(settled.folder)
        self._source = source
        result = Published(checked.rows - dropped.count, dropped.count, True, dropped_by_rule=dropped.by_rule)
        result = replace(result, batch=batching.batch)
        if left_alone := self._left_alone(result, batching):
            if self.commits:
                batching.skip()
                target.lock().save()
            return left_alone
        return self._commit(target, quarantine, batching, result, settled)

    def _settle(self, target: Writer, bound: BoundSuite) -> Settled:
        """The references must split the rows as they did in the check. The lock keeps the target as it was judged."""
        decision = self._decision
        assert decision.fingerprints, "a check takes them whenever a target follows"
        is_locked = {OWN_TARGET} if decision.check.reads_own_target else set()
        unlocked = {rule.name for rule in bound.plan.rules if not is_locked & set(rule.references)}
        for name, found in checking.reference_fingerprints(bound, unlocked & set(decision.drops)).items():
            if found != decision.fingerprints.references[name]:
                raise Changed(f"The reference of rule '{name}'")
        columns = partitions.resolve(target.target.layout, bound.data.table.frame.schema)
        target.delete_leftovers()
        target.staging.give_permit()
        return settling.settle(self._env, bound, decision, target.staging, columns)

    def _kept(self, settled: Settled) -> tuple[int, int]:
        """The number of kept rows, and their fingerprint."""
        decision = self._decision
        assert decision.fingerprints, "a check takes them whenever a target follows"
        content = decision.fingerprints.rows - settled.dropped.fingerprint
        return decision.rows - settled.dropped.count, settled.repaired.fingerprint if settled.repaired else content

    def _hand_over(self, target: Writer, settled: Settled) -> None:
        kept, expected = settled.kept_rows(self._env), self._kept(settled)
        if target.adopt(kept, settled.kept if expected[0] else []):
            return
        if fingerprint.of(target.stage(kept)) != expected:
            raise JobError(
                f"Nothing was written: the rows changed as they were copied to {target.staging.path}. The driver and "
                "every executor must see the same files there."
            )

    def _lock(self) -> Holdings:
        assert self._target, "only a gate with a target has batches to tell apart"
        quarantine, dataset = self._quarantine, self._check.plan.dataset
        self._holdings = Holdings(
            Holder.locked(self._target), lambda: Holder.locked(quarantine) if quarantine else None, dataset
        )
        return self._holdings

    def _name_batch(self, target: Writer, source: Table) -> Batching:
        self.batching = batching = self.batching or Batching(self._env, self._job, self._lock())
        target.rename(batching.write_for(target.write, source))
        self._holdings.target = Holder.locked(target)
        return batching

    def _commit(
        self,
        target: Writer,
        quarantine: Quarantining | None,
        batching: Batching,
        result: Published,
        settled: Settled,
    ) -> Published:
        holder, plan, quarantined_as = self._holdings.target, self._check.plan, ""
        if plan.repairs and holder.loads.has_loads_of(plan.suite, plan.dataset):
            repairing.note_earlier_loads(holder)
        writes_target = self._may_write(result, batching)
        if writes_target:
            key, load = identifying_columns(plan, self._source), holder.load(batching.batch)
            if self._destination.merge or self._check.reads_own_target:
                refuse_second_spelling(holder, [holder.write], self._source, plan.repairs, key)
            is_unchanged = bool(load and load.rows_kept == result.rows_kept and not batching.has_other_rows)
            write = late_rows.write_for_rerun(holder, self._repaired, key, is_unchanged)
            target.rename(replace(write, key=key, branch=settled.branch))
            self._holdings.target = holder = Holder.locked(target)
            target.prepare(result.rows_kept, self._kept(settled)[1])
            if later_run := batching.later_runs.overwriter(target.target.region):
                return self._overtaken(batching.batch, later_run)
            late_rows.refuse_to_remove(holder, self._repaired, key)
            batching.later_runs.refuse_to_revert(holder, self._repaired)
        if quarantine:
            quarantined_as = self._holdings.id_in_quarantine(batching.batch, self._source, batching.is_new)
            quarantine.stage(settled.dropped_rows(self._env), quarantined_as)
            quarantine.prepare(quarantined_as, result.rows_dropped, holder)
        if not self.commits:
            return result
        if writes_target:  # first, so that a target which cannot be set up leaves the quarantine as it was
            target.set_up()
        if quarantine:
            quarantine.writer.set_up()
        batching.begin(self._source, result.rows_kept, result.rows_dropped, quarantined_as)
        repairing.note(holder, plan.repairs)
        target.announce()
        if quarantine:
            quarantine.commit(result.rows_dropped, settled.dropped.fingerprint, holder)
        if writes_target:
            target.commit(batching.finish)
        else:
            batching.finish()
            target.finish()
        replaced, increment = target.target.replaced, self._check.increment
        remark = "" if writes_target else _stays("No rows were kept", holder)
        if holder.write.mode is Mode.APPEND and (first := batching.later_runs.first_loader(batching.batch)):
            remark = f"These are the very rows that {first} has loaded. With another batch_id, they are added again"
        if target.target.has_these_rows:
            remark = "An earlier run has written these very rows, so whatever has changed them since stays"
        if increment and increment.waiting:
            remark = f"This was a rerun of batch '{batching.batch}'. The next run takes the source's new rows"
        result = replace(result, target_written=writes_target, quarantined_as=quarantined_as, remark=remark)
        return replace(result, rows_replaced=replaced.rows, shrunk=replaced.shrunk)

    def _overtaken(self, batch: str, later_run: str) -> Published:
        """The target stays as if the runs had come in order."""
        cause = f"Nothing was written: {later_run} has overwritten these rows of {self._destination.target}"
        if self._check.is_one_of_several and self._destination.mode != "overwrite":
            raise JobError(f"{cause}, and the other tables were judged as if this run replaced them. Clear that run.")
        remark = f"{cause} with newer ones. To go back, publish this run's source with airflow-dq check"
        return Published(0, 0, False, batch=batch, remark=remark)

    def _quarantine_alone(self, quarantine: Quarantining | None, bound: BoundSuite) -> Published:
        decision = self._decision
        result = Published(
            decision.rows - decision.rows_dropped, decision.rows_dropped, False, batch=self._destination.batch
        )
        if not quarantine or not decision.rows:
            return result
        staged = quarantine.stage(split.kept_and_dropped(bound, decision.drops)[1])
        dropped = settling.counted(staged, self._source.frame.columns, list(decision.drops))
        count, content, by_rule = dropped.count, dropped.fingerprint, dropped.by_rule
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
        holder, replacing = self._holdings.target, self._repaired.frame
        follows_rows = holder.write.mode is Mode.OVERWRITE_PARTITIONS and not holder.write.partitions
        while True:
            reference = own_target.as_reference(holder, self._repaired, replacing)
            bound = bind(self._decision.check.plan, self._source, {**self._references(), OWN_TARGET: reference})
            bound = self._judge_again_if_changed(bound)
            if not follows_rows or not self._decision.rows_dropped:
                return bound
            # A partition whose rows are all dropped is not replaced after all, so its keys count.
            replacing = split.kept_and_dropped(bound, self._decision.drops)[0]
            narrower = own_target.as_reference(holder, self._repaired, replacing)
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
        names = {rule.name for rule in plan.rules_with(OWN_TARGET)}
        found = checking.reference_fingerprints(bound, names)
        if all(checked.get(name) == value for name, value in found.items()):
            return bound
        measured, bound = checking.measure(bound)
        drops_more = measured.rows_dropped > decision.rows_dropped
        if policy.decide(plan, measured).verdict == "halt" or (drops_more and plan.halts_on_incident):
            raise JobError(
                f"Another batch changed {self._destination.target} after the check, and against it this batch may "
                f"halt. {CHECK_AGAIN}"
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
