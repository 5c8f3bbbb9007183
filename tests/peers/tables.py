"""The tables on which a tool and its imported suite must agree. Each scenario has the same three."""

import random
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

TEXT, NUMBER = pa.string(), pa.int64()
COLUMNS = {"id": NUMBER, "line": NUMBER, "status": TEXT, "code": TEXT, "qty": NUMBER, "cap": NUMBER}
SCHEMA = pa.schema({**COLUMNS, "price": pa.float64(), "customer": NUMBER, "placed": pa.timestamp("us")})
NOW = datetime.now(UTC).replace(tzinfo=None)


def good(n):
    return [n, 1, ["paid", "open"][n % 2], f"AB{n % 10}", n % 5 + 1, 9, 2.5, n % 3, NOW - timedelta(hours=n % 5 + 1)]


def spoiled(seed, share):
    """Twenty rows, so that one is 5%. Values are NULL, wrong or another row's."""
    wrong = [
        [0, 1],
        [2],
        ["lost", "", "n/a", "it's"],
        [" ", "\t", "a\\w", "AB123", "é1"],
        [-1, 0, 99],
        [0, 3],
        [-0.5, 1e3],
    ]
    wrong += [[7, 8], [NOW - timedelta(days=9), NOW + timedelta(days=400)]]
    dice = random.Random(seed)
    return [
        [
            dice.choice([None, *others]) if dice.random() < share else value
            for value, others in zip(good(n), wrong, strict=True)
        ]
        for n in range(20)
    ]


CLEAN = [good(n) for n in range(20)]
SCENARIOS = {
    "clean": CLEAN,
    "empty": [],
    "nulls": [[None] * 9] * 3,
    "twice": CLEAN * 2,
    "thrice_one": CLEAN + [good(0)] * 2,
    "null_in_key": [*CLEAN[:18], *[[1, None, *good(1)[2:]]] * 2],
    "constant": [[n, *good(1)[1:8], NOW - timedelta(days=3)] for n in range(4)],
    "few_bad": spoiled(1, 0.06),
    "some_bad": spoiled(2, 0.2),
    "many_bad": spoiled(3, 0.6),
}


def write(folder):
    for name, rows in SCENARIOS.items():
        (folder / name).mkdir(parents=True)
        for table, own in {"orders": rows, "earlier": CLEAN}.items():
            records = [dict(zip(SCHEMA.names, row, strict=True)) for row in own]
            pq.write_table(pa.Table.from_pylist(records, SCHEMA), folder / name / f"{table}.parquet")
        customers = pa.table({"id": [0, 1, 2, 2, None], "line": [1, 1, 1, 1, 1]})
        pq.write_table(customers, folder / name / "customers.parquet")
