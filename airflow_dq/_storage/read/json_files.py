"""Reads JSON, so that no value changes and no record or field goes missing."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

from pyspark.sql import types

from airflow_dq._core.errors import JobError, SourceMissing
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends import Feature
from airflow_dq._engine.backends.file_io import is_utf8
from airflow_dq._engine.bind.columns import PLAIN
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read import json_validation, nesting
from airflow_dq._storage.read.json_types import Place
from airflow_dq._storage.read.text_files import JSON_INFERENCE, JSON_LENIENCE, TextOptions, text_table


class NoRecords(SourceMissing):
    """The files hold no record, as `[]` does, so nothing tells their columns."""

    def __init__(self, location: ResolvedLocation) -> None:
        super().__init__(f"{location} has no records, so its columns are unknown. Give it a schema.")


def read(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> Table:
    options = TextOptions(location)
    options.require_used("JSON")
    declared = env.parse_schema(location.schema)
    is_multiline = options.flag("multiLine")
    if is_multiline or not is_utf8(options.encoding) or not options.validates:
        env.backend.require(Feature.JSON_READER_OPTIONS)
    file_io = env.backend.file_io
    reader_options = _reader_options(env, location, options)
    stated = types.StructType([types.StructField(*column) for column in declared.items()])
    found = json_validation.JsonFindings(Place("", "", stated))
    if options.validates:
        found = json_validation.validate(env, listing, options.encoding, is_multiline, found)
        if not found.records and (like_others := _without_rows(env, location, listing)):
            return like_others
        if not (found.records or declared):
            raise NoRecords(location)
        if found.has_arrays or not found.top.is_regular:
            env.backend.require(Feature.IRREGULAR_JSON)
    records = found.records if options.validates else None
    is_inferred_here = records == 0 or (options.validates and not options.among(JSON_INFERENCE))
    reader_options.update(file_io.json_options(env.spark, options.encoding, records))
    if is_inferred_here:
        schema = _schema_to_read(found.top.struct(reads_declared_as_text=True), {}, listing.partitions)
    else:
        schema = _schema_to_read(files.json_schema(env, listing, reader_options), declared, listing.partitions)
        if not options.validates and not declared and len(schema) == len(listing.partitions):
            raise NoRecords(location)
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
    return replace(table, written_order=list(found.top.fields), omits_nulls=True)


def _reader_options(env: SparkEnvironment, location: ResolvedLocation, options: TextOptions) -> dict[str, str]:
    for name in options.among(JSON_LENIENCE):
        if options.validates and options.flag(name):
            raise JobError(f"{location}: only strict JSON can be validated. The option {name} needs proofread: false.")
    chosen = options.among([*JSON_INFERENCE, *JSON_LENIENCE])
    if chosen:
        env.backend.require(Feature.JSON_READER_OPTIONS, f"and also {', '.join(chosen)}")
    return {**chosen, **options.among(["multiLine", "lineSep"])}


def _without_rows(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> Table | None:
    """Where the chosen files of a folder hold no record, the last other file that has some tells the columns."""
    for name in reversed(listing.among.files if listing.among else []):
        with suppress(JobError):  # what is wrong with a file that was not chosen does not matter here
            table = read(env, location, Listing(listing.root, [name], is_whole_folder=False))
            if table.expected_rows:
                return replace(table, frame=table.frame.where("FALSE"), expected_rows=0)
    return None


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
