"""Writes a publish's dropped rows to the quarantine, with a record of whose they are."""

from __future__ import annotations

from dataclasses import asdict, replace
from datetime import datetime, timezone
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import privacy, sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import PublishJob
from airflow_dq._core.plan import is_private
from airflow_dq._engine.bind.columns import NESTED
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import corrections
from airflow_dq._job.holdings import Holder, variants
from airflow_dq._storage.ledger import removals
from airflow_dq._storage.ledger.loads import Dropped
from airflow_dq._storage.read import readings
from airflow_dq._storage.write.batches import BATCH_COLUMNS
from airflow_dq._storage.write.writer import Writer


class Quarantining:
    def __init__(self, writer: Writer, job: PublishJob, source: Table) -> None:
        taken = [name for name in source.frame.columns if name.lower() in (*BATCH_COLUMNS, "_dq_at")]
        if taken:
            raise JobError(f"The source has a column {taken[0]}, which a quarantine adds. Leave it out with a query.")
        self.writer, self._job, self._source = writer, job, source

    def stage(self, dropped: DataFrame, batch: str = "") -> DataFrame:
        """With the columns that a quarantine adds. `batch` is their id there, if that is known."""
        self.writer.lock()  # or a purge could not tell these rows from those that a killed try has left
        self.writer.rename(replace(self.writer.write, batch=batch or self.writer.write.batch))
        dropped = self.writer.write.labelled(dropped)
        dropped = dropped.selectExpr("*", f"{sql.literal(datetime.now(timezone.utc))} AS _dq_at")
        self._staged = self.writer.stage(readings.marked(dropped, self._source, self._job.decision.check.stated_source))
        return self._staged

    def id_without_target(self) -> str:
        """An id belongs to the dataset that first used it. Rows that are staged under another's are staged again."""
        holder, dataset = Holder.locked(self.writer), self._job.decision.check.plan.dataset
        for batch in variants(self.writer.write.batch, dataset):
            dropped = holder.dropped(batch)
            if dropped is None or (dropped.dataset == dataset and not dropped.target):
                break
        if batch != self.writer.write.batch:
            self.writer.rename(replace(self.writer.write, batch=batch))
            self.writer.stage(self.writer.write.labelled(self._staged).select(*map(sql.name, self._staged.columns)))
        return batch

    def prepare(self, batch: str, count: int, target: Holder | None) -> None:
        repairs = self._job.decision.check.plan.repairs
        corrections.refuse_to_discard(Holder.locked(self.writer), batch, target, self._source, repairs)
        self.writer.prepare(count)

    def _shapes(self) -> dict[str, Any]:
        if self.writer.target.format != "json":
            return {}
        private = self._job.decision.check.plan.private
        nested = [column for column in self._source.frame.schema if isinstance(column.dataType, NESTED)]
        return {one.name: None if is_private(one.name, private) else one.jsonValue() for one in nested}

    def commit(self, count: int, fingerprint: int, target: Holder | None) -> None:
        holder, batch, merge = Holder.locked(self.writer), self.writer.write.batch, self._job.destination.merge
        earlier, repairs = holder.dropped(batch), self._job.decision.check.plan.repairs
        record = Dropped(
            self._job.decision.check.plan.dataset,
            target=target.loads.names if target else [],
            ledger=str(target.loads.entries) if target else "",
            table=target.loads.state.table if target else "",
            batch=target.write.batch if target else batch,
            columns=privacy.type_names(dict(self._source.frame.dtypes), self._job.decision.check.plan.private),
            shapes=self._shapes(),
            omits_nulls=self._source.omits_nulls,
            merge=asdict(merge) if merge else None,
            fingerprints=[f"{count}:{fingerprint}", *(earlier.fingerprints if earlier else [])],
            gate=self._job.destination.gate,
            quarantine_retention=self._job.destination.quarantine_retention,
            now=self._job.decision.check.plan.now.isoformat(),
            variables={name: digest for repair in repairs for name, digest in repair.variables.items()},
        )
        removals.forget(holder.loads, holder.write.suite, batch)
        if count or earlier:  # a try that is killed leaves the old rows or the new
            holder.loads.note_dropped(holder.hash(batch), record)
            self.writer.commit(
                lambda: holder.loads.note_dropped(
                    holder.hash(batch), replace(record, fingerprints=record.fingerprints[:1])
                )
            )
        else:
            self.writer.commit()
        self.writer.unlock()  # other gates may share it
