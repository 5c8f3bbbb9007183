"""Finds the columns of a folder of CSV or JSON files, so that new files can be read together with them."""

from __future__ import annotations

import csv
import re

from pyspark.sql import types

from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read.text_files import TextOptions, open_text

_ALL_RECORDS = 2**31 - 2
_UNREADABLE = re.compile(r"(?i)\.(zst|lz4|snappy|deflate)$")  # by this process


def schema(env: SparkEnvironment, location: ResolvedLocation, listing: Listing, format: str) -> types.StructType | None:
    """The columns in these files, without the partition columns. None where the files do not name any."""
    if format == "csv":
        names = _header(env, location, listing)
        return types.StructType([types.StructField(name, types.StringType()) for name in names]) or None
    return _json_schema(env, location, listing)


def _header(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> list[str]:
    options = TextOptions(location)
    if not options.flag("header", default=True):
        return []
    default = "\t" if layout.extension(location.address) == "tsv" else ","
    separator = options.get("sep", options.get("delimiter", default)).replace("\\t", "\t")
    quote = options.get("quote", '"')
    for path in listing.paths:
        if _UNREADABLE.search(path):
            continue
        with open_text(env.store(path), path, options.encoding, newline="") as text:
            # Python's reader takes a separator of one character.
            lines = (line.replace(separator, "\x1f") for line in text)
            names = next(csv.reader(lines, delimiter="\x1f", quotechar=quote or None), [])
        if names:
            return [name.replace("\x1f", separator) for name in names]
    return []


def _json_schema(env: SparkEnvironment, location: ResolvedLocation, listing: Listing) -> types.StructType | None:
    """Every record is read, because any of them may be the only one with a value in some field."""
    if not listing.files:
        return None
    options = env.backend.file_io.json_options(env.spark, TextOptions(location).encoding, _ALL_RECORDS)
    found = files.json_schema(env, listing, options)
    return types.StructType([column for column in found if column.name not in listing.partitions]) or None
