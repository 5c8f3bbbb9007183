"""Gives a publish its batch, and notes the load in the target's ledger. The caller holds the target's lock."""

from __future__ import annotations

from dataclasses import asdict, replace

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import PublishJob
from airflow_dq._core.messages import amount
from airflow_dq._core.slices import Increment
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.holdings import Holdings, variants
from airflow_dq._job.identity import Identity, place_of, source_key
from airflow_dq._job.increments.series import LOADED, Series
from airflow_dq._job.later_runs import LaterRuns
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.parts import folder_of_parts
from airflow_dq._storage.write.batches import Mode, Write


class Batching:
    """For a source that is read whole."""

    is_new = False  # whether the batch must not replace any rows

    def __init__(self, env: SparkEnvironment, job: PublishJob, holdings: Holdings) -> None:
        decision = job.decision
        assert decision.fingerprints, "a check takes them whenever a target follows"
        self._env, self._check, self._to, self._holdings = env, decision.check, job.destination, holdings
        self._counted = decision.rows, decision.fingerprints.rows
        self._place, self._content = place_of(env, decision.check.source), decision.content
        self.later_runs = LaterRuns(env, decision, job.destination, holdings.target)
        self.batch = ""

    def write_for(self, write: Write, source: Table) -> Write:
        self._identity = Identity(self._env, self._holdings, self._check, self._to, source, self._counted)
        self.batch = self._identity.batch
        self.later_runs.refuse_their_rows(self.batch)
        self.later_runs.refuse_rows_that_wait(self.batch, self._identity)
        return replace(write, batch=self.batch)

    @property
    def has_other_rows(self) -> bool:
        """Than the batch's last run."""
        load = self._holdings.target.load(self.batch)
        return bool(load and load.content not in ("", self._content))

    def begin(self, source: Table, kept: int, dropped: int, quarantined_as: str) -> None:
        """Just before the commits."""
        target, loads = self._holdings.target, self._holdings.loads
        date = target.write.date
        first_run = {"first_run": asdict(date)} if date and not target.load(self.batch) else {}
        loads.note(
            target.hash(self.batch),
            **first_run,
            is_copy=bool(self.later_runs.first_loader(self.batch)),
            dataset=self._holdings.dataset,
            place=self._place,
            content=self._content,
            run=self._to.run.key if self._to.run else "",
            is_scheduled=bool(self._to.run and self._to.run.is_scheduled),
            mode=self._to.mode,
            columns=source.frame.columns,
            omits_nulls=source.omits_nulls,
            rows_kept=kept,
            rows_dropped=dropped,
            quarantined_as=quarantined_as,
            is_published=False,
            may_be_overwritten=False,
        )
        self._note_source()

    def _note_source(self) -> None:
        loads = self._holdings.loads
        self._identity.note()
        self.later_runs.note_delivery(self.batch)
        if self._to.run:
            noted = {"whole": loads.state.loads}
            loads.put(loads.key("batches", self._holdings.suite, self._holdings.dataset), noted)
            loads.put(source_key(self._env, loads, self._check.source), noted)

    def finish(self) -> None:
        """It is saved together with the end of the target's commit."""
        loads = self._holdings.loads
        target, state = self._holdings.target, loads.state
        overwrite = {"overwrite": state.overwrites - 1, "replays": state.replays} if target.target.region else {}
        loads.note(target.hash(self.batch), is_published=True, overwrites=state.overwrites, **overwrite)
        if target.target.region:
            self.later_runs.note_overwrite(target.target.region, self.batch)

    def skip(self) -> None:
        """In place of `begin` and `finish`, where nothing is written."""

    def clean_up(self) -> None:
        """Once that is saved."""

    def spent_folders(self) -> list[str]:
        """What `clean_up` removes from a ledger that is a folder."""
        return []


class IncrementalBatching(Batching):
    def __init__(self, env: SparkEnvironment, job: PublishJob, holdings: Holdings, increment: Increment) -> None:
        super().__init__(env, job, holdings)
        self._increment, self._series = increment, Series(env, holdings.loads, self._check)
        self._run_key = self._series.run_key(self._to, self._place)
        self._spent: list[str] = []

    def loaded_as(self) -> str | None:
        """The batch, if an earlier try or a run beside this one has loaded these very rows. Raise if it took others."""
        increment, series = self._increment, self._series
        is_same_table = increment.life == self._holdings.loads.state.life
        may_be_stale = not increment.rows or (
            increment.batch and not increment.entry and self._to.mode != "overwrite_partitions"
        )
        if series.is_unchanged_since(increment) or (is_same_table and may_be_stale):
            return None
        for batch in filter(None, [series.batch_of(self._run_key), series.progress.batch]):
            load = self._holdings.target.load(batch)
            if load and load.is_published and (load.place, load.content) == (self._place, self._content):
                return batch
        raise JobError(
            "Nothing was written: another run has loaded rows of this incremental source since the check, or the "
            "target was dropped. Clear the check task, so that it takes what is left."
        )

    def write_for(self, write: Write, source: Table) -> Write:
        self.batch = self._increment.batch or self._unfinished_batch(source) or self._new_batch(write.batch)
        write = replace(write, batch=self.batch)
        if write.mode is not Mode.OVERWRITE_PARTITIONS:
            return write
        # A slice has only the new rows of a partition, so it must replace none that an earlier one has filled.
        mode = Mode.APPEND if self._increment.revisits else write.mode
        return replace(write, mode=mode, partition_by=write.partition_by or list(write.partitions), partitions={})

    def _new_batch(self, wanted: str) -> str:
        self.is_new, target = True, self._holdings.target
        may_lack_records = target.loads.state.inherited_at
        return next(
            batch
            for batch in variants(wanted)
            if not (target.load(batch) or (may_lack_records and target.holds(batch)))
        )

    def _unfinished_batch(self, source: Table) -> str:
        """Some of a killed publish's rows may have arrived. The next load has them all, and takes its place."""
        pending, parts = self._series.progress.pending, self._series.parts
        if not pending or not self._increment.rows:
            return ""
        if pending["part"] != self._increment.part and not self._to.allow_empty:
            missing = parts.read([pending["part"]]).join(parts.read([self._increment.part]), "content", "left_anti")
            if (count := missing.count()) and self._holdings.rows_of(pending["batch"], source):
                raise JobError(
                    f"Nothing was written: the publish of batch '{pending['batch']}' did not finish, and the source "
                    f"no longer has {amount(count, 'row')} of it. Restore them, or set allow_empty to give them up."
                )
        return pending["batch"]

    def _note_source(self) -> None:
        loads = self._holdings.loads
        self._series.begin(self.batch, self._increment)
        key = source_key(self._env, loads, self._check.source)
        if not (noted := loads.get(key) or {}).get("is_incremental"):
            loads.put(key, {**noted, "is_incremental": True})

    def finish(self) -> None:
        super().finish()
        self._finish(self.batch if self._increment.rows or self._increment.batch else "")

    def skip(self) -> None:
        if not self._increment.batch:
            self._finish("")

    def _finish(self, batch: str) -> None:
        at = self._to.run.at.timestamp() if self._to.run else 0
        self._spent = self._series.finish(batch, self._increment, self._run_key, at)

    def clean_up(self) -> None:
        self._series.parts.delete(self._spent)

    def spent_folders(self) -> list[str]:
        return [f"{folder_of_parts(self._holdings.loads.entries, LOADED)}/{name}" for name in self._spent]
