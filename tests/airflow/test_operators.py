"""The operators and sensors wired by hand."""

import pytest

from tests.helpers import POSITIVE, write_rows

CHECK = """
check = SparkCheckOperator(task_id="check", suite=SUITE, source=SOURCE, engine="sail")
def policy(**paths):
    return check >> PolicyBranchOperator(task_id="policy", check_task_id="check", retries=2, **paths)
"""


def suite(action):
    return {"name": "s", "defaults": {"action": action}, "rules": [POSITIVE, {"kind": "not_null", "column": "id"}]}


@pytest.fixture
def source(tmp_path):
    return write_rows(tmp_path / "in.parquet", [(1, 5, "2026-03-01"), (2, 0, "2026-03-02")])


def test_routes_follow_failed_rules_only(airflow, source):
    body = "policy(routes={'positive': 'tell', 'not_null_id': 'quiet'}) >> [step('load'), step('tell'), step('quiet')]"
    run = airflow.run(CHECK + body, SUITE=suite("warn"), SOURCE=source)
    assert (run.state, run.ran()) == ("success", {"check", "policy", "load", "tell"})
    assert run.xcoms["policy", "outcomes"] == {"positive": "warn", "not_null_id": "pass"}


def test_variables_fill_values_bounds_and_locations(airflow, source):
    rules = [
        {"kind": "not_in_set", "name": "day", "column": "day", "values": ["{{ closed }}"], "action": "warn"},
        {"kind": "range", "name": "qty", "column": "qty", "min": "{{ floor }}", "action": "warn"},
    ]
    body = """
variables = {"closed": "{{ '2026-03-02' }}", "floor": "{{ 2 + 4 }}", "file": "in"}
SparkCheckOperator(task_id="check", suite=SUITE, engine="sail", variables=variables)
"""
    located = {"name": "s", "source": {"path": f"{source.parent}/{{{{ file }}}}.parquet"}, "rules": rules}
    assert airflow.run(body, SUITE=located).xcoms["check", "anomaly_counts"] == {"day": 1, "qty": 2}


def test_with_nothing_to_follow_the_branch_fails_on_a_halt(airflow, source):
    run = airflow.run(CHECK + "policy() >> step('load')", SUITE=suite("halt"), SOURCE=source)
    assert (run.state, run.ran(), run.tries["policy"]) == ("failed", {"check"}, 1)


def test_a_halt_runs_its_handlers_and_no_handler_leads_into_the_load(airflow, source):
    body = """
load, page = step('load', trigger_rule='none_failed_min_one_success'), step('page')
policy(on_pass='load', on_halt='page') >> [load, page]
page >> [load, HaltOperator(task_id='halt', retries=2)]
"""
    run = airflow.run(CHECK + body, SUITE=suite("halt"), SOURCE=source)
    assert (run.state, run.ran()) == ("failed", {"check", "policy", "page"})
    assert (run.states["halt"], run.tries["halt"]) == ("failed", 1)


@pytest.mark.parametrize(
    "wiring",
    [
        "policy() >> step('load') >> tidy",
        "policy(on_pass='load') >> step('load') >> tidy",
        "policy(on_halt='halt') >> [step('load'), HaltOperator(task_id='halt')] >> tidy",
        "check >> SparkPublishOperator(task_id='p', check_task_id='check', target=OUT, mode='append') >> tidy",
    ],
)
def test_a_clean_up_task_does_not_hide_a_halt(airflow, source, wiring):
    body = f"{CHECK}tidy = step('tidy', trigger_rule='all_done')\n{wiring}"
    for action, state in (("halt", "failed"), ("warn", "success")):
        run = airflow.run(body, SUITE=suite(action), SOURCE=source, OUT=source.with_name("out"))
        assert (run.state, run.states["tidy"]) == (state, "success")


def test_a_drop_that_nothing_carries_out_fails(airflow, source):
    run = airflow.run(CHECK + "policy() >> step('load')", SUITE=suite("drop"), SOURCE=source)
    assert run.ran() == {"check"}
    assert "nothing here removes the dropped rows" in run.log


def test_a_publish_without_a_branch_still_refuses_a_halt(airflow, source):
    body = "check >> SparkPublishOperator(task_id='p', check_task_id='check', target=SOURCE + '.out', mode='append')"
    run = airflow.run(CHECK + body, SUITE=suite("halt"), SOURCE=source)
    assert run.states["p"] == "failed"
    assert list(source.parent.iterdir()) == [source]


def test_a_missing_report_is_a_failure(airflow):
    run = airflow.run("step('check') >> PolicyBranchOperator(task_id='policy', check_task_id='check') >> step('load')")
    assert run.ran() == {"check"}
    assert "left no report" in run.log


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("policy(on_halt='page') >> step('page')", "no HaltOperator"),
        ("policy(on_pass='laod') >> step('load')", "Did you mean 'load'?"),
        ("policy(routes={'postive': 'tell'}) >> step('tell')", "Did you mean 'positive'?"),
        ("PolicyBranchOperator(task_id='policy', check_task_id='check')", "must come after it"),
    ],
)
def test_bad_wiring_fails_when_the_dag_is_parsed(airflow, body, message):
    assert message in airflow.parse_error(CHECK + body, SUITE=suite("halt"), SOURCE="in")


SENSING = "engine='sail', mode='poke', poke_interval=0.1, timeout=TIMEOUT"


@pytest.mark.parametrize(("now", "state"), [("2026-03-02T12:00:00Z", "success"), ("2026-03-09", "failed")])
def test_the_freshness_sensor(airflow, source, now, state):
    body = f"FreshnessSensor(task_id='s', source=SOURCE, column='day', max_age='1d', now=NOW, {SENSING})"
    run = airflow.run(body, SOURCE=source, NOW=now, TIMEOUT=0)
    assert run.state == state
    assert run.xcoms["s", "anomaly_counts"] == {"freshness_day": int(state == "failed")}


def test_a_sensor_reschedules_until_its_source_exists(airflow, source):
    body = """
    import os
    def arrive(context):
        marker = SOURCE + ".poked"
        os.rename(SOURCE, SOURCE + ".late.parquet") if os.path.exists(marker) else open(marker, "w").close()
    QualitySensor(task_id="s", suite=SUITE, source=SOURCE + ".late.parquet", allow_warn=True, engine="sail",
                  poke_interval=0.1, pre_execute=arrive)
    """
    run = airflow.run(body, SUITE=suite("warn"), SOURCE=source)
    assert "Not yet" in run.log
    assert (run.state, run.returned("s")["verdict"]) == ("success", "warn")


def test_soft_fail_does_not_hide_a_broken_suite(airflow, source):
    body = f"FreshnessSensor(task_id='s', source=SOURCE, column='absent', max_age='1d', soft_fail=True, {SENSING})"
    assert airflow.run(body, SOURCE=source, TIMEOUT=60).states["s"] == "failed"
