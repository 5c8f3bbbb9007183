"""Recognises how a text column writes its dates, where that is not ISO 8601."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import product

_DAYS = [
    *(order.replace("-", mark) for mark in "/.-" for order in ("dd-MM-yyyy", "MM-dd-yyyy", "dd-MM-yy", "MM-dd-yy")),
    *("yyyy/MM/dd", "yyyy.MM.dd", "yyyyMMdd", "dd-MMM-yyyy", "dd-MMM-yy", "dd MMM yyyy", "dd MMMM yyyy"),
    *("MMM dd, yyyy", "MMMM dd, yyyy", "MMM dd yyyy"),
]
_CLOCKS = ("", " HH:mm", " HH:mm:ss", " hh:mm a", " hh:mm:ss a")
_IN_PYTHON = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "dd": "%d"}
_IN_PYTHON |= {"HH": "%H", "hh": "%I", "mm": "%M", "ss": "%S", "a": "%p"}
_FIELD = re.compile("|".join(_IN_PYTHON))
_TRIED = 50


def of(texts: list[str]) -> list[str]:
    """The formats that read nearly all of these texts. There are two where day and month could be either way round."""
    distinct = list(dict.fromkeys(texts))
    spread = distinct[:: len(distinct) // _TRIED + 1]
    if not any(re.fullmatch(r"(?=.*\d\d)[\w ,./:-]{6,40}", text) for text in spread[:10]):
        return []
    return list(_readable(spread, texts))


def _readable(spread: list[str], texts: list[str]) -> Iterator[str]:
    for day, clock in product(_DAYS, _CLOCKS):
        python = _FIELD.sub(lambda field: _IN_PYTHON[field[0]], day + clock)
        if not any(_parsed(text, python) for text in spread[:10]):
            continue
        read = {text: moment for text in spread if (moment := _parsed(text, python))}
        if sum(text in read for text in texts) > 0.9 * sum(text in spread for text in texts):
            is_padded = all(len(moment.strftime(python)) == len(text) for text, moment in read.items())
            has_short_field = any(min(moment.day, moment.month) < 10 for moment in read.values())  # 10/15 shows nothing
            is_padded = is_padded and (has_short_field or day == "yyyyMMdd")
            if is_padded or day != "yyyyMMdd":
                yield day + clock if is_padded else re.sub(r"\b(dd|MM|HH|hh)\b", lambda two: two[0][0], day + clock)


def _parsed(text: str, format: str) -> datetime | None:
    try:
        moment = datetime.strptime(text, format)
    except ValueError:
        return None
    return moment if 1800 < moment.year < 2200 else None
