"""Shows a report to people, in a terminal or a task log."""

import io

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from airflow_dq._core.jobs import Destination, Published
from airflow_dq._core.messages import percent
from airflow_dq._core.report import Report

STYLES = {"pass": "green", "warn": "yellow", "drop": "magenta", "halt": "bold red"}


def table(report: Report) -> Table:
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("Rule", "Kind", "Evaluated", "Violations", "Share", "Outcome"):
        is_number = heading in ("Evaluated", "Violations", "Share")
        shown.add_column(heading, justify="right" if is_number else "left", overflow="fold", no_wrap=heading != "Rule")
    for rule in report.rules:
        rate = percent(rule.violations, rule.evaluated) if rule.evaluated and not rule.whole_table else ""
        outcome = Text(rule.outcome + " (incident)" * rule.incident, STYLES[rule.outcome])
        shown.add_row(Text(rule.name), rule.kind, f"{rule.evaluated:,}", f"{rule.violations:,}", rate, outcome)
    return shown


def share(value: float | None) -> str:
    return "" if value is None else percent(*value.as_integer_ratio())


def plain_table(report: Report) -> list[str]:
    page = io.StringIO()
    Console(file=page, width=160, color_system=None).print(table(report))
    return [line.rstrip() for line in page.getvalue().splitlines()]


def summary(report: Report) -> str:
    dropped = f", {report.rows_dropped:,} to drop" if report.verdict == "drop" else ""
    return f"Suite {report.suite}: {report.verdict} ({report.rows:,} rows{dropped})"


def whereabouts(published: Published, destination: Destination) -> list[str]:
    lines = [f"{published.rows_kept:,} rows kept in {destination.target}"]
    if not published.target_written:
        lines = [f"No rows were kept, so {destination.target} stays as it was. allow_empty would empty it"]
    if destination.quarantine:
        lines.append(f"{published.rows_dropped:,} rows quarantined in {destination.quarantine}")
    elif published.rows_dropped:
        lines.append(f"{published.rows_dropped:,} rows discarded")
    return lines
