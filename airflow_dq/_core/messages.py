"""The wording of a report's messages."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import Any

from airflow_dq._core.plan import RulePlan
from airflow_dq._core.report import Record

PRIVATE = "(private)"  # stands for a value of a private column
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60), ("second", 1))


def percent(part: int, whole: int) -> str:
    """Enough digits that a few rows never read as 0% and nearly all never as 100%."""
    if part in (0, whole):
        return "100%" if part else "0%"
    share = 100 * part / whole
    places = max(2, 1 - math.floor(math.log10(100 * min(part, whole - part) / whole)))
    return f"{share:.{places}f}".rstrip("0").rstrip(".") + "%"


def span(length: timedelta) -> str:
    """In its two largest units, such as "1 day 6 hours"."""
    seconds = round(abs(length.total_seconds()))
    for (unit, size), (smaller, part) in zip(_UNITS, _UNITS[1:]):
        if seconds >= size:
            rest = seconds % size // part
            return amount(seconds // size, unit) + (f" {amount(rest, smaller)}" if rest else "")
    return amount(seconds, "second")


def for_rows(rule: RulePlan, evaluated: int, violations: int, outcome: str, *remarks: str) -> str:
    if evaluated == 0:
        return _with_filter(rule, "The rule saw no rows")
    if violations == 0:
        return _with_filter(rule, "The one row passes" if evaluated == 1 else f"All {evaluated:,} rows pass")
    message = f"{rule.problem} in {violations:,} of {amount(evaluated, 'row')} ({percent(violations, evaluated)})"
    if outcome == "pass" and rule.max_violations:
        message += f", within max_violations ({rule.max_violations:,})"
    elif outcome == "pass":
        message += f", within the coverage of {percent(*rule.coverage.as_integer_ratio())}"
    elif outcome != rule.action and rule.halt_above is not None and violations > rule.halt_above * evaluated:
        message += f", more than halt_above ({percent(*rule.halt_above.as_integer_ratio())})"
    return _with_filter(rule, ". ".join(filter(None, [message, *remarks])))


def for_table(rule: RulePlan, finding: str, violated: bool) -> str:
    return _with_filter(rule, f"{rule.problem}: {finding}" if violated else finding[0].upper() + finding[1:])


def for_repair(rows: int, changed: int, failed_casts: int) -> str:
    if not rows:
        return "The repair saw no rows"
    message = f"It changes {changed:,} of {amount(rows, 'row')} ({percent(changed, rows)})"
    if failed_casts:
        message += (
            f". A cast failed and gave NULL in {amount(failed_casts, 'row')}. Drop such rows with a not_null rule, "
            "or say with nullif or CASE which values mean NULL"
        )
    return message


def for_hidden(column: str) -> str:
    return (
        f"The computed column '{column}' hides the source's column of that name. The rules judge the computed "
        "values, which are never published. To publish what the rules judge, move it from computed to repairs"
    )


def for_groups(rule: RulePlan, judged: int, failed: int) -> str:
    """It names none of them, because their keys are row values."""
    return f"{failed:,} of {judged:,} groups by {', '.join(rule.per)} fail"


def for_group(key: dict[str, Any], finding: str) -> str:
    return f"Group {pairs(key)}: {finding}"


def for_segment(column: str, value: Any, of_violations: float, of_rows: float) -> str:
    def rounded(share: float) -> str:
        return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(*share.as_integer_ratio())

    text = "NULL" if value is None else str(value)
    shown = text if text and text == text.strip() and text.isprintable() else repr(text)
    return f"{rounded(of_violations)} of them have {column} = {shown}, which is {rounded(of_rows)} of the rows"


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(items: list[str], most: int, separator: str = ", ") -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def for_record(rule: RulePlan, key: dict[str, Any], values: dict[str, Any], fault: str = "") -> Record:
    others = {name: value for name, value in values.items() if name not in key}
    return Record(_with_filter(rule, _of_row(key, fault or rule.problem, others)), key, values)


def for_failed_cast(key: dict[str, Any], values: dict[str, Any]) -> Record:
    """The key is the repaired one, so its original values are shown too."""
    return Record(_of_row(key, "a cast failed", values), key, values)


def _of_row(key: dict[str, Any], fault: str, values: dict[str, Any]) -> str:
    return (f"Row {pairs(key)}: " if key else "") + fault + (f" ({pairs(values)})" if values else "")


def pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={'NULL' if value is None else repr(value)}" for name, value in values.items())


def _with_filter(rule: RulePlan, message: str) -> str:
    return f"{message} [filter: {rule.filter_as_written}]" if rule.filter_as_written else message
