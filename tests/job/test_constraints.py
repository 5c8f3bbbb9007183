import json

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends.failures import SPARK_ERRORS
from airflow_dq._suite import constraints
from tests import manual
from tests.helpers import POSITIVE, ROOT, run, suite

WEEKDAYS = {**POSITIVE, "filter": "day <> 'sun'"}


class Delta:
    def __init__(self, spark, path):
        self.spark, self.path = spark, path
        rows = spark.createDataFrame([(1, 5, "mon")], "id INT, qty INT, day STRING")
        rows.write.format("delta").save(path.as_uri())

    def accepts(self, values):
        rows = self.spark.sql(f"SELECT * FROM VALUES ({values}) t(id, qty, day)")
        typed = rows.selectExpr("CAST(id AS INT) AS id", "CAST(qty AS INT) AS qty", "CAST(day AS STRING) AS day")
        try:
            typed.write.format("delta").mode("append").save(self.path.as_uri())
        except SPARK_ERRORS as error:
            assert "constraint" in str(error).lower()
            return False
        return True

    def sync(self, *rules, dry_run=False, variables=None, **keys):
        halting = suite(*rules, defaults={"action": "halt"}, **keys)
        job = constraints.constraint_job(halting, table=self.path, variables=variables, dry_run=dry_run, folder=ROOT)
        return run(self.spark, job)

    @property
    def versions(self):
        return len(list(self.path.glob("_delta_log/*.json")))


@pytest.fixture
def table(sail, tmp_path):
    return Delta(sail, tmp_path / "silver/orders")


def test_a_bad_insert_fails_and_what_the_rule_allows_succeeds(table):
    assert len(table.sync(WEEKDAYS).added) == 1
    assert not table.accepts("2, 0, 'mon'")
    assert [table.accepts(row) for row in ("3, NULL, 'mon'", "4, 0, 'sun'", "5, 0, NULL")] == [True] * 3
    assert table.spark.read.load(table.path.as_uri(), "delta").count() == 4


@pytest.mark.parametrize(
    ("rule", "refused", "allowed"),
    [
        ({**POSITIVE, "nulls": "fail"}, "2, NULL, 'a'", "2, 1, NULL"),
        ({"kind": "not_null", "columns": ["id", "day"]}, "2, 1, NULL", "2, NULL, ''"),
        (
            {"kind": "in_set", "column": "day", "values": ["mon", "it's \\ ${x}"]},
            "2, 1, 'Mon'",
            r"2, 1, 'it\'s \\ $' || '{x}'",
        ),
        ({"kind": "matches", "column": "day", "pattern": r"\w{3}"}, "2, 1, 'monday'", "2, 1, NULL"),
        ({"kind": "expression", "name": "e", "sql": "qty >= id"}, "2, NULL, 'a'", "2, 2, 'a'"),
        ({"kind": "expression", "name": "e", "sql": "qty >= id", "nulls": "pass"}, "2, 1, 'a'", "2, NULL, 'a'"),
    ],
)
def test_each_rule_keeps_its_meaning(table, rule, refused, allowed):
    assert table.sync(rule).added
    assert (table.accepts(refused), table.accepts(allowed)) == (False, True)


def test_a_dry_run_and_a_second_sync_change_nothing(table):
    planned = table.sync(WEEKDAYS, dry_run=True)
    assert table.versions == 1
    assert table.sync(WEEKDAYS).added == planned.added
    versions, again = table.versions, table.sync(WEEKDAYS)
    assert (again.added, again.removed, again.unchanged, table.versions) == ({}, [], list(planned.added), versions)


def test_constraints_of_people_and_of_other_suites_are_left_alone(table):
    table.spark.sql(f"CREATE TABLE by_hand USING delta LOCATION '{table.path.as_uri()}'").collect()
    table.spark.sql("ALTER TABLE by_hand ADD CONSTRAINT small CHECK (id < 100)").collect()
    table.sync({"kind": "not_null", "column": "day"}, name="another")
    assert table.sync(POSITIVE).removed == []
    assert [table.accepts(row) for row in ("2, 0, 'a'", "100, 1, 'a'", "2, 1, NULL")] == [False] * 3


def test_sail_refuses_to_remove_a_constraint_before_it_adds_one(table):
    (name,) = table.sync(POSITIVE).added
    versions = table.versions
    with pytest.raises(JobError, match=f"Sail lacks DROP CONSTRAINT, so it cannot remove {name}.*on Apache Spark"):
        table.sync({**POSITIVE, "greater_than": -5})
    assert table.versions == versions


def test_rules_that_cannot_be_constraints_are_listed_with_the_reason(table):
    reasons = {
        "is drop": {**POSITIVE, "action": "drop"},
        "coverage": {**POSITIVE, "coverage": 0.9},
        "other rows": {"kind": "unique", "column": "id"},
        "with other rows": {"kind": "expression", "sql": "qty <= (SELECT max(qty) FROM {{ self }})"},
        "whole table": {"kind": "row_count", "min": 1},
        "clock": {"kind": "expression", "sql": "id < year(current_date)"},
        "variable 'day'": {**POSITIVE, "filter": "day = {{ day }}"},
        "computed column": {**POSITIVE, "column": "twice"},
    }
    synced = table.sync(*({**rule, "name": name} for name, rule in reasons.items()), computed={"twice": "2 * qty"})
    assert (synced.added, [name for name in reasons if name not in synced.left_out[name]]) == ({}, [])


def test_rows_that_break_a_new_constraint_stop_the_sync(table):
    table.accepts("2, 0, 'mon'")
    with pytest.raises(JobError, match="positive: qty is 0 or less in 1 of 2 rows"):
        table.sync({"kind": "not_null", "column": "id"}, POSITIVE)
    assert table.versions == 2


def test_constraints_are_found_in_a_checkpoint(table):
    added = table.sync(POSITIVE).added
    table.spark.sql(f"CREATE TABLE often USING delta LOCATION '{table.path.as_uri()}'").collect()
    table.spark.sql("ALTER TABLE often SET TBLPROPERTIES ('delta.checkpointInterval' = '2')").collect()
    assert all(table.accepts(f"{n}, 1, 'a'") for n in range(2))
    assert list(table.path.glob("_delta_log/*4.checkpoint*"))
    assert table.sync(POSITIVE).unchanged == list(added)


def test_only_delta_tables(table, tmp_path):
    table.path = tmp_path
    with pytest.raises(JobError, match="not a Delta table"):
        table.sync(POSITIVE)


def test_the_manuals_examples(table, airflow, tmp_path):
    manual.save_files("table-formats.md#delta-constraints", tmp_path)
    printed = manual.shell(manual.blocks("table-formats.md#delta-constraints", "sh")[0], tmp_path)
    assert [line.split()[0] for line in printed.splitlines()] == ["Would", "Rule", "Added", "Rule"]
    assert not table.accepts("2, 0, 'mon'")

    example = manual.blocks("table-formats.md#delta-constraints", "python")[0]
    for path in ("orders.yaml", "silver/orders"):
        example = example.replace(f'"{path}"', json.dumps(str(tmp_path / path)))
    returned = airflow.run(example).returned("constrain")
    assert (returned["added"], len(returned["unchanged"]), list(returned["left_out"])) == ({}, 1, ["unique_id"])
