"""Lets the executors confirm that JSON lines are well-formed, and that they change no column or type.

What the driver has seen of the records becomes one pattern, which never backtracks far. Its keys have one order, so
it matches no object that has a key twice.
"""

from __future__ import annotations

import json
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from airflow_dq._core import sql
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind import conversions
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import screening
from airflow_dq._storage.read.json_types import MAX_SCREENED_PLACES, SURE_DIGITS, Number, Place
from airflow_dq._storage.read.screening import NOT_UTF8

MAX_OTHERS = 2000  # lines that the driver takes in one round
_MAX_OTHER_BYTES = 32_768
_SPACE = r"[ \t]*+"
_ESCAPE = r'\\(?:["\\/bfnrt]|(?i:(?-i:u)(?:(?!d[89a-f])HHHH|d[89ab]HH\\(?-i:u)d[c-f]HH)))'.replace("H", "[0-9a-f]")
_STRING = rf'"(?:[^"\\\x00-\x1f{sql.as_pattern(NOT_UTF8)}]++|{_ESCAPE})*+"'
_INTEGER = "-?+(?:0|[1-9][0-9]*+)"
_FRACTION, _EXPONENT = r"\.[0-9]++", "[eE][+-]?+[0-9]++"
_IS_LONG = f"[-0-9.]{{{SURE_DIGITS + 1}}}"


class Screened(NamedTuple):
    records: int  # that are confirmed
    others: list[tuple[str, str | None]]  # lines with their files; None for one that is long or may not be UTF-8
    is_complete: bool  # whether those are all the others


def screen(env: SparkEnvironment, paths: list[str], top: Place) -> Screened | None:
    """None if the executors cannot tell."""
    places = list(top.walk())
    if len(places) > MAX_SCREENED_PLACES:
        return None
    is_record = conversions.matches("value", f"{_SPACE}{_object(top)}{_SPACE}")
    if any(place.has_printed_doubles and not place.has_long_fractions for place in places):
        is_record = f"IF({is_record}, {_long_fractions_are_doubles()}, FALSE)"
    kind = f"CASE WHEN {is_record} THEN 'record' WHEN trim(value) = '' THEN 'empty' ELSE 'other' END AS kind"
    is_legible = f"octet_length(value) <= {_MAX_OTHER_BYTES} AND value NOT RLIKE {sql.text(sql.as_pattern(NOT_UTF8))}"
    try:
        lines = screening.lines(env, paths).selectExpr("value", kind)
        counts = {row[0]: row[1] for row in lines.groupBy("kind").count().collect()}
        others = lines.where("kind = 'other'").selectExpr(env.backend.file_name, f"IF({is_legible}, value, NULL)")
        taken = others.head(min(counts["other"], MAX_OTHERS)) if "other" in counts else []
    except failures.SPARK_ERRORS:  # such as a damaged archive, which the parser explains
        return None
    return Screened(counts.get("record", 0), [(row[0], row[1]) for row in taken], len(taken) == counts.get("other", 0))


def _value(place: Place) -> str:
    forms = {str: lambda _: _STRING, Number: _number, bool: lambda _: "true|false", dict: _object, list: _array}
    return f"(?>{'|'.join([*(form(place) for kind, form in forms.items() if kind in place.kinds), 'null'])})"


def _object(place: Place) -> str:
    order = TopologicalSorter({key: [] for key in place.fields})
    for earlier, later in place.neighbours:
        order.add(later, earlier)
    try:
        keys = list(order.static_order())
    except CycleError:
        keys = list(place.fields)
    separator = rf'{_SPACE}(?:,{_SPACE}(?=")|(?=\}}))'
    members = (f"(?:{_key(key)}{_SPACE}:{_SPACE}{_value(place.fields[key])}{separator})?+" for key in keys)
    return rf"\{{{_SPACE}{''.join(members)}\}}"


def _key(key: str) -> str:
    spellings = dict.fromkeys([json.dumps(key), json.dumps(key, ensure_ascii=False)])
    return f"(?:{'|'.join(map(sql.as_pattern, spellings))})"


def _array(place: Place) -> str:
    separator = rf"{_SPACE}(?:,{_SPACE}(?!\])|(?=\]))"
    elements = f"(?:{_value(place.element)}{separator})*+" if place.element else ""
    return rf"\[{_SPACE}{elements}\]"


def _number(place: Place) -> str:
    """The numbers that would leave the place's type as it is."""
    forms = []
    if place.has_fractions:
        may_be_long = place.has_printed_doubles or place.has_long_fractions
        forms += [f"{_INTEGER}(?:{_FRACTION})?+{_EXPONENT}"] * (may_be_long and place.has_exponents)
        forms += [f"{'' if may_be_long else f'(?!{_IS_LONG})'}{_INTEGER}{_FRACTION}", "NaN|-?Infinity"]
    forms.append(_integer_up_to(2**53 if place.fit_doubles else 2**63 - 1) if place.fit_longs else _INTEGER)
    digits = rf"(?=-?+[0-9]{{1,{place.whole_digits}}}+(?:\.[0-9]{{0,{place.scale}}}+0*+)?+(?![0-9]))"
    return f"{digits if place.is_decimal else ''}(?:{'|'.join(forms)})"


def _integer_up_to(limit: int) -> str:
    text = str(limit)
    as_long = [
        f"{text[:at]}[{0 if at else 1}-{int(digit) - 1}][0-9]{{{len(text) - at - 1}}}"
        for at, digit in enumerate(text)
        if digit != "0"
    ]
    return f"-?+(?:{'|'.join([f'[1-9][0-9]{{0,{len(text) - 2}}}+(?![0-9])', '0', *as_long, text])})"


def _long_fractions_are_doubles() -> str:
    """SQL that is TRUE if a double keeps the digits of each number in the line that has many, or an exponent."""
    long = f"(?:(?={_IS_LONG}){_INTEGER}{_FRACTION}|{_INTEGER}(?:{_FRACTION})?+{_EXPONENT})"
    found = sql.text(rf"(?<=[:,\[ \t]){long}(?={_SPACE}[,}}\]])")
    printed = conversions.significand("CAST(try_cast(number AS DOUBLE) AS STRING)")
    return f"forall(regexp_extract_all(value, {found}, 0), number -> {printed} = {conversions.significand('number')})"
