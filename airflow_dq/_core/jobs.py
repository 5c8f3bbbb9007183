"""The jobs that a task or the command line hands to Spark, and their answers."""

from __future__ import annotations

import time
import uuid
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Union

from airflow_dq._core.audits import Audit, Audited, StagingName
from airflow_dq._core.errors import JobError, QuarantineMissing, SourceMissing, SuiteError
from airflow_dq._core.measurements import Drops, Fingerprints, Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._core.slices import Increment, ReleasedSlice, Slice
from airflow_dq._core.wire import digest, serializable

MODES = ("overwrite", "overwrite_partitions", "append", "merge")
OWN_TARGET = "target"  # the reference that is the gate's target, unless one of that name is given


@serializable
@dataclass(frozen=True)
class ResolvedLocation:
    """Where rows are. `kind` is path, table, query, jdbc or dataframe. A jdbc address is a connection id or URL."""

    kind: str
    address: str
    format: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    schema: str | None = None
    where: str | None = None
    incremental: str | bool | None = None  # a column, or True for new files or commits
    lookback: str | None = None  # a number, or a number of seconds and an s
    slice: Slice | None = None  # without one, an incremental source is read whole
    inherited_options: list[str] = field(default_factory=list)  # stated for the location that this one overrides

    @property
    def replace_where(self) -> str:
        """Delta's option, by which an overwrite removes only some rows."""
        return next((value for name, value in self.options.items() if name.lower() == "replacewhere"), "")

    def __str__(self) -> str:
        if self.kind == "jdbc":
            return f"{self.options.get('dbtable', 'the query')} at {self.address}"
        names = {"path": self.address, "table": f"table {self.address}", "query": "the query"}
        return names.get(self.kind, "the DataFrame")


# Reader options for each jdbc address. They hold passwords, so they are never part of a job.
Credentials = dict[str, dict[str, str]]


@serializable
@dataclass(frozen=True)
class Merge:
    """How mode merge matches rows, and which of them wins."""

    key: list[str]
    order: str | None = None  # the column whose greatest value wins
    delete_when: str | None = None  # SQL that is TRUE for a row that deletes its key


@serializable
@dataclass(frozen=True)
class Invocation:
    """The run that publishes. It tells a rerun from a new load where the rows alone do not."""

    key: str  # the same for a task's retries, and when its date is run again
    at: datetime
    batch: str  # the default id of an incremental load, and in release 0.1 of any
    is_task: bool = False  # or else a command, whose key is only its time
    is_mapped: bool = False
    is_backfill: bool = False
    is_scheduled: bool = False
    due: datetime | None = None  # of a scheduled run: the end of its interval, whose start may be its date
    is_left_behind: bool = False  # whether it halted, and a run for a later date has published since
    earlier_batches: list[str] = field(default_factory=list)  # that the history shows for this source and target


@serializable
@dataclass(frozen=True)
class Destination:
    target: ResolvedLocation | None  # None if the caller takes the kept rows itself
    mode: str  # one of MODES, or "create" for a target that must not exist yet
    batch: str  # empty unless it is stated
    quarantine: ResolvedLocation | None = None
    partition_by: list[str] = field(default_factory=list)
    allow_empty: bool = False
    discard: bool = False  # whether dropped rows may be thrown away
    # What overwrite_partitions replaces, if that is stated: the values of each column, as text.
    partitions: dict[str, list[str | None]] = field(default_factory=dict)
    merge: Merge | None = None
    started: float = field(default_factory=time.time)  # of two tries of a batch, the later one has the last word
    run: Invocation | None = None
    mark_rows: bool = False  # whether a table that another program made gets the columns _dq_suite and _dq_batch
    quarantine_retention: float | None = None  # the seconds after which the gate's own quarantined rows go

    @property
    def gate(self) -> str:
        """The DAG and the task that publish, whatever the run. Empty for a command."""
        return "/".join(self.run.key.split("/")[:2]) if self.run and self.run.is_task else ""

    @property
    def effective_mode(self) -> str:
        """Only "overwrite" here replaces the whole target."""
        is_partial = self.mode == "overwrite" and self.target and self.target.replace_where
        return "overwrite_partitions" if is_partial else self.mode

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [location for location in (self.target, self.quarantine) if location]


@serializable
@dataclass(frozen=True)
class CheckJob:
    plan: Plan
    source: ResolvedLocation
    references: dict[str, ResolvedLocation]
    with_fingerprints: bool = False  # for a publish that follows; it makes the check read every column
    stated_source: ResolvedLocation | None = None  # the suite's own, which is all that a later replay knows
    destination: Destination | None = None  # where the publish will write, if that is known by now
    publishers: int = 1  # how many publishes take the rows that it stages. With none, each reads the source again
    publishes_at_once: bool = False  # in the same process, so that the check may create an empty table for its rows
    work_dir: str = ""
    may_be_approved: bool = False  # whether a person is asked on a halt
    waits: float = 0  # the seconds for which that person may take
    increment: Increment | None = None  # which the check of an incremental gate finds
    released: list[ReleasedSlice] = field(default_factory=list)  # the newest first
    audit: Audit | None = None  # then the source is the target, and the rows are those of its staging
    audited: Audited | None = None  # which its check finds
    is_one_of_several: bool = False  # tables that load as one, so that its own verdict is not the last word
    parents: dict[str, Decision] = field(default_factory=dict)  # of those, by reference. Only the job fills them in

    @property
    def reads_own_target(self) -> bool:
        return OWN_TARGET in self.plan.references and OWN_TARGET not in self.references

    @property
    def needs_destination(self) -> bool:
        """Whether the rows to judge, or their verdict, depend on what the target holds."""
        return self.reads_own_target or bool(self.increment or (self.source.incremental and self.with_fingerprints))

    def on_slice(self, chosen: Slice | None) -> CheckJob:
        return replace(self, source=replace(self.source, slice=chosen))

    @property
    def inputs(self) -> list[ResolvedLocation]:
        return [self.source, *self.references.values()]

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [*self.inputs, *(self.destination.locations if self.destination else [])]


@serializable
@dataclass(frozen=True)
class CheckJobs:
    """Several checks in one session. One that fails does not stop the others."""

    checks: list[CheckJob]

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [location for check in self.checks for location in check.locations]


@serializable
@dataclass(frozen=True)
class CheckTogether:
    """Tables that load as one, by name and with parents first. A reference of such a name is that table."""

    checks: dict[str, CheckJob]

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [location for check in self.checks.values() for location in check.locations]


@serializable
@dataclass(frozen=True)
class Decision:
    """What was checked, and which of its rows are dropped. A publish needs nothing else from the check."""

    check: CheckJob
    rows: int
    rows_dropped: int
    drops: Drops
    fingerprints: Fingerprints | None
    staging: str = ""  # as in `Measurements`
    if_approved: Decision | None = None  # of a halt about which a person is asked

    @property
    def content(self) -> str:
        return f"{self.rows}:{self.fingerprints.rows if self.fingerprints else ''}"


@serializable
@dataclass(frozen=True)
class PublishJob:
    decision: Decision
    destination: Destination
    scratch: str = ""  # where rows for a table wait to be verified
    work_dir: str = ""  # a lasting folder that all tasks share, for the ledger of a table whose own is out of reach

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [*self.decision.check.locations, *self.destination.locations]


@serializable
@dataclass(frozen=True)
class PublishTogether:
    publishes: list[PublishJob]  # parents first

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [location for publish in self.publishes for location in publish.locations]


@serializable
@dataclass(frozen=True)
class StageJob:
    """Makes a table's staging anew, or with `task` takes back what that task's earlier try wrote there."""

    table: ResolvedLocation
    suite: str
    name: str
    seconds: float  # for which it is kept
    work_dir: str  # as in `PublishJob`
    by_name: bool  # whether the user's job is given its name
    by_setting: bool  # or Spark settings
    task: str = ""
    may_rewind: bool = False  # if no other task of the job runs beside that one

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [self.table]


@serializable
@dataclass(frozen=True)
class ReplayJob:
    plan: Plan  # of the rules that can hold a row back
    references: dict[str, ResolvedLocation]
    quarantine: ResolvedLocation
    target: ResolvedLocation
    source: ResolvedLocation | None  # not read: it says how the quarantine's text is spelled
    batches: list[str]  # none means all
    partition_by: list[str]
    dry_run: bool
    scratch: str = ""
    work_dir: str = ""  # as in `PublishJob`
    mode: str | None = None  # append or merge. Default: merge, as the gate did, if that was its last mode
    merge: Merge | None = None  # set with mode merge

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [self.quarantine, self.target, *self.references.values()]


@serializable
@dataclass(frozen=True)
class ConstraintJob:
    plan: Plan  # of the rules that may become constraints
    table: ResolvedLocation
    left_out: dict[str, str]  # the other rules, and why
    dry_run: bool

    @property
    def locations(self) -> list[ResolvedLocation]:
        return [self.table]


@serializable
@dataclass(frozen=True)
class RowsJob:
    check: CheckJob  # of one rule
    output: str

    @property
    def locations(self) -> list[ResolvedLocation]:
        return self.check.locations


@serializable
@dataclass(frozen=True)
class Quarantined:
    """What one batch has in a quarantine. A row counts for each rule that it broke."""

    rows: int
    rules: dict[str, int]
    removed: int = 0  # rows that were purged or have expired, since it was published


@serializable
@dataclass(frozen=True)
class Removed:
    """From a quarantine."""

    by_suite: dict[str, int] = field(default_factory=dict)
    left: dict[str, dict[str, Quarantined]] = field(default_factory=dict)  # by suite, of each batch that lost rows

    @property
    def rows(self) -> int:
        return sum(self.by_suite.values())


@serializable
@dataclass(frozen=True)
class Replayed:
    rows_moved: int = 0
    rows_remaining: int = 0
    reasons: dict[str, int] = field(default_factory=dict)  # remaining rows by rule
    remaining: dict[str, Quarantined] = field(default_factory=dict, compare=False)  # the same rows, by batch
    failed_casts: dict[str, int] = field(default_factory=dict)  # moved rows, by the repair in which a cast failed

    def to_dict(self) -> dict[str, Any]:
        """What users get, whose size does not grow with the batches."""
        counts = {"rows_moved": self.rows_moved, "rows_remaining": self.rows_remaining, "reasons": self.reasons}
        return {**counts, "failed_casts": self.failed_casts} if self.failed_casts else counts


@serializable
@dataclass(frozen=True)
class Synced:
    added: dict[str, str]  # SQL by constraint
    removed: list[str]
    unchanged: list[str]
    left_out: dict[str, str]


@serializable
@dataclass(frozen=True)
class Shrunk:
    """A partition that lost more than half of its rows."""

    partition: str  # such as day=2026-03-01. These are row values, so they stay out of task logs and XCom
    rows_before: int
    rows_after: int


@serializable
@dataclass(frozen=True)
class Published:
    rows_kept: int  # these differ from the check's if another batch brought some of the same keys meanwhile
    rows_dropped: int
    target_written: bool
    rows_replaced: int | None = None  # the target's rows that overwrite_partitions or merge removed or replaced
    shrunk: list[Shrunk] = field(default_factory=list)  # the worst, at most ten
    dropped_by_rule: dict[str, int] = field(default_factory=dict)
    batch: str = ""
    quarantined_as: str = ""  # the batch's id there. Empty if the quarantine was left as it was
    remark: str = ""  # why less was written than one would expect
    table_folder: str | None = field(default=None, compare=False)  # of the target, as in `Measurements`
    expired: Removed | None = None  # by `quarantine_retention`


@serializable
@dataclass(frozen=True)
class Failure:
    kind: str
    lines: list[str]
    detail: str = ""  # the engine's own words, which may quote rows and so stay out of logs

    def about(self, table: str) -> Failure:
        return replace(self, lines=[f"Table '{table}': {line}" for line in self.lines])

    def error(self, detail_file: str | None = None) -> Exception:
        lines = list(self.lines)
        if detail_file:
            lines[-1] += f"\nThe engine's own words, which may quote rows, are in {detail_file}"
        known = {error.__name__: error for error in (SuiteError, SourceMissing, QuarantineMissing)}
        return known.get(self.kind, JobError)(*lines)


@serializable
@dataclass(frozen=True)
class Measured:
    """The answer to `CheckJobs` and `CheckTogether`, in their order."""

    results: list[Measurements | Failure]


@serializable
@dataclass(frozen=True)
class PublishedAll:
    """The answer to `PublishTogether`, as far as it came."""

    results: list[Published]
    failure: Failure | None = None
    failed: int = 0  # the number of its publish


Job = Union[
    CheckJob,
    CheckJobs,
    CheckTogether,
    PublishJob,
    PublishTogether,
    StageJob,
    ReplayJob,
    ConstraintJob,
    RowsJob,
]
Result = Union[Measurements, Measured, Published, PublishedAll, StagingName, Replayed, Synced, Failure]


def with_scratch(job: Job, folder: str) -> Job:
    if isinstance(job, PublishTogether):
        return PublishTogether([replace(one, scratch=folder) for one in job.publishes])
    return replace(job, scratch=folder) if isinstance(job, (PublishJob, ReplayJob)) else job


def failure_in(result: Result, job: Job) -> Failure | None:
    """What makes the whole job fail. One suite of a monitor does not, and neither does an empty quarantine."""
    if isinstance(result, PublishedAll):
        return result.failure
    parts = result.results if isinstance(result, Measured) and isinstance(job, CheckTogether) else [result]
    return next((one for one in parts if isinstance(one, Failure) and one.kind != QuarantineMissing.__name__), None)


@serializable
@dataclass(frozen=True)
class Request:
    """A job and a number used once, so that no earlier answer can be taken for this one's."""

    job: Job
    # Spark settings without their secrets, for a driver whose command line another program makes.
    conf: dict[str, str] = field(default_factory=dict)
    default_conf: dict[str, str] = field(default_factory=dict)
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def fingerprint(self) -> str:
        return digest(self)


@serializable
@dataclass(frozen=True)
class Answer:
    request: str  # the request's fingerprint
    result: Result
