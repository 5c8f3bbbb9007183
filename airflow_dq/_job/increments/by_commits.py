"""`incremental: true` on a Delta or Iceberg table: the rows that its new commits have added."""

from __future__ import annotations

from dataclasses import asdict, replace

from airflow_dq._core.errors import JobError
from airflow_dq._core.slices import COMMITS, Increment, Slice
from airflow_dq._job.increments.finder import Finder
from airflow_dq._job.increments.series import Entry
from airflow_dq._storage.read import commits


class ByCommits(Finder):
    def _new(self) -> Increment:
        env, location, last = self._env, self._job.source, self._progress.position
        now = commits.position(env, location)
        if now is None:
            raise JobError(f"incremental: true follows the newest commits, but {location} names a branch or a version.")
        rewrite, only_added = None, False
        if last and last["place"] == self._place:
            if last["table"] != now.table:
                rewrite = "it was dropped and made again, which"
            elif last["commit"] == now.commit and last["is_exact"]:
                return self._nothing
            elif last["commit"]:
                changes = commits.since(env, location, last["commit"], now.commit)
                rewrite, only_added = changes.rewrite, changes.added is not None and last["is_exact"]
        # Where the engine cannot read the new commits alone, or rows were moved, the hashes tell what is new.
        chosen = Slice(COMMITS, last["commit"] if last and only_added else None, now.commit or None)
        source = self._open(chosen)
        comparison = self._comparison(source)
        found, earlier = self._new_and_stored(source, [] if only_added else self._series.entries())
        rows = last["rows"] + found.rows if last and only_added else source.frame.count()
        if last and rewrite and found.rows and rows - found.rows < last["rows"]:
            raise JobError(
                f"incremental: {location} no longer has all rows that were loaded: {rewrite} has replaced some. "
                "Drop the target to load it anew. For a source that is rewritten, name a column in place of true, "
                "such as incremental: updated_at, with mode merge, which takes its updates but not its deletes."
            )
        is_exact = only_added or commits.position(env, location) == now  # or the rows may be those of a later commit
        position = {**asdict(now), "place": self._place, "rows": rows, "is_exact": is_exact}
        return self._increment(
            found,
            chosen,
            comparison.entry(found) if found.rows else None,
            earlier_entries=list(map(asdict, earlier)),
            progress={"position": position, "where": location.where, "column": "", "kind": None, "floor": None},
        )

    def _rerun(self, own: Entry, entries: list[Entry]) -> Increment:
        source = self._open()
        found = self._comparison(source).rerun(source.frame, entries, own)
        entry = None if found.part == own.part else replace(own, part=found.part, rows=found.rows)
        return self._increment(found, Slice(COMMITS, is_open=True), entry)
