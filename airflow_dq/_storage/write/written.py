"""The ledger's records of the appends and merges whose rows have no _dq_batch. Their fields are only added."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field

from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.state import from_stored
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.regions import Region


@dataclass
class Written:
    """One commit of a batch's run, or of a replay of its rows."""

    number: int  # they count from 0
    suite: str
    label: str  # as in `Write`, like the next
    replay: str
    overwrites: int  # how many the table had seen by then
    rows: int
    content: str  # equal for writes of the same rows in the same way
    columns: list[str]  # the batch's, as the table spells them
    key: list[str] = field(default_factory=list)  # of a merge
    commit: list[str] = field(default_factory=list)  # as `TableTarget._find_commit` gives it
    part: str = ""  # the hashes of a merge's keys, or of an append's rows where the commit does not give those
    was_refused: bool = False  # a rerun with some of its keys, after its commit had expired


def own(loads: Loads, write: Write) -> list[Written]:
    """Those that this write replaces: a replay's earlier try, or a batch's earlier run with its replays."""
    numbers = _numbers(loads, write.batch_hash) if loads.state.written else {}
    return _records(loads, [number for replay, number in numbers.items() if write.replay in ("", replay)])


def since(loads: Loads, number: int) -> list[Written]:
    return _records(loads, list(range(number, loads.state.written)))


def since_first_run(loads: Loads, write: Write) -> list[Written]:
    """All that may be newer than one of the batch's."""
    load = loads.load(write.batch_hash)
    return since(loads, load.written if load else 0) if load or write.replay else []


def note(loads: Loads, batch_hash: str, replaced: list[int], new: Written | None) -> None:
    if not (replaced or new):
        return
    numbers = {replay: number for replay, number in _numbers(loads, batch_hash).items() if number not in replaced}
    for number in replaced:
        loads.put(loads.key("written", number), {"is_replaced": True})
    if new:
        loads.put(loads.key("written", new.number), asdict(new))
        numbers[new.replay], loads.state.written = new.number, max(loads.state.written, new.number + 1)
    loads.put(loads.key("written by", batch_hash), {"numbers": numbers})


def overwrites_after(loads: Loads, written: Written) -> list[Region]:
    return [region for region in map(Region.from_stored, loads.overwrites(written.overwrites)) if region.rows]


def _numbers(loads: Loads, batch_hash: str) -> dict[str, int]:
    return dict((loads.get(loads.key("written by", batch_hash)) or {}).get("numbers", {}))


def _records(loads: Loads, numbers: list[int]) -> list[Written]:
    stored = loads.get_all(loads.key("written", number) for number in numbers)
    found = (from_stored(Written, record) for record in stored if record and not record.get("is_replaced"))
    return [one for one in found if not any(region.is_whole_table for region in overwrites_after(loads, one))]
