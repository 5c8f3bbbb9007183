"""What the scorecard shows: the share of rule results that passed, in a period and in the one before it."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from airflow_dq._core.report import DIMENSIONS
from airflow_dq._ui import tables
from airflow_dq.history import _results
from airflow_dq.history._results import Tally
from airflow_dq.history._store import HistoryStore

_ALL = "all"
_DAY = timedelta(1)
_MOST_ROWS = 200


class Period(NamedTuple):
    since: date
    until: date  # its last day
    is_month: bool = False

    @classmethod
    def month_of(cls, day: date) -> "Period":
        first = day.replace(day=1)
        return cls(first, (first + 31 * _DAY).replace(day=1) - _DAY, True)

    @property
    def days(self) -> int:
        return (self.until - self.since).days + 1

    @property
    def before(self) -> "Period":
        end = self.since - _DAY
        return self.month_of(end) if self.is_month else Period(self.since - self.days * _DAY, end)

    @property
    def next_month(self) -> "Period":
        return self.month_of(self.until + _DAY)

    @property
    def query(self) -> dict[str, object]:
        return {"month": f"{self.since:%Y-%m}"} if self.is_month else {"days": self.days, "until": self.until}

    def __str__(self) -> str:
        return f"{self.since:%B %Y}" if self.is_month else f"{self.since} to {self.until}"


@dataclass
class Count:
    passed: int = 0
    results: int = 0
    evaluated: int = 0  # rows
    violations: int = 0
    dates: set[date] = field(default_factory=set)  # the first and the last of each rule

    def add(self, tally: Tally) -> None:
        self.passed += tally.passed
        self.results += tally.results
        self.evaluated += tally.evaluated
        self.violations += tally.violations
        self.dates |= {tally.first.date(), tally.last.date()}

    @property
    def per_mille(self) -> int:
        """Rounded down, so that 100% means that nothing failed."""
        return 1000 * self.passed // self.results

    @property
    def days(self) -> int:
        """From its first check to its last."""
        return (max(self.dates) - min(self.dates)).days + 1

    def __str__(self) -> str:
        return f"{self.per_mille / 10:g}%"


@dataclass
class Score:
    now: Count = field(default_factory=Count)
    before: Count = field(default_factory=Count)

    @property
    def change(self) -> float:
        """In percentage points, between the values as they are shown."""
        return (self.now.per_mille - self.before.per_mille) / 10

    @property
    def is_thin(self) -> bool:
        """Whether the earlier value rests on far fewer days."""
        return 2 * self.before.days <= self.now.days


def of(store: HistoryStore, dags: list[str | None] | None, period: Period, **chosen: str | None) -> dict[str, Any]:
    """`chosen` narrows it down by suite, dataset, owner or dimension. Then it lists the rules too."""
    now, before = (_tallies(store, dags, one, chosen) for one in (period, period.before))
    chosen = {name: value for name, value in chosen.items() if value is not None}

    def by(key: Callable[[Tally], Hashable]) -> list[tuple[Any, dict[str, Score]]]:
        rows: dict[Any, dict[str, Score]] = defaultdict(lambda: defaultdict(Score))
        for side, tallies in (("now", now), ("before", before)):
            for tally in tallies:
                for dimension in (_ALL, tally.dimension):
                    getattr(rows[key(tally)][dimension], side).add(tally)
        scored = [(name, scores) for name, scores in rows.items() if scores[_ALL].now.results]
        return sorted(scored, key=lambda row: (row[1][_ALL].now.per_mille, row[0]))

    return {
        "dimensions": (_ALL, *DIMENSIONS),
        "totals": next((scores for _, scores in by(lambda tally: _ALL)), None),
        "suites": by(lambda tally: (tally.suite, tally.dataset)),
        "owners": by(lambda tally: tally.owner or ""),
        "rules": by(lambda tally: (tally.suite, tally.dataset, tally.rule)) if chosen else [],
        "states": {(table.suite, table.dataset): table.state for table in tables.states(store, dags)},
        "most_rows": _MOST_ROWS,
        "period": period,
        "chosen": chosen,
    }


def _tallies(
    store: HistoryStore, dags: list[str | None] | None, period: Period, chosen: dict[str, str | None]
) -> list[Tally]:
    since, end = (datetime.combine(day, time(), UTC) for day in (period.since, period.until + _DAY))
    return _results.tallies(store, dags, since, end, **chosen)


def last_days(store: HistoryStore, dags: list[str | None] | None, days: int, until: date | None) -> Period:
    """Without `until`, up to today, unless no check is dated in that period."""
    if until is None:
        now = datetime.now(UTC)
        newest = store.entries(last=1, before=now + _DAY, dags=dags)
        until = (newest[0].at if newest and newest[0].at < now - (days - 1) * _DAY else now).date()
    return Period(until - (days - 1) * _DAY, until)
