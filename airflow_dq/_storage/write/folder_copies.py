"""Stages changed copies of a folder's files. Each takes its file's place in one step, so no row is ever there twice."""

from __future__ import annotations

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError
from airflow_dq._engine import backends
from airflow_dq._engine.backends.file_io import replace_columns
from airflow_dq._engine.bind.columns import Names
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage import files
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.write import folder_contents as contents
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write, short_hash
from airflow_dq._storage.write.folder_listing import FolderListing
from airflow_dq._storage.write.removal import GOES, Removal, rows_of

_FILE = "__dq_file"  # the number of the file that a row is in
_LAST = "__dq_last"  # and of the last one in its partition
_IS_OWN = "__dq_is_own"  # whether it is of the batch
_LINE, _NUMBER = "_dq_line", "_dq_file"  # these two pass through the user's condition, which reserves __dq_
_TEXT = types.StringType()
_FILES_PER_JOB = 50
_CODECS = {"gz": "gzip", "bz2": "bzip2", "zst": "zstd"}


class Copies:
    """JSON is copied as lines, which keeps every value as it is."""

    def __init__(self, env: SparkEnvironment, write: Write, folder: FolderListing, format: str, staging: str) -> None:
        self._env, self._write, self._folder, self._format, self._staging = env, write, folder, format, staging
        self.in_place: dict[str, str] = {}  # as in `FolderCommit`
        self.emptied: list[str] = []  # the files that have no copy, because it would have no rows

    def retype(self, chosen: list[str], old: types.StructType, new: types.StructType) -> None:
        """To types that change no value."""
        converted = {c.name: casts.cast(sql.name(c.name), old[c.name].dataType, c.dataType, None).value for c in new}
        for some in _in_jobs(chosen):
            rows = self._numbered(some, old).select(*self._columns(old))
            self._save(replace_columns(self._env.backend.for_lambdas(rows), converted), some)

    def with_batch(self, chosen: list[str]) -> list[str]:
        """Those of a quarantine's files that have rows of the batch."""
        labels = types.StructType()
        if not chosen or not self._read(chosen, labels).where(_IS_OWN).head():
            return []
        return [
            some[number]
            for some in _in_jobs(chosen)
            for (number,) in self._numbered(some, labels).where(_IS_OWN).select(_FILE).distinct().collect()
        ]

    def replace_batch(self, chosen: list[str], new: dict[str, str], schema: types.StructType) -> dict[str, str]:
        """Put the rows of these new files in place of the batch's rows. Return the new files that are left over."""
        shared = contents.foreign(chosen)
        chosen = [*shared, *(file for file in chosen if file not in shared)]
        last = {contents.partition_of(file): number for number, file in enumerate(chosen)}
        if shared and self._format != "json":  # which may have columns that their catalog does not know
            found = files.merged_schema(self._env, Listing(self._folder.path, shared, False), self._format)
            schema = types.StructType([*schema, *(column for column in found if not Names(schema).get(column.name))])
        parts = [self._numbered(shared, schema).where(f"NOT {_IS_OWN}")] if shared else []
        taken = {source: last[place] for source, file in new.items() if (place := contents.folder_of(file)) in last}
        if taken:
            rows = files.union(
                [
                    self._load(Listing(root, [name], False), schema).selectExpr("*", f"{number} AS {_LAST}")
                    for source, number in taken.items()
                    for root, _, name in [source.rpartition("/")]
                ]
            )
            is_choice = len(chosen) > len(last)
            parts.append(
                self._placed(rows, chosen, last, schema) if is_choice else rows.withColumnRenamed(_LAST, _FILE)
            )
        if parts:
            self._save(files.union([part.select(*self._columns(schema)) for part in parts]), chosen)
        else:
            self.emptied += chosen
        return {source: file for source, file in new.items() if source not in taken}

    def remove(self, removal: Removal) -> None:
        """Only the files that have such rows are touched."""
        losses = {short_hash(str(loss.suite), str(loss.batch)): loss for loss in removal.losses}
        owners = {file: losses.get(contents.batch_of_file(file) or "") for file in self._folder.files}
        whole = [file for file, loss in owners.items() if loss and loss.is_whole]
        found = 0
        if whole:  # the usual case takes one read, which shows that the files' names tell the truth
            is_going = sql.is_true(rows_of([loss for loss in removal.losses if loss.is_whole]))
            counts = self._read(whole, types.StructType()).selectExpr(f"count_if({is_going}) AS a", "count(*) AS b")
            going, total = counts.collect()[0]
            found, self.emptied = (total, whole) if (going or 0) == total else (0, [])
        likely = {*(file for file, loss in owners.items() if loss), *self._folder.foreign}.difference(self.emptied)
        others = set(self._folder.files).difference(likely, self.emptied)
        for some in [*_in_jobs(sorted(likely)), *_in_jobs(sorted(others))]:
            if found < sum(loss.rows for loss in removal.losses):
                found += self._remove_from(some, removal)
        removal.require_count(found, self._write.location)

    def _remove_from(self, chosen: list[str], removal: Removal) -> int:
        stored = types.StructType()
        if self._format != "json":
            stored = files.merged_schema(self._env, Listing(self._folder.path, chosen, False), self._format)

        def marked(some: list[str]) -> DataFrame:
            parts = [self._like(removal.rows.schema, file, stored, number) for number, file in enumerate(some)]
            return removal.mark(files.union(parts))

        sums = [f"count_if({GOES}) AS going", "count(*) AS n"]
        counts = sorted(backends.aggregate(marked(chosen), [_NUMBER], sums).collect())
        self.emptied += [chosen[number] for number, going, total in counts if going == total]
        if partly := [chosen[number] for number, going, total in counts if 0 < going < total]:
            columns = [f"{_LINE} AS value"] if self._format == "json" else _as_stored(stored)
            self._save(marked(partly).where(f"NOT {GOES}").selectExpr(*columns, f"{_NUMBER} AS {_FILE}"), partly)
        return sum(going for _, going, _ in counts)

    def _like(self, folder: types.StructType, file: str, stored: types.StructType, number: int) -> DataFrame:
        """A file's rows as a reader of the whole folder sees them, and beside that as they are stored."""
        rows, partitions = self._read([file], stored), Listing(self._folder.path, [file], False).partitions
        seen = {column.name: sql.name(column.name) for column in folder if Names(rows.schema).get(column.name)}
        kept = [f"{sql.name(name)} AS {_LINE}{position}" for position, name in enumerate(stored.names)]
        if self._format == "json":
            inside = types.StructType([column for column in folder if column.name not in partitions])
            rows = rows.selectExpr("*", f"from_json(value, {sql.text(inside.json())}) AS __dq_row")
            seen, kept = seen | {name: f"__dq_row.{sql.name(name)}" for name in inside.names}, [f"value AS {_LINE}"]
        values = (f"CAST({seen.get(c.name, 'NULL')} AS {casts.type_sql(c.dataType)})" for c in folder)
        named = (f"{value} AS {sql.name(name)}" for value, name in zip(values, folder.names))
        return rows.selectExpr(*named, *kept, f"{number} AS {_NUMBER}")

    def _placed(self, rows: DataFrame, chosen: list[str], last: dict[str, int], schema: types.StructType) -> DataFrame:
        """Each row gets the file that has it now. One that is not recognised gets the file that is replaced last."""
        data = [name for name in schema.names if not name.startswith("_dq_")]
        stored = schema
        if self._format != "json" and not contents.foreign(chosen):  # a batch that is alone may change its types
            stored = files.merged_schema(self._env, Listing(self._folder.path, chosen, False), self._format)

        def keyed(rows: DataFrame, order: str) -> DataFrame:
            if self._format == "json":
                key = f"xxhash64({', '.join(['0', *(_field(name) for name in data if name.isidentifier())])})"
            else:
                key = fingerprint.row_hash(rows, [name for name in data if name in rows.columns])
            copy = f"row_number() OVER (PARTITION BY __dq_key, {_LAST} ORDER BY {order}) AS __dq_copy"
            return rows.selectExpr("*", f"{key} AS __dq_key").selectExpr("*", copy)

        lasts = " ".join(f"WHEN {n} THEN {last[contents.partition_of(file)]}" for n, file in enumerate(chosen))
        old = self._numbered(chosen, stored).where(_IS_OWN).selectExpr("*", f"CASE {_FILE} {lasts} END AS {_LAST}")
        on = ["__dq_key", "__dq_copy", _LAST]
        order = fingerprint.row_hash(rows, [])  # so that a row gets the same file whenever Spark computes this
        placed = keyed(rows, order).join(keyed(old, _FILE).select(*on, _FILE), on, "left")
        return replace_columns(placed, {_FILE: f"coalesce({_FILE}, {_LAST})"})

    def _columns(self, schema: types.StructType) -> list[str]:
        return [*map(sql.name, ["value"] if self._format == "json" else schema.names), _FILE]

    def _numbered(self, chosen: list[str], schema: types.StructType) -> DataFrame:
        columns = [*self._columns(schema), _IS_OWN]
        parts = [self._read([file], schema).selectExpr("*", f"{n} AS {_FILE}") for n, file in enumerate(chosen)]
        return files.union([part.select(*columns) for part in parts])

    def _read(self, chosen: list[str], schema: types.StructType) -> DataFrame:
        """A row's batch may be in its columns, its folder's name or its line."""
        self._folder.rely_on(chosen)
        listing = Listing(self._folder.path, chosen, is_whole_folder=False)
        known = {name.lower() for name in [*schema.names, *listing.partitions]}
        texts = [name for name in BATCH_COLUMNS if name not in known] + listing.partitions
        rows = self._load(listing, types.StructType([*schema, *(types.StructField(n, _TEXT) for n in texts)]))
        if self._format == "json":
            rows = rows.selectExpr("*", *(f"{_field(n)} AS {n}" for n in BATCH_COLUMNS if n not in rows.columns))
        return rows.selectExpr("*", f"{sql.is_true(self._write.earlier_rows_sql())} AS {_IS_OWN}")

    def _load(self, listing: Listing, schema: types.StructType) -> DataFrame:
        if self._format == "json":
            return files.load(self._env, listing, "text", {}, None)
        return files.load(self._env, listing, self._format, {}, schema)

    def _save(self, rows: DataFrame, chosen: list[str]) -> None:
        # Only its name says how a file of text is compressed.
        is_text = self._format == "json"
        codecs = [file.rpartition(".")[2].lower() if is_text and layout.is_compressed(file) else "" for file in chosen]
        for codec in dict.fromkeys(codecs):
            numbers = [number for number, own in enumerate(codecs) if own == codec]
            format, options = self._format, self._write.location.options
            if is_text:
                format, options = "text", {"compression": _CODECS.get(codec, codec)} if codec else {}
            part = f"copies/{len(self.in_place) + len(self.emptied)}"
            folder, some = f"{self._staging}/{part}", _in_files(rows, numbers).repartition(_FILE)
            files.save(self._env, some, folder, format, {**options, "maxRecordsPerFile": "0"}, [_FILE])
            written = list(self._env.store(folder).files(folder))
            copies = {int(contents.partition_values(copy)[_FILE] or 0): copy for copy in written}
            missing = [number for number in numbers if number not in copies]
            if len(copies) < len(written) or (missing and _in_files(rows, missing).head()):
                raise JobError(
                    f"Nothing was written: files of {self._write.location} must be rewritten, but {folder} does not "
                    "hold one copy of each. The driver and every executor must see the same files there."
                )
            self.in_place.update({f"{part}/{copies[number]}": chosen[number] for number in sorted(copies)})
            self.emptied += [chosen[number] for number in missing]


def _as_stored(stored: types.StructType) -> list[str]:
    return [f"{_LINE}{position} AS {sql.name(name)}" for position, name in enumerate(stored.names)]


def _in_jobs(chosen: list[str]) -> list[list[str]]:
    return [chosen[start : start + _FILES_PER_JOB] for start in range(0, len(chosen), _FILES_PER_JOB)]


def _in_files(rows: DataFrame, numbers: list[int]) -> DataFrame:
    return rows.where(f"{_FILE} IN ({', '.join(map(str, numbers))})")


def _field(name: str) -> str:
    return f"get_json_object(value, '$.{name}')"
