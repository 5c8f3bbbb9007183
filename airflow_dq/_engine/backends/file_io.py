"""How Apache Spark's file readers and writers are told what to do."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Optional
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Reads a fixed set of files, given a format, options and a schema.
Loader = Callable[[str, Mapping[str, str], Optional[types.StructType]], DataFrame]

# Spark's own defaults trim text, escape with backslashes, leave out NULL fields and cut microseconds.
_TIME_FORMATS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_LOSSLESS_OPTIONS = {
    "csv": {"ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false", "escape": '"', **_TIME_FORMATS},
    "json": {"ignoreNullFields": "false", **_TIME_FORMATS},
}


@dataclass(frozen=True)
class CsvParsing:
    """What a reader must be told about CSV files, besides their separator, quote and header."""

    source: str  # for messages
    encoding: str
    is_multiline: bool  # whether each file is parsed as a whole, and not line by line
    line_ends: set[str]
    allows_short_records: bool
    skips_leading_spaces: bool


def is_utf8(encoding: str) -> bool:
    return encoding.lower().replace("-", "").replace("_", "") in ("utf8", "utf8sig")


def replace_columns(frame: DataFrame, expressions: Mapping[str, str]) -> DataFrame:
    """The frame with these columns computed by this SQL, and all columns in their order."""
    if not expressions:
        return frame
    columns = [f"{expressions.get(name, sql.name(name))} AS {sql.name(name)}" for name in frame.columns]
    return frame.selectExpr(*columns)


def with_leaves(kind: types.DataType, change: Callable[[types.DataType], types.DataType]) -> types.DataType:
    """The type with each single type in it changed, in their order, and with NULL allowed everywhere."""
    if isinstance(kind, types.StructType):
        return types.StructType([types.StructField(field.name, with_leaves(field.dataType, change)) for field in kind])
    if isinstance(kind, types.ArrayType):
        return types.ArrayType(with_leaves(kind.elementType, change))
    if isinstance(kind, types.MapType):
        return types.MapType(with_leaves(kind.keyType, change), with_leaves(kind.valueType, change))
    return change(kind)


def all_nullable(kind: types.DataType) -> types.DataType:
    return with_leaves(kind, lambda leaf: leaf)


class FileIO:
    writes_file_for_no_rows = True
    screens_lines = True  # whether its executors can test a file's lines, with Java's patterns

    def uri(self, path: str) -> str:
        """The path as the engine's writers and table formats take it."""
        return f"file://{path}" if path.startswith("/") else path

    def literal_uri(self, path: str) -> str:
        """The path as the engine's file readers take it, where [ or * would otherwise start a pattern."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.uri(path))

    def writer_options(self, format: str, is_partitioned: bool) -> dict[str, str]:
        """The options with which written values can be read back unchanged."""
        return _LOSSLESS_OPTIONS.get(format, {})

    def schema_merging_options(self) -> dict[str, str]:
        """Without these, Spark takes one file's columns for all, and loses the other files' columns."""
        return {"mergeschema": "true"}

    def encode_partitions(self, rows: DataFrame, partitions: list[str]) -> DataFrame:
        """The rows, such that the writer names their partition folders as Hive does."""
        return rows

    def decode_partitions(self, rows: DataFrame, partitions: list[str]) -> DataFrame:
        """Rows read from partition folders, with NULL where a folder's name stands for it."""
        return rows

    def mend_partitions(self, rows: DataFrame, values: Mapping[str, set[str]]) -> DataFrame:
        """The rows, with the text that the `values` in their folders' names stand for."""
        # Sail escapes each byte of a letter outside ASCII, and Spark takes each escape for a letter.
        text_columns = {field.name for field in rows.schema if isinstance(field.dataType, types.StringType)}
        mended = {}
        for name in text_columns & set(values):
            misread = {unquote(value, "latin-1"): unquote(value) for value in sorted(values[name])}
            cases = [
                f"WHEN {sql.text(wrong)} THEN {sql.text(right)}"
                for wrong, right in misread.items()
                if wrong != right and "\ufffd" not in right and wrong not in misread.values()
            ]
            if cases:
                mended[name] = f"CASE {sql.name(name)} {' '.join(cases)} ELSE {sql.name(name)} END"
        return replace_columns(rows, mended)

    def csv_options(self, spark: SparkSession, parsing: CsvParsing) -> dict[str, str]:
        options = {}
        if parsing.is_multiline and len(parsing.line_ends) > 1:
            raise JobError(
                f"{parsing.source} mixes kinds of line ends, and has line breaks in quotes. "
                "Save it with one kind of line end."
            )
        if parsing.is_multiline and parsing.line_ends:
            # Told the line end, Spark leaves the ones inside quotes as they are.
            (options["lineSep"],) = parsing.line_ends
        return {
            **options,
            "encoding": self._charset(spark, parsing.encoding),
            "mode": "PERMISSIVE" if parsing.allows_short_records else "FAILFAST",
            "columnPruning": str(parsing.allows_short_records and not parsing.is_multiline).lower(),
            "ignoreLeadingWhiteSpace": str(parsing.skips_leading_spaces).lower(),
        }

    def json_options(self, spark: SparkSession, encoding: str, records: int | None) -> dict[str, str]:
        """The options with which the reader sees every field of every record."""
        if is_utf8(encoding):
            return {"mode": "FAILFAST"}
        return {"encoding": self._charset(spark, encoding), "mode": "FAILFAST"}

    def keeps_json_numbers(self, spark: SparkSession, encoding: str) -> bool:
        """Whether a number that is read as text keeps its digits, and does not pass through a double."""
        return is_utf8(encoding) and not spark.version.startswith("3.")

    def read_json(
        self,
        load: Loader,
        options: Mapping[str, str],
        schema: types.StructType,
        partitions: list[str],
        has_fractions: bool,
    ) -> DataFrame:
        """Read JSON such that a text field of the schema takes any value, and no number is rounded."""
        return load("json", options, schema)

    def enable_charsets(self, spark: SparkSession) -> None:
        """Spark 4 otherwise takes only a handful, and Excel's windows-1252 is not among them."""
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")

    def _charset(self, spark: SparkSession, encoding: str) -> str:
        """Let the session read this encoding, and return Java's name for it."""
        if is_utf8(encoding):
            return "UTF-8"
        self.enable_charsets(spark)
        return codecs.lookup(encoding).name.replace("-le", "le").replace("-be", "be")
