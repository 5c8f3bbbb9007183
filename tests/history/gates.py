"""A gate that goes through the pipeline, with numbers in place of Spark."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import sqlalchemy as sa

from airflow_dq import _pipeline
from airflow_dq._core import policy
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import CheckJob, Destination, Published, ResolvedLocation
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._core.report import Approval
from airflow_dq._run import Run
from airflow_dq._suite import compiler
from airflow_dq.history import _approvals
from airflow_dq.history._entries import Origin
from airflow_dq.history._schema import APPROVALS, CHECKS, EVENTS, WAIVERS
from tests.helpers import suite
from tests.history.test_store import START

RULES = [
    {"kind": "not_null", "name": "strict", "column": "a", "action": "halt", "on_incident": "pass"},
    {"kind": "not_null", "name": "lenient", "column": "b", "action": "warn", "coverage": 0.1},
]


class Gate:
    def __init__(self, store, name="orders", dag_id="ours", owner="sales", mode="append", **keys):
        self.store, self.name, self.dag_id, self.mode = store, name, dag_id, mode
        self.suite = suite(*(rule | {"owner": owner} for rule in RULES), name=name, **keys)

    def origin(self, day, by="scheduled"):
        return Origin(f"{self.dag_id}/{day}", START + timedelta(day), self.dag_id, f"{by}__{day}", self.name, -1)

    def check(self, day, strict=0, lenient=0, rows=1000, source=None, origin=None):
        """The numbers are violations. 500 of `lenient` pass the rule, but are an incident."""
        origin = origin or self.origin(day)
        plan = compiler.plan_of(self.suite, [], {}, origin.at)
        job = CheckJob(plan, ResolvedLocation("path", source or f"/in/{day}"), {}, with_fingerprints=True)
        found = {"strict": RuleMeasurement(rows, strict), "lenient": RuleMeasurement(rows, lenient)}
        return _pipeline.check(
            SimpleNamespace(measure=lambda job: Measurements(rows, 0, found)), job, self.store, origin
        )

    def publish(self, checked, fails=False, batch=None):
        def write(job):
            if fails:
                raise JobError("the disk is full")
            return Published(checked.report.rows, 0, True, batch=batch or checked.report.now)

        to = Destination(ResolvedLocation("path", f"/silver/{self.name}"), self.mode, "")
        with suppress(JobError):
            _pipeline.publish(SimpleNamespace(publish=write), checked, to, self.store)

    def run(self, day, fails=False, batch=None, **numbers):
        checked = self.check(day, **numbers)
        if checked.report.verdict != "halt":
            self.publish(checked, fails, batch)
        return checked

    def runs(self, days):
        for day in days:
            self.run(day)
        return self

    def crash(self, day):
        self.store.record_error(Run(self.suite).report_of(JobError("the source is gone")), self.origin(day))

    def decide(self, halted, approves):
        """As the task `approval` does."""
        entry, now = self.store.entry(halted.entry), compiler.instant(None)
        ti = SimpleNamespace(dag_id=entry.dag_id, run_id=entry.run_id, task_id="approval", map_index=-1)
        request = _approvals.ask(self.store, entry.id, halted.report, ti, now + timedelta(hours=1), 0)
        _approvals.answer(self.store, request, "approved" if approves else "rejected", "kim", now, "why")
        if approves:
            lifted = policy.approved(halted.report, 0, Approval("kim", now.isoformat(), "why"))
            _approvals.lift(self.store, entry.id, lifted, awaits_publish=True)
            self.publish(replace(halted, report=lifted))


def let_time_pass(store, length):
    """Everything that happened by the clock moves into the past."""
    clocks = {CHECKS: ["ran_at"], EVENTS: ["at"], WAIVERS: ["at", "until"], APPROVALS: ["at", "until"]}
    with store.transaction() as connection:
        for table, names in clocks.items():
            for number, *times in connection.execute(sa.select(table.c.id, *(table.c[name] for name in names))).all():
                moved = {name: time and time - length for name, time in zip(names, times, strict=True)}
                connection.execute(table.update().where(table.c.id == number).values(moved))
