"""Checks a JSON source that holds no record, such as `[]` on a quiet day. It has no rows, and no known columns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from airflow_dq._core import sql
from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._core.jobs import CheckJob, ResolvedLocation
from airflow_dq._core.measurements import Fingerprints, Measurements, RuleMeasurement
from airflow_dq._core.plan import Plan
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.table import Table
from airflow_dq._job import checking, own_target
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs import layout
from airflow_dq._storage.read import sources
from airflow_dq._storage.read.json_files import NoRecords

FINGERPRINTS = Fingerprints(0, "no records", {})  # by which the publish knows such a check


def check_any(
    env: SparkEnvironment, job: CheckJob, check: Callable[[SparkEnvironment, CheckJob], Measurements] = checking.check
) -> Measurements:
    """As `check`, for any source. A `schema` need not name every column that the rules do."""
    try:
        return check(env, job)
    except (NoRecords, SuiteError) as error:
        if not ((job.source.schema or isinstance(error, NoRecords)) and _is_such(env, job.source)):
            raise
    return _measure(env, job)


def _is_such(env: SparkEnvironment, location: ResolvedLocation) -> bool:
    format = layout.format_named(location.format) or layout.format_of(location.address)
    if location.kind != "path" or format not in (None, "json"):
        return False
    try:
        sources.read(env, replace(location, schema=None, where=None, slice=None))
    except NoRecords:
        return True
    except JobError:  # it may need its schema to be read
        pass
    return False


def without_rules(plan: Plan) -> Plan:
    watch = plan.watch and replace(plan.watch, columns=[], exclude=[])
    return replace(plan, rules=[], repairs=[], computed={}, key=[], private=[], watch=watch)


def _measure(env: SparkEnvironment, job: CheckJob) -> Measurements:
    """No record breaks a rule on rows or on columns. Rules on the whole table run, as on a CSV file's header alone."""
    running = [rule for rule in job.plan.rules if rule.judges_table and rule.kind != "schema"]
    plan = replace(without_rules(job.plan), rules=running, private=job.plan.private)  # a reference has values
    names = _stand_ins(env, job, plan)
    no_rows = env.spark.range(0).selectExpr(*(f"CAST(NULL AS STRING) AS {sql.name(name)}" for name in names))
    reduced = replace(job, plan=plan, with_fingerprints=False)
    with checking.opened(env, reduced, False, Table(no_rows, from_text=True)) as (source, references):
        references = {**references, **own_target.references(env, reduced, source)}
        measured = checking.measure_batch(bind(plan, source, references), reduced)[0]
    nothing = RuleMeasurement(evaluated=0, violations=0, finding="the source has no records")
    rules = {rule.name: measured.rules.get(rule.name, nothing) for rule in job.plan.rules}
    judged = job.source.slice
    if judged and judged.is_open:  # it ends where it starts
        judged = replace(judged, up_to=judged.after, is_open=False, files={})
    return replace(measured, rules=rules, fingerprints=FINGERPRINTS if job.with_fingerprints else None, slice=judged)


def _stand_ins(env: SparkEnvironment, job: CheckJob, plan: Plan) -> list[str]:
    """Each name that may be a column. One too many does no harm."""
    names = {name.lower().replace("`", "") for name in plan.private}
    for rule in plan.rules:
        names |= rule.mentioned_names
        for reference in rule.references if rule.kind == "same_rows" else []:
            if location := job.references.get(reference):
                names.update(map(str.lower, sources.read(env, location).frame.columns))
    return sorted(names - {""}) or ["none"]
