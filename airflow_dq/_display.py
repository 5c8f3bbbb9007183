"""Shows a report to people, in a terminal or a task log."""

import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from airflow_dq._core.jobs import Destination, Published, Removed, Replayed, ReplayJob, Synced
from airflow_dq._core.messages import amount, percent
from airflow_dq._core.report import Report, Waiver
from airflow_dq.rules._fields import format_duration

STYLES = {"pass": "green", "warn": "yellow", "drop": "magenta", "halt": "bold red", "error": "bold red"}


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


def repairs(report: Report) -> Table:
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("Repair", "Changed", "Share", "Failed casts", "Outcome"):
        shown.add_column(heading, justify="left" if heading in ("Repair", "Outcome") else "right", overflow="fold")
    for repair in report.repairs:
        rate = percent(repair.rows_changed, report.rows) if report.rows else ""
        outcome = Text(repair.outcome + " (incident)" * repair.incident, STYLES[repair.outcome])
        shown.add_row(Text(repair.column), f"{repair.rows_changed:,}", rate, f"{repair.failed_casts:,}", outcome)
    return shown


def tables(report: Report) -> list[Table]:
    """In the order in which they apply."""
    return [make(report) for make, parts in ((repairs, report.repairs), (table, report.rules)) if parts]


def grid(headings: list[str], rows: Iterable[Sequence[str | int]]) -> Table:
    shown = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        shown.add_row(*(Text(f"{cell:,}", justify="right") if isinstance(cell, int) else Text(cell) for cell in row))
    for column in shown.columns:
        column.overflow = "fold"
    return shown


def share(value: float | None) -> str:
    return "" if value is None else percent(*value.as_integer_ratio())


def baseline(value: float | None, whole_table: bool) -> str:
    return f"{value:,.10g}" if whole_table and value is not None else share(value)


def time(at: datetime | str) -> str:
    return f"{(datetime.fromisoformat(at) if isinstance(at, str) else at).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def date(at: datetime) -> str:
    """A daily check's date needs no time."""
    return time(at).removesuffix(" 00:00 UTC")


def waived(waiver: Waiver) -> str:
    return f"Waived by {waiver.user} until {time(waiver.until)}: {waiver.reason}"


def plain_table(report: Report) -> list[str]:
    page = io.StringIO()
    for shown in tables(report):
        Console(file=page, width=160, color_system=None).print(shown)
    return [*(line.rstrip() for line in page.getvalue().splitlines()), *(f"Warning: {one}" for one in report.warnings)]


def summary(report: Report) -> str:
    dropped = f", {report.rows_dropped:,} to drop" if report.verdict == "drop" else ""
    return f"Suite {report.suite}: {report.verdict} ({amount(report.rows, 'row')}{dropped})"


def publish_summary(published: Published, destination: Destination) -> list[str]:
    lines = [f"{amount(published.rows_kept, 'row')} kept in {destination.target}"]
    if not published.target_written:
        lines = [published.remark]
    elif published.rows_replaced is not None:
        verb = "replaced or deleted" if destination.merge and destination.merge.delete_when else "replaced"
        lines.append(f"{amount(published.rows_replaced, 'row')} of the target {verb}")
    if destination.quarantine:
        lines.append(f"{amount(published.rows_dropped, 'row')} quarantined in {destination.quarantine}")
    elif published.rows_dropped:
        lines.append(f"{amount(published.rows_dropped, 'row')} discarded")
    return [*lines, expiry(published.expired, destination)] if published.expired else lines


def expiry(expired: Removed, destination: Destination) -> str:
    age = format_duration(timedelta(seconds=destination.quarantine_retention or 0))
    return f"{amount(expired.rows, 'row')} older than {age} removed from {destination.quarantine}"


def expired(published: Published) -> dict[str, int]:
    """The key for XCom and JSON. Only a gate with a retention has it."""
    return {"rows_expired": published.expired.rows} if published.expired else {}


def replaced(published: Published) -> dict[str, int]:
    """The key for XCom, asset events and JSON. Only the modes that count these rows have it."""
    return {} if published.rows_replaced is None else {"rows_replaced": published.rows_replaced}


def publish_warnings(
    published: Published, destination: Destination, report: Report, names_partitions: bool
) -> list[str]:
    """A partition's name holds row values, which must stay out of task logs."""
    lines = [
        f"{f'The partition {shrunk.partition}' if names_partitions else 'A partition'} shrinks by more than half, "
        f"from {amount(shrunk.rows_before, 'row')} to {shrunk.rows_after:,}"
        for shrunk in published.shrunk
    ]
    if published.target_written and published.remark:
        lines.append(published.remark)
    if published.rows_dropped > report.rows_dropped or (
        published.target_written and published.rows_dropped < report.rows_dropped
    ):
        lines.append(
            f"The publish dropped {amount(published.rows_dropped, 'row')}, and the check {report.rows_dropped:,}: "
            "another batch changed the target meanwhile, so the rows were judged again"
        )
    return lines


def by_rule(rows: Mapping[str, int]) -> str:
    return ", ".join(f"{rule} {count:,}" for rule, count in rows.items())


def replayed(result: Replayed, job: ReplayJob) -> list[str]:
    if not result.rows_moved + result.rows_remaining:
        return [f"{job.quarantine} has no rows of suite '{job.plan.suite}'"]
    reasons = f" ({by_rule(result.reasons)})" if result.reasons else ""
    stay = "stays" if result.rows_remaining == 1 else "stay"
    return [
        f"{amount(result.rows_moved, 'row')} {'would move' if job.dry_run else 'moved'} to {job.target}",
        f"{amount(result.rows_remaining, 'row')} {'would stay' if job.dry_run else stay} in {job.quarantine}{reasons}",
        *(
            f"Warning: in {amount(count, 'row')} that {'would move' if job.dry_run else 'moved'}, a cast in the "
            f"repair of {column} failed and gave NULL"
            for column, count in result.failed_casts.items()
        ),
    ]


def synced(result: Synced, dry_run: bool) -> list[str]:
    added, removed = ("Would add", "Would remove") if dry_run else ("Added", "Removed")
    return [
        *(f"{added} {name}: CHECK ({condition})" for name, condition in result.added.items()),
        *(f"{removed} {name}" for name in result.removed),
        *(f"Unchanged {name}" for name in result.unchanged),
        *(f"Rule '{name}' cannot be a constraint: {reason}" for name, reason in result.left_out.items()),
    ]
