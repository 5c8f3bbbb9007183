"""The gate's steps: compile, measure, compare with the history, decide, record and publish.

Every way in compiles a job with `compiler.check_job`, and then calls `check` and `publish`. They differ in
where Spark runs, which is the `Runner`, and in how they show the report.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from airflow_dq._core import policy
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob, Decision, Destination, Published, PublishJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._core.report import Halted, Report
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:  # parsing a DAG must not load SQLAlchemy's dialects
    from airflow_dq.history._entries import Origin
    from airflow_dq.history._store import HistoryStore


class Runner(Protocol):
    """Runs jobs on some Spark. It raises `SuiteError` or `JobError` if one cannot run."""

    def measure(self, job: CheckJob) -> Measurements: ...

    def publish(self, job: PublishJob) -> Published: ...


@dataclass(frozen=True)
class Checked:
    report: Report
    decision: Decision
    entry: int | None = None  # its id in the history
    table_folder: str | None = None  # as in `Measurements`


def check(runner: Runner, job: CheckJob, history: "HistoryStore | None", origin: "Origin | None" = None) -> Checked:
    """Return the result, whatever the verdict. `origin` names the history's entry; the default is the plan's time."""
    plan = job.plan
    if history is None:
        require_no_need_of_history(plan.suite, plan)
        measured = runner.measure(job)
        return Checked(policy.decide(plan, measured), _decision(job, measured), None, measured.table_folder)
    from airflow_dq.history import _comparison
    from airflow_dq.history._entries import Origin

    origin = origin or Origin(plan.now.isoformat(), plan.now)
    history.require_reachable()  # before the job is run, not after it
    measured = runner.measure(job)
    if measured.profile:  # times are compared with the entry's date, so that a late run or a rerun is no change
        measured = replace(measured, profile=measured.profile.later_by(origin.at - plan.now))
    report = policy.decide(plan, measured, _comparison.trends(history, plan, measured, origin))
    awaits_publish = job.with_fingerprints and report.verdict != "halt"
    entry = history.record(plan, report, origin, awaits_publish, measured)
    return Checked(report, _decision(job, measured), entry, measured.table_folder)


def publish(runner: Runner, checked: Checked, destination: Destination, history: "HistoryStore | None") -> Published:
    """Write the very rows that were checked. Raise `Halted` on a halt."""
    require_publishable(checked.report, destination)
    published = runner.publish(PublishJob(checked.decision, destination))
    if history and checked.entry is not None:
        history.mark_published(checked.entry, destination)
    return published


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


def _decision(job: CheckJob, measured: Measurements) -> Decision:
    drops = policy.drops(job.plan, measured.rules)
    return Decision(job, measured.rows, measured.rows_dropped, drops, measured.fingerprints)
