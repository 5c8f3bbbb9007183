"""Validates CSV files before Spark reads them: small ones in this process, and large ones on the executors."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import IO

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind import spellings
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.read import csv_dialect, csv_extra_rows, csv_screening
from airflow_dq._storage.read.csv_dialect import MAX_FIELD_LENGTH, SEPARATORS, CsvDialect, Record
from airflow_dq._storage.read.csv_spellings import ColumnSpellings
from airflow_dq._storage.read.text_files import open_text, wrong_encoding

RECORDS_HERE = 100_000  # parsing this many takes less time than starting a query
_TAIL_BYTES = 65_536
_STAND_IN_SEPARATOR = "\x1f"  # for one of several characters, which Python's parser does not take

# A record and the line on which it starts. A plain tuple, because one is made for every record of a file.
_Numbered = tuple[int, list[str]]


@dataclass
class CsvFindings:
    """What validation has learnt about all files of a source."""

    names: list[str] | None = None  # up to the last that is not empty. None until a record is seen
    width: int = 0  # the most fields that a header or a record has
    filled: int = 0  # those up to the last that has a name or a value
    rows: int = 0
    parsed: int = 0  # in this process, also of the files that it left to the executors
    before_data: list[list[str]] = field(default_factory=list)  # titles, and a header that is not the first record
    headers: list[list[str]] = field(default_factory=list)  # the others
    has_blank_rows: bool = False
    has_quoted_line_breaks: bool = False
    line_ends: set[str] = field(default_factory=set)
    remarks: set[str] = field(default_factory=set)
    spellings: ColumnSpellings = field(default_factory=lambda: ColumnSpellings(0))


def validate(env: SparkEnvironment, listing: Listing, dialect: CsvDialect, only_head: bool) -> CsvFindings:
    """With `only_head`, read no more of each file than it takes to find its header."""
    store, found = env.store(listing.root), CsvFindings()

    def parse(path: str, most: int | None) -> bool:
        with open_text(store, path, dialect.encoding, newline="") as text:
            return _FileValidator(path, text, dialect, found).validate(only_head, most)

    may_leave = csv_screening.is_possible(env, dialect)
    left = [
        path for path in listing.paths if not parse(path, max(RECORDS_HERE - found.parsed, 0) if may_leave else None)
    ]
    if left and not found.has_quoted_line_breaks:
        screened = csv_screening.screen(env, left, dialect, found.width, found.spellings.settle())
        if not screened.doubtful:
            for position, lines in screened.misspelt.items():
                if lines > len(left) * _header_is_text(found, position):
                    found.spellings.forget(position)
            found.rows += screened.records - len(left) * dialect.header
            found.has_blank_rows |= screened.has_blank_rows
            found.remarks.add(csv_extra_rows.of_totals(_last_record(store, left[-1], dialect)))
        left = screened.doubtful or []
    for path in left:
        parse(path, None)
    found.line_ends &= {"\r\n", "\n", "\r"}  # the last line may end in any character
    return found


def _header_is_text(found: CsvFindings, position: int) -> bool:
    """Whether each file's header is sure to be among the lines that depart from this column's spelling."""
    return bool(found.names and found.names[position].strip(spellings.CHARACTERS))


def _last_record(store: Store, path: str, dialect: CsvDialect) -> list[str]:
    """Of a file whose records are lines. The end of a compressed one is out of reach."""
    if layout.is_compressed(path):
        return []
    with store.open(path) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        _, *lines = file.read().splitlines()
    records = csv_dialect.parser((line.decode() for line in lines), dialect.separator, dialect, strict=False)
    return [[], *(fields for fields in records if fields and not _is_blank(fields))][-1]


class _FileValidator:
    def __init__(self, path: str, text: IO[str], dialect: CsvDialect, found: CsvFindings) -> None:
        self._path = path
        self._text = text
        self._dialect = dialect
        self._found = found
        # The last line that the parser has taken.
        self._line_number = 0
        self._line = ""
        self._last_record: list[str] = []
        self._header: list[str] = []
        # The fields of the file's first line, and of each record. They differ where only one ends in a separator.
        self._header_width = 0
        self._width = 0

    def validate(self, only_head: bool, most: int | None) -> bool:
        """Return False, and count no row, if more than `most` records follow the head and the executors can go on."""
        rows_before = self._found.rows
        records = self._records()
        before_data, head = self._read_head(records)
        if head:
            self._note_columns([record for record in head if not _is_blank(record.fields)], only_head)
            if self._dialect.header:
                before_data.append(head.pop(0).fields)
        skipped_by_spark = 1 if self._dialect.header else 0
        if len(before_data) > skipped_by_spark:
            self._found.before_data += before_data
        else:
            self._found.headers += before_data
        self._count(head)
        self._found.remarks.add(csv_extra_rows.of_units([record.fields for record in head]))
        if only_head:
            self._found.filled = self._found.width  # any later record may fill a field
            return True
        # The executors cannot tell a title from a record, nor whether a last field is ever filled.
        is_plain = len(before_data) == skipped_by_spark and self._header_width == self._width == self._found.filled
        may_stop = most is not None and is_plain
        self._count(islice(records, most) if may_stop else records)
        self._found.parsed += self._found.rows - rows_before
        if may_stop and next(records, None):
            self._found.rows = rows_before
            return False
        self._found.remarks.add(csv_extra_rows.of_totals(self._last_record))
        return True

    def _read_head(self, records: Iterator[_Numbered]) -> tuple[list[list[str]], list[Record]]:
        """The skipped and blank records at the top of the file, and the first records after those."""
        skipped: list[list[str]] = []
        for line, fields in records:
            states_separator = line == 1 and csv_dialect.SEPARATOR_LINE.fullmatch(self._line)
            if line > self._dialect.skip_rows and not states_separator and not _is_blank(fields):
                following = [Record(*record) for record in islice(records, csv_dialect.HEAD_RECORDS)]
                return skipped, [Record(line, fields), *following]
            skipped.append(fields)
        return skipped, []

    def _note_columns(self, head: list[Record], only_head: bool) -> None:
        found, first = self._found, head[0].fields
        self._header_width = self._width = len(first)
        names = []
        if self._dialect.header:
            csv_dialect.refuse_title(self._path, head, self._dialect)
            self._header = first if len(first) > 1 else []  # one value alone may equal its column's name
            names = [name.strip() for name in first[: csv_dialect.filled_width(first)]]
            # All records must then be alike: one extra field here and there is a separator inside a value.
            if head[1:] and len(head[1].fields) >= len(names) and not any(map(str.strip, head[1].fields[len(first) :])):
                self._width = len(head[1].fields)
        if found.names is None:
            found.names, found.width, found.filled = names, len(first), len(names)
            found.spellings = ColumnSpellings(len(names or first))
        elif [name.lower() for name in names] != [name.lower() for name in found.names]:
            raise JobError(
                f"{self._path} has a different header from the files before it. "
                "Give all files the same header and separator, or check them as separate sources."
            )
        if not self._dialect.header:
            self._header_width = self._width = found.width
        if only_head and not self._header_width == self._width == found.width:
            raise JobError(f"{self._path}: only some lines end in a separator. Remove the option proofread to read it.")
        found.width = max(found.width, self._header_width, self._width)

    def _count(self, records: Iterable[_Numbered]) -> None:
        found, width = self._found, self._width
        for line, fields in records:
            if _is_blank(fields):
                found.has_blank_rows = True
                continue
            if len(fields) != width:
                raise self._wrong_width(line, len(fields), width)
            if fields == self._header:
                raise JobError(f"{self._path}, line {line} repeats the header, as in joined files. Remove it.")
            if width > min(found.filled, self._header_width):
                filled = csv_dialect.filled_width(fields)
                if filled > self._header_width:
                    raise self._wrong_width(line, filled, self._header_width)
                found.filled = max(found.filled, filled)
            found.rows += 1
            found.spellings.note(fields)
            self._last_record = fields

    def _wrong_width(self, line: int, found: int, expected: int) -> JobError:
        like = " like the first record" if expected != self._header_width else ""
        return JobError(
            f"{self._path}, line {line}: the record has {found} fields, not {expected}{like}. "
            "Repair it, or check the options sep, quote, skipRows and ignoreLeadingWhiteSpace."
        )

    def _lines(self) -> Iterator[str]:
        separator, comment = self._dialect.separator, self._dialect.comment
        for line in self._text:
            self._line_number += 1
            self._line = line
            if self._line_number == 1 and "\0" in line:  # UTF-16 that was read as another encoding
                raise wrong_encoding(self._path, self._dialect.encoding)
            if comment and line.startswith(comment):
                yield "\n"
            else:
                yield line.replace(separator, _STAND_IN_SEPARATOR) if len(separator) > 1 else line

    def _records(self) -> Iterator[_Numbered]:
        """Each record that is not an empty line."""
        dialect = self._dialect
        separator = dialect.separator if len(dialect.separator) == 1 else _STAND_IN_SEPARATOR
        first_line = 1
        try:
            for fields in csv_dialect.parser(self._lines(), separator, dialect, strict=True):
                if self._line_number > first_line:
                    self._found.has_quoted_line_breaks = True
                self._found.line_ends.add("\r\n" if self._line.endswith("\r\n") else self._line[-1])
                if fields:
                    yield first_line, fields
                first_line = self._line_number + 1
        except csv.Error as error:
            raise JobError(f"{self._path}, line {first_line}: {self._explain(error)}") from None

    def _explain(self, error: csv.Error) -> str:
        if "expected after" not in str(error):
            return f"a quote is never closed, or a field is over the limit of {MAX_FIELD_LENGTH:,} characters."
        without_own_separator = self._line.replace(f'"{self._dialect.separator}', "")
        other_separator = re.search(r'"([;\t|,])', without_own_separator)
        if other_separator and not self._found.rows:
            return (
                f"a quoted field ends before another separator. Set the option sep: {SEPARATORS[other_separator[1]]}."
            )
        return 'text follows a closing quote. Double each quote inside a field, or set the option escape: "\\\\".'


def _is_blank(fields: list[str]) -> bool:
    """A spreadsheet saves an empty row as separators alone. The first field settles it for most records."""
    return not fields[0].strip(" ") and not "".join(fields).strip(" ")
