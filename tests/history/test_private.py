"""A column becomes private after some checks. No engine runs."""

from collections import Counter
from datetime import timedelta
from unittest.mock import Mock

import pytest
import sqlalchemy

from airflow_dq import _pipeline
from airflow_dq._core import privacy
from airflow_dq._core.jobs import CheckJob, ResolvedLocation
from airflow_dq._core.measurements import GroupRows, Measurements, RuleMeasurement
from airflow_dq._core.profile import BatchProfile
from airflow_dq._engine.watch.summaries import summary
from airflow_dq._suite import compiler
from airflow_dq.history._schema import CHECKS
from airflow_dq.history._store import HistoryStore
from tests.helpers import suite
from tests.history.test_store import START, url  # noqa: F401
from tests.test_private_values import leaks_in

TOP = {"kind": "aggregate", "name": "top", "function": "max", "column": "salary", "min": 0, "action": "warn"}
RULES = [TOP | {"on_incident": "halt"}, TOP | {"name": "most", "column": "qty"}]


def record(store, day, private, salary=7391584000, email="zqv@example.org"):
    """As the engine would measure it."""
    plan = compiler.plan_of(suite(*RULES, private=private, watch="all"), [], {}, START + timedelta(day))
    top = RuleMeasurement(500, 0, observed=salary, finding=f"the maximum is {salary:,}")
    groups = GroupRows({"a": 500}, {"a": {"email": email}})
    if private:
        top = RuleMeasurement(500, 0, finding="the maximum is (private)", magnitude=privacy.magnitude(salary))
        groups = GroupRows({"a": 500}, {})
    columns = {name: summary("text", Counter({email: 500}), plan.now) for name in ("email", "scores.zqv")}
    profile = BatchProfile(500, dict.fromkeys(columns, "string"), columns).without_values_of(private)
    rules = {"top": top, "most": RuleMeasurement(500, 0, observed=12345, finding="the maximum is 12,345")}
    measured = Measurements(500, 0, rules, profile=profile, group_rows={"by email": groups})
    job = CheckJob(plan, ResolvedLocation("path", "/people"), {})
    return _pipeline.check(Mock(**{"measure.return_value": measured}), job, store).report


def stored(store):
    with store.transaction() as connection:
        rows = connection.execute(sqlalchemy.select(CHECKS)).all()
    return str([tuple(row) for row in rows]) + (store.file.read_bytes().decode("latin-1") if store.file else "")


def test_its_values_leave_the_history_and_its_baselines_go_on(url):  # noqa: F811
    store, private = HistoryStore(url), ["salary", "email", "scores"]
    for day in range(8):
        record(store, day, [], 7391584000 + day)
    assert record(store, 8, [], email="zqvzqv@example.org").changes
    assert leaks_in(stored(store))

    usual, tenfold = record(store, 9, private), record(store, 10, private, 73915840000)
    assert (usual.verdict, tenfold.verdict) == ("pass", "halt")
    assert leaks_in(stored(store), usual.to_json(), tenfold.to_json()) == []
    first = store.entries(last=20, reports=True)[0]
    assert [rule.observed for rule in first.report.rules] == [None, None]
    assert [first.point(rule).observed for rule in ("top", "most")] == [None, 12345]
    assert record(store, 11, []).verdict == "pass"


@pytest.mark.parametrize("number", [0, 3, -250, 0.004, 7391584000, -1e300])
def test_a_magnitude_is_within_a_twentieth(number):
    assert privacy.roughly(privacy.magnitude(number)) == pytest.approx(number, rel=0.05)
