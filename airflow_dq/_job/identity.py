"""Says which batch some rows are: a new one, or one that the target has loaded. docs/batches.md has the rules."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from functools import cached_property

from pyspark.sql import DataFrame

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import CheckJob, Destination, ResolvedLocation
from airflow_dq._core.messages import amount
from airflow_dq._core.plan import Plan
from airflow_dq._core.shapes import Uniqueness
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import repairing
from airflow_dq._job.holdings import Holdings, variants
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Load, Loads
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.ledger.state import from_stored

_RERUNS_AFTER_UPGRADE = timedelta(days=7)
_RUNS_REMEMBERED = 20
_FIRST_OF_STREAM = re.compile(r"stream/[0-9a-f-]{36}/0")
_BETWEEN = r"(?:[-_./]|/\w+=)?"  # the parts of a date in a path
_ANY_DATE = re.compile(rf"(?<!\d)20\d\d{_BETWEEN}[01]\d{_BETWEEN}[0-3]\d(?!\d)")


def place_of(env: SparkEnvironment, source: ResolvedLocation) -> str:
    """A digest of where rows are read. One connection id may lead to another database in each environment."""
    address = source.address
    if source.kind == "path":
        address = env.store(address).canonical(address)
    elif source.kind == "jdbc":
        address = {**env.credentials.get(address, {}), **source.options}["url"].split("?")[0]
    return key_of(source.kind, address, source.options.get("dbtable"), source.options.get("query"), source.where)


def source_key(env: SparkEnvironment, loads: Loads, source: ResolvedLocation) -> str:
    """Of the record that says whether a source, whatever its where, was read whole or incrementally."""
    return loads.key("source", place_of(env, replace(source, where=None)))


def identifying_columns(plan: Plan, source: Table) -> list[str]:
    """The columns by which an edited row is still the same row: the suite's key, or a unique one, or id."""
    unique = [rule.shape.columns for rule in plan.rules if isinstance(rule.shape, Uniqueness)]
    known = Names(source.frame.schema)
    for candidate in [plan.key, *unique, ["id"]]:
        found = [known.get(name.strip("`")) for name in candidate]
        if found and all(found):
            return [column.name for column in found if column]
    return []


@dataclass
class _LastLoad:
    """The record of a place. It is stored, so fields are only added."""

    batch: str
    is_reused: bool = False  # whether the place has held other batches
    runs: list[str] = field(default_factory=list)  # the tasks' runs that have published this one
    repeaters: list[str] = field(default_factory=list)  # those of them that only found another run's rows again


class Identity:
    """`content` is the number of the source's rows and their fingerprint."""

    def __init__(
        self,
        env: SparkEnvironment,
        holdings: Holdings,
        job: CheckJob,
        to: Destination,
        source: Table,
        content: tuple[int, int],
    ) -> None:
        self._holdings, self._job, self._to, self._source = holdings, job, to, source
        self._loads, self._run, self._rows = holdings.loads, to.run, content[0]
        self.place, self.content = place_of(env, job.source), f"{content[0]}:{content[1]}"
        # These records outlast the table, because the batches' rows in the quarantine do.
        series = (job.plan.suite, job.plan.dataset)
        # A where may be written anew for each run, as with now(), and yet select the same rows.
        whole = place_of(env, replace(job.source, where=None))
        self._place_key, self._whole_key = key_of("place", *series, self.place), key_of("whole", *series, whole)
        self._content_key = key_of("content", job.plan.suite, whole, self.content)
        self._source_key = source_key(env, self._loads, job.source)
        self._is_single_task = bool(to.run and to.run.is_task and not to.run.is_mapped)
        self._run_key = key_of("run", *series, to.run and to.run.key)
        self._is_unchanged = False  # whether the batch has these very rows already

    @cached_property
    def batch(self) -> str:
        return self._stated() if self._to.batch else self._by_default()

    def published_as(self) -> str | None:
        """The batch as which these very rows were published, if any. This reads no row of the source."""
        found = self._loads.get(self._content_key) or {"batch": self._new_id}
        batch = self._stated() if self._to.batch else found["batch"]
        load = self._holdings.target.load(batch)
        return batch if load and load.is_published and load.content == self.content else None

    def note(self) -> None:
        """Let later runs find the batch."""
        if self._run is None:  # rows that a caller holds have no place
            return
        last = self._last_here or _LastLoad(self.batch)
        if last.batch != self.batch:
            last = _LastLoad(self.batch, is_reused=True)
        is_repeater = self._is_unchanged and (self._run.key in last.repeaters or self._run.key not in last.runs)
        last.repeaters = [key for key in last.repeaters if key in last.runs and key != self._run.key]
        if self._run.is_task and is_repeater and last.runs:
            last.repeaters.append(self._run.key)
        if self._run.is_task and self._run.key not in last.runs:
            last.runs = [*last.runs[-_RUNS_REMEMBERED:], self._run.key]
        self._loads.put(self._place_key, asdict(last))
        others = {
            self._run_key: self._is_single_task,
            self._whole_key: True,
            self._content_key: self.batch != self._new_id,
        }
        for key in (key for key, is_needed in others.items() if is_needed):
            self._loads.put(key, {"batch": self.batch})

    @property
    def _last_here(self) -> _LastLoad | None:
        stored = self._loads.get(self._place_key)
        return from_stored(_LastLoad, stored) if stored else None

    def _stated(self) -> str:
        """An id belongs to the dataset that first used it."""
        dataset = self._job.plan.dataset
        for batch in variants(self._to.batch, dataset):
            load = self._holdings.target.load(batch)
            if load and self._only_holds_a_copy(batch, load):
                continue
            if not load or load.dataset in (None, dataset) or (load.place, load.content) == (self.place, self.content):
                break
        if _FIRST_OF_STREAM.fullmatch(batch) and not (load or self._holdings.target.holds(batch)):
            self._refuse_rows_of_other_streams()
        return batch

    def _only_holds_a_copy(self, batch: str, load: Load) -> bool:
        """A run that came before its file has taken the last one's partitions or keys. Its rerun must leave them."""
        takes_over = self._to.mode in ("merge", "overwrite_partitions") and not self._to.partitions
        return takes_over and load.is_copy and load.content != self.content and not self._overlap(batch)[1]

    def is_unrelated_to(self, batch: str) -> bool:
        """Whether the batch has rows, and the source has none of them, changed or not."""
        held, shared = self._overlap(batch)
        return bool(held and self._rows) and not (shared or self._overlap(batch, self._key)[1])

    @property
    def _key(self) -> list[str]:
        """None in a merge, where new changes share keys."""
        return [] if self._to.mode == "merge" else identifying_columns(self._job.plan, self._source)

    def _refuse_rows_of_other_streams(self) -> None:
        """A stream that has lost its checkpoint starts again from its first row."""
        shared = self._rows_stored_already()
        if shared and 2 * shared >= min(self._rows, sum(rows.count() for rows in self._stored)):
            raise JobError(
                f"Nothing was written: this stream's checkpoint is new, but {self._to.target} or its quarantine has "
                f"{amount(shared, 'row')} of it already. Restore the old checkpoint, start the stream after those "
                "rows, or drop the target and the quarantine."
            )

    @cached_property
    def _stored(self) -> list[DataFrame]:
        return [*self._holdings.all_in_target(), *self._holdings.all_in_quarantine()]

    def _rows_stored_already(self) -> int:
        return self._rows_among(self._stored) if self._stored else 0

    def _rows_among(self, stored: list[DataFrame], by: Collection[str] = ()) -> int:
        others = repairing.without(self._source, stored, self._holdings.target, self._job.plan.repairs, by)
        return self._rows - others.count()

    @cached_property
    def _new_id(self) -> str:
        source = self._job.source
        named = source.address if source.kind in ("path", "table") else source.options.get("dbtable", "")
        name = re.sub(r"[^\w.=-]", "_", named.rpartition("/")[2])[:60] or source.kind
        return f"{name}/{self._content_key[:12]}"

    def _by_default(self) -> str:
        keys = [self._content_key, self._run_key, self._whole_key, self._place_key]
        same_rows, own, of_whole, _ = (found["batch"] if found else "" for found in self._loads.get_all(keys))
        load = self._holdings.target.load(same_rows or self._new_id)
        if load and load.content == self.content:
            self._refuse_returning_rows(same_rows or self._new_id, load)
            self._is_unchanged = True
            return same_rows or self._new_id
        if last := self._last_here:
            is_own_run = bool(self._run and self._run.key in last.runs)
            if self._run and self._run.key in last.repeaters and self._came_before_its_file(last.batch):
                is_own_run = False
            if self._replaces(last.batch, is_here=True, is_reused=last.is_reused, is_own_run=is_own_run):
                return last.batch
        elif own and self._replaces(own, is_here=False, is_own_run=True):
            return own
        elif of_whole and self._replaces(of_whole, is_here=False):
            return of_whole
        elif released := self._released_batch():
            return released
        self._refuse_rows_of_increments()
        return next(new for new in variants(self._new_id) if not self._holdings.target.load(new))

    def _came_before_its_file(self, batch: str) -> bool:
        """For a run that last found only that batch's rows again, and now finds others."""
        if self._names_its_day or self._to.mode == "overwrite" or not self._rows or self._overlap(batch)[1]:
            return False
        if self._to.mode == "append" and self._overlap(batch, self._key)[1]:
            raise self._cannot_tell(batch, f"has keys of batch '{batch}', but none of its rows")
        return True

    def _refuse_returning_rows(self, batch: str, load: Load) -> None:
        """A status that goes from open to closed and back is no rerun, and only the order of batches would tell."""
        last, merge, run = self._last_here, self._to.merge, self._run
        is_own_run = run and run.is_task and run.key == load.run
        if merge and not merge.order and last and last.batch != batch and not is_own_run:
            raise self._cannot_tell(batch, f"has the rows of batch '{batch}' again, after others")

    def _refuse_to_undo_later_changes(self, batch: str, load: Load) -> None:
        """As a new batch, a corrected file would win over the batches that have changed its keys since."""
        if self._to.merge and not self._to.merge.order and load.number < self._loads.state.loads:
            held, shared = self._overlap(batch)
            if shared and held + self._holdings.removed(load) < load.rows_kept + load.rows_dropped:
                raise self._cannot_tell(batch, f"has {amount(shared, 'row')} of batch '{batch}', which others followed")

    def _refuse_rows_of_increments(self) -> None:
        if self._to.mode != "append" or not (self._loads.get(self._source_key) or {}).get("is_incremental"):
            return
        if shared := self._rows_stored_already():
            raise JobError(
                f"Nothing was written: an incremental gate has loaded {amount(shared, 'row')} of "
                f"{self._job.source} already. Make the source incremental, or set batch_id (--batch) to add "
                "them again."
            )

    def _replaces(self, batch: str, *, is_here: bool, is_reused: bool = False, is_own_run: bool = False) -> bool:
        """Whether these rows are a new version of that batch, which has other rows. Stop if that cannot be told."""
        load, mode, run = self._holdings.target.load(batch), self._to.mode, self._run
        is_next_on_schedule = bool(load and load.is_scheduled and run and run.is_scheduled and not is_own_run)
        # Then the place is that of one load, and not one to which each load is delivered.
        is_dated = is_here and self._names_its_day and not is_reused and not is_next_on_schedule
        if is_own_run and (is_dated or mode == "overwrite"):
            return True
        if not self._rows:
            return is_dated or (is_own_run and is_here and not is_reused)
        if mode in ("merge", "overwrite") and not (is_own_run or is_dated):
            if load and is_here and not (is_reused or is_next_on_schedule):
                self._refuse_to_undo_later_changes(batch, load)
            return False
        held, shared = self._overlap(batch)
        if not held:
            return is_own_run and not is_reused and load is not None and not load.rows_kept + load.rows_dropped
        if shared == held:  # so nothing is lost
            return True
        key = self._key
        if is_own_run and not is_reused:
            if shared or self._overlap(batch, key)[1]:
                return True
        elif is_dated and shared and mode != "merge":
            return True
        if load is None:  # its table was dropped, and only its quarantined rows are left
            return bool(shared) or is_dated
        may_be_dated = is_here and not is_reused and not is_next_on_schedule and _ANY_DATE.search(self._place_text)
        if mode == "append" and (shared or is_own_run or is_dated or (may_be_dated and self._overlap(batch, key)[1])):
            raise self._cannot_tell(batch, f"has {shared:,} of the {amount(held, 'row')} of batch '{batch}'")
        return False

    def _overlap(self, batch: str, by: list[str] | None = None) -> tuple[int, int]:
        """How many rows the batch has, and how many of them the source has too."""
        stored = self._holdings.rows_of(batch, self._source) if by != [] else []
        if not stored:
            return 0, 0
        return sum(rows.count() for rows in stored), self._rows_among(stored, by or ())

    @property
    def _place_text(self) -> str:
        source = self._job.source
        return " ".join([source.address, source.where or "", *source.options.values()])

    @cached_property
    def _names_its_day(self) -> bool:
        """Whether the place has the run's date in it, as /landing/2026-03-01 does. It then holds one day's rows."""
        if not self._run:
            return False
        text = self._place_text
        days = (self._run.at + timedelta(days=offset) for offset in range(-2, 2))
        return any(
            re.search(rf"(?<!\d){day:%Y}{_BETWEEN}0?{day.month}{_BETWEEN}0?{day.day}(?!\d)", text) for day in days
        )

    def _released_batch(self) -> str | None:
        """Release 0.1 named a batch after its run, and did not note what it had read."""
        run, target, state = self._run, self._holdings.target, self._loads.state
        if not run or not state.inherited_at:
            return None
        for batch in dict.fromkeys([*[run.batch] * run.is_task, *run.earlier_batches]):
            load = target.load(batch)
            if (load and load.dataset is not None) or not (load or target.holds(batch)):
                continue
            if batch == run.batch and not run.is_mapped:
                if self._replaces(batch, is_here=True, is_own_run=True):
                    return batch
            elif self._overlap(batch)[1] and self._replaces(batch, is_here=True, is_own_run=batch == run.batch):
                return batch
        may_be_old = run.at.timestamp() < state.inherited_at + _RERUNS_AFTER_UPGRADE.total_seconds()
        may_double = self._to.mode == "append" and state.inherited_loads and may_be_old and self._rows
        if may_double and self._rows_stored_already() == self._rows:
            raise self._cannot_tell("", "has only rows that were published before the upgrade")
        return None

    def _cannot_tell(self, batch: str, finding: str) -> JobError:
        replacing = f"'{batch}'" if batch else "their batch's id"
        return JobError(
            f"Nothing was written: {replace(self._job.source, slice=None)} {finding}, so this may be a rerun or a new "
            f"load. Say which with batch_id (--batch): {replacing} replaces those rows, and a new id adds to them."
        )
