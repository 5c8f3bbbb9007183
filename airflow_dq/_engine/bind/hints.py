"""What to tell someone whose text cannot be read as a number or a time, by how that text looks."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from airflow_dq._core import sql
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import TEXT, Value
from airflow_dq._engine.bind.conversions import TextFormat


class Hint(NamedTuple):
    wanted: str  # "number" or "time"
    pattern: str  # in the syntax that Python, Java and Rust share
    fix: str


_DIGITS = "[+-]?[0-9][0-9.,]*"
_SERIAL = "[1-7][0-9]{4}([.,][0-9]+)?"  # the days since 1900
_WITH_COMMA = "[+-]?[0-9][0-9. ']*,[0-9][0-9,.]*"
_CURRENCY = "[$€£¥₹]"
# The first that fits is given.
HINTS = [
    Hint(
        "number",
        "[+-]?[0-9]{1,3}(,[0-9]{3}(,[0-9]{3})+|(,[0-9]{3})+[.][0-9]+|([.][0-9]{3})+,[0-9]+|[.][0-9]{3}([.][0-9]{3})+"
        "|([ '\u00a0\u202f\u2019][0-9]{3})+([.,][0-9]+)?)",
        "Some numbers hold a comma, point or space between their thousands: save them without these thousands "
        "separators, or remove those in repairs, as in replace(amount, ',', '')",
    ),
    Hint(
        "number",
        _WITH_COMMA,
        'Some numbers hold a comma: if it is the decimal mark, set the option decimal: ",". If it separates '
        "thousands, remove it in repairs",
    ),
    Hint(
        "time",
        conversions.LOCAL_DATE,
        "Some dates are not written as 2026-03-01: set the option dateFormat or timestampFormat",
    ),
    Hint(
        "time",
        _SERIAL,
        "Some dates look like a spreadsheet's serial numbers, such as 46082: format the cells as dates before you "
        "save them, or convert them in repairs, as in date_add(DATE '1899-12-30', int(day))",
    ),
    Hint(
        "number",
        f"[+-]?({_CURRENCY} ?|[A-Z]{{3}} ){_DIGITS}"
        f"|{_DIGITS}( ?({_CURRENCY}|%|°[CF]?)|[a-z]{{1,3}}| [A-Za-z/²³]{{1,7}})",
        "Some numbers have a unit or currency in the cell, such as 12 kg or $5: move it to the header, or remove it "
        "in repairs, as in regexp_replace(amount, '[^0-9.-]', '')",
    ),
    Hint(
        "number",
        "[\u2212\u2013][0-9][0-9.,]*|[(][0-9][0-9.,]*[)]|[0-9][0-9.,]*-",
        "Some negative numbers are written in brackets, with the minus last or with a typographic minus: save them "
        "as -5, or convert them in repairs",
    ),
    Hint(
        "number",
        "[+-]?[0-9.,]*[\uff10-\uff19][0-9\uff10-\uff19.,\uff0c\uff0e]*",
        "Some numbers have full-width digits: save them with the digits 0 to 9, or translate them in repairs",
    ),
]
SERIAL, DECIMAL_COMMA = map([hint.pattern for hint in HINTS].index, (_SERIAL, _WITH_COMMA))
COMPACT_DATES = "For dates such as 20260301, set the option dateFormat: yyyyMMdd, or compare with such a number"
# For text that looks like none of those.
OPTIONS = "Set the source's option decimal, dateFormat, timestampFormat or nullValue, or convert the column in repairs"

_Slip = tuple[Callable[[str], str], str]  # what mends it, and its name
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_HARD_TO_SEE: list[_Slip] = [
    (str.strip, "Some values have white space around them: trim them in repairs"),
    (
        partial(unicodedata.normalize, "NFC"),
        "Some values spell an accent as a character of its own (Unicode NFD): save them as NFC",
    ),
    (
        lambda text: text.translate(_FROM_FULL_WIDTH),
        "Some values have full-width letters or digits: save them as ordinary ones, or translate them in repairs",
    ),
    (
        lambda text: "".join(char for char in text if unicodedata.category(char) not in ("Cc", "Cf")),
        "Some values hold an invisible character, such as a zero-width space or a line break: remove it in repairs",
    ),
]
# Good text has these too, so they are a cause only where mending them gives an allowed value.
_ORDINARY: list[_Slip] = [
    (str.casefold, "Some values differ only in letter case"),
    (lambda text: text.rstrip(".,;:!") or text, "Some values differ only in a full stop or other mark at their end"),
]


def for_samples(texts: Iterable[str | None], wanted: str | None, text_format: TextFormat) -> str:
    """The fix for these values, which may also be readable ones."""
    present = [text.strip() for text in texts if text]
    for hint in _fitting(wanted):
        if hint.wanted == "time" and (text_format.date_format or text_format.timestamp_format):
            continue
        marks = str.maketrans(",.", ".,") if text_format.decimal == "," else {}
        unread = [
            t for t in present if hint.wanted == "time" or not re.fullmatch(conversions.NUMBER, t.translate(marks))
        ]
        if any(re.fullmatch(hint.pattern, text) for text in unread):
            return hint.fix
    return ""


def for_near_misses(texts: Iterable[str | None], allowed: Iterable[str] | None) -> str:
    """What makes these values look right and be wrong. Without the `allowed` values, it is only a likely cause."""
    present = [text for text in texts if text]
    if allowed is None:
        return next((cause for mended, cause in _HARD_TO_SEE if any(mended(text) != text for text in present)), "")
    for mended, cause in _HARD_TO_SEE + _ORDINARY:
        if not set(map(mended, present)).isdisjoint(map(mended, allowed)):
            return cause
    return ""


def _fitting(wanted: str | None) -> list[Hint]:
    """None stands for a number or a time. A serial number is then simply a number."""
    return [hint for hint in HINTS if hint.wanted == wanted or (wanted is None and hint.pattern != _SERIAL)]


def position(text: str, wanted: str | None) -> str:
    """SQL for the position in HINTS of the first that fits the text, or NULL."""
    cases = [
        f"WHEN {conversions.matches(f'trim({text})', hint.pattern)} THEN {HINTS.index(hint)}"
        for hint in _fitting(wanted)
    ]
    return f"CASE {' '.join(cases)} END"


def aggregate(value: Value, wanted: str | None, is_unreadable: str) -> str:
    """An aggregate that `sentence` turns into words."""
    is_text = value.text or isinstance(value.type, TEXT)
    found = position(value.as_text, wanted) if is_text else sql.literal(None)
    return f"min(IF({is_unreadable}, CAST({found} AS INT), NULL))"


def sentence(found: int | None) -> str:
    """What to add to a message."""
    return "" if found is None else f". {HINTS[found].fix}"
