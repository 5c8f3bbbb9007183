"""After a failed check, finds the user's SQL that throws on some row."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from airflow_dq._core.errors import SuiteError
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.bound import BoundSuite, BoundTableRule
from airflow_dq._engine.scan import fingerprint
from airflow_dq._engine.tables import measuring

_REPAIR = "repair of"  # how the label of one starts


@contextmanager
def naming_sql_that_throws(bound: BoundSuite) -> Iterator[None]:
    """Turn an engine's error into a `SuiteError`, if the user's SQL caused it."""
    try:
        yield
    except failures.SPARK_ERRORS as error:
        problems = _throwing_sql(bound)
        if not problems:
            raise
        raise SuiteError(*problems) from error


def _throwing_sql(bound: BoundSuite) -> list[str]:
    """One problem for each piece of SQL at fault. If the rows cannot even be read, no SQL is."""
    queries = [rule for rule in bound.table_rules if rule.plan.shape.other_sql()]
    if not (bound.user_sql or queries) or not _is_readable(bound):
        return []
    return [
        f"{owner}: it failed on some row: {failures.while_running(error)}. {_fix(owner, error)}"
        for owner, error in _in_fragments(bound) or _in_queries(bound, queries)
    ]


def _fix(owner: str, error: Exception) -> str:
    if "StackOverflowError" in str(error):
        return (
            "Java's stack grows each time a group of a pattern repeats, and a value was too long for it. "
            "Repeat a class, as in [ab]*, or make the repetition possessive, as in (ab|c)*+."
        )
    if owner.startswith(_REPAIR):
        return "Use try_cast() and the like, which give NULL for a bad value, and drop those rows with a not_null rule."
    return "Add a filter, or use try_cast(), try_divide() and the like."


def _is_readable(bound: BoundSuite) -> bool:
    try:
        fingerprint.of(bound.data.given.frame)
    except failures.SPARK_ERRORS:
        return False
    return True


def _in_fragments(bound: BoundSuite) -> list[tuple[str, Exception]]:
    def run(fragments: list[tuple[str, str]]) -> None:
        results = [f"CAST({text} AS STRING) AS __dq_result{n}" for n, (_, text) in enumerate(fragments)]
        longest = [f"max(length(__dq_result{n})) AS m{n}" for n in range(len(results))]
        bound.data.with_columns(results).selectExpr(*longest).collect()

    thrown = [(owner, error) for (owner, _), error in failures.culprits(bound.user_sql, run)]
    # Whatever uses a repaired or computed column that throws fails too, and is not at fault.
    repairs = [found for found in thrown if found[0].startswith(_REPAIR)]
    return repairs or [found for found in thrown if found[0].startswith("computed")][:1] or thrown


def _in_queries(bound: BoundSuite, queries: list[BoundTableRule]) -> list[tuple[str, Exception]]:
    def run(rules: list[BoundTableRule]) -> None:
        for rule in rules:
            for figures in measuring.own_queries(bound, rule):
                figures.collect()

    return [(rule.plan.label, error) for rule, error in failures.culprits(queries, run)]
