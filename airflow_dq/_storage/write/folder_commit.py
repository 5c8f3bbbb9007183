"""Replaces files of a folder. The plan is in the ledger first, so whoever holds the lock next can finish it.

Every step can be taken twice, by a stalled try and by its successor: it deletes or moves one file, whose name in
the staging folder is never used again.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.write.folder_contents import folder_of, foreign, name_of

SUCCESS = "_SUCCESS"
_FILES_ASKED_FOR = 50  # more are found sooner by a listing
READY = "ready"  # in the staging folder, the new files under their final names


@dataclass(frozen=True)
class FolderCommit:
    staging: str  # the staging folder, relative to the ledger's if it is inside that
    new: dict[str, str]  # for each file in the staging folder, its path in the target
    old: list[str]
    new_first: bool = False  # if the new file has no rows, and only keeps the folder readable
    # Like `new`, for changed copies. Each keeps its file's name, so no reader takes its rows for new ones.
    in_place: dict[str, str] = field(default_factory=dict)
    swaps: list[str] = field(default_factory=list)  # folders to replace in one step if possible. Empty text is all
    among_foreign: bool = False  # whether the folder had other programs' files from the start

    def carry_out(self, store: Store, staging: str, target: str) -> bool:
        """Return whether the target then has the new files, and none of the old."""
        # The rows may have waited for hours, and some readers take only the files since their last visit.
        store.each(store.touch, [f"{staging}/{source}" for source in self.new])
        if self.swaps and "" not in self.swaps:
            replaced_whole = set(self.swaps)
            _delete(store, target, [file for file in self.old if folder_of(file) not in replaced_whole])
        for folder in self.swaps:
            store.swap(f"{staging}/{READY}/{folder}".rstrip("/"), f"{target}/{folder}".rstrip("/"))
        self._finish(store, staging, target)
        return self.is_done(store, target)

    def is_done(self, store: Store, target: str) -> bool:
        return self._present(store, target) == {*self.new.values(), *self.in_place.values()}

    def _present(self, store: Store, target: str) -> set[str]:
        named = [*self.old, *self.new.values(), *self.in_place.values()]
        if len(named) > _FILES_ASKED_FOR:
            return set(store.files(target)).intersection(named)
        return {
            file for file, kind in zip(named, store.each(store.kind, [f"{target}/{file}" for file in named])) if kind
        }

    def take_over(self, store: Store, staging: str, target: str) -> None:
        """A second swap would bring the old folder back, so its first owner must not find its files any more."""
        taken = f"{staging}-taken"
        if staging.startswith("/") and store.kind(staging) and not store.kind(taken):
            store.move(staging, taken)
        staging = taken if store.kind(taken) else staging
        if store.kind(staging):
            # A file that has left the staging folder did arrive, even if a compaction has removed it since.
            staged = set(store.files(staging, hidden=True))
            waiting = {source: file for source, file in self.new.items() if source in staged}
            replace(self, new=waiting)._finish(store, staging, target)
        else:
            self._finish(store, staging, target)

    def _finish(self, store: Store, staging: str, target: str) -> None:
        present = self._present(store, target)
        old = [file for file in self.old if file in present]
        new = {source: file for source, file in self.new.items() if file not in present}
        if new and not store.kind(staging):
            return  # someone deleted the staged rows, so the old ones stay
        if old or self.in_place:
            store.delete(f"{target}/{SUCCESS}")
        if not self.new_first:
            _delete(store, target, old)
        if self.in_place:
            self._replace_in_place(store, staging, target, present)
        store.each(lambda source: store.move(f"{staging}/{source}", f"{target}/{new[source]}"), new)
        if self.new_first:
            _delete(store, target, old)
        for folder in sorted({folder_of(file) for file in self.old} - {""}):
            store.delete_if_empty(f"{target}/{folder}")
        if not store.kind(f"{target}/{SUCCESS}"):
            store.write(f"{target}/{SUCCESS}", b"")

    def _replace_in_place(self, store: Store, staging: str, target: str, present: set[str]) -> None:
        """A file is missing if Hadoop was killed as it replaced it, or if a compaction has taken its rows."""
        staged = set(store.files(staging, hidden=True))
        is_compacted = not self.among_foreign and bool(foreign(list(store.files(target))))
        for copy, file in self.in_place.items():
            if copy in staged and (file in present or not is_compacted):
                store.delete(f"{target}/{folder_of(file)}.{name_of(file)}.crc")  # Hadoop's checksum of the old file
                store.replace(f"{staging}/{copy}", f"{target}/{file}")


def _delete(store: Store, target: str, files: list[str]) -> None:
    store.each(store.delete, [f"{target}/{file}" for file in files])
