"""Notices the rows that a spreadsheet has besides its data. They may be data all the same, so they are only named."""

from __future__ import annotations

import re

from airflow_dq._storage.read.csv_dialect import NUMBER

_TOTAL = re.compile(r" *(grand |sub)?(totals?|sum):? *", re.I)
_FIX = "and was checked as data. If it is not data, remove it"


def of_units(records: list[list[str]]) -> str:
    """A remark if the first of a file's records has only words, and those above columns of numbers."""
    first, *others = records or [[]]
    filled = [position for position, text in enumerate(first) if text.strip()]
    below = [[fields[position] for fields in others if "".join(fields[position : position + 1])] for position in filled]
    has_words = bool(filled) and not any(NUMBER.fullmatch(text) for text in first)
    is_above_numbers = all(len(texts) > 1 and all(map(NUMBER.fullmatch, texts)) for texts in below)
    return f"The row below the header looks like a row of units, {_FIX}" if has_words and is_above_numbers else ""


def of_totals(last: list[str]) -> str:
    """A remark if a file's last record starts with a word such as Total."""
    label, *others = [text for text in last if text.strip()] or [""]
    is_total = _TOTAL.fullmatch(label) and any(map(NUMBER.fullmatch, others))
    return f"The last row looks like a row of totals, {_FIX}" if is_total else ""
