"""What a ledger says of its target as a whole. This is a stored format: fields may be added, with defaults."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from airflow_dq._core.errors import JobError

FORMAT = 1
_Stored = TypeVar("_Stored")


def from_stored(kind: type[_Stored], stored: dict[str, Any]) -> _Stored:
    """A dataclass of those of its fields that were stored."""
    known: Any = kind
    return kind(**{found.name: stored[found.name] for found in fields(known) if found.name in stored})


@dataclass
class State:
    """It is written whole, so nothing in it grows with the loads. A batch is named by `Write.batch_hash`."""

    tries: dict[str, float] = field(default_factory=dict)  # for recent work, when its newest try started
    unfinished: list[str] = field(default_factory=list)  # batches that may be in the quarantine, and not yet here
    commit: dict[str, Any] | None = None  # the commit that is under way, for whoever has to finish it
    merges: dict[str, dict[str, Any]] = field(default_factory=dict)  # how each suite merges, if it last did
    partition_by: list[str] = field(default_factory=list)  # of a folder, for while it has no rows
    schema_file: list[str] = field(default_factory=list)  # a listing's digest, and a file with all its columns
    records: dict[str, dict[str, Any]] = field(default_factory=dict)  # the newest, until they are filed

    id: str = ""  # empty until the ledger is tied to its table
    table: str = ""  # the table's own id, if it has one
    life: int = 1  # a table that is dropped or emptied starts a new one, in which earlier loads do not count
    has_rows: bool = False  # after the last publish
    inherited_at: float = 0  # when this life began, if the table had rows then
    inherited_loads: int = 0  # of release 0.1
    loads: int = 0
    overwrites: int = 0
    replays: int = 0
    written: int = 0  # appends and merges whose rows have no marks
    made_table: bool = False  # whether a publish created it
    transaction: int = 0  # the last version by which a Delta table tells this ledger's commits apart
    deletes: dict[str, str] = field(default_factory=dict)  # for each key that is merged by, the part with its deletes
    merged_columns: dict[str, list[str]] = field(default_factory=dict)  # all that each suite has brought
    shared_columns: list[str] = field(default_factory=list)  # those that every merge has brought
    merged_up_to: float = 0  # the latest date of a run that has merged
    awaited: list[str] = field(default_factory=list)  # fields of JSON that a table gets once they have a value
    stagings: dict[str, dict[str, Any]] = field(default_factory=dict)  # of audits, until they are removed
    has_json_types: bool = False  # of a folder, as in `Write`
    purges: int = 0  # of a quarantine, like the next three
    has_removals: bool = False  # whether rows were ever purged, or have expired
    untold: list[list[str]] = field(default_factory=list)  # suites and batches whose loss no job has reported yet
    moves: dict[str, str] = field(default_factory=dict)  # `Write.replay` of batches that a replay has left half moved

    # Release 0.1 kept these for all batches at once. `Loads.tie` turns them into records.
    regions: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, dict[str, int]] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **vars(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, content: str, ledger: str) -> State | None:
        """None for a state that was not written to its end."""
        try:
            found = json.loads(content)
        except ValueError:
            return None
        if found["format"] > FORMAT:
            raise JobError(f"A newer release of airflow-provider-dq wrote {ledger}. Upgrade this installation.")
        return from_stored(cls, found)
