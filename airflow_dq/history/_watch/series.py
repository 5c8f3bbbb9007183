"""What the detectors of one column take and give."""

from datetime import datetime
from typing import NamedTuple

from airflow_dq._core.profile import ColumnProfile
from airflow_dq._core.report import Change
from airflow_dq.history._shares import Share

LEAST_SHARE = 0.01  # a change touches at least this share of the values


class Seen(NamedTuple):
    """A column in one check."""

    at: datetime
    rows: int
    column: ColumnProfile
    acceptance: int | None = None
    is_backfilled: bool = False

    @property
    def present(self) -> int:
        return self.rows - self.column.counts["null"]

    def share(self, count: float) -> Share:
        """Of the values that are not NULL."""
        return Share(self.at, count, self.present, self.acceptance)


class Found(NamedTuple):
    severity: float  # about the share of the values that it touches; above 1 for the schema
    change: Change
