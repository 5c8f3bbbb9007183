"""Random tables and suites, written with any names for their columns."""

import csv
import json
import math
from datetime import date
from decimal import Decimal

import pyarrow
from pyarrow import parquet

# k is a row's number. p and q may be partition columns.
TYPES = {"k": "int64", "a": "int32", "b": "int64", "m": pyarrow.decimal128(9, 2), "x": "float64", "s": "string"}
TYPES |= {"d": "date32", "p": "int32", "q": "date32"}
DAYS = [date(2026, 3, 1), date(2026, 3, 2), date(2024, 2, 29)]
VALUES = {
    "a": [1, 0, 2, 3, -1],
    "b": [2, 0, 1, 65, -63, 10**12],
    "m": [Decimal(text) for text in ("1.00", "0", "0.5", "2.5", "2.51", "-0.01")],
    "x": [0.5, 0.0, 1.0, 2.5, -1.0, math.nan],
    "s": ["ab", "x", "abab", "Land's End", "ééé", "a\nb", "1"],
    "d": DAYS,
}
# Other ways in which a text file may spell a value, and some that cannot be read.
SPELLINGS = {
    "a": [" 2", "2.0", "+1", "n/a"],
    "b": ["1e2", "007"],
    "m": [".5", "1,5"],
    "d": ["2026/03/01", "01.03.2026"],
}
COMPARISONS = [
    *("{k} > 0", "{k} < 7", "{k} % 2 = 0", "{a} > 0", "{a} <= {b}", "{b} > {a}", "1 < {b}", "{a} + {b} > 2"),
    *("{m} * {a} >= 1", "{a} BETWEEN 0 AND {b}", "{a} NOT IN (0, 2)", "{a} IS NOT NULL", "{m} < 2.51", "{x} < 2"),
    *("coalesce({a}, 0) < {b}", "CASE WHEN {a} > 1 AND {b} > 0 THEN {m} ELSE {b} END > 1", "{a} - 1 < {m}"),
    *("CASE {a} WHEN 1 THEN TRUE ELSE {b} > 1 OR {k} = 3 END", "length({s}) <= 3", "{s} RLIKE '^(a|b)*$'"),
    *("{s} <> 'Land''s End'", "{s} LIKE 'a%'", "{d} = '2026-03-01'", "{d} >= DATE '2026-03-01'", "year({d}) = 2026"),
    *("{d} <= {q}", "{p} >= {a}"),
]
OF_PARTITIONS = ["{p} = 1", "{p} > 0", "{p} IN (0, 10)", "{p} IS NULL", "{q} = '2026-03-01'", "{q} < DATE '2026-03-02'"]
OF_PARTITIONS += ["{p} BETWEEN 1 AND 9", "month({q}) = 3"]


def rows(rng, is_text):
    """Most values are ordinary, so that some row groups are clean and some columns are spelled plainly."""
    odd, misspelt = rng.choice([0.05, 0.3, 1]), [name for name in SPELLINGS if is_text and rng.random() < 0.2]

    def value(name):
        if name in misspelt and rng.random() < 0.15:
            return rng.choice(SPELLINGS[name])
        return rng.choice([*VALUES[name], None]) if rng.random() < odd else VALUES[name][0]

    places = [{"p": rng.choice([0, 1, 1, 2, 10, None]), "q": rng.choice(DAYS)} for _ in range(2)] + [
        {"p": 1, "q": DAYS[0]}
    ]
    return [
        {"k": n, **{name: value(name) for name in VALUES}, **places[n % 3]} for n in range(rng.choice([4, 24, 120]))
    ]


def condition(rng, comparisons=COMPARISONS):
    count, joiners = rng.choice([1, 1, 1, 1, 2, 2, 3, 5]), rng.choice([["AND"], ["AND", "AND", "OR"], ["OR"]])
    parts = [rng.choice(["{}", "{}", "{}", "NOT {}", "({})"]).format(rng.choice(comparisons)) for _ in range(count)]
    return parts[0] + "".join(f" {rng.choice(joiners)} {part}" for part in parts[1:])


def where(rng):
    return condition(rng, [*COMPARISONS[:3] * 4, *rng.sample(COMPARISONS, 6), *OF_PARTITIONS * 2])


def rules(rng):
    """Some suites have only the rules that a file's statistics can answer."""
    is_bare = rng.random() < 0.25
    return [_rule(rng, is_bare) | {"name": f"r{n}"} for n in range(rng.choice([1, 1, 2, 2, 3] + [6] * is_bare))]


def _rule(rng, is_bare):
    bounds = rng.choice([{"min": 0}, {"min": 1}, {"less_than": 2.5}, {"greater_than": 0, "max": 2.5}, {"max": 0.5}])
    bare = [
        {"kind": "not_null", "column": f"{{{rng.choice('absd')}}}"},
        {"kind": "range", "column": f"{{{rng.choice('aabm')}}}", **bounds},
        {"kind": "range", "column": f"{{{rng.choice('aamx')}}}", **bounds},
        {"kind": "range", "column": "{d}", rng.choice(["min", "max"]): DAYS[0]},
    ]
    others = [
        {"kind": "in_set", "column": f"{{{rng.choice('am')}}}", "values": [0, 1, 2.5]},
        {"kind": "matches", "column": "{s}", "pattern": rng.choice(["(a|b)+", "(?:.|x)*", r"(\d|[a-c])*"])},
        {"kind": "compare", "columns": ["{a}", "{m}"], "relation": rng.choice(["<=", "="])},
        {"kind": "unique", "columns": [f"{{{name}}}" for name in rng.sample("abs", rng.randint(1, 2))]},
        {"kind": "exists_in", "column": "{a}", "reference": "known", "reference_columns": ["{b}"]},
        {"kind": "aggregate", "function": "count", "column": "{a}", "min": 10, "action": "warn"},
        *({"kind": "expression", "sql": condition(rng), "nulls": rng.choice(["pass", "fail"])} for _ in range(5)),
    ]
    rule = {"action": rng.choice(["drop", "warn"])} | rng.choice(bare if is_bare else bare + others)
    if not is_bare and rng.random() < 0.3:
        rule["filter"] = condition(rng)
    return rule | ({"coverage": 0.8} if rule["kind"] != "aggregate" and rng.random() < 0.2 else {})


def named(value, names):
    """A rule, a condition or a part of either, with these names for its columns."""
    if isinstance(value, dict):
        return {key: named(inner, names) for key, inner in value.items()}
    if isinstance(value, list):
        return [named(inner, names) for inner in value]
    return value.format(**names) if isinstance(value, str) else value


def save(rows, folder, format, partitions, names):
    by_folder = {}
    for row in rows:
        parts = (f"{names[p]}={'__HIVE_DEFAULT_PARTITION__' if row[p] is None else row[p]}" for p in partitions)
        own = {names[role]: value for role, value in row.items() if role not in partitions}
        by_folder.setdefault(folder.joinpath(*parts), []).append(own)
    for place, own in by_folder.items():
        place.mkdir(parents=True)
        if format == "parquet":
            schema = pyarrow.schema({names[role]: kind for role, kind in TYPES.items() if role not in partitions})
            parquet.write_table(pyarrow.Table.from_pylist(own, schema), place / "a.parquet", row_group_size=3)
            continue
        with open(place / f"a.{format}", "w", newline="") as file:
            if format == "csv":
                csv.writer(file).writerows([own[0], *(row.values() for row in own)])
            else:
                file.writelines(json.dumps(row | {names["x"]: 0.5}, default=str) + "\n" for row in own)
    return folder
