"""Reads CSV as text columns, so that no value changes and no record goes missing."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import count

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError, SourceMissing
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.backends.file_io import CsvParsing, is_utf8
from airflow_dq._engine.bind import profiles
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read import csv_dialect, csv_lines, csv_validation
from airflow_dq._storage.read.csv_dialect import CsvDialect
from airflow_dq._storage.read.csv_validation import CsvFindings
from airflow_dq._storage.read.text_files import TextOptions, open_text, text_table

_UNIT_SEPARATOR = "\x1f"
_BYTE_ORDER_MARK = "\ufeff"


def read(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> Table:
    options = TextOptions(location)
    options.require_used("CSV")
    declared = env.parse_schema(location.schema)
    if not is_utf8(options.encoding):
        env.backend.require(Feature.OTHER_ENCODINGS)
    dialect = _dialect(env, location, options, listing)
    found = csv_validation.validate(env, listing, dialect, only_head=not options.validates)
    if found.has_quoted_line_breaks and not options.flag("multiLine", default=True):
        raise JobError(f"{location} has line breaks inside quotes. Remove the option multiLine.")
    headings = _headings(location, found, list(declared))
    names = _unique(headings)

    # Fields are read by position, because a header's names may be repeated or empty.
    fields = [f"__dq_field{number}" for number in range(max(len(names), found.width))]
    rows = _records(env, location, listing, dialect, options, found, fields)
    # Without a header, a byte-order mark would be part of the first value.
    values = fields if dialect.header else [_without_byte_order_mark(fields[0]), *fields[1:]]
    columns = [f"{_cleaned(value, options)} AS {sql.name(name)}" for value, name in zip(values, names)]
    rows = rows.selectExpr(*columns, *map(sql.name, listing.partitions))

    table = text_table(location, rows, declared, expected_rows=found.rows if options.validates else None)
    table.written_order.extend(names if dialect.header else [])
    firsts = {name.lower(): name for name in names if name.lower() not in map(str.lower, declared)}
    for heading, name in zip(headings, names):
        if name != heading and heading.lower() in firsts:
            table.repeated.setdefault(firsts[heading.lower()], name)
    if options.flag("inferSchema"):
        undeclared = [name for name in rows.columns if name.lower() not in map(str.lower, declared)]
        table.declared.update(profiles.lossless_types(rows, undeclared, options.text_format))
    table.remarks.extend(sorted(filter(None, found.remarks)))
    if options.validates and options.text_format == TextFormat():
        table.spellings.update({names[position]: one for position, one in found.spellings.found().items()})
    return table


def _dialect(env: SparkEnvironment, location: ResolvedLocation, options: TextOptions, listing: Listing) -> CsvDialect:
    if not options.get("skipRows", "0").isdecimal():
        raise JobError(f"{location}: the option skipRows must be a number of lines.")
    if any(len(options.get(name, "")) > 1 for name in ("quote", "escape", "comment")):
        raise JobError(f"{location}: the options quote, escape and comment take one character.")
    separator = options.either("sep", "delimiter", "").replace("\\t", "\t")
    is_tsv = "tsv" in (location.format, layout.extension(listing.files[0]))
    quote = options.get("quote", '"')
    dialect = CsvDialect(
        separator=separator or ("\t" if is_tsv else ","),
        quote=quote,
        escape=options.get("escape", "") or quote,
        comment=options.given.get("comment"),
        encoding=options.encoding,
        header=options.flag("header", default=True),
        skip_rows=int(options.get("skipRows", "0")),
        states_skip_rows="skiprows" in options.given,
        skips_leading_spaces=options.flag("ignoreLeadingWhiteSpace"),
    )
    opened = partial(open_text, env.store(listing.root), listing.paths[0], dialect.encoding, newline="")
    if not separator:
        with opened() as text:
            dialect = replace(dialect, separator=csv_dialect.separator_of(listing.paths[0], text, dialect))
    if "ignoreleadingwhitespace" not in options.given:
        with opened() as text:
            dialect = replace(dialect, skips_leading_spaces=csv_dialect.has_spaces_after_separators(text, dialect))
    return dialect


def _headings(location: ResolvedLocation, found: CsvFindings, declared: list[str]) -> list[str]:
    """A separator at the end of each line makes no column, unless the schema names it."""
    if found.names:
        headings = [name or f"_c{number}" for number, name in enumerate(_with_width(found.names, found.width))]
        while len(headings) > found.filled and headings[-1] not in map(str.lower, declared):
            headings.pop()
        return headings
    headings = declared or [f"_c{number}" for number in range(found.width)]
    if not headings:
        raise SourceMissing(f"{location} is empty: it has no header and no rows.")
    if found.width and not found.filled <= len(headings) <= found.width:
        raise JobError(
            f"{location} has {found.width} columns and no header, but its schema names {len(headings)}. "
            "Name every column in the schema, in order."
        )
    return headings


def _unique(headings: list[str]) -> list[str]:
    """The second column that is headed `currency` becomes `currency_2`."""
    names, seen, taken = [], set(), {heading.lower() for heading in headings}
    for heading in headings:
        name = heading
        if heading.lower() in seen:
            name = next(numbered for n in count(2) if (numbered := f"{heading}_{n}").lower() not in taken)
            taken.add(name.lower())
        seen.add(heading.lower())
        names.append(name)
    return names


def _records(
    env: SparkEnvironment,
    location: ResolvedLocation,
    listing: Listing,
    dialect: CsvDialect,
    options: TextOptions,
    found: CsvFindings,
    fields: list[str],
) -> DataFrame:
    if dialect.skips_leading_spaces and not env.backend.supports(Feature.CSV_LEADING_SPACES):
        if found.has_quoted_line_breaks or not (options.validates and csv_lines.can_split(dialect)):
            detail = "beside line breaks in quotes, or the options proofread, escape or quote"
            env.backend.require(Feature.CSV_LEADING_SPACES, detail)
        rows = csv_lines.split(env, listing, dialect, fields)
        return _only_data_records(rows, fields, found.before_data + found.headers)
    schema = types.StructType([types.StructField(name, types.StringType()) for name in fields + listing.partitions])
    rows = files.load(env, listing, "csv", _reader_options(env, location, dialect, options, found), schema)
    has_other_rows = found.has_blank_rows or found.before_data or not options.validates
    return _only_data_records(rows, fields, found.before_data) if has_other_rows else rows


def _reader_options(
    env: SparkEnvironment, location: ResolvedLocation, dialect: CsvDialect, options: TextOptions, found: CsvFindings
) -> dict[str, str]:
    if len(dialect.separator.encode()) > 1:
        env.backend.require(Feature.READER_SETTINGS, "such as an option sep of several characters or outside ASCII")
    # Line by line, Spark can split a file among tasks, but only in UTF-8 and without quoted line breaks.
    may_have_unseen_line_breaks = not options.validates and options.flag("multiLine", default=True)
    is_multiline = found.has_quoted_line_breaks or may_have_unseen_line_breaks or not is_utf8(dialect.encoding)
    parsing = CsvParsing(
        source=str(location),
        encoding=dialect.encoding,
        is_multiline=is_multiline,
        line_ends=found.line_ends,
        # Titles and blank rows may be short. Validation has refused any other short record.
        allows_short_records=options.validates or bool(found.before_data),
        skips_leading_spaces=dialect.skips_leading_spaces,
    )
    return {
        "sep": dialect.separator,
        "quote": dialect.quote or "\0",  # as Spark reads "", which Sail would take for the default
        "escape": dialect.escape or "\0",
        "header": str(dialect.header).lower(),
        "multiLine": str(is_multiline).lower(),
        **({"comment": dialect.comment} if dialect.comment else {}),
        **env.backend.file_io.csv_options(env.spark, parsing),
    }


def _only_data_records(rows: DataFrame, fields: list[str], before_data: list[list[str]]) -> DataFrame:
    """Leave out blank rows, and the titles and header that Spark has taken for data."""
    texts = ", ".join([_without_byte_order_mark(fields[0]), *(f"coalesce({field}, '')" for field in fields[1:])])
    rows = rows.where(f"trim(concat({texts})) <> ''")
    if before_data:
        # Spark's rows have no line numbers, so these records are recognised by their content.
        unwanted = sorted({_UNIT_SEPARATOR.join(_with_width(record, len(fields))) for record in before_data})
        content = f"concat_ws({sql.text(_UNIT_SEPARATOR)}, {texts})"
        rows = rows.where(f"{content} NOT IN ({', '.join(map(sql.text, unwanted))})")
    return rows


def _with_width(record: list[str], width: int) -> list[str]:
    """Padded or cut, as Spark reads it."""
    return (record + [""] * width)[:width]


def _without_byte_order_mark(field: str) -> str:
    return f"replace(coalesce({field}, ''), '{_BYTE_ORDER_MARK}', '')"


def _cleaned(value: str, options: TextOptions) -> str:
    """SQL for a field's text, or NULL where it is empty or equals the option nullValue."""
    if options.flag("ignoreTrailingWhiteSpace"):
        value = f"rtrim({value})"
    null_word = options.get("nullValue", "")
    return f"nullif(nullif({value}, ''), {sql.text(null_word)})" if null_word else f"nullif({value}, '')"
