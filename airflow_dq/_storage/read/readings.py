"""How a quarantine's text was read when it was checked, so that a replay reads it in the same way.

A reading is a `TextFormat` for CSV and JSON, whose text may hold numbers and dates, or None for a source with
types of its own. The suite's `source` usually tells which. Where it would mislead a replay, because the gate was
given another source, the quarantined rows say so in one more column.
"""

from __future__ import annotations

import json
from dataclasses import asdict

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.bind.columns import TEXT
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.fs import layout
from airflow_dq._storage.read.text_files import TextOptions

COLUMN = "_dq_read_as"


def assumed(source: ResolvedLocation | None, columns: list[types.StructField]) -> TextFormat | None:
    """The reading of unmarked rows. If the source's address does not tell, rows of only text are taken for CSV."""
    source = source or ResolvedLocation("path", "")
    format = layout.format_named(source.format) or layout.format_of(source.address)
    if source.kind != "path" or (format and format not in layout.TEXT_FORMATS):
        return None
    is_text = bool(format) or all(isinstance(column.dataType, TEXT) for column in columns)
    return TextOptions(source).text_format if is_text else None


def marked(dropped: DataFrame, checked: Table, stated_source: ResolvedLocation | None) -> DataFrame:
    """The dropped rows, with their reading if a replay could otherwise change a value or a comparison."""
    actual = checked.text_format if checked.from_text else None
    guess = assumed(stated_source, checked.frame.schema.fields)
    if actual == guess or (actual, guess) == (TextFormat(), None):
        return dropped
    mark = sql.text(json.dumps(actual and asdict(actual)))
    return dropped.selectExpr("*", f"{mark} AS {COLUMN}")


def from_mark(mark: str) -> TextFormat | None:
    fields = json.loads(mark)
    return TextFormat(**fields) if fields else None
