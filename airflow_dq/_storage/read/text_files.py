"""What CSV and JSON sources share: their options, their declared types, and opening them as text.

Spark's readers forgive too much: an unclosed quote swallows the rest of a file, a wrong encoding becomes
U+FFFD, and a second object on a JSON line vanishes. So the files are first validated, unless
the option `proofread` is false. Messages name lines, never their content.
"""

from __future__ import annotations

import bz2
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import IO, Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import headings
from airflow_dq._core.errors import JobError, suggestion
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._engine.backends.file_io import is_utf8
from airflow_dq._engine.bind.columns import TEXT, Names
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.stores import Store

_OF_BOTH = "encoding charset lineSep multiLine mode proofread decimal dateFormat timestampFormat"
_OF_FOLDERS = "pathGlobFilter recursiveFileLookup"
_OF_CSV = """sep delimiter quote escape comment header skipRows nullValue inferSchema ignoreLeadingWhiteSpace
    ignoreTrailingWhiteSpace"""
# With these, Spark chooses the types.
JSON_INFERENCE = ["primitivesAsString", "prefersDecimal", "inferTimestamp", "dropFieldIfAllNull"]
# With these, Spark reads what is not JSON.
JSON_LENIENCE = """allowComments allowSingleQuotes allowUnquotedFieldNames allowNumericLeadingZeros
    allowNonNumericNumbers allowUnquotedControlChars allowBackslashEscapingAnyCharacter""".split()  # noqa: SIM905
_OPTIONS = {
    "csv": f"{_OF_CSV} {_OF_BOTH} {_OF_FOLDERS}".split(),
    "json": [*f"{_OF_BOTH} {_OF_FOLDERS}".split(), *JSON_INFERENCE, *JSON_LENIENCE],
}


class TextOptions:
    """A location's options, whose names ignore case."""

    def __init__(self, location: ResolvedLocation) -> None:
        self._location = location
        self.given = {name.lower(): value for name, value in location.options.items()}
        if self.get("mode", "failfast").lower() != "failfast":
            raise JobError(f"{location}: a malformed record is never skipped or padded. Remove the option mode.")
        decimal_mark = self.get("decimal", ".")
        if decimal_mark not in (".", ","):
            raise JobError(f'{location}: the option decimal must be "." or ",".')
        self.encoding = self.either("encoding", "charset", "UTF-8")
        self.validates = self.flag("proofread", default=True)
        self.text_format = TextFormat(decimal_mark, self.given.get("dateformat"), self.given.get("timestampformat"))

    def get(self, name: str, default: str) -> str:
        return self.given.get(name.lower(), default)

    def either(self, name: str, synonym: str, default: str) -> str:
        value = self.get(name, self.get(synonym, default))
        if self.get(synonym, value) != value:
            raise JobError(f"{self._location}: the options {name} and {synonym} mean the same. Remove one.")
        return value

    def among(self, names: list[str]) -> dict[str, str]:
        return {name: self.given[name.lower()] for name in names if name.lower() in self.given}

    def require_used(self, format: str) -> None:
        """Spark ignores an option that it does not know. An inherited one may be for another format, or a writer."""
        location, known = self._location, _OPTIONS[format.lower()]
        for name in location.options:
            nearest = get_close_matches(name.lower(), [option.lower() for option in known], n=1, cutoff=0.85)
            if nearest != [name.lower()] and (nearest or name not in location.inherited_options):
                hint = suggestion(name, known, "options")
                raise JobError(f"{location}: the {format} option '{name}' is unknown. {hint}")
        if self.get("lineSep", "\n") not in ("\n", "\r\n", "\r"):
            raise JobError(f"{location}: the option lineSep must be a line end. No other character ends a record.")

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.get(name, str(default)).lower()
        if value not in ("true", "false"):
            raise JobError(f"The option {name} must be true or false, not '{value}'.")
        return value == "true"


def is_text(location: ResolvedLocation) -> bool:
    """Whether its stated format, or else its extension, is CSV or JSON."""
    return (layout.format_named(location.format) or layout.format_of(location.address)) in layout.TEXT_FORMATS


def as_read_from(env: SparkEnvironment, location: ResolvedLocation, frame: DataFrame) -> Table:
    """Rows that came from these text files earlier, with the types and text format that the location states."""
    columns = Names(frame.schema)
    declared = {name: kind for name, kind in env.parse_schema(location.schema).items() if columns.get(name)}
    return text_table(location, frame, declared)


def text_table(
    location: ResolvedLocation, frame: DataFrame, declared: dict[str, types.DataType], expected_rows: int | None = None
) -> Table:
    """The rows, with the type that each text column is declared to hold."""
    columns = Names(frame.schema)
    column_types, texts = {}, []
    for name, kind in declared.items():
        column = columns.get(name)
        if column is None:
            hint = headings.suggestion(name, frame.columns)
            raise JobError(f"{location} has no column '{name}', which its schema names. {hint}")
        if isinstance(column.dataType, TEXT) and not isinstance(kind, TEXT):
            column_types[column.name] = kind
        elif isinstance(kind, TEXT):
            texts.append(column.name)
    text_format = TextOptions(location).text_format
    return Table(frame, True, column_types, text_format, expected_rows, declared_text=texts)


@contextmanager
def open_text(store: Store, path: str, encoding: str, newline: str | None) -> Iterator[IO[str]]:
    """Decompress and decode a file, and explain the errors that reading it raises."""
    require_known_compression(path)
    codec = "utf-8-sig" if is_utf8(encoding) else encoding
    try:
        with store.open(path) as raw, io.TextIOWrapper(_decompressed(raw, path), codec, newline=newline) as text:
            yield text
    except UnicodeError:
        raise wrong_encoding(path, encoding) from None
    except LookupError:
        raise JobError(f"{path}: the encoding '{encoding}' is unknown. Try windows-1252 or UTF-16.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise JobError(f"{path}: the compressed file is cut off or damaged. Copy or export it again.") from None


def require_known_compression(path: str) -> None:
    if re.search(r"(?i)\.(zst|lz4|snappy|deflate)$", path):
        raise JobError(f"{path}: this compression is not supported for text. Use gzip, bzip2 or none.")


def _decompressed(raw: IO[bytes], path: str) -> Any:
    if path.lower().endswith(".gz"):
        return gzip.open(raw)
    return bz2.open(raw) if path.lower().endswith(".bz2") else raw


def wrong_encoding(path: str, encoding: str) -> JobError:
    return JobError(
        f"{path} is not {encoding} text. Set the option encoding, such as windows-1252 for Excel's CSV "
        "or UTF-16 for its Unicode text, or save the file as UTF-8."
    )
