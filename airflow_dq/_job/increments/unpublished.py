"""The slice of a check without a target, whose marks the history keeps. Judging a row again harms nothing."""

from __future__ import annotations

from dataclasses import replace

from airflow_dq._core import privacy, sql
from airflow_dq._core.jobs import ResolvedLocation
from airflow_dq._core.slices import COMMITS, Slice
from airflow_dq._engine.bind.table import Table
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import commits, slices, sources
from airflow_dq._storage.read.marks import Marks

_MARKS_COUNTED = 30


def closed(env: SparkEnvironment, location: ResolvedLocation) -> tuple[Slice, Table]:
    """End the open slice where the source ends now. Return it and its rows."""
    assert location.slice is not None
    if location.incremental is not True:
        whole = sources.read(env, location)
        last = _with_marks(whole, location, location.slice) if location.slice.is_hidden else location.slice
        found = replace(last, is_open=False, is_rerun=False) if last.is_rerun else _by_column(whole, location, last)
        return found, slices.rows(whole, replace(location, slice=found))
    if now := commits.position(env, location):
        commit = location.slice.after if location.slice.notes.get("table") == now.table else None
        found = Slice(COMMITS, commit, now.commit or None, notes={"table": now.table})
    else:
        listed = slices.stamps(env, location)
        known = {privacy.file_identity(path): stamp for path, stamp in location.slice.files.items()}
        new = [path for path, stamp in listed.items() if known.get(privacy.file_identity(path)) != stamp]
        found = slices.of_files(new, listed)
    return found, sources.read(env, replace(location, slice=found))


def _with_marks(whole: Table, location: ResolvedLocation, hidden: Slice) -> Slice:
    """With the marks whose digests it has. Where the row of one is gone, it starts earlier or ends later."""
    marks, counts = Marks(whole, location, hidden.kind), hidden.notes.get("counts", [])
    wanted = sorted(filter(None, {hidden.after, hidden.up_to, *(step[0] for step in counts)}))
    texts = whole.frame.selectExpr(f"{marks.as_mark(marks.sortable)} AS mark")
    is_wanted = f"substring(sha2(mark, 256), 1, {privacy.DIGEST_LENGTH}) IN ({', '.join(map(sql.text, wanted))})"
    found = [mark for (mark,) in texts.where(is_wanted).distinct().collect()] if wanted else []
    known = {privacy.digest(mark): mark for mark in [*found, *map(marks.looking_back, found)]}
    steps = [[known[mark], *rest] for mark, *rest in counts if mark in known]
    after = known.get(hidden.after or "")
    if after is None and steps and not hidden.is_rerun:
        after = steps[-1][0]
    up_to = hidden.up_to and (known.get(hidden.up_to) or marks.extremes(whole.frame)[2])
    return replace(hidden, after=after, up_to=up_to, notes={"counts": steps}, is_hidden=False)


def _by_column(whole: Table, location: ResolvedLocation, last: Slice) -> Slice:
    """It starts at the first of the recent marks up to which there are more rows than the last check counted."""
    if last.kind is None and not whole.frame.head():
        return Slice()
    marks = Marks(whole, location, last.kind)
    _, _, greatest, past = marks.extremes(whole.frame)
    up_to = max(filter(None, [last.after, greatest]), key=marks.order, default=None)
    if up_to is None:
        return Slice(marks.kind)
    # Each step is a mark and a relation, and is counted with the rows that meet it.
    earlier = [(mark, relation) for mark, relation, _ in last.notes.get("counts", [])]
    newest = past or up_to
    own = [(marks.looking_back(newest), "<"), (newest, "<"), (newest, "<="), (up_to, "<"), (up_to, "<=")]
    steps = sorted({*earlier, *own}, key=lambda step: (marks.order(step[0]), step[1]))
    totals = [f"count_if({marks.compare(relation, mark)}) AS n{n}" for n, (mark, relation) in enumerate(steps)]
    now = dict(zip(steps, whole.frame.selectExpr(*totals).collect()[0]))
    after, includes_after = last.after, False
    before: tuple[str, str] | None = None
    total_before = 0
    for mark, relation, total in last.notes.get("counts", []):
        if now[mark, relation] - (now[before] if before else 0) > total - total_before:
            after, includes_after = (before[0], before[1] == "<") if before else (None, False)
            break
        before, total_before = (mark, relation), total
    counts = [[*step, now[step]] for step in steps[-3 * _MARKS_COUNTED :]]
    return Slice(marks.kind, after, up_to, includes_after=includes_after, notes={"counts": counts})
