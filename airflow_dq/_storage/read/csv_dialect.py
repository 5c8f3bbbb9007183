"""How a CSV file is laid out, as its options and its first records tell."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, tee
from typing import NamedTuple

from airflow_dq._core.errors import JobError

# Each common separator, as it is written in a suite.
SEPARATORS = {";": '";"', "\t": '"\\t"', "|": '"|"', ",": '","'}
MAX_FIELD_LENGTH = 16_000_000
HEAD_RECORDS = 30  # how many are looked at to find the separator, and to tell a header from a title
SEPARATOR_LINE = re.compile(r'(?i)"?sep=(.)"?(?:\1*)[\r\n]*')  # the first line, as Excel reads it
NUMBER = re.compile(r" *[+-]?[0-9][0-9.,]* *")


@dataclass(frozen=True)
class CsvDialect:
    separator: str = ","
    quote: str = '"'
    escape: str = '"'
    comment: str | None = None
    encoding: str = "UTF-8"
    header: bool = True
    skip_rows: int = 0
    states_skip_rows: bool = False
    skips_leading_spaces: bool = False


class Record(NamedTuple):
    line: int  # on which it starts
    fields: list[str]


def separator_of(path: str, lines: Iterable[str], dialect: CsvDialect) -> str:
    """The separator that makes a table of a file's first records. Where two could, the file is refused.

    Not csv.Sniffer, which guesses quotes too, and so misreads files that the dialect's separator reads well.
    """
    candidates = list(dict.fromkeys([dialect.separator, *SEPARATORS]))
    opening, *copies = tee(lines, len(candidates) + 1)
    if stated := SEPARATOR_LINE.fullmatch(next(opening, "")):
        return stated[1]
    heads = {separator: _head(copy, separator, dialect) for separator, copy in zip(candidates, copies)}
    widths = {separator: [len(fields) for fields in head] for separator, head in heads.items() if head}
    tables = [separator for separator, found in widths.items() if found[0] > 1 and len(set(found)) == 1]
    if dialect.separator not in widths or dialect.separator == "\t" in tables:  # the name .tsv says so
        return dialect.separator
    if tables:
        rivals = [separator for separator, found in widths.items() if min(found) > 1]
        return _only_one(path, {separator: heads[separator] for separator in rivals}, tables, dialect)
    # A character that the header lacks is part of the values, unless that header is a title.
    first_field = heads[dialect.separator][0][0]
    starts_with_title = len(first_field.split()) > 1
    possible = [separator for separator, found in widths.items() if found[0] > 1 or starts_with_title]
    return max(possible, key=lambda separator: _commonest(widths[separator]), default=dialect.separator)


def _only_one(path: str, heads: dict[str, list[list[str]]], tables: list[str], dialect: CsvDialect) -> str:
    """Each of these splits every record. One that splits inside quotes leaves more of them in the fields."""
    quotes = {separator: "".join(map("".join, head)).count(dialect.quote or "\0") for separator, head in heads.items()}
    likely = [separator for separator, count in quotes.items() if count == min(quotes.values())]
    # A separator that gives fewer fields, and unequal numbers of them, is part of the values.
    widest = max((len(heads[separator][0]) for separator in likely if separator in tables), default=0)
    likely = [separator for separator in likely if separator in tables or len(heads[separator][0]) >= widest]
    if len(likely) > 1:
        choices = " or ".join(SEPARATORS[separator] for separator in likely)
        raise JobError(f"{path} could be split at {choices}. Set the option sep to the one that it uses.")
    return likely[0]


def _head(lines: Iterable[str], separator: str, dialect: CsvDialect) -> list[list[str]]:
    records = parser(_data_lines(lines, dialect), separator, replace(dialect, skips_leading_spaces=True), strict=False)
    try:
        return list(islice((fields for fields in records if "".join(fields).strip()), HEAD_RECORDS))
    except csv.Error:  # validation says what is wrong
        return []


def _data_lines(lines: Iterable[str], dialect: CsvDialect) -> Iterable[str]:
    below_title = islice(lines, dialect.skip_rows, None)
    return (line for line in below_title if not (dialect.comment and line.startswith(dialect.comment)))


def has_spaces_after_separators(lines: Iterable[str], dialect: CsvDialect) -> bool:
    """Whether a space follows each separator in a file's first lines, unless a quote or an empty field does."""
    data = (line for line in _data_lines(lines, dialect) if line.strip() and not SEPARATOR_LINE.fullmatch(line))
    text = "".join(islice(data, HEAD_RECORDS))
    outside_quotes = "".join(text.split(dialect.quote)[::2]) if dialect.quote else text
    after = [list(filter(None, line.split(dialect.separator)[1:])) for line in outside_quotes.splitlines()]
    return any(after[:1]) and all(field.startswith(" ") for fields in after for field in fields)


def parser(lines: Iterable[str], separator: str, dialect: CsvDialect, strict: bool) -> Iterable[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_LENGTH))
    return csv.reader(
        lines,
        delimiter=separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=None if dialect.escape in (dialect.quote, "", '"') else dialect.escape,
        skipinitialspace=dialect.skips_leading_spaces,
        strict=strict,
    )


def refuse_title(path: str, head: list[Record], dialect: CsvDialect) -> None:
    """The first record may be a title if it names fewer columns than the others fill."""
    widths = [filled_width(record.fields) for record in head]
    named, usual = widths[0], _commonest(widths)
    if named >= usual or (len(head) <= 2 and named > 1):
        return
    full = next(record for record, width in zip(head, widths) if width >= usual)
    fix = f"If it is a title above the header, set the option skipRows: {full.line - 1}."
    if len(head[0].fields) >= usual:  # a spreadsheet pads a title, and also a header whose last names are empty
        is_above_data = any(map(NUMBER.fullmatch, full.fields))
        if dialect.states_skip_rows and not dialect.skip_rows:
            return
        if 2 * named > usual and (is_above_data or dialect.states_skip_rows):
            return
        if not dialect.skip_rows:
            fix += " If it is the header, set skipRows: 0."
    raise JobError(f"{path}: line {head[0].line} names fewer columns than line {full.line} has. {fix}")


def filled_width(fields: list[str]) -> int:
    """The number of fields, without the empty ones at the end."""
    return max((number for number, value in enumerate(fields, start=1) if value.strip()), default=0)


def _commonest(widths: list[int]) -> int:
    """In a tie, the greatest."""
    return max(widths, key=lambda width: (widths.count(width), width))
