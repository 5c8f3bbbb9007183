"""Publishes into a PostgreSQL table: rows go to a staging table, then move in one transaction."""

from __future__ import annotations

from datetime import datetime
from functools import cached_property, partial

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.columns import Names
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.entries import TableEntries
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.places import ledger_of
from airflow_dq._storage.postgres import Database, quote_name, quote_text
from airflow_dq._storage.write import column_types, database_columns, winners
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write, short_hash
from airflow_dq._storage.write.database_cascades import Cascades, are_unchanged
from airflow_dq._storage.write.partitions import SqlDialect, TooManyPartitions
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.staging import Staged
from airflow_dq._storage.write.table import TableTarget
from airflow_dq._storage.write.table_commit import Note
from airflow_dq._storage.write.table_rows import ALL_ROWS, NO_ROWS, Selection
from airflow_dq._storage.write.written import Written

_COMMITTED = "committed"  # the ledger's entry that names the last try whose transaction ended well


class _PostgreSql(SqlDialect):
    """Quoted text takes the type of the column that it is compared with."""

    def name(self, identifier: str) -> str:
        return quote_name(identifier)

    def text(self, value: str) -> str:
        return quote_text(value)

    def value(self, text: str, kind: types.DataType) -> str:
        return quote_text(f"\\x{text}" if isinstance(kind, types.BinaryType) else text)

    def time(self, moment: datetime, kind: types.DataType) -> str:
        # Spark reads a column without a zone as a time in the session's zone, and so does this.
        return f"{quote_text(f'{moment.isoformat()}Z')}::timestamptz"

    def one_of(self, column: str, values: list[str]) -> str:
        return f"{column} IN ({', '.join(values)})"


class DatabaseTarget(TableTarget):
    dialect = _PostgreSql()

    def __init__(self, env: SparkEnvironment, write: Write) -> None:
        self._database = Database(env, write.location)
        self._table = self._database.table
        super().__init__(env, write, "jdbc", exists=self._database.has_table(self._table))
        self._require_partitions_for_mode()
        self._staging_prefix = f"dq_staging_{short_hash(self._database.bare_name)}_"
        self._staging_tables: list[str] = []

    def table_id(self) -> str:
        """A dump that is restored gives the table a new oid, but its ledger too."""
        table, ledger = (f"to_regclass({quote_text(name)})::oid" for name in (self._table, ledger_of(self._database)))
        return str(
            self._database.value(
                f"SELECT coalesce({table} || concat('@', {ledger}, {quote_text(self._database.address)}), '') AS id"
            )
        )

    def _rows_where(self, condition: str) -> DataFrame:
        return self._database.query(f"SELECT * FROM {self._table} WHERE {condition}")

    def _convert(self, rows: DataFrame) -> DataFrame:
        schema = self._schema if self.exists else None
        if not self._write.is_quarantine:
            self._refuse_new_columns(rows, schema)
        return column_types.convert(rows, self._write, schema)

    def _rows_with_keys(self, keys: DataFrame) -> DataFrame:
        staging, columns = self._fill_staging_table(keys, "keys"), ", ".join(map(quote_name, keys.columns))
        return self._rows_where(f"({columns}) IN (SELECT {columns} FROM {staging})")

    def _rows_written(self, commits: list[Written], loads: Loads, among: str) -> Selection:
        """Each row names the transaction that wrote it last. A restored dump has other transactions."""
        listed = ", ".join(quote_text(one.commit[1]) for one in commits if one.commit[:1] == [loads.state.table])
        return Selection(f"xmin::text IN ({listed}) AND {among}", None) if listed else NO_ROWS

    def _prepare_overwrite_partitions(self, staged: Staged) -> Commit | None:
        try:
            return super()._prepare_overwrite_partitions(staged)
        except TooManyPartitions:
            # They are too many to name or to remember, and any batch's region may be among them.
            self.region, self._is_marked = Region(self._write.batch_hash), True
            rows = self._write.labelled(self._rows) if self.has_marks or self._write.mark_rows else self._rows
        # As text, NULL equals NULL and the comparison can still be hashed.
        key = f"ROW({', '.join(quote_name(self._spelling(name)) for name in self.partition_by)})::text"
        in_batch = Selection(f"{key} IN (SELECT {key} FROM {self._staging_table('rows')})")
        return self._replace(rows, in_batch | self._marked_rows(self._write))

    def _set_aside(self, own_rows: DataFrame) -> DataFrame:
        return own_rows  # they go to a staging table

    def delete_leftovers(self, lock: Lock) -> None:
        self._lock = lock
        self._database.execute(self._drop_leftovers())

    def how_to_erase(self) -> str:
        return f"PostgreSQL keeps deleted rows on its disk until a vacuum. To force one, run: VACUUM FULL {self._table}"

    def _create(self, rows: DataFrame) -> Commit:
        commit = self._replace(rows, NO_ROWS)
        assert commit, "only rows that are there can be unchanged"
        return commit

    def _replace(self, rows: DataFrame, removed: Selection) -> Commit | None:
        if self.exists:
            database_columns.refuse_nulls(self._database, self._write, rows)
        staging, columns = self._fill_staging_table(rows, "rows", self._count), ", ".join(map(quote_name, rows.columns))
        where = "" if removed == ALL_ROWS else f" WHERE {removed.condition}"
        cascades = Cascades(self._database, self._write, removed.condition)
        refusal = cascades.refusal()
        is_rerun = removed and self._write.mode is Mode.APPEND and not self._write.is_quarantine
        may_be_unchanged = (refusal or is_rerun) and all(map(self._columns.get, rows.columns))
        if may_be_unchanged and are_unchanged(self._database, rows, staging, removed.condition):
            return None
        if refusal:
            raise refusal
        return partial(
            self._guarded_transaction,
            cascades,
            *self._structure(rows.columns, staging),
            f"DELETE FROM {self._table}{where}",
            f"INSERT INTO {self._table} ({columns}) SELECT {columns} FROM {staging}",
        )

    def _merge(self, changes: DataFrame, key: list[str], count: int) -> Commit:
        if self.exists:
            database_columns.refuse_nulls(self._database, self._write, changes.where(f"NOT {winners.DELETES}"))
        staging = self._fill_staging_table(changes, "rows", count)
        given = [name for name in changes.columns if name != winners.DELETES]
        same_key = " AND ".join(f"theirs.{name} = ours.{name}" for name in map(quote_name, key))
        updates = ", ".join(f"{quote_name(name)} = ours.{quote_name(name)}" for name in given if name not in key)
        columns, table = ", ".join(map(quote_name, given)), f"{self._table} AS theirs"
        deleted = f"EXISTS (SELECT FROM {staging} AS ours WHERE {same_key} AND ours.{winners.DELETES})"
        cascades = Cascades(self._database, self._write, deleted if count > self._count else "FALSE")
        if refusal := cascades.refusal():
            raise refusal
        return partial(
            self._guarded_transaction,
            cascades,
            *self._structure(given, staging),
            f"DELETE FROM {table} USING {staging} AS ours WHERE {same_key} AND ours.{winners.DELETES}",
            *[f"UPDATE {table} SET {updates} FROM {staging} AS ours WHERE {same_key}"] * bool(updates),
            f"INSERT INTO {self._table} ({columns}) SELECT {columns} FROM {staging} AS ours "
            f"WHERE NOT ours.{winners.DELETES} AND NOT EXISTS (SELECT FROM {table} WHERE {same_key})",
        )

    def _structure(self, columns: list[str], staging: str) -> list[str]:
        """Statements that create the table, or add the columns that it lacks."""
        if not self.exists:
            return [f"CREATE TABLE {self._table} (LIKE {staging})"]
        new = [name for name in columns if not self._columns.get(name)]
        kinds = self._types_in(staging) if set(new) - set(BATCH_COLUMNS) else dict.fromkeys(new, "text")
        return [f"ALTER TABLE {self._table} ADD COLUMN IF NOT EXISTS {quote_name(name)} {kinds[name]}" for name in new]

    @cached_property
    def _columns(self) -> Names:
        return Names(self._schema if self.exists else types.StructType())

    def _types_in(self, table: str) -> dict[str, str]:
        found = self._database.query(
            "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
            f"WHERE attrelid = {quote_text(table)}::regclass AND attnum > 0 AND NOT attisdropped"
        )
        return {row[0]: row[1] for row in found.collect()}

    def _staging_table(self, part: str) -> str:
        return f"{self._database.schema_prefix}{self._staging_prefix}{part}_{self._staging.attempt[-8:]}"

    def _fill_staging_table(self, rows: DataFrame, part: str, count: int | None = None) -> str:
        staging = self._staging_table(part)
        statements = [] if self._staging_tables else [self._drop_leftovers()]
        self._staging_tables.append(staging)
        if self.exists:
            # It takes the target's types, so that those which Spark sees as text, such as uuid, are right.
            kinds = {**dict.fromkeys(BATCH_COLUMNS, "text"), winners.DELETES: "boolean"}
            if unknown := [name for name in rows.columns if not self._columns.get(name) and name not in kinds]:
                self._database.execute(*statements)
                self._database.append(rows.select(*map(sql.name, unknown)).limit(0), staging)
                kinds, statements = {**kinds, **self._types_in(staging)}, [f"DROP TABLE {staging}"]
            columns = [
                quote_name(name) if self._columns.get(name) else f"NULL::{kinds[name]} AS {quote_name(name)}"
                for name in rows.columns
            ]
            statements.append(f"CREATE TABLE {staging} AS SELECT {', '.join(columns)} FROM {self._table} WITH NO DATA")
        self._database.execute(*statements)
        self._database.append(rows, staging)
        if count is not None and (found := self._database.value(f"SELECT count(*) FROM {staging}")) != count:
            raise JobError(
                f"Nothing was written: the staging table for {self._location} has {found:,} rows, not "
                f"{count:,}. A Spark task was retried. Run the publish again."
            )
        return staging

    def _drop_leftovers(self) -> str:
        """Only the lock's holder stages rows, so any other staging table is a killed try's."""
        ledger = f"(SELECT relnamespace FROM pg_class WHERE oid = {quote_text(self._ledger.table)}::regclass)"
        loop = (
            "DECLARE leftover regclass; BEGIN FOR leftover IN SELECT oid FROM pg_class WHERE relkind = 'r' "
            f"AND relnamespace = {ledger} AND pg_has_role(relowner, 'USAGE') "
            f"AND starts_with(relname, '{self._staging_prefix}') "
            "LOOP EXECUTE 'DROP TABLE ' || leftover; END LOOP; END"
        )
        return f"{self._ledger.keep_sql(self._lock.name)}; DO {quote_text(loop)}"

    @property
    def _ledger(self) -> TableEntries:
        assert isinstance(self._lock.entries, TableEntries)
        return self._lock.entries

    def _guarded_transaction(self, cascades: Cascades, *changes: str) -> None:
        try:
            self._transaction(*cascades.guard(), *changes)
        except failures.SPARK_ERRORS as error:
            raise cascades.refusal() or error from None

    def _transaction(self, *changes: str) -> None:
        """It fails if the lock was lost, and nobody can take the lock until it ends."""
        self._database.execute(
            self._ledger.keep_sql(self._lock.name),
            *changes,
            self._ledger.put_sql(_COMMITTED, self._id),
            *(f"DROP TABLE {table}" for table in self._staging_tables),
        )
        self._staging_tables = []

    def _find_commit(self, lock: Lock, note: Note) -> list[str] | None:
        assert isinstance(lock.entries, TableEntries)
        is_note = f"name = '{_COMMITTED}' AND content = {quote_text(note.id)}"
        found = self._database.query(f"SELECT xmin::text AS id FROM {lock.entries.table} WHERE {is_note}").collect()
        return [lock.state.table, found[0][0]] if found else None

    def _fence(self, note: Note) -> None:
        """Taking the lock over has done that."""

    def clean_up(self) -> None:
        if self._staging_tables:
            self._database.execute(*(f"DROP TABLE IF EXISTS {table}" for table in self._staging_tables))
