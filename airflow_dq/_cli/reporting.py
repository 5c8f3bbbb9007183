"""A report in the terminal."""

from rich.text import Text

from airflow_dq import _display
from airflow_dq._cli import terminal
from airflow_dq._core.report import Report

_RECORDS_SHOWN = 3


def show(report: Report, with_table: bool = True) -> None:
    console = terminal.console()
    for table in _display.tables(report) if with_table else []:
        console.print(table, "")
    for warning in report.warnings:
        console.print(Text.assemble(("Warning: ", "bold yellow"), warning), soft_wrap=True)
    for repair in report.repairs:
        if repair.failed_casts:
            name = (f"{repair.outcome} {repair.name}: ", _display.STYLES[repair.outcome])
            console.print(Text.assemble(name, repair.message), soft_wrap=True)
            for record in repair.records[:_RECORDS_SHOWN]:
                console.print(Text(f"    {record.message}", "dim"), soft_wrap=True)
    for rule in report.rules:
        if not rule.passed or rule.groups:
            name = (f"{rule.outcome} {rule.name}: ", _display.STYLES[rule.outcome])
            console.print(Text.assemble(name, rule.message), soft_wrap=True)
            if rule.waiver:
                console.print(Text(f"    {_display.waived(rule.waiver)}"), soft_wrap=True)
            for segment in rule.segments[:_RECORDS_SHOWN]:
                console.print(Text(f"    {segment.message}"), soft_wrap=True)
            for message in [found.message for kind in (rule.groups, rule.records) for found in kind[:_RECORDS_SHOWN]]:
                console.print(Text(f"    {message}", "dim"), soft_wrap=True)
    for incident in report.incidents(values=True):
        console.print(Text.assemble(("incident ", "red"), incident), soft_wrap=True)
    if report.watch and not report.changes and with_table:
        console.print(Text(report.watch.message, "dim"), soft_wrap=True)
    ending = f": {report.escalation}" if report.escalation else ""
    console.print(end="\n" if with_table else "")
    console.print(Text(f"{_display.summary(report)}{ending}", _display.STYLES[report.verdict]), soft_wrap=True)
