"""airflow-dq check, for several suites in one session."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_dq import _no_verdict, _pipeline
from airflow_dq._cli import reporting, running, terminal
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, CheckJobs
from airflow_dq._core.report import ERROR, Report
from airflow_dq._suite import compiler, usage
from airflow_dq._suite.model import Suite, require_distinct

if TYPE_CHECKING:
    from airflow_dq.history._entries import Origin
    from airflow_dq.history._store import HistoryStore


@dataclass(frozen=True)
class Run:
    """What the suites share."""

    references: Mapping[str, str]
    variables: Mapping[str, str]
    now: datetime
    history: "HistoryStore | None"
    origin: "Origin | None"

    def job(self, suite: Suite) -> CheckJob:
        if self.history is None:
            _pipeline.require_no_need_of_history(suite.name, suite)
        job = compiler.check_job(
            suite, source=None, references=self.references, variables=self.variables, now=self.now, folder=Path.cwd()
        )
        running.credentials(job.locations)  # so that an unknown connection stops only this suite
        return job


def check(files: list[Path], run: Run, engine: str, conf: list[str] | None, as_json: bool) -> int:
    """Return the exit code. A suite that reaches no verdict does not stop the others."""
    suites, jobs = _loaded(files), {}
    if len(suites) == len(files):  # a suite that is not valid may be the one that knows a name
        usage.require_used(suites.values(), run.variables, run.references)
    reports: dict[str, Report] = {}

    def apart(suite: Suite) -> AbstractContextManager[None]:
        return _no_verdict.contained(run.history, suite, run.variables, run.origin, reports, terminal.complain)

    for suite in suites.values():
        with apart(suite):
            jobs[suite.name] = run.job(suite)
    with ExitStack() as session:
        try:
            env = session.enter_context(running.environment_for(engine, conf, CheckJobs(list(jobs.values()))))
        except JobError as error:
            for name in jobs:
                if run.history and run.origin:
                    run.history.record_error(_no_verdict.report_of(suites[name], run.variables, error), run.origin)
            raise
        for name, job in jobs.items():
            with apart(suites[name]):
                reports[name] = _pipeline.check(running.SessionRunner(env), job, run.history, run.origin).report
                if not as_json:
                    reporting.show(reports[name], with_table=False)
    verdicts = Counter([*(reports[name].verdict for name in suites), *[ERROR] * (len(files) - len(suites))])
    if as_json:
        print(json.dumps([reports[name].to_dict() for name in suites], indent=2))
    else:
        print(f"\nSuites: {len(files):,}. " + ", ".join(f"{verdict}: {n:,}" for verdict, n in verdicts.items()))
    return terminal.NO_VERDICT if verdicts[ERROR] else terminal.HALT if verdicts["halt"] else 0


def _loaded(files: list[Path]) -> dict[str, Suite]:
    """By name, and without those that are not valid."""
    suites = []
    for file in files:
        try:
            suites.append(Suite.load(file))
        except SuiteError as error:
            terminal.complain(str(error))
    require_distinct(suites)
    return {suite.name: suite for suite in suites}
