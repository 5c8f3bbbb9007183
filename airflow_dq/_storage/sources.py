"""Opens a source or a reference."""

from __future__ import annotations

import re

from pyspark.sql import DataFrame, types

from airflow_dq._core import tokens
from airflow_dq._core.errors import JobError, SourceMissing, Unfit
from airflow_dq._core.jobs import Place
from airflow_dq._engine import failures
from airflow_dq._engine.dataset import Table
from airflow_dq._storage import files, jdbc, layout, text_files
from airflow_dq._storage.site import Site

_ABSENT = re.compile(
    r"PATH_NOT_FOUND|TABLE_OR_VIEW_NOT_FOUND|DELTA_PATH_DOES_NOT_EXIST|[Tt]able (or view )?not found|"
    r'relation "[^"]*" does not exist|JDBC_OBJECT_NOT_FOUND'
)
_WRITES = ("insert", "update", "delete", "merge")


def read(site: Site, place: Place) -> Table:
    try:
        table = _read_path(site, place) if place.kind == "path" else Table(_read_rows(site, place))
        if not table.frame.columns:
            raise SourceMissing(f"{place} does not exist, or has no columns.")
        return table
    except failures.SPARK_ERRORS as error:
        if _ABSENT.search(str(error)):
            cause = f": {failures.while_running(error)}" if place.kind == "query" else "."
            subject = "A table of the query" if place.kind == "query" else str(place)
            raise SourceMissing(f"{subject} does not exist{cause}") from error
        raise JobError(f"Spark cannot read {place}: {failures.while_running(error)}") from error


def _read_rows(site: Site, place: Place) -> DataFrame:
    if place.kind == "jdbc":
        return site.spark.read.format("jdbc").options(**jdbc.options(site, place)).load()
    if place.kind == "table":
        return site.spark.read.options(**place.options).table(place.address)
    try:
        top = tokens.read(place.address)
    except Unfit as cause:
        raise JobError(f"The query is not valid: {cause}.") from None
    words = [token.key for token in top if token.kind == "word"] or ["select"]
    before_select = words[: words.index("select")] if "select" in words else words
    if words[0] not in ("select", "with", "values", "table", "union") or set(before_select) & set(_WRITES):
        raise JobError("The query must be a SELECT: a check only reads.")
    return site.spark.sql(place.address)


def _read_path(site: Site, place: Place) -> Table:
    format = layout.format_named(place.format)
    options = {name.lower(): value for name, value in place.options.items()}
    try:
        store = site.store(place.address)
        format = format or layout.table_format(store, place.address)
        is_table = format in layout.TABLE_FORMATS
        listing = None if is_table else layout.listing(store, place.address, options.get("pathglobfilter"))
        visible = layout.table_format(store, place.address) if is_table else listing
    except OSError:
        if not site.is_connect or site.on_sail:
            raise
        listing = visible = None
    if not visible and (site.on_sail or not site.is_connect):
        raise SourceMissing(f"{place} does not exist" + (f", or is no {format} table." if is_table else "."))
    if listing is None:
        return _read_unlisted(site, place, format or layout.format_of(place.address) or "parquet")
    schema = types.StructType([types.StructField(*column) for column in site.parse_schema(place.schema).items()])
    if not listing.files:
        if not schema:
            raise SourceMissing(f"{place} has no data files.")
        return Table(site.spark.createDataFrame([], schema))
    format = format or listing.format
    if format in ("xlsx", "xls", "zip"):
        raise JobError(f"{place} is a .{format} file, which Spark does not read. Save or unpack it as CSV.")
    if format in ("csv", "json"):
        return (text_files.read_csv if format == "csv" else text_files.read_json)(site, place, listing)
    if format == "orc":
        site.refuse_on_sail("ORC")
    # Without merging, Spark takes one file's columns for all, and the others' would be lost.
    merging = {} if site.on_sail or len(listing.files) == 1 else {"mergeschema": "true"}
    frame = files.load(site, listing, format, {**merging, **options}, schema or None)
    return Table(files.with_partition_types(site, frame, listing))


def _read_unlisted(site: Site, place: Place, format: str) -> Table:
    """A table that lists its own files, or a path that only a Connect server can see."""
    if format in ("csv", "json"):
        raise SourceMissing(f"{place} does not exist where this task runs, which must see {format} files too.")
    reader = site.spark.read.format(format).options(**place.options)
    return Table((reader.schema(place.schema) if place.schema else reader).load(site.uri(place.address)))
