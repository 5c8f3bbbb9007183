"""One check of one suite, as every way in states it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dq import _pipeline
from airflow_dq._core.audits import Audit
from airflow_dq._core.errors import InvalidRule, JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, Destination
from airflow_dq._core.report import ERROR, Report, RuleResult
from airflow_dq._core.variables import in_text
from airflow_dq._suite import command_line, compiler
from airflow_dq._suite.model import Suite

if TYPE_CHECKING:  # parsing a DAG must not load SQLAlchemy's dialects
    from airflow_dq.history._entries import Origin
    from airflow_dq.history._store import HistoryStore


@dataclass(frozen=True)
class Run:
    """Whatever leads up to the verdict goes inside `recording_errors`, so that a failed suite does not stay green."""

    suite: Suite
    source: Any = None  # in place of the suite's own, as are the references
    references: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, object] | None = None
    now: datetime | None = None
    folder: Path = field(default_factory=Path.cwd)  # what paths are relative to
    history: "HistoryStore | None" = None
    origin: "Origin | None" = None
    destination: Destination | None = None
    is_published_later: bool = False  # by other tasks, whose destination may not be known yet
    # These five are as in `CheckJob`.
    work_dir: str = ""
    publishers: int = 1
    publishes_at_once: bool = False
    may_be_approved: bool = False
    audit: Audit | None = None

    @property
    def values(self) -> dict[str, object]:
        return self.suite._with_default_values(self.variables)

    @property
    def needs_destination(self) -> bool:
        """As that of `CheckJob`, before there is one."""
        if self.audit:
            return True
        suite = self.suite
        source = compiler.resolve_location(suite, self.source, suite.source, self.values, self.folder, "source")
        return compiler.reads_own_target(suite, self.references) or bool(source.incremental and self.is_published_later)

    def compile(self) -> CheckJob:
        job = compiler.check_job(
            self.suite,
            source=self.source,
            references=self.references,
            variables=self.variables,
            now=self.now,
            folder=self.folder,
            with_fingerprints=self.is_published_later or bool(self.destination and self.destination.target),
            destination=self.destination,
        )
        same = ("work_dir", "publishers", "publishes_at_once", "may_be_approved", "audit")
        return replace(job, **{name: getattr(self, name) for name in same})

    @cached_property
    def job(self) -> CheckJob:
        """What `check` runs. Ask for it before Spark is started, to fail early."""
        if self.history is None:
            _pipeline.require_no_need_of_history(self.suite.name, self.suite)
        return self.compile()

    def check(self, runner: _pipeline.Runner) -> _pipeline.Checked:
        checked = _pipeline.check(runner, self.job, self.history, self.origin)
        if self.history and checked.entry and (arguments := self.arguments_for(checked)):
            self.history.update(checked.entry, arguments=arguments)
        return checked

    def arguments_for(self, checked: _pipeline.Checked) -> str | None:
        """With which `airflow-dq rows` finds the rows of a halt."""
        if checked.report.verdict != "halt":
            return None
        return command_line.arguments(self.suite, checked.decision.check, self.variables or {}, checked.report)

    @contextmanager
    def recording_errors(self, on_error: Callable[[Report], object] = lambda report: None) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            report = self.report_of(error)
            on_error(report)
            self.record_error(report)
            raise

    @contextmanager
    def apart(self, reports: dict[str, Report], say: Callable[[str], object]) -> Iterator[None]:
        """As `recording_errors`, for one of several suites: its error goes into `reports`, and stops no other."""
        try:
            with self.recording_errors():
                yield
        except (SuiteError, JobError, OSError) as error:
            reports[self.suite.name] = self.report_of(error)
            say(f"Suite '{self.suite.name}' reached no verdict: {error}")

    def record_error(self, report: Report) -> None:
        if self.history and self.origin:
            with suppress(JobError):  # the first error is the one to raise
                self.history.record_error(report, self.origin)

    def report_of(self, error: object) -> Report:
        """Its `escalation` is the cause."""
        cause = _pipeline.cause_of(error, "check")
        suite, dataset = self.suite, self.suite.name
        with suppress(InvalidRule):
            values = suite._with_default_values(self.variables if isinstance(self.variables, Mapping) else None)
            dataset = in_text(suite.dataset or suite.name, values)
        rules = [
            RuleResult(
                *(str(rule.name), rule.kind, str(rule.action or suite.defaults.action), 0, 0, False, ERROR),
                message="The rule could not run",
                description=rule.description,
                owner=rule.owner,
                dimension=rule._dimension,
            )
            for rule in suite.rules
        ]
        return Report(suite.name, 0, 0, ERROR, rules, "", "", cause, dataset)
