"""Files behind a URI, through Hadoop's connectors."""

from __future__ import annotations

import io
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from py4j.protocol import Py4JJavaError

from airflow_dq._storage import connectors
from airflow_dq._storage.fs.stores import Store

# How Hadoop prints a file's status. The connectors' own classes only add to its end.
_STATUS = re.compile(r"(?s)\w*\{path=.*/(?P<name>[^/]+); isDirectory=(?:true|false; length=(?P<length>\d+));")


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

    def make_folder(self, folder: str) -> None:
        self._file_system.mkdirs(self._path(folder))

    def move(self, source: str, destination: str) -> None:
        self._file_system.mkdirs(self._path(destination).getParent())
        if not self._file_system.rename(self._path(source), self._path(destination)):
            raise OSError(f"{source} could not be moved to {destination}")

    def touch(self, path: str) -> None:
        with suppress(Py4JJavaError):
            self._file_system.setTimes(self._path(path), int(time.time() * 1000), -1)

    def replace(self, source: str, destination: str) -> None:
        if self.kind(destination):
            changed = self._file_system.getFileStatus(self._path(destination)).getModificationTime()
            self._file_system.setTimes(self._path(source), changed + 1000, -1)
            self.delete(destination)  # Hadoop's rename replaces no file
        self.move(source, destination)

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
