"""What every kind of staging can do, and the record that the table's ledger keeps of it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import Enum

from pyspark.sql import DataFrame

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage.environment import SparkEnvironment


@dataclass
class Record:
    """It is stored, so fields are only added."""

    id: str  # new each time that the staging is made
    base: str  # the table's commit of which it is a copy
    start: str  # its own first commit
    until: float
    by_setting: bool = False  # whether the job was given spark.wap.branch
    explained: str = ""  # a later commit than `base`, if only other runs' publishes have led to it
    savepoints: dict[str, str] = field(default_factory=dict)  # its commit when each of the job's tasks began


class Kind(Enum):
    APPEND = "append"
    OVERWRITE = "overwrite"  # one commit that replaces partitions, or the table, whatever rows they have
    ROWS = "rows"  # any other, such as a MERGE


@dataclass(frozen=True)
class Difference:
    """What some commits wrote. A row that they only copied to another file is in both frames."""

    added: DataFrame
    removed: DataFrame | None
    kind: Kind
    may_update: bool = False  # whether one commit may have replaced a row by its new version


class Staging(ABC):
    def __init__(self, env: SparkEnvironment, table: ResolvedLocation, name: str) -> None:
        self._env, self._table, self._name = env, table, name

    @property
    def branch(self) -> str:
        """Empty unless it is one."""
        return ""

    @property
    @abstractmethod
    def name_in_sql(self) -> str: ...

    @abstractmethod
    def make(self, seconds: float) -> tuple[str, str]:
        """Anew, to last that long. Return the `base` and the `start` of its record."""

    @abstractmethod
    def drop(self) -> None: ...

    @abstractmethod
    def head(self) -> str | None:
        """Its last commit. None if it is gone."""

    def undo_replacement(self, record: Record) -> str | None:
        """If the job has replaced its table and this kind of staging cannot take that, mend the table and say so."""
        return None

    @abstractmethod
    def rewind(self, commit: str, seconds: float) -> None: ...

    @abstractmethod
    def rows_at(self, commit: str) -> DataFrame: ...

    @abstractmethod
    def changes(self, after: str, up_to: str) -> Difference: ...

    @abstractmethod
    def changes_of_table(self, after: str, up_to: str) -> Difference: ...

    def _run(self, statement: str) -> None:
        self._env.spark.sql(statement).collect()


def by_type(changes: DataFrame, columns: list[str], adding: str) -> tuple[DataFrame, DataFrame]:
    """The added and the removed rows of a change feed. `adding` is a condition on its _change_type."""
    return changes.where(adding).select(*columns), changes.where(f"NOT ({adding})").select(*columns)
