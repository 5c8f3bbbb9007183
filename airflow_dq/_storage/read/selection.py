"""Applies a location's `where` and its slice: to the rows, and before that to the folders of its partitions."""

from __future__ import annotations

from dataclasses import replace
from urllib.parse import unquote

from pyspark.sql import types

from airflow_dq._core import chains, sql, tokens
from airflow_dq._core.errors import InvalidRule, JobError, SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.slices import COMMITS, FILES
from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.file_io import NULL_PARTITION
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read import partition_types, slices, text_files, where

_NUMBER = "_dq_partition"
_NEXT_VALUE, _NEXT_PARTITION = "\x1f", "\x1e"
# The words that a condition on partitions may hold besides their columns and functions. Any other may be a column of
# the files, which could mean something else here: `user` would be the name of the session's user.
_PLAIN_WORDS = {"and", "or", "not", "in", "between", "is", "null", "true", "false", "like", "ilike", "rlike", "div"}
_PLAIN_WORDS |= {"case", "when", "then", "else", "end", "distinct", "from", "as", "string", "int", "bigint"}
_PLAIN_WORDS |= {"date", "timestamp", "timestamp_ntz", "interval"}
_PLAIN_WORDS |= {
    f"{unit}{plural}" for unit in ("year", "month", "week", "day", "hour", "minute") for plural in ("", "s")
}


def rows(table: Table, location: ResolvedLocation) -> Table:
    if not (location.where or location.slice):
        return table
    if table.expected_rows is not None:  # a scan of the selected rows can no longer tell
        table.require_all_rows(table.frame.count())
    table = replace(table, expected_rows=None)
    try:
        table = where.selected(table, location.where) if location.where else table
    except InvalidRule as cause:
        raise SuiteError(f"where of {location}: {cause}") from None
    except failures.SPARK_ERRORS as error:
        raise SuiteError(f"where of {location}: {failures.in_analysis(error)}.") from None
    return slices.rows(table, location) if location.slice else table


def files(env: SparkEnvironment, listing: Listing, location: ResolvedLocation, is_text: bool) -> Listing:
    """Only the files of the partitions that may hold a selected row.

    An engine would skip the others too, but only after each had been validated, or asked for its columns.
    """
    has_range = location.slice and not location.slice.is_open and location.slice.kind not in (FILES, COMMITS)
    if not ((location.where or has_range) and listing.partitions):
        return listing
    by_partition: dict[tuple[str, ...], list[str]] = {}
    for file in listing.files:
        values = tuple(unquote(folder.partition("=")[2]) for folder in file.split("/")[:-1] if "=" in folder)
        by_partition.setdefault(values, []).append(file)
    if any(_NEXT_VALUE in value or _NEXT_PARTITION in value for values in by_partition for value in values):
        return listing
    partitions = _as_table(env, listing, list(by_partition), location, is_text)
    for condition in chains.conjuncts(location.where) if location.where else []:
        if _names_only(condition, listing.partitions):
            partitions = _if_it_applies(partitions, replace(location, where=condition, slice=None))
    partitions = _if_it_applies(partitions, replace(location, where=None))
    try:
        numbers = sorted(number for (number,) in partitions.frame.select(_NUMBER).collect())
    except failures.SPARK_ERRORS:  # it throws on some partition, perhaps one that another condition rules out
        return listing
    groups = list(by_partition.values())
    if len(numbers) == len(groups):
        return listing
    # Where no partition is selected, one file still tells the columns.
    chosen = [file for number in numbers for file in groups[number]] or listing.files[-1:]
    return Listing(listing.root, chosen, is_whole_folder=False, among=listing)


def _names_only(condition: str, columns: list[str]) -> bool:
    known = {*_PLAIN_WORDS, *(name.lower() for name in columns)}
    return all(
        siblings[position].identifier.lower() in {"", *known} or tokens.at(siblings, position + 1).kind == "group"
        for siblings, position, _ in tokens.walk(tokens.read(condition))
    )


def _as_table(
    env: SparkEnvironment, listing: Listing, values: list[tuple[str, ...]], location: ResolvedLocation, is_text: bool
) -> Table:
    """One row for each partition. It is made in SQL, because rows from Python need a Python on the executors."""
    declared = {name.lower(): kind for name, kind in env.parse_schema(location.schema).items()}
    packed = sql.text(_NEXT_PARTITION.join(_NEXT_VALUE.join(one) for one in values))
    frame = env.spark.range(1).selectExpr(f"posexplode(split({packed}, {sql.text(_NEXT_PARTITION)})) AS (n, packed)")
    columns, kinds = [f"n AS {_NUMBER}"], {}
    for position, (name, found) in enumerate(listing.partition_values.items()):
        value = f"nullif(get(split(packed, {sql.text(_NEXT_VALUE)}), {position}), '{NULL_PARTITION}')"
        kinds[name] = declared.get(name.lower(), types.StringType() if is_text else partition_types.of(found))
        columns.append(f"{value if is_text else f'CAST({value} AS {kinds[name].simpleString()})'} AS {sql.name(name)}")
    frame = frame.selectExpr(*columns)
    return text_files.text_table(location, frame, kinds) if is_text else Table(frame)


def _if_it_applies(partitions: Table, location: ResolvedLocation) -> Table:
    """A condition that cannot be run on every partition's values rules none out."""
    try:
        return rows(partitions, location)
    except (SuiteError, JobError, *failures.SPARK_ERRORS):
        return partitions


def was_sound(listing: Listing, table: Table, declared: dict[str, types.DataType]) -> bool:
    """Whether the partition columns have the types by which their folders were chosen. The files may say otherwise."""
    stated = {name.lower(): kind for name, kind in declared.items()}
    found = {column.name.lower(): column.dataType for column in table.frame.schema}
    return table.from_text or all(
        found[name.lower()] == stated.get(name.lower(), partition_types.of(values))
        for name, values in listing.partition_values.items()
    )
