"""Finds a change in the share of a kind of value, such as NULLs or round numbers, or of rows that repeat."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from statistics import median

from airflow_dq._core.profile import LEVELS
from airflow_dq._core.report import Change
from airflow_dq.history import _shares, _wording
from airflow_dq.history._bands import READILY, Band, Learning
from airflow_dq.history._forecasts import WINDOW
from airflow_dq.history._shares import Share
from airflow_dq.history._watch.series import LEAST_SHARE, Found, Seen, Series

# For each count of a profile, what its values are called.
SHARES = {
    "null": "NULLs",
    "blank": "blank values",
    "nan": "NaN and infinite values",
    "lone_null": "NULLs that no other column has in the same rows",
    "zero": "zeros",
    "negative": "negative values",
    "number": "numbers",
    "time": "times",
    "padded": "values with a space at either end",
    "lower_case": "values in lower case",
    "upper_case": "values in upper case",
    "non_ascii": "values with characters outside ASCII",
    "commonest": "the commonest value",
    "repeated": "rows that occur more than once",
    "nearly_repeated": "rows that occur more than once, apart from ids and load times,",
}
MISSING = ("null", "blank", "nan")  # these are faults, so neither a slow rise nor a rare day is learnt
REPEATS = ("repeated", "nearly_repeated")
_OF_MISSING = Learning(often=1 / 6, tail=0, weeks=2)
_FAR = 0.15
_LEAST_ROUNDED, _LEAST_DISTINCT = 0.15, 20
_WHOLE_UNITS = {60: "whole minutes", 3600: "whole hours", 86_400: "whole days"}


def share_of(count: str, seen: Seen) -> Share:
    return seen.share(seen.column.counts[count], seen.rows if count.endswith("null") else None)


def has(count: str, seen: Seen) -> bool:
    return count in seen.column.counts and (count.endswith("null") or seen.present > 0)


def _learning(count: str) -> Learning:
    return _OF_MISSING if count in MISSING else READILY


def expected(count: str, series: Series) -> Band:
    past, now = [share_of(count, seen) for seen in series.past], share_of(count, series.now)
    band = _shares.expected(past, now, series.sigmas, LEAST_SHARE, _learning(count))
    if count in MISSING:
        # A short or stormy past makes a wide band. A share far beyond all but its few worst days counts anyway.
        ordinary = sorted(share.value for share in past)[-1 - max(2, len(past) // 6)]
        often = max(band.usual, ordinary, _shares.last_accepted(past))
        sure = _shares.edge(often, 1, lambda share: _shares.differs(share, now.rows, often, series.sigmas, _FAR))
        return band._replace(high=min(band.high, max(3 * often, sure)))
    if count in REPEATS:
        return band._replace(low=0, high=max(band.high, _by_chance(series, band.usual)))
    return band._replace(low=0) if count == "lone_null" else band


def of_shares(column: Series) -> Iterator[Found]:
    told = set()
    for count, noun in SHARES.items():
        # In a column of numbers or times, these two only say how many values its quantiles stand for.
        if count in ("number", "time") and not column.now.column.shapes:
            continue
        if {"lone_null": "null", "nearly_repeated": "repeated"}.get(count) in told:
            continue
        if not (series := column.where(partial(has, count))):
            continue
        read = partial(share_of, count)
        share, usual, verb = read(series.now), None, None
        if series.may_have_jumped(read) and not (band := expected(count, series)).holds(share.value):
            usual = band.usual
        if usual is None and count in MISSING and share.value >= LEAST_SHARE:
            usual = _shares.creep(list(map(read, series.past)), share, series.sigmas, LEAST_SHARE, _OF_MISSING)
            verb = "crept up"
        if usual is not None:
            told.add(count)
            message = f"{column.name}: the share of {noun} {_wording.of_shares(usual, share.value, verb)}"
            yield Found(abs(share.value - usual), Change(column.name, f"{count}_share", share.value, usual, message))


def _by_chance(series: Series, usual: float) -> float:
    """Where rows are alike by chance, more of them are in a larger batch."""
    if usual >= 0.5:
        return 1
    *past, now = (seen.column.counts["batch_rows"] for seen in [*series.past[-WINDOW:], series.now])
    odds = 2 * usual / (1 - usual) * now / median(past)
    return odds / (1 + odds)


def of_limit(column: Series) -> Found | None:
    """Values that are capped or floored gather at a limit, which the column usually passes."""
    if not (series := column.where(lambda seen: seen.column.numbers)):
        return None
    recent = series.past[-WINDOW:]
    for end, measure, word in ((-1, "at_max_share", "above"), (0, "at_min_share", "below")):

        def at_end(seen: Seen, end: int = end) -> Share:
            return seen.share(seen.column.values.get(f"{seen.column.numbers[end]:.15g}", 0))

        limit, share = series.now.column.numbers[end], at_end(series.now).value
        # What has gathered must be what usually lies beyond.
        tail, side = bisect_right(LEVELS, 0.6 * share) - 1, 1 if end else -1
        passed = sum(side * (seen.column.numbers[~tail if end else tail] - limit) > 0 for seen in recent)
        if not (tail and share < 1 and passed > len(recent) / 2):
            continue
        if (usual := series.jump(at_end)) is not None and share > usual:
            gathered = f"{_wording.share(share)} of the values are {_wording.number(limit)}, and none is {word} that"
            message = f"{column.name}: {gathered}. Usually some are"
            return Found(share - usual, Change(column.name, measure, share, usual, message))
    return None


def of_roundness(column: Series) -> Found | None:
    """Numbers or times that have lost their last digits, or gained some."""
    is_time = bool(column.now.column.lags)
    series = column.where(lambda seen: seen.column.steps and bool(seen.column.lags) == is_time)
    if not series:
        return None
    # Equal values are equally round, so a column with few distinct ones says little.
    distinct = max(series.now.column.distinct, round(median(seen.column.distinct for seen in series.past[-WINDOW:])))
    if distinct < _LEAST_DISTINCT:
        return None

    def multiples(step: float, seen: Seen) -> Share:
        steps = seen.column.steps
        share, rows = sum(n for own, n in steps.items() if float(own) >= step) / sum(steps.values()), seen.present
        return seen.share(share * min(rows, distinct), min(rows, distinct))

    found = []
    for step in {float(step) for group in [[series.now], *series.landmarks] for step in group[0].column.steps}:
        read = partial(multiples, step)
        if (usual := series.jump(read, _LEAST_ROUNDED)) is not None:
            found.append((abs(read(series.now).value - usual), step, read(series.now).value, usual))
    if not found:
        return None
    severity, step, share, usual = max(found)
    noun = _WHOLE_UNITS.get(int(step), "") if is_time else "whole numbers" * (step == 1)
    message = f"{column.name}: the share of {noun or f'multiples of {step:,.7g}'} {_wording.of_shares(usual, share)}"
    return Found(severity / 2, Change(column.name, "round_share", share, usual, message))
