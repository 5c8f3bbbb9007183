"""One function for each page."""

from collections.abc import Sequence
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_dq._core.messages import percent
from airflow_dq._core.policy import SEVERITY
from airflow_dq._core.report import Report
from airflow_dq._display import baseline, share
from airflow_dq._ui import charts
from airflow_dq.history._entries import BACKFILLED, Entry

MAX_CHARTS = 60
_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {"count": "{:,}".format, "time": "{:%Y-%m-%d %H:%M} UTC".format, "share": share}
_TEMPLATES.globals |= {
    "percent": percent,
    "baseline": baseline,
    "series_link": lambda entry, **more: "suite?" + urlencode({"suite": entry.suite, "dataset": entry.dataset, **more}),
}


def suites(latest: Sequence[Entry]) -> str:
    order = (BACKFILLED, *SEVERITY)
    worst_first = sorted(latest, key=lambda entry: (-order.index(entry.verdict), -entry.incidents))
    return _TEMPLATES.get_template("suites.html").render(entries=worst_first)


def series(entries: Sequence[Entry], last: int) -> str:
    def trouble(rule: str) -> int:
        return sum(point.incident + (point.outcome != "pass") for entry in entries if (point := entry.point(rule)))

    rules = list(entries[-1].counts)
    shown = rules if len(rules) <= MAX_CHARTS else sorted(rules, key=trouble, reverse=True)[:MAX_CHARTS]
    drawn = [*(charts.of_rule(entries, rule) for rule in shown), charts.of_rows(entries)]
    return _TEMPLATES.get_template("series.html").render(
        entries=entries, charts=drawn, hidden=len(rules) - len(shown), last=last, box=(charts.WIDTH, charts.HEIGHT)
    )


def checks(entries: Sequence[Entry]) -> str:
    return _TEMPLATES.get_template("checks.html").render(entries=entries)


def report_file(report: Report, publish_summary: Sequence[str]) -> str:
    return _TEMPLATES.get_template("file.html").render(report=report, publish_summary=publish_summary)


def problem(message: str) -> str:
    return _TEMPLATES.get_template("page.html").render(problem=message)
