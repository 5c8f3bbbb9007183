"""Whose files a folder holds. A file's name says which batch wrote it, and its folder which partition it is in."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from itertools import filterfalse
from urllib.parse import unquote

from airflow_dq._storage.fs import layout, partition_folders

EMPTY_PREFIX = "dq-empty-"  # a file without rows, which keeps a partitioned folder readable
_NULL = "__HIVE_DEFAULT_PARTITION__"
_BATCH_PREFIX = re.compile(r"dq-[0-9a-f]{20}-(r[0-9a-f]{20}-)?")
_OF_A_PUBLISH = re.compile(r"(?s)(?:.*/)?dq-(?:[0-9a-f]{20}|empty)-[^/]*")
_VALUE = re.compile("=([^/]*)/")
_BOOKKEEPING = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|\..*\.crc|\.DS_Store|\.dq-.*")
_LEFTOVER = re.compile(r"_temporary|\.spark-staging-.*|\.dq-(staging|[0-9a-f]{20})-.*")
_WRITTEN_BY_SPARK = re.compile(r"part-.*|dq-.*|\d{6}_\d+.*")

# For each prefix of a batch's files, how many of them the ledger expects in each partition folder.
Claims = dict[str, dict[str, int]]


def name_of(file: str) -> str:
    return file.rpartition("/")[2]


def folder_of(file: str) -> str:
    """With its closing slash, or empty."""
    return file[: file.rfind("/") + 1]


def partition_of(file: str) -> str:
    """The file's folder in one spelling, whichever engine wrote it."""
    return _canonical(folder_of(file))


_canonical = lru_cache(maxsize=100_000)(partition_folders.canonical)


def partition_values(file: str) -> dict[str, str | None]:
    """By the column's name in lower case."""
    parts = (folder.partition("=") for folder in partition_of(file).split("/")[:-1])
    return {unquote(column).lower(): None if value == _NULL else unquote(value) for column, _, value in parts}


def may_have_value(values: set[str | None], files: list[str]) -> list[str]:
    """A quick choice that includes every file with one of these partition values."""
    texts = {_NULL if value is None else value for value in values}
    return [file for file in files if "%" in file or "" in texts or not texts.isdisjoint(_VALUE.findall(file))]


def named(prefix: str, files: list[str]) -> list[str]:
    return [file for file in files if prefix in file and name_of(file).startswith(prefix)]


def batch_of_file(file: str) -> str | None:
    """The hash of the batch that wrote it."""
    prefix = _BATCH_PREFIX.match(name_of(file))
    return prefix[0].split("-")[1] if prefix else None


def is_placeholder(file: str) -> bool:
    return name_of(file).startswith(EMPTY_PREFIX)


def foreign(files: list[str]) -> list[str]:
    """The files that no batch is known to have written, such as those of a compaction."""
    return list(filterfalse(_OF_A_PUBLISH.fullmatch, files))


def is_work_folder(name: str) -> bool:
    return name == "_temporary" or name.startswith(".dq-")


def is_leftover(name: str) -> bool:
    """Whether a killed write has left this hidden file or folder, which may have rows."""
    return bool(_LEFTOVER.fullmatch(name)) and not name.endswith(".crc")


def unrelated(files: list[str], format: str) -> list[str]:
    """The files that are no part of a table of that format."""
    usual = re.compile(rf"(?:[^/=]*=[^/]*/)*(?:dq|part)-[^/]*\.{re.escape(format)}")
    return [file for file in filterfalse(usual.fullmatch, files) if not _belongs_to_table(file, format)]


def _belongs_to_table(file: str, format: str) -> bool:
    *folders, name = file.split("/")
    if not all("=" in folder for folder in folders):
        return False
    if _BOOKKEEPING.fullmatch(name):
        return True
    if _WRITTEN_BY_SPARK.fullmatch(name):
        return layout.format_of(name) in (format, None)
    # A CSV or JSON file of any other name may be someone's document.
    return layout.format_of(name) == format and format not in layout.TEXT_FORMATS


def compacted(claims: Claims, files: list[str]) -> Claims:
    """The claims whose files are missing where another program's files may hold their rows."""
    others = foreign(files)
    if not others:
        return {}
    present = _count(files)
    folders = set(map(partition_of, others))
    layouts = {tuple(layout.partition_columns(folder)) for folder in folders}
    found: Claims = {}
    for prefix, partitions in claims.items():
        for partition, expected in partitions.items():
            may_hold_them = partition in folders or layouts != {tuple(layout.partition_columns(partition))}
            if may_hold_them and present[prefix, partition] < expected:
                found.setdefault(prefix, {})[partition] = expected
    return found


def claims_of(files: list[str]) -> Claims:
    claims: Claims = {}
    for (prefix, partition), count in _count(files).items():
        claims.setdefault(prefix, {})[partition] = count
    return claims


def _count(files: list[str]) -> Counter[tuple[str, str]]:
    prefixes = ((_BATCH_PREFIX.match(name_of(file)), file) for file in files)
    return Counter((prefix[0], partition_of(file)) for prefix, file in prefixes if prefix)
