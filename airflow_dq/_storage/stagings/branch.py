"""The staging of an Iceberg table."""

from __future__ import annotations

import math

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import failures
from airflow_dq._storage.read import commits
from airflow_dq._storage.read.iceberg_log import IcebergLog
from airflow_dq._storage.stagings.base import Difference, Kind, Record, Staging, by_type
from airflow_dq._storage.write.iceberg_commits import Branches

_WAP = "write.wap.enabled"


class IcebergBranch(Staging):
    @property
    def branch(self) -> str:
        return self._name

    @property
    def _branches(self) -> Branches:
        return Branches(self._env, self._table.address)

    @property
    def name_in_sql(self) -> str:
        return self._branches.table_of(self._name)

    def make(self, seconds: float) -> tuple[str, str]:
        self.drop()  # an empty table has no commit to which an old branch could be moved
        base = self._log().newest()
        self.rewind(base, seconds)
        return base, self.head() or ""

    def rewind(self, commit: str, seconds: float) -> None:
        if not self._branches.create(self._name, commit, days=math.ceil(seconds / 86400)):
            raise JobError(
                f"Spark cannot make a branch of {self._table}. The session needs Iceberg's extensions in "
                "spark.sql.extensions, and a catalog that keeps branches."
            )

    def take_writes_by_setting(self) -> None:
        """Iceberg ignores spark.wap.branch without this property. It changes nothing for other sessions."""
        found = self._env.spark.sql(f"SHOW TBLPROPERTIES {self._table.address}").collect()
        if (_WAP, "true") not in map(tuple, found):
            self._run(f"ALTER TABLE {self._table.address} SET TBLPROPERTIES ('{_WAP}' = 'true')")

    def drop(self) -> None:
        if self._has_namesake():
            self._run(f"DROP TABLE {self.name_in_sql} PURGE")
        self._branches.drop(self._name)

    def undo_replacement(self, record: Record) -> str | None:
        """Under spark.wap.branch the new rows go to the branch, but Iceberg still takes the old ones off main."""
        cause = (
            "The job replaces its table, as saveAsTable in mode overwrite, createOrReplace and REPLACE TABLE do, which "
            "Iceberg cannot do on a branch. Let it use INSERT OVERWRITE, or writeTo(...).overwrite(lit(True))."
        )
        log = self._log()
        if not record.base or log.newest():
            return cause if self._has_namesake() else None
        if not record.by_setting or not (last := log.last_seen()):
            return (
                f"{cause} Readers of {self._table} now see no rows. To restore them, call the procedure "
                f"set_current_snapshot with {record.base}, the snapshot from before the job, or with any later one "
                "of others."
            )
        self._branches.show(last)
        return (
            f"{cause} The job left {self._table} without rows, and the gate has put them back from snapshot {last}. "
            "The table now has the columns and partitioning that the job gave it."
        )

    def _has_namesake(self) -> bool:
        """Some catalogs let a job create a table under the branch's name."""
        try:
            tables = self._env.spark.sql(f"SHOW TABLES IN {self.name_in_sql.rpartition('.')[0]}").collect()
        except failures.SPARK_ERRORS:
            return False
        return any(table[1] == f"branch_{self._name}" for table in tables)

    def head(self) -> str | None:
        return self._log().branches().get(self._name)

    def rows_at(self, commit: str) -> DataFrame:
        """A snapshot is read with the columns of its time."""
        spark, table = self._env.spark, self._table.address
        return (
            spark.sql(f"SELECT * FROM {table} VERSION AS OF {int(commit)}") if commit else spark.table(table).limit(0)
        )

    def changes(self, after: str, up_to: str) -> Difference:
        line = self._log().line(after, up_to)
        if line is None:
            raise JobError(f"The snapshots of {self._table} since {after} have expired, or were rolled back.")
        summaries = [one.get("summary") or {} for one in line]
        summaries = [summary for summary in summaries if summary.get("operation") != "replace"]  # a compaction
        since = commits.since(self._env, self._table, after, up_to)
        if since.added is not None and all(summary.get("operation") == "append" for summary in summaries):
            return Difference(since.added, None, Kind.APPEND)
        if (feed := self._feed(after, up_to)) is None:
            return Difference(self.rows_at(up_to), self.rows_at(after), Kind.ROWS, bool(since.rewrite))
        if len(summaries) == 1 and summaries[0].get("replace-partitions") == "true":
            return Difference(*feed, Kind.OVERWRITE)
        return Difference(*feed, Kind.ROWS, bool(since.rewrite))

    changes_of_table = changes  # its snapshots are the table's

    def _feed(self, after: str, up_to: str) -> tuple[DataFrame, DataFrame] | None:
        """It reads only the files that were added or removed. None where Iceberg cannot, as with delete files."""
        spark, table = self._env.spark, self._table.address
        bounds = {"end-snapshot-id": up_to, **({"start-snapshot-id": after} if after else {})}
        try:
            changes = self._env.backend.table_with(spark, f"{table}.changes", bounds)
            changes.selectExpr("1").head()
        except failures.SPARK_ERRORS:
            return None
        is_added = "concat_ws('', _change_type) = 'INSERT'"  # Iceberg fails on a filter that Spark can push down
        return by_type(changes, list(map(sql.name, spark.table(table).columns)), is_added)

    def _log(self) -> IcebergLog:
        self._env.refresh(self._table.address)
        return IcebergLog(self._env, self._table)
