"""Proposes rules from a table's profile. Each is checked on the data before it is suggested."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from pyspark.sql import types

from airflow_dq._authoring import date_formats, drift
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
_FUTURE_WORDS: tuple[str, ...] = (
    "due",
    "expir",
    "valid",
    "end",
    "until",
    "sched",
    "plan",
    "expect",
    "next",
    "deadline",
    "start",
)
_FUTURE_WORDS += ("deliver", "renew", "arriv", "depart", "matur", "appointment", "eta", "check")
_RUN = re.compile(r"[A-Z]+|[0-9]+|.")
_LOOKS_LIKE = {"email": r"\S+@\S+", "url": r"\w+://\S+", "uuid": r"(\w+-){4}\w{12}", "ip": r"(\d+\.){3}\d+|\S*::\S*"}


@dataclass(frozen=True)
class Proposal:
    rule: Keys
    evidence: str = ""
    max_violations: float = 0.01  # the share of rows above which it is not suggested
    expects_exceptions: bool = False  # it needs a coverage even if every row passes now
    headroom: int = 2  # how many times the violations that were seen its coverage allows


# Alternatives, of which the first that holds is taken.
Choice = list[Proposal]


def for_column(column: Column, rows: int) -> Iterator[Choice]:
    if column.count >= 0.95 * rows:
        missing = {"kind": "not_in_set", "values": column.null_words, "nulls": "fail", "filter": None}
        # Values go missing in bursts, as in an outage or a storm, so their share varies far more than by chance.
        yield [Proposal(missing if column.null_words else {"kind": "not_null"}, max_violations=0.05, headroom=4)]
    if column.count >= MIN_VALUES:
        yield _for_values(column)


def _for_values(column: Column) -> Choice:
    choice = []
    if column.sample and all(re.fullmatch(r"[0-9 -]{13,23}", text) for text in column.sample[:100]):
        choice.append(Proposal({"kind": "has_format", "format": "card_number"}))
    choice += _for_dates_as_text(column)
    if column.holds in ("integer", "number") and column.numbers:
        choice += _for_numbers(column, column.numbers)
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
        is_only_may = len({format.replace("MMMM", "MMM") for format in formats}) < len(formats)  # Jun or June?
        for format in [] if is_only_may else formats:
            others = " or ".join(other for other in formats if other != format)
            yield Proposal({"kind": "parses_as", "format": format}, others and f"The first rows also fit {others}")


def _for_numbers(column: Column, numbers: NumberStatistics) -> Choice:
    least, greatest = numbers.minimum, numbers.maximum
    seen = f"From {least:.15g} to {greatest:.15g}"
    natural = _NATURAL_BOUNDS.get(column.words[-1])
    if natural and "per" not in column.words and natural[0] <= least and greatest <= natural[1]:
        rule = {"kind": "range", "min": natural[0], "max": natural[1]}
        return [Proposal(rule, f"{seen}; the bounds follow from the column's name")]
    trend = drift.trend(column, numbers)
    if trend < 0:
        return []  # it may fall below any bound
    if trend or column.is_named_as_key or column.distinct > 0.8 * column.count or least == greatest:
        return [Proposal({"kind": "range", "min": 0}, f"{seen}; later values may be higher, so there is no max")]
    # A count with this many ones would have had a two.
    is_flag = numbers.mean**2 * column.count > 20 or column.words[0] in ("is", "has") or column.words[-1] == "flag"
    if column.holds == "integer" and (least, greatest) == (0, 1) and is_flag:
        return [Proposal({"kind": "in_set", "values": [0, 1]}, "A flag")]
    lower = 0 if numbers.negatives <= 0.001 * column.count else -_round_up(-2 * least)
    headroom = max(greatest - max(least, 0), greatest / 2)
    upper = 0 if greatest < 0 else _round_up(greatest + headroom)
    # The next extreme of a long tail is often far beyond the last one, and few values may hide such a tail.
    has_long_tail = max(greatest - numbers.mean, numbers.mean - least) > 6 * numbers.deviation
    rule = {"kind": "range", "min": lower, "max": upper}
    return [Proposal(rule, f"{seen}, with headroom", expects_exceptions=has_long_tail or column.count < 1000)]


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
    is_passing = drift.has_passing_values(column)
    if not is_passing:
        yield from _listed_values(column)
    if most_match(r"[A-Z0-9][A-Z0-9_./-]{0,39}") and column.distinct > 1 and not is_passing:
        for pattern in _code_patterns(column.sample, column.distinct):
            yield Proposal({"kind": "matches", "pattern": pattern}, "Codes")
    yield Proposal({"kind": "not_blank", "nulls": "pass"})


def _listed_values(column: Column) -> Iterator[Proposal]:
    """A value that is in few rows, by count and by share, may be a typo and is left out."""
    counts = {text: rows for text, rows in column.value_counts.items() if rows >= 5 or rows > 0.01 * column.count}
    if not 2 <= len(counts) <= min(MAX_LISTED_VALUES, column.count / 10):
        return
    may_be_cut_short = max(map(len, counts)) >= MAX_VALUE_LENGTH
    are_numbered = sum(bool(re.search(r"\d\d|\d\.\d", text)) for text in counts) > len(counts) / 2  # as versions are
    if may_be_cut_short or are_numbered or (column.is_named_as_key and column.words[-1] != "code"):
        return
    # Where some values are rare, others have probably not been seen yet.
    has_rare_values = min(column.value_counts.values()) < max(12, 0.01 * column.count)
    evidence = f"{len(counts)} values, the rarest in {min(counts.values()):,} rows"
    yield Proposal({"kind": "in_set", "values": sorted(counts)}, evidence, expects_exceptions=has_rare_values)


def _code_patterns(codes: list[str], distinct: int) -> Iterator[str]:
    """The strictest first."""
    shape, count = Counter(re.sub(r"[0-9]+", "0", re.sub("[A-Z]", "A", code)) for code in codes).most_common(1)[0]
    if count > 0.99 * len(codes):
        runs = [_RUN.findall(code) for code in codes]
        alike = [one for one in runs if len(one) == len(_RUN.findall(shape))]
        yield "".join(_pattern_of(list(texts), distinct) for texts in zip(*alike, strict=True))
    lengths = {len(code) for code in codes}
    # A number at its end may grow longer.
    has_fixed_length = len(lengths) == 1 and not all(code[-2:].isdigit() for code in codes)
    yield f"[A-Z0-9]{{{lengths.pop()}}}" if has_fixed_length else "[A-Z0-9]+"


def _pattern_of(texts: list[str], distinct: int) -> str:
    """For one part of the codes, such as AB, - or 007. A number may grow longer, unless it has zeros to spare."""
    run = Counter(texts).most_common(1)[0][0]
    if run.isalpha():
        return f"[A-Z]{{{len(run)}}}"
    if not run.isdigit():
        return f"[{run}]"
    numbers = [text for text in texts if text.isdigit()]
    if len(set(map(len, numbers))) > 1 or not any(len(text) > 1 and text[0] == "0" for text in numbers):
        return "[0-9]+"
    has_room = 3 * max(distinct, *map(int, numbers)) < 10 ** len(run)
    return f"[0-9]{{{len(run)}{'' if has_room else ','}}}"


def has_decimal_commas(column: Column) -> bool:
    """Whether it is text now, and would hold numbers with the option decimal."""
    numbers = [text for text in column.sample if re.fullmatch(r" *[+-]?\d+(,\d+)? *", text)]
    is_mostly_so = len(numbers) > 0.9 * len(column.sample) and any("," in text for text in numbers)
    return column.value.from_text and column.holds == "text" and is_mostly_so


def type_of(data_type: types.DataType) -> str:
    """The type's family, so that a schema rule still passes if an int becomes a bigint."""
    if isinstance(data_type, types.NumericType):
        return "integer" if isinstance(data_type, types.IntegralType) else "number"
    name = re.match(r"[a-z]+", data_type.simpleString())
    known = ("string", "boolean", "date", "timestamp", "binary", "array", "map", "struct")
    return name[0] if name and name[0] in known else "any"
