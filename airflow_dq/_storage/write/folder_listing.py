"""Lists a target folder once for all steps of a publish. Nothing else in a publish grows with the earlier loads."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property

from airflow_dq._core import wire
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.fs.stores import Store, is_hidden
from airflow_dq._storage.write import folder_contents as contents

_LEDGER = ".dq-ledger"  # inside a mount point


class FolderListing:
    """`sample` are files that stand for all, so that nothing is listed."""

    def __init__(self, store: Store, path: str, sample: list[str] | None = None) -> None:
        self.path, self._store = path, store
        self.names: dict[str, dict[str, bool]] = {}  # of each folder, which has its closing slash
        self._with_files: set[str] = set()
        self._hidden: list[str] = []
        self._unrelated: dict[str, list[str]] = {}
        self._named: dict[str, list[str]] = {}
        self._stamps: dict[str, str] = {}
        self.files = sample or sorted(self._walk())
        self.coming: list[str] = []  # the files that a rehearsed commit will add
        self.will_be_rewritten = False  # whether it will also replace some by copies

    def _walk(self) -> list[str]:
        # Only on a disk is a folder that has vanished no error.
        names_in = self._store.children if self.path.startswith("/") else self._store.names
        found, level = [], [""]
        while level:
            paths = [f"{self.path}/{folder}"[:-1] for folder in level]
            listed, level = dict(zip(level, self._store.each(names_in, paths))), []
            self.names.update(listed)
            for folder, names in listed.items():
                for name, is_folder in names.items():
                    if is_hidden(name):
                        self._hidden.append(folder + name + "/" * is_folder)
                    elif is_folder:
                        level.append(f"{folder}{name}/")
                    else:
                        found.append(folder + name)
                        self._with_files.add(folder)
        return found

    def named(self, prefix: str) -> list[str]:
        """The files whose names start with this."""
        if prefix not in self._named:
            self._named[prefix] = contents.named(prefix, self.files)
        return self._named[prefix]

    @cached_property
    def foreign(self) -> list[str]:
        return contents.foreign(self.files)

    @cached_property
    def hidden(self) -> list[str]:
        """The files that readers skip, but not those in folders where a write is under way."""
        found, pending = [], list(self._hidden)
        while pending:
            entry = pending.pop()
            if not entry.endswith("/"):
                found.append(entry)
            elif not contents.is_work_folder(contents.name_of(entry[:-1])):
                self.names[entry] = names = self._store.names(f"{self.path}/{entry[:-1]}")
                pending += [entry + name + "/" * is_folder for name, is_folder in names.items()]
        return found

    def unrelated(self, format: str) -> list[str]:
        if format not in self._unrelated:
            self._unrelated[format] = contents.unrelated(self.files, format)
        return self._unrelated[format]

    @cached_property
    def _has_one_layout(self) -> bool:
        return len(set(re.sub("=[^/]*", "=", "\0".join(self._with_files)).split("\0"))) == 1

    def partitions(self, chosen: list[str]) -> list[str]:
        """The partition columns of these files."""
        return Listing(self.path, chosen[:1] if self._has_one_layout else chosen, is_whole_folder=True).partitions

    def assume(self, new: list[str], old: set[str], rewrites: bool) -> None:
        """For the next commit of a rehearsal."""
        self.files, self._named = [file for file in self.files if file not in old], {}
        self.coming, self.will_be_rewritten = [*self.coming, *new], rewrites
        vars(self).pop("foreign", None)

    def rely_on(self, files: Iterable[str]) -> None:
        """Call this before the files are read, replaced or added."""
        if self.path.startswith("/"):
            self._stamps.update({file: _stamp(self.path, file) for file in files if file not in self._stamps})

    def seen(self) -> Seen:
        """What another program does in the other partitions has the same effect before a publish as after it."""
        parents = {contents.folder_of(folder[:-1]) for folder in self.names}
        others = self._with_files - parents - set(map(contents.folder_of, self._stamps))
        folders = [folder for folder in self.names if folder not in others]
        digest = _digest(self.path, [self.names[folder] for folder in folders], self._stamps.values())
        return Seen(folders, list(self._stamps), digest)


@wire.serializable
@dataclass(frozen=True)
class Seen:
    """The part of a folder on a disk on which a publish relies."""

    folders: list[str]
    files: list[str]
    digest: str

    def still_holds(self, path: str) -> bool:
        names = [LocalStore().names(f"{path}/{folder}") for folder in self.folders]
        return self.digest == _digest(path, names, [_stamp(path, file) for file in self.files])


def _stamp(path: str, file: str) -> str:
    with suppress(OSError):
        status = os.stat(f"{path}/{file}")
        return f"{status.st_size}:{status.st_mtime_ns}"
    return ""


def _digest(path: str, folders: list[dict[str, bool]], stamps: Iterable[str]) -> str:
    names = (name for found in folders for name in [*sorted(found), "/"] if name != _LEDGER)
    return digest_of([str(LocalStore().kind(path)), *names, *stamps])


def digest_of(names: list[str]) -> str:
    return hashlib.sha256("\0".join(names).encode(errors="surrogateescape")).hexdigest()[:20]


@dataclass(frozen=True)
class Viewing(SparkEnvironment):
    """Targets that are opened with it share each folder's listing. So it serves only until a commit."""

    listings: dict[str, FolderListing] = field(default_factory=dict, repr=False, compare=False)
    sample: str = ""  # a file that stands for all, if it exists. It serves to guess a folder's format and partitions

    @classmethod
    def of(cls, env: SparkEnvironment, sample: str = "") -> Viewing:
        if isinstance(env, Viewing):
            return env
        return cls(**{found.name: getattr(env, found.name) for found in fields(env)}, sample=sample)


def listing_of(env: SparkEnvironment, path: str) -> FolderListing:
    view, store = Viewing.of(env), env.store(path)
    if path not in view.listings:
        has_sample = view.sample and store.kind(f"{path}/{view.sample}")
        view.listings[path] = FolderListing(store, path, [view.sample] if has_sample else None)
    return view.listings[path]
