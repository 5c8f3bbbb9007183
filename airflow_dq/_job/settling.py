"""Puts the kept and the dropped rows of a decision into files, and describes them for the publish."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql, wire
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Decision
from airflow_dq._core.measurements import Drops
from airflow_dq._engine import split
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.dataset import ASIDE
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job.snapshots import Snapshot, can_tell_copy, with_lengths
from airflow_dq._storage import files
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import commits
from airflow_dq._storage.write import partitions, staging
from airflow_dq._storage.write.batches import Branch
from airflow_dq._storage.write.staging import Saved, StagingFolder

CHECK_AGAIN = "Nothing was written. Clear the check task, so that the data is checked again."
_DESCRIPTION = "settled.json"
_KEPT, _ALL_DROPPED, _ORIGINALS = "kept", "all_dropped", "originals"
_PLAIN_FACTS = ("from_text", "written_order", "declared_text", "omits_nulls", "repeated")  # of a `Table`


class Changed(JobError):
    """What a check judged is no longer there to be read."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} changed after the check. {CHECK_AGAIN}")


@wire.serializable
@dataclass(frozen=True)
class DroppedRows:
    saved: Saved | None
    count: int
    fingerprint: int
    by_rule: dict[str, int]


@wire.serializable
@dataclass(frozen=True)
class Repaired:
    """What kept rows that are repaired do not tell."""

    originals: Saved  # all rows, as the source gave them
    fingerprint: int  # of the kept rows


@wire.serializable
@dataclass(frozen=True)
class Settled:
    folder: str
    schema: str  # as JSON
    reading: dict[str, Any]  # all else that a `Table` knows
    drops: Drops
    kept: list[Saved]
    dropped: DroppedRows
    branch: Branch | None = None  # which then has the kept rows
    repaired: Repaired | None = None

    def kept_rows(self, env: SparkEnvironment) -> DataFrame:
        if self.branch:
            if (rows := _rows_on(env, self.branch)) is None:
                raise staging.removed(self.branch.name)
            return rows.select(*map(sql.name, staging.schema_from(self.schema).names))
        return files.union([saved.read(env) for saved in self.kept])

    def dropped_rows(self, env: SparkEnvironment) -> DataFrame:
        """With the rules that each broke."""
        if self.dropped.saved:
            return self.dropped.saved.read(env)
        return staging.no_rows(
            env, staging.schema_from(self.schema).add(split.RULES, types.ArrayType(types.StringType()))
        )

    def table(self, env: SparkEnvironment) -> Table:
        """All rows, as the source gave them."""
        rows = self.repaired.originals.read(env) if self.repaired else self.kept_rows(env)
        if self.dropped.count and not self.repaired:
            rows = rows.union(self.dropped_rows(env).drop(split.RULES))
        return Table(
            with_lengths(rows, staging.schema_from(self.schema)),
            declared={column.name: column.dataType for column in staging.schema_from(self.reading["declared"])},
            text_format=TextFormat(**self.reading["text_format"]),
            **{name: self.reading[name] for name in _PLAIN_FACTS},
        )

    def is_whole(self, env: SparkEnvironment) -> bool:
        parts = [*self.kept, self.dropped.saved, self.repaired.originals if self.repaired else None]
        has_files = all(saved.is_whole(env) for saved in parts if saved)
        has_files = has_files and not (self.branch and _rows_on(env, self.branch) is None)
        return has_files and staging.is_permitted(env.store(self.folder), self.folder)

    def store(self, env: SparkEnvironment) -> None:
        env.store(self.folder).write(f"{self.folder}/{_DESCRIPTION}", wire.dumps(self).encode())


def _rows_on(env: SparkEnvironment, branch: Branch) -> DataFrame | None:
    return commits.since(env, branch.table, *branch.commit).added


def stored(env: SparkEnvironment, folder: str) -> Settled | None:
    """None if the check staged nothing, or if that has been published or removed."""
    file = f"{folder}/{_DESCRIPTION}"
    if not folder or not env.store(file).kind(file):
        return None
    with env.store(file).open(file) as content:
        settled = wire.loads(content.read().decode(), Settled)
    return settled if settled.is_whole(env) else None


def settle(
    env: SparkEnvironment,
    bound: BoundSuite,
    decision: Decision,
    folder: StagingFolder,
    layout: list[str],
    snapshot: Snapshot | None = None,
) -> Settled:
    """`layout` are the target's partition columns. `snapshot` is what `bound` is bound to, if it is one."""
    if bound.repairs:
        return _repaired(env, bound, decision, folder, layout, snapshot)
    split_rows = _from_snapshot(env, bound, decision, folder, layout, snapshot) if snapshot else None
    if split_rows is None:
        split_rows = _rewritten(env, bound, decision, folder, layout)
        if snapshot:
            env.store(snapshot.folder).delete(snapshot.folder)
    return described(bound, decision, folder, *split_rows)


def described(
    bound: BoundSuite, decision: Decision, folder: StagingFolder, kept: list[Saved], dropped: DroppedRows
) -> Settled:
    source = bound.data.given
    declared = types.StructType([types.StructField(*column) for column in source.declared.items()])
    reading = {name: getattr(source, name) for name in _PLAIN_FACTS}
    reading |= {"declared": declared.json(), "text_format": asdict(source.text_format)}
    return Settled(folder.path, source.frame.schema.json(), reading, decision.drops, kept, dropped)


def _from_snapshot(
    env: SparkEnvironment,
    bound: BoundSuite,
    decision: Decision,
    folder: StagingFolder,
    layout: list[str],
    snapshot: Snapshot,
) -> tuple[list[Saved], DroppedRows] | None:
    """Only the rows that were put aside are written again. None if others must be too."""
    clean, by_rules = snapshot.clean, snapshot.table.sorted
    if clean.partitions != layout or not set(decision.drops) <= (by_rules.rules if by_rules else set()):
        return None
    spared, dropped = split.kept_and_dropped(bound, decision.drops, among=ASIDE if by_rules else "FALSE")
    found = save_dropped(env, dropped, decision, folder, "dropped")
    if found.count != decision.rows_dropped:
        return None
    aside = by_rules.frame.where(ASIDE).count() if by_rules else 0
    if aside == found.count:
        return [clean], found
    tolerated = folder.write(spared, layout, "tolerated")
    return ([clean, tolerated], found) if tolerated.read(env).count() + found.count == aside else None


def _rewritten(
    env: SparkEnvironment, bound: BoundSuite, decision: Decision, folder: StagingFolder, layout: list[str]
) -> tuple[list[Saved], DroppedRows]:
    """What is written must be the checked rows, value for value."""
    assert decision.fingerprints, "a check takes them whenever a target follows"
    saved, found = _written(env, bound, decision, folder, layout)
    count, content = fingerprint.of(saved.read(env))
    checked = (decision.rows, decision.fingerprints.rows)
    if (count + found.count, content + found.fingerprint) == checked and found.count == decision.rows_dropped:
        return [saved], found
    raise _not_as_checked(bound, decision, count, found)


def _repaired(
    env: SparkEnvironment,
    bound: BoundSuite,
    decision: Decision,
    folder: StagingFolder,
    layout: list[str],
    snapshot: Snapshot | None,
) -> Settled:
    """Repaired rows do not add up to the check's fingerprint. So they are made from a copy of the source that does."""
    assert decision.fingerprints, "a check takes them whenever a target follows"
    source = bound.data.given
    originals = snapshot.clean if snapshot else folder.write(source.frame, [], _ORIGINALS)
    if not snapshot:
        copy = with_lengths(originals.read(env), source.frame.schema)
        if (copied := fingerprint.of(copy)) != (decision.rows, decision.fingerprints.rows):
            raise _not_as_checked(bound, decision, copied[0], DroppedRows(None, 0, 0, {}))
        if not can_tell_copy(bound.plan):
            bound = bind(bound.plan, source.with_same_rows(copy), bound.references)
    saved, found = _written(env, bound, decision, folder, layout)
    count, content = fingerprint.of(saved.read(env))
    if (count + found.count, found.count) != (decision.rows, decision.rows_dropped):
        raise _not_as_checked(bound, decision, count, found)
    return replace(described(bound, decision, folder, [saved], found), repaired=Repaired(originals, content))


def _written(
    env: SparkEnvironment, bound: BoundSuite, decision: Decision, folder: StagingFolder, layout: list[str]
) -> tuple[Saved, DroppedRows]:
    kept, dropped = split.kept_and_dropped(bound, decision.drops)
    saved = folder.write(kept, [] if partitions.has_empty_text(kept, layout) else layout, _KEPT)
    return saved, save_dropped(env, dropped, decision, folder, _ALL_DROPPED)


def _not_as_checked(bound: BoundSuite, decision: Decision, count: int, found: DroppedRows) -> JobError:
    assert decision.fingerprints, "a check takes them whenever a target follows"
    if fingerprint.of(bound.data.given.frame) != (decision.rows, decision.fingerprints.rows):
        return Changed(f"The rows of {decision.check.source}")
    return JobError(
        f"The staged rows ({count:,} kept, {found.count:,} dropped) are not the {decision.rows:,} that were checked. "
        "Nothing was written. The driver and every executor must see the same files at the target and in "
        "work_dir, and the rules must give the same answer each time."
    )


def discard_rewritten(env: SparkEnvironment, folder: StagingFolder) -> None:
    for part in (_KEPT, _ALL_DROPPED):
        env.store(folder.path).delete(f"{folder.path}/{part}")


def save_dropped(
    env: SparkEnvironment, rows: DataFrame, decision: Decision, folder: StagingFolder, part: str
) -> DroppedRows:
    if not decision.rows_dropped:
        return DroppedRows(None, 0, 0, {})
    saved = folder.write(rows, [], part)
    columns = [name for name in rows.columns if name != split.RULES]
    return replace(counted(saved.read(env), columns, list(decision.drops)), saved=saved)


def counted(dropped: DataFrame, columns: list[str], rules: list[str]) -> DroppedRows:
    """In one query. `columns` are the source's."""
    by_rule = [f"count_if(array_contains({split.RULES}, {sql.text(name)})) AS n{n}" for n, name in enumerate(rules)]
    rows, content, *counts = dropped.selectExpr(*fingerprint.aggregates(dropped, columns), *by_rule).collect()[0]
    return DroppedRows(None, rows, int(content or 0), {name: count for name, count in zip(rules, counts) if count})
