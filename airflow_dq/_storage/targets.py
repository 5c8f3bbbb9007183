"""Chooses how a place is written, and refuses places that overlap."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import unquote

from pyspark.sql import types

from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Place
from airflow_dq._storage import catalog_output, jdbc, layout, sources
from airflow_dq._storage.database_output import DatabaseOutput
from airflow_dq._storage.folder_output import FolderOutput
from airflow_dq._storage.lake_output import LakeOutput
from airflow_dq._storage.output import Output, Write
from airflow_dq._storage.site import Site
from airflow_dq._storage.stores import is_hidden


def output_for(site: Site, write: Write, schema: types.StructType) -> Output:
    place, format = write.place, layout.format_named(write.place.format)
    if place.kind == "jdbc":
        return DatabaseOutput(site, write)
    if place.kind == "path":
        found = layout.table_format(site.store(place.address), place.address)
        if found and format not in (None, found):
            raise JobError(f"{place} is a {found} table, not {format}. Remove format, or name another folder.")
        if found or format in layout.TABLE_FORMATS:
            return LakeOutput(site, write, str(found or format), exists=bool(found))
        return FolderOutput(site, write, place.address, format)
    site.refuse_on_sail("a catalog that outlives the task, so a target must be a path")
    entry = catalog_output.describe(site, place.address)
    format = entry.format if entry else format
    if format in layout.TABLE_FORMATS:
        return LakeOutput(site, write, str(format), exists=bool(entry))
    if entry is None and write.mode == "create":
        write = replace(write, mode="overwrite")
    return catalog_output.CatalogOutput(site, write, entry or catalog_output.create(site, write, schema))


def refuse_overlaps(site: Site, read: list[Place], written: list[Place]) -> None:
    """Writing over what is read would change what a retry judges, and lose the quarantined rows."""
    others = [(place, _addresses(site, place)) for place in read]
    for place in written:
        own = _addresses(site, place)
        for number, (other, addresses) in enumerate(others):
            hidden_is_safe = number < len(read)
            if any(_overlap(ours, theirs, hidden_is_safe) for ours in own for theirs in addresses):
                raise JobError(
                    f"{place} overlaps {other}, which this gate {'reads' if hidden_is_safe else 'writes too'}. "
                    "Nothing was written. Keep sources, target and quarantine apart."
                )
        others.append((place, own))


def _addresses(site: Site, place: Place) -> set[tuple[str, ...]]:
    """Each thing that a place stands for, as the steps of a path."""
    if place.kind == "path":
        return {_steps(place.address)}
    if place.kind == "jdbc":
        options = jdbc.options(site, place)
        text = options.get("dbtable") or options["query"]
        tables = re.findall(r"(?:^|\bfrom\s+|\bjoin\s+)([\w.]+)", text.lower().replace('"', ""))
        return {(options["url"].split("?")[0], table.removeprefix("public.")) for table in tables}
    if place.kind == "query":
        return {_steps(unquote(file)) for file in sources.read(site, place).frame.inputFiles()}
    name = place.address.lower().replace("`", "").removeprefix("spark_catalog.").removeprefix("default.")
    entry = None if site.on_sail else catalog_output.describe(site, place.address)
    return {("table", name), *([_steps(entry.location)] if entry and entry.location else [])}


def _steps(path: str) -> tuple[str, ...]:
    path = re.sub(r"^s3[an]:", "s3:", re.sub(r"^file:(//)?", "", path))
    return tuple((os.path.realpath(path) if path.startswith("/") else path).rstrip("/").split("/"))


def _overlap(written: tuple[str, ...], other: tuple[str, ...], hidden_is_safe: bool) -> bool:
    if not all(ours == theirs or fnmatchcase(ours, theirs) for ours, theirs in zip(written, other)):
        return False
    return not (hidden_is_safe and any(map(is_hidden, written[len(other) :])))
