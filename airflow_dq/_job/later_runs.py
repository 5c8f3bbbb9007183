"""Keeps a task's run for an earlier date from undoing what a later run has loaded, or loading that as its own.

Airflow runs dates in any order, in a catchup, a backfill or after a clear. A command is always taken at its word.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import reduce

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Decision, Destination
from airflow_dq._core.messages import amount
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import late_rows
from airflow_dq._job.holdings import Holder
from airflow_dq._job.identity import Identity, place_of
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import RunDate
from airflow_dq._storage.ledger.state import from_stored
from airflow_dq._storage.write.regions import Region

_REPAIR_BY_HAND = timedelta(days=1)  # a run that is triggered this soon after another stands for that one


@dataclass(frozen=True)
class _Run(RunDate):
    """It is stored, so fields are only added."""

    batch: str
    content: str
    read_at: float
    path: str  # a digest of its source's, if that has one
    follows_others: bool = False  # whether its place held another batch, of other rows, before

    def __str__(self) -> str:
        return f"the run for {datetime.fromtimestamp(self.at, timezone.utc):%Y-%m-%d %H:%M} UTC"


class LaterRuns:
    """The ledger has a gate's last overwriter of each region, and its first loader of what each place holds."""

    def __init__(self, env: SparkEnvironment, decision: Decision, to: Destination, target: Holder) -> None:
        check, date = decision.check, target.write.date
        self._check, self._to, self._target, self._content = check, to, target, decision.content
        self._place = place_of(env, check.source)
        path = place_of(env, replace(check.source, where=None)) if check.source.kind == "path" else ""
        read_at = (check.destination or to).started
        self._own = _Run(**asdict(date), batch="", content=self._content, read_at=read_at, path=path) if date else None

    # Overwriting.

    def overwriter(self, region: Region | None) -> str | None:
        """Names the later run whose rows this one would replace with older ones."""
        own, last = self._own, region and self._later(self._region_key(region))
        if not (own and last):
            return None
        is_read_later = last.source == own.source and last.read_at <= own.read_at
        return None if is_read_later or not self._has_its_rows(last) else str(last)

    def _has_its_rows(self, run: _Run) -> bool:
        """Its rerun may have moved to other partitions, and anyone may have overwritten it."""
        load = self._target.load(run.batch)
        if not load or load.content != run.content or load.overwrite is None:
            return False
        own, *later = map(Region.from_stored, self._target.loads.overwrites(load.overwrite))
        return bool(reduce(Region.without, later, own).rows)

    def refuse_to_revert(self, holder: Holder, source: Table) -> None:
        """Where each day's file restates some partitions. A table or a query is read as it is by now."""
        region, own = holder.target.region, self._own
        if not (region and region.fields and own and own.path and self._later(self._key("latest"))):
            return
        writers = late_rows.last_writers(holder, region)
        runs = {
            one.batch: self._later(self._region_key(one)) for one in {w.batch: w for w in writers.values()}.values()
        }
        restated = {part: one for part, one in writers.items() if (run := runs[one.batch]) and run.path != own.path}
        if not restated:
            return
        old, lost = late_rows.compared(holder, replace(region, rows=dict.fromkeys(restated, 1)), source, [])
        is_within = all(region.rows.keys() <= one.rows.keys() for one in restated.values())
        are_late_rows = is_within and 2 * old <= source.frame.count()  # which `late_rows` has judged
        if lost and not are_late_rows:
            raise JobError(
                f"Nothing was written: this run would replace {amount(lost, 'row')} that a run for a later date has "
                f"loaded into {self._to.target}. Leave those partitions out of its source. Or publish it with "
                "airflow-dq check, and then clear the later runs in their order."
            )

    def note_overwrite(self, region: Region, batch: str) -> None:
        if not self._own:
            return
        own, key = replace(self._own, batch=batch), self._region_key(region)
        if not self._later(self._key("latest")):
            self._target.loads.put(self._key("latest"), asdict(own))
        if (last := self._later(key)) and last.source == own.source:  # these rows are at least as new as that run's
            own = replace(own, at=last.at, due=last.due)
        self._target.loads.put(key, asdict(own))

    # A place that is replaced for each load, such as latest.csv.

    def refuse_their_rows(self, batch: str) -> None:
        run, last = self._to.run, self._later_delivery
        if not (run and last and last.follows_others and last.content == self._content):
            return
        load = self._target.load(batch)
        would_double = not (load and load.content == self._content)
        is_repaired = not last.keeps_its_place and last.at < (run.at + _REPAIR_BY_HAND).timestamp()
        if would_double or (run.is_left_behind and not is_repaired):
            raise JobError(
                f"Nothing was written: {self._check.source} now has the rows that {last} has loaded. Put this run's "
                "own rows there, and clear its check. If it has no others, mark this task as successful."
            )

    def refuse_rows_that_wait(self, batch: str, identity: Identity) -> None:
        """The next run's file may have arrived, and would replace this batch."""
        last = self._later_delivery if self._to.batch and self._own and self._own.keeps_its_place else None
        load = self._target.load(batch) if last and last.batch != batch else None
        may_be_lost = load and load.place == self._place and load.content != self._content and not load.is_copy
        if may_be_lost and identity.is_unrelated_to(batch):
            raise JobError(
                f"Nothing was written: {self._check.source} has none of the rows of batch '{batch}', and {last} has "
                "loaded others from there since. Put the batch's own rows there, and clear its check. To replace "
                "it with these, publish them with airflow-dq check --batch."
            )

    def first_loader(self, batch: str) -> str | None:
        """Names the run that has loaded these very rows from this place, if it did so as another batch."""
        last = self._get(self._place_key)
        return str(last) if last and last.content == self._content and last.batch != batch else None

    def note_delivery(self, batch: str) -> None:
        last = self._get(self._place_key)
        if self._own and (last is None or last.content != self._content):
            follows_others = last is not None and (last.follows_others or last.batch != batch)
            self._target.loads.put(
                self._place_key, asdict(replace(self._own, batch=batch, follows_others=follows_others))
            )

    @property
    def _later_delivery(self) -> _Run | None:
        """A write of the whole table, or of stated partitions, can neither double a row nor take another day's."""
        return None if self._to.mode == "overwrite" or self._to.partitions else self._later(self._place_key)

    # The records.

    @property
    def _place_key(self) -> str:
        return self._key("delivery", self._place)

    def _region_key(self, region: Region) -> str:
        partitions = sorted(region.rows, key=repr) if region.fields else []
        return self._key("last overwrite", region.to_stored()["by"], partitions, region.where)

    def _key(self, *parts: object) -> str:
        return self._target.loads.key(*parts, self._to.gate, self._check.plan.suite, self._check.plan.dataset)

    def _get(self, key: str) -> _Run | None:
        stored = self._target.loads.get(key) if self._own else None
        return from_stored(_Run, stored) if stored else None

    def _later(self, key: str) -> _Run | None:
        found = self._get(key)
        return found if found and self._own and self._own.is_before(found) else None
