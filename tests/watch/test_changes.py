"""What counts as a change. The profiles are made without Spark, so that months take seconds."""

import random
from datetime import timedelta

import pytest

from airflow_dq._core.report import Change
from airflow_dq.history._watch import charted
from airflow_dq.history._watch.changes import sigmas_for
from airflow_dq.history._watch.series import Seen, Series
from tests.watch.orders import at, changed, changed_where, changes_after, orders, profiled, without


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
        ("amount", lambda v: float(round(v)), "round_share", "whole numbers rose from"),
        ("amount", lambda v: min(v, 110.0), "at_max_share", "are 110, and none is above that"),
        ("amount", lambda v: max(v, 17.5), "at_min_share", "are 17.50, and none is below that"),
        ("placed", lambda v: v.replace(second=0), "round_share", "whole minutes rose from"),
        ("placed", lambda v: v + timedelta(hours=4), "lag", "the check, and usually"),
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


@pytest.mark.parametrize(
    ("column", "change", "measure", "words"),
    [
        ("amount", lambda v: round(v * 1.8, 2), "segment_median", "the median of amount rose from 4"),
        ("amount", lambda v: 9.99, "segment_commonest_share", "the commonest value in amount rose"),
        ("amount", lambda v: -v, "segment_negative_share", "negative values in amount rose from 0% to 100%"),
        ("email", lambda v: None, "segment_missing_share", "missing values in email rose"),
        ("placed", lambda v: v - timedelta(hours=7), "segment_lag", "the mean time in placed lies"),
    ],
)
def test_a_fault_in_one_segment_is_named(month, column, change, measure, words):
    first, *others = changes_after(month, profiled(30, changed_where(orders(30), "games", column, change)))
    assert (first.column, first.measure, first.segment) == (column, measure, {"column": "category", "value": "games"})
    assert first.message.startswith("where category = games, ")
    assert words in first.message
    assert {one.column for one in others} <= {column}


@pytest.mark.parametrize(("ids", "measure"), [(0, "repeated_share"), (600, "nearly_repeated_share")])
def test_rows_that_arrive_twice(month, ids, measure):
    today = orders(30)
    again = changed({name: values[:60] for name, values in today.items()}, "id", lambda v: v + ids)
    (found,) = changes_after(month, profiled(30, {name: today[name] + again[name] for name in today}))
    assert (found.column, found.measure, found.usual) == ("*", measure, 0)


def test_rows_that_are_alike_by_chance_are_no_change_in_a_larger_batch():
    def clicks(day, rows):
        chance = random.Random(day)
        return profiled(day, {name: [chance.randrange(50) for _ in range(rows)] for name in ("x", "y")})

    assert changes_after([clicks(day, 300) for day in range(10)], clicks(10, 1500)) == []


@pytest.mark.parametrize("factor", [0.83, 1.2])
def test_a_step_of_a_fifth(factor):
    def sales(day, factor=1):
        chance = random.Random(day)
        return profiled(day, {"amount": [round(factor * chance.lognormvariate(3, 0.8), 2) for _ in range(2500)]})

    assert [one.column for one in changes_after([sales(day) for day in range(21)], sales(21, factor))] == ["amount"]


def test_stormy_days_do_not_hide_the_next_fault(month):
    stormy = {day: profiled(day, orders(day, nulls=nulls)) for day, nulls in ((11, 0.5), (12, 0.6), (20, 0.3))}
    past = [stormy.get(day, calm) for day, calm in enumerate(month)]
    assert [one.label for one in changes_after(past, profiled(30, orders(30, nulls=0.12)))] == ["email (null_share)"]


def test_a_short_and_stormy_past_does_not_hide_a_third_of_the_values():
    past = [profiled(day, orders(day, nulls=n / 100)) for day, n in enumerate([1, 3, 7, 2, 51, 57, 1, 9, 2])]
    assert [one.label for one in changes_after(past, profiled(9, orders(9, nulls=0.33)))] == ["email (null_share)"]


def test_an_old_name_that_returns_after_an_acceptance(month):
    renamed = [changed(orders(day), "category", lambda v: v.replace("games", "play")) for day in range(30, 38)]
    past = month + [profiled(30 + n, columns)._replace(acceptance=1) for n, columns in enumerate(renamed)]
    assert "category (frequent_value)" in [one.label for one in changes_after(past, profiled(38, orders(38)))]


def test_nulls_in_one_column_stand_out_where_storms_empty_several():
    def flights(day, lost=0):
        cancelled = [5, 10, 120, 8, 60][day % 5]
        left = [None] * cancelled + list(range(cancelled, 600))
        return profiled(day, {"left": left, "landed": left[: 600 - lost] + [None] * lost})

    past = [flights(day) for day in range(30)]
    assert [one.label for one in changes_after(past, flights(30, lost=30))] == ["landed (lone_null_share)"]


def test_one_of_many_values_that_is_gone():
    def sales(day, closed=None):
        shops = [f"shop {n}" for n in range(200) for _ in range(30 if n < 10 else 20 if n < 30 else 4)]
        return profiled(day, {"shop": [shop for shop in shops if shop != closed]})

    (found,) = changes_after([sales(day) for day in range(10)], sales(10, closed="shop 25"))
    assert found.message.startswith("shop: 'shop 25' is gone")


def test_weekly_batches_of_the_same_stations():
    def week(number, factor=1, stations=range(40)):
        chance, days = random.Random(number), [at(7 * number - back) for back in range(1, 8)]
        rows = [(f"s{n}", day.month, day.day, factor * chance.gauss(1.1**n, 0.05)) for n in stations for day in days]
        return profiled(
            7 * number, dict(zip(["station", "month", "day", "level"], zip(*rows, strict=True), strict=True))
        )

    past = [week(number) for number in range(16)]
    assert alarms(past, start=11) == {}
    assert [one.label for one in changes_after(past, week(16, factor=1.2))] == ["level (mean)"]
    assert changes_after(past, week(16, stations=range(1, 40)))[0].message.startswith("station: 's0' is gone")


@pytest.mark.parametrize(("days", "marked"), [(1, 1), (4, 1), (10, 1), (10, 10)])
def test_after_an_acceptance_the_old_values_are_a_change_and_others_keep_their_baseline(month, days, marked):
    def in_cents(day):
        return profiled(day, changed(orders(day), "amount", lambda v: v * 100))

    later = [in_cents(30 + n)._replace(acceptance=1 if n >= days - marked else None) for n in range(days)]
    past, today = month + later, 30 + days
    assert changes_after(past, later[-1]) == changes_after(past, in_cents(today)) == []
    found = changes_after(past, profiled(today, orders(today, nulls=0.2)))
    assert {one.label for one in found} >= {"amount (median)", "email (null_share)"}


def test_the_turn_of_a_year_is_no_change_but_a_wrong_month_is():
    def dated(day, month=None):
        now = at(day)
        names = {
            "month": month or now.replace(day=1, hour=0),
            "quarter": f"{now.year}-Q{(now.month + 2) // 3}",
            "fiscal": f"FY{now.year % 100}/{(now.month + 5) % 12 + 1}",
            "written": f"{now.month}/{now.day}/{now.year}",
            "name": f"{now:%B}",
            "index": now.month - 1,
        }
        return profiled(day, {name: [value] * 100 for name, value in names.items()})

    days = [dated(day) for day in range(-40, -1)]
    assert alarms(days, start=33) == {}
    assert [one.label for one in changes_after(days, dated(-1, month=at(-400)))] == ["month (lag)"]


def test_a_columns_monthly_peak_is_learnt():
    def payments(day, is_payday):
        columns = {name: orders(day, 200, nulls=0.4 if is_payday else 0.02)[name] for name in ("amount", "email")}
        return profiled(day, changed(columns, "amount", lambda v: v * (10 if is_payday else 1)))

    past = [payments(day, at(day).day == 1) for day in range(86)]  # up to the last of March
    assert changes_after(past, payments(86, True)) == []
    assert {one.column for one in changes_after(past[:80], payments(80, True))} == {"amount", "email"}


def test_a_chart_shows_the_range_that_the_detector_uses(month):
    past = [Seen(one.at, one.profile.rows, one.profile.columns["email"]) for one in month]

    def today(nulls):
        columns = orders(30, nulls=0)
        return profiled(30, columns | {"email": [None] * nulls + columns["email"][nulls:]})

    now = Seen(at(30), 600, today(0).profile.columns["email"])
    edge = int(600 * charted.of(Change("email", "null_share")).expected(Series("", past, now, sigmas_for(8))).high)
    found = [[one.measure for one in changes_after(month, today(nulls))] for nulls in (edge, edge + 1)]
    assert ["null_share" in measures for measures in found] == [False, True]
