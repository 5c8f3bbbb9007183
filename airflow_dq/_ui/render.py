"""Fills the templates, and has the words and addresses that they share."""

import base64
import hashlib
import re
import shlex
from collections.abc import Sequence
from datetime import datetime
from importlib import resources
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_dq import _display
from airflow_dq._core.messages import amount, percent
from airflow_dq._core.report import Report, RuleResult

VIEW = re.compile(r"(\./|dag|run|check|suite|rule|column|scorecard)(\?\S*)?")
_SCRIPT = resources.files(__package__).joinpath("templates/page.js").read_text(encoding="utf-8")
SCRIPT_HASH = "sha256-" + base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_WORST_FIRST = ("halt", "error", "drop", "warn", "pass")
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def link(view: str, series: Any = None, **query: object) -> str:
    """`series` is anything with a suite and a dataset."""
    query = {"suite": series.suite, "dataset": series.dataset, **query} if series else query
    return f"{view}?{urlencode({name: value for name, value in query.items() if value is not None})}".rstrip("?")


def carried_out(outcome: str, verdict: str) -> str:
    """A check that halts drops nothing."""
    return "failed" if (outcome, verdict) == ("drop", "halt") else outcome


def _ago(at: datetime, now: datetime) -> str:
    seconds = abs((now - at).total_seconds())
    unit, size = next((pair for pair in _UNITS if seconds >= 1.5 * pair[1]), _UNITS[-1])
    return "just now" if seconds < 60 else f"{amount(round(seconds / size), unit)} ago"


def _worst_first(rules: Sequence[RuleResult]) -> list[RuleResult]:
    return sorted(rules, key=lambda rule: (_WORST_FIRST.index(rule.outcome), not rule.halt_lifted, not rule.incident))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"count": "{:,}".format, "time": _display.time, "date": _display.date, "share": _display.share}
_TEMPLATES.filters |= {"ago": _ago, "amount": amount, "worst_first": _worst_first, "quoted": shlex.quote}
_TEMPLATES.globals |= {"percent": percent, "baseline": _display.baseline, "link": link, "carried_out": carried_out}
_TEMPLATES.globals |= {"waived": _display.waived, "pairs": lambda names: [(name, name) for name in names]}


def page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(script=_SCRIPT, **values)


def report_file(report: Report, publish_summary: Sequence[str]) -> str:
    return _TEMPLATES.get_template("file.html").render(report=report, publish_summary=publish_summary)


def problem(status: int, message: str, **addresses: str | None) -> str:
    return _TEMPLATES.get_template("problem.html").render(status=status, message=message, **addresses)
