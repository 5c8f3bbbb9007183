"""Judges a share of rows, such as the NULLs of a column or the violations of a rule."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from airflow_dq.history import _bands
from airflow_dq.history._bands import READILY, Band, Learning
from airflow_dq.history._forecasts import LEAST_RUNS, WINDOW, Reading

_LEAST_ROWS = 3
_LEAST_ODDS, _LEAST_ODDS_IF_LARGE, _LARGE = 2, 1.5, 0.1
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


def _share_at(angle: float) -> float:
    return float(f"{math.sin(min(max(angle, 0), math.pi / 2)) ** 2:.12g}")


def band(past: Sequence[Share], now: Share, sigmas: float, learning: Learning = READILY) -> Band:
    """Where the past alone says that the share should lie."""
    noise = 1 / (2 * math.sqrt(median(earlier.rows for earlier in past)))
    found = _bands.band([earlier.reading for earlier in past], now.reading, sigmas, 0.7 * noise, learning)
    return found._replace(low=_share_at(found.low), usual=_share_at(found.usual), high=_share_at(found.high))


def expected(past: Sequence[Share], now: Share, sigmas: float, least: float, learning: Learning = READILY) -> Band:
    """The band, and whatever lies too near to matter. `least` is the smallest difference that does."""
    found = band(past, now, sigmas, learning)
    seen = sum(past[peer].rows for peer in found.peers)
    is_far = partial(differs, rows=now.rows, usual=found.usual, sigmas=sigmas, least=least, seen=seen)
    return found.including(edge(found.usual, 0, is_far), edge(found.usual, 1, is_far))


def jump(past: Sequence[Share], now: Share, sigmas: float, least: float) -> float | None:
    """The usual share, if this one is not as `expected`."""
    found = band(past, now, sigmas)
    seen = sum(past[peer].rows for peer in found.peers)
    is_far = not found.holds(now.value) and differs(now.value, now.rows, found.usual, sigmas, least, seen)
    return found.usual if is_far else None


def last_accepted(past: Sequence[Share]) -> float:
    """A wide band may have held an accepted share, and so not have moved to it."""
    return next((share.value for share in reversed(past) if share.acceptance), 0)


def edge(near: float, far: float, is_far: Callable[[float], bool]) -> float:
    """The last share on the way from one to the other that is not far."""
    if not is_far(far):
        return far
    for _ in range(40):
        middle = (near + far) / 2
        near, far = (near, middle) if is_far(middle) else (middle, far)
    return near


def differs(share: float, rows: int, usual: float, sigmas: float, least: float, seen: float = math.inf) -> bool:
    """Whether the difference matters, and is more than chance. `usual` was measured on `seen` rows."""
    low, high = sorted((share, usual))
    odds = _LEAST_ODDS_IF_LARGE if high - low >= _LARGE else _LEAST_ODDS
    if high - low < least or high * (1 - low) < odds * low * (1 - high):
        return False
    return is_beyond_chance(share, rows, usual, sigmas, seen)


def is_beyond_chance(share: float, rows: int, usual: float, sigmas: float, seen: float) -> bool:
    """By the likelihood ratio of two binomial samples. Unlike a standard error, it holds for a handful of rows."""
    seen = min(seen, 1e12)
    pooled = (share * rows + usual * seen) / (rows + seen)
    ratio = 2 * (rows * _divergence(share, pooled) + seen * _divergence(usual, pooled))
    return abs(share - usual) >= _LEAST_ROWS / rows and ratio > sigmas**2


def _divergence(share: float, expected: float) -> float:
    pairs = ((share, expected), (1 - share, 1 - expected))
    return sum(found * math.log(found / max(wanted, 1e-300)) for found, wanted in pairs if found > 0)


def creep(past: Sequence[Share], now: Share, sigmas: float, least: float, learning: Learning) -> float | None:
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
                # A jump has been reported as one, until it became the new level.
                return None if band(past, now, sigmas, learning).began > accepted else once
    return None


def _pooled(shares: Sequence[Share]) -> float:
    return sum(share.part for share in shares) / sum(share.rows for share in shares)


def _rises_steadily(series: Sequence[Share]) -> bool:
    """Whether the last week of checks lies above the weeks before it. A few bad days do not, nor does an old rise."""
    values = [share.value for share in series]
    return median(values[-LEAST_RUNS:]) > median(values[-WINDOW:-LEAST_RUNS] or values)
