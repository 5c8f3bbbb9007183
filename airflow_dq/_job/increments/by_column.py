"""`incremental: COLUMN`. The column only saves work: a row is new if its hash was not loaded, whatever its value.

The rows from the *floor* on are compared one by one. Those before it are only counted and summed, and are compared
too if those totals have changed. Of a private column no value is noted, so it has no floor.
"""

from __future__ import annotations

from dataclasses import asdict, replace

from pyspark.sql import DataFrame

from airflow_dq._core.errors import JobError
from airflow_dq._core.plan import is_among, is_private
from airflow_dq._core.slices import Increment, ReleasedSlice, Slice
from airflow_dq._engine import backends
from airflow_dq._job.increments.comparing import Comparison, Found
from airflow_dq._job.increments.finder import Finder
from airflow_dq._job.increments.series import Entry
from airflow_dq._storage import matching
from airflow_dq._storage.ledger.state import from_stored
from airflow_dq._storage.read import slices
from airflow_dq._storage.read.marks import Marks


class ByColumn(Finder):
    def _start(self) -> bool:
        """False for a source whose first rows have yet to show what its column holds."""
        self._whole = self._open()
        column, progress = str(self._job.source.incremental).lower(), self._progress
        self._released = [found for found in self._released_here() if found.column == column]
        kinds = [found.slice.kind for found in self._released if found.slice.kind]
        self._restarts = progress.column != column or self._may_be_stored
        if self._restarts:
            progress.kind, progress.floor, progress.near = None, None, []
        self._is_private = is_private(column, self._job.plan.private)
        if self._is_private and progress.floor is not None:  # it has just become so
            progress.floor, progress.near = None, list(map(asdict, _since_restart(self._series.entries())))
        if self._is_private:
            progress.near = [{**entry, "least": None, "greatest": None} for entry in progress.near]
        kind = progress.kind or next(iter(kinds), None)
        if kind is None and not self._whole.frame.head():
            return False
        self._marks = Marks(self._whole, self._job.source, kind)
        self._compared = Comparison(self._job, self._holdings, self._series, self._whole, self._place, self._marks)
        return True

    def _new(self) -> Increment:
        if not self._start():
            return self._nothing
        if own := next((found for found in self._released if found.batch == self._released_id), None):
            return self._rerun_of_released(own)
        marks, progress = self._marks, self._progress
        # The totals are taken before the rows, so that a row which arrives meanwhile is in both or only in the rows.
        newest = marks.extremes(self._from(progress.floor, with_nulls=True))[3]
        floors = [progress.floor, newest and marks.looking_back(newest)]
        floor = None if self._is_private else max(filter(None, floors), key=marks.order, default=None)
        behind, behind_next = self._totals_before([progress.floor, floor])
        start, entries = progress.floor, [from_stored(Entry, entry) for entry in progress.near]
        near = list(entries)
        if progress.floor is not None and behind != progress.behind:
            entries = _since_restart(self._series.entries())
            start = self._first_unknown(entries)
        earlier = [self._ranged(entry, self._whole.frame) for entry in self._stored_before()] if self._restarts else []
        if self._restarts and progress.generation:
            earlier = [replace(earlier[0] if earlier else self._compared.entry(Found()), is_restart=True)]
        rows = self._from(start)
        found = self._compared.new_rows(rows, [*entries, *earlier])
        entry = self._ranged(self._compared.entry(found), rows) if found.rows else None
        near = [one for one in [*near, *earlier, *filter(None, [entry])] if self._reaches(one, floor)]
        noted = {"column": marks.column, "kind": marks.kind, "floor": floor, "behind": behind_next}
        return self._increment(
            found,
            self._slice_of(entry),
            entry,
            revisits=self._revisits(found, [*entries, *earlier]),
            earlier_entries=list(map(asdict, earlier)),
            progress={**noted, "near": [asdict(replace(one, files={})) for one in near]},
        )

    def _rerun(self, own: Entry, entries: list[Entry]) -> Increment:
        if not self._start():
            return replace(self._nothing, lost=own.rows)
        recent = _since_restart(entries)
        entries = recent if own in recent else [entry for entry in entries if entry not in recent]
        has_marks = own.column == self._marks.column and not self._is_private
        rows = self._from(own.least if has_marks else None)
        found = self._compared.rerun(rows, entries, own)
        chosen = self._slice_of(own if has_marks else self._ranged(replace(own, part=found.part), rows))
        revisits = self._revisits(found, [entry for entry in entries if entry is not own])
        if (found.lost and not self._to.allow_empty) or found.part == own.part:
            return self._increment(found, chosen, None, revisits=revisits)
        if self._restarts or own not in recent:  # its edits would be new to the hashes that count now
            raise JobError(
                f"incremental: batch '{own.batch}' was loaded by other means than {self._marks.name}, and its rows "
                "have changed since, so it cannot be run again. Drop the target to load it anew."
            )
        entry = replace(own, part=found.part, rows=found.rows)
        entry = self._ranged(entry, rows) if self._is_private else entry
        near = [asdict(entry) if one["part"] == own.part else one for one in self._progress.near]
        progress = {"near": near, "floor": self._progress.floor}
        return self._increment(found, chosen, entry, revisits=revisits, progress=progress)

    def _from(self, mark: str | None, with_nulls: bool = False) -> DataFrame:
        if mark is None:
            return self._whole.frame
        nulls = f" OR {self._marks.sql} IS NULL" if with_nulls else ""
        return self._whole.frame.where(self._marks.compare(">=", mark) + nulls)

    def _totals_before(self, floors: list[str | None]) -> list[str]:
        checksum = f"CAST({self._compared.hash_of_mark(with_key=True)} AS DECIMAL(20, 0))"
        totals = [
            total
            for before in map(self._marks.before, floors)
            for total in (f"count_if({before})", f"sum(IF({before}, {checksum}, NULL))")
        ]
        found = self._whole.frame.selectExpr(*(f"{total} AS t{n}" for n, total in enumerate(totals))).collect()[0]
        return [f"{self._place}:{count or 0}:{int(total or 0)}" for count, total in zip(found[::2], found[1::2])]

    def _first_unknown(self, entries: list[Entry]) -> str | None:
        """The mark from which rows must be compared. With a key, finding it reads no other column."""
        marks, floor = self._marks, self._progress.floor
        if not self._compared.key or any(entry.place != self._place for entry in entries):
            return None
        identity = self._compared.hash_of_mark(with_key=True)
        rows = self._whole.frame.where(marks.before(floor)).selectExpr(
            f"{identity} AS identity", f"{marks.sortable} AS mark"
        )
        ours = backends.aggregate(rows, ["identity"], ["count(*) AS n", "min(mark) AS mark"])
        theirs = backends.aggregate(self._compared.loaded(entries), ["identity"], ["sum(copies) AS copies"])
        unknown = ours.join(theirs, "identity", "left").where("n > coalesce(copies, 0)")
        first = unknown.selectExpr(f"{marks.as_mark('min(mark)')} AS mark").collect()[0][0]
        return floor if first is None else str(first)

    def _ranged(self, entry: Entry, rows: DataFrame) -> Entry:
        if self._is_private:
            return replace(entry, least=None, greatest=None)
        _, least, greatest, _ = self._marks.extremes(self._compared.rows_of(Found(entry.part), rows))
        return replace(entry, least=least, greatest=greatest)

    def _reaches(self, entry: Entry, floor: str | None) -> bool:
        if floor is None or entry.greatest is None:
            return bool(entry.part)
        return bool(self._marks.order(entry.greatest) >= self._marks.order(floor))

    def _slice_of(self, entry: Entry | None) -> Slice:
        if entry and entry.greatest is None:  # it was loaded while the column was private
            return Slice(self._marks.kind, is_open=True)
        return Slice(self._marks.kind, entry.least, entry.greatest, includes_after=True) if entry else Slice()

    def _revisits(self, found: Found, others: list[Entry]) -> bool:
        if self._to.mode != "overwrite_partitions":
            return False
        # A repair can put a new mark into the partition of an earlier one.
        is_repaired = is_among(self._marks.name, [repair.column for repair in self._job.plan.repairs])
        return is_repaired or self._compared.revisits(found, others)

    # What release 0.1 loaded. It kept its marks in the history.

    def _released_here(self) -> list[ReleasedSlice]:
        """The newest first. Another target may have moved the same marks."""
        target, is_first = self._holdings.target, not self._progress.generation
        released = self._job.released if target.loads.state.inherited_loads else []
        released = [found for found in released if is_first or found.batch == self._released_id]
        loads = target.loads.loads(target.hash(found.batch) for found in released)
        return [found for found, load in zip(released, loads) if load and load.is_published and load.is_inherited]

    @property
    def _released_id(self) -> str:
        return self._to.batch or (self._to.run.batch if self._to.run else "")

    def _stored_before(self) -> list[Entry]:
        marks, whole, key = self._marks, self._whole, self._compared.key
        unknown = whole
        if self._progress.generation:  # hashes of whole rows still tell what the series has loaded
            by_rows = self._comparison(whole)
            found = by_rows.new_rows(whole.frame, _since_restart(self._series.entries()))
            unknown = replace(whole, frame=by_rows.rows_of(found, whole.frame))
        new = self._not_yet_stored(unknown, [*key, marks.name] if key else [], bool(self._released))
        new = unknown.frame if new is None and unknown is not whole else new
        mark = next((found.slice.up_to for found in self._released if found.slice.up_to), None)
        if mark is not None and not self._progress.generation:
            counts = [found.rows for found in self._released]
            has_late_rows = None not in counts and self._to.mode != "merge"
            is_behind = marks.compare("<=", mark)
            has_late_rows = has_late_rows and whole.frame.where(is_behind).count() > sum(filter(None, counts))
            if not has_late_rows:  # so a row that the target lacks was removed from it, or discarded
                new = (whole.frame if new is None else new).where(marks.compare(">=", mark))
        return self._entries_of_stored(self._compared, whole, new)

    def _rerun_of_released(self, own: ReleasedSlice) -> Increment:
        """It takes its old range, apart from the rows that came there late and are, or will be, another batch's."""
        if own.slice.is_empty:
            return self._nothing
        rows = slices.rows(self._whole, replace(self._job.source, slice=own.slice)).frame
        if self._progress.generation:
            before = self._compared.loaded([entry for entry in self._series.entries() if not entry.batch])
            rows = matching.chosen(rows, before, counts_copies=True)
        found = self._compared.new_rows(rows, [])
        if own.rows is None:
            own = replace(own, rows=sum(held.count() for held in self._holdings.rows_of(own.batch, self._whole)))
        found = replace(found, counts_copies=True, lost=max((own.rows or 0) - found.rows, 0))
        return self._increment(found, own.slice, None, batch=own.batch, revisits=bool(self._progress.generation))


def _since_restart(entries: list[Entry]) -> list[Entry]:
    return entries[max((number for number, entry in enumerate(entries) if entry.is_restart), default=0) :]
