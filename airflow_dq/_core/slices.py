"""Which rows of an incremental source a check judges. Marks are row values, so they stay out of logs and XCom."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_dq._core import privacy
from airflow_dq._core.plan import is_private
from airflow_dq._core.wire import serializable

FILES, COMMITS = "files", "commits"


@serializable
@dataclass(frozen=True)
class Slice:
    """The rows after one mark or commit and up to another, or those of some files."""

    kind: str | None = None  # FILES, COMMITS, or of the marks: number, instant, time or text
    after: str | None = None  # None takes every row from the first
    up_to: str | None = None
    is_open: bool = False  # whether the check has yet to find its end
    includes_after: bool = False
    files: dict[str, str] = field(default_factory=dict)  # with their stamps. Of an open slice, those to leave out
    notes: dict[str, Any] = field(default_factory=dict)  # by which the next check without a target finds late rows
    is_hidden: bool = False  # whether digests stand for its marks, as in the history if those are private
    is_rerun: bool = False  # of an open slice: it has its end, but its digests have yet to be looked up

    def hidden(self, column: str, private: Collection[str]) -> Slice:
        """As the history may keep it. The next check finds the marks and paths again among the source's."""
        if self.kind == FILES:
            files = {privacy.file_name(path, private): stamp for path, stamp in self.files.items()}
            notes = {name: path and privacy.file_name(path, private) for name, path in self.notes.items()}
            return replace(self, files=files, notes=notes)
        if self.is_hidden or self.kind in (None, COMMITS) or not is_private(column, private):
            return self
        after, up_to = (None if mark is None else privacy.digest(mark) for mark in (self.after, self.up_to))
        counts = [[privacy.digest(mark), *rest] for mark, *rest in self.notes.get("counts", [])]
        return replace(self, after=after, up_to=up_to, notes={"counts": counts}, is_hidden=True)

    @property
    def is_empty(self) -> bool:
        if self.is_open:
            return False
        if self.kind == FILES:
            return not self.files
        return self.up_to is None or (self.up_to == self.after and not self.includes_after)


@serializable
@dataclass(frozen=True)
class Claim:
    """The slice that a check without a target is about to judge."""

    slice: Slice
    own: int | None = None  # the history's slice, if the check has run before


@serializable
@dataclass(frozen=True)
class ReleasedSlice:
    """One that a gate published under release 0.1, which kept its marks in the history."""

    batch: str
    column: str
    slice: Slice
    rows: int | None  # None if its check was pruned


@serializable
@dataclass(frozen=True)
class Increment:
    """The rows of a slice that a gate's target has not loaded, and what its ledger will note of them."""

    life: int
    generation: int  # of the series, when the check read it
    slice: Slice = field(default_factory=Slice)
    batch: str = ""  # set for a rerun
    rows: int = 0
    part: str = ""  # has their hashes. Without it, they are all rows of the slice
    counts_copies: bool = False  # whether the slice has more copies of one of them
    revisits: bool = False  # whether earlier loads have rows with the same values in the column
    lost: int = 0  # of a rerun: the batch's rows that the source no longer has
    waiting: int = 0  # of a rerun: new rows, which the next run takes
    entry: dict[str, Any] | None = None  # for the series
    earlier_entries: list[dict[str, Any]] = field(default_factory=list)  # for rows that were there before
    progress: dict[str, Any] = field(default_factory=dict)  # new values for the series' own fields
