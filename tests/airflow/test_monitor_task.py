"""Several suites in one task, in real DAG runs."""

import pytest

from tests.airflow.test_alerts import TELL, told
from tests.cli.test_several_suites import write_suites

MONITOR = f"""{TELL}
SparkMonitorOperator(task_id="all", suites=SUITES, notifiers=notifiers, retries=1, retry_delay=timedelta(0), **MORE)
"""


def recorded(airflow):
    return sorted((entry.suite, entry.verdict) for entry in airflow.history._store.entries(last=9))


def test_each_suite_is_recorded_and_alerts_once(airflow, tmp_path):
    run = airflow.run(MONITOR, SUITES=write_suites(tmp_path), HERE=tmp_path, MORE=airflow.engine)
    verdicts = {"absent": "error", "bad": "halt", "db": "error", "good": "pass"}
    assert (run.state, run.tries["all"], run.xcoms["all", "verdicts"]) == ("failed", 1, verdicts)
    assert run.xcoms["all", "anomaly_counts"] == {"bad": {"positive": 1}, "good": {"positive": 0}}
    assert recorded(airflow) == list(verdicts.items())
    assert [(event, owners) for _, event, _, owners in told(tmp_path)] == [
        *(("error", ["absent"]), ("halt", ["bad"]), ("error", ["db"]))
    ]


def test_a_job_that_cannot_start_is_retried_and_leaves_no_suite_green(airflow, tmp_path):
    suites = [str(write_suites(tmp_path) / "good.json")]
    run = airflow.run(MONITOR, SUITES=suites, HERE=tmp_path, MORE={"conn_id": "nowhere"})
    assert (run.state, run.tries["all"], recorded(airflow)) == ("failed", 2, [("good", "error")])
    assert [event for _, event, _, _ in told(tmp_path)] == ["error"]


def test_a_broken_template_stops_only_its_suite(airflow, tmp_path):
    good = {"name": "good", "variables": {"file": "good"}, "rules": [{"kind": "row_count", "min": 1, "action": "halt"}]}
    good["source"] = f"{write_suites(tmp_path).parent}/{{{{ file }}}}.parquet"
    suites = [good | {"name": "typo", "source": "{{ flie }}.csv"}, good]
    run = airflow.run(MONITOR, SUITES=suites, HERE=tmp_path, MORE=airflow.engine)
    assert run.xcoms["all", "verdicts"] == {"typo": "error", "good": "pass"}


@pytest.mark.parametrize(
    ("suites", "cause"),
    [
        ([], "suites is empty"),
        ([{"name": "a", "watch": "all"}], "has no source"),
        ([{"name": "a", "watch": "all", "source": "a.csv"}] * 2, "2 of the suites are named 'a'"),
    ],
)
def test_what_cannot_run_fails_the_dags_import(airflow, suites, cause):
    assert cause in airflow.parse_error("SparkMonitorOperator(task_id='all', suites=SUITES)", SUITES=suites)
