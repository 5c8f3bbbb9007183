"""Detectors for a share of rows, such as the NULLs of a column or the violations of a rule."""

import math
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from airflow_dq.history import _bands
from airflow_dq.history._bands import LEAST_RUNS, WINDOW, Reading

_LEAST_ROWS = 3
_LEAST_ODDS = 2
_CREEP_SPANS = (3, 7, 14)


class Share(NamedTuple):
    at: datetime
    part: float
    rows: int
    acceptance: int | None = None

    @property
    def value(self) -> float:
        return self.part / self.rows

    @property
    def reading(self) -> Reading:
        return Reading(self.at, angle(self.value), self.rows, self.acceptance)


def angle(share: float) -> float:
    """On this scale, chance alone moves a share of n rows by 1 / (2 √n), however small the share is."""
    return math.asin(math.sqrt(share))


def share_at(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2


def rebased(past: list[Share]) -> list[Share]:
    """The series as if each accepted change had always been there."""
    if not any(share.acceptance for share in past):
        return past
    moved, _ = _bands.rebased([share.reading for share in past], None)
    return [share._replace(part=share.rows * share_at(one.value)) for share, one in zip(past, moved, strict=True)]


def jump(past: Sequence[Share], now: Share, sigmas: float, least: float) -> float | None:
    """The usual share, if this one has left it. `least` is the smallest difference that matters."""
    shares = [earlier.value for earlier in past]
    if not any(differs(now.value, now.rows, extreme, sigmas, least) for extreme in _likely(past, shares, now.at)):
        return None
    band = _bands.departure([earlier.reading for earlier in past], now.reading, sigmas)
    if band is None:
        return None
    usual, seen = share_at(band.usual), sum(past[peer].rows for peer in band.peers)
    return usual if differs(now.value, now.rows, usual, sigmas, least, seen) else None


def _likely(past: Sequence[Share], shares: list[float], at: datetime) -> set[float]:
    """Rough forecasts. Most shares are near them all, and need no band."""
    weekday, hour = at.weekday(), at.hour
    same_day = [share for share, earlier in zip(shares, past, strict=True) if earlier.at.weekday() == weekday]
    same_hour = [share for share, earlier in zip(shares, past, strict=True) if earlier.at.hour == hour]
    return {median(some) for some in (shares[-WINDOW:], same_day[-4:], same_hour[-4:], shares[-1:]) if some}


def differs(share: float, rows: int, usual: float, sigmas: float, least: float, seen: float = math.inf) -> bool:
    """Whether the difference matters, and is more than chance. `usual` was measured on `seen` rows."""
    low, high = sorted((share, usual))
    if high - low < max(least, _LEAST_ROWS / rows) or high * (1 - low) < _LEAST_ODDS * low * (1 - high):
        return False
    # The likelihood ratio of two binomial samples. Unlike a standard error, it holds for a handful of rows.
    seen = min(seen, 1e12)
    pooled = (share * rows + usual * seen) / (rows + seen)
    return 2 * (rows * _divergence(share, pooled) + seen * _divergence(usual, pooled)) > sigmas**2


def _divergence(share: float, expected: float) -> float:
    pairs = ((share, expected), (1 - share, 1 - expected))
    return sum(found * math.log(found / max(wanted, 1e-300)) for found, wanted in pairs if found > 0)


def creep(past: Sequence[Share], now: Share, sigmas: float, least: float) -> float | None:
    """The share as it once was, if it has risen in steps too small to be a jump."""
    accepted = max((n for n, earlier in enumerate(past) if earlier.acceptance), default=0)
    series = [*past[accepted:], now]
    for span in _CREEP_SPANS:
        early, recent = series[: min(WINDOW, len(series) // 2, len(series) - span)], series[-span:]
        if len(series) < span + LEAST_RUNS or len(early) < LEAST_RUNS:
            break
        once, level = _pooled(early), min(median(share.value for share in recent), _pooled(recent), now.value)
        rows, seen = (sum(share.rows for share in some) for some in (recent, early))
        if level > once and differs(level, rows, once, sigmas, least, seen):
            # Steps from check to check show the noise, and hardly any of the creep.
            noise = median(abs(angle(b.value) - angle(a.value)) for a, b in pairwise(series)) / 0.954
            is_sure = angle(level) - angle(once) > sigmas * noise * math.sqrt(1 / span + 1 / len(early))
            if is_sure and level > sorted(share.value for share in early)[-2] and _rises_steadily(series):
                return once
    return None


def _pooled(shares: Sequence[Share]) -> float:
    return sum(share.part for share in shares) / sum(share.rows for share in shares)


def _rises_steadily(series: Sequence[Share]) -> bool:
    """Whether the last week of checks lies above the weeks before it. A few bad days do not, nor does an old rise."""
    values = [share.value for share in series]
    return median(values[-LEAST_RUNS:]) > median(values[-WINDOW:-LEAST_RUNS] or values)
