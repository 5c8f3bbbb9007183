"""What a repair gives, which rows count as changed, and that no failed cast is silent."""

import csv
from datetime import date
from decimal import Decimal

import pytest

import airflow_dq as dq
from airflow_dq._core.errors import JobError
from airflow_dq._engine import split
from airflow_dq._engine.bind.binder import bind
from airflow_dq._job import checking
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import sources
from airflow_dq._suite import compiler
from tests.helpers import POSITIVE, ROOT, session_settings

ISO, LOCAL = "try_to_timestamp(@, 'yyyy-MM-dd')", "try_to_timestamp(@, 'dd.MM.yyyy')"
DAY = date(2026, 3, 1)
# The SQL, with @ for its column; three values; what they become; and how many changes and failed casts that is.
LENIENT = [
    ("lower(trim(@))", [" OK ", "ok", None], ["ok", "ok", None], 1, 0),
    ("nullif(@, 'n/a')", ["n/a", "x", None], [None, "x", None], 1, 0),
    ("CASE WHEN @ = '-' THEN NULL ELSE @ END", ["-", "007", None], [None, "007", None], 1, 0),
    ("NULL", ["a", "b", None], [None, None, None], 2, 0),
    ("try_cast(@ AS DECIMAL(5,2))", ["1.5", "1.234", "x"], [Decimal("1.5"), Decimal("1.23"), None], 2, 1),
    ("try_cast(nullif(@, 'n/a') AS INT)", ["1", "n/a", "x"], [1, None, None], 2, 1),
    ("nullif(try_cast(@ AS INT), 0)", ["1", "0", "x"], [1, None, None], 2, 1),
    ("coalesce(abs(try_cast(trim(@) AS INT)), 0)", ["-1", None, "x"], [1, 0, 0], 3, 1),
    (
        "CASE @ WHEN 'n/a' THEN NULL WHEN '-' THEN 0 ELSE try_cast(@ AS INT) END",
        ["n/a", "-", "x"],
        [None, 0, None],
        3,
        1,
    ),
    ("IF(@ RLIKE '^[0-9]+$', CAST(@ AS INT), NULL)", ["1", "x", None], [1, None, None], 1, 0),
    ("IF(try_cast(@ AS INT) IS NULL, 'other', @)", ["1", "x", "2"], ["1", "other", "2"], 1, 0),
    ("IF(@ = '-' OR try_cast(@ AS INT) < 0, NULL, @)", ["-", "-1", "x"], [None, None, "x"], 2, 1),
    (f"date(coalesce({ISO}, {LOCAL}))", ["2026-03-01", "01.03.2026", "x"], [DAY, DAY, None], 2, 1),
    ("transform(split(@, ';'), v -> try_cast(v AS INT))", ["1;2", "1;x", None], [[1, 2], [1, None], None], 2, 1),
    ("try_cast(split(@, ';')[0] AS INT)", ["1;2", "x;1", None], [1, None, None], 2, 1),
    ("get_json_object(@, '$.a')", ['{"a":"b"}', "{}", None], ["b", None, None], 2, 0),
]
# Outside ANSI mode, Apache Spark gives NULL for these. Otherwise they are errors.
STRICT = [
    ("CAST(@ AS INT)", ["1", "x", None], [1, None, None], 1, 1),
    ("trim(@)::int + 1", ["1", "x", None], [2, None, None], 2, 1),
    ("to_date(@, 'dd.MM.yyyy')", ["01.03.2026", "x", None], [date(2026, 3, 1), None, None], 2, 1),
    ("replace(@, ',', '') * 2", ["1,000", "x", None], [2000, None, None], 2, 1),
    ("date_format(trim(@), 'yyyy')", ["2026-03-01", "x", None], ["2026", None, None], 2, 1),
    ("CASE WHEN trim(@) >= 0 THEN @ END", ["1", "-1", "x"], ["1", None, None], 2, 1),
    ("CAST(split(@, ';') AS ARRAY<INT>)", ["1;2", "1;x", None], [[1, 2], [1, None], None], 2, 1),
    ("try_divide(10, @)", ["0", "x", "2"], [None, None, 5], 3, 1),
    ("from_json(@, 'a INT').a", ['{"a":1}', '{"a":"x"}', "{}"], [1, None, None], 3, 1),
    ("try_to_number(@, '9,999')", ["1,000", "x", None], [1000, None, None], 2, 1),
]
# A text file's numbers stay text, which is written alike whatever the other rows hold.
OF_TEXT_FILES = [
    ("abs(@)", ["-1.50", "2.0", "x"], ["1.5", "2", None], 2, 1),
    ("@ * 100", ["19.99", "123456789012.000001", "0"], ["1999", "12345678901200.0001", "0"], 2, 0),
    ("coalesce(@, 0)", ["007", None, "x"], ["007", "0", "x"], 1, 0),
    ("nullif(@, -1)", ["1.50", "-1.0", None], ["1.50", None, None], 1, 0),
    ("CASE WHEN @ < 0 THEN 0 ELSE @ END", ["-1.5", "007", "x"], ["0", "007", "x"], 1, 1),
    ("CASE WHEN @ = 'n/a' THEN 0 ELSE @ * 2 END", ["n/a", "1.5", "x"], ["0", "3", None], 3, 1),
    ("repeat(@, 2)", ["007", "1", "x"], ["007007", "11", "xx"], 3, 0),
    ("try_cast(@ * 100 AS INT)", ["1.5", "x", None], [150, None, None], 2, 1),
    ("date_add(@, 1)", ["2026-03-01", "x", None], [date(2026, 3, 2), None, None], 2, 1),
]


def assert_cases(spark, folder, cases, is_text=False):
    """Each case has a column of its own, so that one check takes them all."""
    names = [f"c{n}" for n in range(len(cases))]
    rows = [(str(n), *(case[1][n] for case in cases)) for n in range(3)]
    with open(source := folder / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", *names], *rows])
    if not is_text:
        frame = spark.createDataFrame(rows, ", ".join(f"{name} STRING" for name in ["id", *names]))
        frame.write.parquet(str(source := folder / "in"))
    suite = dq.Suite(
        name="s", repairs={name: case[0].replace("@", name) for name, case in zip(names, cases, strict=True)}
    )
    job = compiler.check_job(suite, source=str(source), references={}, variables={}, now=None, folder=ROOT)
    bound = bind(job.plan, sources.read(SparkEnvironment(spark), job.source), {})
    report = checking.report_without_history(bound)
    kept = sorted(split.kept_and_dropped(bound, {})[0].collect(), key=lambda row: row.id)
    found = [
        (case[0], case[1], [row[name] for row in kept], repair.rows_changed, repair.failed_casts)
        for name, case, repair in zip(names, cases, report.repairs, strict=True)
    ]
    assert [one for one, case in zip(found, cases, strict=True) if one != case] == []
    assert [repair.outcome for repair in report.repairs] == ["warn" if case[4] else "pass" for case in cases]
    assert [len(repair.records) for repair in report.repairs] == [case[4] for case in cases]


def test_lenient_casts_are_counted_and_deliberate_nulls_are_not(spark, tmp_path):
    assert_cases(spark, tmp_path, LENIENT)


def test_strict_and_implicit_casts_are_counted_outside_ansi_mode(apache, tmp_path):
    with session_settings(apache, {"spark.sql.ansi.enabled": "false"}):
        assert_cases(apache, tmp_path, STRICT)


@pytest.mark.stack
def test_a_text_files_values_do_not_depend_on_the_other_rows(spark, tmp_path):
    assert_cases(spark, tmp_path, LENIENT[1:6] + OF_TEXT_FILES, is_text=True)


def test_a_strict_cast_that_throws_names_its_repair_and_no_value(spark):
    rows = spark.createDataFrame([("1", "1"), ("2", "secret")], "id STRING, qty STRING")
    suite = {"name": "s", "repairs": {"id": "trim(id)", "qty": "CAST(qty AS INT)"}}
    with session_settings(spark, {"spark.sql.ansi.enabled": "true"}), pytest.raises(dq.SuiteError) as raised:
        dq.check(rows, suite | {"rules": [POSITIVE | {"action": "drop"}]})
    (problem,) = raised.value.problems
    assert problem.startswith("repair of 'qty': it failed on some row")
    assert "try_cast" in problem and "not_null" in problem and "secret" not in problem


def test_repairs_read_the_original_values_and_all_else_the_repaired_ones(spark):
    rows = spark.createDataFrame([(" a", "x", "1"), ("A", "y", "2"), ("b", "z", "0")], "Id STRING, b STRING, n STRING")
    suite = {
        "name": "s",
        "repairs": {"n": "try_cast(n AS INT) * {{ by }}", "ID": "lower(trim(id))", "b": "concat(id, n)"},
        "computed": {"twice": "n * 2"},
        "variables": {"by": 10},
        "defaults": {"action": "drop"},
        "rules": [
            {"kind": "unique", "columns": ["id"], "order_by": "n desc"},
            {"kind": "range", "column": "twice", "min": 20},
            {"kind": "schema", "columns": {"id": "string", "b": "string", "n": "int"}, "action": "halt"},
        ],
    }
    result = dq.split(rows, suite)
    assert [row.asDict() for row in result.kept.collect()] == [{"Id": "a", "b": "A2", "n": 20}]
    assert result.kept.columns == rows.columns
    assert sorted(row[:3] for row in result.dropped.collect()) == [(" a", "x", "1"), ("b", "z", "0")]


@pytest.mark.parametrize(
    ("repairs", "says"),
    [
        ({"stat": "lower(status)"}, "repair of 'stat': the source has no column 'stat'. Did you mean 'status'"),
        ({"status": "lower(state)"}, "repair of 'status': .*state"),
        ({"status": "max(status)"}, "it has an aggregate, but a repair sees one row at a time"),
        ({"status": "lag(status) OVER (ORDER BY status)"}, "a repair sees one row at a time"),
        ({"status": "(SELECT max(status) FROM {{ self }})"}, "a repair sees one row at a time"),
        ({"status": "uuid()"}, "not deterministic"),
        ({"status": "_metadata.file_name"}, "a quarantined row no longer has"),
        ({"status": "trim(status)", "STATUS": "lower(status)"}, "another repair has the same column"),
        ({"geo.lat": "abs(geo.lat)"}, "a field inside geo, and a repair rewrites a whole column"),
    ],
)
def test_a_repair_that_cannot_work_says_why(spark, repairs, says):
    rows = spark.sql("SELECT 'a' AS status, named_struct('lat', 1) AS geo")
    with pytest.raises(dq.SuiteError, match=says):
        dq.check(rows, {"name": "s", "repairs": repairs})


def test_a_column_that_is_repaired_from_a_private_one_is_private(sail):
    rows = sail.sql("SELECT 1 AS id, 'ann@example.org' AS email, '' AS name, 'ann' AS age")
    suite = {
        "name": "s",
        "private": ["email", "age"],
        "repairs": {"name": "split(email, '@')[0]", "age": "try_cast(age AS INT)"},
        "rules": [{"kind": "in_set", "column": "name", "values": ["bo"], "action": "warn"}],
    }
    report = dq.check(rows, suite)
    assert report.rules[0].records and report.repairs[1].records
    assert "ann" not in report.to_json()


def test_sail_refuses_a_repair_whose_failed_casts_it_could_not_count(sail, tmp_path):
    with pytest.raises(JobError, match="Sail lacks a way to tell which fields from_json"):
        assert_cases(sail, tmp_path, [case for case in STRICT if "from_json" in case[0]])
