"""Rows as they were read, with what their reader has learnt about them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame, types

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.spellings import Spelling

if TYPE_CHECKING:
    from airflow_dq._engine.bind.bound import BoundKeyRule


@dataclass(frozen=True)
class Sorted:
    """A table whose rows were sorted by some rules as they were staged."""

    frame: DataFrame  # with the column ASIDE, which is TRUE at least for the rows that break one of them
    rules: set[str]
    key_rules: list[BoundKeyRule]  # among those, with the suspects that an earlier read of the source gave


@dataclass
class Table:
    """Rows, and for a text file what is known of its columns' types."""

    frame: DataFrame
    from_text: bool = False
    declared: dict[str, types.DataType] = field(default_factory=dict)
    text_format: TextFormat = field(default_factory=TextFormat)
    expected_rows: int | None = None
    staged_in: str = ""  # the folder to which executors have written that many
    staying: DataFrame | None = None  # of the gate's own target, the rows that the publish will not replace
    written_order: list[str] = field(default_factory=list)  # the names that a text file gives its columns
    declared_text: list[str] = field(default_factory=list)  # the columns that are declared to hold text
    omits_nulls: bool = False  # as JSON may, so that a row without a column has NULL there
    remarks: list[str] = field(default_factory=list)  # on its files, for the messages of rules that find violations
    repeated: dict[str, str] = field(default_factory=dict)  # the second column of each heading that a file repeats
    # Of the columns whose every value has one. `replace` forgets them, because other rows may be spelled otherwise.
    spellings: dict[str, Spelling] = field(default_factory=dict, init=False)
    sorted: Sorted | None = field(default=None, init=False)  # which `replace` forgets too, like the next
    with_helpers: DataFrame | None = field(default=None, init=False)  # the same rows, with columns that no rule sees

    def with_same_rows(self, frame: DataFrame) -> Table:
        table = replace(self, frame=frame)
        table.spellings.update(self.spellings)
        return table

    def require_all_rows(self, found: int) -> None:
        if self.expected_rows in (None, found):
            return
        if self.staged_in:
            raise JobError(
                f"Some staged rows did not arrive in {self.staged_in}. The driver and every executor must see the same "
                "files at the target and in work_dir."
            )
        raise JobError(
            f"The source's files hold {self.expected_rows:,} records, but Spark read {found:,}. "
            "They changed meanwhile, or mix kinds of line ends, or repeat their header."
        )
