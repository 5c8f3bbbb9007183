"""Fills the templates, and has the words and addresses that they share."""

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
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
WORST_FIRST = ("halt", "error", "drop", "warn", "pass", "backfilled")
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def link(view: str, series: Any = None, **query: object) -> str:
    """`series` is anything with a suite and a dataset."""
    query = {"suite": series.suite, "dataset": series.dataset, **query} if series else query
    return f"{view}?{urlencode({name: value for name, value in query.items() if value is not None})}"


def carried_out(outcome: str, verdict: str) -> str:
    """A check that halts drops nothing."""
    return "failed" if (outcome, verdict) == ("drop", "halt") else outcome


def span(length: timedelta) -> str:
    seconds = abs(length.total_seconds())
    unit, size = next((pair for pair in _UNITS if seconds >= 1.5 * pair[1] or seconds == pair[1]), _UNITS[-1])
    return amount(max(1, round(seconds / size)), unit)


def _ago(at: datetime, now: datetime) -> str:
    return "just now" if abs(now - at) < timedelta(minutes=1) else f"{span(now - at)} ago"


def _worst_first(rules: Sequence[RuleResult]) -> list[RuleResult]:
    return sorted(rules, key=lambda rule: (WORST_FIRST.index(rule.outcome), not rule.incident))


def _date(at: datetime) -> str:
    """A daily check's date needs no time."""
    return _display.time(at).removesuffix(" 00:00 UTC")


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"count": "{:,}".format, "time": _display.time, "date": _date, "share": _display.share}
_TEMPLATES.filters |= {"ago": _ago, "span": span, "amount": amount, "worst_first": _worst_first}
_TEMPLATES.globals |= {"percent": percent, "baseline": _display.baseline, "link": link, "carried_out": carried_out}
_TEMPLATES.globals |= {"waived": _display.waived}


def page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(script=_SCRIPT, **values)


def report_file(report: Report, publish_summary: Sequence[str]) -> str:
    return _TEMPLATES.get_template("file.html").render(report=report, publish_summary=publish_summary)


def problem(status: int, message: str, home: str, login: str) -> str:
    return _TEMPLATES.get_template("problem.html").render(status=status, message=message, home=home, login=login)
