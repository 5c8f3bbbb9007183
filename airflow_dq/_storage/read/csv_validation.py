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

    names: list[str] | None = None  # None until a record is seen, and empty without a header
    width: int = 0
    rows: int = 0
    parsed: int = 0  # in this process, also of the files that it left to the executors
    before_data: list[list[str]] = field(default_factory=list)  # titles, and a header that is not the first record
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
    name = found.names[position] if found.names else ""
    return name != f"_c{position}" and bool(name.strip(spellings.CHARACTERS))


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

    def validate(self, only_head: bool, most: int | None) -> bool:
        """Return False, and count no row, if more than `most` records follow the head and the executors can go on."""
        rows_before = self._found.rows
        records = self._records()
        before_data, head = self._read_head(records)
        if head:
            self._refuse_another_dialect(head)
            self._note_columns(head[0].fields)
            if self._dialect.header:
                before_data.append(head.pop(0).fields)
        skipped_by_spark = 1 if self._dialect.header else 0
        if len(before_data) > skipped_by_spark:
            self._found.before_data += before_data
        self._count(head)
        self._found.remarks.add(csv_extra_rows.of_units([record.fields for record in head]))
        if only_head:
            return True
        may_stop = most is not None and len(before_data) == skipped_by_spark  # they cannot tell a title from a record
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

    def _refuse_another_dialect(self, head: list[Record]) -> None:
        filled = [record for record in head if not _is_blank(record.fields)]
        if problems := csv_dialect.mismatches(filled, self._dialect):
            raise JobError(f"{self._path}: {'; and '.join(problems)}.")

    def _note_columns(self, first_record: list[str]) -> None:
        names = []
        if self._dialect.header:
            names = [name.strip() or f"_c{number}" for number, name in enumerate(first_record)]
        if self._found.names is None:
            self._found.names = names
            self._found.width = len(first_record)
            self._found.spellings = ColumnSpellings(len(first_record))
        elif [name.lower() for name in names] != [name.lower() for name in self._found.names]:
            raise JobError(
                f"{self._path} has a different header from the files before it. "
                "Give all files the same header, or check them as separate sources."
            )

    def _count(self, records: Iterable[_Numbered]) -> None:
        found = self._found
        for line, fields in records:
            if _is_blank(fields):
                found.has_blank_rows = True
            elif len(fields) == found.width:
                found.rows += 1
                found.spellings.note(fields)
                self._last_record = fields
            else:
                raise JobError(
                    f"{self._path}, line {line}: the record has {len(fields)} fields, not {found.width}. "
                    "Repair it, or check the options sep, quote and skipRows."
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
