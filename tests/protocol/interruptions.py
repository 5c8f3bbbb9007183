"""Kills and stalls at the n-th change to a file or a table, inside this process."""

import functools
import re
import threading
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

from pyspark.sql import readwriter, session

from airflow_dq._storage.fs.arrow_store import ArrowStore
from airflow_dq._storage.fs.hadoop_store import HadoopStore
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger import lock

_STORE_CHANGES = ["write", "move", "link", "replace", "delete", "delete_if_empty", "swap"]
_CHANGING_SQL = re.compile(r"\s*(MERGE|INSERT|DELETE|UPDATE|ALTER|CREATE|DROP|MSCK|CALL)\b", re.IGNORECASE)
_inside = threading.local()


class Killed(BaseException):
    pass


class Try:
    """Calls `action` before the change with this number. The threads that it starts, as a heartbeat, are part of it."""

    def __init__(self, number=None, action=None):
        self.number, self.action = number, action
        self.changes = []
        self.was_interrupted = self._is_dead = False
        self._awake = threading.Event()
        self._awake.set()

    def __enter__(self):
        self._thread = threading.current_thread()
        self._outer, self._thread.dq_try = _current(), self
        return self

    def __exit__(self, kind, *_):
        self._thread.dq_try = self._outer
        return kind is Killed

    def kill(self):
        """Each later change fails too, so nothing is cleaned up."""
        self._is_dead = True

    @contextmanager
    def stalled(self):
        self._awake.clear()
        try:
            with Try():
                yield
        finally:
            self._awake.set()

    def before(self, change):
        if threading.current_thread() is self._thread:
            self.changes.append(change)
            if len(self.changes) - 1 == self.number:
                self.was_interrupted = True
                self.action(self)
        self._awake.wait()
        if self._is_dead:
            raise Killed


def _current():
    return getattr(threading.current_thread(), "dq_try", None)


def _seams():
    """Each method that can make a change, and a test of whether a call does."""
    writers, sessions, readers = [readwriter], [session], [readwriter]
    with suppress(ImportError):  # the Python of Spark 3.5 has no gRPC
        from pyspark.sql.connect import readwriter as remote_writer
        from pyspark.sql.connect import session as remote_session

        writers.append(remote_writer)
        sessions.append(remote_session)
    for store in (LocalStore, ArrowStore, HadoopStore):
        yield from ((store, name, None) for name in _STORE_CHANGES if hasattr(store, name))
    for module in writers:
        yield from ((module.DataFrameWriter, name, None) for name in ("save", "parquet", "saveAsTable", "insertInto"))
        for name in ("create", "createOrReplace", "append", "overwrite", "overwritePartitions"):
            yield module.DataFrameWriterV2, name, None
    for module in sessions:
        yield module.SparkSession, "sql", lambda text, *_, **__: _CHANGING_SQL.match(text)
    for module in readers:
        yield (
            module.DataFrameReader,
            "options",
            lambda **options: {"sessionInitStatement", "prepareQuery"} & set(options),
        )


def _watched(method, changes):
    @functools.wraps(method)
    def wrapper(self, *arguments, **keys):
        attempt = _current()
        if not attempt or getattr(_inside, "change", False) or (changes and not changes(*arguments, **keys)):
            return method(self, *arguments, **keys)
        subject = keys.get("sessionInitStatement") or " ".join(a for a in arguments if isinstance(a, str))
        attempt.before(f"{method.__name__} {subject}")
        _inside.change = True
        try:
            return method(self, *arguments, **keys)
        finally:
            _inside.change = False

    return wrapper


def _inheriting(start):
    def wrapper(thread):
        thread.dq_try, run = _current(), thread.run

        def run_until_killed():
            with suppress(Killed):
                run()

        thread.run = run_until_killed
        start(thread)

    return wrapper


@contextmanager
def watching(lease=None):
    """Lets a `Try` see its changes. `lease` shortens the wait for the lock of one that is dead or stalled."""
    with ExitStack() as patches:
        for owner, name, changes in _seams():
            patches.enter_context(mock.patch.object(owner, name, _watched(getattr(owner, name), changes)))
        patches.enter_context(mock.patch.object(threading.Thread, "start", _inheriting(threading.Thread.start)))
        if lease:
            patches.enter_context(mock.patch.object(lock, "LEASE_SECONDS", lease))
        yield


def changes_of(work):
    with Try() as attempt:
        work()
    return attempt.changes


def moments_around(changes, *places):
    """The numbers of the changes that readers of these places could see, and of the change after each."""
    seen = re.compile("|".join(rf"{re.escape(str(place))}(/(?!\.)| |$)" for place in places))
    return sorted({number + n for number, change in enumerate(changes) if seen.search(change) for n in (0, 1)})


def kill_before(number, work):
    with Try(number, Try.kill):
        work()
