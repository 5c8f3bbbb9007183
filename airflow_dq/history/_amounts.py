"""Judges an amount, such as a sum, a row count or a median. Amounts vary by a factor."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from airflow_dq.history import _bands
from airflow_dq.history._bands import Band
from airflow_dq.history._forecasts import Reading


class Scale(NamedTuple):
    """Logarithmic beyond its unit, and linear around 0. Without a unit it is linear throughout."""

    unit: float = 0
    is_relative: bool = False  # whether the amounts keep away from 0, so that their ratio means something

    @classmethod
    def of(cls, amounts: Sequence[float], widths: Sequence[float] = ()) -> "Scale":
        """`widths` say how far apart the values lie that each amount sums up. A few odd amounts do not matter."""
        pairs = list(zip(amounts, widths or [0] * len(amounts), strict=True))
        if max(sum(sign * amount > width / 100 for amount, width in pairs) for sign in (-1, 1)) >= 0.8 * len(pairs):
            return cls(max(min(abs(amount) for amount in amounts if amount) / 100, 1e-150), True)
        return cls(median(widths or [0]) or sorted(map(abs, amounts))[-1 - len(amounts) // 5] or 1)

    def to(self, amount: float) -> float:
        return math.asinh(min(max(amount / self.unit, -1e300), 1e300)) if self.unit else amount

    def back(self, scaled: float) -> float:
        return float(f"{math.sinh(min(max(scaled, -700), 700)) * self.unit if self.unit else scaled:.12g}")

    def band(self, past: Sequence[Reading], now: Reading, sigmas: float) -> Band:
        *series, today = (one._replace(value=self.to(one.value)) for one in [*past, now])
        found = _bands.band(series, today, sigmas)
        return found._replace(low=self.back(found.low), usual=self.back(found.usual), high=self.back(found.high))


def expected(past: Sequence[Reading], now: Reading, sigmas: float, ratio: float) -> Band:
    """The smaller of an amount and its usual one must be less than `ratio` of the larger to matter."""
    values = [reading.value for reading in past]
    found = Scale.of(values).band(past, now, sigmas)
    found = found.including(found.usual * ratio, found.usual / ratio)
    # Whole numbers may be counts, which chance alone moves by their root.
    if all(isinstance(value, int) and value >= 0 for value in [*values, now.value]):
        root = math.sqrt(max(found.usual, 0))
        return found.including(max(root - sigmas / 2, 0) ** 2, (root + sigmas / 2) ** 2)
    return found
