"""The interface that every kind of target implements. A quarantine is a target too."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

from pyspark.sql import DataFrame, types

from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.partitions import Replaced
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.removal import Removal
from airflow_dq._storage.write.staging import Staged, StagingFolder

# The last step of a write, and the only one that changes the rows that readers see.
Commit = Callable[[], None]


class Target(ABC):
    """A location as it is now, and one write to it. `Writer` takes it through the steps of the protocol.

    The constructor changes nothing, and refuses a location that it cannot write safely.
    """

    stages_beside_files = False  # whether staged files are moved into it, so that they must be on its store

    def __init__(self, env: SparkEnvironment, write: Write, format: str, exists: bool) -> None:
        self.format = format
        self.exists = exists
        self.partition_by = write.partition_by
        self.has_these_rows = False  # from an earlier run, so that they are not written again
        self.replaced = Replaced()  # `prepare` fills it in
        self.region: Region | None = None  # and this: what the mode replaces, besides the batch's own rows
        self._env = env
        self._write = write

    @property
    def layout(self) -> list[str]:
        """The columns by which staged files must be partitioned, so that they can be published as they are."""
        return self.partition_by if self.stages_beside_files and self.format == "parquet" else []

    @property
    def has_marks(self) -> bool:
        """Whether it has the columns _dq_suite and _dq_batch, as a table that was appended to or merged does."""
        return False

    def fixed_columns(self) -> types.StructType | None:
        """The columns of a table, which are none until it is made. None for a folder, which takes new ones."""
        return None

    def table_id(self) -> str:
        """What tells it from an earlier table of the same name. Empty if it has no such id, or does not exist."""
        return ""

    @abstractmethod
    def has_rows(self) -> bool:
        """Whether an overwrite would remove something."""

    @abstractmethod
    def holds(self, write: Write, loads: Loads) -> bool:
        """Whether it has rows that an earlier run of this write left."""

    @abstractmethod
    def rows_of(self, write: Write, loads: Loads) -> DataFrame | None:
        """Those rows, and any that cannot be told from them. None if there are none."""

    @abstractmethod
    def read_without(self, writes: list[Write], loads: Loads, replacing: DataFrame | None = None) -> Table | None:
        """Its rows, without those that earlier runs of these writes left. None if it has no columns yet.

        With `replacing`, also without the rows that the mode would remove to make room for those.
        """

    @abstractmethod
    def recover(self, lock: Lock) -> None:
        """Settle the commit that an earlier holder of the lock left, so that it cannot go on with it."""

    @abstractmethod
    def prepare(self, lock: Lock, staged: Staged) -> None:
        """Do all the work that readers do not see, so that little can fail in `commit`."""

    def prepare_removal(self, lock: Lock, folder: StagingFolder, removal: Removal) -> None:
        """In place of `prepare`, for a quarantine."""
        raise AssertionError("a table that does not exist has no rows to remove")

    def delete_leftovers(self, lock: Lock) -> None:  # noqa: B027
        """Remove the rows that killed writes have left in it, where readers do not see them."""

    def how_to_erase(self) -> str:
        """If its format keeps rows that were removed, which of its commands ends that."""
        return ""

    def set_up(self) -> None:  # noqa: B027
        """Create the table or add its columns, where the commit cannot. This changes no row."""

    @abstractmethod
    def commit(self) -> None:
        """Note the commit in the ledger, carry it out, and confirm it. The caller saves the ledger afterwards."""

    @abstractmethod
    def has_rows_now(self) -> bool:
        """As `has_rows`, after the commit."""

    def clean_up(self) -> None:  # noqa: B027
        """Remove what `prepare` made outside the staging folder."""

    def _require_partitions_for_mode(self) -> None:
        self.partition_by = self.partition_by or list(self._write.partitions)
        if self._write.mode is Mode.OVERWRITE_PARTITIONS and not self.partition_by:
            raise JobError(f"Mode overwrite_partitions needs partition_by for {self._write.location}.")

    def _require_mode_for_existing_target(self) -> None:
        if self._write.mode is Mode.CREATE:
            raise JobError(f"{self._write.location} exists already. Pass --mode to append to it or overwrite it.")

    def _refuse_merge(self) -> None:
        if self._write.mode is Mode.MERGE:
            raise JobError(
                f"Mode merge needs a Delta, Iceberg or PostgreSQL table, but {self._write.location} is a plain "
                f"folder of {self.format} files. Give a new target the format delta or iceberg."
            )

    def _refuse_surprise(self, of_others: Replaced) -> None:
        """A late row in Tuesday's file must not replace Monday."""
        if of_others.shrunk and not self._write.partitions:
            worst = of_others.shrunk[0]
            raise JobError(
                f"Nothing was written: a partition of {self._write.location} would shrink from "
                f"{amount(worst.rows_before, 'row')} of other batches to {worst.rows_after:,} of this one, as when a "
                "row comes late. State what this batch replaces with partitions (--partition), and drop late rows "
                "with a rule. To keep them, use mode append or merge."
            )


def unconfirmed(location: object) -> JobError:
    return JobError(
        f"The commit to {location} raised no error, but its rows are not all there. Another "
        "program may have removed them, or an option or setting made Spark skip the write. Run this again."
    )
