"""Flags exactly the suspect rows that break a key rule: unique, exists_in or not_exists_in."""

from __future__ import annotations

from collections.abc import Collection

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.shapes import Ordering, Uniqueness
from airflow_dq._engine import backends
from airflow_dq._engine.bind.bound import BoundKeyRule, BoundSuite
from airflow_dq._engine.bind.columns import is_orderable
from airflow_dq._engine.bind.key_types import ELEMENT
from airflow_dq._engine.keys import hot_keys, suspects


def flag(
    bound: BoundSuite, rules: list[BoundKeyRule], dropping: Collection[str], dropped_by_rows: str
) -> tuple[DataFrame, dict[str, str]]:
    """Return the suspect rows, and for each rule the column that says whether a row breaks it."""
    frame = bound.data.frame.where(suspects.condition(rules))
    columns: dict[str, str] = {}
    dropped_so_far = [dropped_by_rows]
    for number, rule in enumerate(sorted(rules, key=_turn)):
        drops = rule.name in dropping
        if rule.suspect_hashes == []:
            at_fault = "FALSE"
        elif isinstance(rule.plan.shape, Uniqueness):
            is_dropped = sql.is_true(sql.any_of(dropped_so_far)) if drops else None
            order = _keeping_order(bound, rule, is_dropped) if rule.plan.shape.keep_one else None
            frame, at_fault = _find_surplus(frame, rule, order, f"__dq_window{number}")
        else:
            frame, at_fault = _look_up(frame, rule, f"__dq_found{number}")
        columns[rule.name] = column = f"__dq_breaks{number}"
        frame = frame.selectExpr("*", f"{sql.any_of([rule.violation, at_fault])} AS {column}")
        if drops:
            dropped_so_far.append(column)
    return frame, columns


def _turn(rule: BoundKeyRule) -> int:
    """The freer a rule is to choose the copy that it keeps, the later it runs, and so avoids what others drop."""
    shape = rule.plan.shape
    if not (isinstance(shape, Uniqueness) and shape.keep_one):
        return 0
    return 1 if shape.order_by else 2


def _keeping_order(bound: BoundSuite, rule: BoundKeyRule, is_dropped: str | None) -> list[Ordering]:
    """The first copy in this order is kept. Ordering by the values too makes the choice repeatable."""
    if is_dropped:
        preferences, values = [*rule.order_by, Ordering(is_dropped, "")], bound.data.source
    else:
        # A rule that drops nothing needs the choice only for its records, so it reads only what they show.
        preferences, values = rule.order_by, [*bound.key, *rule.values]
    content = [value.sql if is_orderable(value.type) else f"CAST({value.sql} AS STRING)" for value in values]
    return [*preferences, *(Ordering(text, "") for text in dict.fromkeys(content))]


def _find_surplus(
    frame: DataFrame, rule: BoundKeyRule, order: list[Ordering] | None, prefix: str
) -> tuple[DataFrame, str]:
    """Return the rows, and SQL that is TRUE for a surplus copy. Without an order, no copy is kept."""
    copies = [suspects.is_compared(rule), *rule.key.parts]
    # What is computed gets a column of its own, because not every engine can plan a window over conditions.
    computed = dict.fromkeys(
        text for text in [*copies, *(term.sql for term in order or [])] if "(" in text or text == copies[0]
    )
    names = {text: f"{prefix}_{n}" for n, text in enumerate(computed)}
    frame = frame.selectExpr("*", *(f"{text} AS {name}" for text, name in names.items()))
    is_compared, window = names[copies[0]], f"PARTITION BY {', '.join(names.get(text, text) for text in copies)}"
    order = order and [Ordering(names.get(term.sql, term.sql), term.direction) for term in order]
    terms = ", ".join(f"{term.sql} {term.direction}" for term in order or [])
    rank = f"row_number() OVER ({window} ORDER BY {terms})" if order else f"count(*) OVER ({window})"
    if not rule.hot_hashes:
        return frame, f"{is_compared} AND {rank} > 1"
    is_sure = hot_keys.surely_surplus(frame, rule, is_compared, order)
    ranked = frame.where(f"NOT {is_sure}").selectExpr("*", f"{is_compared} AND {rank} > 1 AS {prefix}")
    return ranked.union(frame.where(is_sure).selectExpr("*", f"TRUE AS {prefix}")), prefix


def _look_up(frame: DataFrame, rule: BoundKeyRule, marker: str) -> tuple[DataFrame, str]:
    """Join the reference. Return the rows, and SQL that is TRUE for a violation."""
    key = rule.key
    assert key.reference is not None
    if key.array:
        # A row has no identity to regroup its elements by, so the arrays are judged by themselves.
        # There is no distinct() before explode(), because an optimizer may then remove the later one.
        arrays = frame.selectExpr(f"{key.array} AS {marker}")
        elements = arrays.selectExpr(marker, f"explode({marker}) AS {ELEMENT}").where(key.complete)
        matching = backends.expr(frame, _matching(key.parts, key.reference))
        join = "left_anti" if suspects.must_be_found(rule) else "left_semi"
        violating = elements.join(key.reference, matching, join).select(marker).distinct()
        frame = frame.join(violating, backends.expr(frame, f"{key.array} = {marker}"), "left")
        return frame, sql.all_of([rule.scope or "TRUE", f"{marker} IS NOT NULL"])
    their_parts = key.reference.columns
    known = key.reference.where(suspects.has_suspect_hash(rule, their_parts)).distinct()
    known = known.toDF(*(f"{marker}_{n}" for n in range(len(their_parts))))
    if suspects.are_few(rule):  # then no row is shuffled, however often its key occurs
        known = known.hint("broadcast")
    frame = frame.join(known, backends.expr(frame, _matching(key.parts, known)), "left")
    at_fault = f"{marker}_0 IS NULL" if suspects.must_be_found(rule) else f"{marker}_0 IS NOT NULL"
    return frame, sql.all_of([suspects.is_compared(rule), suspects.has_suspect_hash(rule, key.parts), at_fault])


def _matching(parts: list[str], reference: DataFrame) -> str:
    return sql.all_of(f"{ours} = {theirs}" for ours, theirs in zip(parts, reference.columns))
