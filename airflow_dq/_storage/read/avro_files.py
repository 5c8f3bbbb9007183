"""Validates Avro files, and finds one schema for them.

Left to itself, Spark takes any one file's schema and loses the others' columns, and reads a file that is cut
off as if it ended there.
"""

from __future__ import annotations

import os
from contextlib import suppress
from typing import IO

from pyspark.sql import types

from airflow_dq._core.errors import JobError
from airflow_dq._engine.bind.columns import Names
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing

_MAGIC = b"Obj\x01"
_MARKER_LENGTH = 16
_MAX_HEADER_VALUE = 2**26


def schema_for(env: SparkEnvironment, listing: Listing, declared: types.StructType) -> types.StructType:
    """All files' columns. It is empty where Spark finds the right ones itself. `declared` settles two types."""
    store, examples = env.store(listing.root), {}
    for path in listing.paths:
        with store.open(path) as file:
            examples[_written_schema(file, path)] = path
    if len(examples) == 1:
        return types.StructType()
    columns: dict[str, tuple[types.StructField, str]] = {}
    for path in examples.values():
        folder, _, name = path.rpartition("/")
        for column in files.load(env, Listing(folder, [name], is_whole_folder=False), "avro", {}, None).schema:
            first, first_path = columns.setdefault(column.name.lower(), (column, path))
            if first.dataType.simpleString() == column.dataType.simpleString():
                continue
            if stated := Names(declared).get(column.name):
                columns[column.name.lower()] = stated, first_path
            else:
                raise JobError(
                    f"{column.name} is {first.dataType.simpleString()} in {first_path}, but "
                    f"{column.dataType.simpleString()} in {path}. State its type in schema, or check those "
                    "files separately."
                )
    return types.StructType([types.StructField(column.name, column.dataType) for column, _ in columns.values()])


def _written_schema(file: IO[bytes], path: str) -> bytes:
    """A file is its magic bytes, a map of settings, a random marker, and blocks that each end with that marker."""
    with suppress(EOFError, KeyError):
        if file.read(len(_MAGIC)) == _MAGIC:
            schema = _read_map(file)[b"avro.schema"]
            marker = file.read(_MARKER_LENGTH)
            file.seek(-_MARKER_LENGTH, os.SEEK_END)
            if file.read(_MARKER_LENGTH) == marker:
                return schema
    raise JobError(f"{path} is not an Avro file, or is cut off. Copy or export it again.")


def _read_map(file: IO[bytes]) -> dict[bytes, bytes]:
    """A map is written in blocks: a number of entries, and then each key and value."""
    entries = {}
    while count := _read_long(file):
        if count < 0:  # the block's size follows
            _read_long(file)
        for _ in range(abs(count)):
            key = _read_bytes(file)
            entries[key] = _read_bytes(file)
    return entries


def _read_bytes(file: IO[bytes]) -> bytes:
    size = _read_long(file)
    content = file.read(size) if 0 <= size <= _MAX_HEADER_VALUE else None
    if content is None or len(content) < size:
        raise EOFError
    return content


def _read_long(file: IO[bytes]) -> int:
    """Avro writes seven bits to a byte, and the sign in the lowest bit."""
    number = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            break
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return (number >> 1) ^ -(number & 1)
    raise EOFError
