"""How a CSV file is laid out: its separator, and signs in its first records that the options describe it wrongly."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, tee
from typing import NamedTuple

# Each common separator, as it is written in a suite.
SEPARATORS = {";": '";"', "\t": '"\\t"', "|": '"|"', ",": '","'}
MAX_FIELD_LENGTH = 16_000_000
HEAD_RECORDS = 30  # how many are looked at to find the separator, and to tell a header from a title
SEPARATOR_LINE = re.compile(r'(?i)"?sep=(.)"?(?:\1*)[\r\n]*')  # the first line, as Excel reads it


@dataclass(frozen=True)
class CsvDialect:
    separator: str = ","
    quote: str = '"'
    escape: str = '"'
    comment: str | None = None
    encoding: str = "UTF-8"
    header: bool = True
    skip_rows: int = 0
    skips_leading_spaces: bool | None = None  # None where it is not stated


class Record(NamedTuple):
    line: int  # on which it starts
    fields: list[str]


def mismatches(head: list[Record], dialect: CsvDialect) -> list[str]:
    """Each way in which a file's first records contradict the dialect, with the option that corrects it."""
    found = []
    if dialect.header and (line := _header_line_below_title(head)):
        found.append(
            f"line {head[0].line} names fewer columns than line {line} has. If it is a title above the "
            f"header, set the option skipRows: {line - 1}"
        )
    if not found and dialect.skips_leading_spaces is None and _has_spaces_after_separators(head):
        found.append("a space follows each separator. Set the option ignoreLeadingWhiteSpace to true or false")
    return found


def separator_of(lines: Iterable[str], dialect: CsvDialect) -> str:
    """The separator that makes a table of a file's first records. The dialect's own comes first.

    Not csv.Sniffer, which guesses quotes too, and so misreads files that the dialect's separator reads well.
    """
    candidates = list(dict.fromkeys([dialect.separator, *SEPARATORS]))
    opening, *copies = tee(lines, len(candidates) + 1)
    if stated := SEPARATOR_LINE.fullmatch(next(opening, "")):
        return stated[1]
    heads = {separator: _head(copy, separator, dialect) for separator, copy in zip(candidates, copies)}
    widths = {separator: [len(fields) for fields in head] for separator, head in heads.items() if head}
    tables = [separator for separator, found in widths.items() if found[0] > 1 and len(set(found)) == 1]
    if dialect.separator in tables or dialect.separator not in widths:
        return dialect.separator
    # A character that the header lacks is part of the values, unless that header is a title.
    first_field = heads[dialect.separator][0][0]
    starts_with_title = len(first_field.split()) > 1
    possible = tables or [separator for separator, found in widths.items() if found[0] > 1 or starts_with_title]
    return max(possible, key=lambda separator: _commonest(widths[separator]), default=dialect.separator)


def _head(lines: Iterable[str], separator: str, dialect: CsvDialect) -> list[list[str]]:
    below_title = islice(lines, dialect.skip_rows, None)
    data = (line for line in below_title if not (dialect.comment and line.startswith(dialect.comment)))
    filled = (fields for fields in parser(data, separator, dialect, strict=False) if "".join(fields).strip())
    try:
        return list(islice(filled, HEAD_RECORDS))
    except csv.Error:  # validation says what is wrong
        return []


def parser(lines: Iterable[str], separator: str, dialect: CsvDialect, strict: bool) -> Iterable[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_LENGTH))
    return csv.reader(
        lines,
        delimiter=separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=None if dialect.escape in (dialect.quote, "", '"') else dialect.escape,
        skipinitialspace=bool(dialect.skips_leading_spaces),
        strict=strict,
    )


def _header_line_below_title(head: list[Record]) -> int | None:
    """The line of the first full record, if the record before all others is too short to be the header."""
    widths = [_filled_width(record.fields) for record in head]
    usual = _commonest(widths)
    if widths[0] < usual and (len(head) > 2 or widths[0] == 1):
        return next(record.line for record, width in zip(head, widths) if width >= usual)
    return None


def _has_spaces_after_separators(head: list[Record]) -> bool:
    if len(head) < 2 or not any(head[0].fields[1:]):
        return False
    return all(value.startswith(" ") for record in head for value in record.fields[1:] if value)


def _filled_width(fields: list[str]) -> int:
    """The number of fields, without the empty ones at the end."""
    return max((number for number, value in enumerate(fields, start=1) if value.strip()), default=0)


def _commonest(widths: list[int]) -> int:
    """In a tie, the greatest."""
    return max(widths, key=lambda width: (widths.count(width), width))
