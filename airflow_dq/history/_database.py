"""Reaches the history's database, in SQLite or PostgreSQL, and says why it cannot."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from airflow_dq._core import secrets
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq.history import _schema
from airflow_dq.history._schema import CHECKS

_ALONE_LOCK = 0x647161  # "dqa"
_MIGRATING = threading.Lock()  # Alembic's context is a global
_POSTGRES_DRIVER = "psycopg2" if sa.__version__.startswith("1.") else "psycopg"  # Airflow 3.1 may run on 1.4


class HistoryError(JobError):
    """The history cannot be read or written, so the check has no verdict."""


class Database:
    def __init__(self, url: str | os.PathLike[str] | sa.engine.URL) -> None:
        self.url = _parsed(url)
        self.file = Path(str(self.url.database)) if self.url.get_backend_name() == "sqlite" else None
        self._engine: sa.engine.Engine | None = None

    def __str__(self) -> str:
        return secrets.redact(self.url.render_as_string(hide_password=True))

    @contextmanager
    def transaction(self) -> Iterator[sa.engine.Connection]:
        with self._explaining_errors():
            self._engine = self._engine or self._open()
            with self._engine.begin() as connection:
                yield connection

    @contextmanager
    def erasing(self) -> Iterator[sa.engine.Connection]:
        """A transaction that reads rows to overwrite them."""
        with self.transaction() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def alone(self) -> Iterator[sa.engine.Connection]:
        """A short transaction whose writes depend on what it reads. No other of its kind runs beside it."""
        with self.erasing() as connection:
            if not self.file:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ALONE_LOCK)))
            yield connection

    def compact(self) -> None:
        """SQLite's file keeps the bytes of what was overwritten. PostgreSQL vacuums by itself."""
        if self.file:
            with self._explaining_errors(), self._new_engine().connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM")

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except SuiteError:
            raise
        except (sa.exc.SQLAlchemyError, OSError, ImportError, ValueError) as error:
            cause = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
            message = f"The history at {self} cannot be used: {cause}."
            raise HistoryError(secrets.redact(message, [self.url.password or ""])) from None

    def _open(self) -> sa.engine.Engine:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
        engine = self._new_engine()
        with _MIGRATING:
            _schema.migrate(engine)
        return engine

    def _new_engine(self) -> sa.engine.Engine:
        options: dict[str, Any] = (
            {"timeout": 60} if self.file else {"connect_timeout": self.url.query.get("connect_timeout", 15)}
        )
        if self.url.get_driver_name() == "psycopg":
            options["prepare_threshold"] = None  # behind pgbouncer, a prepared statement is another client's
        # Without a pool, no connection is held through a long job or inherited by a fork.
        return sa.create_engine(self.url, poolclass=sa.pool.NullPool, connect_args=options, future=True)

    def probe(self) -> bool:
        """Whether the table exists yet. Raise `HistoryError` if no check could be stored. It changes nothing."""
        if self.file and not self.file.exists():
            return False
        with self._explaining_errors(), self._new_engine().connect() as connection:
            is_set_up = _schema.require_ours(connection) is not None
            if self.file:
                may_write = os.access(self.file, os.W_OK)
            elif is_set_up:
                may_write = bool(connection.scalar(sa.select(sa.func.has_table_privilege(CHECKS.name, "INSERT"))))
            else:
                may_create = sa.func.has_schema_privilege(sa.func.current_schema(), "CREATE")
                may_write = bool(connection.scalar(sa.select(may_create)))
            if not may_write:
                raise PermissionError("this user may not write to it")
        return is_set_up

    def require_reachable(self) -> None:
        with self.transaction():
            pass

    def upsert(self, table: sa.Table, key: list[str], values: dict[str, Any]) -> Any:
        insert: Any = (sqlite if self.file else postgresql).insert(table).values(values)
        return insert.on_conflict_do_update(index_elements=key, set_=values)


def _parsed(given: str | os.PathLike[str] | sa.engine.URL) -> sa.engine.URL:
    try:
        if isinstance(given, sa.engine.URL):
            url = given
        elif "://" in str(given):
            url = sa.engine.make_url(str(given))
        else:
            url = sa.engine.URL.create("sqlite", database=os.path.abspath(os.path.expanduser(given)))
    except (sa.exc.ArgumentError, ValueError):
        raise HistoryError("The history's URL is malformed. Write sqlite:///file or postgresql://host/db.") from None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername=f"postgresql+{_POSTGRES_DRIVER}")
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise HistoryError(f"The history must be in SQLite or PostgreSQL, not {url.get_backend_name()}.")
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise HistoryError("A history in SQLite needs a file. Write sqlite:///history.db.")
    return url
