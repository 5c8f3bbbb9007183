"""The few file operations that reading and committing need, on a disk or behind a URI."""

from __future__ import annotations

import ctypes
import errno
import io
import os
import re
import shutil
import sys
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Any, TypeVar

from py4j.protocol import Py4JJavaError

from airflow_dq._core.errors import JobError
from airflow_dq._storage import connectors

# From the C headers: relative to the working folder, and the flag that swaps two paths.
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_CANNOT_SWAP = (errno.EXDEV, errno.EBUSY, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_CALLS_AT_ONCE = 16
_UNLESS_PRESENT = "fs.option.create.conditional.overwrite"  # S3A has it since Hadoop 3.4.2
_FSSPEC_PACKAGES = {"s3": "s3fs", "gcs": "gcsfs", "abfs": "adlfs"}
# How Hadoop prints a file's status. The connectors' own classes only add to its end.
_STATUS = re.compile(r"(?s)\w*\{path=.*/(?P<name>[^/]+); isDirectory=(?:true|false; length=(?P<length>\d+));")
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
    def create(self, path: str, content: bytes) -> bool:
        """Make a whole file appear, and never in place of another. Return False if the name is taken."""

    @abstractmethod
    def move(self, source: str, destination: str) -> None:
        """Move a file, which appears whole or not at all."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a tree, if it exists."""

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

    def create(self, path: str, content: bytes) -> bool:
        draft = _draft_of(path)
        try:
            self.write(draft, content)
            try:
                os.link(draft, path)  # a rename would replace a file
            except FileExistsError:
                raise
            except OSError:  # this disk has no links
                with open(path, "xb") as file:
                    file.write(content)
        except FileExistsError:
            return False
        finally:
            self.delete(draft)
        return True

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


def _draft_of(path: str) -> str:
    return f"{path.rpartition('/')[0]}/.dq-{uuid.uuid4().hex}"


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


def hadoop_configuration(jvm: Any, more_conf: Mapping[str, str]) -> Any:
    """Hadoop's settings in a JVM that spark-submit started and that has no session, with more Spark settings."""
    spark_conf = jvm.org.apache.spark.SparkConf()
    for name, value in more_conf.items():
        spark_conf.set(name, value)
    hadoop_conf = jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(spark_conf)
    alias_s3(hadoop_conf)
    return hadoop_conf


def alias_s3(hadoop_conf: Any) -> None:
    """Hadoop knows only s3a://, and Airflow's users write s3://. A cluster's own connector for that stays."""
    hadoop_conf.setIfUnset("fs.s3.impl", "org.apache.hadoop.fs.s3a.S3AFileSystem")


class HadoopStore(Store):
    """Through the driver's JVM, with the cluster's own connectors and credentials."""

    def __init__(self, jvm: Any, hadoop_conf: Any, uri: str) -> None:
        connectors.require_store(jvm, hadoop_conf, uri)
        self._jvm = jvm
        self._path = jvm.org.apache.hadoop.fs.Path
        self._as_list = jvm.scala.Predef.genericWrapArray
        self._file_system = self._path(uri).getFileSystem(hadoop_conf)

    def canonical(self, path: str) -> str:
        """An HDFS address may leave out the name node or its port, or name it in several ways."""
        if not path.startswith("hdfs://"):
            return path
        return f"hdfs://{self._file_system.getCanonicalServiceName()}{self._path(path).toUri().getPath()}"

    def kind(self, path: str) -> str | None:
        if not self._file_system.exists(self._path(path)):
            return None
        return "folder" if self._file_system.getFileStatus(self._path(path)).isDirectory() else "file"

    def children(self, folder: str) -> dict[str, bool]:
        return {name: length is None for name, length in self._lengths(folder).items()}

    def empty_files(self, folder: str) -> list[str]:
        return [name for name, length in self._lengths(folder).items() if length == 0]

    def stamps(self, folder: str) -> dict[str, str]:
        statuses = self._file_system.listStatus(self._path(folder))
        return {one.getPath().getName(): f"{one.getLen()}:{one.getModificationTime()}" for one in statuses}

    def _lengths(self, folder: str) -> dict[str, int | None]:
        """None for a folder. The statuses come as one text, because each call into the JVM is a round trip."""
        statuses = self._file_system.listStatus(self._path(folder))
        printed = self._as_list(statuses).mkString("\0")
        found = [_STATUS.match(status) for status in printed.split("\0")] if printed else []
        if not all(found):
            return {one.getPath().getName(): None if one.isDirectory() else one.getLen() for one in statuses}
        return {one["name"]: int(one["length"]) if one["length"] else None for one in found if one}

    def open(self, path: str) -> IO[bytes]:
        return io.BufferedReader(_JavaStream(self._jvm, self._file_system, self._path(path)), 1 << 20)

    def write(self, path: str, content: bytes) -> None:
        stream = self._file_system.create(self._path(path), True)
        stream.write(bytearray(content))
        stream.close()

    def create(self, path: str, content: bytes) -> bool:
        place, draft = self._path(path), _draft_of(path)
        if self._file_system.getUri().getScheme() == "file":  # there, Hadoop's rename replaces a file
            return LocalStore().create(place.toUri().getPath(), content)
        try:
            if self._file_system.hasPathCapability(place, _UNLESS_PRESENT):
                stream = self._file_system.createFile(place).must(_UNLESS_PRESENT, "true").build()
                stream.write(bytearray(content))
                stream.close()
            else:
                self.write(draft, content)
                self.move(draft, path)  # which fails if the name is taken
        except (OSError, Py4JJavaError):
            self.delete(draft)
            if self.kind(path):
                return False
            raise
        return True

    def make_folder(self, folder: str) -> None:
        self._file_system.mkdirs(self._path(folder))

    def move(self, source: str, destination: str) -> None:
        self._file_system.mkdirs(self._path(destination).getParent())
        if not self._file_system.rename(self._path(source), self._path(destination)):
            raise OSError(f"{source} could not be moved to {destination}")

    def delete(self, path: str) -> None:
        if not self._file_system.delete(self._path(path), True) and self.kind(path):
            raise OSError(f"{path} could not be deleted")


class _JavaStream(io.RawIOBase):
    def __init__(self, jvm: Any, file_system: Any, path: Any) -> None:
        self._new_buffer = jvm.java.io.ByteArrayOutputStream
        self._copy = jvm.org.apache.commons.io.IOUtils.copyLarge
        self._file_system, self._path = file_system, path
        self._stream = file_system.open(path)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += self._file_system.getFileStatus(self._path).getLen()
        elif whence == os.SEEK_CUR:
            offset += self._stream.getPos()
        self._stream.seek(offset)
        return offset

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # Spark 3.5 also runs on Java 8, whose streams have no readNBytes.
        copied = self._new_buffer()
        self._copy(self._stream, copied, 0, len(buffer))
        chunk = copied.toByteArray()
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        if not self.closed and hasattr(self, "_stream"):  # it has none if opening failed
            self._stream.close()
        super().close()


class ArrowStore(Store):
    """Through pyarrow, for a session without a JVM in this process. Credentials come from the environment."""

    def __init__(self, uri: str) -> None:
        from pyarrow import fs

        scheme, _, rest = uri.partition("://")
        bucket = rest.split("/")[0]
        self._prefix = f"{scheme}://{bucket}"
        self._file_system, self._root = fs.FileSystem.from_uri(self._prefix.replace("s3a:", "s3:"))
        self._fs = fs

    def _arrow_path(self, path: str) -> str:
        """The URI as pyarrow takes it: bucket/key for s3://bucket/key."""
        return str(self._root).rstrip("/") + path[len(self._prefix) :]

    def kind(self, path: str) -> str | None:
        kinds = {self._fs.FileType.File: "file", self._fs.FileType.Directory: "folder"}
        return kinds.get(self._file_system.get_file_info(self._arrow_path(path)).type)

    def children(self, folder: str) -> dict[str, bool]:
        found = self._file_system.get_file_info(self._fs.FileSelector(self._arrow_path(folder), allow_not_found=True))
        return {info.base_name: not info.is_file for info in found}

    def empty_files(self, folder: str) -> list[str]:
        found = self._file_system.get_file_info(self._fs.FileSelector(self._arrow_path(folder)))
        return [info.base_name for info in found if info.is_file and not info.size]

    def stamps(self, folder: str) -> dict[str, str]:
        found = self._file_system.get_file_info(self._fs.FileSelector(self._arrow_path(folder)))
        return {info.base_name: f"{info.size}:{(info.mtime_ns or 0) // 1_000_000}" for info in found if info.is_file}

    def open(self, path: str) -> IO[bytes]:
        return io.BufferedReader(self._file_system.open_input_file(self._arrow_path(path)))

    def write(self, path: str, content: bytes) -> None:
        with self._file_system.open_output_stream(self._arrow_path(path), compression=None) as stream:
            stream.write(content)

    def create(self, path: str, content: bytes) -> bool:
        """pyarrow replaces a file whichever way it writes. fsspec's clients can ask the store not to."""
        kind = self._file_system.type_name
        if kind == "local":
            return LocalStore().create(self._arrow_path(path), content)
        try:
            import fsspec

            with fsspec.open(re.sub("^s3a:", "s3:", path), "xb", expand=False, skip_instance_cache=True) as file:
                file.write(content)
        except FileExistsError:
            return False
        except (ImportError, NotImplementedError, ValueError):
            package = _FSSPEC_PACKAGES.get(kind)
            install = f"Install a current {package}, or run" if package else "Run"
            raise JobError(
                f"Nothing was written: this process cannot create {path} without the risk of replacing another "
                f"writer's file. {install} this publish once through spark-submit."
            ) from None
        return True

    def move(self, source: str, destination: str) -> None:
        if self._file_system.type_name == "hdfs":
            self._file_system.create_dir(self._arrow_path(destination).rpartition("/")[0])
        self._file_system.move(self._arrow_path(source), self._arrow_path(destination))

    def delete(self, path: str) -> None:
        kind = self.kind(path)
        if kind == "folder":
            self._file_system.delete_dir(self._arrow_path(path))
        elif kind == "file":
            self._file_system.delete_file(self._arrow_path(path))
