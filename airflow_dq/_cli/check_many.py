"""airflow-dq check, for several suites in one session."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from airflow_dq._cli import reporting, running, terminal
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJobs
from airflow_dq._core.report import ERROR, Report
from airflow_dq._run import Run
from airflow_dq._suite import usage
from airflow_dq._suite.model import Suite, require_distinct


def check(files: list[Path], run_of: Callable[[Suite], Run], engine: str, conf: list[str] | None, as_json: bool) -> int:
    """Return the exit code. A suite that reaches no verdict does not stop the others."""
    suites = _loaded(files)
    runs, ready = list(map(run_of, suites.values())), []
    if len(suites) == len(files):  # a suite that is not valid may be the one that knows a name
        usage.require_used(suites.values(), runs[0].variables, runs[0].references)
    reports: dict[str, Report] = {}
    for run in runs:
        with run.apart(reports, terminal.complain):
            running.credentials(run.job.locations)  # so that an unknown connection stops only this suite
            ready.append(run)
    with ExitStack() as session:
        try:
            env = session.enter_context(running.environment_for(engine, conf, CheckJobs([run.job for run in ready])))
        except JobError as error:
            for run in ready:
                run.record_error(run.report_of(error))
            raise
        for run in ready:
            with run.apart(reports, terminal.complain):
                reports[run.suite.name] = report = run.check(running.SessionRunner(env)).report
                if not as_json:
                    reporting.show(report, with_table=False)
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
