"""What Delta, Iceberg and PostgreSQL targets share: which rows each mode replaces, in one commit of the table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import matching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write import column_types, merging, partitions, regions, stated_partitions, unmarked, written
from airflow_dq._storage.write.base import Commit
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write, short_hash
from airflow_dq._storage.write.partitions import Key, PartitionField, Replaced
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.removal import GOES, Removal, rows_of
from airflow_dq._storage.write.staging import Staged, StagingFolder
from airflow_dq._storage.write.table_commit import CommittingTable
from airflow_dq._storage.write.table_rows import ALL_ROWS, BATCH_FIELDS, NO_ROWS, Selection, has_any
from airflow_dq._storage.write.winners import DELETES, Winners
from airflow_dq._storage.write.written import Written


class TableTarget(CommittingTable):
    def __init__(self, env: SparkEnvironment, write: Write, format: str, exists: bool) -> None:
        super().__init__(env, write, format, exists)
        if not exists:
            self._require_partitions_for_mode()

    def fixed_columns(self) -> types.StructType:
        return self._schema if self.exists and not self._replaces_schema() else types.StructType()

    def read_without(self, writes: list[Write], loads: Loads, replacing: DataFrame | None = None) -> Table | None:
        if not self.exists:
            return None
        replaced = "FALSE"
        if replacing is not None and self._write.mode in (Mode.OVERWRITE, Mode.CREATE):
            replaced = self._replace_where_option() or "TRUE"
        if replacing is not None and self._write.mode is Mode.OVERWRITE_PARTITIONS:
            fields = self._partition_fields(replacing)
            if self._write.partitions:
                values = stated_partitions.rows_of(self._env, self._write, self._schema)
            else:
                values = partitions.as_types(replacing, [f.column for f in fields], self._schema, self._write)
            replaced = partitions.condition(self._schema, fields, partitions.count(values, fields), self.dialect)
        return self._read_without(writes, loads, replaced)

    def takes_marks(self, state: State) -> bool:
        """Whether appended and merged rows get _dq_suite and _dq_batch. New columns would break other programs."""
        write = self._write
        return not self.exists or self.has_marks or write.is_quarantine or write.mark_rows or state.made_table

    # Which rows are replaced.

    def prepare(self, lock: Lock, staged: Staged) -> None:
        write = self._write
        self._lock, self._staging, self._count, self._id = lock, staged.folder, staged.count, staged.folder.attempt
        self._is_marked, self._given = self.takes_marks(lock.state), staged.rows.columns
        self._content = short_hash(str(staged.count), str(staged.content), str(write.merge))
        self._replaced_commits = written.own(lock.loads, write)
        if write.mode is Mode.CREATE and self.has_rows():  # a killed try may have left the table empty
            self._require_mode_for_existing_target()
        staged.folder.give_permit()
        self.partition_by = partitions.resolve(self.partition_by, staged.rows.schema)
        by_mode = {
            Mode.APPEND: self._prepare_append,
            Mode.MERGE: self._prepare_merge,
            Mode.OVERWRITE_PARTITIONS: self._prepare_overwrite_partitions,
        }
        prepare = self._prepare_exchange if write.exchange else by_mode.get(write.mode, self._prepare_overwrite)
        self._prepared = prepare(staged)

    def prepare_removal(self, lock: Lock, folder: StagingFolder, removal: Removal) -> None:
        """The batches are replaced by their other rows. A DELETE would put its condition into the table's history."""
        self._lock, self._staging, self._id, self._removal = lock, folder, folder.attempt, removal.account
        self._is_marked, self._given, self._replaced_commits = True, self._schema.names, []
        folder.give_permit()
        batches = Selection(rows_of(removal.losses, self.dialect.text), BATCH_FIELDS)
        staying = self._rows_where("TRUE").limit(0)
        if partly := [loss for loss in removal.losses if not loss.is_whole]:
            rows = removal.mark(self._rows_where("TRUE")).where(sql.is_true(rows_of(partly)))
            staying = rows.where(f"NOT {GOES}").drop(GOES)
        staying = self._set_aside(staying)
        self._count = staying.count()
        removal.require_count(sum(loss.of for loss in removal.losses) - self._count, self._location)
        self._prepared = self._replace(staying, batches)

    def _set_aside(self, own_rows: DataFrame) -> DataFrame:
        """So that the commit does not read what it replaces."""
        return self._staging.save(own_rows, [], "rows")

    def _prepare_exchange(self, staged: Staged) -> Commit | None:
        raise AssertionError("only Delta and Iceberg tables have stagings")

    def _prepare_append(self, staged: Staged) -> Commit | None:
        rows = self._spelled(self._convert(staged.rows))
        if not self.exists:
            return None if self._write.is_quarantine and not staged.count else self._create(self._marked(rows))
        if same := self._commit_of_same_rows(rows, self._write.key):
            self._replaced_commits.remove(same)
            self._count, rows = 0, rows.limit(0)
        elif staged.count and not self._is_marked:
            self._written = self._record(rows.columns, staged.count)
        earlier = self._earlier_rows(rows)
        if (
            earlier and self._is_marked and not earlier.more
        ):  # some writers demand that the new rows meet the condition too
            earlier |= self._rows_marked([self._write.label])
        return self._replace(self._marked(rows), earlier) if earlier or self._count else None

    def _prepare_overwrite(self, staged: Staged) -> Commit | None:
        where = self._replace_where_option() if self.exists else ""
        rows = self._for_overwrite(staged.rows)
        self.region = Region(self._write.batch_hash, [], {(): staged.count}, where)
        if not self.exists:
            return self._create(rows)
        if not where:
            return self._replace(rows, ALL_ROWS)
        if rows.where(regions.is_not(where)).head():
            raise JobError(
                f"Nothing was written: some kept rows are outside the option replaceWhere of {self._location}, "
                "so a retry would write them twice. Widen it, or drop such rows with a rule."
            )
        return self._replace(rows, Selection(where, None) | self._earlier_rows(rows, apart_from=where))

    def _prepare_overwrite_partitions(self, staged: Staged) -> Commit | None:
        rows = self._for_overwrite(staged.rows)
        fields = self._partition_fields(rows)
        after = stated_partitions.to_replace(self._env, self._write, rows, fields)
        self.region = Region(self._write.batch_hash, fields, after)
        if not self.exists:
            self.replaced = Replaced(0)
            return self._create(rows)
        # Each partition is named. A dynamic overwrite would follow the table's partitions, and not these.
        named = Selection(self.region.condition(rows.schema, self.dialect), fields) if after else NO_ROWS
        removed = named | self._earlier_rows(rows, apart_from=named.condition)
        if not removed:
            self.replaced = Replaced(0)
            return None
        known = all(found.column in self._schema.names for found in fields)
        before = partitions.count(self._frame(removed), fields) if known else {}
        self.replaced = _replaced(fields, before, after)
        if self.replaced.shrunk and not self._write.partitions:
            of_others = self._others(named.condition, self._own_rows(self._write, self._lock.loads))
            self._refuse_surprise(_replaced(fields, partitions.count(of_others, fields), after))
        return self._replace(rows, removed)

    def foresee_merge(self, staged: Staged, loads: Loads, convert: Callable[[DataFrame], DataFrame]) -> DataFrame:
        """The changes that would win. It needs no lock, and notes nothing."""
        write, schema = self._write, self._schema if self.exists else None
        winners = Winners(write, staged, schema, convert, loads.state.merged_columns.get(write.suite, []))
        if not self.exists:
            return winners.rows.select(*map(sql.name, winners.columns), DELETES)
        merger = merging.Merger(self._env, write, winners, loads, staged.folder, remembers=False)
        own = self._own_rows(write, loads)
        return merger.changes_to(self._rows_with_keys, self._frame(own) if own else None)

    def _prepare_merge(self, staged: Staged) -> Commit | None:
        write, loads = self._write, self._lock.loads
        schema = self._schema if self.exists else None
        winners = Winners(write, staged, schema, self._convert, loads.state.merged_columns.get(write.suite, []))
        self._merger = merger = merging.Merger(self._env, write, winners, loads, staged.folder)
        if not self.exists:
            rows = write.labelled(merger.as_new_table())
            self._count, self.replaced = rows.count(), Replaced(0)
            return self._create(rows)
        load, rows = loads.load(write.batch_hash), winners.rows.select(*map(sql.name, winners.columns))
        is_finished = load and load.is_published and len(self._replaced_commits) == 1 and not write.replay
        if is_finished and self._commit_of_same_rows(rows, winners.key):
            self._count, self._replaced_commits, self.replaced = 0, [], Replaced(0)
            return None
        self._require_known_rows(rows)
        own = self._own_rows(write, loads)
        changes = merger.changes_to(self._rows_with_keys, self._frame(own) if own else None)
        total, self._count, replaced = merger.count(changes)
        self.replaced = Replaced(replaced)
        if not self._is_marked:
            if self._count:
                self._written = replace(self._record(winners.columns, self._count), key=winners.key)
                self._written.part = merger.keep_keys(changes, self._written.number)
            changes = changes.drop(*BATCH_COLUMNS)
        return self._merge(changes.drop(merging.MATCHED), winners.key, total) if total else None

    # The rows of the batch's earlier runs.

    def _earlier_rows(self, rows: DataFrame, apart_from: str = "FALSE") -> Selection:
        """Those that the mode does not remove anyway. `rows` are the new ones."""
        write, loads, outside = self._write, self._lock.loads, regions.is_not(apart_from)
        earlier = self._marked_rows(write)
        if earlier and apart_from != "FALSE" and not self._has_any(f"{earlier.condition} AND {outside}"):
            earlier = NO_ROWS
        self._require_known_rows(rows)
        if (by_commit := self._rows_written(self._replaced_commits, loads, outside)) and has_any(
            self._frame(by_commit)
        ):
            earlier |= by_commit
        region, later = self._owned_region(write, loads)
        if region is None:
            return earlier
        region = region.without(self.region) if self.region else region
        inside = self._rows_in(region, later, write, loads)
        if inside.more:
            inside = Selection(more=[self._frame(inside).where(outside)])
            found = self._frame(inside).count()
        else:
            found = self._rows_where(f"{inside.condition} AND {outside}").count() if inside else 0
        if found > sum(region.rows.values()):
            raise JobError(
                f"Nothing was written: batch '{write.batch}' overwrote rows of {self._location} before, and this run "
                "would have to remove those. But another program has added rows there, which cannot be told from "
                "the batch's. Run it in its earlier mode and with its earlier partitions."
            )
        return earlier | (inside if found else NO_ROWS)

    def _commit_of_same_rows(self, rows: DataFrame, key: list[str]) -> Written | None:
        """An earlier one, whose rows stay as they are now. Unless none is left, as after a DELETE by hand."""
        same = next((one for one in self._replaced_commits if self._wrote_same_rows(one)), None)
        self.has_these_rows = bool(same and self._has_some_of(rows, key))
        return same if self.has_these_rows else None

    def _wrote_same_rows(self, commit: Written) -> bool:
        return (commit.replay, commit.content) == (self._write.replay, self._content)

    def _has_some_of(self, rows: DataFrame, key: list[str]) -> bool:
        """By their key, if they have one."""
        rows = rows.select(*(sql.name(self._spelling(name)) for name in key)) if key else rows
        table = self._rows_where("TRUE").where(unmarked.near(rows.drop(*set(rows.columns) - set(self._schema.names))))
        return has_any(matching.split(Table(rows), table, ())[0])

    def _require_known_rows(self, rows: DataFrame) -> None:
        """A row that has changed since it was appended cannot be found, and would stay beside its new version."""
        write, loads = self._write, self._lock.loads
        for commit in self._replaced_commits:
            may_be_overwritten = write.mode is not Mode.APPEND or written.overwrites_after(loads, commit)
            if commit.key or (commit.replay and may_be_overwritten):
                continue
            if found := self._rows_written([commit], loads, "TRUE"):
                if not self._has_all_but_deleted(commit, self._frame(found), rows):
                    raise self._cannot_find("another program has changed some", can_tell=True)
            elif not (write.key and self._has_some_of(rows, write.key)):
                if not (write.key and (commit.was_refused or self._wrote_same_rows(commit))):
                    raise self._cannot_find("its commit has expired", can_tell=not write.key)
            else:  # once these keys are gone, someone has done as the error says
                written.note(loads, write.batch_hash, [], replace(commit, was_refused=True))
                self._lock.save()
                raise self._cannot_find("its commit has expired", can_tell=True)

    def _has_all_but_deleted(self, commit: Written, found: DataFrame, rows: DataFrame) -> bool:
        """The table's history tells a deleted row from a changed one, and so does its key."""
        added, left, key = self._added_by(commit, self._lock.loads), found.count(), self._write.key
        if left == (commit.rows if added is None else added.count()) or self._has_no_update_since(commit):
            return True
        if added is not None:
            return bool(key) and not self._has_some_of(matching.without(Table(added), [found]), key)
        return bool(key) and not left and not self._has_some_of(rows, key)

    def _cannot_find(self, cause: str, can_tell: bool) -> JobError:
        """`can_tell` says whether a key will show that they were deleted."""
        way_on = "run this again" if self._write.key else "give the suite a key that shows they are gone"
        if not can_tell:
            way_on = "those in the quarantine, and publish under a new batch_id (--batch)"
        return JobError(
            f"Nothing was written: this run would replace the rows of batch '{self._write.batch}' in {self._location}, "
            f"but cannot find them, because {cause}. Delete the batch's rows there, and {way_on}. With mark_rows=True "
            "(--mark-rows), later batches are always found."
        )

    def _record(self, columns: list[str], rows: int) -> Written:
        write, state = self._write, self._lock.state
        return Written(
            state.written, write.suite, write.label, write.replay, state.overwrites, rows, self._content, columns
        )

    # The new rows.

    def _refuse_new_columns(self, rows: DataFrame, schema: types.StructType | None) -> None:
        column_types.refuse_new_columns(rows.drop(DELETES, *self._lock.state.awaited), self._write, schema)

    def _for_overwrite(self, rows: DataFrame) -> DataFrame:
        """An overwrite fills in the batch's marks where the table has them, and adds them only if it is told to."""
        is_wanted = self._write.mark_rows or (self.has_marks and not self._replaces_schema())
        self._is_marked = is_wanted and not set(BATCH_COLUMNS) & set(rows.columns)
        self._rows = self._spelled(self._convert(rows))
        return self._marked(self._rows)

    def _marked(self, rows: DataFrame) -> DataFrame:
        return self._write.labelled(rows) if self._is_marked else rows

    def _partition_fields(self, rows: DataFrame) -> list[PartitionField]:
        names = partitions.resolve(list(self._write.partitions or self.partition_by), rows.schema)
        return [PartitionField(self._spelling(name)) for name in names] or self._own_partitions(rows)

    def _spelled(self, rows: DataFrame) -> DataFrame:
        return rows.toDF(*map(self._spelling, rows.columns))

    def _spelling(self, name: str) -> str:
        column = Names(self._schema).get(name) if self.exists and not self._replaces_schema() else None
        return column.name if column else name

    # What a kind of table states.

    @abstractmethod
    def _convert(self, rows: DataFrame) -> DataFrame:
        """The rows in the table's types. This refuses columns that the table does not take."""

    @abstractmethod
    def _create(self, rows: DataFrame) -> Commit: ...

    @abstractmethod
    def _replace(self, rows: DataFrame, removed: Selection) -> Commit | None:
        """Prepare to remove some rows and add these, or refuse. None if that would change nothing."""

    @abstractmethod
    def _merge(self, changes: DataFrame, key: list[str], count: int) -> Commit:
        """Prepare to delete or upsert each key, as the column `winners.DELETES` says."""

    def _has_no_update_since(self, commit: Written) -> bool:
        """Whether the table's history shows that rows were only added or deleted."""
        return False

    def _rows_with_keys(self, keys: DataFrame) -> DataFrame:
        """At least the rows with these keys."""
        return self._rows_where("TRUE")

    def _own_partitions(self, rows: DataFrame) -> list[PartitionField]:
        """What a partition is where partition_by does not say."""
        raise JobError(f"Mode overwrite_partitions needs partition_by for {self._location}.")

    def _replace_where_option(self) -> str:
        return ""

    def _replaces_schema(self) -> bool:
        return False


def _replaced(fields: list[PartitionField], before: dict[Key, int], after: dict[Key, int]) -> Replaced:
    counts = ({partitions.readable(fields, key): n for key, n in found.items()} for found in (before, after))
    return Replaced.of([str(found) for found in fields], *counts)
