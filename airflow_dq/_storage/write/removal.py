"""Says which of a quarantine's rows one commit removes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError

GOES = "_dq_goes"


@dataclass(frozen=True)
class Loss:
    """Of one batch. A row that someone added by hand may name none."""

    suite: str | None
    batch: str | None
    rows: int
    of: int  # the rows that it has now

    @property
    def is_whole(self) -> bool:
        return self.rows == self.of


@dataclass(frozen=True)
class Removal:
    rows: DataFrame  # all of the quarantine's
    mark: Callable[[DataFrame], DataFrame]  # adds GOES, which is never NULL, to any rows that have those columns
    losses: list[Loss]
    account: dict[str, Any]  # for `removals.note`

    def require_count(self, found: int, location: object) -> None:
        """The rows are read a second time, as they are stored."""
        expected = sum(loss.rows for loss in self.losses)
        if found != expected:
            raise JobError(
                f"Nothing was removed: {expected:,} rows of {location} were chosen, and a second reading chose "
                f"{found:,}. Run this again when no other program changes them."
            )


def rows_of(losses: list[Loss], quote: Callable[[str], str] = sql.text) -> str:
    """The condition for all rows of these batches."""
    batches: dict[str | None, list[str | None]] = {}
    for loss in losses:
        batches.setdefault(loss.suite, []).append(loss.batch)

    def among(column: str, values: list[str | None]) -> str:
        texts = ", ".join(quote(value) for value in values if value is not None)
        return sql.any_of([f"{column} IN ({texts})"] * bool(texts) + [f"{column} IS NULL"] * (None in values))

    return sql.any_of(f"{among('_dq_suite', [suite])} AND {among('_dq_batch', own)}" for suite, own in batches.items())
