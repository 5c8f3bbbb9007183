"""Judges what the user's job did to a staging."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime, timezone

from pyspark.sql import DataFrame

from airflow_dq._core.audits import Audit, Audited
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import OWN_TARGET, CheckJob
from airflow_dq._core.measurements import Measurements
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job import checking, own_target
from airflow_dq._job.audits.changes import Change, minus, net, plus, sharing, table_minus
from airflow_dq._job.audits.staging import (
    RUN_AGAIN,
    gone,
    record_of,
    refuse_diverted_writes,
    refuse_replacement,
    staging_of,
)
from airflow_dq._job.holdings import Holdings, variants
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.read import commits
from airflow_dq._storage.read.sources import without_marks
from airflow_dq._storage.stagings.base import Difference, Kind, Record
from airflow_dq._storage.write.table_rows import has_any


def check(env: SparkEnvironment, job: CheckJob) -> Measurements:
    with ExitStack() as resources:
        work = Work(env, job, Holdings.for_check(env, job), resources)
        audited = job.audited or work.found()
        change = work.change(audited)
        with work.opened(audited, change) as (source, references):
            measured = checking.judge(env, replace(job, destination=None), source, references, None)[0]
        against = {rule.name: measured.rules[rule.name].violations for rule in job.plan.rules_with(OWN_TARGET)}
        has_rows = has_any(change.new) if job.audit and job.audit.judges_table else measured.rows
        is_empty = audited.is_empty or (not has_rows and change.gone is None)
        audited = replace(audited, against_target=against, is_empty=is_empty)
        return replace(measured, audited=work.with_losses(audited, change, measured))


def keeps_table(audit: Audit, change: Change, rows: int, dropped: int) -> bool:
    """As for any gate, an overwrite whose rows are all dropped removes none."""
    return change.difference.kind is Kind.OVERWRITE and not audit.judges_table and 0 < rows == dropped


def content_key(loads: Loads, job: CheckJob, content: str) -> str:
    """Of the record that says which batch appended these rows."""
    return loads.key("audited", job.plan.suite, content)


def last_append_key(loads: Loads, job: CheckJob) -> str:
    return loads.key("last audited", job.plan.suite, job.plan.dataset)


class Work:
    """The job's work, as the check and the publish both find it."""

    def __init__(self, env: SparkEnvironment, job: CheckJob, holdings: Holdings, resources: ExitStack) -> None:
        assert job.audit, "the caller has seen to that"
        self._env, self._job, self._audit = env, job, job.audit
        self._holdings, self._resources = holdings, resources
        self.staging = staging_of(env, job.source, holdings.target.target, job.audit.staging)
        self.record = record_of(holdings.loads.state, job.audit.staging)
        self._change: Change | None = None

    def newest(self) -> str:
        """The table's commit."""
        position = commits.position(self._env, self._job.source)
        return position.commit if position else ""

    def found(self) -> Audited:
        record, head, seen = self.record, self.staging.head(), self.newest()
        holder, batch = self._holdings.target, self._last_batch()
        load = holder.load(batch)
        is_there = record and record.id and head
        if record:
            refuse_replacement(self.staging, record)
        if record and is_there and head == record.start and self._has_unexplained_rows(record, seen):
            raise SuiteError(
                f"The job wrote nothing to its staging, but {self._job.source} has changed meanwhile. If the job "
                "wrote to the table itself, readers see rows that nobody has checked: pass it staging.table or "
                f"staging.conf. {RUN_AGAIN}"
            )
        if record and record.by_setting:
            refuse_diverted_writes(self._env, self._job.source, self._job.work_dir, self._audit.staging)
        until = datetime.fromtimestamp(record.until, timezone.utc).isoformat("T", "minutes") if record else ""
        named = seen, self.staging.name_in_sql, until
        if load and load.audited and not (record and is_there and head != record.start):
            return Audited(load.audited, "", batch, load.audited, *named, is_empty=bool(is_there))
        if not (record and head and is_there):
            raise gone(self._job.source)
        self._change = change = self._change_up_to(head)
        is_named = bool(self._job.destination and self._job.destination.batch)  # then equal rows prove nothing
        if same := not is_named and self._job.reads_own_target and self._batch_of_same_rows(change):
            batch = same
        elif load and load.is_published and not change.repeats(batch):
            batch = next(new for new in variants(holder.write.batch) if not holder.load(new))
        elif not (load or is_named):
            batch = self._grown_batch(change) or batch
        load = holder.load(batch)
        return Audited(f"{record.id}@{head}", head, batch, load.audited if load else "", *named)

    def _has_unexplained_rows(self, record: Record, seen: str) -> bool:
        if seen == (known := record.explained or record.base):
            return False
        came, went = net(self.staging.changes_of_table(known, seen))
        return has_any(plus(went, came))

    def _last_batch(self) -> str:
        """Of this run. It has several if its job brought further rows each time."""
        holder = self._holdings.target
        last = holder.write.batch
        for batch in variants(last):
            if not holder.load(batch):
                break
            last = batch
        return last

    def _batch_of_same_rows(self, change: Change) -> str | None:
        if change.removed is not None:
            return None
        loads, content = self._holdings.loads, "{}:{}".format(*fingerprint.of(change.new))
        return (loads.get(content_key(loads, self._job, content)) or {}).get("batch")

    def _grown_batch(self, change: Change) -> str | None:
        """The last one, if a run by hand and another have appended the same rows, and this one has more."""
        holder, run = self._holdings.target, self._job.destination and self._job.destination.run
        last = (holder.loads.get(last_append_key(holder.loads, self._job)) or {}).get("batch")
        load = holder.load(last) if last and change.difference.kind is Kind.APPEND else None
        if (
            not (last and load and run)
            or (load.is_scheduled and run.is_scheduled)
            or not change.may_share_rows_with(last)
        ):
            return None
        if (earlier := change.published_rows(last)) is None or not has_any(sharing(earlier, change.new, [])):
            return None
        if not has_any(minus(earlier, change.new)):
            return str(last)
        if self._job.reads_own_target:  # then its rules decide
            return None
        raise SuiteError(
            f"The job appends some of the rows that batch '{last}' has appended to {self._job.source}, so this may be "
            f"a rerun or a new load. Say which with batch_id: '{last}' replaces those rows, and a new id adds to them. "
            "Or clear that batch's task stage in place of this run."
        )

    def _change_up_to(self, head: str) -> Change:
        assert self.record, "the staging is there"
        difference = self.staging.changes(self.record.start, head)
        change = Change(self._job, self._holdings, difference, self._resources)
        self._require_columns(change.new)
        return change

    def _require_columns(self, rows: DataFrame) -> None:
        """A clone has columns of its own, and a publish can only add to the table's."""
        kinds = dict(rows.dtypes)
        for name, kind in [] if self.staging.branch else without_marks(self._table()).dtypes:
            if kinds.get(name) != kind:
                raise SuiteError(
                    f"The staging of {self._job.source} lacks its column {name}, or has another type for it. Change "
                    f"the table's columns outside the gate. {RUN_AGAIN}"
                )

    def _table(self) -> DataFrame:
        holder = self._holdings.target
        table = holder.target.read_without([], holder.loads)
        assert table, "it exists"
        return table.frame

    def change(self, audited: Audited) -> Change:
        if audited.head:
            change = self._change or self._change_up_to(audited.head)
        else:  # only its quarantined rows are new to the table
            nothing = Difference(self._table().limit(0), None, Kind.APPEND)
            change = Change(self._job, self._holdings, nothing, self._resources)
            if (quarantined := change.quarantined_rows(audited.batch)) is not None:
                change.new = change.as_new(quarantined)
        if self._holdings.target.load(audited.batch):
            change.replace_rows_of(audited.batch)
        return change

    @contextmanager
    def opened(self, audited: Audited, change: Change) -> Iterator[tuple[Table, Mapping[str, Table]]]:
        """The rows to judge, and the references."""
        rows = change.new
        if self._audit.judges_table:
            whole = self.staging.rows_at(audited.head) if audited.head else self._table()
            rows = table_minus(without_marks(whole), change.repeated)
        job = self._job
        with checking.opened(self._env, job, job.plan.needs_several_scans, Table(rows)) as (source, references):
            if job.reads_own_target:
                rest = own_target.with_columns_of(source, Table(change.rest_of_table()))
                references = {**references, OWN_TARGET: rest}
            yield source, references

    def with_losses(self, audited: Audited, change: Change, measured: Measurements) -> Audited:
        """A dropped row is a loss too, unless it leaves an old one in its place."""
        judges_table = self._audit.judges_table
        dropped = measured.rows_dropped if judges_table or change.difference.kind is Kind.OVERWRITE else 0
        if (change.removed is None and not dropped) or keeps_table(self._audit, change, measured.rows, dropped):
            return audited
        gone, removed = (0 if rows is None else rows.count() for rows in (change.gone, change.removed))
        return replace(
            audited,
            rows_before=self._table().count(),
            rows_removed=removed,
            rows_lost=max(gone - change.new.count() + dropped, 0),
            max_deleted=self._audit.max_deleted,
        )
