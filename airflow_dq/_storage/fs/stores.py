"""The few file operations that reading and committing need, on a disk or behind a URI."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, TypeVar

_CALLS_AT_ONCE = 16
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def is_hidden(name: str) -> bool:
    """Whether Spark leaves this file or folder out when it reads the folder above."""
    is_bookkeeping = name.startswith("_") and "=" not in name  # a partition column's name may start with _
    return name.startswith(".") or is_bookkeeping or name.endswith("._COPYING_")


class Store(ABC):
    @abstractmethod
    def kind(self, path: str) -> str | None:
        """Return "file", "folder", or None where nothing exists."""

    @abstractmethod
    def children(self, folder: str) -> dict[str, bool]:
        """Each name in an existing folder, and whether it is a folder."""

    @abstractmethod
    def empty_files(self, folder: str) -> list[str]:
        """The names of an existing folder's files of zero bytes."""

    @abstractmethod
    def stamps(self, folder: str) -> dict[str, str]:
        """For each of an existing folder's files, its size and the millisecond of its last change, as size:time."""

    @abstractmethod
    def open(self, path: str) -> IO[bytes]: ...

    @abstractmethod
    def write(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def move(self, source: str, destination: str) -> None:
        """Move a file, which appears whole or not at all."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a tree, if it exists."""

    def replace(self, source: str, destination: str) -> None:
        """Move a file in place of another, and if possible date it a second after that one.

        By the time, a stream still knows it for an old file, and a reader's cache for a changed one.
        """
        self.move(source, destination)

    def touch(self, path: str) -> None:  # noqa: B027
        """Date a file now, where moving it does not."""

    def swap(self, source: str, destination: str) -> bool:
        """Replace one folder by another in a single step. Return False if this store cannot."""
        return False

    def delete_if_empty(self, folder: str) -> None:  # noqa: B027
        """Only a store that can do so in one step does."""

    def canonical(self, path: str) -> str:
        """One address for a path that has several."""
        return path

    def each(self, call: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        """Make calls that do not depend on each other. Many go side by side, because each waits for the store."""
        items = list(items)
        if len(items) <= _CALLS_AT_ONCE:
            return list(map(call, items))
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:
            return list(threads.map(call, items))

    def names(self, folder: str) -> dict[str, bool]:
        """Like `children`, but empty where there is no such folder."""
        return self.children(folder) if self.kind(folder) == "folder" else {}

    def files(self, folder: str, hidden: bool = False, hidden_files: bool = False) -> Iterator[str]:
        """The relative paths of the files under a folder.

        `hidden` includes those that Spark skips, and `hidden_files` does so without entering hidden folders.
        """
        found, level = [], [""]
        while level:
            listings, deeper = self.each(lambda inner: self.names(f"{folder}/{inner}".removesuffix("/")), level), []
            for inner, names in zip(level, listings):
                shown = [
                    (name, is_folder)
                    for name, is_folder in names.items()
                    if hidden or (hidden_files and not is_folder) or not is_hidden(name)
                ]
                deeper += [f"{inner}{name}/" for name, is_folder in shown if is_folder]
                found += [f"{inner}{name}" for name, is_folder in shown if not is_folder]
            level = deeper
        return iter(sorted(found, key=lambda path: path.split("/")))
