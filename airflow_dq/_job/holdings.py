"""What a gate's target and quarantine hold of its batches, and under which ids."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import CheckJob, Destination
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger import removals
from airflow_dq._storage.ledger.loads import Dropped, Load, Loads, RunDate
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.read import quarantines
from airflow_dq._storage.write import writer
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import Mode, Write, short_hash
from airflow_dq._storage.write.targets import open_target


@dataclass(frozen=True)
class Holder:
    """A target or a quarantine, with its records."""

    target: Target
    write: Write
    loads: Loads

    @classmethod
    def unlocked(cls, env: SparkEnvironment, write: Write) -> Holder:
        target = open_target(env, write)
        return cls(target, write, writer.loads_of(env, write, target))

    @classmethod
    def locked(cls, by: writer.Writer) -> Holder:
        loads = by.lock().loads
        return cls(by.target, by.write, loads)

    def writing(self, env: SparkEnvironment, write: Write) -> Holder:
        return Holder(open_target(env, write), write, self.loads)

    def hash(self, batch: str) -> str:
        return short_hash(self.write.suite, batch)

    def load(self, batch: str) -> Load | None:
        return self.loads.load(self.hash(batch))

    def dropped(self, batch: str) -> Dropped | None:
        return self.loads.dropped([self.hash(batch)])[0]

    def removed(self, batch: str) -> int:
        """How many of its quarantined rows were purged, or have expired."""
        return removals.counts(self.loads, [(self.write.suite, batch)])[0]

    def holds(self, batch: str) -> bool:
        return self.rows_of(batch) is not None

    def rows_of(self, batch: str, replay: str = "") -> DataFrame | None:
        rows = self.target.rows_of(replace(self.write, batch=batch, replay=replay), self.loads)
        if rows is None or not rows.selectExpr("1").head():
            return None
        return quarantines.restored(rows) if self.write.is_quarantine else rows


class Holdings:
    """`quarantine` is opened only when it is needed, because that may take its lock."""

    def __init__(self, target: Holder, quarantine: Callable[[], Holder | None], dataset: str) -> None:
        self.target, self._open_quarantine, self.dataset = target, quarantine, dataset
        self.loads, self.suite = target.loads, target.write.suite

    @classmethod
    def for_check(cls, env: SparkEnvironment, job: CheckJob) -> Holdings:
        """A check takes no lock. The publish finds out whether the target has changed since."""
        assert job.destination, "the check knows where its rows will go"
        to_target, to_quarantine = writes_of(job.destination, job, scratch="", work_dir=job.work_dir)
        assert to_target, "it has a target"
        return cls(
            Holder.unlocked(env, to_target),
            lambda: Holder.unlocked(env, to_quarantine) if to_quarantine else None,
            job.plan.dataset,
        )

    @cached_property
    def quarantine(self) -> Holder | None:
        return self._open_quarantine()

    def owns(self, dropped: Dropped) -> bool:
        return dropped.dataset == self.dataset and bool(set(dropped.target) & set(self.loads.names))

    def id_in_quarantine(self, batch: str, source: Table, is_new: bool = False) -> str:
        """The batch's own id, unless another gate has that. A batch that `is_new` replaces no rows at all."""
        quarantine, load = self.quarantine, self.target.load(batch)
        assert quarantine, "the caller has one"
        noted = [load.quarantined_as] if load and load.quarantined_as else []
        for candidate in itertools.chain(noted, variants(batch, self.loads.entries.address, self.dataset)):
            if dropped := quarantine.dropped(candidate):
                is_renamed = candidate in noted and self.owns(replace(dropped, dataset=self.dataset))
                if dropped.batch == batch and (is_renamed or (self.owns(dropped) and not is_new)):
                    return candidate
            elif load or not (is_new or quarantine.load(candidate)) or self._may_replace(candidate, source, is_new):
                return candidate
        raise AssertionError("there is no end to the variants")

    def _may_replace(self, batch: str, source: Table, is_new: bool) -> bool:
        """Release 0.1 did not note whose rows a quarantine has. If the source has them all, none is lost."""
        rows = self.quarantine.rows_of(batch) if self.quarantine else None
        return rows is None or not (is_new or matching.without(replace(source, frame=rows), [source.frame]).head())

    def rows_of(self, batch: str, source: Table) -> list[DataFrame]:
        found = [self.target.rows_of(batch)]
        if self.quarantine:
            found.append(self.quarantine.rows_of(self.id_in_quarantine(batch, source)))
        return [rows for rows in found if rows is not None]

    def removed(self, load: Load) -> int:
        return self.quarantine.removed(load.quarantined_as) if self.quarantine else 0

    def all_in_target(self) -> list[DataFrame]:
        table = self.target.target.read_without([], self.loads)
        return [table.frame] if table else []

    def all_in_quarantine(self) -> list[DataFrame]:
        """The suite's rows that were meant for this target, or whose target is not known."""
        quarantine = self.quarantine
        table = quarantine and quarantine.target.read_without([], quarantine.loads)
        if not quarantine or not table or "_dq_batch" not in table.frame.columns:
            return []
        rows = table.frame.where(f"_dq_suite = {sql.text(self.suite)}")
        layouts = quarantines.layouts(rows)
        groups: dict[object, list[str]] = {}
        for batch, dropped in zip(layouts, quarantine.loads.dropped(map(quarantine.hash, layouts))):
            if dropped is None or self.owns(replace(dropped, dataset=self.dataset)):
                groups.setdefault(layouts[batch], []).append(batch)
        return [quarantines.restored(rows.where(quarantines.of_batches(batches))) for batches in groups.values()]


def variants(batch: str, *whose: str) -> Iterator[str]:
    """The id, and then others to use while that is taken."""
    yield batch
    for number in itertools.count():
        yield f"{batch}@{short_hash(*whose, str(number))[:8]}"


def writes_of(
    destination: Destination, job: CheckJob, scratch: str, work_dir: str, content: str = ""
) -> tuple[Write | None, Write | None]:
    """To the target and to the quarantine. Until the lock is taken, their batch is only a guess."""
    run, plan = destination.run, job.plan
    batch = work = destination.batch or (run.batch if run else "none")
    if not destination.batch and not (run and run.is_task):  # so two commands with other rows are no tries of one
        work = f"{content} from {job.source}"
    if plan.dataset not in ("", plan.suite):
        work = f"{work} of {plan.dataset}"
    shared: dict[str, Any] = {"suite": plan.suite, "batch": batch, "scratch": scratch, "work_dir": work_dir or scratch}
    to_target = to_quarantine = None
    if destination.target:
        to_target = Write(destination.target, Mode(destination.mode), **shared, work=work, started=destination.started)
        how = {name: getattr(destination, name) for name in ("partition_by", "partitions", "merge", "mark_rows")}
        to_target = replace(to_target, **how, date=_date_of(destination, job))
    if destination.quarantine:
        # The source's declared types do not apply here: a row is often dropped because a value does not fit them.
        work = f"{work} for {destination.target}" if destination.target else work
        to_quarantine = Write(
            destination.quarantine, Mode.APPEND, **shared, work=work, started=destination.started, is_quarantine=True
        )
    return to_target, to_quarantine


def _date_of(destination: Destination, job: CheckJob) -> RunDate | None:
    """An incremental gate has its own order, in which each run takes what is left."""
    run, source = destination.run, job.source
    if not (run and run.is_task) or source.incremental or job.audit:
        return None
    # A halted day's file is put back where later ones have been, so it is not the newest although it is read last.
    is_put_back = run.is_left_behind and source.kind == "path"
    reading = key_of(source.address, source.where, sorted(source.options.items()), is_put_back and run.key)
    times = run.at.timestamp(), (run.due or run.at).timestamp()
    return RunDate(destination.gate, *times, reading, run.is_scheduled or run.is_left_behind)
