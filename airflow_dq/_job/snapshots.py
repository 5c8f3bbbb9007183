"""Copies a gate's source to a staging folder in one read. The check judges the copy, so it judges what is published.

The rows that a rule may drop get files of their own. The other files can then be published as they are.
With repairs none can, so the copy is then neither sorted nor partitioned.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, Observation, types

from airflow_dq._core import fragments, sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import CheckJob
from airflow_dq._core.plan import Plan, RulePlan
from airflow_dq._engine import backends, diagnosis
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.dataset import ASIDE, Dataset
from airflow_dq._engine.bind.table import Sorted, Table
from airflow_dq._engine.keys import suspects
from airflow_dq._engine.scan import planner
from airflow_dq._job import caching
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write.staging import Saved, StagingFolder

_GROUP = "dq__group"  # the first partition column, with one of the next three values
_CLEAN, _ASIDE, _AWKWARD = range(3)
# Any store and engine gives these back from a folder's name as they were.
_PLAIN_TYPES = (types.IntegralType, types.DateType, types.BooleanType)
_PLAIN_TEXT = sql.text(r"\A[A-Za-z0-9][A-Za-z0-9._:-]{0,99}\z")


@dataclass(frozen=True)
class Snapshot:
    table: Table  # all rows
    folder: str
    clean: Saved  # the rows that break none of the rules in `table.sorted`


def take(
    env: SparkEnvironment,
    job: CheckJob,
    source: Table,
    references: Mapping[str, Table],
    staging: StagingFolder,
    partitions: list[str],
) -> Snapshot | None:
    """`partitions` are the target's. None if the rules could tell a copy from the source, or do not fit it."""
    if can_tell_copy(job.plan):
        return None
    partitions = [] if job.plan.repairs else partitions
    try:
        bound = bind(_sorting_plan(job, source), source, references)
    except SuiteError:  # the check names all problems at once
        return None
    rows, schema = bound.data.frame, source.frame.schema
    values = {value.name: value.sql for value in bound.data.source}
    with diagnosis.naming_sql_that_throws(bound):
        narrowed = suspects.narrowed(bound, {rule.name for rule in bound.key_rules}, with_digests=True)
        key_rules = list(filter(suspects.are_few, narrowed.key_rules))
        may_drop = sql.any_of([planner.any_violation(bound.row_rules), suspects.condition(key_rules)])
        group = f"IF({sql.is_true(env.backend.compilable(may_drop))}, {_ASIDE}, {_CLEAN})"
        written = _by_partition(env, rows, values, group, staging, schema, partitions) if partitions else None
        saved, sent = written or _write(env, rows, values, group, staging, [])
    copy = with_lengths(saved.read(env), schema)
    columns = list(map(sql.name, values))
    table = source.with_same_rows(copy.select(*columns))
    if table.frame.dtypes != source.frame.dtypes:
        env.store(saved.folder).delete(saved.folder)
        return None
    if sent is not None:  # the check counts the rows that arrived
        source.require_all_rows(sent)
        table.expected_rows, table.staged_in = sent, staging.path
    flagged = copy.selectExpr(*columns, f"{_GROUP} = {_ASIDE} AS {ASIDE}")
    names = {rule.name for rule in [*bound.row_rules, *key_rules]}
    table.sorted = Sorted(flagged, names, key_rules) if names else None
    clean = f"{saved.folder}/{_GROUP}={_CLEAN}"
    count = len(list(env.store(clean).files(clean)))
    return Snapshot(table, saved.folder, Saved(clean, schema.json(), saved.partitions[1:], count))


def can_tell_copy(plan: Plan) -> bool:
    return any("_metadata" in fragments.names(text) for text in _texts(plan))


def _texts(plan: Plan) -> list[str]:
    return [*plan.computed.values(), *(text for rule in plan.rules for text in rule.fragments)]


def with_lengths(rows: DataFrame, schema: types.StructType) -> DataFrame:
    """Parquet forgets that a column was a CHAR or a VARCHAR, and rules can see that."""
    for column in schema:
        if "__CHAR_VARCHAR_TYPE_STRING" in (column.metadata or {}):
            rows = rows.withColumn(
                column.name, backends.expr(rows, sql.name(column.name)).alias("", metadata=column.metadata)
            )
    return rows


def _sorting_plan(job: CheckJob, source: Table) -> Plan:
    """Of text, it leaves out what may need a profile, which would be another read of the files."""
    if job.plan.repairs:
        return replace(job.plan, rules=[], repairs=[], computed={}, key=[])
    plan, rules = job.plan, _sorting_rules(job, source, _texts(job.plan))
    if not source.from_text:
        return replace(plan, rules=rules)
    data, computed = Dataset(source), {name.lower() for name in plan.computed}
    rules = [rule for rule in rules if not rule.mentioned_names & computed]
    rules = [rule for rule in rules if not any(map(data.columns_to_profile, rule.fragments))]
    return replace(plan, rules=rules, computed={}, key=[])


def _sorting_rules(job: CheckJob, source: Table, texts: list[str]) -> list[RulePlan]:
    """The rules that may drop, as far as their rows can be told beforehand. A key rule's take a read of its columns."""
    plan = job.plan
    if any(map(fragments.sees_other_rows, plan.computed.values())) or any(map(caching.names_every_column, texts)):
        return []  # a * would take in the column that tells the groups apart
    is_columnar = job.source.kind in ("path", "table") and not (source.from_text or job.increment)
    return [
        rule
        for rule in plan.rules
        if rule.action == "drop" and rule.shape.judges in (("row", "key") if is_columnar else ("row",))
        if set(rule.references) <= set(job.references) and not any(map(fragments.sees_other_rows, rule.fragments))
    ]


def _by_partition(
    env: SparkEnvironment,
    rows: DataFrame,
    values: dict[str, str],
    group: str,
    staging: StagingFolder,
    schema: types.StructType,
    partitions: list[str],
) -> tuple[Saved, int | None] | None:
    """None if a folder's name might change a value."""
    texts = [name for name in partitions if schema[name].dataType == types.StringType()]
    if not all(name in texts or isinstance(schema[name].dataType, _PLAIN_TYPES) for name in partitions):
        return None
    is_awkward = {name: sql.is_true(f"NOT {values[name]} RLIKE {_PLAIN_TEXT}") for name in texts}
    nameable = {name: f"IF({test}, NULL, {values[name]})" for name, test in is_awkward.items()}
    group = f"IF({sql.any_of(is_awkward.values())}, {_AWKWARD}, {group})"
    saved, sent = _write(env, rows, {**values, **nameable}, group, staging, partitions)
    store = env.store(saved.folder)
    if not store.kind(f"{saved.folder}/{_GROUP}={_AWKWARD}"):
        return saved, sent
    store.delete(saved.folder)
    return None


def _write(
    env: SparkEnvironment,
    rows: DataFrame,
    values: dict[str, str],
    group: str,
    staging: StagingFolder,
    partitions: list[str],
) -> tuple[Saved, int | None]:
    """With the number of rows that were written, where some may not have arrived."""
    rows = rows.selectExpr(*(f"{value} AS {sql.name(name)}" for name, value in values.items()), f"{group} AS {_GROUP}")
    # An executor that does not share this disk writes to its own, and Spark does not notice.
    may_be_apart = staging.path.startswith("/") and not env.backend.runs_here(env.spark)
    written = env.backend.observation() if may_be_apart else None
    observed = rows.observe(written, backends.expr(rows, "count(1) AS n")) if written else rows
    saved = staging.write(observed, [_GROUP, *partitions], f"by{len(partitions)}")
    return saved, _count(written, rows) if written else None


def _count(written: Observation, rows: DataFrame) -> int:
    with suppress(KeyError):  # a Connect server before Spark 4 does not say
        return int(written.get["n"])
    return rows.count()
