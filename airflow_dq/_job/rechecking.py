"""For a replay: finds the rules that each quarantined row breaks today.

The target's rows are checked together with the quarantined ones, so that a key which the target already
has counts as a duplicate, and so that subqueries see the whole table.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from pyspark.sql import DataFrame, types

from airflow_dq._core import fragments, sql
from airflow_dq._core.jobs import OWN_TARGET, ReplayJob, ResolvedLocation
from airflow_dq._core.plan import RepairPlan, RulePlan
from airflow_dq._core.shapes import Ordering, Uniqueness
from airflow_dq._engine import backends, split
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.columns import PLAIN, TEXT, Names
from airflow_dq._engine.bind.table import Table
from airflow_dq._job.holdings import Holder
from airflow_dq._storage.columns import casts
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import quarantines, readings, sources, text_files

EARLIER_RULES = "_dq_earlier_rules"  # the column with the rules for which the row was quarantined
_IN_TARGET = "_dq_in_target"


def with_empty_columns(quarantined: DataFrame, dropped_as: Mapping[str, str], job: ReplayJob) -> DataFrame:
    """JSON forgets a column that is NULL in every row, or its type. A repair needs those that it reads."""
    named = {name for one in job.plan.repairs for name in (one.column.lower(), *fragments.names(one.sql))}
    stored = Names(quarantined.schema)
    for name, kind in dropped_as.items():
        if name.lower() in named and not (
            stored.get(name) and quarantined.where(f"{sql.name(name)} IS NOT NULL").head()
        ):
            with suppress(*failures.SPARK_ERRORS):  # the record hides the type of a private struct
                typed = quarantined.withColumn(name, backends.expr(quarantined, f"CAST(NULL AS {kind})"))
                _ = typed.schema  # Spark Connect finds out no earlier
                quarantined = typed
    return quarantined


def repairs_for(quarantined: DataFrame, repairs: list[RepairPlan], target: Holder) -> list[RepairPlan]:
    """Without those of columns that came after these rows. One that the target lacks too may be misspelt."""
    lacking = [repair for repair in repairs if not Names(quarantined.schema).has(repair.column)]
    table = target.target.read_without([], target.loads) if lacking else None
    later = [repair for repair in lacking if table and Names(table.frame.schema).has(repair.column)]
    return [repair for repair in repairs if repair not in later]


def as_checked(env: SparkEnvironment, job: ReplayJob, quarantined: DataFrame, mark: str | None) -> Table:
    """The quarantined rows, read as their check read them. `mark` is their note of that."""
    columns = quarantines.data_columns(quarantined)
    rows = quarantined.withColumnRenamed("_dq_rules", EARLIER_RULES).selectExpr("*", f"FALSE AS {_IN_TARGET}")
    fields = Names(rows.schema).exact
    assumed = readings.assumed(job.source, [fields[name] for name in columns])
    text_format = readings.from_mark(mark) if mark else assumed
    if not text_format:
        return Table(rows)
    source = job.source if job.source and assumed else ResolvedLocation("path", "")
    return replace(text_files.as_read_from(env, source, rows), text_format=text_format)


def with_target_rows(table: Table, columns: list[str], target: DataFrame) -> Table:
    """The quarantined rows and the target's, in the quarantine's columns and types."""
    target_columns = Names(target.schema)
    declared = dict(table.declared)
    selected = []
    for column in table.frame.schema:
        in_target = target_columns.get(column.name) if column.name in columns else None
        if in_target:
            value = _in_quarantine_type(in_target, column.dataType, table.text_format.decimal)
            if table.from_text and _was_parsed_from_text(column.dataType, in_target.dataType):
                declared.setdefault(column.name, in_target.dataType)
        else:
            value = "TRUE" if column.name == _IN_TARGET else "NULL"
        selected.append(backends.expr(target, value).cast(column.dataType).alias(column.name))
    return replace(table, frame=table.frame.union(target.select(*selected)), declared=declared)


def _was_parsed_from_text(in_quarantine: types.DataType, in_target: types.DataType) -> bool:
    return isinstance(in_quarantine, TEXT) and isinstance(in_target, PLAIN) and not isinstance(in_target, TEXT)


def _in_quarantine_type(column: types.StructField, kind: types.DataType, decimal_mark: str) -> str:
    """SQL for a column of the target, as the quarantine would hold it."""
    value = sql.name(column.name)
    if isinstance(kind, TEXT) and isinstance(column.dataType, types.FractionalType):
        return f"replace(CAST({value} AS STRING), '.', '{decimal_mark}')"
    return casts.cast(value, column.dataType, kind, None).value


def recheck(env: SparkEnvironment, job: ReplayJob, table: Table, target: Table) -> DataFrame:
    """The quarantined rows of a table that is repaired already, with the rules that they break today in _dq_rules."""
    plan = replace(job.plan, rules=[_for_all_runs(rule) for rule in job.plan.rules], repairs=[], key=[])
    references = {name: sources.read(env, location) for name, location in job.references.items()}
    bound = bind(plan, table, {OWN_TARGET: target, **references})
    # Of the rows that share a key, the one in the target wins.
    key_rules = [replace(rule, order_by=[Ordering(_IN_TARGET, "DESC"), *rule.order_by]) for rule in bound.key_rules]
    drops = {rule.name: Fraction(0) for rule in plan.rules}
    kept, dropped = split.kept_and_dropped(replace(bound, key_rules=key_rules), drops)
    passing = kept.selectExpr("*", "array_compact(array(CAST(NULL AS STRING))) AS _dq_rules")
    return dropped.union(passing).where(f"NOT {_IN_TARGET}").drop(_IN_TARGET)


def unchecked(rows: DataFrame, reason: str) -> DataFrame:
    """In the form that `recheck` gives, for rows that stay whatever the rules say."""
    return rows.drop(_IN_TARGET).selectExpr("*", f"array({sql.text(reason)}) AS _dq_rules")


def _for_all_runs(rule: RulePlan) -> RulePlan:
    """A filter such as `day = {{ day }}` describes one run. It must not release the rows of all other runs."""
    rule = replace(rule, coverage=Fraction(1))
    if not (rule.filter_as_written and fragments.varies(rule.filter_as_written)):
        return rule
    in_scope = [str(rule.filter), f"array_contains({EARLIER_RULES}, {sql.text(rule.name)})"]
    if isinstance(rule.shape, Uniqueness):
        in_scope.append(_IN_TARGET)
    return replace(rule, filter=sql.any_of(in_scope))
