"""The check job. It changes no row, and it returns numbers: the task that started it decides what follows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from airflow_dq._core import policy, wire
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import OWN_TARGET, CheckJob, ResolvedLocation
from airflow_dq._core.measurements import Fingerprints, Measurements, RuleMeasurement
from airflow_dq._core.plan import Plan
from airflow_dq._core.report import Report
from airflow_dq._engine import diagnosis, other_formats, segments
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind.binder import bind
from airflow_dq._engine.bind.bound import BoundSuite
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.keys import key_rules, suspects
from airflow_dq._engine.scan import fingerprint, groups, row_rules
from airflow_dq._engine.tables import measuring
from airflow_dq._engine.watch import profiling
from airflow_dq._job import caching, discretion, own_target, siblings
from airflow_dq._job.holdings import Holdings
from airflow_dq._job.increments import reading, unpublished
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import catalog_entries, sources


def check(env: SparkEnvironment, job: CheckJob) -> Measurements:
    job, whole, holdings = source_of(env, job)
    needed = None if job.with_fingerprints else caching.of_source(job.plan)
    with opened(env, job, job.plan.needs_several_scans, whole, needed) as (source, references):
        return judge(env, job, source, references, holdings, whole)[0]


def source_of(env: SparkEnvironment, job: CheckJob) -> tuple[CheckJob, Table, Holdings | None]:
    """The job with its slice or increment, the rows to judge, and what the target holds if they depend on that."""
    holdings = Holdings.for_check(env, job) if job.destination and job.needs_destination else None
    if job.source.incremental and holdings and job.with_fingerprints:
        increment, whole = reading.find(env, job, holdings)
        job = replace(job, increment=increment)
    elif job.source.slice and job.source.slice.is_open:
        closed, whole = unpublished.closed(env, job.source)
        job = job.on_slice(closed)
    elif job.increment and holdings:  # a second look at the same rows
        whole = reading.rows_of(env, job, job.increment, holdings)
    else:
        whole = (sources.read_for_gate if job.with_fingerprints else sources.read)(env, job.source)
    return job, whole, holdings


def judge(
    env: SparkEnvironment,
    job: CheckJob,
    source: Table,
    references: Mapping[str, Table],
    holdings: Holdings | None,
    whole: Table | None = None,
) -> tuple[Measurements, BoundSuite]:
    """`whole` has all the source's columns, where `source` has values only in those that the rules need."""
    references = {**references, **own_target.references(env, job, source, holdings)}
    rebind = partial(bind, job.plan, whole, references) if whole and source.frame is not whole.frame else None
    measured, bound = measure_batch(bind(job.plan, source, references), job, rebind)
    if job.increment and measured.rows != job.increment.rows:
        raise JobError(f"The new rows of {job.source} changed while they were checked. Run this again.")
    folder = catalog_entries.folder_of(env, job.source)
    return replace(measured, table_folder=folder, slice=job.source.slice, increment=job.increment), bound


@contextmanager
def opened(
    env: SparkEnvironment,
    job: CheckJob,
    rereads: bool,
    source: Table | None = None,
    needed: set[str] | None = None,
    is_staged: bool = False,
) -> Iterator[tuple[Table, Mapping[str, Table]]]:
    """The source and the references. What is costly to read again is cached until the job ends.

    With `needed`, a cached source has values only in those columns. One that `is_staged` is never cached.
    """
    with ExitStack() as cached:

        def cached_if_costly(location: ResolvedLocation, table: Table, columns: set[str] | None) -> Table:
            if not (caching.is_costly(location, table) and rereads and env.backend.can_cache):
                return table
            frame = caching.narrowed(table.frame, columns)
            cached.callback(frame.persist().unpersist)
            return table.with_same_rows(frame)

        source = source or sources.read(env, job.source)
        source = source if is_staged else cached_if_costly(job.source, source, needed)
        references = {
            name: cached_if_costly(location, sources.read(env, location), caching.of_reference(job.plan, name))
            for name, location in job.references.items()
            if name not in job.parents
        }
        yield source, references | {name: siblings.after_load(env, parent) for name, parent in job.parents.items()}


def measure_batch(
    bound: BoundSuite, job: CheckJob, with_all_columns: Callable[[], BoundSuite] | None = None
) -> tuple[Measurements, BoundSuite]:
    """As `measure`, with the segments of a halt, and with the profile and the groups that a history keeps."""
    discretion.require_private_columns(bound)
    measured, bound = measure(bound, job.with_fingerprints, job.may_be_approved)
    plan = bound.plan.with_halts_lifted(measured.rules) if job.may_be_approved else bound.plan
    other_formats.refuse(bound, measured.rules, policy.drops(plan, measured.rules))
    profile = profiling.of_batch(bound.data, bound.plan, measured.rows) if bound.plan.watch else None
    rules = {
        name: replace(found, groups=found.groups and replace(found.groups, rows=None))
        for name, found in measured.rules.items()
    }
    halting = {name: rules[name] for name in policy.halting(bound.plan, measured)}
    if halting and bound.plan.max_records:  # a suite that wants no records wants no row values
        # The halt stands even if a column that no rule reads cannot be read.
        with suppress(*failures.SPARK_ERRORS):
            found = segments.of_rules(with_all_columns() if with_all_columns else bound, halting)
            rules.update({name: replace(rules[name], segments=listed) for name, listed in found.items()})
    return replace(measured, rules=rules, profile=profile, group_rows=groups.for_history(bound, measured.rules)), bound


def measure(
    bound: BoundSuite, with_fingerprints: bool = False, may_be_approved: bool = False
) -> tuple[Measurements, BoundSuite]:
    """Return the numbers, and the suite with what was learnt about the data, which makes a split cheaper.

    The engine knows no policy. To count the rows that would be dropped, it is told whose violations those are.
    """
    plan = bound.plan
    certain, possible = policy.possible_drops(plan)
    on_target = {rule.name for rule in plan.rules_with(OWN_TARGET)}
    references = reference_fingerprints(bound, certain | possible | on_target) if with_fingerprints else {}
    with diagnosis.naming_sql_that_throws(bound):
        names = {rule.name for rule in plan.rules}
        rows = row_rules.measure(bound, certain, possible, with_fingerprints)
        bound = groups.counted(suspects.narrowed(suspects.confirmed(bound, rows.aggregates), names), names)
        rows = replace(rows, bound=bound)
        measured = rows.measurements()
        of_keys, rows_dropped = _keys_and_dropped(plan, rows, measured)
        measured.update(of_keys)
        lifted, if_approved = plan.with_halts_lifted(names), None
        if may_be_approved and policy.drops(lifted, measured) != policy.drops(plan, measured):
            if_approved = _keys_and_dropped(lifted, rows, rows.measurements())[1]

        for rule in bound.table_rules:
            measured[rule.name] = measuring.measure(bound, rule, rows.evaluated(rule), rows.aggregates)
    for name, found in measured.items():
        if found.violations and (remarks := bound.data.table.remarks):
            measured[name] = replace(found, hint=". ".join(filter(None, [found.hint, *remarks])))
    fingerprints = (
        Fingerprints(rows.fingerprint(), columns_digest(bound.data.given), references) if with_fingerprints else None
    )
    result = Measurements(rows.tally.rows, rows_dropped, measured, fingerprints, rows_dropped_if_approved=if_approved)
    return replace(result, repairs=rows.repairs(), hidden=bound.data.hidden), bound


def _keys_and_dropped(
    plan: Plan, rows: row_rules.RowScan, of_rows: Mapping[str, RuleMeasurement]
) -> tuple[dict[str, RuleMeasurement], int]:
    """The key rules' numbers, and how many rows are dropped. Which copy of a key is kept depends on both."""
    keys = key_rules.measure(rows, policy.drops(plan, of_rows), set().union(*policy.possible_drops(plan)))
    drops = policy.drops(plan, {**of_rows, **keys.measurements()})
    keys = keys.corrected(drops)
    return keys.measurements(), rows.rows_dropped(drops) + keys.rows_dropped(drops)


def report_without_history(bound: BoundSuite) -> Report:
    """For trying rules out: nothing is compared with a history, stored or published."""
    return policy.decide(bound.plan, measure(bound)[0])


def reference_fingerprints(bound: BoundSuite, rules: set[str]) -> dict[str, str]:
    """For each of these rules that is a lookup, a fingerprint of the keys that it looks up."""
    return {
        rule.name: str(fingerprint.of(rule.key.reference))
        for rule in bound.key_rules
        if rule.name in rules and rule.key.reference is not None
    }


def columns_digest(source: Table) -> str:
    return wire.digest(source.frame.dtypes)
