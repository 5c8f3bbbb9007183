"""Tells the good days of a series from its bad days, and both from a lasting change."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import median

from airflow_dq.history._calendar import ALWAYS
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW, Model, Reading


class Sifted:
    """A reading is a stray if it lies further below or above its forecast than the limits allow.

    Strays become the new level when one is accepted, or when `patience` of them follow each other. The past is then
    moved to that level, so that its spread and its weekly pattern stay known.
    """

    def __init__(self, past: Sequence[Reading], model: Model, below: float, above: float, patience: int) -> None:
        self.model = model
        self.kept: dict[int, Reading] = {}  # by position, as if the last level had always been there
        self.errors: dict[int, float] = {}
        self.strays: set[int] = set()
        self.run: list[int] = []  # the strays at the end, all on one side
        self.began = 0  # where the last level did
        self.unaccepted_shift = 0.0  # to that level, if nobody has accepted it
        self._past, self._below, self._above = past, below, above
        self._rows = median(reading.rows for reading in past)
        self._slots: dict[Hashable, list[Reading]] = defaultdict(list)
        for position, reading in enumerate(past):
            if not self._keeps(position):
                self._follow_run(position, patience)
            if reading.acceptance:
                self.unaccepted_shift = 0
        if len(self.kept) < 2:  # nothing is like anything else
            self.kept, self.strays, self.began = dict(enumerate(past)), set(), 0
        elif self.began and model.memory > 1:
            self._settle()

    def readings(self) -> list[Reading]:
        return list(self.kept.values())

    def _keeps(self, position: int) -> bool:
        reading = self._past[position]
        earlier = self._slots[self.model.season.slot(reading.at)]
        usual = self.model.forecast(earlier, reading.at) if earlier else self._first_guess(self._past[position:])
        self.errors[position] = reading.value - usual
        drift = math.sqrt(1 + len(self.run)) if self.model.memory == 1 else 1
        if not -self._below <= self.errors[position] / drift / reading.noise(self._rows) <= self._above:
            self.strays.add(position)
            return False
        earlier.append(reading)
        self.kept[position], self.run = reading, []
        self.strays.discard(position)
        return True

    def _first_guess(self, rest: Sequence[Reading]) -> float:
        """A series may begin with a bad day, so the first reading of a slot is judged by the next ones."""
        first = self.model.alike(rest, rest[0].at)[: LEAST_RUNS if self.model.season is ALWAYS else 3]
        values = [one.value - self.model.slope * (one.at - rest[0].at).total_seconds() for one in first]
        if len(values) == 2:
            values.append(median(one.value for one in rest[:LEAST_RUNS]))
        return median(values)

    def _follow_run(self, position: int, patience: int) -> None:
        is_same_side = self.run and self.errors[self.run[-1]] * self.errors[position] > 0
        run = self.run = [*self.run, position] if is_same_side else [position]
        former = [self.errors[n] + self.unaccepted_shift for n in run[-2:]]
        is_repaired = self.unaccepted_shift and len(run) > 1 and all(-self._below <= e <= self._above for e in former)
        is_accepted = self._past[position].acceptance
        if self.kept and (is_accepted or is_repaired or len(run) >= patience):
            shift = median(self.errors[n] for n in run[-1 if is_accepted else -3 :])
            self._move(shift, run[0])
            self.began, self.unaccepted_shift, self.run = run[0], 0 if is_repaired else shift, []
            for stray in run:
                self._keeps(stray)

    def _move(self, shift: float, end: int) -> None:
        self._slots.clear()
        for position, reading in self.kept.items():
            self.kept[position] = reading._replace(value=reading.value + shift * (position < end))
            self._slots[self.model.season.slot(reading.at)].append(self.kept[position])

    def _settle(self) -> None:
        """One or two readings gave the new level, and the later ones know it better."""
        old = [reading for position, reading in self.kept.items() if position < self.began]
        new = [(one, self.model.alike(old, one.at)) for one in self.readings()[len(old) :][: WINDOW // 2]]
        if errors := [one.value - self.model.forecast(alike, one.at) for one, alike in new if alike]:
            self._move(median(errors), self.began)
