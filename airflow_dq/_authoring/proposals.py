"""Proposes rules from a table's profile. Each is checked on the data before it is suggested."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from pyspark.sql import types

from airflow_dq._authoring import date_formats
from airflow_dq._authoring.draft import Keys
from airflow_dq._authoring.profiling import MAX_LISTED_VALUES, Column, NumberStatistics
from airflow_dq._engine.bind.columns import TEXT
from airflow_dq._engine.scan.sampling import MAX_VALUE_LENGTH

MIN_VALUES = 20
# By the last word of a column's name.
_NATURAL_BOUNDS = {
    "year": (1900, 2100),
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 60),
    "percent": (0, 100),
    "pct": (0, 100),
    **dict.fromkeys(("lat", "latitude"), (-90, 90)),
    **dict.fromkeys(("lon", "lng", "longitude"), (-180, 180)),
}
_FUTURE_WORDS = ("due", "expir", "valid", "end", "until", "sched", "plan", "expect", "next", "deadline", "start")
_LOOKS_LIKE = {"email": r"\S+@\S+", "url": r"\w+://\S+", "uuid": r"(\w+-){4}\w{12}", "ip": r"(\d+\.){3}\d+|\S*::\S*"}


@dataclass(frozen=True)
class Proposal:
    rule: Keys
    evidence: str = ""
    max_violations: float = 0.01  # the share of rows above which it is not suggested
    expects_exceptions: bool = False  # it needs a coverage even if every row passes now


# Alternatives, of which the first that holds is taken.
Choice = list[Proposal]


def for_column(column: Column, rows: int) -> Iterator[Choice]:
    if column.count >= 0.95 * rows:
        yield [Proposal({"kind": "not_null"}, max_violations=0.05)]
    if column.count >= MIN_VALUES:
        yield _for_values(column)


def _for_values(column: Column) -> Choice:
    choice = []
    if column.sample and all(re.fullmatch(r"[0-9 -]{13,23}", text) for text in column.sample[:100]):
        choice.append(Proposal({"kind": "has_format", "format": "card_number"}))
    choice += _for_dates_as_text(column)
    if column.holds in ("integer", "number") and column.numbers:
        choice.append(_for_numbers(column, column.numbers))
    elif column.holds == "time":
        choice += _for_times(column)
    elif column.holds == "text":
        choice += _for_texts(column)
    if not choice and isinstance(column.value.type, TEXT):
        type_name = "timestamp" if column.holds == "time" else column.holds
        choice.append(Proposal({"kind": "parses_as", "type": type_name}))
    return choice


def _for_dates_as_text(column: Column) -> Iterator[Proposal]:
    """Eight digits are a date only if the column's name says so."""
    is_named_so = any(word.endswith(("date", "day", "dt")) for word in column.words)
    if isinstance(column.value.type, TEXT) and (column.holds in ("text", "time") or is_named_so):
        formats = date_formats.of(column.sample)
        for format in formats:
            others = " or ".join(other for other in formats if other != format)
            yield Proposal({"kind": "parses_as", "format": format}, others and f"The first rows also fit {others}")


def _for_numbers(column: Column, numbers: NumberStatistics) -> Proposal:
    least, greatest = numbers.minimum, numbers.maximum
    seen = f"From {least:.15g} to {greatest:.15g}"
    natural = _NATURAL_BOUNDS.get(column.words[-1])
    if natural and natural[0] <= least and greatest <= natural[1]:
        rule = {"kind": "range", "min": natural[0], "max": natural[1]}
        return Proposal(rule, f"{seen}; the bounds follow from the column's name")
    if column.is_named_as_key or column.distinct > 0.8 * column.count or least == greatest:
        return Proposal({"kind": "range", "min": 0}, f"{seen}; later values may be higher, so there is no max")
    if column.holds == "integer" and (least, greatest) == (0, 1):
        return Proposal({"kind": "in_set", "values": [0, 1]}, "A flag")
    lower = 0 if numbers.negatives <= 0.001 * column.count else -_round_up(-2 * least)
    headroom = max(greatest - max(least, 0), greatest / 2)
    upper = 0 if greatest < 0 else _round_up(greatest + headroom)
    # The next extreme of a long tail is often far beyond the last one, and few values may hide such a tail.
    has_long_tail = max(greatest - numbers.mean, numbers.mean - least) > 6 * numbers.deviation
    rule = {"kind": "range", "min": lower, "max": upper}
    return Proposal(rule, f"{seen}, with headroom", expects_exceptions=has_long_tail or column.count < 1000)


def _round_up(number: float) -> Decimal:
    """To 1, 1.5, 2, 3, 5 or 7 times a power of ten."""
    if not number:
        return Decimal(0)
    power = math.floor(math.log10(number))
    steps = (Decimal(step).scaleb(power) for step in ("1", "1.5", "2", "3", "5", "7", "10", "15"))
    return next(step for step in steps if step >= number).normalize()


def _for_times(column: Column) -> Iterator[Proposal]:
    if not any(word.startswith(_FUTURE_WORDS) for word in column.words):
        yield Proposal({"kind": "not_in_future", "tolerance": "1d"}, max_violations=0.001)


def _for_texts(column: Column) -> Iterator[Proposal]:
    def most_match(pattern: str) -> bool:
        return sum(bool(re.fullmatch(pattern, text)) for text in column.sample) > 0.9 * len(column.sample)

    for format, pattern in _LOOKS_LIKE.items():
        if most_match(pattern):
            yield Proposal({"kind": "has_format", "format": format})
    yield from _listed_values(column)
    if most_match(r"[A-Z0-9][A-Z0-9_./-]{0,39}") and column.distinct > 1:
        for pattern in _code_patterns(column.sample):
            yield Proposal({"kind": "matches", "pattern": pattern}, "Codes")
    yield Proposal({"kind": "not_blank", "nulls": "pass"})


def _listed_values(column: Column) -> Iterator[Proposal]:
    """A value that is in few rows, by count and by share, may be a typo and is left out."""
    counts = {text: rows for text, rows in column.value_counts.items() if rows >= 5 or rows > 0.01 * column.count}
    if not 2 <= len(counts) <= min(MAX_LISTED_VALUES, column.count / 10):
        return
    may_be_cut_short = max(map(len, counts)) >= MAX_VALUE_LENGTH
    if may_be_cut_short or (column.is_named_as_key and column.words[-1] != "code"):
        return
    # Where some values are rare, others have probably not been seen yet.
    has_rare_values = min(column.value_counts.values()) < max(12, 0.01 * column.count)
    evidence = f"{len(counts)} values, the rarest in {min(counts.values()):,} rows"
    yield Proposal({"kind": "in_set", "values": sorted(counts)}, evidence, expects_exceptions=has_rare_values)


def _code_patterns(codes: list[str]) -> Iterator[str]:
    """The strictest first."""
    is_padded = any(re.search(r"(?<!\d)0\d", code) for code in codes)
    patterns = Counter(_pattern_of(code, is_padded) for code in codes)
    commonest, count = patterns.most_common(1)[0]
    if count > 0.99 * len(codes):
        yield commonest
    lengths = {len(code) for code in codes}
    has_fixed_length = len(lengths) == 1 and not "".join(codes).isdigit()
    yield f"[A-Z0-9]{{{lengths.pop()}}}" if has_fixed_length else "[A-Z0-9]+"


def _pattern_of(code: str, is_padded: bool) -> str:
    """AB-007 gives `[A-Z]{2}[-][0-9]{3}`. Numbers that are not padded with zeros may grow longer."""
    parts = []
    for run in re.findall(r"[A-Z]+|[0-9]+|.", code):
        if run.isalpha():
            parts.append(f"[A-Z]{{{len(run)}}}")
        elif run.isdigit():
            parts.append(f"[0-9]{{{len(run)}}}" if is_padded else "[0-9]+")
        else:
            parts.append(f"[{run}]")
    return "".join(parts)


def type_of(data_type: types.DataType) -> str:
    """The type's family, so that a schema rule still passes if an int becomes a bigint."""
    if isinstance(data_type, types.NumericType):
        return "integer" if isinstance(data_type, types.IntegralType) else "number"
    name = re.match(r"[a-z]+", data_type.simpleString())
    known = ("string", "boolean", "date", "timestamp", "binary", "array", "map", "struct")
    return name[0] if name and name[0] in known else "any"
