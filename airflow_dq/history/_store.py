"""Reads and writes the history. Methods with an underscore serve the rest of this package."""

import os
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from airflow_dq._core import policy, secrets
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Destination
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._core.report import Report, RuleResult, Trend
from airflow_dq._suite.compiler import instant
from airflow_dq.history import _baselines, _schema
from airflow_dq.history._entries import Entry, Origin, Point
from airflow_dq.history._schema import CHECKS

_C = CHECKS.c
_LISTED = [column for column in _C if column.name not in ("key", "document")]
_VOLUME_SPAN, _MOST_VOLUMES = timedelta(weeks=6), 20_000
_MIGRATING = threading.Lock()  # Alembic's context is a global


class HistoryError(JobError):
    """The history cannot be read or written, so the check has no verdict."""


class History:
    """A history store: a `sqlite:///` or `postgresql://` URL, or the path of a SQLite file.

    The first use creates or upgrades its table.
    """

    def __init__(self, url: str | os.PathLike[str] | sa.URL) -> None:
        try:
            self._url = sa.make_url(url if isinstance(url, sa.URL) or "://" in str(url) else _sqlite(url))  # type: ignore[arg-type]
        except (sa.exc.ArgumentError, ValueError):
            raise HistoryError(
                "The history's URL is malformed. Write sqlite:///file or postgresql://host/db."
            ) from None
        if self._url.drivername in ("postgres", "postgresql"):
            self._url = self._url.set(drivername="postgresql+psycopg")
        self._is_sqlite = self._url.get_backend_name() == "sqlite"
        if not self._is_sqlite and self._url.get_backend_name() != "postgresql":
            raise HistoryError(f"The history must be in SQLite or PostgreSQL, not {self._url.get_backend_name()}.")
        if self._is_sqlite and self._url.database in (None, "", ":memory:"):
            raise HistoryError("A history in SQLite needs a file. Write sqlite:///history.db.")
        self._engine: sa.Engine | None = None

    def __repr__(self) -> str:
        return f"History({secrets.redact(str(self._url))!r})"

    def prune(self, before: date | str, suite: str | None = None) -> int:
        """Remove the entries dated before this time, of one suite or of all. Return their number."""
        with self._transaction() as connection:
            return connection.execute(sa.delete(CHECKS).where(_C.at < instant(before), *_equal(suite=suite))).rowcount

    @contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        try:
            self._engine = self._engine or self._open()
            with self._engine.begin() as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, OSError, ImportError, ValueError) as error:
            cause = str(getattr(error, "orig", None) or error).strip().split("\n")[0]
            message = f"The history at {self._url} cannot be used: {cause}."
            raise HistoryError(secrets.redact(message, [self._url.password or ""])) from None

    def _open(self) -> sa.Engine:
        if self._is_sqlite:
            Path(str(self._url.database)).parent.mkdir(parents=True, exist_ok=True)
        patience = {"timeout": 60} if self._is_sqlite else {"connect_timeout": 15}
        # Without a pool, no connection is held through a long job or inherited by a fork.
        engine = sa.create_engine(self._url, poolclass=sa.NullPool, connect_args=patience)
        with _MIGRATING:
            _schema.migrate(engine)
        return engine

    def _require(self) -> None:
        """Fail before a job is run, not after it."""
        with self._transaction():
            pass

    def _record(self, plan: Plan, report: Report, origin: Origin | None = None) -> tuple[Report, int]:
        """Judge a report against the entries before it, and store it. Return it, with its entry's id."""
        origin = origin or Origin(plan.now.isoformat(), plan.now)
        earlier = [*_equal(suite=plan.suite, dataset=plan.dataset), _C.at < origin.at, _C.key != origin.key]
        newest_first = sa.select().where(*earlier).order_by(_C.at.desc(), _C.id.desc())
        with self._transaction() as connection:
            # Twice the window, for the runs in which a rule saw no rows.
            past = connection.execute(
                newest_first.add_columns(_C.at, _C.rows, _C.counts).limit(2 * _baselines.WINDOW)
            ).all()
            recent = newest_first.add_columns(_C.at, _C.rows).where(_C.at >= origin.at - _VOLUME_SPAN)
            volumes = connection.execute(recent.limit(_MOST_VOLUMES)).all()
        volumes = volumes if len(volumes) >= _baselines.WINDOW else past[: _baselines.WINDOW]
        results = {result.name: result for result in report.rules}
        trends = {
            rule.name: _trend(rule, results[rule.name], [run[2] for run in reversed(past)]) for rule in plan.rules
        }
        volume = _baselines.volume(origin.at, report.rows, [(run[0], run[1]) for run in reversed(volumes)])
        report = policy.with_incidents(plan, report, trends, volume)
        values = {**asdict(origin), **_columns(plan, report, volume)}
        values["awaits_publish"] &= report.verdict != "halt"
        insert: Any = (sqlite if self._is_sqlite else postgresql).insert(CHECKS).values(values)
        upsert = insert.on_conflict_do_update(index_elements=["suite", "dataset", "key"], set_=values)
        with self._transaction() as connection:
            return report, connection.execute(upsert.returning(_C.id)).scalar_one()

    def _mark_published(self, entry: int, to: Destination) -> None:
        with self._transaction() as connection:
            published = {
                "awaits_publish": False,
                "target": str(to.target),
                "quarantine": to.quarantine and str(to.quarantine),
            }
            connection.execute(sa.update(CHECKS).where(_C.id == entry).values(published))

    def _entries(
        self,
        *,
        last: int,
        since: datetime | None = None,
        dags: Collection[str | None] | None = None,
        reports: bool = False,
        **equal: Any,
    ) -> list[Entry]:
        """The newest entries with these column values, the oldest first."""
        query = sa.select(*_LISTED, *[_C.document] * reports).where(*_equal(**equal), *_of_dags(dags))
        query = query.where(_C.at >= since) if since else query
        return self._fetch(query.order_by(_C.at.desc(), _C.id.desc()).limit(last))[::-1]

    def _latest(self, dags: Collection[str | None] | None = None, **equal: Any) -> list[Entry]:
        """The newest entry of each suite and dataset."""
        series = [_C.suite, _C.dataset]
        chosen = [*_equal(**equal), *_of_dags(dags)]
        newest = sa.select(*series, sa.func.max(_C.at).label("at")).where(*chosen).group_by(*series).subquery()
        query = sa.select(*_LISTED).join(newest, sa.and_(*(_C[column.name] == column for column in newest.c)))
        found = self._fetch(query.where(*chosen).order_by(*series, _C.id))
        return list({(entry.suite, entry.dataset): entry for entry in found}.values())

    def _dag_ids(self, **equal: Any) -> list[str | None]:
        with self._transaction() as connection:
            return list(connection.execute(sa.select(_C.dag_id).where(*_equal(**equal)).distinct()).scalars())

    def _fetch(self, query: sa.Select[Any]) -> list[Entry]:
        with self._transaction() as connection:
            return [Entry(**row) for row in connection.execute(query).mappings()]


def _sqlite(path: Any) -> sa.URL:
    return sa.URL.create("sqlite", database=os.path.abspath(os.path.expanduser(path)))


def _equal(**values: Any) -> list[sa.ColumnElement[bool]]:
    return [_C[name] == value for name, value in values.items() if value is not None]


def _of_dags(dags: Collection[str | None] | None) -> list[sa.ColumnElement[bool]]:
    """None among the DAGs stands for the checks that ran outside Airflow."""
    if dags is None:
        return []
    named = _C.dag_id.in_([dag for dag in dags if dag])
    return [named | _C.dag_id.is_(None) if None in dags else named]


def _trend(rule: RulePlan, result: RuleResult, past: list[dict[str, list[Any]]]) -> Trend:
    if rule.judges_table:
        return Trend(False, None, "A whole-table rule has no rate")
    points = [Point(*counts[rule.name]) for counts in past if rule.name in counts]
    alike = [(point.evaluated, point.violations) for point in points if point.definition == rule.definition]
    trend = _baselines.rate(result.evaluated, result.violations, alike)
    if trend.baseline is None and len(alike) < len(points):
        return Trend(False, None, f"{trend.message} since the rule's definition changed")
    return trend


def _columns(plan: Plan, report: Report, volume: Trend) -> dict[str, Any]:
    rules = {rule.name: rule for rule in plan.rules}
    counts = {
        r.name: Point(
            definition=rules[r.name].definition,
            evaluated=r.evaluated,
            violations=r.violations,
            outcome=r.outcome,
            incident=r.incident,
            baseline=r.baseline,
            tolerated=None if r.whole_table else float(1 - rules[r.name].coverage),
        )
        for r in report.rules
    }
    return {
        "suite": plan.suite,
        "dataset": plan.dataset,
        "verdict": report.verdict,
        "rows": report.rows,
        "rows_dropped": report.rows_dropped,
        "rows_baseline": volume.baseline,
        "rows_incident": volume.incident,
        "incidents": len(report.incidents()),
        "target": None,
        "quarantine": None,
        "counts": counts,
        "document": report.to_dict(records=False),
    }
