"""The check job. It only reads."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_dq._core import wire
from airflow_dq._core.jobs import Checked, CheckJob, Judgement
from airflow_dq._core.plan import Lookup
from airflow_dq._engine import fingerprint
from airflow_dq._engine.binding import Bound, bind
from airflow_dq._engine.dataset import Table
from airflow_dq._engine.judge import judge
from airflow_dq._storage import sources
from airflow_dq._storage.site import Site


def open_places(site: Site, job: CheckJob) -> tuple[Table, Mapping[str, Table]]:
    return sources.read(site, job.source), {name: sources.read(site, p) for name, p in job.references.items()}


def reference_prints(bound: Bound) -> dict[str, str]:
    """For each exists_in rule that may drop, a fingerprint of the keys that it looks up."""
    return {
        rule.plan.name: str(fingerprint.of(rule.key.reference))
        for rule in bound.rules
        if isinstance(rule.plan.shape, Lookup)
        and rule.plan.action == "drop"
        and rule.key
        and rule.key.reference is not None
    }


def columns_print(bound: Bound) -> str:
    return wire.digest(bound.data.table.frame.dtypes)


def check(site: Site, job: CheckJob) -> Checked:
    bound = bind(job.plan, *open_places(site, job))
    references = reference_prints(bound) if job.pin else {}
    judged = judge(bound, job.pin)
    report = judged.report
    if not job.pin or report.verdict == "halt":
        return Checked(report, None)
    dropping = [rule.name for rule in report.rules if rule.outcome == "drop"]
    judgement = Judgement(
        job, report.rows, report.rows_dropped, dropping, judged.content, columns_print(bound), references
    )
    return Checked(report, judgement)
