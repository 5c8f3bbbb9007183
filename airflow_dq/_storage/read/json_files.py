"""Reads JSON, so that no value changes and no record or field goes missing."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pyspark.sql import types

from airflow_dq._core.errors import JobError, SourceMissing
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.backends.file_io import is_utf8
from airflow_dq._engine.bind.columns import PLAIN
from airflow_dq._engine.bind.dataset import Table
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.read import nesting
from airflow_dq._storage.read.json_types import Number, Place
from airflow_dq._storage.read.text_files import TextOptions, open_text, text_table, wrong_encoding

# These are applied here. All other options go to Spark's reader.
_OWN_OPTIONS = (
    *("encoding", "charset", "proofread", "decimal", "dateformat", "timestampformat"),
    *("pathglobfilter", "recursivefilelookup"),
)
_INFERENCE_OPTIONS = {"primitivesasstring", "prefersdecimal", "infertimestamp", "dropfieldifallnull"}


@dataclass
class _Findings:
    """What validation has learnt about all files of a source."""

    top: Place
    records: int = 0
    has_arrays: bool = False  # of records


def read(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> Table:
    options = TextOptions(location)
    declared = env.parse_schema(location.schema)
    is_multiline = options.flag("multiLine")
    if is_multiline or not is_utf8(options.encoding) or not options.validates:
        env.backend.require(Feature.JSON_READER_OPTIONS)
    file_io = env.backend.file_io
    reader_options = {name: value for name, value in options.given.items() if name not in _OWN_OPTIONS}
    found = _Findings(Place("", "", types.StructType([types.StructField(*column) for column in declared.items()])))
    if options.validates:
        for path in listing.paths:
            _validate_file(env.store(listing.root), path, options.encoding, is_multiline, found)
        if not (found.records or declared):
            raise SourceMissing(f"{location} has no records, so its columns are unknown. Give it a schema.")
        if found.has_arrays or not found.top.is_regular:
            env.backend.require(Feature.IRREGULAR_JSON)
    records = found.records if options.validates else None
    is_inferred_here = records == 0 or (options.validates and not _INFERENCE_OPTIONS & reader_options.keys())
    reader_options.update(file_io.json_options(env.spark, options.encoding, records))
    if is_inferred_here:
        schema = _schema_to_read(found.top.struct(reads_declared_as_text=True), {}, listing.partitions)
    else:
        schema = _schema_to_read(files.json_schema(env, listing, reader_options), declared, listing.partitions)
    nesting.require_within_limit(env, schema, str(location))
    rounded = next(found.top.long_fractions_as_text(schema), None)
    if rounded and not file_io.keeps_json_numbers(env.spark, options.encoding):
        raise JobError(
            f"{location}: {rounded} has numbers with more digits than a double holds. Spark keeps those only from "
            "version 4 on, and only in UTF-8. Write them in quotes, or state the type DOUBLE in schema to round them."
        )
    load = partial(files.load, env, listing)
    rows = file_io.read_json(load, reader_options, schema, listing.partitions, found.top.has_delicate_numbers)
    table = text_table(location, rows, declared, expected_rows=records)
    return replace(table, written_order=list(found.top.fields))


def _schema_to_read(
    inferred: types.StructType, declared: dict[str, types.DataType], partitions: list[str]
) -> types.StructType:
    """Declared scalars are read as text, so that a value of the wrong type is a violation and not a crash."""
    columns = {column.name.lower(): column for column in inferred}
    for name, kind in declared.items():
        name_in_file = columns[name.lower()].name if name.lower() in columns else name
        columns[name.lower()] = types.StructField(name_in_file, types.StringType() if isinstance(kind, PLAIN) else kind)
    for name in partitions:
        columns[name.lower()] = types.StructField(name, types.StringType())
    return types.StructType(list(columns.values()))


def _validate_file(store: Store, path: str, encoding: str, is_multiline: bool, found: _Findings) -> None:
    """Parse the file strictly."""
    with open_text(store, path, encoding, newline=None) as text:
        documents = [text.read()] if is_multiline else text
        for line, document in enumerate(documents, start=1):
            if "\0" in document:  # UTF-16 that was read as another encoding
                raise wrong_encoding(path, encoding)
            if document.strip():
                _validate_document(document, path, line, is_multiline, found)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


_DECODER = json.JSONDecoder(
    object_pairs_hook=_refuse_repeated_keys,
    parse_float=Number,
    parse_int=Number,
    parse_constant=lambda name: Number("0.0"),  # NaN and Infinity need a double, as that does
)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _validate_document(document: str, path: str, line: int, is_multiline: bool, found: _Findings) -> None:
    where = f"{path}, line {line}"
    try:
        value = _DECODER.decode(document)
    except json.JSONDecodeError as error:
        if is_multiline:
            line = error.lineno
            fix = "If the file has a record on each line, remove the option multiLine"
        else:
            fix = "Repair the line or, if records span lines, set the option multiLine: true"
        raise JobError(f"{path}, line {line}: malformed JSON ({error.msg}). {fix}.") from None
    except RecursionError:
        raise JobError(f"{where}: it is nested over {nesting.MAX_DEPTH} deep, which is the limit.") from None
    except ValueError as error:
        raise JobError(f"{where}: malformed JSON ({error}).") from None
    found.has_arrays |= isinstance(value, list)
    may_be_deep = document.count("{") + document.count("[") > nesting.MAX_DEPTH
    has_surrogates = _SURROGATE.search(document)
    for record in value if isinstance(value, list) else [value]:
        if not isinstance(record, dict):
            raise JobError(f"{where}: a record must be a JSON object.")
        if may_be_deep:
            _refuse_depth(record, where)
        if has_surrogates:
            _refuse_half_characters(record, where)
        found.top.note(record, where)
        found.records += 1


def _refuse_depth(record: dict[str, Any], where: str) -> None:
    for key, value in record.items():
        level = [value]
        for _ in range(nesting.MAX_DEPTH + 1):
            nested = (item for item in level if isinstance(item, (dict, list)))
            level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
            if not level:
                break
        else:
            raise JobError(f"{where}: {key} is nested over {nesting.MAX_DEPTH} deep, which is the limit.")


def _refuse_half_characters(record: dict[str, Any], where: str) -> None:
    for key, value in record.items():
        try:
            json.dumps([key, value], ensure_ascii=False).encode()
        except UnicodeError:
            raise JobError(
                f"{where}: {key!a} holds half of a character, such as \\ud83d, which Spark would turn into '?'. "
                "Repair the program that cut the text."
            ) from None
