"""Writes the arguments with which a command reads the rows that a check has judged."""

import re
import shlex
from collections.abc import Mapping

from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.report import Report
from airflow_dq._suite.model import Suite

_FLAGS = {"path": "--source", "table": "--table"}
_TIME = re.compile(r"\d{4}-?\d\d-?\d\d([T ][\d:.+Z-]+)?")


def arguments(suite: Suite, job: CheckJob, variables: Mapping[str, object], report: Report) -> str | None:
    """None if the suite has no file, or no command can reach its rows."""
    if not (suite._file and suite._file.path and suite._folder) or job.source.kind == "dataframe":
        return None
    words = [str(suite._folder / suite._file.path.name)]
    if report.kept_staging:
        words += ["--table", report.kept_staging.table]
    elif job.source.kind in _FLAGS:
        words += [_FLAGS[job.source.kind], job.source.address]
    for name, place in job.references.items():
        if name not in suite.references and place.kind == "path":
            words += ["--ref", f"{name}={place.address}"]
    for name, value in variables.items():  # any other value than a time may be a secret
        words += ["--var", f"{name}={value if _TIME.fullmatch(str(value)) else 'VALUE'}"]
    return shlex.join([*words, "--at", job.plan.now.isoformat("T", "seconds")])
