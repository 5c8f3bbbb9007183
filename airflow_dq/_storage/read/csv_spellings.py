"""Notes, while a CSV source is validated, which of its columns keep to one plain spelling."""

from __future__ import annotations

import re

from airflow_dq._engine.bind import spellings
from airflow_dq._engine.bind.spellings import Spelling

_NARROWEST_FIRST = {
    one: re.compile(one.pattern, re.ASCII) for one in (spellings.INTEGER, spellings.NUMBER, spellings.DATE)
}
_BATCH = 200
_MAX_VALUES = 20_000_000  # past this, the executors find out more cheaply than the driver


class ColumnSpellings:
    def __init__(self, width: int) -> None:
        self._possible = {position: list(_NARROWEST_FIRST) for position in range(width)}
        self._waiting: list[list[str]] = []
        self._values = 0

    def note(self, record: list[str]) -> None:
        if self._possible:
            self._waiting.append(record)
            if len(self._waiting) == _BATCH:
                self._narrow()

    def forget(self, position: int) -> None:
        del self._possible[position]

    def found(self) -> dict[int, Spelling]:
        """By position. Of a column without values nothing is known."""
        self._narrow()
        return {at: left[0] for at, left in self._possible.items() if len(left) < len(_NARROWEST_FIRST)}

    def settle(self) -> dict[int, Spelling]:
        """As `found`, before records that this class does not see. They could fill an empty column with anything."""
        found = self.found()
        self._possible = {position: self._possible[position] for position in found}
        return found

    def _narrow(self) -> None:
        columns, self._waiting = list(zip(*self._waiting)), []
        if not columns:
            return
        self._values += len(columns[0]) * len(self._possible)
        for position, possible in list(self._possible.items()):
            values = set(columns[position]) - {""}
            if not _fit(values, possible[0]) or len(possible) == len(_NARROWEST_FIRST):
                possible[:] = [spelling for spelling in possible if _fit(values, spelling)]
            if not possible or self._values > _MAX_VALUES:
                del self._possible[position]


def _fit(values: set[str], spelling: Spelling) -> bool:
    return all(map(_NARROWEST_FIRST[spelling].fullmatch, values))
