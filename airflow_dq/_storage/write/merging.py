"""Decides what a merge changes in a table, so that the result depends on the batches and not on their order.

A change is ranked by merge_order, or else as its batch is. It must outrank the table's row, and the last
delete of its key. A rerun replaces the batch's earlier changes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import Column, DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._core.messages import amount
from airflow_dq._engine import backends
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Load, Loads
from airflow_dq._storage.write import unmarked, written
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write, batch_of, short_hash
from airflow_dq._storage.write.merge_memory import KEY, MergeMemory
from airflow_dq._storage.write.staging import StagingFolder
from airflow_dq._storage.write.winners import DELETES, ORDER, Winners
from airflow_dq._storage.write.written import Written

OWN = "__dq_own"  # whether an earlier run of the batch wrote a row of the table
MATCHED = "__dq_matched"  # whether the table has a change's key
_WRITER = "__dq_writer"  # the suite and the batch that wrote the table's row
_SEPARATOR = "\x1f"
_IN_TABLE, _IN_BATCH = "__dq_rows IS NOT NULL", f"{DELETES} IS NOT NULL"
_NEW_BATCH = "Publish the corrected rows as a new batch, with another batch_id (--batch)."


class Merger:
    def __init__(
        self,
        env: SparkEnvironment,
        write: Write,
        winners: Winners,
        loads: Loads,
        staging: StagingFolder,
        remembers: bool = True,
    ) -> None:
        self._remembers = remembers
        self._env, self._write, self._winners, self._loads, self._staging = env, write, winners, loads, staging
        self._memory = MergeMemory(env, loads, winners)
        self._earlier = loads.load(write.batch_hash)
        # Rows that are replayed without a record are older than every batch that has one.
        self._number = self._earlier.number if self._earlier else 0 if write.replay else loads.state.loads + 1
        self._date = self._earlier.date if self._earlier else write.date
        self._is_own_delete = "FALSE" if write.replay else f"__dq_deleted_by <=> {sql.text(write.batch_hash)}"

    def as_new_table(self) -> DataFrame:
        rows = self._winners.rows
        if rows.where(DELETES).head():
            self._memory.stage_deletes(rows.where(DELETES), self._write.batch_hash, self._number, True)
        return rows.where(f"NOT {DELETES}").select(*map(sql.name, self._winners.columns))

    def changes_to(self, rows_with_keys: Callable[[DataFrame], DataFrame], own: DataFrame | None) -> DataFrame:
        """The rows to upsert or delete, with their marks. `own` are the table's rows of the batch's earlier runs."""
        keys = self._winners.rows.select(*self._winners.key_sql)
        keys = keys if own is None else keys.union(own.select(*self._winners.key_sql))
        table, key = rows_with_keys(keys), f"{self._memory.key_hash} AS {KEY}"
        hashes = keys.selectExpr(key)
        if self._earlier:  # its delete may have lost to a row that is still there
            hashes = hashes.union(self._memory.deletes().where(self._is_own_delete).select(KEY))
        table = table.join(hashes, self._has_key(table), "left_semi")
        if own is None:
            table = table.selectExpr("*", f"FALSE AS {OWN}")
        else:
            own = own.selectExpr(key, f"TRUE AS {OWN}").distinct()
            table = table.join(own, self._has_key(table), "left").drop(KEY)
        commits = written.since_first_run(self._loads, self._write)
        keys = self._keys_in(table, commits, "keys")
        if self._winners.order_column and len(commits) < self._loads.state.written and self._may_complete(keys):
            keys = self._keys_in(table, written.since(self._loads, 0), "all_keys")
        self._writers = self._loads_of_writers(keys)
        is_lost, is_deleted = self._loses_to_table(), self._loses_to_delete(keys)
        tests = {
            "repeated": "__dq_rows > 1",
            "ties": f"{self._is_rival} AND {ORDER} = __dq_theirs AND NOT {DELETES}",
            "withdrawn": self._is_withdrawn,
            "late": f"{is_lost} AND NOT {is_deleted} AND NOT {DELETES}",
            "inserted": f"NOT {DELETES} AND NOT {_IN_TABLE} AND NOT {is_deleted}",
            "contested": self._is_contested,
            "deletes": f"{DELETES} AND NOT {is_deleted} OR {self._is_own_delete}",
        }
        found = keys.selectExpr(*(f"count_if({test}) AS {name}" for name, test in tests.items())).collect()[0]
        if found["repeated"]:
            raise JobError(
                f"Nothing was written: {self._write.location} has several rows for {found['repeated']:,} of the "
                f"batch's keys ({', '.join(self._winners.key)}). Remove the duplicates from the table, or correct "
                "the suite's key."
            )
        if found["ties"]:
            self._refuse_different_ties(keys.where(tests["ties"]))
        if found["withdrawn"]:
            self._refuse_what_cannot_be_restored(keys.where(tests["withdrawn"]))
        if found["inserted"]:
            self._refuse_to_revive(found["inserted"])

        wins = f"{_IN_BATCH} AND NOT {is_lost} AND NOT {is_deleted} AND NOT ({DELETES} AND NOT {_IN_TABLE})"
        changes = keys.where(f"{wins} OR NOT {_IN_BATCH} AND {OWN}").selectExpr(
            *map(sql.name, self._winners.columns),
            f"coalesce({DELETES}, TRUE) AS {DELETES}",
            f"{_IN_TABLE} AS {MATCHED}",
        )
        changes = self._write.labelled(changes)
        if found["late"] and (completed := self._completed_by(keys.where(tests["late"]))):
            changes = changes.unionByName(completed)
        if found["contested"] and self._remembers:
            self._memory.add_contested(keys.where(tests["contested"]))
        if found["deletes"] and self._remembers:
            new = keys.where(f"{DELETES} AND NOT {is_deleted}")
            self._memory.stage_deletes(new, self._write.batch_hash, self._number, not self._write.replay)
        return self._staging.save(changes, [], "changes")

    def count(self, changes: DataFrame) -> tuple[int, int, int]:
        """All changes, those that write a row of this batch, and those that remove or replace a row."""
        counts = ["count(*) AS n", f"count_if({self._is_written}) AS own", f"count_if({MATCHED}) AS replaced"]
        total, own, replaced = changes.selectExpr(*counts).collect()[0]
        return total, own or 0, replaced or 0

    def keep_keys(self, changes: DataFrame, number: int) -> str:
        """In place of marks, the ledger keeps a hash of each key that is written. Return the part."""
        keys = changes.where(self._is_written).selectExpr(f"{self._memory.key_hash} AS key_hash", f"{number} AS number")
        return unmarked.hashes_of_keys(self._env, self._loads).write(str(self._loads.state.life), keys)

    @property
    def _is_written(self) -> str:
        return (
            f"NOT {DELETES} AND _dq_suite = {sql.text(self._write.suite)} AND _dq_batch = {sql.text(self._write.label)}"
        )

    def remember(self) -> None:
        """After the commit."""
        self._memory.remember()
        state, known = self._loads.state, self._loads.state.merged_columns
        state.merged_up_to = max(state.merged_up_to, self._date.at if self._date else 0)
        state.shared_columns = [
            name for name in state.shared_columns or self._winners.columns if name in self._winners.columns
        ]
        known[self._write.suite] = list(dict.fromkeys([*known.get(self._write.suite, []), *self._winners.columns]))

    # What is known of each key.

    def _has_key(self, rows: DataFrame) -> Column:
        return backends.expr(rows, f"{self._memory.key_hash} = {KEY}")

    def _keys_in(self, table: DataFrame, commits: list[Written], part: str) -> DataFrame:
        """A row without marks gets those of the last of these commits that wrote its key."""
        columns = [name for name in table.columns if name not in (*BATCH_COLUMNS, OWN)]
        marks = [
            f"{f'coalesce({name}, {noted})' if name in table.columns else noted} AS {name}"
            for name, noted in zip(BATCH_COLUMNS, unmarked.MARKS)
        ]
        table = unmarked.with_marks(self._env, self._loads, table, commits)
        table = table.selectExpr(*map(sql.name, columns), *marks, OWN)
        is_own = f"{sql.is_true(OWN)} OR {sql.is_true(self._write.earlier_rows_sql())}"
        self._table = table.withColumn(OWN, backends.expr(table, is_own))
        return self._staging.save(self._by_key(), [], part)

    def _may_complete(self, keys: DataFrame) -> bool:
        """Whether a late change may have a column that the batch of the table's row lacked."""
        is_wider = not set(self._winners.columns) <= set(self._loads.state.shared_columns)
        return is_wider and bool(keys.where(f"{self._is_rival} AND {ORDER} < __dq_theirs").head())

    def _by_key(self) -> DataFrame:
        """One row for each key that the batch changes, or changed before: its change, its row and its last delete."""
        winners, table, key = self._winners, self._table, f"{self._memory.key_hash} AS {KEY}"
        writer = f"concat(_dq_suite, {sql.text(_SEPARATOR)}, _dq_batch)"
        of_batch = sql.is_true(replace(self._write, replay="").earlier_rows_sql())
        theirs = backends.aggregate(
            table.selectExpr("*", key),
            [KEY],
            [
                *(f"max({name}) AS __dq_key{n}" for n, name in enumerate(winners.key_sql)),
                *("count(*) AS __dq_rows", f"max({winners.order()}) AS __dq_theirs", f"max({writer}) AS {_WRITER}"),
                f"min(CAST({OWN} AS INT)) AS {OWN}",
                f"min(CAST({OWN} OR {of_batch} AS INT)) AS __dq_of_batch",
            ],
        )
        keys = winners.rows.selectExpr("*", key).join(theirs, KEY, "full").join(self._memory.deletes(), KEY, "full")
        changed = {name: f"coalesce({sql.name(name)}, __dq_key{n})" for n, name in enumerate(winners.key)}
        changed |= {name: f"coalesce({name} = 1, FALSE)" for name in (OWN, "__dq_of_batch")}
        keys = keys.selectExpr(*(f"{changed.get(name, sql.name(name))} AS {sql.name(name)}" for name in keys.columns))
        return keys.where(f"{_IN_BATCH} OR {_IN_TABLE} OR {self._is_own_delete}")

    def _loads_of_writers(self, keys: DataFrame) -> dict[str, Load]:
        """Of the batches whose rows may outrank this one's changes."""
        if self._winners.order_column:
            keys = keys.where(f"{self._is_rival} AND {ORDER} < __dq_theirs")
        elif self._is_newest:
            return {}
        writers = [writer for (writer,) in keys.select(_WRITER).distinct().collect() if writer]
        named = (writer.partition(_SEPARATOR) for writer in writers)
        found = self._loads.loads(short_hash(suite, batch_of(label)) for suite, _, label in named)
        return {writer: load for writer, load in zip(writers, found) if load}

    @property
    def _is_newest(self) -> bool:
        state = self._loads.state
        return self._number >= state.loads and not (self._date and self._date.at < state.merged_up_to)

    def _is_outranked_by(self, other: Load) -> bool:
        """Batches rank as they first came, except that a day which was held up or backfilled keeps its place."""
        ours, theirs = self._date, other.date
        if ours and theirs and (ours.yields_to(theirs) or theirs.yields_to(ours)):
            return ours.yields_to(theirs)
        return other.number > self._number

    @property
    def _is_rival(self) -> str:
        """Whether the table's row is ranked against the change by merge_order."""
        return f"{_IN_BATCH} AND NOT {OWN} AND __dq_theirs IS NOT NULL" if self._winners.order_column else "FALSE"

    def _loses_to_table(self) -> str:
        if not self._winners.order_column:
            return _is_written_by([writer for writer, load in self._writers.items() if self._is_outranked_by(load)])
        return sql.is_true(f"{self._is_rival} AND IF({DELETES}, {ORDER} < __dq_theirs, {ORDER} <= __dq_theirs)")

    def _loses_to_delete(self, keys: DataFrame) -> str:
        if self._winners.order_column:
            is_later = f"coalesce({ORDER} <= __dq_deleted_at, __dq_deleted_in > {self._number}, FALSE)"
            return f"(NOT ({self._is_own_delete}) AND {is_later})"
        deleters = [] if self._is_newest else keys.select("__dq_deleted_by").distinct().collect()
        hashes = [batch for (batch,) in deleters if batch]
        later = [
            batch for batch, load in zip(hashes, self._loads.loads(hashes)) if load and self._is_outranked_by(load)
        ]
        return _is_among("__dq_deleted_by", later)

    @property
    def _is_contested(self) -> str:
        has_other_row = f"{_IN_TABLE} AND NOT __dq_of_batch"
        return f"{_IN_BATCH} AND ({has_other_row} OR __dq_deleted_by <> {sql.text(self._write.batch_hash)})"

    @property
    def _is_withdrawn(self) -> str:
        """Whether the batch's earlier change decides the key now, and this run has none or an older one."""
        decides = f"({OWN} OR {self._is_own_delete} AND NOT {_IN_TABLE})"
        is_older = f"{ORDER} < IF({OWN}, __dq_theirs, __dq_deleted_at)" if self._winners.order_column else "FALSE"
        return f"{decides} AND (NOT {_IN_BATCH} OR {is_older})"

    # What cannot be merged.

    def _refuse_different_ties(self, ties: DataFrame) -> None:
        """The same row may arrive twice. Only this reads all the table's columns."""
        shared = [name for name in self._winners.columns if name in self._table.columns]
        theirs = self._table.selectExpr(
            f"{self._memory.key_hash} AS {KEY}", f"{fingerprint.row_hash(self._table, shared)} AS __dq_content"
        )
        different = ties.join(theirs, KEY).where(f"{fingerprint.row_hash(ties, shared)} <> __dq_content")
        count, writer = different.selectExpr("count(*) AS n", f"max({_WRITER}) AS writer").collect()[0]
        if count:
            own = f" '{batch_of(writer.partition(_SEPARATOR)[2])}'" if writer else ""
            raise JobError(
                f"Nothing was written: for {count:,} of the batch's keys, a different row of {self._write.location} "
                f"ties with the batch's. Add the rule {{kind: not_exists_in, columns: [{self._winners.tie_columns}], "
                f"reference: target, action: drop}}, which drops such rows. If they are corrections, run them under "
                f"the batch_id (--batch){own} of the rows that they correct."
            )

    def _refuse_what_cannot_be_restored(self, withdrawn: DataFrame) -> None:
        if self._write.replay or (self._earlier and not self._earlier.is_inherited):  # release 0.1 noted no keys
            withdrawn = withdrawn.join(self._memory.contested(), KEY, "left_semi")
        if count := withdrawn.count():
            raise JobError(
                f"Nothing was written: this run of batch '{self._write.batch}' drops or lacks its earlier change to "
                f"{amount(count, 'key')}, and {self._write.location} no longer has what was there before that change. "
                + _NEW_BATCH
            )

    def _refuse_to_revive(self, count: int) -> None:
        """Release 0.1 remembered no delete."""
        earlier, merge = self._earlier, self._write.merge
        is_inherited = earlier and earlier.is_inherited and earlier.is_published and not self._write.replay
        if is_inherited and merge and merge.delete_when and self._number < self._loads.state.loads:
            raise JobError(
                f"Nothing was written: batch '{self._write.batch}' was merged before deletes were remembered, and "
                f"{self._write.location} lacks {amount(count, 'key')} of it, which a later batch may have deleted. "
                + _NEW_BATCH
            )

    def _completed_by(self, late: DataFrame) -> DataFrame | None:
        """The table's rows whose batch lacked a column, with the value that an older change would have left there."""
        winners, table = self._winners, self._table
        lacks = {
            name: _is_written_by([writer for writer, load in self._writers.items() if _lacks(load, name)])
            for name in winners.columns
            if name in table.columns and any(_lacks(load, name) for load in self._writers.values())
        }
        if not lacks:
            return None
        ours = {name: f"__dq_ours{number}" for number, name in enumerate(lacks)}
        late = late.selectExpr(KEY, _WRITER, *(f"{sql.name(name)} AS {alias}" for name, alias in ours.items()))
        differs = {name: f"{test} AND NOT ({sql.name(name)} <=> {ours[name]})" for name, test in lacks.items()}
        rows = table.join(late, self._has_key(table)).where(sql.any_of(differs.values()))
        if not rows.head() or (self._earlier and self._earlier.is_published and not self._write.replay):
            return None
        has_value = sql.any_of(f"{test} AND {sql.name(name)} IS NOT NULL" for name, test in differs.items())
        if rows.where(has_value).head() or rows.join(self._memory.contested(), KEY, "left_semi").head():
            raise JobError(
                f"Nothing was written: some changes are older than the rows of {self._write.location}, whose batches "
                f"lacked {', '.join(lacks)}, and it is no longer known which value is the newest there. Leave that out "
                "of this batch with a query."
            )
        values = {name: f"IF({test}, {ours[name]}, {sql.name(name)})" for name, test in lacks.items()}
        values |= {name: "NULL" for name in winners.columns if name not in table.columns}
        kinds = winners.rows.schema
        columns = [
            backends.expr(rows, values.get(name, sql.name(name))).cast(kinds[name].dataType).alias(name)
            for name in winners.columns
        ]
        return rows.select(*columns, *BATCH_COLUMNS).selectExpr("*", f"FALSE AS {DELETES}", f"TRUE AS {MATCHED}")


def _is_written_by(writers: list[str]) -> str:
    return _is_among(_WRITER, writers)


def _is_among(column: str, values: list[str]) -> str:
    return sql.is_true(f"{column} IN ({', '.join(map(sql.text, values))})") if values else "FALSE"


def _lacks(load: Load, column: str) -> bool:
    return load.mode == "merge" and not load.omits_nulls and column.lower() not in map(str.lower, load.columns)
