"""Files on this machine's disks."""

from __future__ import annotations

import ctypes
import errno
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO, TypeVar

from airflow_dq._storage.fs.stores import Store

# From the C headers: relative to the working folder, and the flag that swaps two paths.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_CANNOT_SWAP = (errno.EXDEV, errno.EBUSY, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class LocalStore(Store):
    def each(self, call: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
        return list(map(call, items))

    def kind(self, path: str) -> str | None:
        if os.path.isdir(path):
            return "folder"
        return "file" if os.path.exists(path) else None

    def children(self, folder: str) -> dict[str, bool]:
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
        return {}

    def empty_files(self, folder: str) -> list[str]:
        with os.scandir(folder or "/") as entries:
            return [entry.name for entry in entries if entry.is_file() and not entry.stat().st_size]

    def stamps(self, folder: str) -> dict[str, str]:
        with os.scandir(folder or "/") as entries:
            found = {entry.name: entry.stat() for entry in entries if entry.is_file()}
        return {name: f"{status.st_size}:{status.st_mtime_ns // 1_000_000}" for name, status in found.items()}

    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")

    def write(self, path: str, content: bytes) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)

    def move(self, source: str, destination: str) -> None:
        folder, name = os.path.split(destination)
        os.makedirs(folder, exist_ok=True)
        try:
            os.replace(source, destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            # Between disks a move is a copy, which stays hidden until it is complete.
            hidden_copy = f"{folder}/.{name}"
            shutil.move(source, hidden_copy)
            os.replace(hidden_copy, destination)

    def link(self, source: str, destination: str) -> None:
        """Give a file a second name, or copy it on a disk that has no links."""
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        try:
            os.link(source, destination)
        except OSError:
            shutil.copyfile(source, destination)

    def touch(self, path: str) -> None:
        with suppress(OSError):
            os.utime(path)

    def replace(self, source: str, destination: str) -> None:
        with suppress(OSError):
            os.utime(source, (time.time(), os.path.getmtime(destination) + 1))
        self.move(source, destination)

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.remove(path)

    def delete_if_empty(self, folder: str) -> None:
        with suppress(OSError):
            os.rmdir(folder)

    def swap(self, source: str, destination: str) -> bool:
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copymode(destination, source)
        try:
            _rename_or_exchange(source, destination)
        except OSError as error:
            if error.errno not in _CANNOT_SWAP:
                raise
            return False
        return True


def _rename_or_exchange(source: str, destination: str) -> None:
    try:
        os.rename(source, destination)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        _exchange(source, destination)


def _exchange(first: str, second: str) -> None:
    """Swap two paths atomically, for which Python has no function."""
    libc = ctypes.CDLL(None, use_errno=True)
    first_path, second_path = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        failed = libc.renamex_np(first_path, second_path, _RENAME_EXCHANGE)
    elif hasattr(libc, "renameat2"):
        failed = libc.renameat2(_AT_FDCWD, first_path, _AT_FDCWD, second_path, _RENAME_EXCHANGE)
    else:
        raise OSError(errno.ENOSYS, "this system cannot exchange folders")
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), second)
