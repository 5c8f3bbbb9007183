"""Makes Sail read and write files as Apache Spark does."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import quote

from pyspark.sql import DataFrame, SparkSession, types

from airflow_dq._core import sql
from airflow_dq._engine.backends.file_io import NULL_PARTITION, CsvParsing, FileIO, Loader, replace_columns, with_leaves

# Everything up to the next number outside a string, and that number.
_NEXT_NUMBER = r"""((?:"(?:[^"\\]|\\.)*"|[^"0-9IN-])*)(-?(?:[0-9][0-9.eE+-]*|Infinity)|NaN)"""


class SailFileIO(FileIO):
    writes_file_for_no_rows = False
    screens_lines = False

    def uri(self, path: str) -> str:
        return quote(super().uri(path), safe="/:@=")

    def literal_uri(self, path: str) -> str:
        return self.uri(path)

    def writer_options(self, format: str, is_partitioned: bool) -> dict[str, str]:
        if format != "parquet":
            return {}
        # Arrow's metadata names the session's zone, and Sail cannot read files together that name different ones.
        # All partitions' files are open at once, and a writer with a thread for each column takes a megabyte.
        return {"skip_arrow_metadata": "true", "allow_single_file_parallelism": str(not is_partitioned).lower()}

    def schema_merging_options(self) -> dict[str, str]:
        """Sail always merges."""
        return {}

    def encode_partitions(self, rows: DataFrame, partitions: list[str]) -> DataFrame:
        as_text = {name: f"coalesce(CAST({sql.name(name)} AS STRING), '{NULL_PARTITION}')" for name in partitions}
        return replace_columns(rows, as_text)

    def decode_partitions(self, rows: DataFrame, partitions: list[str]) -> DataFrame:
        """Sail reads them as text. It is not asked for the schema, because it cannot describe all that it reads."""
        from pyspark.sql.connect.functions import expr

        nullable = {name: expr(f"nullif({sql.name(name)}, '{NULL_PARTITION}')") for name in partitions}
        return rows.withColumns(nullable) if partitions else rows

    def mend_partitions(self, rows: DataFrame, values: Mapping[str, set[str]]) -> DataFrame:
        return rows

    def csv_options(self, spark: SparkSession, parsing: CsvParsing) -> dict[str, str]:
        return {"allowTruncatedRows": str(parsing.allows_short_records).lower()}

    def json_options(self, spark: SparkSession, encoding: str, records: int | None) -> dict[str, str]:
        """Sail infers from the first records only, and would leave out a field that appears later."""
        return {"schemaInferMaxRecords": str((records or 0) + 1)}

    def keeps_json_numbers(self, spark: SparkSession, encoding: str) -> bool:
        return True

    def read_json(
        self,
        load: Loader,
        options: Mapping[str, str],
        schema: types.StructType,
        partitions: list[str],
        has_fractions: bool,
    ) -> DataFrame:
        """Sail's JSON reader fails on a number in a text field, and its from_json() does not.

        That misses a fraction's nearest double, though. So numbers are put in quotes, read as text, and then cast.
        """
        line_schema = types.StructType(
            [types.StructField(name, types.StringType()) for name in ["__dq_line", *partitions]]
        )
        lines = load("text", {}, line_schema).where("__dq_line RLIKE '[{]'")
        wanted = types.StructType([field for field in schema if field.name not in partitions])
        line = "ltrim('\ufeff', __dq_line)"
        if has_fractions:
            # With a number at the end, the pattern never starts anew inside a string.
            quoted = f"regexp_replace(concat({line}, ' 0'), {sql.text(_NEXT_NUMBER)}, '$1\"$2\"')"
            line = f"regexp_replace({quoted}, '\"0\"$', '')"
        as_read = _with_text(wanted, (types.NullType, types.NumericType) if has_fractions else (types.NullType,))
        records = lines.selectExpr("*", f"from_json({line}, {sql.text(as_read.json())}) AS __dq_record")
        record = records["__dq_record"]
        columns = [
            record[field.name].cast(_with_text(field.dataType, (types.NullType,))).alias(field.name) for field in wanted
        ]
        return records.select(*columns, *map(sql.name, partitions))


def _with_text(kind: types.DataType, replaced: tuple[type, ...]) -> types.DataType:
    return with_leaves(kind, lambda leaf: types.StringType() if isinstance(leaf, replaced) else leaf)
