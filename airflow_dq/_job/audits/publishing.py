"""Publishes what the user's job did to a staging: it locks, commits the quarantine, and then the table."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import OWN_TARGET, Merge, Published, PublishJob
from airflow_dq._engine import split
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import checking, settling
from airflow_dq._job.audits import conflicts
from airflow_dq._job.audits.changes import Change, minus, plus, sharing
from airflow_dq._job.audits.checking import Work, content_key, keeps_table, last_append_key
from airflow_dq._job.audits.staging import RUN_AGAIN, gone
from airflow_dq._job.holdings import Holder, Holdings, writes_of
from airflow_dq._job.publishing import with_folder
from airflow_dq._job.quarantining import Quarantining
from airflow_dq._job.settling import CHECK_AGAIN, Settled
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.stagings.base import Kind
from airflow_dq._storage.write import written
from airflow_dq._storage.write.batches import Exchange
from airflow_dq._storage.write.lake import LakeTarget
from airflow_dq._storage.write.merge_memory import MergeMemory, Unordered
from airflow_dq._storage.write.overlaps import refuse_overlaps
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.table_rows import has_any
from airflow_dq._storage.write.writer import Writer


def publish(env: SparkEnvironment, job: PublishJob) -> Published:
    require_connectors(env, job.destination.locations)
    refuse_overlaps(env, [], job.destination.locations)
    with ExitStack() as resources:
        published = _Publishing(env, job, resources).run()
    return with_folder(env, job, published)


class _Publishing:
    def __init__(self, env: SparkEnvironment, job: PublishJob, resources: ExitStack) -> None:
        check = job.decision.check
        assert check.audit and check.audited, "the check has found the job's work"
        self._env, self._job, self._decision, self._check = env, job, job.decision, check
        self._audit, self._audited = check.audit, check.audited
        to_target, to_quarantine = writes_of(job.destination, check, job.scratch, job.work_dir)
        assert to_target, "the table is its target"
        self._target = resources.enter_context(Writer(env, replace(to_target, batch=check.audited.batch)))
        self._quarantine = quarantine = to_quarantine and resources.enter_context(Writer(env, to_quarantine))
        self._holdings = Holdings(
            Holder.locked(self._target), lambda: Holder.locked(quarantine) if quarantine else None, check.plan.dataset
        )
        self._cached = resources.enter_context(ExitStack())
        self._work = Work(env, check, self._holdings, self._cached)

    def run(self) -> Published:
        result = self._as_before() or self._publish()
        self._cached.close()  # while the staging is there: Spark Connect resolves a frame again to release it
        record = self._work.record
        if record and (self._audited.id.startswith(f"{record.id}@") or self._work.staging.head() == record.start):
            with suppress(Exception):  # it is published all the same, and the staging expires
                self._work.staging.drop()
                del self._holdings.loads.state.stagings[self._audit.staging]
                self._target.lock().save()
        return result

    def _result(self, batch: str, target_written: bool = True, **more: Any) -> Published:
        rows, dropped = self._decision.rows, self._decision.rows_dropped
        return Published(rows - dropped, dropped, target_written, batch=batch, **more)

    def _as_before(self) -> Published | None:
        """The answer, if an earlier try has published this very work."""
        holder, audited = self._holdings.target, self._audited
        load = holder.load(audited.batch)
        has_landed = any(one.content == audited.id for one in written.own(holder.loads, holder.write))
        if not load or not (has_landed or load.audited == audited.id):
            return None
        if load.rows_dropped != self._decision.rows_dropped and (audited.head or not self._audit.judges_table):
            raise SuiteError(f"The job's work was published before, and other rows were dropped then. {RUN_AGAIN}")
        self._finish()
        self._target.finish()
        return self._result(audited.batch)

    def _publish(self) -> Published:
        audited, work = self._audited, self._work
        record, load = work.record, self._holdings.target.load(audited.batch)
        if not record:
            raise gone(self._check.source)
        if f"{record.id}@{work.staging.head()}" != audited.id or (load.audited if load else "") != audited.earlier:
            raise SuiteError(f"The staging of {self._check.source} changed after the check. {CHECK_AGAIN}")
        change = work.change(audited)
        if audited.is_empty and not self._decision.rows_dropped:
            remark = f"The job changed no rows, so {self._check.source} stays as it was"
            return self._result(audited.batch, target_written=False, remark=remark)
        batch = self._batch_with_same_rows(change)
        if batch and (batch == audited.batch or not self._job.destination.batch):
            return self._result(batch, remark="An earlier run has appended these very rows")
        newest = work.newest()
        source, references = self._cached.enter_context(work.opened(audited, change))
        if newest != record.base:
            self._refuse_conflict(change, record.base, newest)
        if newest != audited.seen and self._check.reads_own_target:
            self._judge_again(bind(self._check.plan, source, references))
        settled = None
        if self._decision.rows_dropped:
            self._target.delete_leftovers()
            self._target.staging.give_permit()
            bound = bind(self._check.plan, source, references)
            settled = settling.settle(self._env, bound, self._decision, self._target.staging, [])
        return self._commit(change, source, settled, newest)

    def _batch_with_same_rows(self, change: Change) -> str | None:
        """A job that only appends has run again, as after a manual trigger."""
        holder = self._holdings.target
        found = holder.loads.get(content_key(holder.loads, self._check, self._decision.content))
        load = holder.load(found["batch"]) if found and change.removed is None else None
        if not (found and load and load.is_published and load.content == self._decision.content):
            return None
        if load.rows_dropped != self._decision.rows_dropped:
            if found["batch"] != self._audited.batch and not self._job.destination.batch:
                raise SuiteError(
                    f"Nothing was written: batch '{found['batch']}' has appended these very rows, and other ones were "
                    "dropped then. Clear that run's job in place of this one."
                )
            return None
        rows = change.published_rows(found["batch"])
        return found["batch"] if rows is None or not load.rows_kept or has_any(rows) else None

    def _refuse_conflict(self, change: Change, base: str, newest: str) -> None:
        target = self._target.target
        assert isinstance(target, LakeTarget), "only those have stagings"
        theirs = self._work.staging.changes_of_table(base, newest)
        what = conflicts.between(change, theirs, target.partitioning_of_rows())
        if not what and self._audit.judges_table and has_any(plus(theirs.removed, theirs.added)):
            what = "the table, all of which was judged,"
        if what:
            raise SuiteError(
                f"Nothing was written to {self._check.source}: another writer has changed {what} since the job "
                f"began. {RUN_AGAIN}"
            )

    def _judge_again(self, bound: BoundSuite) -> None:
        measured = checking.measure(bound)[0].rules
        if any(measured[name].violations != count for name, count in self._audited.against_target.items()):
            raise SuiteError(f"The reference {OWN_TARGET} changed after the check, and with it a count. {CHECK_AGAIN}")

    def _commit(self, change: Change, source: Table, settled: Settled | None, newest: str) -> Published:
        target, holdings, audited = self._target, self._holdings, self._audited
        kept, gone, dropped = self._split(change, source, settled)
        record = self._work.record
        assert record, "the staging is there"
        is_as_staged = self._work.staging.branch and not settled and change.repeated is None
        staged_commits, kind = [record.start, audited.head] if is_as_staged else [], change.difference.kind
        if keeps_table(self._audit, change, self._decision.rows, self._decision.rows_dropped):
            gone, kind = None, Kind.APPEND
        exchange = Exchange(
            audited.id, gone, kind is Kind.APPEND, kind is Kind.OVERWRITE, newest, record.base, staged_commits
        )
        target.rename(replace(target.write, key=change.key, exchange=exchange))
        holdings.target = holder = Holder.locked(target)
        count = self._decision.rows - self._decision.rows_dropped
        target.adopt(kept, [])
        target.prepare(kept.count() if self._audit.judges_table else count)
        quarantine, quarantined_as, counted = None, "", None
        if self._quarantine:
            # A replay of a dropped update must replace the old row.
            merge = Merge(change.key) if change.key and kind is Kind.ROWS else None
            job = replace(self._job, destination=replace(self._job.destination, merge=merge))
            quarantine = Quarantining(self._quarantine, job, source)
            quarantined_as = holdings.id_in_quarantine(audited.batch, source)
            staged = quarantine.stage(self._for_quarantine(change, dropped), quarantined_as)
            counted = settling.counted(staged, source.frame.columns, list(self._decision.drops))
            quarantine.prepare(quarantined_as, counted.count, holder)
            quarantine.writer.set_up()
        target.set_up()
        self._begin(source, quarantined_as, change)
        if quarantine and gone is not None and change.key and kind is Kind.ROWS:
            self._remember_deletes(matching.split(Table(gone), kept, change.key)[1], change.key)
        target.announce()
        if quarantine and counted:
            quarantine.commit(counted.count, counted.fingerprint, holder)
        target.commit(self._finish)
        self._explain(newest)
        by_rule = settled.dropped.by_rule if settled else {}
        replaced = audited.rows_removed or None
        told = {"dropped_by_rule": by_rule, "quarantined_as": quarantined_as, "rows_replaced": replaced}
        return self._result(audited.batch, target_written=bool(count) or gone is not None, **told)

    def _split(
        self, change: Change, source: Table, settled: Settled | None
    ) -> tuple[DataFrame, DataFrame | None, DataFrame]:
        """The rows that the table gets, those that it loses, and the dropped ones with their rules."""
        if not settled:
            no_rules = f"CAST(NULL AS ARRAY<STRING>) AS {split.RULES}"
            return change.new, change.gone, source.frame.limit(0).selectExpr("*", no_rules)
        kept, gone, dropped = settled.kept_rows(self._env), change.gone, settled.dropped_rows(self._env)
        bad = dropped.drop(split.RULES)
        if self._audit.judges_table:  # then some may be rows that the job did not touch
            kept, gone = minus(change.new, bad), plus(gone, minus(bad, change.new))
        return kept, None if gone is None else minus(gone, change.old_rows_of(bad, kept)), dropped

    def _for_quarantine(self, change: Change, dropped: DataFrame) -> DataFrame:
        """A job that brings a bad row each day has it quarantined once. A rerun forgets none that only it had."""
        is_append = change.difference.kind is Kind.APPEND and not self._audit.judges_table
        earlier = change.quarantined_rows(self._audited.batch)
        if earlier is not None:
            earlier = plus(dropped.limit(0), earlier).select(*map(sql.name, dropped.columns))
        if self._decision.rows_dropped and not is_append:
            of_others = [minus(rows, earlier) for rows in self._holdings.all_in_quarantine()]
            own = sharing(dropped, change.new, [])
            known = minus(own, matching.without(Table(own), [rows.drop(split.RULES) for rows in of_others]))
            dropped = minus(dropped, known)
        if earlier is None or (is_append and change.repeated is not None):
            return dropped
        return dropped.union(matching.split(Table(earlier), change.new, change.key)[1])

    def _begin(self, source: Table, quarantined_as: str, change: Change) -> None:
        holder, decision, run = self._holdings.target, self._decision, self._job.destination.run
        loads = holder.loads
        loads.note(
            holder.write.batch_hash,
            dataset=self._holdings.dataset,
            content=decision.content,
            run=run.key if run else "",
            is_scheduled=bool(run and run.is_scheduled),
            mode=self._job.destination.mode,
            columns=source.frame.columns,
            rows_kept=decision.rows - decision.rows_dropped,
            rows_dropped=decision.rows_dropped,
            quarantined_as=quarantined_as,
            is_published=False,
        )
        if change.removed is None:
            for key in (content_key(loads, self._check, decision.content), last_append_key(loads, self._check)):
                loads.put(key, {"batch": self._audited.batch})

    def _remember_deletes(self, deleted: DataFrame, key: list[str]) -> None:
        """So that the replay of an earlier, dropped update does not bring its row back."""
        holder = self._holdings.target
        if (load := holder.load(self._audited.batch)) and has_any(deleted):
            memory = MergeMemory(self._env, holder.loads, Unordered(deleted, key))
            memory.stage_deletes(deleted, holder.write.batch_hash, load.number, replaces_earlier=False)
            memory.remember()

    def _explain(self, before: str) -> None:
        """So that another run, whose job writes nothing, does not take this commit for its job's."""
        stagings = self._holdings.loads.state.stagings
        for name, record in stagings.items():
            if name != self._audit.staging and before == (record["explained"] or record["base"]):
                record["explained"] = self._work.newest()

    def _finish(self) -> None:
        holder = self._holdings.target
        facts = {"is_published": True, "audited": self._audited.id, "overwrites": holder.loads.state.overwrites}
        holder.loads.note(holder.write.batch_hash, **facts)
