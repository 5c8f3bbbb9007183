"""What a target has loaded: one record for each batch. These are stored formats, whose fields are only added."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_dq._storage.ledger.records import Record, Records, key_of
from airflow_dq._storage.ledger.state import from_stored


@dataclass(frozen=True)
class RunDate:
    """Where a task's run stands among the others of its gate."""

    gate: str
    at: float
    due: float  # as in `Invocation`, or else `at`
    source: str  # a digest of what it reads, with the options, which may name a table's version
    keeps_its_place: bool  # or else it was started by hand, for rows that are to count now

    def is_before(self, other: RunDate) -> bool:
        """A run that is dated by its interval's start comes after those that were triggered during the interval."""
        return self.gate == other.gate and self.at < other.at and self.due < other.due

    def yields_to(self, other: RunDate) -> bool:
        """In a merge. Of one source, the rows that were read last are the newest, whatever the date."""
        return self.keeps_its_place and self.source != other.source and self.is_before(other)


@dataclass
class Load:
    """A batch's last run."""

    number: int = 0  # batches count from 1, in the order in which they first came
    dataset: str | None = None
    place: str = ""  # a digest of where its rows were read
    content: str = ""  # their number and fingerprint
    run: str = ""  # as in `Invocation`, like the next
    is_scheduled: bool = False
    mode: str = ""
    columns: list[str] = field(default_factory=list)
    omits_nulls: bool = False  # as in `Table`
    rows_kept: int = 0
    rows_dropped: int = 0
    is_published: bool = False  # False from just before its commits until both are confirmed
    quarantined_as: str = ""  # its id in the quarantine, where another gate may have taken its own
    first_run: dict[str, Any] | None = None  # a `RunDate`, if that was a task's
    is_copy: bool = False  # whether another batch had just loaded these very rows from the same place
    audited: str = ""  # the `Audited.id` that it has published

    overwrites: int = 0  # how many the target had seen after this run
    overwrite: int | None = None  # its own last one
    replays: int = 0  # how many the target had seen by then
    written: int = 0  # how many commits without marks the target had seen before its first run
    region: int | None = None  # the overwrite whose unmarked rows are this batch's
    files: dict[str, dict[str, int]] = field(default_factory=dict)  # of a folder: see write/folder_contents
    is_inherited: bool = False  # from release 0.1, which noted little of it
    may_be_overwritten: bool = False  # then, as far as its ledger tells

    @property
    def date(self) -> RunDate | None:
        return from_stored(RunDate, self.first_run) if self.first_run else None


@dataclass
class Dropped:
    """A quarantine's record of a batch: whose rows they are, and all that a replay must know of them."""

    dataset: str
    target: list[str] = field(default_factory=list)  # as `Loads.names`. None for a gate without a target
    ledger: str = ""  # the target's, like the next
    table: str = ""
    batch: str = ""  # its id in the target
    columns: dict[str, str] = field(default_factory=dict)  # with their types
    # In a JSON quarantine, the nested columns' types as Spark's JSON. None for a private one, whose keys can be data.
    shapes: dict[str, Any] = field(default_factory=dict)
    omits_nulls: bool = False  # as in `Table`
    merge: dict[str, Any] | None = None
    fingerprints: list[str] = field(default_factory=list)  # its rows have one of these, unless someone changed them
    corrected_replays: list[str] = field(default_factory=list)  # as `Write.replay`, of those that found them changed
    gate: str = ""  # as in `Destination`, like the next
    quarantine_retention: float | None = None
    now: str = ""  # its check's clock
    variables: dict[str, str] = field(default_factory=dict)  # as in `RepairPlan`


class Loads(Records):
    def key(self, *parts: object) -> str:
        """For a record that counts only in this life of the table."""
        return key_of(self.state.life, *parts)

    def has_loads_of(self, suite: str, dataset: str) -> bool:
        return any(self.get_all(self.key(kind, suite, dataset) for kind in ("batches", "series")))

    def load(self, batch_hash: str) -> Load | None:
        return self.loads([batch_hash])[0]

    def loads(self, batch_hashes: Iterable[str]) -> list[Load | None]:
        found = self.get_all(self.key("load", batch) for batch in batch_hashes)
        return [from_stored(Load, record) if record else None for record in found]

    def note(self, batch_hash: str, **facts: Any) -> None:
        """A batch that is new gets the next number."""
        load = self.load(batch_hash)
        if load is None:
            self.state.loads += 1
            load = Load(self.state.loads, written=self.state.written)
        self.put(self.key("load", batch_hash), {**asdict(load), **facts})

    def dropped(self, batch_hashes: Iterable[str]) -> list[Dropped | None]:
        found = self.get_all(key_of("dropped", batch) for batch in batch_hashes)
        return [from_stored(Dropped, record) if record else None for record in found]

    def note_dropped(self, batch_hash: str, dropped: Dropped) -> None:
        self.put(key_of("dropped", batch_hash), asdict(dropped))

    def note_overwrite(self, region: Record) -> int:
        self.put(self.key("overwrite", self.state.overwrites), region)
        self.state.overwrites += 1
        return self.state.overwrites - 1

    def overwrites(self, first: int) -> list[Record]:
        """What each overwrite replaced, from that one on, as `Region.to_stored` gives it."""
        found = self.get_all(self.key("overwrite", number) for number in range(first, self.state.overwrites))
        return [record for record in found if record]

    @property
    def names(self) -> list[str]:
        """One of these lasts if the target moves, with its ledger or without, or if the ledger is deleted."""
        return list(filter(None, [self.state.id, self.state.table, self.entries.address]))

    def tie(self, table: str, exists: bool, has_rows: Callable[[], bool]) -> None:
        """Make the records those of the table as it is now.

        `table` is its own id. What follows an @ there is the id's scope: ids of two scopes cannot be compared.
        """
        state = self.state
        is_another = state.table not in ("", table) and state.table.partition("@")[2] == table.partition("@")[2]
        if not state.id:
            state.id = uuid.uuid4().hex
            if has_rows():
                self._inherit()
                state.has_rows, state.inherited_at = True, time.time()
            state.regions, state.files = [], {}
        elif is_another or (state.loads and not exists) or (state.has_rows and not has_rows()):
            state.life += 1
            state.loads = state.overwrites = state.inherited_loads = state.written = 0
            state.merges, state.deletes, state.merged_columns = {}, {}, {}
            state.has_rows = has_rows()
            state.inherited_at = time.time() if state.has_rows else 0
        state.table, state.made_table = table, state.made_table and exists and not is_another

    def _inherit(self) -> None:
        """Give a record to each batch that a ledger of release 0.1 knows."""
        state = self.state
        claims: dict[str, dict[str, dict[str, int]]] = {}
        for prefix, partitions in state.files.items():
            claims.setdefault(prefix.split("-")[1], {})[prefix] = partitions
        regions = {region["batch"]: region for region in state.regions}
        long_ago = [batch for batch in [*claims, *regions] if batch not in state.tries]
        # An overwrite of a folder left no note, but it removed the files of every batch before it.
        may_be_overwritten = bool(claims)
        for batch in dict.fromkeys([*long_ago, *state.tries]):
            may_be_overwritten = may_be_overwritten and batch not in claims
            region = self.note_overwrite(regions[batch]) if batch in regions else None
            state.loads += 1
            load = Load(state.loads, is_published=batch not in state.unfinished, overwrites=state.overwrites)
            load.region, load.files, load.may_be_overwritten = region, claims.get(batch, {}), may_be_overwritten
            self.put(self.key("load", batch), {**asdict(load), "is_inherited": True})
        state.inherited_loads = state.loads
