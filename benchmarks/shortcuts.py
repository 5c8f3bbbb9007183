"""Times each shortcut against the plain way, in turn in one session. The tests use the same switches."""

import argparse
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

from airflow_dq._core import chains
from airflow_dq._engine.backends import dialects, spark
from airflow_dq._engine.bind import numbers, profiles, text_typing, text_values
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import counting, planner, row_rules
from airflow_dq._storage.read import selection


def _unguarded(**fields: object) -> counting.Scan:
    return counting.Scan(**fields | {"guard": "TRUE"})


def _every(kinds: object) -> object:
    """As for a column of which nothing is known."""
    unknown = profiles.Profile(1, 1, 0, 1, 99, 99, 1, 0, 0, {}, {})
    return lambda _, *more: kinds([unknown], *more)


# For each shortcut, the patches that turn it off.
SWITCHES = {
    "partitions": [(selection, "files", lambda env, listing, *_, **__: listing)],
    "guard": [(row_rules, "Scan", _unguarded)],
    "merged ranges": [(planner, "merged", list)],
    "pushed filter": [(planner, "strategy", lambda *_, **__: planner.Strategy())],
    "samples apart": [(planner, "_FEW_RULES", 0)],
    "decimal bounds": [(dialects.TunedDialect, "decimal", dialects.Dialect.decimal)],
    "flat patterns": [(dialects.java_patterns, "flattened", str)],
    "flat chains": [(chains, "balance", lambda top: None)],
    "unfused code": [(spark, "MAX_FUSED_LENGTH", 10**9)],
    "suspect keys": [(suspects, "narrowed", lambda bound, names: bound)],
    "plain spellings": [
        (text_values, "plain_reading", lambda *_: None),
        (profiles, "_spelling", lambda *_: "0"),
        (numbers, "is_short", lambda number: False),
        (text_values, "number_types", _every(text_values.number_types)),
        (text_values, "time_types", _every(text_values.time_types)),
    ],
}
# These make a small table take the shortcuts of a large one.
AT_ANY_SIZE = [
    patch.object(planner, "LARGE_BYTES", 0),
    patch.object(chains, "_MAX_LINKS", 2),
    patch.object(spark, "MAX_FUSED_LENGTH", 200),
    patch.object(suspects, "HOT_COPIES", 10),
    patch.object(text_typing, "_FEW_MENTIONS", 3),
]


@contextmanager
def without(*names: str) -> Iterator[None]:
    with ExitStack() as patches:
        for name in names:
            for switch in SWITCHES[name]:
                patches.enter_context(patch.object(*switch))
        yield
