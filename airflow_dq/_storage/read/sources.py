"""Opens a source or a reference."""

from __future__ import annotations

import re
from dataclasses import replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import tokens
from airflow_dq._core.errors import InvalidRule, JobError, SourceMissing
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.slices import COMMITS
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import connectors, jdbc
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.fs.stores import Store
from airflow_dq._storage.read import columnar_files, commits, csv_files, json_files, reader_options, selection, slices
from airflow_dq._storage.write import catalog
from airflow_dq._storage.write.batches import BATCH_COLUMNS

_NOT_FOUND = re.compile(
    r"PATH_NOT_FOUND|TABLE_OR_VIEW_NOT_FOUND|DELTA_PATH_DOES_NOT_EXIST|[Tt]able (or view )?not found|"
    r'relation "[^"]*" does not exist|JDBC_OBJECT_NOT_FOUND'
)
_READING_STATEMENTS = ("select", "with", "values", "table", "union")
_WRITING_STATEMENTS = ("insert", "update", "delete", "merge")


def read(env: SparkEnvironment, location: ResolvedLocation) -> Table:
    try:
        table = _added_by_commits(env, location) or (
            _read_path(env, location) if location.kind == "path" else Table(_read_rows(env, location))
        )
        if not table.frame.columns:
            raise SourceMissing(f"{location} does not exist, or has no columns.")
        return selection.rows(table, location)
    except failures.SPARK_ERRORS as error:
        connectors.raise_if_missing(env.spark, error)
        cause = failures.while_running(error)
        if not _NOT_FOUND.search(str(error)):
            raise JobError(f"Spark cannot read {location}: {cause}") from error
        if location.kind == "query":
            raise SourceMissing(f"A table of the query does not exist: {cause}") from error
        raise SourceMissing(f"{location} does not exist.") from error


def read_target(env: SparkEnvironment, location: ResolvedLocation) -> Table:
    """Its options were stated for a writer, so a reader takes only those that it knows."""
    return read(env, replace(location, inherited_options=list(location.options)))


def read_for_gate(env: SparkEnvironment, location: ResolvedLocation) -> Table:
    table = read(env, location)
    return table.with_same_rows(without_marks(table.frame))


def without_marks(rows: DataFrame) -> DataFrame:
    """An earlier gate's marks are not data, and the next gate writes its own. A quarantine's rows keep theirs."""
    is_marked = set(BATCH_COLUMNS) <= set(rows.columns) and "_dq_rules" not in rows.columns
    return rows.drop(*BATCH_COLUMNS) if is_marked else rows


def _added_by_commits(env: SparkEnvironment, location: ResolvedLocation) -> Table | None:
    found = location.slice
    if not found or found.kind != COMMITS or not (found.after and found.up_to) or found.is_empty:
        return None
    rows = commits.since(env, location, found.after, found.up_to).added
    schema = _struct(env.parse_schema(location.schema))
    return None if rows is None else Table(columnar_files.with_types(rows, schema, str(location)))


def _read_rows(env: SparkEnvironment, location: ResolvedLocation) -> DataFrame:
    if location.kind == "jdbc":
        return jdbc.read(env, reader_options.checked(env, location, "jdbc"))
    if location.kind == "table":
        has_options = location.options and re.fullmatch(catalog.TABLE_NAME, location.address)
        if has_options and (table := catalog.describe(env, location.address)):
            location = reader_options.checked(env, location, table.format)
        rows = env.backend.table_with(env.spark, location.address, location.options)
    else:
        _require_select(location.address)
        rows = env.spark.sql(reader_options.checked(env, location, "query").address)
    return columnar_files.with_types(rows, _struct(env.parse_schema(location.schema)), str(location))


def _require_select(query: str) -> None:
    try:
        top_level = tokens.read(query)
    except InvalidRule as cause:
        raise JobError(f"The query is not valid: {cause}.") from None
    words = [token.key for token in top_level if token.kind == "word"] or ["select"]
    # WITH can also start a statement that writes: WITH t AS (...) INSERT INTO u SELECT ...
    before_select = words[: words.index("select")] if "select" in words else words
    if words[0] not in _READING_STATEMENTS or any(word in _WRITING_STATEMENTS for word in before_select):
        raise JobError("The query must be a SELECT: a check only reads.")


def _read_path(env: SparkEnvironment, location: ResolvedLocation) -> Table:
    path, format = location.address, layout.format_named(location.format)
    listing = None
    try:
        store = env.store(path)
        format = format or layout.table_format(store, path)
        if format in layout.TABLE_FORMATS:
            exists = layout.table_format(store, path) is not None
            if format == "iceberg" and not env.backend.supports(Feature.ICEBERG_FOLDER_OF_CATALOG):
                layout.refuse_folder_of_catalog(store, path)
        else:
            listing = layout.listing(store, path, _lower_case_options(location).get("pathglobfilter"))
            exists = listing is not None
    except OSError:
        if env.backend.sees_same_files:
            raise
        exists = False
    if not exists and env.backend.sees_same_files:
        alternative = f", or is not a {format} table" if format in layout.TABLE_FORMATS else ""
        raise SourceMissing(f"{location} does not exist{alternative}.")
    if listing is None:
        return _read_unlisted(env, location, format or layout.format_of(path) or "parquet")
    if not listing.files:
        return read_listed(env, location, listing, format)
    format, listing = format or listing.format, slices.files(listing, location)
    location = reader_options.checked(env, location, format)
    _refuse_subfolders(location, listing)
    chosen = selection.files(env, listing, location, is_text=format in layout.TEXT_FORMATS)
    _refuse_empty_files(store, chosen, format)
    table = read_listed(env, location, chosen, format)
    if chosen is listing or selection.was_sound(chosen, table, env.parse_schema(location.schema)):
        return table
    _refuse_empty_files(store, listing, format)
    return read_listed(env, location, listing, format)


def read_listed(env: SparkEnvironment, location: ResolvedLocation, listing: Listing, format: str | None) -> Table:
    declared = env.parse_schema(location.schema)
    schema = _struct(declared)
    if not listing.files:
        if not declared:
            raise SourceMissing(f"{location} has no data files.")
        return Table(env.spark.createDataFrame([], schema))
    format = format or listing.format
    if format in ("xlsx", "xls", "zip"):
        raise JobError(f"{location} is a .{format} file, which Spark does not read. Save or unpack it as CSV.")
    if format == "csv":
        return csv_files.read(env, location, listing)
    if format == "json":
        return json_files.read(env, location, listing)
    if format == "orc":
        env.backend.require(Feature.ORC)
    return Table(columnar_files.read(env, listing, format, _lower_case_options(location), schema))


def _read_unlisted(env: SparkEnvironment, location: ResolvedLocation, format: str) -> Table:
    """A table that lists its own files, or a path that only a Connect server can see."""
    if format in layout.TEXT_FORMATS:
        raise SourceMissing(
            f"{location} does not exist on the machine that runs this task. The task validates {format} files "
            "itself, so put them where both it and the Spark server can read them."
        )
    options = reader_options.checked(env, location, format).options
    rows = env.spark.read.format(format).options(**options).load(env.uri(location.address))
    return Table(columnar_files.with_types(rows, _struct(env.parse_schema(location.schema)), str(location)))


def _struct(columns: dict[str, types.DataType]) -> types.StructType:
    return types.StructType([types.StructField(name, kind) for name, kind in columns.items()])


def _refuse_subfolders(location: ResolvedLocation, listing: Listing) -> None:
    """A folder is always read with its subfolders, so that no file goes unchecked."""
    is_off = _lower_case_options(location).get("recursivefilelookup", "").lower() == "false"
    if is_off and listing.root == location.address:
        for file in listing.files:
            if any("=" not in folder for folder in file.split("/")[:-1]):
                raise JobError(
                    f"{location} has files in subfolders, such as {file}, and recursiveFileLookup: false does not "
                    "leave them out. Give a pattern such as folder/*.csv, or remove the option."
                )


def _refuse_empty_files(store: Store, listing: Listing, format: str | None) -> None:
    """Spark would skip them. Text can be empty by right: JSON Lines always, and CSV where Spark wrote it."""
    if format == "json" or (format == "csv" and len(listing.files) == 1):
        return
    if len(listing.files) == 1:  # its folder may be huge
        with store.open(listing.paths[0]) as file:
            empty = set() if file.read(1) else set(listing.paths)
    else:
        folders = list({path.rpartition("/")[0] for path in listing.paths})
        found = zip(folders, store.each(store.empty_files, folders))
        empty = {f"{folder}/{name}" for folder, names in found for name in names}
    for path in listing.paths:
        if path in empty and not (format == "csv" and path.rpartition("/")[2].startswith("part-")):
            raise JobError(f"{path} is empty (0 bytes). Copy or export it again, or delete it.")


def _lower_case_options(location: ResolvedLocation) -> dict[str, str]:
    return {name.lower(): value for name, value in location.options.items()}
