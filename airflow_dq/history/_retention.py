"""Removes what the history has kept for long enough. Age goes by the clock, so a backfill of old dates is new."""

from datetime import UTC, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from airflow_dq._core.slices import FILES
from airflow_dq.history import _events
from airflow_dq.history._entries import Point
from airflow_dq.history._schema import ACCEPTANCES, APPROVALS, CHECKS, EVENTS, QUARANTINED, SLICES, WAIVERS
from airflow_dq.history._store import HistoryStore

_AT_ONCE = 500  # checks may write in between
_SERIES = ("suite", "dataset")
_WITH_VALUES = ("backfilled", "changes", "group_rows", "profile", "report_path", "arguments")
_EXPIRED = "What was found has expired"


def expire(store: HistoryStore, days: int, is_dry_run: bool = False) -> int:
    """Return how many checks went. A table's last check stays without its row values, so that the pages know it."""
    # Whole days, so that SQLite's file is rewritten at most once a day.
    cutoff = datetime.combine(datetime.now(UTC).date() - timedelta(days=days), time(), UTC)
    is_asked = sa.exists().where(APPROVALS.c.check_id == CHECKS.c.id, APPROVALS.c.until >= cutoff)
    is_old, later = (CHECKS.c.ran_at < cutoff) & ~is_asked, CHECKS.alias()
    is_followed = sa.exists().where(*_same(later, CHECKS, *_SERIES), later.c.at > CHECKS.c.at)
    if is_dry_run:
        with store.transaction() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(CHECKS).where(is_old, is_followed)) or 0
    changed = _delete(store, SLICES, _spent_slices(cutoff, is_old))
    checks = _delete(store, CHECKS, is_old & is_followed)
    changed += _forget_values(store, is_old) + _delete(store, EVENTS, _spent_events(cutoff))
    changed += _delete(store, WAIVERS, sa.func.coalesce(WAIVERS.c.ended_at, WAIVERS.c.until) < cutoff)
    for table, column, at in ((APPROVALS, "approval", "until"), (ACCEPTANCES, "acceptance", "at")):
        in_use = sa.select(CHECKS.c[column]).where(CHECKS.c[column].is_not(None))
        changed += _delete(store, table, (table.c[at] < cutoff) & table.c.id.not_in(in_use))
    of_batch = [*_same(EVENTS, QUARANTINED, *_SERIES), EVENTS.c.quarantined_as == QUARANTINED.c.batch]
    with store.transaction() as connection:
        connection.execute(sa.delete(QUARANTINED).where(QUARANTINED.c.rows == 0, ~sa.exists().where(*of_batch)))
    if checks or changed:
        store.compact()
    return checks


def _same(first: Any, second: Any, *columns: str) -> list[Any]:
    return [first.c[name] == second.c[name] for name in columns]


def _delete(store: HistoryStore, table: sa.Table, condition: Any) -> int:
    """The condition is asked again as the rows go, because a rerun may have made one new."""
    with store.transaction() as connection:
        ids = connection.execute(sa.select(table.c.id).where(condition)).scalars().all()
    count = 0
    for start in range(0, len(ids), _AT_ONCE):
        with store.transaction() as connection:
            chosen = table.c.id.in_(ids[start : start + _AT_ONCE])
            count += connection.execute(sa.delete(table).where(chosen, condition)).rowcount
    return count


def _spent_slices(cutoff: datetime, is_old: Any) -> Any:
    """A monitor goes on from its last mark, and from all the files that it has judged."""
    later = SLICES.alias()
    same = [*_same(later, SLICES, *_SERIES, "publishes"), later.c.id > SLICES.c.id, later.c.state == "done"]
    has_moved_on = sa.exists().where(*same, (later.c.place == SLICES.c.place) | SLICES.c.place.is_(None))
    of_monitor = ~SLICES.c.publishes & has_moved_on & (sa.func.coalesce(SLICES.c.kind, "") != FILES)
    # Release 0.1 kept a gate's marks here, and its target takes them over with the next load.
    published = [*_same(EVENTS, SLICES, *_SERIES), _events.is_load(), EVENTS.c.at >= cutoff]
    is_taken_over = SLICES.c.publishes & sa.exists().where(*published)
    is_recent = sa.exists().where(CHECKS.c.id == SLICES.c.check_id, ~is_old)
    return (SLICES.c.at < cutoff) & ~is_recent & (of_monitor | is_taken_over)


def _spent_events(cutoff: datetime) -> Any:
    """The pages show each table's last load, however old."""
    later = EVENTS.alias()
    of_a_check = sa.exists().where(*_same(CHECKS, EVENTS, *_SERIES, "key"))
    has_later = sa.exists().where(*_same(later, EVENTS, *_SERIES), later.c.id > EVENTS.c.id, _events.is_load(later))
    return (EVENTS.c.at < cutoff) & ~of_a_check & (has_later | _events.is_load().is_not(True))


def _forget_values(store: HistoryStore, is_old: Any) -> int:
    columns = [CHECKS.c[name] for name in ("counts", "document", *_WITH_VALUES)]
    with store.erasing() as connection:
        found = connection.execute(sa.select(CHECKS.c.id, *columns).where(is_old)).mappings().all()
        changed = {one["id"]: bare for one in found if {**one, **(bare := _without_values(one))} != dict(one)}
        for number, values in changed.items():
            connection.execute(sa.update(CHECKS).where(CHECKS.c.id == number, is_old).values(values))
    return len(changed)


def _without_values(stored: Any) -> dict[str, Any]:
    """What a whole-table rule observed may be a row's value, as a maximum is."""
    points = {rule: Point(*point) for rule, point in stored["counts"].items()}
    hidden = {"observed": None, "baseline": None, "incident_message": None, "message": _EXPIRED}
    rules = [{**rule, **hidden} if rule.get("whole_table") else rule for rule in stored["document"]["rules"]]
    changes = [
        {"column": one["column"], "measure": one["measure"], "message": _EXPIRED} for one in stored["changes"] or []
    ]
    counts = {
        rule: point._replace(observed=None, baseline=None, magnitude=None) if point.tolerated is None else point
        for rule, point in points.items()
    }
    return {
        **dict.fromkeys(_WITH_VALUES),
        "changes": changes or None,
        "counts": {rule: point.stored for rule, point in counts.items()},
        "document": {**stored["document"], "rules": rules},
    }


def places(store: HistoryStore) -> tuple[list[str], list[str]]:
    """The work locations that have its reports, and the folders on a disk that its checks have published to."""
    reports = sa.select(CHECKS.c.report_path).where(CHECKS.c.report_path.is_not(None))
    written = [sa.select(column).where(column.startswith("/")) for column in (EVENTS.c.target, EVENTS.c.quarantine)]
    with store.transaction() as connection:
        roots = {path.rpartition("/reports/")[0] for path in connection.execute(reports).scalars()}
        return sorted(roots - {""}), sorted(connection.execute(sa.union(*written)).scalars())
