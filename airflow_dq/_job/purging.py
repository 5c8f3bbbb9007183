"""Removes the quarantined rows that someone asks to have removed, and records who asked."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import InvalidRule, JobError, QuarantineMissing, SuiteError, suggestion
from airflow_dq._core.jobs import Removed, ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._job import removing
from airflow_dq._job.holdings import Holder
from airflow_dq._job.purge_condition import Condition, without_literals
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger import places, removals
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import read_state
from airflow_dq._storage.ledger.removals import Purge
from airflow_dq._storage.read import quarantines
from airflow_dq._storage.write import writer
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.removal import GOES, Loss
from airflow_dq._storage.write.requirements import require_connectors
from airflow_dq._storage.write.writer import Writer


@dataclass(frozen=True)
class Request:
    """A row goes if it meets all that is given."""

    quarantine: ResolvedLocation
    user: str
    where: str | None = None
    before: datetime | None = None
    suite: str | None = None
    reason: str | None = None
    dry_run: bool = False
    work_dir: str = ""


@dataclass(frozen=True)
class Purged:
    removed: Removed
    how_to_erase: str  # what the table's own format still keeps of the rows, if anything
    warnings: list[str]  # of rows that stay, and may have been meant


class Purging:
    """Making it needs no Spark, and refuses a condition that is wrong whatever the rows."""

    def __init__(self, request: Request) -> None:
        self._request, self._now = request, datetime.now(timezone.utc)
        among = [f"_dq_suite = {sql.text(request.suite)}"] if request.suite is not None else []
        among += [f"CAST(_dq_at AS TIMESTAMP) < {sql.literal(request.before)}"] if request.before else []
        self._among = sql.is_true(sql.all_of(among))
        with self._naming_the_condition():
            self._condition = None if request.where is None else Condition(request.where, self._now)

    def run(self, env: SparkEnvironment) -> Purged:
        try:
            return self._run(env)
        except QuarantineMissing:
            raise
        except (JobError, *failures.SPARK_ERRORS) as error:
            if not self._condition or (isinstance(error, JobError) and not error.__cause__):
                raise
            # The engine's own words quote the condition, so no file gets them either.
            raise JobError(*map(self._discreet, failures.lines_of(error))) from None

    def _run(self, env: SparkEnvironment) -> Purged:
        request = self._request
        require_connectors(env, [request.quarantine])
        write = Write(request.quarantine, Mode.APPEND, "", "", request.work_dir, request.work_dir, is_quarantine=True)
        write = replace(write, work="purge", purpose="a purge")
        holder = Holder.unlocked(env, write)
        if not (holder.target.exists or holder.loads.entries.names()):  # a first publish may have been killed
            raise QuarantineMissing(f"{request.quarantine} does not exist.")
        if request.dry_run:
            rows = self._bound(removing.rows_in(holder.target, write, holder.loads))
            removed = Removed(removing.by_suite(self._losses(rows)))
            return Purged(removed, holder.target.how_to_erase(), self._warnings(rows))
        _refuse_other_tables(holder)
        with writer.locked(env, write) as lock, Writer(env, replace(write, started=time.time()), lock) as quarantine:
            rows = self._bound(removing.rows_in(quarantine.target, write, lock.loads))
            losses = self._losses(rows)
            if rows is not None or lock.state.has_removals or not lock.state.loads:  # or it may be an empty target
                quarantine.delete_all_leftovers()
            warnings = self._warnings(rows)
            removed = removing.remove(quarantine, rows, self._mark, losses, self._record())
            return Purged(removed, quarantine.target.how_to_erase(), warnings)

    def _losses(self, rows: DataFrame | None) -> list[Loss]:
        if rows is None:
            return []
        marked = self._mark(rows)
        try:
            return removing.losses_of(marked)
        except failures.SPARK_ERRORS as error:
            if not self._condition:
                raise
            said = self._discreet(failures.while_running(error))
            raise SuiteError(f"Nothing was removed. --where failed on a row: {said}.") from None

    def _warnings(self, rows: DataFrame | None) -> list[str]:
        if rows is None:
            return []
        suite = self._request.suite
        known = [] if suite is None else [row[0] or "" for row in rows.select("_dq_suite").distinct().collect()]
        if suite and known and suite not in known:
            return [f"The quarantine has no rows of suite '{suite}'. {suggestion(suite, known, 'suites')}"]
        staying = self._mark(rows).where(f"{self._among} AND NOT {GOES}")
        return list(self._condition.near_misses(staying)) if self._condition else []

    def _bound(self, rows: DataFrame | None) -> DataFrame | None:
        if self._condition and rows is not None:
            with self._naming_the_condition():
                self._condition.bind(rows)
        return rows

    def _mark(self, rows: DataFrame) -> DataFrame:
        if self._condition is None:
            return rows.selectExpr("*", f"{self._among} AS {GOES}")
        with self._naming_the_condition():
            return self._condition.mark(rows, self._among)

    def _record(self) -> Purge:
        request = self._request
        reason = request.reason and without_literals(request.reason, request.where or "")
        before = request.before.isoformat() if request.before else None
        columns = self._condition.columns if self._condition else []
        return Purge(request.user, self._now.isoformat("T", "seconds"), reason, request.suite, before, columns)

    @contextmanager
    def _naming_the_condition(self) -> Iterator[None]:
        try:
            yield
        except InvalidRule as cause:
            said = without_literals(str(cause), self._request.where or "", ("string",))
            raise SuiteError(f"Nothing was removed. --where: {said}.") from None
        except failures.SPARK_ERRORS as error:
            is_early = type(error).__name__ in ("AnalysisException", "ParseException", "IllegalArgumentException")
            said = self._discreet(failures.in_analysis(error) if is_early else failures.while_running(error))
            raise SuiteError(f"Nothing was removed. --where: {said}.") from None

    def _discreet(self, message: str) -> str:
        return without_literals(message, self._request.where or "")


def _refuse_other_tables(holder: Holder) -> None:
    """Before their ledger is touched."""
    table = None
    with suppress(JobError, OSError, *failures.SPARK_ERRORS):  # a commit may be under way
        table = holder.target.read_without([], holder.loads)
    if table:
        quarantines.confirmed(table, holder.write.location)


def earlier_purges(env: SparkEnvironment, quarantine: ResolvedLocation, work_dir: str) -> list[Purge]:
    """For a reader, who may have no right to write, or to see the ledger."""
    try:
        if quarantine.kind == "path":
            loads = writer.visible_loads(env, quarantine.address)
            return removals.purges(loads) if loads else []
        entries = places.entries_of(env, quarantine, work_dir)
        return removals.purges(Loads(entries, read_state(entries)))
    except (JobError, OSError, *failures.SPARK_ERRORS):
        return []
