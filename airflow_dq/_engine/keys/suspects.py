"""Finds the keys that may break a key rule, without shuffling whole rows.

A narrow query returns the hashes of those keys. Only rows with such a hash are then joined and ranked.

Whole numbers are handled in blocks of 64: the keys 128, 129 and 131 are block 2 with the bits 0, 1 and 3.
A block has a duplicate if it has more rows than bits, and a missing key if the reference's block lacks a bit.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.shapes import Lookup
from airflow_dq._engine import backends
from airflow_dq._engine.bind.bound import BoundKeyRule, BoundSuite
from airflow_dq._engine.bind.dataset import ASIDE
from airflow_dq._engine.bind.key_types import Key
from airflow_dq._engine.scan.counting import Measure

# With more hashes than this, every row is a suspect. It bounds what reaches the driver.
MAX_SUSPECT_KEYS = 10_000
HOT_COPIES = 100_000  # with more, ranking a key's copies in one task takes longer than a scan
_MAX_HOT_KEYS = 3  # each takes a scan; with more, the work is spread anyway


def narrowed(bound: BoundSuite, names: Collection[str], with_digests: bool = False) -> BoundSuite:
    """The suite, with the suspect hashes of the key rules that have these names."""
    rules = []
    for rule in bound.key_rules:
        if rule.name in names and rule.suspect_hashes is None and rule.key.hashable:
            blocks = _judged_blocks(bound.data.frame, rule, _digest(rule).sql if with_digests else "0")
            if with_digests:  # the sound blocks become one row, without a hash
                key = backends.expr(blocks, "IF(is_suspect, hash, NULL) AS hash")
                found = backends.aggregate(blocks, [key], ["max(IF(is_suspect, n, 0)) AS n", "sum(digest) AS digest"])
            else:
                found = blocks.where("is_suspect")
            found = found.orderBy(found["n"].desc()).limit(MAX_SUSPECT_KEYS + 2)
            hashes, most, digest = found.selectExpr("collect_list(hash)", "max(n)", "sum(digest)").collect()[0]
            rule = replace(rule, suspect_hashes=sorted(hashes or []), digest=digest)
            if (most or 0) > HOT_COPIES:
                rule = replace(rule, hot_hashes=_hot_hashes(bound.data.frame, rule))
        rules.append(rule)
    return replace(bound, key_rules=rules)


def digests(bound: BoundSuite) -> list[Measure]:
    """What `confirmed` needs to know of staged rows."""
    return [_digest(rule) for rule in bound.key_rules if _before_staging(bound, rule)]


def confirmed(bound: BoundSuite, measured: Mapping[Measure, Any]) -> BoundSuite:
    """The suite, with the suspects by which its rows were staged, unless the source's keys had changed by then."""
    rules = []
    for rule in bound.key_rules:
        earlier = _before_staging(bound, rule)
        if earlier and earlier.digest == measured[_digest(rule)]:
            rule = replace(rule, suspect_hashes=earlier.suspect_hashes, hot_hashes=earlier.hot_hashes, is_aside=True)
        rules.append(rule)
    return replace(bound, key_rules=rules)


def _before_staging(bound: BoundSuite, rule: BoundKeyRule) -> BoundKeyRule | None:
    by_rules = bound.data.table.sorted
    return next((one for one in by_rules.key_rules if one.name == rule.name), None) if by_rules else None


def _digest(rule: BoundKeyRule) -> Measure:
    """Half of each key's hash, so that the sum does not overflow."""
    key = [*(value.sql for value in rule.values), *([rule.group] if rule.per else [])]
    return Measure(f"sum(IF({is_compared(rule)}, shiftright({_hash(key)}, 32), NULL))")


def _hot_hashes(frame: DataFrame, rule: BoundKeyRule) -> list[int]:
    rows = frame.where(sql.all_of([is_compared(rule), has_suspect_hash(rule, rule.key.parts)]))
    keys = backends.aggregate(rows.selectExpr(f"{key_hash(rule)} AS hash"), ["hash"], ["count(*) AS n"])
    hot = keys.where(f"n > {HOT_COPIES}")
    return [found for found, _ in hot.orderBy(hot["n"].desc(), "hash").head(_MAX_HOT_KEYS)]


def key_hash(rule: BoundKeyRule) -> str:
    return _hash(rule.key.parts)


def are_few(rule: BoundKeyRule) -> bool:
    """Whether only some keys are suspects."""
    return rule.suspect_hashes is not None and len(rule.suspect_hashes) <= MAX_SUSPECT_KEYS


def condition(rules: list[BoundKeyRule]) -> str:
    """TRUE for every row that breaks one of the rules and for its copies, and perhaps for some others."""
    conditions = []
    for rule in rules:
        conditions += [rule.violation, has_suspect_hash(rule, rule.key.parts)]
    conditions = [found for found in conditions if found != "FALSE"]
    if conditions and all(rule.is_aside for rule in rules):  # so that no other file is read
        return sql.all_of([ASIDE, sql.any_of(conditions)])
    return "TRUE" if "TRUE" in conditions else sql.any_of(conditions)


def has_suspect_hash(rule: BoundKeyRule, parts: list[str]) -> str:
    if not are_few(rule):
        return "TRUE"
    listed = ", ".join(f"{found}L" for found in rule.suspect_hashes or [])
    if not listed:
        return "FALSE"
    is_listed = f"{_hash(_block(rule.key, parts))} IN ({listed})"
    # Sail crashes on the hash of a conversion that is NULL in every row.
    lost = [f"{part} IS NULL" for part in parts if "try_cast" in part]
    return sql.first_that_applies({sql.any_of(lost): "TRUE"}, otherwise=is_listed) if lost else is_listed


def is_compared(rule: BoundKeyRule) -> str:
    """TRUE for the rows whose key is compared with others."""
    return sql.all_of([sql.is_true(rule.scope), rule.key.complete]) if rule.scope else rule.key.complete


def must_be_found(rule: BoundKeyRule) -> bool:
    return isinstance(rule.plan.shape, Lookup) and rule.plan.shape.wanted


def _judged_blocks(frame: DataFrame, rule: BoundKeyRule, digest: str) -> DataFrame:
    """Each block's hash and digest, and whether it has a key with copies, or one that the reference lacks or forbids.

    `n` is the number of its rows, where copies matter.
    """
    key, rows, digest = rule.key, frame.where(is_compared(rule)), f"{digest} AS digest"
    if key.reference is None:
        block = backends.expr(rows, f"{_hash(_block(key, key.parts))} AS __dq_hash")
        blocks = backends.aggregate(rows, [block], [f"{_bits(key, key.parts)} AS bits", "count(*) AS n", digest])
        return blocks.selectExpr("__dq_hash AS hash", "digest", "bit_count(bits) < n AS is_suspect", "n")
    ours = _blocks(rows, key, key.parts, "ours", digest)
    theirs = _blocks(key.reference, key, key.reference.columns, "theirs")
    same_block = sql.all_of(f"ours{n} = theirs{n}" for n in range(len(key.parts)))
    is_suspect = f"(ours & coalesce(theirs, 0)) <> {'ours' if must_be_found(rule) else 0} AS is_suspect"
    hashed = f"{_hash([f'ours{n}' for n in range(len(key.parts))])} AS hash"
    return ours.join(theirs, backends.expr(frame, same_block), "left").selectExpr(
        hashed, "digest", is_suspect, "0 AS n"
    )


def _blocks(rows: DataFrame, key: Key, parts: list[str], side: str, *aggregates: str) -> DataFrame:
    """One row for each block: its parts as side0, side1 and so on, and its bits in the column `side`."""
    block = [backends.expr(rows, f"{part} AS {side}{n}") for n, part in enumerate(_block(key, parts))]
    return backends.aggregate(rows, block, [f"{_bits(key, parts)} AS {side}", *aggregates])


def _block(key: Key, parts: list[str]) -> list[str]:
    """The key without the last six bits of its whole number."""
    return [f"shiftright(CAST({part} AS BIGINT), 6)" if n == key.integer else part for n, part in enumerate(parts)]


def _bits(key: Key, parts: list[str]) -> str:
    """An aggregate with one bit for each key of the block that occurs."""
    bit = "0" if key.integer is None else f"CAST({parts[key.integer]} & 63 AS INT)"
    return f"bit_or(shiftleft(1L, {bit}))"


def _hash(parts: list[str]) -> str:
    return f"xxhash64({', '.join(parts)})"
