"""Keeps a task's run for an earlier date from undoing what a later run has loaded, or loading that as its own.

Airflow runs dates in any order, in a catchup, a backfill or after a clear. A command is always taken at its word.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import TypeVar

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Decision, Destination
from airflow_dq._core.messages import amount
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import late_rows
from airflow_dq._job.holdings import Holder
from airflow_dq._job.identity import place_of
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.ledger.state import from_stored
from airflow_dq._storage.write.regions import Region

_REPAIR_BY_HAND = timedelta(days=1)  # a run that is triggered this soon after another stands for that one


@dataclass
class _Run:
    """Stored, like the next two, so fields are only added."""

    at: float
    due: float  # as in `Invocation`
    batch: str
    content: str

    def __str__(self) -> str:
        return f"the run for {datetime.fromtimestamp(self.at, timezone.utc):%Y-%m-%d %H:%M} UTC"


@dataclass
class _Delivery(_Run):
    """The first run that loaded what a place last held."""

    is_scheduled: bool = False
    is_reused: bool = False  # whether the place held another batch, of other rows, before


@dataclass
class _Overwrite(_Run):
    """The last run that overwrote a table, or one set of its partitions."""

    source: str = ""  # a digest of its place and its options, which may name a table's version
    read_at: float = 0
    path: str = ""  # a digest of the source's, if it has one


_Record = TypeVar("_Record", bound=_Run)


class LaterRuns:
    """Of one gate. An incremental gate has its own order, in which each run takes what is left."""

    def __init__(self, env: SparkEnvironment, decision: Decision, to: Destination, target: Holder) -> None:
        check = decision.check
        self._check, self._to, self._target, self._content = check, to, target, decision.content
        self._applies = bool(to.gate) and not (check.source.incremental or check.audit)
        self._place = place_of(env, check.source)
        self._source = key_of(self._place, sorted(check.source.options.items()))
        self._path = place_of(env, replace(check.source, where=None)) if check.source.kind == "path" else ""
        self._read_at = (check.destination or to).started
        self._at = to.run.at.timestamp() if to.run else 0
        self._due = to.run.due.timestamp() if to.run and to.run.due else self._at

    def overwriter(self, region: Region | None) -> str | None:
        """Names the later run whose rows this one would replace with older ones."""
        last = self._get(_Overwrite, self._region_key(region)) if region else None
        if not (last and self._comes_before(last)):
            return None
        if last.source == self._source and last.read_at <= self._read_at:  # the same source, as it is by now
            return None
        load = self._target.load(last.batch)  # whose rerun may have moved to other partitions
        return str(last) if load and load.content == last.content else None

    def refuse_to_revert(self, holder: Holder, source: Table) -> None:
        """Where each day's file restates some days before it. A table or a query is read as it is by now."""
        own = holder.target.region
        latest = self._get(_Run, self._key("latest")) if own and own.fields and self._path else None
        if not (own and latest and self._comes_before(latest)):
            return
        writers = late_rows.last_writers(holder, own)
        # A run that has all of these partitions, and more, has brought late rows. `late_rows` judges that.
        others = {one.batch: one for one in writers.values() if not own.rows.keys() <= one.rows.keys()}
        later = {batch for batch, region in others.items() if self._is_from_later_file(region)}
        restated = {part: 1 for part, region in writers.items() if region.batch in later}
        if restated and (lost := late_rows.compared(holder, replace(own, rows=restated), source, [])[1]):
            raise JobError(
                f"Nothing was written: this run would replace {amount(lost, 'row')} that a run for a later date has "
                f"loaded into {self._to.target}. Leave those partitions out of its source. Or publish it with "
                "airflow-dq check, and then clear the later runs in their order."
            )

    def _is_from_later_file(self, region: Region) -> bool:
        last = self._get(_Overwrite, self._region_key(region))
        return last is not None and self._comes_before(last) and last.path != self._path

    def note_overwrite(self, region: Region, batch: str) -> None:
        run = _Run(self._at, self._due, batch, self._content)
        if not ((latest := self._get(_Run, self._key("latest"))) and self._comes_before(latest)):
            self._put(self._key("latest"), run)
        key = self._region_key(region)
        own = _Overwrite(**asdict(run), source=self._source, read_at=self._read_at, path=self._path)
        if (last := self._get(_Overwrite, key)) and last.source == self._source and self._comes_before(last):
            own.at, own.due = last.at, last.due
        self._put(key, own)

    def refuse_their_rows(self, batch: str) -> None:
        """A place such as latest.csv is replaced for each load, so an earlier run no longer finds its rows there."""
        run, last = self._to.run, self._get(_Delivery, self._place_key)
        if not (run and last and last.is_reused and last.content == self._content and self._comes_before(last)):
            return
        if self._to.mode == "overwrite" or self._to.partitions:  # neither can double a row, or take another day's
            return
        load = self._target.load(batch)
        would_double = not (load and load.content == self._content)
        is_repaired = not last.is_scheduled and last.at < self._at + _REPAIR_BY_HAND.total_seconds()
        if would_double or (run.is_left_behind and not is_repaired):
            raise JobError(
                f"Nothing was written: {self._check.source} now has the rows that {last} has loaded. Put this run's "
                "own rows there, and clear its check. If it has no others, mark this task as successful."
            )

    def note_delivery(self, batch: str) -> None:
        last = self._get(_Delivery, self._place_key)
        if last is None or last.content != self._content:
            is_scheduled = bool(self._to.run and self._to.run.is_scheduled)
            is_reused = last is not None and (last.is_reused or last.batch != batch)
            self._put(self._place_key, _Delivery(self._at, self._due, batch, self._content, is_scheduled, is_reused))

    def _comes_before(self, other: _Run) -> bool:
        """A run that is dated by its interval's start comes after those that were triggered during the interval."""
        return self._at < other.at and self._due < other.due

    @property
    def _place_key(self) -> str:
        return self._key("delivery", self._place)

    def _region_key(self, region: Region) -> str:
        partitions = [] if not region.fields else sorted(region.rows, key=repr)
        return self._key("last overwrite", region.to_stored()["by"], partitions, region.where)

    def _key(self, *parts: object) -> str:
        return self._target.loads.key(*parts, self._to.gate, self._check.plan.suite, self._check.plan.dataset)

    def _get(self, kind: type[_Record], key: str) -> _Record | None:
        stored = self._target.loads.get(key) if self._applies else None
        return from_stored(kind, stored) if stored else None

    def _put(self, key: str, record: _Run) -> None:
        if self._applies:
            self._target.loads.put(key, asdict(record))
