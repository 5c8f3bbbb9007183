"""A backtest in the terminal, and as a comment for a pull request."""

import re
from collections import Counter
from collections.abc import Collection
from datetime import date

from rich.text import Text

from airflow_dq import _display
from airflow_dq._authoring.backtests import Backtest
from airflow_dq._cli import terminal
from airflow_dq._core.messages import amount, some
from airflow_dq._core.report import ERROR, Report

_HEADINGS = ["Day", "Verdict", "Rows", "Dropped", "Rules"]
_STOPPING = ("halt", ERROR)
# GitHub takes comments of up to 65,536 characters.
_MOST_DAYS, _MOST_REASONS, _MOST_HALTS, _LONGEST = 40, 8, 20, 500


def show(result: Backtest, notes: list[str]) -> None:
    console = terminal.console()
    if shown := result.shown:
        table = _display.grid(_HEADINGS, [_row(result, day) for day in shown])
        for column in table.columns[:-1]:
            column.no_wrap = True
        console.print(table, "")
    for halt in result.halts():
        console.print(Text(halt.message, _display.STYLES["halt"]), soft_wrap=True)
    for note in _with_gaps(result, notes):
        console.print(Text(note, "dim"), soft_wrap=True)
    console.print(Text(_summary(result), "bold"), soft_wrap=True)


def markdown(result: Backtest, notes: list[str]) -> str:
    days = list(result.shown)
    stopping = {day for day in days if result.reports[day].verdict in _STOPPING}
    chosen = sorted(sorted(days, key=lambda day: (day in stopping, day))[-_MOST_DAYS:])
    blocks = [f"**{_plain(_summary(result))}**"]
    blocks.append("\n".join(f"- {_plain(halt.message)}" for halt in list(result.halts())[:_MOST_HALTS]))
    if chosen:
        rows = [[_plain(_text(cell)) for cell in _row(result, d)] for d in chosen]
        lines = [_HEADINGS, ["---", "---", "--:", "--:", "---"], *rows]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    more = [f"{amount(len(days) - len(chosen), 'other day')} not shown"] * (len(chosen) < len(days))
    blocks += [f"{_plain(note)}." for note in [*more, *_with_gaps(result, notes)]]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(result: Backtest, day: date) -> list[str | int]:
    report = result.reports[day]
    now, then = _cells(report), _cells((result.before or {}).get(day, report))
    cells = (new if new == old else f"{_text(new)}, was {_text(old)}" for new, old in zip(now, then, strict=True))
    return [day.isoformat(), *cells, some(result.reasons(day), _MOST_REASONS, "; ")]


def _cells(report: Report) -> list[str | int]:
    """A day that stops drops nothing."""
    return [report.verdict, report.rows, "-" if report.verdict in _STOPPING else report.rows_dropped]


def _text(cell: str | int) -> str:
    return f"{cell:,}" if isinstance(cell, int) else cell


def _with_gaps(result: Backtest, notes: list[str]) -> list[str]:
    gaps = [day.isoformat() for day in result.days_without_rows]
    return [*notes, f"Not judged, because the table has no rows then: {some(gaps, 5)}"] if gaps else notes


def _summary(result: Backtest) -> str:
    reports = result.reports
    opening = f"Suite {result.plan.suite} on {amount(len(reports), 'day')}, {min(reports)} to {max(reports)}"
    dropped, stopped = _withheld(reports.values())
    if result.before is None:
        verdicts = Counter(report.verdict for report in reports.values())
        counts = ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in _display.STYLES if verdicts[verdict])
        ending = f", and {stopped:,} stopped with their day" * bool(stopped)
        return f"{opening}: {counts}. {amount(dropped, 'row')} would be dropped{ending}"
    if not (differing := len(result.shown)):
        return f"{opening}: no day differs"
    then = _withheld(result.before.values())
    return (
        f"{opening}: {differing:,} {'differs' if differing == 1 else 'differ'}, and {len(result.new('halt')):,} would "
        f"halt that did not before. Rows dropped: {dropped:,}, was {then[0]:,}. Rows stopped with their day: "
        f"{stopped:,}, was {then[1]:,}"
    )


def _withheld(reports: Collection[Report]) -> tuple[int, int]:
    """The rows that go to the quarantine, and those of the days that publish nothing."""
    dropped = sum(report.rows_dropped for report in reports if report.verdict not in _STOPPING)
    return dropped, sum(report.rows for report in reports if report.verdict in _STOPPING)


def _plain(text: str) -> str:
    """Names and messages stay text: no markup, no link and no mention of a person."""
    short = " ".join(text.split())
    short = short if len(short) <= _LONGEST else f"{short[:_LONGEST]}..."
    escaped = re.sub(r"[\\`*|<>\[\]&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", short)
    return re.sub(r"[@#](?=\w)", r"\g<0>&#8203;", escaped)
