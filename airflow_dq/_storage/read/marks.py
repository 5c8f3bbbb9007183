"""The column of an incremental source, and marks: values of that column, written as text."""

from __future__ import annotations

import math
import time
from datetime import datetime, timedelta, timezone
from decimal import Decimal, localcontext
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import messages, sql
from airflow_dq._core.errors import InvalidRule, JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.bind import conversions, numbers, profiles, ranges
from airflow_dq._engine.bind.columns import FLOATS, TEXT, TIMES
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.bind.table import Table

# A mark keeps its kind of value, and not its column's type, which may be widened later.
_KINDS: dict[str, Any] = {"number": types.NumericType, "instant": types.TimestampType, "time": TIMES, "text": TEXT}
_NUMBER = types.DecimalType(38, 9)
_MOST_BETWEEN_ZONES = 2 * 86_400_000_000  # microseconds


class Marks:
    """`kind` is that of earlier marks. Without it, the rows tell what a text file's column holds."""

    def __init__(self, table: Table, location: ResolvedLocation, kind: str | None) -> None:
        try:
            value = Dataset(table).value(str(location.incremental))
        except InvalidRule as cause:
            raise SuiteError(f"incremental: {cause}") from None
        self.name, self.sql, self.type, self._is_converted = value.name, value.sql, value.type, bool(value.text)
        self._location, self.column = location, str(location.incremental).lower()
        if table.from_text and isinstance(value.type, TEXT) and value.name not in table.declared_text:
            # As text, 10 would come before 9.
            held = kind or _held_by(table, value.sql)
            self._is_converted = held != "text"
            if held == "number":
                self.sql, self.type = conversions.typed(value.sql, _NUMBER, table.text_format), _NUMBER
            elif held != "text":
                self.sql, self.type = ranges.instant(value), types.TimestampType()
        elif isinstance(value.type, FLOATS):
            self.sql, self.type = f"try_cast({numbers.as_double(value)} AS {_NUMBER.simpleString()})", _NUMBER
        self.kind = next((name for name, classes in _KINDS.items() if isinstance(self.type, classes)), "")
        if not self.kind or kind not in (None, self.kind):
            wanted = f"the kind of value that its last mark has ({kind})" if kind else "numbers, times or text"
            raise SuiteError(f"incremental: {self.name} is {value.type.simpleString()}, but must hold {wanted}.")
        self._lookback = self._lookback_of(location.lookback)

    def compare(self, relation: str, mark: str) -> str:
        """SQL. A database is left no say where its collation or its zone could give another answer than Spark's."""
        if self.kind == "text":
            return f"{self.sortable} {relation} CAST({sql.text(mark)} AS BINARY)"
        if self.kind == "instant" and self._location.kind == "jdbc":
            slack = -_MOST_BETWEEN_ZONES if ">" in relation else _MOST_BETWEEN_ZONES
            roughly = f"{self.sql} {relation} {self._literal(str(int(mark) + slack))}"
            return f"({roughly} AND unix_micros({self.sql}) {relation} {int(mark)}L)"
        return f"{self.sql} {relation} {self._literal(mark)}"

    def before(self, mark: str | None) -> str:
        return "FALSE" if mark is None else self.compare("<", mark)

    @property
    def sortable(self) -> str:
        return f"CAST({self.sql} AS BINARY)" if self.kind == "text" else self.sql

    def as_mark(self, value: str) -> str:
        """SQL for the text of an aggregate of `sortable`."""
        return f"CAST({f'unix_micros({value})' if self.kind == 'instant' else value} AS STRING)"

    def extremes(self, rows: DataFrame) -> tuple[int, str | None, str | None, str | None]:
        """Their number, their least and greatest mark, and the greatest that is not in the future."""
        is_past = self.compare("<=", self._now()) if self.kind in ("instant", "time") else "TRUE"
        found = [f"min({self.sortable})", f"max({self.sortable})", f"max(IF({is_past}, {self.sortable}, NULL))"]
        marks = (f"{self.as_mark(value)} AS m{number}" for number, value in enumerate(found))
        count, valued, least, greatest, past = rows.selectExpr(
            "count(*) AS n", f"count({self.sql}) AS valued", *marks
        ).collect()[0]
        if count > valued:
            raise JobError(
                f"incremental: {self.name} is NULL{' or unreadable' * self._is_converted} in "
                f"{messages.amount(count - valued, 'row')}, which have no place among the others. Give them a value, "
                "or leave them out with where."
            )
        return count, least, greatest, past

    def order(self, mark: str) -> Any:
        """A key by which Python sorts marks as Spark does."""
        return Decimal(mark) if self.kind in ("number", "instant") else mark

    def looking_back(self, mark: str) -> str:
        if not self._lookback:
            return mark
        if self.kind == "time":
            earlier = datetime.fromisoformat(mark[:19]) - timedelta(microseconds=int(self._lookback))
            return str(earlier.date() if isinstance(self.type, types.DateType) else earlier)
        with localcontext() as context:
            context.prec = 60
            return f"{Decimal(mark) - self._lookback:f}"

    def _lookback_of(self, given: str | None) -> Decimal:
        """In the unit of the marks. A duration comes in seconds, with an s."""
        if given is None:
            return Decimal(0)
        is_duration = given.endswith("s")
        if self.kind == "text" or is_duration != (self.kind != "number"):
            wanted = {"text": "Remove lookback", "number": "Write a number, such as 1000"}
            raise SuiteError(
                f"lookback does not fit {self.name}, which holds {self.kind.replace('instant', 'time')}s. "
                f"{wanted.get(self.kind, 'Write a duration, such as 2h')}."
            )
        return Decimal(int(Decimal(given[:-1]).scaleb(6))) if is_duration else Decimal(given)

    def _now(self) -> str:
        if self.kind == "instant":
            return str(int(time.time() * 1e6))
        return f"{datetime.now(timezone.utc) + timedelta(days=1):%Y-%m-%d}"  # in any zone

    def _literal(self, mark: str) -> str:
        """In the column's own type, so that the condition can be pushed down."""
        if self.kind == "instant":
            return f"timestamp_micros({int(mark)}L)"
        if isinstance(self.type, types.IntegralType):
            return f"({max(math.floor(Decimal(mark)), 1 - 2**63)}L)"
        text = f"{Decimal(mark):f}" if self.kind == "number" else mark  # never 0E-9
        return f"CAST({sql.text(text)} AS {self.type.simpleString()})"


def _held_by(table: Table, text: str) -> str:
    (profile,) = profiles.of(table.frame, [text], table.text_format)
    if profile.values in (profile.numbers, profile.times):
        return "number" if profile.values == profile.numbers else "instant"
    return "text"  # any order will do, if it is always the same
