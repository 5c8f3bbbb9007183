"""What counts as a change. The profiles are made without Spark, so that months take seconds."""

import random
from datetime import timedelta

import pytest

from tests.watch.orders import changed, changes_after, orders, profiled, without


@pytest.fixture(scope="module")
def month():
    return [profiled(day, orders(day)) for day in range(30)]


def alarms(days, start=0):
    return {day: found for day in range(start, len(days)) if (found := changes_after(days[:day], days[day]))}


@pytest.mark.parametrize("rows", [12, 400])
def test_weekends_trends_ids_dates_and_small_batches_are_no_change(rows):
    assert alarms([profiled(day, orders(day, rows)) for day in range(45)]) == {}


def test_500_columns_are_as_quiet_as_a_few():
    chance = random.Random(1)
    makers = [
        lambda: round(chance.gauss(10, 2), 1),
        lambda: chance.choice("abcde"),
        lambda: None if chance.random() < 0.05 else chance.randrange(8),
    ]
    days = [profiled(day, {f"c{n}": [makers[n % 3]() for _ in range(80)] for n in range(500)}) for day in range(11)]
    assert alarms(days, start=7) == {}


@pytest.mark.parametrize(
    ("column", "change", "measure", "words"),
    [
        ("amount", lambda v: v / 100, "median", "about a hundredth"),
        ("amount", lambda v: v * 100 if v > 100 else v, "p95", "the 95th percentile rose"),
        ("amount", lambda v: 0.0, "zero_share", "the share of zeros rose from 0% to 100%"),
        ("amount", lambda v: -v if v < 20 else v, "negative_share", "negative values rose from 0%"),
        ("amount", lambda v: float("nan") if v < 20 else v, "nan_share", "NaN"),
        ("amount", lambda v: 44.0, "distinct", "every value is '44'"),
        ("id", lambda v: v - v % 2, "distinct_share", "fell from 100% to 50%"),
        ("id", lambda v: v % 10_000, "median", "the median fell"),
        ("category", lambda v: v.replace("games", "play"), "frequent_value", "'games' is gone"),
        ("category", lambda v: "" if v == "toys" else v, "blank_share", "blank values rose"),
        ("category", lambda v: v.upper() if v == "toys" else v, "upper_case_share", "upper case rose"),
        ("email", lambda v: v and v.replace("@", " at "), "shape", "'a9 a a.a' is new"),
        ("email", lambda v: v and v[:-1], "length", "the length fell from 22 to 21"),
        ("email", lambda v: v and f" {v}", "padded_share", "a space at either end"),
        ("placed", lambda v: v - timedelta(1), "lag", "hours before the check, and usually"),
    ],
)
def test_a_fault_is_named_in_its_column_alone(month, column, change, measure, words):
    found = changes_after(month, profiled(30, changed(orders(30), column, change)))
    assert {one.column for one in found} == {column}
    assert words in {one.measure: one.message for one in found}[measure]


def test_the_worst_change_comes_first(month):
    today = changed(orders(30, nulls=0.15), "amount", lambda v: v / 100)
    del today["load"]
    found = [(one.column, one.measure) for one in changes_after(month, profiled(30, today))]
    assert (found[0], found[1][0], found[-1]) == (("load", "schema"), "amount", ("email", "null_share"))


def test_a_category_that_is_gone(month):
    first = changes_after(month, profiled(30, without(orders(30), "games")))[0]
    assert (first.column, first.value, first.usual) == ("category", 0, pytest.approx(0.2, abs=0.03))


@pytest.mark.parametrize("days", [10, 30, 60])
def test_nulls_that_creep_from_2_to_8_percent_are_found_before_6(month, days):
    past = list(month)
    for day in range(1, 2 * days // 3):
        past.append(profiled(29 + day, orders(29 + day, nulls=0.02 + 0.06 * day / days)))
        if found := changes_after(past[:-1], past[-1]):
            break
    assert [(one.column, one.measure) for one in found] == [("email", "null_share")]


def test_a_weekends_mix_on_a_weekday_is_a_change(month):
    saturday = orders(33, rows=1200)["category"]
    assert {one.column for one in changes_after(month, profiled(30, orders(30) | {"category": saturday}))} == {
        "category"
    }


def test_a_lasting_change_is_reported_for_a_week_and_then_is_normal(month):
    later = [profiled(day, changed(orders(day), "amount", lambda v: v * 100)) for day in range(30, 42)]
    assert list(alarms(month + later, start=30)) == list(range(30, 37))


def test_an_optional_column_is_news_only_once(month):
    later = [profiled(day, orders(day) | ({"coupon": orders(day)["id"]} if day % 2 else {})) for day in range(30, 36)]
    told = {day: found[0].message for day, found in alarms(month + later, start=30).items()}
    assert told == {31: "coupon: the column is new, of type number", 32: "coupon: the column is gone"}
