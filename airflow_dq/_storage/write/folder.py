"""Publishes into a folder of files."""

from __future__ import annotations

import os
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.columns import widening
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import journal, layout, partition_folders
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger import removals
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.lock import Lock
from airflow_dq._storage.ledger.state import State
from airflow_dq._storage.write import column_types, folder_listing, partitions, staging, stated_partitions
from airflow_dq._storage.write import folder_contents as contents
from airflow_dq._storage.write.base import Target, unconfirmed
from airflow_dq._storage.write.batches import Mode, Write
from airflow_dq._storage.write.folder_commit import READY, SUCCESS, FolderCommit
from airflow_dq._storage.write.folder_copies import Copies
from airflow_dq._storage.write.folder_rows import FolderRows
from airflow_dq._storage.write.partitions import PartitionField
from airflow_dq._storage.write.regions import Region
from airflow_dq._storage.write.removal import Removal
from airflow_dq._storage.write.staging import Staged, StagingFolder


class FolderTarget(Target):
    stages_beside_files = True
    conclude: Callable[[], None] | None = None  # notes what follows from the commit, however often it is called

    def __init__(self, env: SparkEnvironment, write: Write, path: str, format: str | None) -> None:
        self._is_local = path.startswith("/")
        self._path = os.path.realpath(path) if self._is_local else path
        if self._path == "/" or self._path.rpartition("/")[0].endswith(":/"):
            raise JobError(f"{write.location} is the root of its disk or bucket. Name a folder inside it.")
        self._store = env.store(self._path)
        kind = self._store.kind(self._path)
        if kind == "file":
            raise JobError(f"{write.location} is a file, but Spark writes a folder of files. Name another path.")
        self._folder = folder_listing.listing_of(env, self._path)
        self._existing = self._folder.files
        self._schema_file: list[str] = []  # one with all columns of the other batches, if that is known
        self._removal: dict[str, Any] | None = None
        existing_format = next(filter(None, map(layout.format_of, self._existing)), None)
        format = format or layout.format_of(self._path) or existing_format or "parquet"
        super().__init__(env, write, format, exists=kind is not None)
        self._rows = FolderRows(env, write, self._folder, self.format)
        self._refuse_merge()
        if self.format == "orc":
            env.backend.require(Feature.ORC)
        if self._existing:
            self._require_mode_for_existing_target()
        self._refuse_unrelated_files()
        self._adopt_existing_partitions()
        self._require_partitions_for_mode()
        stated_partitions.require_among(write, self.partition_by)

    # What the folder holds already.

    def has_rows(self) -> bool:
        return self._has_rows_among(self._existing)

    def _has_rows_among(self, files: list[str]) -> bool:
        """Another program may have made the folder again, with a file but no rows."""
        return not set(self._folder.foreign).issuperset(files) or self._rows.has_any(files)

    def holds(self, write: Write, loads: Loads) -> bool:
        return bool(self._files_with_rows_of(write, loads))

    def rows_of(self, write: Write, loads: Loads) -> DataFrame | None:
        chosen = self._files_with_rows_of(write, loads)
        table = self._rows.read(self._existing, chosen) if chosen else None
        if table and write.is_quarantine and "_dq_batch" in table.frame.columns:
            return table.frame.where(write.earlier_rows_sql())
        return table.frame if table else None

    def _files_with_rows_of(self, write: Write, loads: Loads) -> list[str]:
        is_among_foreign = write.is_quarantine or self._compacted(write, loads, self._folder.foreign)
        return self._folder.named(write.file_prefix) + (self._folder.foreign if is_among_foreign else [])

    def read_without(self, writes: list[Write], loads: Loads, replacing: DataFrame | None = None) -> Table | None:
        left_out = {file for write in writes for file in self._folder.named(write.file_prefix)}
        if replacing is not None:
            left_out.update(
                self._replaced_by_mode(replacing, lambda: self._rows.partitions_of(replacing, self.partition_by))
            )
        return self._rows.read(self._existing, [file for file in self._existing if file not in left_out])

    def _refuse_unrelated_files(self) -> None:
        # Appending replaces no folder, so it cannot harm hidden files, and readers skip them.
        hidden = [] if self._write.mode is Mode.APPEND else self._folder.hidden
        if found := self._folder.unrelated(self.format) + contents.unrelated(hidden, self.format):
            raise JobError(
                f"{self._write.location} holds {min(found)}, which is not part of a {self.format} table. "
                "Nothing was changed. Move that file away, or name another folder."
            )

    @cached_property
    def _of_other_batches(self) -> list[str]:
        """The files whose partitions and columns the new ones must match."""
        if self._write.mode in (Mode.OVERWRITE, Mode.CREATE):
            return []
        left_out = {*self._folder.named(self._write.file_prefix), *self._folder.named(contents.EMPTY_PREFIX)}
        return [file for file in self._existing if file not in left_out] if left_out else self._existing

    def _adopt_existing_partitions(self) -> None:
        if self._write.mode in (Mode.OVERWRITE, Mode.CREATE):
            return
        existing = self._folder.partitions(self._of_other_batches or self._folder.named(self._write.file_prefix))
        stated = [name.lower() for name in self.partition_by]
        if not stated or stated == [name.lower() for name in existing]:
            self.partition_by = existing
        elif self._of_other_batches:
            raise JobError(
                f"{self._write.location} is partitioned by {', '.join(existing) or 'nothing'}, "
                f"not by {', '.join(self.partition_by)}. Change partition_by, or overwrite the folder."
            )

    def _existing_schema(self, state: State) -> types.StructType | None:
        """Each file that a publish writes has all the folder's columns. Others' files must all be read."""
        chosen = self._of_other_batches
        # In JSON, a NULL does not tell its field's type.
        if self.format != "json" and state.schema_file[:1] == [folder_listing.digest_of(self._existing)]:
            self._schema_file = [file for file in state.schema_file[1:] if file in chosen][:1]
        return self._rows.schema(self._schema_file or chosen) if chosen else None

    def _replaced_by_mode(self, rows: DataFrame, in_batch: Callable[[], set[tuple[str | None, ...]]]) -> list[str]:
        if self._write.mode is Mode.APPEND:
            return []
        if self._write.mode is not Mode.OVERWRITE_PARTITIONS:
            return self._existing
        return self._rows.files_in(in_batch(), rows, self.partition_by)

    def _compacted(self, write: Write, loads: Loads, others: list[str]) -> bool:
        """Whether these foreign files may hold rows that the write once had in files of its own."""
        load = loads.load(write.batch_hash) if others else None
        if load is None:
            return False
        own = {prefix: claim for prefix, claim in load.files.items() if prefix.startswith(write.file_prefix)}
        missing = contents.compacted(own, [*self._folder.named(write.file_prefix), *others])
        partitions = {partition for claim in missing.values() for partition in claim}
        for overwrite in loads.overwrites(load.overwrites) if partitions else []:
            partitions -= partitions if overwrite["folders"] is None else set(overwrite["folders"])
        return bool(partitions)

    # Preparing.

    def prepare(self, lock: Lock, staged: Staged) -> None:
        self._lock, self._staging = lock, staged.folder
        write, state = self._write, lock.state
        if write.mode is Mode.APPEND and self._folder.named(contents.EMPTY_PREFIX):
            self.partition_by = self.partition_by or state.partition_by
        existing = self._existing_schema(state)
        retyped = self._retyped(existing, staged) if existing else None
        is_rewritten = (
            existing and retyped and self.format != "json" and not widening.only_adds_fields(existing, retyped)
        )
        # All files of a commit must lie in one staging folder, and only on a disk can they have a second name.
        rows, folders = self._write_final_files(staged, retyped, may_take=self._is_local or not is_rewritten)
        new = self._name_files(folders, write.file_prefix, rows.schema) if staged.count else {}

        in_batch = self._partitions_to_replace(rows, new) if write.mode is Mode.OVERWRITE_PARTITIONS else set()
        by_mode = self._replaced_by_mode(rows, lambda: in_batch)
        own = self._folder.named(write.file_prefix)
        old = dict.fromkeys([*by_mode, *own, *self._folder.named(contents.EMPTY_PREFIX)])
        self._staying = staying = [file for file in self._existing if file not in old]
        self.region = None if write.mode is Mode.APPEND else Region(write.batch_hash, rows={(): 1})
        if write.mode is Mode.OVERWRITE_PARTITIONS:
            self._prepare_overwrite_partitions(rows, list(old), by_mode, in_batch)
        copies = Copies(self._env, write, self._folder, self.format, staged.folder.path)
        foreign = [file for file in self._folder.foreign if file not in old]
        if write.is_quarantine:
            in_files, shared = rows.drop(*self.partition_by).schema, copies.with_batch(foreign)
            if write.replay:  # the rows that stay exist nowhere else, so they must never be missing
                new = copies.replace_batch([*shared, *own], new, in_files)
            elif shared:
                copies.replace_batch(shared, {}, types.StructType())
        elif self._compacted(write, lock.loads, foreign):
            raise JobError(
                f"Nothing was written: the files that batch '{write.batch}' wrote to {write.location} are gone, and "
                "another program's files may now hold its rows, as after a compaction. They cannot be told from "
                "other rows, so this would double them. Overwrite the folder or those partitions, or publish to "
                "Delta or Iceberg. If the rows are in fact gone, use a new batch id."
            )
        if existing and retyped and is_rewritten:
            copies.retype(staying, existing, retyped)
        replaced = set(copies.in_place.values())
        old = dict.fromkeys(file for file in [*old, *copies.emptied] if file not in replaced)
        # A folder is unreadable without any file. But a quarantine is not created for no rows.
        if not new and len(old) == len(self._existing) and (self._existing or not write.is_quarantine):
            new = self._file_without_rows(rows, folders)
        self._plan(new, list(old), copies.in_place, has_rows=bool(staged.count))

    def prepare_removal(self, lock: Lock, folder: StagingFolder, removal: Removal) -> None:
        """A file that keeps some rows is replaced by a copy, so those are never missing."""
        self._lock, self._staging, self._removal = lock, folder, removal.account
        copies = Copies(self._env, self._write, self._folder, self.format, folder.path)
        copies.remove(removal)
        gone, (digest, *with_all_columns) = set(copies.emptied), lock.state.schema_file or [""]
        self._staying = [file for file in [*self._existing, *self._folder.coming] if file not in gone]
        if digest == folder_listing.digest_of(sorted([*self._existing, *self._folder.coming])):
            self._schema_file = [file for file in with_all_columns if file not in gone]
        new = {} if self._staying else self._file_without_rows(removal.rows, [])
        self._plan(new, copies.emptied, copies.in_place, has_rows=False)

    def delete_leftovers(self, lock: Lock) -> None:
        for folder, names in self._folder.names.items():
            for name in filter(contents.is_leftover, names):
                self._store.delete(f"{self._path}/{folder}{name}")

    def _retyped(self, existing: types.StructType, staged: Staged) -> types.StructType:
        """Another program's files are never rewritten, and a quarantine has side columns."""
        write, others = self._write, self._of_other_batches
        may_change = self.format == "json" or (self.format != "csv" and not self._folder.foreign)
        if write.has_json_types and staged.count and may_change and not write.is_quarantine:
            return self._rows.retyped(existing, others, staged.rows)
        return existing

    def _prepare_overwrite_partitions(
        self, rows: DataFrame, old: list[str], by_mode: list[str], in_batch: set[tuple[str | None, ...]]
    ) -> None:
        write, loads = self._write, self._lock.loads
        self.replaced = self._rows.count_replaced(old, rows, self.partition_by)
        own = set(self._files_with_rows_of(write, loads))
        if self.replaced.shrunk and not write.partitions:
            others = [file for file in by_mode if file not in own]
            self._refuse_surprise(self._rows.count_replaced(others, rows, self.partition_by))
        fields = [PartitionField(name) for name in write.partitions or self.partition_by]
        folders = sorted(set(map(contents.partition_of, by_mode)))
        self.region = Region(write.batch_hash, fields, dict.fromkeys(in_batch, 1), folders=folders)

    def _write_final_files(
        self, staged: Staged, existing: types.StructType | None, may_take: bool
    ) -> tuple[DataFrame, list[str]]:
        """Have the rows in files of their final format and columns. Return them and the folders of those files."""
        rows = column_types.convert(staged.rows, self._write, existing, self.format)
        rows = self._rows.align(rows, existing, self.partition_by)
        self.partition_by = partitions.resolve(self.partition_by, rows.schema)
        in_files = [
            [kind for kind in found.dtypes if kind[0] not in self.partition_by] for found in (rows, staged.rows)
        ]
        is_final = (
            self.format == "parquet"
            and not self._write.location.options
            and in_files[0] == in_files[1]
            and all(saved.partitions == self.partition_by for saved in staged.files)
            and not column_types.changes(staged.rows, self._write, existing, self.format)
        )
        if is_final and may_take and staged.files:
            return rows, [saved.folder for saved in staged.files]
        partitions.refuse_empty_text(rows, self.partition_by)
        return rows, [self._rows.save(rows, f"{staged.folder.path}/converted", self.partition_by)]

    def _name_files(self, folders: list[str], prefix: str, schema: types.StructType | None = None) -> dict[str, str]:
        """For each file in these folders, the path that it will have in the target."""
        names: dict[str, str] = {}
        for folder in folders:
            for file in self._store.files(folder):
                _, dot, extensions = contents.name_of(file).partition(".")
                extensions = extensions.replace("txt", "json") if self.format == "json" else extensions
                name = f"{prefix}{self._staging.attempt}-{len(names):05}{dot}{extensions}"
                names[f"{folder}/{file}"] = partition_folders.canonical(contents.folder_of(file), schema) + name
        return names

    def _partitions_to_replace(self, rows: DataFrame, new: dict[str, str]) -> set[tuple[str | None, ...]]:
        in_batch = set(self._rows.partitions_of_files(new.values(), rows, self.partition_by).values())
        if not self._write.partitions:
            return in_batch
        stated = self._rows.partitions_of(rows, self.partition_by)
        if not in_batch <= stated:
            raise stated_partitions.outside_error(self._write)
        return stated

    def _file_without_rows(self, rows: DataFrame, final_folders: list[str]) -> dict[str, str]:
        if final_folders and not self.partition_by:
            return self._name_files(final_folders, self._write.file_prefix)
        folder = self._rows.save(rows.limit(0), f"{self._staging.path}/empty", [])
        if self.format == "json" and not any(self._store.files(folder)):  # it still tells the folder's format
            self._store.write(f"{folder}/part.json", b"")
        return self._name_files([folder], contents.EMPTY_PREFIX)

    def _plan(self, new: dict[str, str], old: list[str], in_place: dict[str, str], has_rows: bool) -> None:
        self._folder.rely_on([*new.values(), *old])
        mode, own, swaps = self._write.mode, self._staging.path, []
        if isinstance(self._store, LocalStore):
            # The check's files stay where they are, so that a retry finds them.
            for source, file in new.items():
                put = self._store.move if staging.folder_with(source) == own else self._store.link
                put(source, f"{own}/{READY}/{file}")
            new = {f"{own}/{READY}/{file}": file for file in new.values()}
            if mode is Mode.OVERWRITE_PARTITIONS:
                swaps = sorted(set(map(contents.folder_of, new.values())) - {""})
            elif mode is not Mode.APPEND:
                self._store.write(f"{own}/{READY}/{SUCCESS}", b"")
                swaps = [""]
        self._root = root = staging.folder_with(next(iter(new), own))
        self._commit = FolderCommit(
            root.removeprefix(f"{self._lock.entries}/"),
            {source.removeprefix(f"{root}/"): file for source, file in new.items()},
            old,
            new_first=self._write.is_quarantine and not has_rows,
            in_place=in_place,
            among_foreign=bool(self._folder.foreign),
            swaps=swaps,
        )

    # Committing.

    def commit(self) -> None:
        state, plan = self._lock.state, self._commit
        if not (plan.new or plan.old or plan.in_place):
            return
        new, old = list(plan.new.values()), set(plan.old)
        after = sorted([*(file for file in self._existing if file not in old), *self._folder.coming, *new])
        # From the next save on, whoever has the lock finishes the commit.
        state.moves.pop(self._write.batch_hash, None)
        if self._removal:
            removals.note(self._lock.loads, self._removal)
        if not self._write.is_quarantine:  # whose rows name their batch themselves
            self._note_files(contents.named(self._write.file_prefix, new))
            keeps_types = self._write.mode not in (Mode.OVERWRITE, Mode.CREATE)
            state.has_json_types = self._write.has_json_types or (keeps_types and state.has_json_types)
        own = contents.named(
            self._write.file_prefix, new
        )  # a rerun of this batch cannot go by that, so the last one stays
        state.partition_by, state.schema_file = (
            self.partition_by,
            [folder_listing.digest_of(after), *own[:1], *self._schema_file],
        )
        pending: dict[str, Any] = {"folder": asdict(plan)}
        if self.conclude and self._root != self._staging.path:
            # The check's files leave, so no retry can commit them again. Whoever moves the last one ends the publish.
            before = deepcopy(state)
            self.conclude()
            self._lock.loads.state, pending["then"] = before, state.to_json()
        self._lock.state.commit = pending
        self._lock.save()
        if self._lock.is_rehearsed:
            self._folder.assume(new, old, rewrites=bool(plan.in_place))
        else:
            is_done = plan.carry_out(self._store, self._root, self._path)
            self._on_files_changed()
            if not is_done:
                raise unconfirmed(self._write.location)
        self._lock.loads.state, state.commit = state, None

    def has_rows_now(self) -> bool:
        return bool(self._commit.new) or self._has_rows_among(self._staying)

    def _note_files(self, new: list[str]) -> None:
        write, loads = self._write, self._lock.loads
        if self.region:
            loads.note_overwrite(self.region.to_stored())
        load = loads.load(write.batch_hash)
        if load or not write.replay:
            claims = load.files if load else {}
            others = {prefix: claim for prefix, claim in claims.items() if not prefix.startswith(write.file_prefix)}
            since = load.overwrites if load and write.replay else loads.state.overwrites
            loads.note(write.batch_hash, files={**others, **contents.claims_of(new)}, overwrites=since)

    def recover(self, lock: Lock) -> None:
        has_changed = journal.recover(self._store, self._path)
        if lock.state.commit:
            folder = ""
            if planned := lock.state.commit.get("folder"):
                plan = FolderCommit(**planned)
                folder = plan.staging if "/" in plan.staging else f"{lock.entries}/{plan.staging}"
                plan.take_over(self._store, folder, self._path)
                self._on_files_changed()
                if (then := lock.state.commit.get("then")) and plan.is_done(self._store, self._path):
                    lock.loads.state = State.from_json(then, str(lock.entries)) or lock.state
            lock.state.commit = None
            lock.save()
            for spent in filter(staging.is_staging_folder, [folder, f"{folder}-taken"]):
                staging.delete(self._store, spent)
        elif has_changed:
            self._on_files_changed()

    def _on_files_changed(self) -> None:
        """A catalog table tells its catalog here."""
