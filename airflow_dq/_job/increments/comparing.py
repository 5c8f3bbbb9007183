"""Compares rows of the source with the hashes of those that were loaded. A row that was loaded once is one copy."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.messages import amount
from airflow_dq._engine import backends
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import repairing
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.identity import identifying_columns
from airflow_dq._job.increments.series import Entry, Series
from airflow_dq._storage import files, matching
from airflow_dq._storage.read.marks import Marks

# The flag of a new row says whether it has a twin that was loaded. That of a row that is gone says whose it was.
_ELSEWHERE, _HERE, _OWN = 1, 2, 3
_NO_HASH = "CAST(NULL AS BIGINT)"


@dataclass(frozen=True)
class Found:
    """Some of the source's rows, by their hashes."""

    part: str = ""
    rows: int = 0
    counts_copies: bool = False
    lost: int = 0  # as in `Increment`, like the next
    waiting: int = 0


class Comparison:
    """Without `marks`, a row is only ever equal or different. With them, it may be an edit of one that is gone."""

    def __init__(
        self, job: CheckJob, holdings: Holdings, series: Series, source: Table, place: str, marks: Marks | None = None
    ) -> None:
        self._job, self._holdings, self._series, self._source = job, holdings, series, source
        self._place, self._marks, self._parts = place, marks, series.parts
        self._column = marks.column if marks else ""
        self.key = identifying_columns(job.plan, source) if marks else []

    def entry(self, found: Found) -> Entry:
        return Entry(found.part, rows=found.rows, place=self._place, key=self.key, column=self._column)

    def rows_of(self, found: Found, rows: DataFrame) -> DataFrame:
        return matching.chosen(rows, self._parts.read([found.part]), found.counts_copies)

    def hash_of_mark(self, with_key: bool) -> str:
        if self._marks is None:
            return _NO_HASH
        schema = self._source.frame.schema
        key: dict[str, tuple[str, types.DataType]] = {
            name: (sql.name(name), schema[name].dataType) for name in self.key
        }
        return matching.hash_of({"": (self._marks.sql, self._marks.type), **(key if with_key else {})})

    def loaded(self, entries: list[Entry], own: Entry | None = None) -> DataFrame:
        """An identity is NULL unless it was made of today's key."""
        groups: dict[tuple[bool, int], list[str]] = {}
        for entry in entries:
            whose = _OWN if entry is own else _HERE if entry.place == self._place else _ELSEWHERE
            groups.setdefault((entry.key == self.key, whose), []).append(entry.part)
        frames = [
            self._parts.read(parts).selectExpr(
                "value", f"{'identity' if has_key else _NO_HASH} AS identity", "content", "copies", f"{whose}L AS flag"
            )
            for (has_key, whose), parts in groups.items()
        ]
        return files.union(frames) if frames else self._parts.read([])

    def new_rows(self, rows: DataFrame, entries: list[Entry]) -> Found:
        """Those that were not loaded. An edit of a row that was appended is not new."""
        difference, found, gone = self._difference(rows, entries)
        if not gone:
            return found if found.rows else self._forget(found)
        new = difference.where("copies > 0")
        if found.rows and self._job.destination and self._job.destination.mode != "merge":
            new = new.join(self._edits(rows, new, difference.where("copies < 0")), "content", "left_anti")
        return self._instead_of(found, new)

    def rerun(self, rows: DataFrame, entries: list[Entry], own: Entry) -> Found:
        """The batch's rows as they are now, with its edited rows and without any that are new."""
        difference, found, _ = self._difference(rows, entries, own)
        gone = difference.where(f"copies < 0 AND flag = {_OWN}")
        if not gone.head():
            self._forget(found)
            return Found(own.part, own.rows, True, waiting=found.rows)
        new = difference.where("copies > 0")
        same_key = new.join(gone.select("identity"), "identity", "left_semi")
        same_mark = new.join(gone.where("identity IS NULL").select("value"), "value", "left_semi")
        changes = [self._parts.read([own.part]), gone, same_key.unionByName(same_mark).distinct()]
        sums = ["max(value) AS value", "max(identity) AS identity", "sum(copies) AS copies", "max(1L) AS flag"]
        now = backends.aggregate(files.union([some.select(*gone.columns) for some in changes]), ["content"], sums)
        now = now.where("copies > 0")
        if own.key != self.key:
            now = now.withColumn("identity", backends.expr(now, _NO_HASH))
        kept = self._instead_of(found, now)
        return replace(kept, lost=max(own.rows - kept.rows, 0))

    def revisits(self, found: Found, others: list[Entry]) -> bool:
        values = self._parts.read([found.part]).select("value")
        return bool(self.loaded(others).join(values, "value", "left_semi").head())

    def _difference(
        self, rows: DataFrame, entries: list[Entry], own: Entry | None = None
    ) -> tuple[DataFrame, Found, int]:
        """The new rows, with so many copies, and with fewer than none the rows that are gone from their marks."""
        identity = self.hash_of_mark(with_key=True) if self.key else _NO_HASH
        hashed = rows.selectExpr(
            f"{self.hash_of_mark(with_key=False)} AS value",
            f"{identity} AS identity",
            f"{matching.row_hash(rows)} AS content",
        )
        both = hashed.selectExpr("*", "1L AS copies", "0L AS flag")
        loaded = [self.loaded([own], own)] if own else []
        for by in ("value", "content"):
            has_marks = [(entry, bool(self._column) and entry.column == self._column) for entry in entries]
            if some := [
                entry for entry, has in has_marks if entry.part and entry is not own and has == (by == "value")
            ]:
                loaded.append(self.loaded(some).join(hashed.select(by), by, "left_semi"))
        negated = [some.selectExpr("value", "identity", "content", "-copies AS copies", "flag") for some in loaded]
        both = files.union([both, *negated])
        of_source = [
            f"coalesce(max(IF(copies > 0, {name}, NULL)), max({name})) AS {name}" for name in ("value", "identity")
        ]
        counted = backends.aggregate(both, ["content"], [*of_source, "sum(copies) AS copies", "max(flag) AS flag"])
        part = self._parts.write(self._series.group, counted.where("copies <> 0"))
        difference = self._parts.read([part])
        totals = ["sum(IF(copies > 0, copies, 0))", "count_if(copies > 0 AND flag > 0)", "count_if(copies < 0)"]
        new, twins, gone = difference.selectExpr(*(f"{total} AS n{n}" for n, total in enumerate(totals))).collect()[0]
        return difference, Found(part, new or 0, bool(twins)), gone or 0

    def _instead_of(self, found: Found, hashes: DataFrame) -> Found:
        part = self._parts.write(self._series.group, hashes)
        self._forget(found)
        rows, twins = self._parts.read([part]).selectExpr("sum(copies) AS n", "max(flag) AS twins").collect()[0]
        return Found(part, rows, bool(twins)) if rows else self._forget(Found(part))

    def _forget(self, found: Found) -> Found:
        self._parts.delete([found.part])
        return Found()

    def _edits(self, rows: DataFrame, new: DataFrame, gone: DataFrame) -> DataFrame:
        """The `content` of the new rows that have the mark and the key of a row that is gone."""
        assert self._marks, "only rows with marks are known to be gone"
        edits = new.join(gone.select("identity"), "identity", "left_semi").select("content")
        unknown = new.join(gone.where("identity IS NULL").select("value"), "value", "left_semi")
        if count := unknown.count():
            if not self.key:
                raise JobError(
                    f"incremental: {amount(count, 'row')} may be new, or may be edits: each has the {self._marks.name} "
                    "of a loaded row that the source no longer has. Give the suite a key, which tells them apart."
                )
            suspects = replace(self._source, frame=matching.chosen(rows, unknown, counts_copies=False))
            stored = [*self._holdings.all_in_target(), *self._holdings.all_in_quarantine()]
            by = [*self.key, self._marks.name]
            others = repairing.without(suspects, stored, self._holdings.target, self._job.plan.repairs, by)
            others = others.selectExpr(f"{matching.row_hash(others)} AS content")
            edits = edits.union(unknown.select("content").join(others, "content", "left_anti"))
        per_key = backends.aggregate(
            new.join(edits, "content", "left_semi").unionByName(gone),
            ["value", "identity"],
            ["sum(copies) AS surplus", "max(copies) AS is_edit", "min(copies) AS is_gone"],
        )
        from_elsewhere = gone.where(f"flag = {_ELSEWHERE}").select("value")
        if per_key.where("is_edit > 0").join(from_elsewhere, "value", "left_semi").head():
            raise JobError(
                f"incremental: some rows have the {self._marks.name} and the key of other rows, which this dataset "
                "loaded from another place. If each place has rows of its own, give this one a dataset of its own. "
                "If they are versions of one table, use mode merge."
            )
        if per_key.where("is_gone < 0 AND surplus > 0").head():
            raise JobError(
                f"incremental: some rows may be new, or may be edits, because several have the same {self._marks.name} "
                f"and {', '.join(self.key)}. Give the suite a key that tells them apart."
            )
        return edits
