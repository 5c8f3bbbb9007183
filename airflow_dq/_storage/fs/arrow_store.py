"""Files behind a URI, through pyarrow."""

from __future__ import annotations

import io
from typing import IO

from airflow_dq._storage.fs.stores import Store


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
