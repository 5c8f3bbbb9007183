"""Every comparing kind on pairs of types with their edge values, against exact arithmetic in Python.

DQ_TYPE_PAIRS sets how many pairs each engine gets.
"""

import itertools
import math
import operator
import os
import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import check_place, gate, ids

INF, NAN = math.inf, math.nan
FLOAT_MAX = float(numpy.finfo("float32").max)


def decimals(precision, scale, *texts):
    greatest = f"{'9' * (precision - scale) or '0'}.{'9' * scale}"
    return pa.array(map(Decimal, [greatest, f"-{greatest}", "0", *texts]), pa.decimal128(precision, scale))


MOMENTS = [datetime(1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999999), datetime(2026, 3, 1)]
MOMENTS += [datetime(2026, 3, 1, 0, 0, 0, 1), datetime(2026, 3, 1, 0, 5), datetime(9999, 12, 31)]
NUMBERS = {
    "tinyint": pa.array([-128, 127, 0, 1, 100, 101], pa.int8()),
    "int": pa.array([-(2**31), 2**31 - 1, 0, 1, -1, 2**24 + 1, 99], pa.int32()),
    "bigint": pa.array([-(2**63), 2**63 - 1, 2**63 - 2, 2**53, 2**53 + 1, 0, 1, 100]),
    "decimal(9,2)": decimals(9, 2, "19.99", "0.1", "0.3", "1", "1.01", "1234567.89"),
    "decimal(38,0)": decimals(38, 0, "1", "9" * 37 + "8", str(2**63), "1e23", "9007199254740993"),
    "decimal(38,10)": decimals(38, 10, "1.4", "1", "1234567.89", "0.0000000001", "19.99", "1.5"),
    "decimal(38,38)": decimals(38, 38, "0.1", "1e-38", "-1e-38", "0.5", "0.3"),
    "float": pa.array([0.1, 19.99, -0.0, 1, 2.0**24, 2.0**53, FLOAT_MAX, 1.01, INF, -INF, NAN], pa.float32()),
    "double": pa.array(
        [0.1, 0.1 + 0.2, 0.3, -0.0, 1, 19.99, 1234567.89, 2.0**53, 2.0**63, -(2.0**63), 1.7e308, 1e-300, INF, -INF, NAN]
    ),
    "string": pa.array(
        ["0.10", "1", "1.01", "-0", "1e2", "9007199254740993", "0.30000000000000004", "1e400", "-1e-400", "19.99", "x"]
    ),
}
TIMES = {
    "date": pa.array([date(1, 1, 1), date(1969, 12, 31), date(2026, 3, 1), date(9999, 12, 31)]),
    "timestamp": pa.array([moment.replace(tzinfo=UTC) for moment in MOMENTS], pa.timestamp("us", "UTC")),
    "timestamp_ntz": pa.array(MOMENTS, pa.timestamp("us")),
    "times as text": pa.array(["2026/03/01", "2026-03-01T01:00:00+01:00", "2026-03-01 00:00:00.000001", "x"]),
}
TYPES = NUMBERS | TIMES
PAIRS = [
    pair
    for family in (NUMBERS, TIMES)
    for pair in itertools.product(family, repeat=2)
    if not all(TYPES[name].type == pa.string() for name in pair)  # two texts are equal as texts
]
RELATIONS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}


def meaning(value, kind):
    """The exact number, in seconds for a time. NaN stays, and text that means none is None."""
    if kind in TIMES:
        if isinstance(value, str):
            value = None if value == "x" else datetime.fromisoformat(value.replace("/", "-"))
        if value is None:
            return None
        moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
        return Fraction(since // timedelta(microseconds=1), 10**6)
    if not isinstance(value, float):
        return None if value == "x" else Fraction(value)
    if not math.isfinite(value):
        return NAN if math.isnan(value) else value
    if value.is_integer() and -(2**63) <= value < 2**63:
        return Fraction(int(value))
    return Fraction(str(numpy.float32(value)) if kind == "float" else repr(value))


def holds(left, relation, right, tolerance):
    if left is None or right is None or NAN in (left, right):
        return False
    if tolerance is None or isinstance(left, float) or isinstance(right, float):
        return RELATIONS[relation](left, right)
    allowed = {"1%": abs(right) / 100, "5m": 300}.get(tolerance) if tolerance[-1] in "%m" else Fraction(tolerance)
    if relation in ("=", "!="):
        return (abs(left - right) <= allowed) == (relation == "=")
    return left > right - allowed if relation == ">" else RELATIONS[relation](left, right + allowed)


def statistic(function, numbers):
    if any(number is None or number is NAN or (function == "sum" and isinstance(number, float)) for number in numbers):
        return None
    return {"sum": sum, "min": min, "max": max}[function](numbers)


def drawn(engine, default):
    count = int(os.environ.get("DQ_TYPE_PAIRS", default))
    marks = [pytest.mark.stack] if engine == "apache" else []
    return [
        pytest.param(engine, *pair, marks=marks) for pair in random.Random(engine).sample(PAIRS, min(count, len(PAIRS)))
    ]


@pytest.mark.parametrize(("engine", "ours", "theirs"), drawn("sail", 4) + drawn("apache", 1))
def test_a_pair_of_types(request, tmp_path, engine, ours, theirs):
    """Row i has the i-th of all pairs of values. A rule with `per: i` thus gives a result for each pair."""
    left, right = TYPES[ours], TYPES[theirs]
    positions = list(itertools.product(range(len(left)), range(len(right))))
    a, b = (values.take([pair[side] for pair in positions]) for side, values in enumerate((left, right)))
    numbered = {"i": range(len(positions))}
    pq.write_table(pa.table({**numbered, "a": a, "b": b}), tmp_path / "ours.parquet")
    pq.write_table(pa.table({**numbered, "a": b}), tmp_path / "theirs.parquet")
    pairs = [(meaning(x, ours), meaning(y, theirs)) for x, y in zip(a.to_pylist(), b.to_pylist(), strict=True)]
    unequal = {i for i, (x, y) in enumerate(pairs) if x is None or (x is not y and x != y)}  # as a key, NaN is NaN

    expected = []
    for relation, tolerance in itertools.product(
        RELATIONS, [None, "5m"] if ours in TIMES else [None, "0.01", "1", "1%"]
    ):
        rule = {"kind": "compare", "columns": ["a", "b"], "relation": relation, "tolerance": tolerance}
        expected.append((rule, {i for i, (x, y) in enumerate(pairs) if not holds(x, relation, y, tolerance)}))
    expected.append(({"kind": "exists_in", "columns": ["i", "a"], "reference": "r"}, unequal))
    expected.append(({"kind": "same_rows", "columns": ["a"], "reference": "r", "per": ["i"]}, unequal))
    expected.append(({"kind": "reconciles", "function": "count", "reference": "r", "per": ["i", "a"]}, unequal))
    for function in ["max"] if ours in TIMES else ["max", "sum"]:
        rule = {"kind": "reconciles", "function": function, "column": "a", "reference": "r", "per": ["i"]}
        results = [(statistic(function, [x]), statistic(function, [y])) for x, y in pairs]
        expected.append((rule, {i for i, (x, y) in enumerate(results) if x is None or x != y}))

    rules = [{**rule, "name": str(n), "action": "warn"} for n, (rule, _) in enumerate(expected)]
    spark, references = request.getfixturevalue(engine), {"r": tmp_path / "theirs.parquet"}
    report = check_place(spark, tmp_path / "ours.parquet", *rules, references=references, key=["i"], max_records=1000)
    wrong = Counter()
    for result, (rule, rows) in zip(report.rules, expected, strict=True):
        found = {item.key["i"] for item in (result.groups if rule.get("per") else result.records)}
        wrong.update(f"{rule}: {a[i]} and {b[i]}" for i in found ^ rows)
    assert list(wrong) == []


def test_a_tolerance_at_the_last_digit_splits_the_rows(spark, tmp_path):
    ends = [Decimal("1e-38"), Decimal("-0." + "9" * 38), Decimal("-0." + "9" * 37 + "8")]
    a, b = (pa.array([ends[n] for n in side], pa.decimal128(38, 38)) for side in ([0, 0], [1, 2]))
    pq.write_table(pa.table({"id": [1, 2], "a": a, "b": b}), tmp_path / "in.parquet")
    rule = {"kind": "compare", "columns": ["a", "b"], "relation": "<", "tolerance": 1}
    gate(spark, tmp_path, tmp_path / "in.parquet", tmp_path / "out", "overwrite", rule, quarantine=tmp_path / "bad")
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([2], [1])


def test_text_that_rounds_to_a_ranges_bound_is_still_on_its_own_side(spark, tmp_path):
    bounds = [0, 1, -1, 9, 100, -250, 0.1, -19.99]
    tiny, texts = Decimal("1e-22"), ["1e-400", "-1e-400", "-0.0", "1e2", "+0250.00", "-2.5E2"]
    texts += [f"{Decimal(str(bound)) + step:f}" for bound in bounds for step in (-tiny, 0 * tiny, tiny)]
    (tmp_path / "a.csv").write_text("\n".join(["x", *texts]))
    breaks = {"min": operator.lt, "max": operator.gt, "greater_than": operator.le, "less_than": operator.ge}
    tried = list(itertools.product(bounds, breaks))
    rules = [{"kind": "range", "name": f"r{n}", "column": "x", side: bound} for n, (bound, side) in enumerate(tried)]
    expected = [sum(breaks[side](Fraction(text), Fraction(str(bound))) for text in texts) for bound, side in tried]
    assert [rule.violations for rule in check_place(spark, str(tmp_path / "a.csv"), *rules).rules] == expected
