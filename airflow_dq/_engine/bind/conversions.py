"""SQL that reads text as a number, date or timestamp.

Each gives NULL for text that cannot be converted, in every ANSI mode and on every engine. The patterns are
stricter than Spark's casts, which take `1f` for a number and `2026` or `12:30` for a time.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from pyspark.sql import types

from airflow_dq._core import sql
from airflow_dq._core.date_formats import DateFormat

NUMBER = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"
MAX_NUMBER_LENGTH = 1000
_ISO_DAY = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}"
DAY = r"[0-9]{4}(?:-[0-9]{1,2}-|/[0-9]{1,2}/)[0-9]{1,2}"
_CLOCK = r"[T ][0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,9})?)?"
_ZONE = r" ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)"
# A date in a regional format, such as 01.03.2026. Reading it takes an option.
LOCAL_DATE = (
    r"([0-9]{1,2}[./][0-9]{1,2}[./][0-9]{1,4}|[0-9]{4}\.[0-9]{1,2}\.[0-9]{1,2}"
    r"|[0-9]{1,2}[- ][0-9A-Za-z]{1,9}[- ][0-9]{2,4}|[A-Za-z]{3,9}\.? [0-9]{1,2},? [0-9]{4})([T ].*)?"
)
_TYPES: dict[str, types.DataType] = {
    data_type.simpleString(): data_type
    for data_type in (
        *(types.StringType(), types.BooleanType(), types.FloatType(), types.DoubleType()),
        *(types.ByteType(), types.ShortType(), types.IntegerType(), types.LongType()),
        *(types.DateType(), types.TimestampType(), types.TimestampNTZType()),
    )
}


@dataclass(frozen=True)
class TextFormat:
    """How a text file writes its numbers and dates."""

    decimal: str = "."
    date_format: str | None = None
    timestamp_format: str | None = None


def matches(text: str, pattern: str) -> str:
    whole = sql.text(rf"\A(?:{pattern})\z")
    return f"({text} RLIKE {whole})"


def cleaned(text: str, text_format: TextFormat) -> str:
    """The trimmed text with a point as its decimal separator."""
    return f"trim({text})" if text_format.decimal == "." else f"translate(trim({text}), ',.', '.,')"


def is_number(clean: str) -> str:
    return f"(octet_length({clean}) <= {MAX_NUMBER_LENGTH} AND {matches(clean, NUMBER)})"


def digits(text: str, text_format: TextFormat) -> str:
    """The cleaned text, or NULL if it is not a number."""
    clean = cleaned(text, text_format)
    return f"IF({is_number(clean)}, {clean}, NULL)"


def double(text: str, text_format: TextFormat) -> str:
    return f"try_cast({digits(text, text_format)} AS DOUBLE)"


def significand(clean: str) -> str:
    """A number's digits without the zeros around them: 25 for -0.0250, and none for 0."""
    return f"btrim(regexp_replace({clean}, '[eE].*|[^0-9]', ''), '0')"


def exponent(clean: str) -> str:
    """The power of ten by which the significand, behind a point, gives the number: -1 for 0.025."""
    whole_digits = f"length(regexp_extract({clean}, '^[+-]?0*([0-9]*)', 1))"
    leading_zeros = f"length(regexp_extract({clean}, '^[+-]?0*[.](0*)', 1))"
    written = f"coalesce(try_cast(regexp_extract({clean}, '[eE]([+-]?[0-9]{{1,3}})', 1) AS INT), 0)"
    return f"({whole_digits} - {leading_zeros} + {written})"


def sign(clean: str) -> str:
    return f"IF({clean} LIKE '-%', '-', '')"


def _decimal(clean: str, kind: types.DecimalType) -> str:
    """Casts round, and Sail's takes no exponent. So each gets only plain digits that fit the scale."""
    scale, figures = kind.scale, significand(clean)
    is_plain = matches(clean, rf"[+-]?[0-9]{{1,38}}(\.[0-9]{{0,{scale}}})?")
    length = f"({exponent(clean)} + {scale})"  # of the number in units of the type's last digit
    units = f"concat({sign(clean)}, '{'0' * (scale + 1)}', rpad({figures}, {length}, '0'))"
    written_out = f"regexp_replace({units}, '([0-9]{{{scale}}})$', '.$1')" if scale else units
    return (
        f"try_cast(CASE WHEN {is_plain} THEN {clean} WHEN NOT {is_number(clean)} THEN NULL WHEN {figures} = '' "
        f"THEN '0' WHEN {length} BETWEEN length({figures}) AND {kind.precision} THEN {written_out} END "
        f"AS {kind.simpleString()})"
    )


def _float(clean: str, name: str, keeps_integers: bool) -> str:
    """A fraction takes the nearest float. A number that would become infinite or 0 is lost."""
    number = f"try_cast({clean} AS {name})"
    is_lost = f"abs({number}) = {sql.literal(math.inf)} OR (abs({number}) = 0 AND {clean} RLIKE '^[^eE]*[1-9]')"
    if keeps_integers:  # one that ends in zeros may be a float as a program printed it
        is_same = sql.is_true(f"try_cast({clean} AS BIGINT) = try_cast({number} AS BIGINT)")
        is_lost += f" OR ({matches(clean, '[+-]?[0-9]{7,}[1-9]')} AND NOT {is_same})"
    return (
        f"IF({clean} IN ('NaN', 'Infinity', '-Infinity') OR ({is_number(clean)} AND NOT ({is_lost})), {number}, NULL)"
    )


def zoned(text: str, text_format: TextFormat) -> str:
    """A TIMESTAMP, if the text states its zone."""
    clean = f"trim({text})"
    # Rewritten to the one form that every engine reads: `2026-03-01 12:30 Z` becomes `2026-03-01 12:30:00+00:00`.
    with_seconds = f"regexp_replace(replace({clean}, '/', '-'), '([T ][0-9]+:[0-9]+)([ ZU+-])', '$1:00$2')"
    with_offset = f"regexp_replace(regexp_replace({with_seconds}, ' ?(Z|UTC)', '+00:00'), ' ([+-])', '$1')"
    is_zoned = matches(clean, _day(text_format) + _CLOCK + _ZONE)
    candidates = [f"IF({is_zoned}, try_cast({with_offset} AS TIMESTAMP), NULL)"]
    if text_format.timestamp_format and _states_zone(text_format.timestamp_format):
        candidates.insert(0, _parsed(clean, text_format.timestamp_format))
    return f"coalesce({', '.join(candidates)})"


def zoneless(text: str, text_format: TextFormat) -> str:
    """A TIMESTAMP_NTZ, if the text is a date or a time without a zone."""
    clean = f"trim({text})"
    candidates = [
        f"CAST({_parsed(clean, pattern)} AS TIMESTAMP_NTZ)"
        for pattern in (text_format.timestamp_format, text_format.date_format)
        if pattern and not _states_zone(pattern)
    ]
    is_time = matches(clean, f"{_day(text_format)}({_CLOCK})?")
    candidates.append(f"IF({is_time}, try_cast(replace({clean}, '/', '-') AS TIMESTAMP_NTZ), NULL)")
    return f"coalesce({', '.join(candidates)})"


def _day(text_format: TextFormat) -> str:
    """Beside a stated format such as yyyy/dd/MM, slashes no longer say which number is the month."""
    stated = f"{text_format.date_format} {text_format.timestamp_format}"
    return _ISO_DAY if "/" in stated else DAY


def _parsed(text: str, pattern: str) -> str:
    try:
        return DateFormat(pattern, of_file=True).parsed(text)
    except ValueError:  # a rare field, such as the day of the year
        return f"try_to_timestamp({text}, {sql.text(pattern)})"


def _states_zone(pattern: str) -> bool:
    unquoted = re.sub("'[^']*'", "", pattern)
    return bool(re.search("[XxZzVO]", unquoted))


def type_named(name: str) -> types.DataType | None:
    """The type with this name in Spark SQL, if text can be converted to it."""
    if sized := re.fullmatch(r"decimal\((\d+),(\d+)\)", name):
        return types.DecimalType(int(sized[1]), int(sized[2]))
    return _TYPES.get(name)


def typed(text: str, data_type: types.DataType, text_format: TextFormat, any_number: bool = False) -> str:
    """The text as this type, or NULL where that would lose or change its value.

    With `any_number`, DOUBLE stands for all numbers, and so takes integers that it must round.
    """
    name, clean = data_type.simpleString(), cleaned(text, text_format)
    if isinstance(data_type, types.IntegralType):
        whole = f"regexp_replace({clean}, '[.]0*$', '')"
        return f"IF({matches(clean, '[+-]?[0-9]+([.]0*)?')}, try_cast({whole} AS {name}), NULL)"
    if isinstance(data_type, types.DecimalType):
        return _decimal(clean, data_type)
    if isinstance(data_type, types.FractionalType):
        return _float(clean, name, keeps_integers=not (any_number and name == "double"))
    if isinstance(data_type, types.DateType):
        moment = zoneless(text, text_format)
        return f"IF({moment} = CAST(CAST({moment} AS DATE) AS TIMESTAMP_NTZ), CAST({moment} AS DATE), NULL)"
    if isinstance(data_type, types.TimestampNTZType):
        return zoneless(text, text_format)
    if isinstance(data_type, types.TimestampType):
        return f"coalesce({zoned(text, text_format)}, CAST({zoneless(text, text_format)} AS TIMESTAMP))"
    return f"try_cast(trim({text}) AS {name})"
