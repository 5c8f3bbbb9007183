"""The gate's steps: compile, measure, compare with the history, decide, record and publish.

Every way in states a `Run`, checks it, and then calls `publish`. They differ in where Spark runs, which is the
`Runner`, and in how they show the report.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Protocol

from airflow_dq._core import policy
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, Decision, Destination, Published, PublishJob, Quarantined
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._core.report import Halted, Report, Waiver
from airflow_dq._core.slices import Claim
from airflow_dq._core.wire import serializable
from airflow_dq._suite.compiler import require_mode_for
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:  # parsing a DAG must not load SQLAlchemy's dialects
    from airflow_dq.history._entries import Origin
    from airflow_dq.history._store import HistoryStore


class Runner(Protocol):
    """Runs checks on some Spark. It raises `SuiteError` or `JobError` if one cannot run."""

    def measure(self, job: CheckJob) -> Measurements: ...

    def discard(self, staging: str) -> None:
        """Remove the rows that a check has staged."""


class Publisher(Protocol):
    def publish(self, job: PublishJob) -> Published: ...


@serializable
@dataclass(frozen=True)
class Checked:
    report: Report
    decision: Decision
    entry: int | None = None  # its id in the history
    table_folder: str | None = None  # as in `Measurements`


@serializable
@dataclass(frozen=True)
class Prepared:
    """A check that is ready for Spark. `job` has its waivers and its slice."""

    job: CheckJob
    waivers: Mapping[str, Waiver] | None = None
    claim: Claim | None = None


def check(runner: Runner, job: CheckJob, history: "HistoryStore | None", origin: "Origin | None" = None) -> Checked:
    """Return the result, whatever the verdict. `origin` names the history's entry; the default is the plan's time."""
    prepared = prepare(job, history, origin)
    return finish(runner, prepared, runner.measure(prepared.job), history, origin)


def finish(
    runner: Runner, prepared: Prepared, measured: Measurements, history: "HistoryStore | None", origin: "Origin | None"
) -> Checked:
    """As `conclude`, and remove staged rows that no publish will take."""
    checked = None
    try:
        checked = conclude(runner, prepared, measured, history, origin)
        return checked
    finally:
        may_be_published = checked and (checked.report.verdict != "halt" or checked.decision.if_approved)
        if measured.staging and not may_be_published:
            runner.discard(measured.staging)


def prepare(job: CheckJob, history: "HistoryStore | None", origin: "Origin | None") -> Prepared:
    plan = job.plan
    if history is None:
        require_no_need_of_history(plan.suite, plan)
        if job.source.incremental and not job.with_fingerprints:
            raise SuiteError(
                "The source is incremental, but this check has no target and no history in which to keep its mark. "
                "Give it a history (--history URL), or remove incremental."
            )
        return Prepared(job)
    from airflow_dq.history import _forgetting, _released, _slices, _waivers
    from airflow_dq.history._entries import Origin

    if plan.private:
        _forgetting.private_values(history, plan)
    origin = origin or Origin.outside_airflow(plan.now)
    waivers = _waivers.covering(history, plan, origin.dag_id, origin.at)
    plan = plan.with_halts_lifted(waivers)
    claim = _slices.claim(history, job, origin) if job.source.incremental and not job.with_fingerprints else None
    job = replace(job, plan=plan).on_slice(claim.slice if claim else None)
    if job.destination:
        job = replace(job, destination=_released.with_batches(history, job, job.destination))
        job = replace(job, released=_released.slices(history, job)) if job.source.incremental else job
    return Prepared(job, waivers, claim)


def conclude(
    runner: Runner, prepared: Prepared, measured: Measurements, history: "HistoryStore | None", origin: "Origin | None"
) -> Checked:
    job = replace(prepared.job, increment=measured.increment, audited=measured.audited, released=[]).on_slice(
        measured.slice
    )
    plan = job.plan
    if history is None:
        report = policy.decide(plan, measured)
        return Checked(report, policy.decision(job, measured, report), None, measured.table_folder)
    from airflow_dq.history import _comparison, _slices
    from airflow_dq.history._entries import Origin

    origin = origin or Origin.outside_airflow(plan.now)
    if measured.profile:  # times are compared with the entry's date, so that a late run or a rerun is no change
        profile = _comparison.without_unknown_headings(history, plan, measured.profile, origin)
        measured = replace(measured, profile=profile.later_by(origin.at - plan.now))
    report = policy.decide(plan, measured, _comparison.trends(history, plan, measured, origin), prepared.waivers)
    report = _with_segments_of_incidents(runner, job, measured, report)
    awaits_publish = job.with_fingerprints and report.verdict != "halt"
    entry = history.record(plan, report, origin, awaits_publish, measured, str(job.source))
    if prepared.claim:
        try:
            _slices.keep(history, job, origin, prepared.claim, entry, has_halted=report.verdict == "halt")
        except JobError:
            history.forget(entry)
            raise
    if report.verdict != "halt" and not awaits_publish:
        supersede(history, entry, takes_all=bool(job.source.incremental))
    return Checked(report, policy.decision(job, measured, report), entry, measured.table_folder)


def supersede(history: "HistoryStore", entry: int, takes_all: bool) -> None:
    from airflow_dq.history import _superseding

    if found := history.entry(entry, reports=False):
        _superseding.by(history, found, takes_all)


def _with_segments_of_incidents(runner: Runner, job: CheckJob, measured: Measurements, report: Report) -> Report:
    """The job finds the segments of the halts that it can foresee. An incident's halt takes a job of its own."""
    foreseen = policy.halting(job.plan, measured)
    rules = [
        replace(rule, action="halt", coverage=Fraction(1), per=[])
        for rule, result in zip(job.plan.rules, report.rules, strict=True)
        if result.outcome == "halt" and result.violations and not result.whole_table and rule.name not in foreseen
    ]
    if not (rules and job.plan.max_records):
        return report
    narrower = replace(job.plan, rules=rules, watch=None)
    try:
        found = runner.measure(replace(job, plan=narrower, with_fingerprints=False, may_be_approved=False)).rules
    except (SuiteError, JobError):  # the halt stands without them
        return report
    results = [replace(r, segments=found[r.name].segments) if r.name in found else r for r in report.rules]
    return replace(report, rules=results)


def publish(runner: Publisher, checked: Checked, destination: Destination, history: "HistoryStore | None") -> Published:
    """Write the very rows that were checked. Raise `Halted` on a halt."""
    require_no_halt(checked.report)
    try:
        published = runner.publish(publish_job(checked, destination, history))
    except BaseException as error:
        record_failed_publish(checked.entry, error, history)
        raise
    record_publish(checked, destination, published, history)
    return published


def publish_job(checked: Checked, destination: Destination, history: "HistoryStore | None") -> PublishJob:
    require_publishable(checked.report, destination)
    require_mode_for(checked.decision.check.source, destination)
    if any(rule.waiver for rule in checked.report.rules):
        from airflow_dq.history import _waivers

        _waivers.require_still_lifted(history, checked.entry, checked.decision.check.plan, checked.report)
    if history and checked.entry is not None:
        from airflow_dq.history import _released, _superseding

        destination = _released.with_batches(history, checked.decision.check, destination)
        if destination.run and _superseding.is_left_behind(history, checked.entry):
            destination = replace(destination, run=replace(destination.run, is_left_behind=True))
    return PublishJob(checked.decision, destination)


def record_publish(
    checked: Checked,
    destination: Destination,
    published: Published,
    history: "HistoryStore | None",
    task_id: str | None = None,
) -> None:
    """`task_id` is the publisher's, if that is a task of its own."""
    if not (history and checked.entry and (entry := history.entry(checked.entry, reports=False))):
        return
    from airflow_dq.history import _events, _quarantines, _released, _superseding

    if published.quarantined_as:
        dropped = Quarantined(published.rows_dropped, published.dropped_by_rule)
        _quarantines.published(history, entry, str(destination.quarantine), published.quarantined_as, dropped)
    if published.expired:
        _quarantines.removed(history, str(destination.quarantine), published.expired)
    _events.published(history, entry, destination, published, task_id or entry.task_id)
    overwrites = destination.effective_mode == "overwrite" and published.target_written
    takes_all = overwrites or bool(checked.decision.check.source.incremental)
    _superseding.by(history, replace(entry, batch=published.batch), takes_all)
    _released.forget_private_marks(history, checked.decision.check)


def record_failed_publish(
    entry: int | None, error: object, history: "HistoryStore | None", task_id: str | None = None
) -> None:
    if not (history and entry):
        return
    from airflow_dq.history import _events

    with suppress(JobError):  # the first error is the one to raise
        if (found := history.entry(entry, reports=False)) and found.verdict != "halt":
            _events.failed(history, found, cause_of_failed_publish(error), task_id or found.task_id)


def cause_of_failed_publish(error: object) -> str:
    return cause_of(error, "publish", prefix="The publish failed: ")


def cause_of(error: object, step: str, prefix: str = "") -> str:
    """Only our own errors are quoted, after `prefix`: no others are sure to hold no row value and no secret."""
    if isinstance(error, SuiteError | JobError):
        return f"{prefix}{error}"
    kind = f" with {type(error).__name__}" if isinstance(error, BaseException) else ""
    return f"The {step} failed{kind}. See its log."


def discard_staged(folder: str, discard_remote: Callable[[], object]) -> None:
    """Remove rows that no publish will take. Only the caller knows how to reach a folder that is not on a disk."""
    from airflow_dq._storage.fs.local_store import LocalStore
    from airflow_dq._storage.write import staging

    with suppress(Exception):  # where they cannot be reached, a later publish removes them
        staging.discard(LocalStore(), folder) if folder.startswith("/") else discard_remote()


def require_no_need_of_history(name: str, suite: Suite | Plan) -> None:
    """For a check without a history, where `watch` and `on_incident: halt` would otherwise do nothing."""
    if suite.watch:
        raise SuiteError(
            f"Suite '{name}' watches its columns, but this check has no history to compare them with. "
            "Give it a history (--history URL, or history=History(url)), or remove watch."
        )
    if "halt" in (suite.on_incident, *(rule.on_incident for rule in suite.rules)):
        raise SuiteError(
            f"Suite '{name}' halts on an incident, but this check has no history in which to find one. "
            "Give it a history, or remove on_incident: halt."
        )


def require_no_halt(report: Report) -> None:
    if report.verdict == "halt":
        raise Halted(report)


def require_publishable(report: Report, destination: Destination) -> None:
    require_no_halt(report)
    if report.rows_dropped and not (destination.quarantine or destination.discard):
        raise SuiteError("Dropped rows have nowhere to go. Pass one of quarantine and discard=True.")
