"""Reads a slice of an incremental source: a range of its column, some of its files, or some of its commits."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from airflow_dq._core import privacy, sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.slices import COMMITS, FILES, Slice
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read.marks import Marks


def rows(table: Table, location: ResolvedLocation) -> Table:
    """Files and commits are chosen when the source is opened."""
    found = location.slice
    assert found is not None
    if found.is_empty:
        return replace(table, frame=table.frame.where("FALSE"))
    if found.is_open or found.kind in (FILES, COMMITS):
        return table
    marks = Marks(table, location, found.kind)
    limits = [] if found.after is None else [marks.compare(">=" if found.includes_after else ">", found.after)]
    return replace(table, frame=table.frame.where(sql.all_of([*limits, marks.compare("<=", str(found.up_to))])))


def of_files(chosen: Iterable[str], listed: dict[str, str]) -> Slice:
    """`listed` are the `stamps` of all files."""
    newest = max(listed, key=lambda path: int(listed[path].partition(":")[2] or 0), default=None)
    return Slice(FILES, files={path: listed[path] for path in chosen}, notes={"newest": newest})


def files(listing: Listing, location: ResolvedLocation) -> Listing:
    found = location.slice
    if not found or found.is_open or found.kind != FILES:
        return listing
    named = found.files or [found.notes.get("newest") or ""]  # without any, one file still tells the columns
    wanted = set(map(privacy.file_identity, named))
    chosen = [file for file, path in zip(listing.files, listing.paths) if privacy.file_identity(path) in wanted]
    return Listing(listing.root, chosen or listing.files[-1:], is_whole_folder=False, among=listing)


def stamps(env: SparkEnvironment, location: ResolvedLocation) -> dict[str, str]:
    """For each of the source's files, by its path, its size and its time."""
    if location.kind != "path":
        raise SuiteError(
            f"incremental: true needs files, or a Delta or Iceberg table, and {location} is neither. "
            "Name a column instead, such as incremental: loaded_at."
        )
    store = env.store(location.address)
    pattern = {name.lower(): value for name, value in location.options.items()}.get("pathglobfilter")
    listing = layout.listing(store, location.address, pattern)
    paths = listing.paths if listing else []
    folders = list({path.rpartition("/")[0] for path in paths})
    found = dict(zip(folders, store.each(store.stamps, folders)))
    return {path: found[path.rpartition("/")[0]].get(path.rpartition("/")[2], "") for path in paths}
