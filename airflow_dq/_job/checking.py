"""The check job. It only reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from airflow_dq._core import wire
from airflow_dq._core.jobs import Checked, CheckJob, Judgement
from airflow_dq._core.shapes import Lookup
from airflow_dq._engine import costs, fingerprint
from airflow_dq._engine.binding import Bound, bind
from airflow_dq._engine.dataset import Table
from airflow_dq._engine.judge import judge
from airflow_dq._storage import sources
from airflow_dq._storage.site import Site


@contextmanager
def opened(site: Site, job: CheckJob, rereads: bool) -> Iterator[tuple[Table, Mapping[str, Table]]]:
    """The source and the references. What is costly to read again is cached until the job ends."""
    source = sources.read(site, job.source)
    references = {name: sources.read(site, place) for name, place in job.references.items()}
    pairs = zip(job.places, [source, *references.values()])
    costly = [table.frame for place, table in pairs if table.from_text or place.kind in ("jdbc", "query")]
    with ExitStack() as cached:
        for frame in costly if rereads and not site.on_sail else []:
            cached.callback(frame.persist().unpersist)
        yield source, references


def reference_prints(bound: Bound) -> dict[str, str]:
    """For each lookup that may drop, a fingerprint of the keys that it looks up."""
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
    rereads = sum(len(step.scans) for step in costs.steps(job.plan, None)) > 1
    with opened(site, job, rereads) as tables:
        return check_bound(bind(job.plan, *tables), job)


def check_bound(bound: Bound, job: CheckJob) -> Checked:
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
