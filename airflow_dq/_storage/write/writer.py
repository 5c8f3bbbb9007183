"""Takes one write through the commit protocol, which docs/architecture.md states."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from functools import cache

from pyspark.sql import DataFrame

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import failures
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.ledger import places
from airflow_dq._storage.ledger.entries import Entries, FolderEntries
from airflow_dq._storage.ledger.holder import Holder
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock, read_state
from airflow_dq._storage.ledger.records import key_of
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write import awaited_columns, partitions, staging
from airflow_dq._storage.write.base import Target
from airflow_dq._storage.write.batches import Write, short_hash
from airflow_dq._storage.write.folder import FolderTarget
from airflow_dq._storage.write.folder_listing import Viewing
from airflow_dq._storage.write.removal import Removal
from airflow_dq._storage.write.staging import Saved, Staged, StagingFolder
from airflow_dq._storage.write.targets import open_target


@contextmanager
def locked(env: SparkEnvironment, write: Write) -> Iterator[Lock]:
    """Wait for the location's lock, and settle what a killed or stalled holder left."""
    holder = holder_of(write)
    while True:
        entries = places.entries_of(env, write.location, write.work_dir)
        require_own_ledger(env, write, entries)
        with Lock(entries, holder, str(write.location)) as lock:
            if not _has_moved(env, write, lock):
                if left := lock.state.commit:  # first, so that it cannot create the table after we have looked
                    folder = left.get("staging", "")
                    staging.revoke(env.store(folder or "/"), folder)
                target = open_target(env, write)
                if not lock.state.id:  # its batches get their records first, so that recovery can add to them
                    _tie(lock.loads, target, write)
                target.recover(lock)
                _tie(lock.loads, open_target(env, write) if left else target, write)
                yield lock
                places.bring_home(env, write.location, write.work_dir, lock)
                return


def holder_of(write: Write) -> Holder:
    if not write.batch:
        return Holder(write.purpose or f"a replay of suite '{write.suite}'")
    return Holder(f"batch '{write.batch}' of suite '{write.suite}'", write.work_hash, write.started)


def note_try(loads: Loads, write: Write) -> None:
    """The state holds the newest try, and the earlier ones become records."""
    for work, started in loads.state.tries.items():
        loads.put(key_of("try", work), {"started": started})
    newest = loads.get(key_of("try", write.work_hash)) or {"started": 0}
    # A time in the future is a wrong clock, which must not block the batch.
    if write.started < newest["started"] <= time.time():
        raise JobError(
            f"Nothing was written: a later try of batch '{write.batch}' has reached {write.location} first, "
            "and this one must not undo it."
        )
    loads.state.tries = {write.work_hash: write.started}


def loads_of(env: SparkEnvironment, write: Write, target: Target) -> Loads:
    """For reading without the lock."""
    entries = places.entries_of(env, write.location, write.work_dir)
    require_own_ledger(env, write, entries)
    loads = Loads(entries, read_state(entries))
    loads.assume_filed()  # as taking the lock does, so that the state then holds only new records
    _tie(loads, target, write)
    return loads


def visible_loads(env: SparkEnvironment, folder: str) -> Loads | None:
    """For a reader, who needs no right to write, nor to see a ledger."""
    with suppress(JobError, OSError, *failures.SPARK_ERRORS):
        if entries := places.existing_entries_of(env, folder):
            return Loads(entries, read_state(entries))
    return None


def is_filled_from_json(env: SparkEnvironment, source: ResolvedLocation) -> bool:
    """Whether this source is a folder whose ledger says so."""
    loads = visible_loads(env, source.address) if source.kind == "path" else None
    return loads is not None and loads.state.has_json_types


def _tie(loads: Loads, target: Target, write: Write) -> None:
    if not write.is_quarantine:
        loads.tie(target.table_id(), target.exists, cache(target.has_rows))
    elif not loads.state.id:  # its rows name their batch, so it needs no lives
        loads.tie("", target.exists, lambda: target.exists)


def require_own_ledger(env: SparkEnvironment, write: Write, entries: Entries) -> None:
    """A new ledger would know nothing of the loads and deletes of a table that was renamed."""
    if write.is_quarantine or not all(map(staging.is_staging_folder, entries.names())):
        return
    target = open_target(env, write)
    table = target.table_id().partition("@")[0]
    for other in places.others_beside(env, entries) if table else []:
        state = read_state(other)
        if state.table.partition("@")[0] == table and (target.has_marks or state.written):
            raise left_behind(write, str(other), str(entries))


def left_behind(write: Write, ledger: str, wanted: str) -> JobError:
    companions = " The tables whose names start with that go along." * (write.location.kind == "jdbc")
    return JobError(
        f"Nothing was written: {write.location} was moved without its ledger, which knows what it has loaded. "
        f"Move {ledger} to {wanted}, in place of any that is there.{companions}"
    )


def _published_file(env: SparkEnvironment, write: Write) -> str:
    """One of the last commit, if the location is a folder."""
    entries = places.existing_entries_of(env, write.location.address) if write.location.kind == "path" else None
    return "".join(read_state(entries).schema_file[1:2]) if entries else ""


def _has_moved(env: SparkEnvironment, write: Write, lock: Lock) -> bool:
    """Whoever had the lock before may have brought the ledger home."""
    if write.location.kind != "table":
        return False
    return str(places.entries_of(env, write.location, write.work_dir)) != str(lock.entries)


class Writer:
    """The steps are apart, so that a caller can prepare several writes before it commits any.

    with Writer(env, write) as writer:
        writer.stage(rows)  # or adopt those that a check has staged
        writer.lock()
        writer.prepare(count)
        writer.set_up()
        writer.commit()
    """

    def __init__(self, env: SparkEnvironment, write: Write, held: Lock | None = None, spared: str = "") -> None:
        """`held` is the location's lock, if the caller has it already. `spared` is no leftover, however old."""
        self._env = env
        self.write = write
        self._lock, self._spared = held, spared
        self._unlock = ExitStack()
        self._view = Viewing.of(env, "" if held else _published_file(env, write))  # `lock` looks at the whole folder
        self.target: Target = open_target(self._view, write)
        self.entries = held.entries if held else places.entries_of(env, write.location, write.work_dir)
        work = short_hash(str(write.location), write.suite, write.work or write.batch, *filter(None, [write.replay]))
        self.staging = StagingFolder(env, self.staging_parent, work, write.started)
        self._staged: tuple[DataFrame, list[Saved]] | None = None

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *_: object) -> None:
        with self._unlock, suppress(Exception):  # the next publish removes what is left
            self.target.clean_up()
        with suppress(Exception):
            store = self._env.store(self.staging.path)
            if not (self.target.stages_beside_files and staging.is_being_committed(store, self.staging.path)):
                staging.delete(store, self.staging.path)

    def stage(self, rows: DataFrame) -> DataFrame:
        """Save the rows where readers do not see them, and return them as read back from there."""
        self.delete_leftovers()
        layout = partitions.resolve(self.target.layout, rows.schema)
        partitions.refuse_empty_text(rows, layout)
        saved = self.staging.write(rows, layout, "again" if self._staged else "rows")  # they may be read from "rows"
        self._staged = saved.read(self._env), [saved]
        return self._staged[0]

    def adopt(self, rows: DataFrame, files: list[Saved]) -> bool:
        """Like `stage`, for rows that are in these files already. False if the target needs files of its own."""
        if self.target.stages_beside_files:
            layout, beside = partitions.resolve(self.target.layout, rows.schema), f"{self.staging_parent}/"
            fit = all(saved.folder.startswith(beside) and saved.partitions == layout for saved in files)
            if not (fit and any(saved.files for saved in files)):
                return False
        self.delete_leftovers()
        self._staged = rows, files
        return True

    def stage_aside(self, rows: DataFrame) -> DataFrame:
        """Like `stage`, for rows that this writer will not commit."""
        if self._lock:
            self.delete_leftovers()
        return self.staging.save(rows, [], "rows")

    def lock(self) -> Lock:
        """Wait for this location's turn. `target` is then as no other publish can change it."""
        if self._lock is None:
            self._lock = self._unlock.enter_context(locked(self._env, self.write))
            note_try(self._lock.loads, self.write)
            self._view = Viewing.of(self._env)
            self.target = open_target(self._view, self.write)
        return self._lock

    def unlock(self) -> None:
        self._unlock.close()

    def rename(self, write: Write) -> None:
        """Commit the rows as another batch, or in another mode, than was assumed before the lock was taken."""
        if write != self.write:
            self.write, self.target = write, open_target(self._view, write)

    def prepare(self, count: int, content: int = 0) -> None:
        """`content` is the fingerprint of the staged rows."""
        assert self._staged, "stage() comes first"
        lock = self.lock()
        if self.write.has_json_types and not self.write.is_quarantine:
            self._leave_out_untyped_fields(count, lock.state)
        rows, files = self._staged
        self.target.prepare(lock, Staged(rows, count, content, self.staging, files))

    def _leave_out_untyped_fields(self, count: int, state: State) -> None:
        assert self._staged, "stage() comes first"
        rows, table = self._staged[0], self.target.fixed_columns()
        if table is not None and (untyped := awaited_columns.left_out(rows, count, self.write, table, state)):
            self._staged = rows.drop(*untyped), []

    def set_up(self) -> None:
        self.target.set_up()

    def announce(self) -> None:
        """Note that the batch is about to change, and that its rows here and in the quarantine are not in step."""
        lock = self.lock()
        lock.state.unfinished = list(dict.fromkeys([*lock.state.unfinished, self.write.batch_hash]))
        lock.save()

    def commit(self, on_commit: Callable[[], None] = lambda: None) -> None:
        """What `on_commit` notes in the ledger is saved with the end of the commit."""
        lock = self.lock()

        @cache
        def conclude() -> None:
            on_commit()
            if not self.write.is_quarantine:
                lock.state.has_rows = self.target.has_rows_now()
                lock.state.table = lock.state.table or self.target.table_id()
            self._note_as_whole(lock.state)

        if isinstance(self.target, FolderTarget):
            self.target.conclude = conclude
        lock.state.has_rows = False  # or a commit that empties the table, and is then killed, would look like a drop
        try:
            self.target.commit()
        except Exception:
            lock.require_held()  # a better message than the store's own
            raise
        conclude()
        lock.save()

    def finish(self) -> None:
        """Note that the batch is whole. `commit` does this too."""
        self._note_as_whole(self.lock().state)
        self.lock().save()

    def _note_as_whole(self, state: State) -> None:
        write = self.write
        if not write.replay:
            state.unfinished = [batch for batch in state.unfinished if batch != write.batch_hash]
            state.merges.pop(write.suite, None)
            if write.merge:
                state.merges[write.suite] = asdict(write.merge)

    def publish(self, rows: DataFrame, count: int) -> None:
        """Take all the steps, and verify only the number of rows."""
        staged, content = fingerprint.of(self.stage(rows))
        self.require_count(staged, count)
        self.prepare(count, content)
        self.set_up()
        self.commit()

    def remove(self, removal: Removal) -> None:
        """Take all the steps by which a quarantine loses rows."""
        self.delete_leftovers()
        self.target.prepare_removal(self.lock(), self.staging, removal)
        self.commit()

    def require_count(self, staged: int, checked: int) -> None:
        if staged != checked:
            raise JobError(
                f"Nothing was written to {self.write.location}: the rows changed after they were checked. "
                "Run this again when nothing else changes them."
            )

    @property
    def staging_parent(self) -> str:
        beside = self.entries.folder if isinstance(self.entries, FolderEntries) else ""
        parent = beside if self.target.stages_beside_files else self.write.scratch or beside
        if not parent:
            raise JobError(
                f"Rows for {self.write.location} are staged in a folder that all executors must reach. "
                "Pass it as work_dir."
            )
        return parent

    def delete_leftovers(self) -> None:
        """This comes before the staging, which may need their room."""
        if self._lock and self._lock.is_rehearsed:
            return
        store = self._env.store(self.staging.path)
        if not (
            leftovers := [folder for folder in staging.leftovers(store, self.staging.path) if folder != self._spared]
        ):
            return
        with nullcontext(self._lock) if self._lock else locked(self._env, self.write) as lock:
            if not self._lock:
                note_try(lock.loads, self.write)  # if an earlier try still runs, it now gives up
            lock.save()
            for folder in leftovers:
                staging.delete(store, folder)

    def delete_all_leftovers(self) -> None:
        """Of a quarantine, for which rows are staged only under its lock. Taking that has spoilt any rehearsal."""
        lock = self.lock()
        self.delete_leftovers()
        if isinstance(self.entries, FolderEntries):
            for name in filter(staging.is_staging_folder, self.entries.names()):
                self.entries.remove(name)
        self.target.delete_leftovers(lock)
