"""After a publish, removes the gate's own rows that have been in the quarantine for longer than it keeps them."""

from __future__ import annotations

import math
import re
import time
from dataclasses import replace

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.jobs import Published, PublishJob, Removed
from airflow_dq._engine import backends
from airflow_dq._job import removing
from airflow_dq._job.holdings import writes_of
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger import places
from airflow_dq._storage.ledger.loads import Dropped, Loads
from airflow_dq._storage.ledger.lock import read_state
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.read import quarantines
from airflow_dq._storage.write import writer
from airflow_dq._storage.write.batches import Write, short_hash
from airflow_dq._storage.write.removal import GOES
from airflow_dq._storage.write.writer import Writer

_AT = "unix_micros(CAST(_dq_at AS TIMESTAMP))"
_DATE = re.compile(r"20\d\d[-_./]?[01]\d[-_./]?[0-3]\d(T[\d:.+]+)?")


def after(env: SparkEnvironment, job: PublishJob, published: Published) -> Published:
    """The answer with what has expired, unless it has that from its rehearsal."""
    if not job.destination.quarantine_retention or published.expired:
        return published
    expiry = Expiry(job, published)
    if not expiry.may_be_due(_records(env, expiry.write)):
        return replace(published, expired=Removed())
    target = _records(env, expiry.to_target) if expiry.to_target else None
    with writer.locked(env, expiry.write) as lock, Writer(env, expiry.write, lock) as quarantine:
        return replace(published, expired=expiry.carry_out(quarantine, target))


def _records(env: SparkEnvironment, write: Write) -> Loads:
    entries = places.entries_of(env, write.location, write.work_dir)
    return Loads(entries, read_state(entries))


class Expiry:
    def __init__(self, job: PublishJob, published: Published) -> None:
        to, check = job.destination, job.decision.check
        self.to_target, to_quarantine = writes_of(to, check, job.scratch, job.work_dir)
        assert to_quarantine and to.quarantine_retention, "a retention needs a quarantine"
        self.write = replace(to_quarantine, batch="", work="expiry", purpose="the removal of expired rows")
        self._dataset, self._gate, self._fresh = check.plan.dataset, to.gate, published.quarantined_as
        self._now, self._retention = int(time.time() * 1e6), to.quarantine_retention
        self._cutoff = self._now - int(self._retention * 1e6)
        self._key = key_of("oldest", self.write.suite, self._dataset, str(to.target), self._gate)

    def may_be_due(self, quarantine: Loads) -> bool:
        """The ledger has the time of the gate's oldest row, so that most runs read no row and take no lock."""
        oldest = quarantine.get(self._key)
        return not (oldest and self._cutoff <= oldest["at"] <= self._now)

    def carry_out(self, quarantine: Writer, target: Loads | None) -> Removed:
        lock = quarantine.lock()
        rows = removing.rows_in(quarantine.target, self.write, lock.loads)
        own = {} if rows is None else self._own_batches(rows, lock.loads, target)
        due = [batch for batch, times in own.items() if min(times) < self._cutoff and batch != self._fresh]
        goes = f"_dq_suite = {sql.text(self.write.suite)} AND {quarantines.of_batches(due)} AND {_AT} < {self._cutoff}"

        def mark(rows: DataFrame) -> DataFrame:
            return rows.selectExpr("*", f"{sql.is_true(goes)} AS {GOES}")

        losses = removing.losses_of(mark(rows)) if due and rows is not None else []
        removed = removing.remove(quarantine, rows, mark, losses)
        left = [at for batch, times in own.items() for at in times if at >= self._cutoff or batch not in due]
        lock.loads.put(self._key, {"at": min([*left, self._now, int(self.write.started * 1e6)])})
        lock.save()
        return removed

    def _own_batches(self, rows: DataFrame, quarantine: Loads, target: Loads | None) -> dict[str, list[int]]:
        """With the times at which their rows came."""
        times = rows.where(sql.is_true(f"_dq_suite = {sql.text(self.write.suite)}"))
        times = times.selectExpr("_dq_batch", f"{_AT} AS came").where("_dq_batch IS NOT NULL AND came IS NOT NULL")
        found: dict[str, list[int]] = {}
        for batch, at, _ in backends.aggregate(times, ["_dq_batch", "came"], ["count(*) AS n"]).collect():
            found.setdefault(batch, []).append(at)
        hashes = [short_hash(self.write.suite, batch) for batch in found]
        return {
            batch: found[batch]
            for batch, batch_hash, dropped in zip(found, hashes, quarantine.dropped(hashes))
            if (self._owns(dropped, target) if dropped else _may_own(batch_hash, quarantine, target))
        }

    def _owns(self, dropped: Dropped, target: Loads | None) -> bool:
        """A gate may have a target and a dataset for each day, and its task may be renamed."""
        is_kept_longer = (dropped.quarantine_retention or math.inf) > self._retention
        if self._gate and dropped.gate == self._gate:  # each of a mapped task's datasets may have its own retention
            return not is_kept_longer or _undated(dropped.dataset) == _undated(self._dataset)
        if dropped.gate and is_kept_longer:  # by what may be a second gate
            return False
        if dropped.dataset != self._dataset or target is None:
            return dropped.dataset == self._dataset and not dropped.target
        is_of_another_day = _undated(dropped.ledger) == _undated(str(target.entries))
        return bool(set(dropped.target) & set(target.names)) or (is_of_another_day and not dropped.gate)


def _undated(name: str) -> str:
    return _DATE.sub("", name)


def _may_own(batch_hash: str, quarantine: Loads, target: Loads | None) -> bool:
    """Release 0.1 did not note whose rows a quarantine has, but it noted each batch in both ledgers."""
    return target is None or quarantine.load(batch_hash) is None or target.load(batch_hash) is not None
