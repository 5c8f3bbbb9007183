"""`incremental: true` on files: each is loaded once, and must then stay as it is or go."""

from __future__ import annotations

from dataclasses import asdict, replace

from pyspark.sql import DataFrame

from airflow_dq._core import privacy
from airflow_dq._core.errors import JobError
from airflow_dq._core.slices import Increment
from airflow_dq._job.increments.comparing import Found
from airflow_dq._job.increments.finder import Finder
from airflow_dq._job.increments.series import Entry
from airflow_dq._storage import matching
from airflow_dq._storage.read import slices
from airflow_dq._storage.write.folder_contents import batch_of_file

_GONE = ""  # in place of a stamp
_BY_COLUMN = "For a source that is rewritten, name a column in place of true, such as incremental: loaded_at."


class ByFiles(Finder):
    def _new(self) -> Increment:
        listed, entries = self._listed(self._series.entries())
        known = {path: stamp for entry in entries for path, stamp in entry.files.items()}
        owners = {path: entry for entry in entries if entry.part for path in entry.files}
        changed = [path for path, stamp in listed.items() if path in owners and stamp != known[path]]
        touched = {path: listed[path] for path in self._with_loaded_rows(changed, owners, listed)}
        if rewritten := [path for path in changed if path not in touched and known[path] != _GONE]:
            raise JobError(
                f"incremental: {rewritten[0]} has changed since {_batch(owners[rewritten[0]])} loaded it. To replace "
                "that batch's rows, clear its run, or pass its id as --batch. To keep them, restore the file. "
                f"{_BY_COLUMN}"
            )
        new = {path: stamp for path, stamp in listed.items() if known.get(path) != stamp and path not in touched}
        here = {path for entry in entries if entry.place == self._place for path in entry.files}
        gone = [path for path, stamp in known.items() if stamp != _GONE and path in here and path not in listed]
        # An earlier gate that runs a batch again gives its files new names.
        rerun = {batch_of_file(path) for path in gone} & {batch_of_file(path) for path in new} - {None}
        chosen = slices.of_files(listed if rerun else new, listed)
        source = self._open(chosen)
        comparison = self._comparison(source)
        if rerun:
            self._require_rows_of(source.frame, [path for path in owners if batch_of_file(path) in rerun], owners)
        else:
            moved = [path for path in self._files_of_last_place(entries) if path not in listed]
            missing = [path for path in [*gone, *moved] if path not in touched]
            self._refuse_rows_of(source.frame, missing, [path for path in changed if path not in touched], owners)
        # Loads by a column noted no files, so only their rows tell what they took.
        compared = entries if rerun or self._progress.column else []
        found, earlier = self._new_and_stored(source, compared) if new else (Found(), [])
        noted = {**touched, **dict.fromkeys(gone, _GONE), **({} if found.rows else new)}
        if noted:
            stored = earlier.pop() if earlier else Entry(place=self._place)
            earlier.append(replace(stored, files=noted))
        shares_files = bool(compared or any(entry.part for entry in earlier))
        entry = replace(comparison.entry(found), files=new, shares_files=shares_files) if found.rows else None
        progress = {"where": self._job.source.where, "column": "", "kind": None, "floor": None}
        return self._increment(found, chosen, entry, earlier_entries=list(map(asdict, earlier)), progress=progress)

    def _rerun(self, own: Entry, entries: list[Entry]) -> Increment:
        position = entries.index(own)
        listed, entries = self._listed(entries)
        own = entries[position]
        last = {path: entry for entry in entries if entry.part for path in entry.files}
        present = [path for path in own.files if path in listed and last[path] is own]
        renamed = {batch_of_file(path) for path in own.files if path not in present} - {None}
        successors = [path for path in listed if batch_of_file(path) in renamed]
        changed = [path for path in present if listed[path] != own.files[path]]
        are_only_touched = own.shares_files and self._with_loaded_rows(changed, last, listed) == changed
        chosen = slices.of_files([*present, *successors], listed)
        source = self._open(chosen)
        comparison, found = self._comparison(source), Found(own.part, own.rows, counts_copies=True)
        if chosen.files == own.files:
            return self._increment(found, chosen, None)
        if successors or are_only_touched:
            lost = own.rows - comparison.rows_of(found, source.frame).count()
            return self._increment(replace(found, rows=own.rows - lost, lost=lost), chosen, None)
        if own.shares_files:
            raise JobError(
                f"incremental: files of {_batch(own)} have changed, and some of their rows were loaded by another "
                f"batch, so a rerun cannot replace them. Restore the files. {_BY_COLUMN}"
            )
        found = comparison.new_rows(source.frame, [])
        if len(chosen.files) < len(own.files) or not found.rows:
            found = replace(found, lost=max(own.rows - found.rows, 1))
        return self._increment(found, chosen, replace(own, part=found.part, rows=found.rows, files=chosen.files))

    def _listed(self, entries: list[Entry]) -> tuple[dict[str, str], list[Entry]]:
        """The source's files with their stamps, and the entries. Both hide the partitions that are private today."""
        private = self._job.plan.private
        stamps = slices.stamps(self._env, self._job.source)
        listed = {privacy.file_name(path, private): stamp for path, stamp in stamps.items()}
        names = {privacy.file_identity(path): path for path in listed}

        def today(path: str) -> str:
            return names.get(privacy.file_identity(path)) or privacy.file_name(path, private)

        return listed, [
            replace(one, files={today(path): stamp for path, stamp in one.files.items()}) for one in entries
        ]

    def _files_of_last_place(self, entries: list[Entry]) -> list[str]:
        """If the source has another address now, its folder may have been renamed."""
        last = next((entry.place for entry in reversed(entries) if entry.files), self._place)
        return [path for entry in entries if entry.place == last != self._place for path in entry.files]

    def _with_loaded_rows(self, changed: list[str], owners: dict[str, Entry], listed: dict[str, str]) -> list[str]:
        """Those that only have another time, as after a copy or a restore, or other types from an earlier gate."""
        alike = [
            path for path in changed if batch_of_file(path) or _have_one_size(listed[path], owners[path].files[path])
        ]

        def has_only_loaded_rows(paths: list[str]) -> bool:
            source = self._open(slices.of_files(paths, listed))
            holders = [owners[path] for path in paths]
            if any(entry.shares_files for entry in holders):
                holders = [entry for entry in self._series.entries() if entry.part]
            loaded = self._series.parts.read({entry.part for entry in holders})
            hashes = source.frame.selectExpr(f"{matching.row_hash(source.frame)} AS content")
            return not hashes.join(loaded, "content", "left_anti").head()

        if not alike or has_only_loaded_rows(alike):
            return alike
        return [path for path in alike if len(alike) > 1 and has_only_loaded_rows([path])]

    def _require_rows_of(self, rows: DataFrame, loaded: list[str], owners: dict[str, Entry]) -> None:
        hashes = rows.selectExpr(f"{matching.row_hash(rows)} AS content")
        for part, path in {owners[path].part: path for path in loaded}.items():
            if self._series.parts.read([part]).join(hashes, "content", "left_anti").head():
                raise JobError(
                    f"incremental: {path} was rewritten, and the source no longer has all rows of "
                    f"{_batch(owners[path])}. Drop the target to load it anew. {_BY_COLUMN}"
                )

    def _refuse_rows_of(
        self, rows: DataFrame, gone: list[str], sent_again: list[str], owners: dict[str, Entry]
    ) -> None:
        """A file may go, as by retention. But its rows must not come back in another, as by compaction."""
        by_part = {owners[path].part: path for path in [*gone, *sent_again] if path in owners}

        def have_come_back(parts: list[str]) -> int:
            return matching.chosen(rows, self._series.parts.read(parts), counts_copies=False).count() if parts else 0

        for part, path in by_part.items() if have_come_back(list(by_part)) else []:
            entry = owners[path]
            # Where a whole load has gone, a new file may repeat a few of its rows by right.
            by_chance = entry.rows // 2 if set(entry.files) <= set(gone) and not entry.shares_files else 0
            if have_come_back([part]) > by_chance:
                raise JobError(
                    f"incremental: {path} was rewritten or moved: new files have rows that {_batch(entry)} loaded "
                    f"from it. Restore the old files. {_BY_COLUMN}"
                )


def _have_one_size(stamp: str, other: str) -> bool:
    return stamp.split(":")[0] == other.split(":")[0]


def _batch(entry: Entry) -> str:
    return f"batch '{entry.batch}'" if entry.batch else "an earlier batch"
