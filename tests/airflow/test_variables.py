"""A task's variables have the types that they have in the command, and a name that nothing uses is refused."""

BODY = """
shared = {"lands": "{{ ['NO', 'SE'] }}", "floor": "{{ 4 + 5 }}", "file": "in", "code": "10"}
def check(name, suite=SUITE, **more):
    return SparkCheckOperator(task_id=name, suite=suite, engine="sail", history=False, **more)
check("typed", source=HERE + "/{{ file }}.csv", variables=shared)
check("shares", suite=OTHER, variables=shared)
check("misspelt", suite=OTHER, variables={"flor": 1}, retries=2)
SparkMonitorOperator(task_id="monitor", suites=[OTHER], engine="sail", history=False, variables={"flor": 1})
"""


def test_rendered_lists_and_numbers_and_a_misspelt_name(airflow, tmp_path):
    (tmp_path / "in.csv").write_text("land,n,gap\nSE,10,\nNO,9,\nDK,010,\nXX,99,\n")
    scopes = {"lands": "land IN ({{ lands }})", "floor": "n > {{ floor }}", "code": "n = {{ code }}"}
    rules = [{"kind": "not_null", "name": n, "column": "gap", "filter": f, "action": "warn"} for n, f in scopes.items()]
    suite = {"name": "s", "source": {"table": "raw.shops", "where": "land <> '{{ \"xx\" | upper }}'"}, "rules": rules}
    other = {"name": "o", "source": str(tmp_path / "in.csv"), "variables": {"floor": 0}, "rules": rules[1:2]}
    run = airflow.run(BODY, SUITE=suite, OTHER=other, HERE=str(tmp_path))
    assert run.xcoms["typed", "anomaly_counts"] == {"lands": 2, "floor": 2, "code": 1}
    assert run.xcoms["shares", "anomaly_counts"] == {"floor": 3}
    assert (run.ran(), run.tries["misspelt"]) == ({"typed", "shares"}, 1)
