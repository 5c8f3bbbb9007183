"""`{{ name }}` is filled in, or refused. It is never taken literally."""

from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

from airflow_dq import Suite, SuiteError, check
from airflow_dq._core.variable_values import written
from airflow_dq._core.variables import verbatim
from airflow_dq._suite import compiler, usage
from airflow_dq.rules import ValueRule
from tests.helpers import counts, destination_of, run_check, suite

NOT_NULL = {"kind": "not_null", "column": "a"}


def job(checked, variables, source="in.parquet"):
    return compiler.check_job(
        checked, source=source, references={}, variables=variables, now="2026-03-01", folder=Path("/")
    )


@pytest.mark.parametrize(
    ("kind", "stated", "value", "plain"),
    [
        ("in_set", {"values": ["{{ v }}", "x-{{ v }}"]}, "a", {"values": ["a", "x-a"]}),
        ("in_set", {"values": ["{{ v }}", 3]}, [1, 2], {"values": [1, 2, 3]}),
        ("not_in_set", {"values": "{{ v }}"}, '["a", 1.5]', {"values": ["a", Decimal("1.5")]}),
        ("in_set", {"values": ["{{ v }}"]}, "{{ w }}", None),
        ("range", {"min": "{{ v }}", "max": 9}, "1.5", {"min": 1.5, "max": 9}),
        ("range", {"min": "{{ v }}T06:00:00"}, date(2026, 3, 1), {"min": "2026-03-01T06:00:00"}),
        ("length", {"min": 1, "max": "{{ v }}"}, "12", {"min": 1, "max": 12}),
        ("not_null", {"coverage": "{{ v }}%", "halt_above": "{{v}}"}, 0.5, {"coverage": "0.5%", "halt_above": 0.5}),
        ("not_in_future", {"tolerance": "{{ v }}"}, "5m", {"tolerance": "5m"}),
        ("matches", {"pattern": "{{ v }}.*"}, ".", {"pattern": r"\x{2e}.*"}),
    ],
)
def test_a_rule_with_a_variable_is_the_rule_with_its_value(kind, stated, value, plain):
    templated = suite({"kind": kind, "column": "a", **stated})
    assert Suite.model_validate_json(templated.model_dump_json()) == templated
    (filled,) = job(templated, {"v": value}).plan.rules
    if plain is None:
        assert filled.shape.test.values == [value]
        return
    (expected,) = job(suite({"kind": kind, "column": "a", **plain}), {}).plan.rules
    assert (filled.shape, filled.coverage, filled.halt_above) == (
        expected.shape,
        expected.coverage,
        expected.halt_above,
    )
    with pytest.raises(SuiteError, match="the variable 'v' was not given"):
        job(templated, {})
    with pytest.raises(SuiteError, match="the variable 'v' was not given"):
        compiler.require_names(templated, [], ["w"], None)
    compiler.require_names(templated, [], ["v"], None)


def test_the_values_of_a_variable_share_one_history():
    templated = suite({"kind": "range", "column": "a", "min": "{{ v }}"})
    assert len({job(templated, {"v": v}).plan.rules[0].definition for v in (1, 2)}) == 1


def test_the_shares_of_a_suite():
    templated = suite(NOT_NULL, max_dropped="{{ v }}", defaults={"action": "drop", "coverage": "{{ v }}"})
    plan = job(templated, {"v": "10%"}).plan
    assert plan.max_dropped == plan.rules[0].coverage == Fraction(1, 10)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ({"min": "{{ v }}", "max": 1}, 2, "with its variables filled in: no value can be at least 2"),
        ({"min": "{{ v }}"}, "lots", "min: 'lots' is not a number"),
        ({"min": "{{ v }}", "max": 1}, None, "has no value"),
        ({"min": "{{ params.v }}"}, 1, "Jinja is not rendered here"),
        ({"min": 1, "filter": "day = '{{ v | ds }}'"}, 1, "Jinja is not rendered here"),
    ],
)
def test_a_value_that_does_not_fit(keys, value, message):
    with pytest.raises(SuiteError, match=f"rule 'range_a'.*{message}"):
        job(suite({"kind": "range", "column": "a", **keys}), {"v": value})


@pytest.mark.parametrize(
    ("source", "filled"),
    [
        ("in/{{ v }}.csv", "/in/it's.csv"),
        ({"table": "sales.{{ n }}"}, "sales.eu"),
        (
            {"query": "SELECT /*+ hint */ * FROM t_{{ n }} WHERE a = '{{ v }}%' AND b = {{ v }}"},
            r"SELECT /*+ hint */ * FROM t_eu WHERE a = 'it\u0027s%' AND b = 'it\u0027s'",
        ),
        (
            {"jdbc": {"url": "jdbc:x:y", "query": 'SELECT * FROM "{{ n }}" WHERE a = {{ v }}'}},
            """SELECT * FROM "eu" WHERE a = 'it''s'""",
        ),
    ],
)
def test_a_location(source, filled):
    for stated, given in (({"source": source}, None), ({}, source)):
        found = job(suite(NOT_NULL, **stated), {"v": "it's", "n": "eu"}, given).source
        assert found.options.get("query", found.address) == filled
        with pytest.raises(SuiteError, match=r"source: the variable '.' was not given"):
            job(suite(NOT_NULL, **stated), {}, given)


def test_a_variable_cannot_add_sql_to_a_name():
    with pytest.raises(SuiteError, match="may hold only letters"):
        job(suite(NOT_NULL), {"t": "a UNION SELECT 1"}, {"query": "SELECT * FROM {{ t }}"})


def test_where_rows_are_written():
    arguments = {
        "target": "/out/{{ v }}",
        "mode": "overwrite_partitions",
        "batch": "{{ v }}",
        "partitions": {"day": "{{ v }}"},
    }
    found = destination_of(**arguments, variables={"v": "mon"})
    assert (found.target.address, found.batch, found.partitions) == ("/out/mon", "mon", {"day": ["mon"]})
    with pytest.raises(SuiteError, match="the variable 'v' was not given"):
        destination_of(**arguments)


def condition(sql, value, **defaults):
    checked = suite({**NOT_NULL, "filter": sql}, variables=defaults)
    return " ".join(job(checked, {"v": value}).plan.rules[0].filter.split()).replace(" ,", ",").replace(" )", ")")


@pytest.mark.parametrize(
    ("text", "value", "literal"),
    [
        ("5", 5, "5"),
        ("1.5", 1.5, "1.5BD"),
        ("true", True, "TRUE"),
        ("2026-03-01", date(2026, 3, 1), "DATE '2026-03-01'"),
        ("007", "007", "'007'"),
        ("NO", "NO", "'NO'"),
        ('["NO", "it\'s"]', ["NO", "it's"], r"array('NO', 'it\u0027s')"),
        ("[NO, SE]", ("NO", "SE"), "array('NO', 'SE')"),
        ("(1, 2.5)", [1, 2.5], "array(1, 2.5BD)"),
        ("[datetime.date(2026, 3, 1)]", [date(2026, 3, 1)], "array(DATE '2026-03-01')"),
        ("[]", [], "array()"),
    ],
)
def test_a_variable_has_one_type_from_the_command_a_default_or_python(text, value, literal):
    by_default = job(suite({**NOT_NULL, "filter": "a < {{ v }}"}, variables={"v": value}), {}).plan.rules[0].filter
    assert by_default == condition("a < {{ v }}", written(text)) == condition("a < {{ v }}", value) == f"a < {literal}"
    assert condition("a < {{ v }}", text, v=value) == f"a < {literal}"


def test_a_default_sets_the_type_and_a_path_keeps_the_text():
    assert condition("a = {{ v }}", written("12345"), v="01234") == condition("a = {{ v }}", "12345") == "a = '12345'"
    day = written("2026-03-01")  # which a text column is compared with as it is
    assert condition("a = {{ v }} OR b = {{ v }} - 1", day) == "a = '2026-03-01' OR b = DATE '2026-03-01' - 1"
    assert condition("a = {{ v }}", written("03"), v=10) == "a = 3"
    assert condition("a IN ({{ v }})", written("[1, 2]"), v=["07"]) == "a IN ('1', '2')"
    assert condition("a IN ({{ v }})", written("SE"), v=["NO"]) == "a IN ('SE')"
    assert condition("a IN ({{ v }})", "[deleted]") == "a IN ('[deleted]')"
    for text in ("03", "latest", "2026-03-01T06:00", "[0-9]"):
        for defaults in ({}, {"v": 10}) if "[" not in text else ({},):
            assert (
                job(suite(NOT_NULL, variables=defaults), {"v": written(text)}, "{{ v }}").source.address == f"/{text}"
            )


@pytest.mark.parametrize(
    ("sql", "text", "defaults", "message"),
    [
        ("a > {{ v }}", "1,5", {"v": 2}, "must be a number"),
        ("a > {{ v }}", "yesterday", {"v": date(2026, 3, 1)}, "must be a date"),
        ("array_contains({{ v }}, a)", "NO,SE", {"v": ["DK"]}, "must be a list"),
        ("a IN ({{ v }})", "NO,SE", {}, "stands for a list"),
        ("a LIKE ANY ({{ v }})", "[]", {}, "empty list"),
        ("CASE WHEN a THEN 1 END IN ({{ v }})", "[]", {}, "Put that in brackets"),
        ("{{ v }} IS NOT NULL", "id", {}, "never NULL"),
    ],
)
def test_text_that_cannot_be_what_sql_needs(sql, text, defaults, message):
    with pytest.raises(SuiteError, match=message):
        condition(sql, written(text), **defaults)


def test_a_list_in_a_query():
    query = "SELECT * FROM t WHERE a IN ({{ v }}) AND b > {{ n }}"
    values = {"v": written("['x', 'y']"), "n": written("1.5")}
    found = job(suite(NOT_NULL), values, {"jdbc": {"url": "jdbc:x:y", "query": query}}).source
    assert found.options["query"] == "SELECT * FROM t WHERE a IN ('x', 'y') AND b > (1.5)"


def test_lists_numbers_and_quotes_select_the_rows_that_they_name(spark, tmp_path):
    (tmp_path / "in.csv").write_text("land,n,gap\nSE,10,\nNO,9,\nLand's End,2,\n{{a.b}},2,\n,1,\n")
    scopes = {
        "land IN ({{ lands }})": 2,
        "land in {{ lands }} AND n > {{ n }}": 1,
        "land NOT IN ('Land''s End', {{ lands }}, {{ none }})": 1,
        "land IN ('{{ lands }}')": 2,
        "array_contains({{ lands }}, land)": 2,
        "n IN ({{ numbers }})": 3,
        "land IN ({{ none }})": 0,
        "land NOT IN ({{ none }})": 5,
        "NOT n + 1 IN ({{ none }}) AND n > 2": 2,
        "if(land IN ({{ lands }}), n, NULL) NOT IN ({{ none }})": 5,
        "n > {{ n }} OR n IN ({{ none }})": 1,
        f"land = '{verbatim('{{a.b}}')}'": 1,
        "home": 1,
    }
    rules = [{"kind": "not_null", "name": sql, "column": "gap", "filter": sql} for sql in scopes]
    rules.append({"kind": "not_in_set", "column": "land", "values": ["{{ lands }}", verbatim("{{a.b}}")]})
    texts = {"lands": '["NO", "SE"]', "n": "9", "numbers": "[2, 10]", "none": "[]"}
    values = {name: written(text) for name, text in texts.items()}
    checked = suite(*rules, computed={"home": "land = 'Land''s End'"}, max_records=0)
    assert counts(run_check(spark, job(checked, values, tmp_path / "in.csv")).report) == [*scopes.values(), 3]

    query = "SELECT * FROM VALUES ('SE'), ('Land''s End'), ('DK') t(a) WHERE a IN ({{ lands }}) OR a LIKE 'Land_s End'"
    source = {"query": query, "where": "a NOT IN ({{ none }}) AND a IN ('Land''s End', {{ lands }})"}
    asks = {"kind": "query", "name": "q", "sql": "SELECT * FROM {{ self }} WHERE a = 'Land''s End'", "action": "warn"}
    report = run_check(spark, job(suite(asks), values, source)).report
    assert (report.rows, counts(report)) == (2, [1])


def test_the_name_of_a_column_is_never_taken_for_text(spark):
    rows = spark.sql("SELECT * FROM VALUES (1, 'email', NULL), (1, 'sms', 'x') t(id, channel, email)")
    rules = [
        {"kind": "expression", "name": "long", "sql": "length({{ v }}) > 3"},
        {"kind": "unique", "column": "id", "keep": "one", "order_by": "{{ w }} desc"},
    ]
    with pytest.raises(SuiteError, match=r"(?s)rule 'long': the variable 'v' is the name of a column.*variable 'w'"):
        check(rows, suite(*rules), variables={"v": "EMAIL", "w": "channel"})
    of_channel = {"kind": "not_null", "column": "email", "filter": "channel = {{ v }} AND {{ env }} <> 'dev'"}
    assert counts(check(rows, suite(of_channel), variables={"v": "email", "env": "prod"})) == [1]
    with pytest.raises(SuiteError, match=r"'ENV' is given, but nothing uses it.*Did you mean 'env'"):
        check(rows, suite(of_channel, variables={"env": "dev"}), variables={"v": "email", "ENV": "prod"})


def test_a_variable_is_known_wherever_it_is_used():
    class Above(ValueRule):
        def condition(self, value):
            return value + " > {{ own }}"

    checked = suite(
        Above(kind="above", column="a"),
        source={"path": "{{ path }}", "options": {"sep": "{{ option }}"}},
        computed={"b": "a + {{ computed }}"},
        variables={"declared": 1},
    )
    known = dict.fromkeys(["own", "path", "option", "computed", "declared", "target"])
    usage.require_used([suite(NOT_NULL), checked], known, {"spare": "x"}, {"path": "out/{{ target }}"})
    with pytest.raises(SuiteError, match="'target' is given, but nothing uses it"):
        usage.require_used([checked], known, {})


def test_the_commands_refuse_a_name_that_no_suite_knows(cli, apache, tmp_path):
    (tmp_path / "dev.csv").write_text("id\n1\n")
    rules = "rules: [{kind: exists_in, column: id, reference: known, action: halt}]\nreferences: {known: dev.csv}"
    (tmp_path / "a.yaml").write_text("name: a\nsource: '{{ env }}.csv'\nvariables: {env: dev}\nwatch: all\n" + rules)
    (tmp_path / "b.yaml").write_text(
        "name: b\nsource: '{{ file }}.csv'\nrules: [{kind: row_count, min: 1, action: halt}]"
    )
    (tmp_path / "c.yaml").write_text("name: c\nsource: dev.csv\nrules: [{kind: row_count, min: 1, action: halt}]")
    for line in (
        "check a.yaml --target t --discard",
        "check a.yaml c.yaml",
        "explain a.yaml",
        "rows a.yaml --rule exists_in_id --output t",
        "replay a.yaml --quarantine q --target t",
        "constraints a.yaml t",
        "backfill a.yaml --by day",
    ):
        done = cli(f"{line} --var ENV=prod")
        assert (done.returncode, "'ENV' is given" in done.stderr) == (2, True), line
    assert "Did you mean 'known'" in cli("check a.yaml --ref knwon=prod.csv").stderr
    assert not (tmp_path / "t").exists()
    assert cli("check b.yaml c.yaml --var file=dev").returncode == 0
    assert cli("check b.yaml --source dev.csv --var file=x --var out=kept --target '{{ out }}'").returncode == 0
    assert (tmp_path / "kept").exists()
