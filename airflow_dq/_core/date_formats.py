"""Date formats such as dd.MM.yyyy, as SQL that means the same on every engine.

The engines' own parsers differ in what they accept. So a regular expression takes the text apart, its parts are put
in the order of ISO 8601, and a cast says whether that is a real date.
"""

from __future__ import annotations

import re
import string
from itertools import groupby
from typing import NamedTuple

from airflow_dq._core import sql

# Each field's unit, and its text.
_FIELDS = {
    "yyyy": ("year", "[0-9]{4}"),
    "yy": ("year", "[0-9]{2}"),
    "MMMM": ("month", "[A-Za-z]{3,9}"),
    "MMM": ("month", "[A-Za-z]{3}"),
    "MM": ("month", "[0-9]{2}"),
    "M": ("month", "[0-9]{1,2}"),
    "dd": ("day", "[0-9]{2}"),
    "d": ("day", "[0-9]{1,2}"),
    "HH": ("hour", "[01][0-9]|2[0-3]"),
    "H": ("hour", "[01]?[0-9]|2[0-3]"),
    "hh": ("hour", "0[1-9]|1[0-2]"),
    "h": ("hour", "0?[1-9]|1[0-2]"),
    "a": ("half", "[AP]M"),
    "mm": ("minute", "[0-5][0-9]"),
    "m": ("minute", "[0-5]?[0-9]"),
    "ss": ("second", "[0-5][0-9]"),
    "s": ("second", "[0-5]?[0-9]"),
    "SSS": ("fraction", "[0-9]{3}"),
    "SSSSSS": ("fraction", "[0-9]{6}"),
    "XXX": ("zone", "Z|[+-][0-9]{2}:[0-9]{2}"),
    "Z": ("zone", "[+-][0-9]{4}"),
}
# A file's format says how to read it, not how it must be written, so it takes all that Spark's parser takes.
_FIELDS_OF_FILES = {
    **_FIELDS,
    **{"S" * digits: ("fraction", f"[0-9]{{1,{digits}}}") for digits in range(1, 10)},
    "a": ("half", "[AaPp][Mm]"),
    "X": ("zone", "Z|[+-][0-9]{2}(?:[0-9]{2})?"),
    "XX": ("zone", "Z|[+-][0-9]{4}"),
}
_MONTHS = "january,february,march,april,may,june,july,august,september,october,november,december"
_PART = re.compile(r"(?P<letter>[A-Za-z])(?P=letter)*|'(?P<quoted>[^']+)'|.", re.DOTALL)


class _Piece(NamedTuple):
    text: str
    is_sql: bool = False  # or else a replacement, such as `-$2`


class DateFormat:
    """A format with an unknown field raises ValueError."""

    def __init__(self, format: str, of_file: bool = False) -> None:
        known = _FIELDS_OF_FILES if of_file else _FIELDS
        self._format = format
        self._fields: list[str] = []  # in the order of the pattern's groups
        parts = []
        for match in _PART.finditer(format):
            part = match[0]
            if part in known:
                self._fields.append(part)
                parts.append(f"({known[part][1]})")
            elif match["letter"] or part in "'[]{}#%":
                raise ValueError(f"{part} is not allowed in a date format. Use {', '.join(_FIELDS)} and 'text'")
            else:
                parts += [f"\\x{{{ord(character):x}}}" for character in match["quoted"] or part]
        self._pattern = sql.text(rf"\A{''.join(parts)}\z")
        self._groups = {known[field][0]: number for number, field in enumerate(self._fields, start=1)}

    def parsed(self, text: str) -> str:
        """SQL for a TIMESTAMP if the format has a zone, or else a TIMESTAMP_NTZ. It is NULL for other text."""
        kind = "TIMESTAMP" if "zone" in self._groups else "TIMESTAMP_NTZ"
        if len(self._groups) < len(self._fields):  # only the engine can tell whether two fields of one unit agree
            moment = f"CAST(try_to_timestamp({text}, {sql.text(self._format)}) AS {kind})"
        else:
            moment = f"try_cast({self._iso(text)} AS {kind})"
        return f"IF({text} RLIKE {self._pattern}, {moment}, NULL)"

    def _iso(self, text: str) -> str:
        pieces = [
            _Piece("20" * ("yy" in self._fields) + self._group("year", "1970") + "-"),
            self._month(text),
            _Piece(f"-{self._group('day', '1')} "),
            self._hour(text),
            _Piece(f":{self._group('minute', '0')}:{self._group('second', '0')}.{self._group('fraction', '0')}"),
            _Piece(self._group("zone", "")),
        ]
        parts = []
        for is_sql, run in groupby(pieces, key=lambda piece: piece.is_sql):
            texts = [piece.text for piece in run]
            parts += texts if is_sql else [f"regexp_replace({text}, {self._pattern}, '{''.join(texts)}')"]
        return f"concat({', '.join(parts)})"

    def _group(self, unit: str, default: str) -> str:
        return f"${self._groups[unit]}" if unit in self._groups else default

    def _extracted(self, text: str, unit: str) -> str:
        return f"regexp_extract({text}, {self._pattern}, {self._groups[unit]})"

    def _month(self, text: str) -> _Piece:
        if not {"MMM", "MMMM"} & set(self._fields):
            return _Piece(self._group("month", "1"))
        names = _MONTHS if "MMMM" in self._fields else ",".join(name[:3] for name in _MONTHS.split(","))
        # Not lower(), whose first call loads Unicode tables for three seconds.
        name = f"translate({self._extracted(text, 'month')}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')"
        return _Piece(f"CAST(find_in_set({name}, '{names}') AS STRING)", is_sql=True)

    def _hour(self, text: str) -> _Piece:
        is_of_half_day = bool({"h", "hh"} & set(self._fields))
        if "hour" not in self._groups or not (is_of_half_day or "half" in self._groups):
            return _Piece(self._group("hour", "0"))
        written = f"try_cast({self._extracted(text, 'hour')} AS INT)"
        is_after_noon = f"{self._extracted(text, 'half')} RLIKE '[Pp]'" if "half" in self._groups else "FALSE"
        hour = f"{written} % 12 + IF({is_after_noon}, 12, 0)"
        if not is_of_half_day:  # 13:00 AM is no time
            hour = f"IF({hour} = {written}, {written}, NULL)"
        return _Piece(f"CAST({hour} AS STRING)", is_sql=True)
