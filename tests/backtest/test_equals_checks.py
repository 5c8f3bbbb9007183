"""A backtest says of each day what a check of that day's rows says, after checks of the days before."""

import csv
import json
import os
import random
from datetime import date, datetime, timedelta

import pyarrow
import pytest
from pyarrow import parquet

from tests.engine import random_suites
from tests.helpers import BUILT_IN

FIRST = date(2026, 3, 2)
COUNTS = ("name", "outcome", "evaluated", "violations", "observed", "incident")


def save(rows, path, schema=None):
    if path.suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(rows, schema), path)
        return
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def gist(found):
    rules = [[rule[key] for key in COUNTS] for rule in found["rules"]]
    rules += [[one[key] for key in ("outcome", "rows_changed", "failed_casts")] for one in found.get("repairs", [])]
    return found["verdict"], found["rows"], found["rows_dropped"], rules


def assert_equal_to_checks(cli, folder, days, suite, format="parquet", schema=None, variables=False):
    """`days` has each day's rows. It returns the backtest's periods, and its notes."""
    (folder / "suite.json").write_text(json.dumps({"name": "test", **suite}, default=str))
    save([row for rows in days.values() for row in rows], folder / f"all.{format}", schema)
    done = cli(f"backtest suite.json --source all.{format} --by day --delay 24 --json")
    expected = {}
    for day, rows in days.items():
        save(rows, folder / f"{day}.{format}", schema)
        more = [f"--var=ds={day}"] * variables
        one = cli(f"check suite.json --source {day}.{format} --at {day + timedelta(1)} --history h.db --json", *more)
        expected[str(day)] = gist(json.loads(one.stdout)) if one.stdout else ("error", len(rows), 0, [])
    if all(verdict == "error" for verdict, *_ in expected.values()):
        assert (done.returncode, done.stdout, format) == (2, "", "csv"), done.stderr
        return [], done.stderr
    assert done.stdout, done.stderr
    periods = json.loads(done.stdout)["periods"]
    assert {period["period"]: gist(period) for period in periods} == expected
    verdicts = {period["verdict"] for period in periods}
    assert done.returncode == (1 if "halt" in verdicts else 2 if "error" in verdicts else 0)
    return periods, done.stderr


def orders(days, size=24):
    rng, found = random.Random(7), {}
    for day in (FIRST + timedelta(n) for n in range(days)):
        start, odd = datetime.combine(day, datetime.min.time()), rng.choice([0.02, 0.1, 0.3])
        found[day] = [
            {
                "day": day,
                "id": rng.randrange(size * 4),
                "code": rng.randrange(size * 3),
                "shop": rng.choice(["a", "a", "b", None]),
                "qty": rng.choice([None, 0, -1]) if rng.random() < odd else rng.randint(1, 9),
                "email": rng.choice(["", "x@", " "]) if rng.random() < odd else "a@b.co",
                "placed": start + timedelta(hours=rng.randrange(30 if rng.random() < odd else 16)),
            }
            for _ in range(size + rng.randrange(4))
        ]
    return found


def named(*rules):
    return [{"name": f"r{n}_{rule['kind']}", "action": "warn", **rule} for n, rule in enumerate(rules)]


TOGETHER = named(
    {"kind": "not_null", "column": "qty", "action": "drop", "coverage": 0.9},
    {"kind": "any_not_null", "columns": ["qty", "shop"]},
    {"kind": "not_blank", "column": "email", "per": ["shop"], "coverage": 0.8, "action": "drop"},
    {"kind": "range", "column": "qty", "min": 1, "action": "drop", "halt_above": 0.2},
    {"kind": "in_set", "column": "shop", "values": ["a"], "filter": "qty > 5"},
    {"kind": "not_in_set", "column": "email", "values": ["x@"]},
    {"kind": "length", "column": "email", "min": 3},
    {"kind": "matches", "column": "email", "pattern": ".+@.+"},
    {"kind": "not_contains", "column": "email", "pattern": "x"},
    {"kind": "has_format", "column": "email", "format": "email"},
    {"kind": "parses_as", "column": "shop", "type": "int"},
    {"kind": "not_in_future", "column": "placed", "action": "drop"},
    {"kind": "compare", "columns": ["qty", "id"], "relation": "<="},
    {"kind": "expression", "sql": "placed < current_timestamp() - INTERVAL 10 HOURS"},
    {"kind": "expression", "sql": "CAST(placed AS DATE) = {{ ds }}", "filter": "day >= '{{ ds }}'"},
    {"kind": "unique", "column": "id", "action": "drop"},
    {"kind": "unique", "column": "code", "action": "drop", "per": ["shop"], "max_violations": 1},
    {"kind": "exists_in", "column": "qty", "reference": "known", "action": "drop", "coverage": 0.75},
    {"kind": "not_exists_in", "column": "id", "reference": "known", "reference_columns": ["qty"]},
    {"kind": "freshness", "column": "placed", "max_age": "5h"},
    {"kind": "row_count", "min": 26},
    {"kind": "row_count", "min": 6, "per": ["shop"], "filter": "qty > 2"},
    {"kind": "schema", "columns": {"qty": "integer", "email": "string"}},
    {"kind": "aggregate", "function": "mean", "column": "qty", "min": 4.5},
    {"kind": "aggregate", "function": "sum", "column": "qty", "min": 1, "filter": "qty > 99"},
    {"kind": "aggregate", "function": "distinct_count", "column": "id", "min": 7, "per": ["shop"]},
    {"kind": "aggregate", "function": "quantile", "quantile": 0.5, "column": "qty", "max": 4},
    {"kind": "has_values", "column": "qty", "values": [0, 9]},
    {"kind": "no_gaps", "column": "placed", "every": "2h"},
)
DAY_BY_DAY = named(
    {"kind": "reconciles", "function": "sum", "column": "qty", "reference": "known"},
    {"kind": "same_rows", "columns": ["qty"], "reference": "known"},
    {"kind": "query", "sql": "SELECT id FROM {{ self }} GROUP BY id HAVING count(*) > 1"},
    {"kind": "expression", "sql": "qty <= (SELECT 1.5 * avg(qty) FROM {{ self }})", "action": "drop"},
    {"kind": "range", "column": "place", "max": 20},
    {"kind": "range", "column": "qty", "min": 1, "action": "drop"},
    {"kind": "not_null", "column": "shop"},
)


@pytest.fixture
def known(tmp_path):
    save([{"qty": n} for n in range(1, 9)], tmp_path / "known.parquet")
    return {"references": {"known": {"path": "known.parquet"}}}


def test_every_kind_is_among_the_rules():
    assert {rule["kind"] for rule in TOGETHER + DAY_BY_DAY} == set(BUILT_IN)


@pytest.mark.parametrize(
    ("spark", "format"),
    [
        ("sail", "parquet"),
        ("sail", "csv"),
        ("apache", "parquet"),
        pytest.param("apache", "csv", marks=pytest.mark.stack),
    ],
    indirect=["spark"],
)
def test_rules_that_are_counted_for_all_days_at_once(cli, spark, tmp_path, known, format):
    suite = {"rules": TOGETHER, "max_records": 0, **known}
    periods, notes = assert_equal_to_checks(cli, tmp_path, orders(3), suite, format, variables=True)
    assert "day by day" not in notes
    assert all(0 < period["rows_dropped"] < period["rows"] for period in periods)


@pytest.mark.parametrize("spark", ["sail", pytest.param("apache", marks=pytest.mark.stack)], indirect=True)
def test_rules_that_see_a_batch_as_a_whole(cli, spark, tmp_path, known):
    suite = {"rules": DAY_BY_DAY, "computed": {"place": "rank() OVER (ORDER BY id)"}, **known}
    _, notes = assert_equal_to_checks(cli, tmp_path, orders(3), suite)
    assert "r5_range" in notes and "r6_not_null" not in notes  # r5 drops, as r3 does


@pytest.mark.parametrize("spark", ["sail"], indirect=True)
def test_incidents_and_changes_and_the_halts_that_stay_out_of_baselines(cli, spark, tmp_path):
    days = {
        FIRST + timedelta(n): [
            {
                "day": FIRST + timedelta(n),
                "qty": None if row < (60 if n in (9, 10) else 2) else 1 + row % 7,
                "price": (10.5 + row % 13) * (100 if n == 12 else 1),
            }
            for row in range(30 if n == 13 else 150)
        ]
        for n in range(15)
    }
    rules = [{"kind": "not_null", "column": "qty", "coverage": 0.5, "action": "warn", "on_incident": "halt"}]
    periods, _ = assert_equal_to_checks(cli, tmp_path, days, {"rules": rules, "watch": {"columns": ["price"]}})
    verdicts = {n: period["verdict"] for n, period in enumerate(periods) if period["verdict"] != "pass"}
    assert verdicts == {9: "halt", 10: "halt", 12: "warn", 13: "warn"}
    assert "price (median) changed" in periods[12]["incidents"]
    assert "A row count of 30 is far below the usual 150" in periods[13]["incidents"]


@pytest.mark.parametrize("spark", ["sail", pytest.param("apache", marks=pytest.mark.stack)], indirect=True)
@pytest.mark.parametrize(
    ("rule", "bad", "cause"),
    [
        ({"kind": "range", "column": "v", "min": 0, "action": "drop"}, "1,5", "in another format"),
        (
            {"kind": "expression", "name": "e", "sql": "CAST(concat(v, '') AS DOUBLE) > 0", "action": "warn"},
            "x",
            "failed on some row",
        ),
    ],
)
def test_a_day_that_reaches_no_verdict_leaves_the_others_theirs(cli, spark, tmp_path, rule, bad, cause):
    days = {FIRST + timedelta(n): [{"day": FIRST + timedelta(n), "v": bad if n == 1 else "1.5"}] * 4 for n in range(3)}
    periods, _ = assert_equal_to_checks(cli, tmp_path, days, {"rules": [rule]}, "csv")
    assert [period["verdict"] for period in periods] == ["pass", "error", "pass"]
    assert cause in periods[1]["escalation"]


@pytest.mark.parametrize("spark", ["sail"], indirect=True)
@pytest.mark.parametrize("seed", range(int(os.environ.get("DQ_CASES", "8"))))
def test_random_suites(cli, spark, tmp_path, seed):
    rng, names = random.Random(seed), {role: f"c_{role}" for role in random_suites.TYPES}
    format, days = rng.choice(["parquet", "csv"]), {}
    for day in (FIRST, FIRST + timedelta(1), FIRST + timedelta(9)):
        rows = random_suites.rows(rng, format == "csv")
        days[day] = [{"day": day, **{names[role]: value for role, value in row.items()}} for row in rows]
    schema = pyarrow.schema({"day": "date32", **{names[role]: kind for role, kind in random_suites.TYPES.items()}})
    rules = random_suites.named(random_suites.rules(rng) + random_suites.rules(rng), names)
    for number, rule in enumerate(rules):
        rule |= {"name": f"r{number}"} | ({"per": ["c_p"]} if rng.random() < 0.3 else {})
    save([{"c_b": 1}, {"c_b": 2}], tmp_path / "known.parquet")
    suite = {"rules": rules, "references": {"known": {"path": "known.parquet"}}, "max_dropped": 0.6}
    assert_equal_to_checks(cli, tmp_path, days, suite, format, schema)


@pytest.mark.parametrize("spark", ["sail", pytest.param("apache", marks=pytest.mark.stack)], indirect=True)
@pytest.mark.parametrize("placed", ["placed", "least(placed, current_timestamp())"])
def test_repairs(cli, spark, tmp_path, placed):
    repairs = {"qty": "qty + 1", "email": "try_cast(nullif(email, '') AS INT)", "placed": placed}
    rules = named(
        {"kind": "range", "column": "qty", "min": 2, "action": "drop"},
        {"kind": "not_in_future", "column": "placed"},
        {"kind": "aggregate", "function": "sum", "column": "qty", "min": 0},
    )
    periods, _ = assert_equal_to_checks(cli, tmp_path, orders(3), {"rules": rules, "repairs": repairs})
    assert all(period["repairs"][1]["failed_casts"] for period in periods)
    assert any(period["repairs"][2]["rows_changed"] for period in periods) == (placed != "placed")
