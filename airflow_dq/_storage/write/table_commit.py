"""A table's commit is noted in the ledger, carries an id, and is confirmed by it, if need be by a later try."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger import removals
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import from_stored
from airflow_dq._storage.write import written
from airflow_dq._storage.write.base import Commit, unconfirmed
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.merging import Merger
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.staging import StagingFolder
from airflow_dq._storage.write.table_rows import TableRows
from airflow_dq._storage.write.written import Written


@dataclass
class Note:
    """Of a commit that is under way. It is stored, so fields are only added."""

    batch: str
    region: dict[str, Any] | None
    is_marked: bool
    staging: str = ""
    id: str = ""  # release 0.1 gave none
    is_run: bool = True  # of a batch, in a mode that replaces its rows
    written: dict[str, Any] | None = None
    replaced: list[int] = field(default_factory=list)  # the numbers of earlier `Written`
    has_failed: bool = False  # with an error, and not in silence
    table: dict[str, Any] = field(default_factory=dict)  # what its kind of table needs to find it or fence it off
    removal: dict[str, Any] | None = None  # for `removals.note`

    def take_over(self, load: str) -> None:
        """Stand for an earlier try's commit instead, so that the next try finds it. Its rows may be others."""
        self.id = load
        if self.written:
            self.written["content"] = ""


class CommittingTable(TableRows):
    """`prepare` sets the attributes."""

    _lock: Lock
    _staging: StagingFolder
    _id: str  # of the load, which its commit carries
    _prepared: Commit | None
    _count: int  # of the rows that it writes
    _is_marked: bool
    _replaced_commits: list[Written]

    def __init__(self, env: SparkEnvironment, write: Write, format: str, exists: bool) -> None:
        super().__init__(env, write, format, exists)
        self._location = write.location
        self._merger: Merger | None = None
        self._written: Written | None = None
        self._removal: dict[str, Any] | None = None

    def commit(self) -> None:
        write, state, found = self._write, self._lock.state, None
        is_run = not (self._merger or write.replay or write.is_quarantine)
        region = self.region.to_stored() if self.region else None
        note = Note(write.batch_hash, region, self._is_marked, is_run=is_run, removal=self._removal)
        if self._written and not (self._prepared or self._written.part):
            note.is_run = False  # the table has these rows, and the batch's earlier records still find them
        elif self._prepared or self._written:
            note.written = asdict(self._written) if self._written else None
            note.replaced = [one.number for one in self._replaced_commits]
        if self._prepared:
            self._note = note = replace(note, staging=self._staging.path, id=self._id, table=self._begin())
            state.commit, state.made_table = asdict(note), state.made_table or not self.exists
            self._lock.save()
            try:
                self._prepared()
            except Exception:
                with suppress(Exception):
                    state.commit = asdict(replace(note, has_failed=True))
                    self._lock.save()
                raise
            found = self._find_commit(self._lock, note)
            if found is None and not self._had_nothing_to_change():
                raise unconfirmed(self._location)
        if self._merger:
            self._merger.remember()
        _record(self._lock.loads, note, found)
        state.commit = None

    def has_rows_now(self) -> bool:
        return bool(self._prepared and self._count) or ((self.exists or bool(self._prepared)) and self._has_any("TRUE"))

    def recover(self, lock: Lock) -> None:
        if not lock.state.commit:
            return
        note = from_stored(Note, lock.state.commit)
        if self.exists:
            found = self._find_commit(lock, note) if note.id else None
            if found is None:
                self._fence(note)
                found = self._find_commit(lock, note) if note.id else self._by_count(note)
            if found is not None:
                _record(lock.loads, note, found)
        lock.state.commit = None
        lock.save()

    def _by_count(self, note: Note) -> list[str] | None:
        """For an overwrite that release 0.1 left."""
        region = note.region and Region.from_stored(note.region)
        if not region or not region.fits(self._schema):
            return None
        found = self._rows_where(region.condition(self._schema, self.dialect)).count()
        return [] if found == sum(region.rows.values()) else None

    def _begin(self) -> dict[str, Any]:
        """For `Note.table`."""
        return {}

    @abstractmethod
    def _find_commit(self, lock: Lock, note: Note) -> list[str] | None:
        """What the table calls the commit with the note's id. None unless readers see it."""

    @abstractmethod
    def _fence(self, note: Note) -> None:
        """Make sure that this commit does not land from now on. Other programs' writes must go on."""

    def _had_nothing_to_change(self) -> bool:
        """A table may leave out such a commit."""
        return False


def _record(loads: Loads, note: Note, commit: list[str] | None) -> None:
    new = note.written and replace(from_stored(Written, note.written), commit=commit or [])
    if new and not note.table.get("only_adds", True):
        new.commit = []
    written.note(loads, note.batch, note.replaced, new or None)
    loads.state.moves.pop(note.batch, None)
    if note.removal:
        removals.note(loads, note.removal)
    if note.is_run:  # marked rows need no region of their own
        region = loads.note_overwrite(note.region) if note.region else None
        loads.note(note.batch, region=None if note.is_marked else region, overwrites=loads.state.overwrites)
