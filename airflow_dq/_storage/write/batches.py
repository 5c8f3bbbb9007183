"""Says what is written where, and marks rows with their batch."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.jobs import Merge, ResolvedLocation
from airflow_dq._core.wire import serializable
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.ledger.loads import RunDate

BATCH_COLUMNS = ["_dq_suite", "_dq_batch"]
_REPLAY_MARK = "#replay-"


def short_hash(*parts: str) -> str:
    """Stored names hold this hash, so it must never change."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def batch_of(label: str) -> str:
    """The batch of a row whose _dq_batch is this."""
    return label.partition(_REPLAY_MARK)[0]


class Mode(Enum):
    """Which of a target's rows the new rows replace, besides those of an earlier run of their batch."""

    APPEND = "append"  # none
    OVERWRITE_PARTITIONS = "overwrite_partitions"  # those in the partitions that the new rows are in
    OVERWRITE = "overwrite"  # all
    MERGE = "merge"  # those with the same keys
    CREATE = "create"  # none: the target must not exist yet


@serializable
@dataclass(frozen=True)
class Branch:
    """Rows in a snapshot of an Iceberg table, which its readers do not see."""

    table: ResolvedLocation
    name: str
    id: str  # of the load, which the snapshot carries
    commit: list[str]  # the snapshot's parent, and the snapshot
    label: str  # their _dq_batch, if they have one


@dataclass(frozen=True)
class Exchange:
    """What the user's own job did to a staging of the table. The rows to write come in place of `gone`."""

    id: str  # as in `Audited`
    gone: DataFrame | None
    is_append: bool  # whether the job only appended
    is_overwrite: bool  # of the partitions that it wrote
    seen: str  # the table's newest commit, against which this was found to be exact
    base: str  # the commit of which the staging is a copy
    staged: list[str]  # the first and the last commit of a branch that has this very result, if there is one


@dataclass(frozen=True)
class Write:
    """How one batch is written to one location."""

    location: ResolvedLocation
    mode: Mode
    suite: str
    batch: str
    scratch: str  # where rows for a table are staged. Default: in the folder of its ledger
    work_dir: str  # as in `PublishJob`
    partition_by: list[str] = field(default_factory=list)
    partitions: dict[str, list[str | None]] = field(default_factory=dict)  # as in `Destination`, like the next two
    merge: Merge | None = None
    mark_rows: bool = False
    date: RunDate | None = None  # of a task's run
    key: list[str] = field(default_factory=list)  # the columns by which an edited row is still the same row
    branch: Branch | None = None  # on which the check has staged these very rows
    exchange: Exchange | None = None  # in place of what the mode says
    started: float = field(default_factory=time.time)
    from_text: bool = False  # as in the source's `Table`, like the next four
    declared: dict[str, types.DataType] = field(default_factory=dict)
    text_format: TextFormat = field(default_factory=TextFormat)
    declared_text: list[str] = field(default_factory=list)
    omits_nulls: bool = False
    from_json_folder: bool = False  # the source is a folder that a gate has filled from JSON
    is_quarantine: bool = False
    purpose: str = ""  # for those who wait for the lock, if it is neither a publish nor a replay
    work: str = ""  # equal for the tries of one publish, whose batch may be known only under the lock. Default: `batch`
    # In a replay, the fingerprint of the batch's quarantined rows. The rows that it moves are marked with
    # it, so a retry of the replay replaces only those, and a rerun of the batch replaces them too.
    replay: str = ""

    def reading_like(self, source: Table) -> Write:
        names = ("from_text", "declared", "text_format", "declared_text", "omits_nulls")
        return replace(self, **{name: getattr(source, name) for name in names})

    @property
    def has_json_types(self) -> bool:
        """Whether the columns' types come from the values so far, so that later values may show other ones."""
        return self.omits_nulls or self.from_json_folder

    @property
    def work_hash(self) -> str:
        return short_hash(self.suite, self.work or self.batch)

    @property
    def batch_hash(self) -> str:
        return short_hash(self.suite, self.batch)

    @property
    def _moves_replayed_rows(self) -> bool:
        return bool(self.replay) and not self.is_quarantine

    @property
    def label(self) -> str:
        """What marks these rows in a table: the value of _dq_batch."""
        return f"{self.batch}{_REPLAY_MARK}{self.replay}" if self._moves_replayed_rows else self.batch

    @property
    def file_prefix(self) -> str:
        """What marks these rows in a folder: the start of their files' names."""
        prefix = f"dq-{self.batch_hash}-"
        return f"{prefix}r{self.replay}-" if self._moves_replayed_rows else prefix

    def labelled(self, rows: DataFrame) -> DataFrame:
        """The rows with the columns _dq_suite and _dq_batch."""
        columns = [sql.name(name) for name in rows.columns if name not in BATCH_COLUMNS]
        labels = [f"{sql.text(self.suite)} AS _dq_suite", f"{sql.text(self.label)} AS _dq_batch"]
        return rows.selectExpr(*columns, *labels)

    def earlier_rows_sql(self, quote: Callable[[str], str] = sql.text) -> str:
        """The condition for the rows that an append replaces: this batch's, and those replayed from it."""
        replay_prefix = self.label + _REPLAY_MARK
        is_batch = f"_dq_batch = {quote(self.label)}"
        is_replayed = f"left(_dq_batch, {len(replay_prefix)}) = {quote(replay_prefix)}"
        return f"_dq_suite = {quote(self.suite)} AND ({is_batch} OR {is_replayed})"
