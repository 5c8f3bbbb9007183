"""The jobs of tables that load as one. Both take them in order, parents first, and stop at the first failure."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from airflow_dq._core import policy
from airflow_dq._core.jobs import CheckTogether, Decision, Failure, Measured, Published, PublishedAll, PublishTogether
from airflow_dq._core.measurements import Measurements
from airflow_dq._core.plan import Plan
from airflow_dq._job import discretion, gate_check, orphans, publishing
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.write import staging

Safely = Callable[[Callable[[], Any], Plan], Any]  # which gives a `Failure` in place of an error


def check(env: SparkEnvironment, job: CheckTogether, safely: Safely) -> Measured:
    """A table that halts is staged all the same, so that its children are judged as if it had been approved."""
    results: list[Measurements | Failure] = []
    decisions: dict[str, Decision] = {}
    for name, one in job.checks.items():
        parents = {parent: decisions[parent] for parent in one.references if parent in decisions}
        one = replace(one, parents=parents, may_be_approved=True)
        results.append(measured := safely(partial(gate_check.check, env, one), one.plan))
        if isinstance(measured, Failure):
            break
        judged = replace(one, parents={}, increment=measured.increment)
        decision = policy.decision(judged, measured, policy.decide(one.plan, measured))
        decisions[name] = decision.if_approved or decision
        found = safely(partial(orphans.by_rule, env, decisions[name], parents), one.plan)
        if isinstance(found, Failure):
            if measured.staging:
                staging.discard(env.store(measured.staging), measured.staging)
            return Measured([*results[:-1], found])
        results[-1] = replace(measured, orphans=found)
    return Measured(results)


def publish(env: SparkEnvironment, job: PublishTogether, safely: Safely) -> PublishedAll:
    """What a later target would refuse is found before the first commit."""
    for number, one in enumerate(job.publishes[1:], 1):
        if isinstance(failure := safely(partial(publishing.try_out, env, one), one.decision.check.plan), Failure):
            return PublishedAll([], failure, number)
    results: list[Published] = []
    for one in job.publishes:
        plan = one.decision.check.plan
        if isinstance(published := safely(partial(publishing.publish, env, one), plan), Failure):
            return PublishedAll(results, published, len(results))
        results.append(discretion.without_partition_values(published, plan))
    return PublishedAll(results)
