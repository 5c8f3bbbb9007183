import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_dq.history import _expected, _incidents
from airflow_dq.history._bands import sigmas_for
from airflow_dq.history._forecasts import Reading
from airflow_dq.history._shares import Share

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
SIGMAS = sigmas_for(1)


def rate(evaluated, violations, past):
    """The runs are a day apart, and each has its rows and its violations."""
    runs = enumerate([*past, (evaluated, violations)])
    *shares, now = (Share(MONDAY + timedelta(day), bad, rows) for day, (rows, bad) in runs)
    return _incidents.rate(shares[-100:], now, SIGMAS)


def volume(at, rows, past):
    return _incidents.volume([Reading(time, count, 1) for time, count in past], Reading(at, rows, 1), SIGMAS)


def test_a_year_of_cancelled_flights():
    days = list(csv.DictReader(Path(__file__).with_name("flights_by_day.csv").read_text().splitlines()[1:]))
    runs = [(int(day["flights"]), int(day["cancelled"])) for day in days]
    judged = [
        (cancelled / flights, rate(flights, cancelled, runs[:n]).incident)
        for n, (flights, cancelled) in enumerate(runs)
    ]
    assert {incident for share, incident in judged[14:] if share > 0.15} == {True}
    assert {incident for share, incident in judged[14:] if share < 0.02} == {False}


@pytest.mark.parametrize(
    ("past", "now", "incident"),
    [
        ([(10_000, 10)] * 20, (10_000, 3000), True),
        ([(10_000, 10)] * 20, (10_000, 200), True),
        ([(10**8, 10**5)] * 20, (10**8, 130_000), False),  # sure, but small
        ([(10_000, 3000)] * 20, (10_000, 0), False),
        ([(10_000, 6000)] * 20, (10_000, 9000), True),
        ([(1000, 0)] * 20, (1000, 1), False),
        ([(1000, 0)] * 20, (1000, 50), True),
        ([(20, 0)] * 20, (20, 1), False),
        ([(20, 0)] * 20, (20, 10), True),
        ([(10_000, 0)] * 20, (20, 1), False),
        ([(20, 0)] * 20, (10_000, 200), False),  # batches of twenty could not have shown 2%
        ([(10_000, 10)] * 6, (10_000, 9000), False),
        ([(10_000, 10), (10_000, 10), (10_000, 5000)] * 9, (10_000, 1000), True),
        ([(10_000, 10)] * 20, (0, 0), False),
    ],
)
def test_rates(past, now, incident):
    assert rate(*now, past).incident == incident


def test_a_lasting_shift_becomes_normal():
    incidents = [rate(1000, 300, [(1000, 1)] * 40 + [(1000, 300)] * days).incident for days in range(30)]
    assert incidents == [True] * 14 + [False] * 16


@pytest.mark.parametrize("rows", [30, 1000, 10**5])
def test_chance_alone_is_no_incident(rows):
    rng = random.Random(rows)
    runs = [(rows, max(0, round(rng.gauss(rows * 0.02, (rows * 0.02) ** 0.5)))) for _ in range(400)]
    assert [n for n, run in enumerate(runs) if rate(*run, runs[:n]).incident] == []


def test_row_counts_follow_the_week():
    rng = random.Random(1)
    days = [MONDAY + timedelta(n) for n in range(70)]
    past = [(day, round(rng.gauss(1, 0.05) * (1000 if day.weekday() > 4 else 10_000))) for day in days]
    assert [day for n, (day, rows) in enumerate(past) if volume(day, rows, past[:n]).incident] == []
    monday, saturday = MONDAY + timedelta(70), MONDAY + timedelta(75)
    assert volume(monday, 1000, past).message.startswith("A row count of 1,000 is far below the usual")
    assert volume(saturday, 10_000, past).incident
    assert volume(monday, 0, past[:10]).incident


def test_row_counts_follow_the_hour():
    hours = [MONDAY + timedelta(hours=n) for n in range(24 * 28)]
    past = [(hour, 100 if hour.hour < 6 else 5000) for hour in hours]
    night = MONDAY + timedelta(28, hours=3)
    assert (volume(night, 100, past).incident, volume(night, 5000, past).incident) == (False, True)


def noisy(days, level=10_000):
    rng = random.Random(days)
    return [round(rng.gauss(level, level / 30)) for _ in range(days)]


def readings(values, accepted=()):
    return [Reading(MONDAY + timedelta(n), value, 1000, 1 if n in accepted else None) for n, value in enumerate(values)]


def incidents(detector, series, start=7):
    return [n for n in range(start, len(series)) if detector(series[:n][-100:], series[n], SIGMAS).incident]


@pytest.mark.parametrize("bad", [[0, 1], [3, 12], [8, 9, 10], [2, 11, 15, 19], [20, 21]])
@pytest.mark.parametrize("factor", [0, 0.1, 50])
def test_a_few_bad_days_widen_no_range(bad, factor):
    calm = noisy(23)
    stormy = [value * factor if day in bad else value for day, value in enumerate(calm)]
    ranges = [_incidents.expected_value(past, now, SIGMAS) for *past, now in map(readings, (calm, stormy))]
    assert ranges[1][:3] == pytest.approx(ranges[0][:3], rel=0.05)
    *past, now = readings(stormy)
    assert _incidents.volume(past, now._replace(value=10_000 * factor), SIGMAS).incident


@pytest.mark.parametrize(
    "is_peak",
    [
        lambda day: day.day == 1,
        lambda day: day.day == 15,
        lambda day: (day + timedelta(1)).day == 1,
        lambda day: (day.day == 1 and day.weekday() < 5) or (day.day <= 3 and day.weekday() == 0),
    ],
    ids=["the first", "the 15th", "the last", "the first working day"],
)
def test_a_monthly_peak_is_learnt_and_then_expected(is_peak):
    plain = readings(noisy(215))
    series = [one._replace(value=one.value * (4 if is_peak(one.at) else 1)) for one in plain]
    assert incidents(_incidents.volume, series, start=75) == []
    last = max(n for n, one in enumerate(series[:195]) if is_peak(one.at))
    assert _incidents.volume(series[last - 100 : last], plain[last], SIGMAS).incident
    assert _incidents.volume(series[last - 110 : last - 10], plain[last - 10]._replace(value=40_000), SIGMAS).incident
    rates = [Share(one.at, one.value // 200, 1000) for one in series]
    assert not _incidents.rate(rates[last - 100 : last], rates[last], SIGMAS).incident


@pytest.mark.parametrize("detector", [_incidents.volume, _incidents.observed])
@pytest.mark.parametrize("days", [1, 3, 7, 10])
@pytest.mark.parametrize("marks_all", [True, False])
def test_an_accepted_change_is_normal_and_a_return_is_not(detector, days, marks_all):
    values = [value * (5 if day >= 20 else 1) for day, value in enumerate(noisy(24 + days))]
    series = readings(values, accepted=range(20 if marks_all else 19 + days, 20 + days))
    assert incidents(detector, series, start=20 + days) == []
    assert detector(series[: 20 + days], series[20 + days]._replace(value=10_000), SIGMAS).incident


def test_an_accepted_rate_is_normal_after_a_stormy_past_too():
    *past, now = (
        Share(MONDAY + timedelta(n), bad, 1000) for n, bad in enumerate([1, 90, 5, 60, 30, 2, 80, 20, 300, 300])
    )
    accepted = [*past[:-1], past[-1]._replace(acceptance=1)]
    assert [_incidents.rate(one, now, SIGMAS).incident for one in (past, accepted)] == [True, False]


def test_the_repair_of_a_fault_that_became_normal_is_no_incident():
    values = [value * (5 if 20 <= day < 30 or day == 34 else 1) for day, value in enumerate(noisy(36))]
    assert incidents(_incidents.volume, readings(values)) == [*range(20, 27), 34]


@pytest.mark.parametrize("bad", [[0] * 10, [1, 3] * 5, [10, 200, 30, 400] * 3])
def test_a_rules_expected_range_ends_where_incidents_begin(bad):
    samples = [_expected.Sample(one, True) for one in readings([count / 1000 for count in [*bad, 0]])]
    ((_, highest),) = _expected.of_rates(samples, len(bad))
    past, edge = [(1000, count) for count in bad], round(1000 * highest)
    assert [rate(1000, count, past).incident for count in (edge - 1, edge + 1)] == [False, True]
