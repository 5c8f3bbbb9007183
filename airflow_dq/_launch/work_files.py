"""How a task reads and writes the work location: with Airflow's file systems, or else with Spark's connectors."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import ObjectStoragePath
from airflow.sdk.io import has_fs

from airflow_dq._core.errors import JobError
from airflow_dq._launch.launcher import Launcher
from airflow_dq._suite.location import connection_in, for_spark

if TYPE_CHECKING:
    from airflow_dq._storage.fs.hadoop_store import HadoopStore

_AZURE = re.compile(r"(?:abfs|wasb)s?://(?P<container>[^/@]+)@[^/@]*[.:][^/@]*(?P<path>/.*|$)")
_INSIDE_SPARK = ("hdfs", "viewfs", "webhdfs", "swebhdfs")
_PROVIDERS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "apache-airflow-providers-amazon[s3fs]"),
    **dict.fromkeys(("gs", "gcs"), "apache-airflow-providers-google"),
    **dict.fromkeys(("abfs", "abfss", "adl"), "apache-airflow-providers-microsoft-azure"),
}


class WorkFiles(ABC):
    """Paths are written as in `work_dir`, with any connection id."""

    @abstractmethod
    def make_folder(self, folder: str) -> None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Empty where there is no such folder."""

    @abstractmethod
    def read(self, file: str) -> str | None:
        """None where there is no such file."""

    @abstractmethod
    def write(self, file: str, text: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file or a tree, if it exists."""


def work_files(location: str, launcher: Callable[[], Launcher] = lambda: Launcher(None, {})) -> WorkFiles:
    if location.startswith("/"):
        return AirflowFiles()
    conn_id = connection_in(location)
    if _AZURE.match(location) and not conn_id:
        # Without a connection, Airflow would ignore the account in the address.
        return HadoopFiles(location, launcher())
    scheme = for_airflow(location).partition(":")[0]
    if has_fs(scheme):
        return AirflowFiles()
    if conn_id:
        install = f"Install {_PROVIDERS[scheme]}, or leave" if scheme in _PROVIDERS else "Leave"
        raise JobError(
            f"work_dir names the connection '{conn_id}', but Airflow has no file system for {scheme}://. "
            f"{install} out '{conn_id}@' to use Spark's connector."
        )
    return HadoopFiles(location, launcher())


def for_airflow(location: str) -> str:
    """The address as ObjectStoragePath takes it. For Azure, that has a connection in place of the account."""
    if location.startswith("/"):
        return f"file://{location}"
    if azure := _AZURE.match(for_spark(location)):
        return f"abfs://{connection_in(location)}@{azure['container']}{azure['path']}"
    return location


def opened(location: str) -> Any:
    return ObjectStoragePath(for_airflow(location))


class AirflowFiles(WorkFiles):
    def make_folder(self, folder: str) -> None:
        opened(folder).mkdir(parents=True, exist_ok=True)

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return [entry.name for entry in self._uncached(folder).iterdir()]
        return []

    def read(self, file: str) -> str | None:
        path = self._uncached(file)
        return str(path.read_bytes().decode()) if path.exists() else None

    def write(self, file: str, text: str) -> None:
        opened(file).write_bytes(text.encode())

    def delete(self, path: str) -> None:
        found = self._uncached(path)
        with suppress(FileNotFoundError):
            found.fs.rm(found.path, recursive=True)

    def _uncached(self, location: str) -> Any:
        """The driver writes here too, so no earlier listing can be trusted."""
        path = opened(location)
        path.fs.invalidate_cache()
        return path


class HadoopFiles(WorkFiles):
    def __init__(self, root: str, launcher: Launcher) -> None:
        self._root = root
        self._is_inside_spark = root.partition(":")[0] in _INSIDE_SPARK
        self._client = launcher.hadoop_client(with_connectors=not self._is_inside_spark)
        self._opened: HadoopStore | None = None

    def make_folder(self, folder: str) -> None:
        with self._store() as store:
            store.make_folder(for_spark(folder))

    def names(self, folder: str) -> list[str]:
        with self._store() as store:
            return list(store.names(for_spark(folder)))

    def read(self, file: str) -> str | None:
        with self._store() as store:
            if not store.kind(for_spark(file)):
                return None
            with store.open(for_spark(file)) as content:
                return content.read().decode()

    def write(self, file: str, text: str) -> None:
        with self._store() as store:
            store.write(for_spark(file), text.encode())

    def delete(self, path: str) -> None:
        with self._store() as store:
            store.delete(for_spark(path))

    @contextmanager
    def _store(self) -> Iterator["HadoopStore"]:
        from airflow_dq._storage.fs.hadoop_store import HadoopStore  # it loads pyspark, which parsing a DAG must not

        if self._is_inside_spark:
            fix = "Check the address, HADOOP_CONF_DIR, and that this user may write there."
        else:
            fix = "The task opens it with Spark's connector, so give that in packages or jars, and its keys in conf."
        with self._client.explaining(f"The work_dir {self._root} cannot be used", fix):
            if self._opened is None:
                self._opened = HadoopStore(self._client.jvm(), self._client.configuration(), for_spark(self._root))
            yield self._opened
