"""Reads JSON, so that no value changes and no record or field goes missing."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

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
from airflow_dq._storage.read import json_validation, nesting
from airflow_dq._storage.read.json_types import Place
from airflow_dq._storage.read.text_files import TextOptions, text_table

# These are applied here. All other options go to Spark's reader.
_OWN_OPTIONS = (
    *("encoding", "charset", "proofread", "decimal", "dateformat", "timestampformat"),
    *("pathglobfilter", "recursivefilelookup"),
)
_INFERENCE_OPTIONS = {"primitivesasstring", "prefersdecimal", "infertimestamp", "dropfieldifallnull"}


def read(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> Table:
    options = TextOptions(location)
    declared = env.parse_schema(location.schema)
    is_multiline = options.flag("multiLine")
    if is_multiline or not is_utf8(options.encoding) or not options.validates:
        env.backend.require(Feature.JSON_READER_OPTIONS)
    file_io = env.backend.file_io
    reader_options = {name: value for name, value in options.given.items() if name not in _OWN_OPTIONS}
    stated = types.StructType([types.StructField(*column) for column in declared.items()])
    found = json_validation.JsonFindings(Place("", "", stated))
    if options.validates:
        found = json_validation.validate(env, listing, options.encoding, is_multiline, found)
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
    return replace(table, written_order=list(found.top.fields), omits_nulls=True)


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
