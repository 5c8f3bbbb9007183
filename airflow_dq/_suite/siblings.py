"""Tables that load as one: which refer to which, and in what order they are checked and committed."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import OWN_TARGET, CheckJob
from airflow_dq._core.shapes import Lookup
from airflow_dq._suite import usage
from airflow_dq._suite.model import Suite


def parents(suite: Suite, names: Collection[str]) -> list[str]:
    used = usage.references_of_rules(suite)
    return [name for name in names if name in used]


def in_order(suites: Mapping[str, Suite]) -> list[str]:
    """Parents first."""
    if OWN_TARGET in suites:
        raise SuiteError(f"A table cannot be named '{OWN_TARGET}': that reference is each table's own target.")
    graph = {name: parents(suite, suites) for name, suite in suites.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise SuiteError(
            f"These tables refer to each other in a cycle, so none can be judged first: {cycle}. Remove one of those "
            f"rules, or give its reference another name and a location. A table's own earlier rows are '{OWN_TARGET}'."
        ) from None


def sparing_deletes(job: CheckJob, names: Collection[str]) -> CheckJob:
    """A change that deletes a child needs no parent: the same load may well delete that."""
    merge = job.destination and job.destination.merge
    if not (merge and merge.delete_when):
        return job
    is_no_delete = f"NOT coalesce(({merge.delete_when}), FALSE)"
    rules = [
        replace(rule, filter=f"({rule.filter}) AND {is_no_delete}" if rule.filter else is_no_delete)
        if isinstance(rule.shape, Lookup) and rule.shape.wanted and rule.shape.reference in names
        else rule
        for rule in job.plan.rules
    ]
    return replace(job, plan=replace(job.plan, rules=rules))
