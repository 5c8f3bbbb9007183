"""The measures of a column that have a chart: how each is read from a check, and where its detector expects it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from airflow_dq._core.profile import LEVELS
from airflow_dq._core.report import Change
from airflow_dq.history import _shares, _wording
from airflow_dq.history._bands import Band
from airflow_dq.history._watch import columns, counts, means, quantiles, segments
from airflow_dq.history._watch.quantiles import LAGS, LENGTHS, NUMBERS, Kind
from airflow_dq.history._watch.series import LEAST_SHARE, Seen, Series

ALWAYS = ("median", "lag", "null_share", "distinct_share", "length", "repeated_share")  # the others if they changed


class Measure(NamedTuple):
    title: str
    applies: Callable[[Seen], object]
    read: Callable[[Seen], float]
    expected: Callable[[Series], Band] | None  # None if it is judged together with other numbers
    is_share: bool = False
    is_row_value: bool = False
    unit: float = 1


def of(change: Change) -> Measure | None:
    if not change.segment:
        return _MEASURES.get(change.measure)
    segment = segments.Segment(change.segment["column"], change.segment["value"])
    name, where = change.measure.removeprefix("segment_"), f"where {segment.by} = {segment.value}"
    if (count := name.removesuffix("_share")) in segments.SHARES:
        title, expected = f"Share of {segments.SHARES[count]} {where}", partial(segments.expected_share, count, segment)
        return Measure(title, segment.is_in, lambda seen: segment.share(count, seen).value, expected, True, True)
    whole = _MEASURES[name]
    return whole._replace(
        title=f"{whole.title} {where}",
        applies=segment.has_centre,
        read=lambda seen: segment.of(seen).median or 0,
        expected=None,
    )


def _share(count: str) -> Measure:
    title, expected = f"Share of {counts.SHARES[count].rstrip(',')}", partial(counts.expected, count)
    return Measure(title, partial(counts.has, count), lambda seen: counts.share_of(count, seen).value, expected, True)


def _quantile(title: str, kind: Kind, level: float = 0.5) -> Measure:
    position, expected = LEVELS.index(level), partial(quantiles.expected, level, kind)
    return Measure(title, kind.of, lambda seen: kind.of(seen)[position], expected, is_row_value=kind is not LENGTHS)


def _expected_lag(series: Series) -> Band:
    checked, kind = quantiles.for_lags(series)
    return quantiles.expected(0.5, kind, checked)


def _expected_distinct(series: Series) -> Band:
    *past, now = map(columns.distinct_share, [*series.past, series.now])
    return _shares.expected(past, now, series.sigmas, LEAST_SHARE)


def _is_plain_text(seen: Seen) -> bool:
    """Of text that holds numbers or times, those say more than its length."""
    return bool(seen.column.lengths) and not (seen.column.numbers or seen.column.lags)


_MEASURES = {
    "median": _quantile("Median", NUMBERS),
    **{f"p{n}": _quantile(_wording.quantile(n / 100), NUMBERS, n / 100) for n in (1, 5, 25, 75, 95, 99)},
    "mean": Measure(
        "Mean", lambda seen: seen.column.mean, lambda seen: seen.column.mean[0], means.expected, False, True
    ),
    "lag": _quantile("Hours from the median time to the check", LAGS)._replace(expected=_expected_lag, unit=3600),
    "length": _quantile("Median length", LENGTHS)._replace(applies=_is_plain_text),
    "distinct_share": Measure(
        "Share of distinct values",
        lambda seen: seen.column.distinct,
        lambda seen: columns.distinct_share(seen).value,
        _expected_distinct,
        is_share=True,
    ),
    **{f"{count}_share": _share(count) for count in counts.SHARES},
}
