"""Replaces files of a folder. The plan is in the ledger first, so whoever holds the lock next can finish it.

Every step can be taken twice, by a stalled try and by its successor: it deletes or moves one file, whose name is
never used again.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.write.folder_contents import folder_of

SUCCESS = "_SUCCESS"
READY = "ready"  # in the staging folder, the new files under their final names


@dataclass(frozen=True)
class FolderCommit:
    staging: str  # the staging folder, relative to the ledger's if it is inside that
    new: dict[str, str]  # for each file in the staging folder, its path in the target
    old: list[str]
    new_first: bool = False  # for rows that exist nowhere else. Otherwise none is ever there twice

    def carry_out(self, store: Store, staging: str, target: str, swaps: list[str]) -> None:
        """`swaps` are folders of the target to replace in one step where the store can. Empty text is all of it."""
        if swaps and "" not in swaps:
            replaced_whole = set(swaps)
            _delete(store, target, [file for file in self.old if folder_of(file) not in replaced_whole])
        for folder in swaps:
            store.swap(f"{staging}/{READY}/{folder}".rstrip("/"), f"{target}/{folder}".rstrip("/"))
        self._finish(store, staging, target)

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
        present = set(store.files(target))
        old = [file for file in self.old if file in present]
        new = {source: file for source, file in self.new.items() if file not in present}
        if new and not store.kind(staging):
            return  # someone deleted the staged rows, so the old ones stay
        if old:
            store.delete(f"{target}/{SUCCESS}")
        if not self.new_first:
            _delete(store, target, old)
        store.each(lambda source: store.move(f"{staging}/{source}", f"{target}/{new[source]}"), new)
        if self.new_first:
            _delete(store, target, old)
        for folder in sorted({folder_of(file) for file in self.old} - {""}):
            store.delete_if_empty(f"{target}/{folder}")
        if not store.kind(f"{target}/{SUCCESS}"):
            store.write(f"{target}/{SUCCESS}", b"")


def _delete(store: Store, target: str, files: list[str]) -> None:
    store.each(store.delete, [f"{target}/{file}" for file in files])
