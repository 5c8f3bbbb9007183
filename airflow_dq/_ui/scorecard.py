"""What the scorecard shows: the share of rule results that passed, in a period and in the one before it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from airflow_dq._core.report import DIMENSIONS
from airflow_dq.history import _results
from airflow_dq.history._store import HistoryStore

_ALL = "all"


@dataclass
class Score:
    """Each list has the number for the period, and then for the one before it."""

    passed: list[int] = field(default_factory=lambda: [0, 0])
    results: list[int] = field(default_factory=lambda: [0, 0])
    evaluated: int = 0  # rows, in the period
    violations: int = 0

    def add(self, tally: _results.Tally, periods_back: int) -> None:
        self.passed[periods_back] += tally.passed
        self.results[periods_back] += tally.results
        if not periods_back:
            self.evaluated += tally.evaluated
            self.violations += tally.violations

    @property
    def text(self) -> str:
        """Rounded down, so that 100% means that nothing failed."""
        return f"{1000 * self.passed[0] // self.results[0] / 10:g}%"

    @property
    def change(self) -> float | None:
        """In percentage points."""
        if not all(self.results):
            return None
        return round(100 * (self.passed[0] / self.results[0] - self.passed[1] / self.results[1]), 1)


def of(store: HistoryStore, dags: list[str | None], days: int, until: date | None) -> dict[str, Any]:
    period = timedelta(days)
    until = until or _last_day(store, dags, period)
    end = datetime.combine(until, time(), UTC) + timedelta(1)
    tables: dict[str, dict[str, dict[str, Score]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(Score)))
    for back in (0, 1):
        for tally in _results.tallies(store, dags, end - (back + 1) * period, end - back * period):
            for table, row in ((_ALL, _ALL), ("suite", tally.suite), ("owner", tally.owner or "")):
                for dimension in (_ALL, tally.dimension):
                    tables[table][row][dimension].add(tally, back)
    return {
        "dimensions": DIMENSIONS,
        "totals": tables[_ALL][_ALL],
        "suites": _worst_first(tables["suite"]),
        "owners": _worst_first(tables["owner"]),
        "days": days,
        "since": until - period + timedelta(1),
        "until": until,
    }


def _last_day(store: HistoryStore, dags: list[str | None], period: timedelta) -> date:
    """Today, unless no check is dated in its period."""
    now = datetime.now(UTC)
    newest = store.entries(last=1, before=now + timedelta(1), dags=dags)
    return (newest[0].at if newest and newest[0].at < now - period + timedelta(1) else now).date()


def _worst_first(table: dict[str, dict[str, Score]]) -> list[tuple[str, dict[str, Score]]]:
    rows = [(name, scores) for name, scores in table.items() if scores[_ALL].results[0]]
    return sorted(rows, key=lambda row: (row[1][_ALL].passed[0] / row[1][_ALL].results[0], row[0]))
