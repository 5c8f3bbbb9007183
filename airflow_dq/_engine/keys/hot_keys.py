"""Spares the copies of a very frequent key the ranking, which would sort them all in one task."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame

from airflow_dq._core import sql
from airflow_dq._core.shapes import Ordering
from airflow_dq._engine import backends
from airflow_dq._engine.bind.bound import BoundKeyRule
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import fingerprint


def surely_surplus(frame: DataFrame, rule: BoundKeyRule, is_compared: str, order: list[Ordering] | None) -> str:
    """TRUE for the copies of hot keys that differ from the one to keep. One scan for each key finds that one.

    It and its exact twins are still ranked. Without an order no copy is kept.
    """
    conditions = []
    for hot in rule.hot_hashes:
        is_copy = f"{is_compared} AND {suspects.key_hash(rule)} = {hot}L"
        copies = frame.where(is_copy)
        if order is None:
            conditions += [is_copy] if len(copies.selectExpr("1").head(2)) > 1 else []
            continue
        columns = list(dict.fromkeys(term.sql for term in order))
        terms = copies.selectExpr(*(f"{text} AS t{n}" for n, text in enumerate(columns)))
        ordered = terms.orderBy(*(_sorted(terms, f"t{columns.index(term.sql)}", term.direction) for term in order))
        content = fingerprint.hash_of(columns, terms)
        for (kept,) in ordered.limit(1).selectExpr(fingerprint.hash_of(terms.columns, terms)).collect():
            conditions.append(f"{is_copy} AND {content} <> {kept}L")
    return sql.is_true(sql.any_of(conditions))


def _sorted(frame: DataFrame, name: str, direction: str) -> Column:
    """`direction` is SQL, such as DESC NULLS FIRST."""
    words, column = direction.lower().split(), backends.expr(frame, name)
    if "desc" in words:
        return column.desc_nulls_first() if "first" in words else column.desc_nulls_last()
    return column.asc_nulls_last() if "last" in words else column.asc_nulls_first()
