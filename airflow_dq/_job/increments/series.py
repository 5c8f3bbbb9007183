"""A target's record of one suite's and dataset's incremental loads. These are stored formats."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from airflow_dq._core.jobs import CheckJob, Destination
from airflow_dq._core.slices import Increment
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.parts import parts_of
from airflow_dq._storage.ledger.state import from_stored

# A part has one row for each distinct row of a load: hashes of its mark, of that with its key, and of all its values.
_HASHES = dict.fromkeys(("value", "identity", "content", "copies", "flag"), "BIGINT")
_PAGE_BYTES = 20_000
LOADED = "loaded"  # the kind of those parts


@dataclass(frozen=True)
class Entry:
    """One load. A rerun's entry takes the place of the batch's earlier one."""

    part: str = ""
    batch: str = ""  # empty for rows that the target had before
    rows: int = 0
    place: str = ""
    key: list[str] = field(default_factory=list)  # the columns in the hash `identity`
    column: str = ""  # of the hash `value`, and of the next two
    least: str | None = None
    greatest: str | None = None
    shares_files: bool = False  # whether other entries have some rows of its files
    is_restart: bool = False  # it has all earlier rows that the source still had, with the marks of a new column
    files: dict[str, str] = field(default_factory=dict)  # with their stamps. An empty stamp says that it has gone


@dataclass
class Progress:
    """How far the loads have come."""

    generation: int = 0  # counts the entries
    at: float = 0  # the latest date of a run that loaded rows
    batch: str = ""  # of the last load
    pending: dict[str, str] | None = None  # the batch and the part of a load whose publish did not finish
    recent: list[dict[str, Any]] = field(default_factory=list)  # the entries that follow the last page
    pages: int = 0
    other_load: int = 0  # the number of the last batch that read the source whole, when this was noted
    columns: dict[str, str] = field(default_factory=dict)  # with their types, for when the source has no files
    from_text: bool = False

    column: str = ""
    kind: str | None = None
    floor: str | None = None  # every row before this mark had been loaded
    behind: str = ""  # the number of those rows, and a checksum
    near: list[dict[str, Any]] = field(default_factory=list)  # the entries that have rows from the floor on

    where: str | None = None  # of `incremental: true`, like the next
    position: dict[str, Any] | None = None  # in a table's commits


class Series:
    def __init__(self, env: SparkEnvironment, loads: Loads, job: CheckJob) -> None:
        self._loads = loads
        self._name = (job.plan.suite, job.plan.dataset)
        self._key = loads.key("series", *self._name)
        self.progress = from_stored(Progress, loads.get(self._key) or {})
        self.parts = parts_of(env, loads.entries, LOADED, _HASHES)

    @property
    def group(self) -> str:
        """Of the parts that checks write until the next load. That deletes all but its own."""
        return f"{self._key}-{self.progress.generation}"

    def entries(self) -> list[Entry]:
        pages = self._loads.get_all(self._loads.key("page", *self._name, n) for n in range(self.progress.pages))
        stored = [*(entry for page in pages if page for entry in page["entries"]), *self.progress.recent]
        entries = [from_stored(Entry, entry) for entry in stored]
        newest = {entry.batch: entry for entry in entries}
        return [entry for entry in entries if not entry.batch or entry is newest[entry.batch]]

    def run_key(self, to: Destination, place: str) -> str:
        """A task's run is a load of its own, also if `batch_id` gives two of them one id."""
        run = to.run.key if to.run and (to.run.is_task or not to.batch) else ""
        return self._loads.key("slice", *self._name, to.batch, run, place)

    def batch_of(self, run_key: str) -> str:
        return str((self._loads.get(run_key) or {"batch": ""})["batch"])

    # The rest is for the lock's holder.

    def is_unchanged_since(self, increment: Increment) -> bool:
        return (increment.life, increment.generation) == (self._loads.state.life, self.progress.generation)

    def begin(self, batch: str, increment: Increment) -> None:
        if increment.entry and not increment.batch:
            self.progress.pending = {"batch": batch, "part": increment.part}
            self._save()

    def finish(self, batch: str, increment: Increment, run_key: str, at: float) -> list[str]:
        """Return the parts that nothing names once this is saved."""
        if batch:
            self._loads.put(run_key, {"batch": batch})
        if not self.is_unchanged_since(increment):
            return []
        entries = [*increment.earlier_entries, *([{**increment.entry, "batch": batch}] if increment.entry else [])]
        progress = self.progress = replace(self.progress, **increment.progress)
        if batch and not increment.batch:
            progress.pending, progress.at, progress.batch = None, max(at, progress.at), batch
        named = {entry["part"] for entry in entries} | {(progress.pending or {}).get("part")}
        spent = [part for part in self.parts.names(self.group) if part not in named] if entries else []
        progress.generation += bool(entries)
        progress.recent = [*progress.recent, *entries]
        if len(json.dumps(progress.recent)) > _PAGE_BYTES:
            self._loads.put(self._loads.key("page", *self._name, progress.pages), {"entries": progress.recent})
            progress.pages, progress.recent = progress.pages + 1, []
        self._save()
        return spent

    def _save(self) -> None:
        self._loads.put(self._key, asdict(self.progress))
