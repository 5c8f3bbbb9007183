"""Stores checks and answers queries about them. It judges nothing."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._core.profile import BatchProfile
from airflow_dq._core.report import ERROR, Report
from airflow_dq.history._database import Database
from airflow_dq.history._entries import CHECKED, ERROR_KEY, Entry, Origin, Point
from airflow_dq.history._schema import CHECKS, EVENTS

_REPORT_COLUMNS = [CHECKS.c.document, CHECKS.c.changes]
_NOT_IN_ENTRIES = ("document", "changes", "group_rows", "profile", "private", "backfilled")
ENTRY_COLUMNS = [column for column in CHECKS.c if column.name not in _NOT_IN_ENTRIES]


class HistoryStore(Database):
    def record(
        self,
        plan: Plan,
        report: Report,
        origin: Origin,
        awaits_publish: bool = False,
        measured: Measurements | None = None,
        source: str | None = None,
    ) -> int:
        """Store a check, in place of any with the same suite, dataset and key. Return its entry's id."""
        values = {**asdict(origin), **columns_of(plan, report, measured)}
        values |= {"awaits_publish": awaits_publish, "source": source}
        if values["incidents"] or report.verdict == "halt":  # a rerun that is at fault anew was not accepted
            values["acceptance"] = None
        stored = sa.select(CHECKS.c.id).where(*_equal(suite=plan.suite, dataset=plan.dataset, key=origin.key))
        with self.transaction() as connection:
            connection.execute(self.upsert_check(values))  # SQLAlchemy 1.4 has no RETURNING for SQLite
            connection.execute(sa.delete(CHECKS).where(_failed_tries(report, origin)))
            connection.execute(_checked(report, origin, plan.dataset))
            return int(connection.execute(stored).scalar_one())

    def record_error(self, report: Report, origin: Origin) -> None:
        """It stands beside an earlier verdict of the same check, which is still true of what was published then."""
        plan = Plan(report.suite, [], origin.at, dataset=report.dataset or report.suite)
        values = {**asdict(origin), **columns_of(plan, replace(report, rules=[]), None), "key": _error_key(origin)}
        document = replace(report, now=origin.at.isoformat()).to_dict(records=False)
        values |= {"document": document, "error": report.escalation, "awaits_publish": False}
        values["owners"] = _owners(report)
        with self.transaction() as connection:
            connection.execute(self.upsert_check(values))
            connection.execute(_checked(report, origin, plan.dataset))

    def upsert_check(self, values: dict[str, Any]) -> Any:
        return self.upsert(CHECKS, ["suite", "dataset", "key"], values)

    def update(self, entry: int, **values: Any) -> None:
        with self.transaction() as connection:
            connection.execute(sa.update(CHECKS).where(CHECKS.c.id == entry).values(values))

    def forget(self, entry: int) -> None:
        with self.transaction() as connection:
            connection.execute(sa.delete(CHECKS).where(CHECKS.c.id == entry))

    def prune(self, before: datetime, suite: str | None = None) -> int:
        of_suite = [EVENTS.c.suite == suite] if suite else []
        with self.transaction() as connection:
            connection.execute(sa.delete(EVENTS).where(EVENTS.c.checked_for < before, *of_suite))
            return connection.execute(sa.delete(CHECKS).where(CHECKS.c.at < before, *_equal(suite=suite))).rowcount

    def entries(
        self,
        *,
        last: int,
        since: datetime | None = None,
        before: datetime | None = None,
        dags: Collection[str | None] | None = None,
        reports: bool = False,
        **equal: Any,
    ) -> list[Entry]:
        """The newest entries with these column values, the oldest first."""
        columns = [*ENTRY_COLUMNS, *_REPORT_COLUMNS] if reports else ENTRY_COLUMNS
        query = sa.select(*columns).where(*_equal(**equal), *of_dags(dags))
        query = query.where(CHECKS.c.at >= since) if since else query
        query = query.where(CHECKS.c.at < before) if before else query
        return self._fetch(query.order_by(CHECKS.c.at.desc(), CHECKS.c.id.desc()).limit(last))[::-1]

    def latest(self, dags: Collection[str | None] | None = None, **equal: Any) -> list[Entry]:
        """The newest entry of each suite and dataset."""
        series = [CHECKS.c.suite, CHECKS.c.dataset]
        chosen = [*_equal(**equal), *of_dags(dags)]
        newest = sa.select(*series, sa.func.max(CHECKS.c.at).label("at")).where(*chosen).group_by(*series).subquery()
        query = sa.select(*ENTRY_COLUMNS).join(
            newest, sa.and_(*(CHECKS.c[column.name] == column for column in newest.c))
        )
        found = self._fetch(query.where(*chosen).order_by(*series, CHECKS.c.id))
        return list({(entry.suite, entry.dataset): entry for entry in found}.values())

    def entry(self, number: int, reports: bool = True) -> Entry | None:
        return self.with_ids([number], reports).get(number)

    def with_ids(self, numbers: Collection[int], reports: bool = False) -> dict[int, Entry]:
        query = sa.select(*ENTRY_COLUMNS, *(_REPORT_COLUMNS if reports else [])).where(CHECKS.c.id.in_(numbers))
        return {entry.id: entry for entry in self._fetch(query)} if numbers else {}

    def where(self, *conditions: Any, most: int, order: Sequence[Any] = ()) -> list[Entry]:
        """Each has its report. Without an `order`, those that ran last come first."""
        query = sa.select(*ENTRY_COLUMNS, *_REPORT_COLUMNS).where(*conditions)
        return self._fetch(query.order_by(*order, CHECKS.c.ran_at.desc(), CHECKS.c.id.desc()).limit(most))

    def with_changes(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those of the entries in which a watched column changed, with their reports. The oldest first."""
        chosen = CHECKS.c.id.in_([entry.id for entry in entries]), CHECKS.c.changes.is_not(None)
        return sorted(self.where(*chosen, most=len(entries)), key=lambda entry: entry.at)

    def profiles(self, entries: Sequence[Entry]) -> Iterator[tuple[int, BatchProfile]]:
        """One at a time, with its entry's id, because that of a wide table is large."""
        query = sa.select(CHECKS.c.id, CHECKS.c.profile).where(CHECKS.c.id.in_([entry.id for entry in entries]))
        with self.transaction() as connection:
            rows = connection.execution_options(stream_results=True).execute(query.where(CHECKS.c.profile.is_not(None)))
            for number, profile in rows:
                yield number, BatchProfile.from_dict(profile)

    def dag_ids(self, **equal: Any) -> list[str | None]:
        """Those that have such checks."""
        query = sa.select(CHECKS.c.dag_id).where(*_equal(**equal)).distinct() if equal else _all_dag_ids()
        with self.transaction() as connection:
            return list(connection.execute(query).scalars())

    def names_in(self, dag_id: str) -> set[tuple[str, str]]:
        """The suites and datasets that this DAG has checked."""
        query = sa.select(CHECKS.c.suite, CHECKS.c.dataset).where(CHECKS.c.dag_id == dag_id).distinct()
        with self.transaction() as connection:
            return {(suite, dataset) for suite, dataset in connection.execute(query)}

    def _fetch(self, query: "sa.Select[Any]") -> list[Entry]:
        with self.transaction() as connection:
            return [Entry(**row) for row in connection.execute(query).mappings()]


def _equal(**values: Any) -> "list[sa.ColumnElement[bool]]":
    return [CHECKS.c[name] == value for name, value in values.items() if value is not None]


def of_dags(dags: Collection[str | None] | None, table: Any = CHECKS) -> "list[sa.ColumnElement[bool]]":
    """None among the DAGs stands for the checks that ran outside Airflow."""
    if dags is None:
        return []
    named = table.c.dag_id.in_([dag for dag in dags if dag])
    return [named | table.c.dag_id.is_(None) if None in dags else named]


def private_marker(columns: Collection[str]) -> str | None:
    return json.dumps(sorted({name.lower() for name in columns})) if columns else None


def _all_dag_ids() -> Any:
    """DISTINCT would read every check. This hops through the index from one DAG to the next."""
    first = sa.select(sa.func.min(CHECKS.c.dag_id).label("dag_id"))
    dags = first.cte("dags", recursive=True)
    following = first.where(CHECKS.c.dag_id > dags.c.dag_id).correlate(dags).scalar_subquery()
    dags = dags.union_all(sa.select(following).where(dags.c.dag_id.is_not(None)))
    has_others = sa.select(CHECKS.c.id).where(CHECKS.c.dag_id.is_(None)).exists()
    return sa.select(dags.c.dag_id).where(dags.c.dag_id.is_not(None) | has_others)  # the last hop ends in NULL


def _owners(report: Report) -> list[str]:
    return sorted({rule.owner for rule in report.rules if rule.owner})


def _error_key(origin: Origin) -> str:
    return ERROR_KEY + origin.key


def _checked(report: Report, origin: Origin, dataset: str) -> Any:
    """The event, which outlasts the entry."""
    values = {name: getattr(origin, name) for name in ("key", "dag_id", "run_id", "task_id", "map_index")}
    values |= {"suite": report.suite, "dataset": dataset, "checked_for": origin.at, "at": datetime.now(UTC)}
    halting = ", ".join(
        [rule.name for rule in report.rules if rule.outcome == "halt"]
        + [repair.name for repair in report.repairs if repair.outcome == "halt"]
    )
    return sa.insert(EVENTS).values(**values, kind=CHECKED, verdict=report.verdict, cause=halting or None)


def _failed_tries(report: Report, origin: Origin) -> Any:
    """The errors that this verdict settles. A task that failed early may not have known its dataset."""
    same = sa.and_(*_equal(dataset=report.dataset, key=_error_key(origin)))
    if origin.dag_id:
        task = _equal(dag_id=origin.dag_id, run_id=origin.run_id, task_id=origin.task_id, map_index=origin.map_index)
        same = sa.or_(same, sa.and_(*task), CHECKS.c.key == _error_key(origin))
    return sa.and_(CHECKS.c.verdict == ERROR, CHECKS.c.suite == report.suite, same)


def columns_of(plan: Plan, report: Report, measured: Measurements | None) -> dict[str, Any]:
    group_rows = measured.group_rows if measured else {}
    magnitudes = {name: found.magnitude for name, found in measured.rules.items()} if measured else {}
    points = {
        rule.name: Point.of(rule, result, magnitudes.get(rule.name))
        for rule, result in zip(plan.rules, report.rules, strict=True)
    }
    for repair, result in zip(plan.repairs, report.repairs, strict=True):
        points[repair.series] = Point.of_repair(repair, result, report.rows)
    return {
        "suite": plan.suite,
        "dataset": plan.dataset,
        "verdict": report.verdict,
        "rows": report.rows,
        "rows_dropped": report.rows_dropped,
        "rows_baseline": report.volume and report.volume.baseline,
        "rows_incident": bool(report.volume and report.volume.incident),
        "incidents": len(report.incidents()),
        "ran_at": datetime.now(UTC),
        **dict.fromkeys(("target", "quarantine", "report_path", "approval", "error", "superseded_by", "arguments")),
        "counts": {name: point.stored for name, point in points.items()},
        "document": report.to_dict(records=False),
        "owners": _owners(report),
        "changes": [asdict(change) for change in report.changes] or None,
        "group_rows": {grouping: vars(found) for grouping, found in group_rows.items()} or None,
        "private": private_marker(plan.private),
        "profile": measured.profile.to_dict() if measured and measured.profile else None,
    }
