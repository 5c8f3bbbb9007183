"""What a ledger remembers. This is a stored format: fields may be added, with defaults, and never change."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields
from typing import Any

from airflow_dq._core.errors import JobError

FORMAT = 1


@dataclass
class State:
    """A batch is named by `Write.batch_hash`."""

    tries: dict[str, float] = field(default_factory=dict)  # for recent batches, when the newest try started
    unfinished: list[str] = field(default_factory=list)  # batches that may be in the quarantine, and not yet here
    commit: dict[str, Any] | None = None  # the commit that is under way, for whoever has to finish it
    merges: dict[str, dict[str, Any]] = field(default_factory=dict)  # how each suite merges, if it last did
    regions: list[dict[str, Any]] = field(default_factory=list)  # of a table: see write/regions
    files: dict[str, dict[str, int]] = field(default_factory=dict)  # of a folder: see write/folder_contents
    partition_by: list[str] = field(default_factory=list)  # of a folder, for while it has no rows
    schema_file: list[str] = field(default_factory=list)  # a listing's digest, and a file with all its columns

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
        return cls(**{known.name: found[known.name] for known in fields(cls) if known.name in found})
