"""Finds the files that a path names, their format and their partition columns."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

from airflow_dq._core.errors import JobError
from airflow_dq._storage.fs.stores import Store, is_hidden

TABLE_FORMATS = ("delta", "iceberg")
TEXT_FORMATS = ("csv", "json")
_FORMATS = {
    **dict.fromkeys(("csv", "tsv", "txt"), "csv"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **{name: name for name in ("orc", "avro", "xlsx", "xls", "zip")},
}
_COMPRESSION = re.compile(r"\.(gz|bz2|zst|lz4|snappy|deflate)$")
_VERSION_IN_CATALOG = re.compile(r"\d{5,}-[\w-]+(\.gz)?\.metadata\.json")
# Hidden files that are named like data: writers' notes, our own unfinished copies, and those of macOS.
_NO_DATA = re.compile(
    r"(?i)_(success|started|committed|manifest|readme|(common_)?metadata)([._-].*)?|\.(_|dq-).*|.*\.crc"
)
PATTERN = re.compile(r"[*?\[]")


def extension(path: str) -> str:
    """Without that of a compression: csv for orders.csv.gz."""
    name = _COMPRESSION.sub("", path.lower().rpartition("/")[2])
    return name.rpartition(".")[2] if "." in name else ""


def is_compressed(path: str) -> bool:
    return bool(_COMPRESSION.search(path.lower()))


def format_of(path: str) -> str | None:
    return _FORMATS.get(extension(path))


def format_named(name: str | None) -> str | None:
    """Spark's name for a format that the user has stated: csv for tsv."""
    return _FORMATS.get(name or "", name)


def table_format(store: Store, folder: str) -> str | None:
    """Return "delta" or "iceberg" if the folder holds such a table."""
    if store.kind(folder) != "folder":
        return None
    if any(name.endswith((".json", ".parquet")) for name in store.names(f"{folder}/_delta_log")):
        return "delta"
    return "iceberg" if any(".metadata.json" in name for name in store.names(f"{folder}/metadata")) else None


def refuse_folder_of_catalog(store: Store, folder: str) -> None:
    """Only an Iceberg table's catalog knows which version is current, and it never sees a commit made by path."""
    names = store.names(f"{folder}/metadata")
    if "version-hint.text" not in names and any(map(_VERSION_IN_CATALOG.match, names)):
        raise JobError(
            f"{folder} holds an Iceberg table that a catalog keeps. "
            "Name it with table in place of path, and define that catalog in Spark's settings."
        )


def partition_columns(file: str) -> list[str]:
    return [unquote(folder.partition("=")[0]) for folder in file.split("/")[:-1] if "=" in folder]


@dataclass(frozen=True)
class Listing:
    root: str
    files: list[str]  # relative to the root
    is_whole_folder: bool  # whether Spark, given the root, would read exactly these files
    among: Listing | None = None  # all files, if these are only those of some partitions

    @property
    def paths(self) -> list[str]:
        return [f"{self.root}/{file}" for file in self.files]

    @property
    def has_plain_subfolders(self) -> bool:
        return any("=" not in folder for file in self.files for folder in file.split("/")[:-1])

    @property
    def partitions(self) -> list[str]:
        layouts = {tuple(partition_columns(file)): file for file in self.files}
        if len(layouts) > 1:
            first, second = list(layouts.values())[:2]
            raise JobError(
                f"{self.root} mixes partition layouts, as in {first} and {second}. Give each layout its own folder."
            )
        return list(next(iter(layouts), ()))

    @property
    def partition_values(self) -> dict[str, set[str]]:
        """For each partition column, the values in its folders' names. All count, so that a type does not vary."""
        if self.among:
            return self.among.partition_values
        values: dict[str, set[str]] = {name: set() for name in self.partitions}
        for file in self.files:
            for folder in file.split("/")[:-1]:
                column, equals, value = folder.partition("=")
                if equals:
                    values[unquote(column)].add(value)
        return values

    @property
    def format(self) -> str:
        formats = {format_of(file): file for file in self.files}
        if len(formats) > 1:
            first, second = list(formats.values())[:2]
            raise JobError(
                f"{self.root} mixes kinds of files, such as {first} and {second}. "
                "Choose some with a pattern such as *.csv, or set format."
            )
        return next(iter(formats), None) or "parquet"


def listing(store: Store, path: str, name_pattern: str | None = None) -> Listing | None:
    """List a file, a folder or, where nothing has that very name, a pattern. None if nothing exists."""
    kind = store.kind(path)
    if kind == "file":
        root, _, name = path.rpartition("/")
        if is_hidden(name):
            raise _hidden_file(path, "Rename it.")
        return Listing(root, [name], is_whole_folder=False)
    if kind == "folder":
        root, files = path, list(store.files(path, hidden_files=True))
    elif wildcard := PATTERN.search(path):
        root = path[: wildcard.start()].rpartition("/")[0]
        files = _matches(store, root, path[len(root) + 1 :].split("/"))
    else:
        return None
    hidden = {file for file in files if is_hidden(file.rpartition("/")[2])}
    matching = [file for file in files if fnmatchcase(file.rpartition("/")[2], name_pattern or "*")]
    found = Listing(root, [file for file in matching if file not in hidden], is_whole_folder=False)
    _refuse_hidden_data(found, [file for file in matching if file in hidden])
    # Spark reads a folder's key=value subfolders, and silently skips any other.
    is_all = len(found.files) + len(hidden) == len(files)
    return replace(found, is_whole_folder=kind == "folder" and is_all and not found.has_plain_subfolders)


def _refuse_hidden_data(shown: Listing, hidden: list[str]) -> None:
    """A hidden file is data if it is of the same kind as those that are read, or if there are no others."""
    kinds = {format_of(file) or extension(file) for file in shown.files} - {""}
    for file in hidden:
        name = file.rpartition("/")[2]
        kind = format_of(name) or extension(name)
        is_data = kind in kinds if shown.files else bool(format_of(name) or (kind and name.startswith("_")))
        if is_data and not _NO_DATA.fullmatch(name):
            fix = f"Rename it or, if it is not data, leave it out with a pattern such as [!_.]*.{extension(name)}*"
            raise _hidden_file(f"{shown.root}/{file}", f"{fix} in the path or in the option pathGlobFilter.")


def _hidden_file(path: str, fix: str) -> JobError:
    return JobError(f"{path} is hidden from Spark, as is any file whose name starts with an underscore or a dot. {fix}")


def _matches(store: Store, folder: str, patterns: list[str]) -> list[str]:
    """The files that match a path, given as one pattern for each level. A matching folder gives all its files."""
    pattern, *deeper = patterns
    found = []
    for name, is_folder in sorted(store.names(folder).items()):
        if not fnmatchcase(name, pattern) or (is_folder and is_hidden(name) and not is_hidden(pattern)):
            continue
        if is_folder:
            inner = f"{folder}/{name}"
            files = _matches(store, inner, deeper) if deeper else store.files(inner, hidden_files=True)
            found += [f"{name}/{file}" for file in files]
        elif not deeper:
            found.append(name)
    return found
