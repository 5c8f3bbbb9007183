"""Reads and writes the rows of chosen files, for a folder that is a target."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends import Feature, failures
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage import files
from airflow_dq._storage.columns.json_retyping import Retyping
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout, partition_folders
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read import avro_files, sources
from airflow_dq._storage.read.json_files import NoRecords
from airflow_dq._storage.write import column_types, partitions, stated_partitions, text_folders
from airflow_dq._storage.write import folder_contents as contents
from airflow_dq._storage.write.batches import Write
from airflow_dq._storage.write.folder_listing import FolderListing
from airflow_dq._storage.write.partitions import Replaced


class FolderRows:
    def __init__(self, env: SparkEnvironment, write: Write, folder: FolderListing, format: str) -> None:
        self._env = env
        self._write = write
        self._folder, self._path = folder, folder.path
        self._format = format

    def _listing(self, chosen: list[str]) -> Listing:
        self._folder.rely_on(chosen)
        return Listing(self._path, chosen, is_whole_folder=False)

    def read(self, existing: list[str], chosen: list[str]) -> Table | None:
        if not existing:
            return None
        # Without any rows left, one file still tells the columns.
        listing = replace(self._listing(chosen or existing[:1]), is_whole_folder=chosen == existing)
        location = replace(self._write.location, kind="path", address=self._path)
        location = replace(location, inherited_options=list(location.options))  # they were stated for a writer
        try:
            table = sources.read_listed(self._env, location, listing, self._format)
        except NoRecords:
            if self._write.is_quarantine:  # whose rows have all left
                return None
            raise
        return table if chosen else replace(table, frame=table.frame.limit(0))

    def has_any(self, existing: list[str]) -> bool:
        with suppress(JobError, *failures.SPARK_ERRORS):  # a damaged file may hold rows
            table = self.read(existing, existing)
            return bool(table and table.frame.selectExpr("1").head())
        return True

    def schema(self, chosen: list[str]) -> types.StructType | None:
        """The columns inside these files, merged. Partition columns are not among them."""
        if self._format in layout.TEXT_FORMATS:
            return text_folders.schema(self._env, self._write.location, self._listing(chosen), self._format)
        backend, last = self._env.backend, f"{self._path}/{chosen[-1]}"
        if not backend.supports(Feature.INT96_TIMESTAMPS) and files.has_int96(self._env.store(last), last):
            # The engine would read them without a zone, and add files that no reader can merge with these.
            backend.require(Feature.INT96_TIMESTAMPS, f"which {self._write.location} holds")
        listing = self._listing(chosen)
        if self._format == "avro" and (found := avro_files.schema_for(self._env, listing, types.StructType())):
            return found
        return files.merged_schema(self._env, listing, self._format)

    def retyped(self, existing: types.StructType, chosen: list[str], rows: DataFrame) -> types.StructType:
        """The columns of these files, with the types that a batch of JSON shows them to need."""

        @cache
        def stored() -> DataFrame:
            table = self.read(chosen, chosen)
            assert table, "files have told the columns"
            return self._env.backend.for_lambdas(table.frame)

        rows = self._env.backend.for_lambdas(rows)
        return Retyping(rows, self._write.declared, stored, only_shapes=self._format == "json").schema(existing)

    def align(self, rows: DataFrame, existing: types.StructType | None, partition_by: list[str]) -> DataFrame:
        """The rows with the folder's columns, and the partition columns as its folders spell them."""
        spellings = {name.lower(): name for name in partition_by} if existing else {}
        if any(spellings.get(name.lower(), name) != name for name in rows.columns):
            rows = rows.toDF(*(spellings.get(name.lower(), name) for name in rows.columns))
        if existing and self._format == "csv":
            in_files = rows.drop(*partition_by)
            fix = "Every file of a CSV folder has the same header. Overwrite the folder, or name another."
            column_types.refuse_new_columns(in_files, self._write, existing, fix)
        if existing and self._format == "json":  # whose records name their fields themselves
            own = Names(rows.schema)
            existing = types.StructType([column for column in existing if own.get(column.name)])
        return column_types.align(rows, existing)

    def save(self, rows: DataFrame, folder: str, partition_by: list[str]) -> str:
        options = {"sep": "\t"} if layout.extension(self._path) == "tsv" else {}
        files.save(self._env, rows, folder, self._format, {**options, **self._write.location.options}, partition_by)
        return folder

    def partitions_of(self, rows: DataFrame, partition_by: list[str]) -> set[tuple[str | None, ...]]:
        """The partitions that the write states, or else those of the rows, as text."""
        schema = partitions.declared_schema(rows, self._write)
        names = partitions.resolve(list(self._write.partitions or partition_by), schema)
        if self._write.partitions:
            values = stated_partitions.rows_of(self._env, self._write, schema)
        else:
            values = partitions.as_types(rows, names, schema, self._write)
        kinds = [Names(schema).exact[name].dataType for name in names]
        return {tuple(map(partition_folders.canonical_value, key, kinds)) for key in _count_by_text(values, names)}

    def partitions_of_files(
        self, chosen: Iterable[str], rows: DataFrame, partition_by: list[str]
    ) -> dict[str, tuple[str | None, ...]]:
        """Each file's partition, as `partitions_of` would give it for such rows."""
        kinds, keys = self._partition_types(rows, partition_by), {}
        for file in chosen:
            values = contents.partition_values(file)
            keys[file] = tuple(partition_folders.canonical_value(values.get(c, ""), kind) for c, kind in kinds.items())
        return keys

    def files_in(self, keys: set[tuple[str | None, ...]], rows: DataFrame, partition_by: list[str]) -> list[str]:
        """The folder's files in these partitions."""
        chosen, kinds = self._folder.files, self._partition_types(rows, partition_by).values()
        # Working out a file's partition is slow. Only a float has other spellings than escapes.
        if not any(isinstance(kind, (types.FloatType, types.DoubleType)) for kind in kinds):
            chosen = contents.may_have_value({key[-1] for key in keys}, chosen)
        return [file for file, key in self.partitions_of_files(chosen, rows, partition_by).items() if key in keys]

    def _partition_types(self, rows: DataFrame, partition_by: list[str]) -> dict[str, types.DataType | None]:
        known = Names(partitions.declared_schema(rows, self._write))
        columns = [name.lower() for name in self._write.partitions or partition_by]
        return {name: found.dataType if (found := known.get(name)) else None for name in columns}

    def count_replaced(self, old: list[str], rows: DataFrame, partition_by: list[str]) -> Replaced:
        old = [file for file in old if not contents.is_placeholder(file)]
        if not old:
            return Replaced(0)
        listing = self._listing(old)
        with suppress(JobError, *failures.SPARK_ERRORS):  # a damaged file can still be replaced
            if self._format == "csv":
                found = self.read(old[:1], old)
                assert found, "there are files"
                before = found.frame
            else:
                columns = [types.StructField(name, types.StringType()) for name in ["__dq_none", *listing.partitions]]
                before = files.load(self._env, listing, self._format, {}, types.StructType(columns))
            names = listing.partitions
            after = _count_by_text(rows, names) if names == partition_by else {}
            return Replaced.of(names, _count_by_text(before, names), after)
        return Replaced()


def _count_by_text(rows: DataFrame, columns: list[str]) -> dict[tuple[str | None, ...], int]:
    texts = [f"CAST({sql.name(name)} AS STRING) AS p{number}" for number, name in enumerate(columns)]
    values = rows.selectExpr(*texts or ["1 AS one"])
    return {tuple(found[:-1]): found[-1] for found in values.groupBy(*values.columns[: len(texts)]).count().collect()}
