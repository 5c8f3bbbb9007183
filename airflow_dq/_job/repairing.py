"""Repairs rows apart from a check, and recognises a source's rows in a target that holds them repaired."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from pyspark.sql import DataFrame

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.plan import Plan, RepairPlan, is_among
from airflow_dq._engine import split
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._job.holdings import Holder
from airflow_dq._storage import matching

_ORIGINAL = "_dq_original_"
_REMEMBERED = 3  # versions of a suite's repairs


def bound(repairs: Sequence[RepairPlan], source: Table) -> BoundSuite:
    rows = source.with_same_rows(source.frame)
    rows.repeated = {}  # only the whole suite says which of two such columns it means
    return bind(Plan("", [], datetime.min, repairs=list(repairs)), rows, {})


def applied(repairs: Sequence[RepairPlan], source: Table) -> Table:
    """All rows, as they would be published."""
    return bound(repairs, source).data.table if repairs else source


def with_originals(repaired: BoundSuite, *more: str) -> Table:
    """The repaired rows, with further columns from which `originals` restores them."""
    data, names = repaired.data, [repair.column for repair in repaired.repairs]
    columns = [f"{value.sql} AS {sql.name(value.name)}" for value in data.source]
    columns += [f"{one.sql} AS {_ORIGINAL}{names.index(one.name)}" for one in data.originals if one.name in names]
    return data.table.with_same_rows(data.frame.selectExpr(*columns, *more)) if names else data.table


def originals(repaired: BoundSuite, rows: DataFrame) -> DataFrame:
    kept_in = {repair.column: f"{_ORIGINAL}{number}" for number, repair in enumerate(repaired.repairs)}
    names = [name for name in rows.columns if name not in kept_in.values()]
    columns = (f"{sql.name(kept_in.get(name, name))} AS {sql.name(name)}" for name in names)
    return rows.selectExpr(*columns) if kept_in else rows


def note(target: Holder, repairs: Sequence[RepairPlan]) -> None:
    """So that rows are still recognised after their repairs have changed. A variable may be a secret, and stays out."""
    if repairs:
        version = {repair.column: None if repair.varies else repair.sql for repair in repairs}
        earlier = [other for other in _noted(target) if other != version]
        target.loads.put(_key(target), {"versions": [version, *earlier][:_REMEMBERED]})


def note_earlier_loads(target: Holder) -> None:
    """For a suite that has loaded the target before. If no repairs were noted, those loads had none."""
    if not _noted(target):
        target.loads.put(_key(target), {"versions": [{}]})


def _key(target: Holder) -> str:
    return target.loads.key("repairs", target.write.suite)


def _noted(target: Holder) -> list[dict[str, str | None]]:
    """The newest first."""
    return list((target.loads.get(_key(target)) or {}).get("versions", []))


def versions(target: Holder, repairs: Sequence[RepairPlan], source: Table) -> list[list[RepairPlan]]:
    """The repairs with which the target may have these rows: today's, earlier ones, and none."""
    found = used_versions(target, repairs, source, source.frame.columns)
    return found if [] in found else [*found, []]


def used_versions(
    target: Holder, repairs: Sequence[RepairPlan], source: Table, columns: list[str]
) -> list[list[RepairPlan]]:
    """Today's repairs of these columns, and then the others with which the target was loaded."""
    todays = {repair.column: repair.sql for repair in repairs if is_among(repair.column, columns)}
    found = [todays]
    for noted in _noted(target):
        chosen = [column for column in noted if is_among(column, columns)]
        version = {column: text for column in chosen if (text := noted[column] or todays.get(column))}
        if version not in found:
            with suppress(SuiteError, *failures.SPARK_ERRORS):  # it may have been changed because it fails on them
                if version:
                    fingerprint.of(applied(_planned(version), source).frame)
                found.append(version)
    return list(map(_planned, found))


def _planned(version: dict[str, str]) -> list[RepairPlan]:
    return [RepairPlan(column, text) for column, text in version.items()]


def without(
    source: Table, stored: list[DataFrame], target: Holder, repairs: Sequence[RepairPlan], by: Collection[str] = ()
) -> DataFrame:
    """As `matching.without`, for rows of the target and of its quarantine, which has the original values."""
    rows = source.frame
    for other in stored:
        for version in [[]] if split.RULES in other.columns else versions(target, repairs, source):
            if not version:
                rows = matching.without(replace(source, frame=rows), [other], by)
                continue
            repaired = bound(version, replace(source, frame=rows))
            table = with_originals(repaired)
            rows = originals(repaired, matching.without(table, [other], by))
            other = matching.without(replace(table, frame=other), [table.frame], by)  # each stands for one copy
    return rows
