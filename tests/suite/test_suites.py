import json
import pickle
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dq import Suite, SuiteError, rules
from airflow_dq._core import fragments, sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._suite import compiler
from tests.helpers import FLIGHTS, suite

ONE_RULE = "name: s\nrules:\n  - {kind: in_set, column: c, action: warn, values: [%s]}\n"


def load(tmp_path, content):
    (tmp_path / "suite.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Suite.load(tmp_path / "suite.yaml")


def test_every_problem_has_its_file_line_rule_and_fix(tmp_path):
    with pytest.raises(SuiteError) as refusal:
        load(
            tmp_path,
            """name: orders
max_droped: 1%
rules:
  - {kind: not_null, column: id, acton: warn}
  - kind: range
    name: price
    column: price
    min: cheap
    coverage: 95
    action: drop
  - {kind: rowcount}
  - {kind: row_count, min: 1, action: drop, coverage: 1}
""",
        )
    assert [line.removeprefix(f"{tmp_path}/suite.yaml:") for line in refusal.value.problems] == [
        "2: max_droped: unknown key. Did you mean 'max_dropped'?",
        "4: rule 'not_null_id': acton: unknown key. Did you mean 'action'?",
        "4: rule 'not_null_id': it has no action. Add action: warn, drop or halt, here or in defaults.",
        "9: rule 'price': coverage: 95 is not a share. Write a fraction from 0 to 1, or a percentage such as 95%.",
        "8: rule 'price': min: 'cheap' is not a number, date (2026-03-01) or timestamp (2026-03-01T12:00:00Z).",
        "11: rule 'rowcount': the kind 'rowcount' is unknown. Did you mean 'row_count'?",
        "12: rule 'row_count': coverage: only row rules take coverage, and this is a whole-table rule. Remove it.",
        "12: rule 'row_count': action: a whole-table rule has no rows to drop. Use warn or halt.",
    ]


def test_an_error_pickles_with_its_problems_and_their_lines(tmp_path):
    with pytest.raises(SuiteError) as refusal:
        load(tmp_path, "name: s\nrules: []\nmax_records: -1\n")
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert copy.problems == [
        f"{tmp_path}/suite.yaml:2: rules: it is empty. List at least one, or write watch: all.",
        f"{tmp_path}/suite.yaml:3: max_records: it must be at least 0.",
    ]
    assert [type(problem) for problem in copy.problems] == [str, str]
    assert [problem.line for problem in copy._details] == [2, 3]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"kind": "range", "column": "a"}, "no bound"),
        ({"kind": "range", "column": "a", "min": 5, "max": 1}, "swapped"),
        ({"kind": "range", "column": "a", "min": 5, "max": "2026-01-01"}, "mix"),
        ({"kind": "range", "column": "a", "min": float("nan")}, "finite"),
        ({"kind": "range", "columns": ["a", "b"], "min": 1}, "one column"),
        ({"kind": "not_null", "column": "a", "columns": ["b"]}, "both"),
        ({"kind": "not_null", "columns": []}, "empty"),
        ({"kind": "not_null", "column": "a", "nulls": "pass"}, "'fail'"),
        ({"kind": "in_set", "column": "a", "values": ["x", None]}, "nulls: fail"),
        ({"kind": "expression", "sql": "a > 1"}, "needs a name"),
        ({"kind": "unique", "column": "a", "keep": "none", "order_by": "b"}, "keep is none"),
        ({"kind": "exists_in", "column": "a", "reference": "r", "reference_columns": ["x", "y"]}, "in pairs"),
        ({"kind": "freshness", "column": "a", "max_age": 90, "action": "warn"}, "90m"),
        ({"kind": "freshness", "column": "a", "max_age": "1h", "timezone": "Mars", "action": "warn"}, "known time"),
        ({"column": "a"}, "no kind"),
        ("not_null", "expected keys"),
    ],
)
def test_a_bad_rule_is_refused(rule, words):
    with pytest.raises(SuiteError, match=words):
        suite(rule)


def test_rule_names_are_unique():
    with pytest.raises(SuiteError, match="same name"):
        suite({"kind": "not_null", "column": "a"}, {"kind": "not_null", "columns": ["a"]})


@pytest.mark.parametrize(
    ("fragment", "words"),
    [
        ("a) OR (b", "closes nothing"),
        ("a = 'b", "never closed"),
        ("a >", "ends with"),
        ("a::array<int> >", "ends with >"),
        ("a::array<int>>", "ends with >"),
        ("a::array<int>=", "ends with"),
        ("a::int < array >", "ends with >"),
        ("a::map<string, int>, b", "comma"),
        ("a::map<string, array<int>", "the < after map is never closed"),
        ("CAST(a AS array<int) > b", "the < after array is never closed"),
        ("a; DROP TABLE b", "semicolon"),
        ("-- nothing", "empty"),
        ("a UNION SELECT 1", "not a query"),
        ("uuid() <> a", "not deterministic"),
        ("explode(a) > 1", "several rows"),
        ("a = {{ params.day }}", "not Jinja"),
        ("a IN (SELECT a FROM {{ self }}, other)", "other"),
        ("a IN (SELECT a FROM {{ self }} x JOIN `db`.other y ON x.a = y.a)", "`db`"),
        ("a IN (SELECT a FROM (other))", "other"),
        ("a IN (TABLE other)", "other"),
        ("a IN (FROM other SELECT a)", "other"),
        ("a IN (SELECT a FROM IDENTIFIER('other'))", "IDENTIFIER"),
        ("a IN (SELECT a FROM parquet.`/tmp/other`)", "parquet"),
        ("(" * 51 + "a" + ")" * 51, "limit"),
    ],
)
def test_a_bad_fragment_is_refused(fragment, words):
    with pytest.raises(InvalidRule, match=words):
        fragments.validate(fragment)


@pytest.mark.parametrize(
    "fragment",
    [
        "extract(year FROM d) = 1 AND a IS DISTINCT FROM b AND trim(FROM s) = 'where, select from x; rand()'",
        "a > (SELECT max(extract(year FROM d)) FROM {{ self }} WHERE a IS NOT DISTINCT FROM b GROUP BY x, y)",
        "a IN (WITH big AS (SELECT a FROM {{ self }}) SELECT a FROM big)",
        "a IN (SELECT t FROM {{ self }} LATERAL VIEW explode(tags) x AS t)",
        "a IN (SELECT * FROM VALUES (1), (2))",
        "rand > 1 /* , */",
        "a::array<int>",
        "a :: MAP < STRING , ARRAY < DECIMAL(3, 1) > >",
        "a::map<string, array<int>>",
        "a::struct<>",
        "a::struct<from:int, `b c`:array<struct<>>>",
        "a::array<int>::array<string>",
        "a::map<string, int> IS NOT NULL AND b = c::array<int>",
        "CAST(a AS struct<select:int, b:map<string, int>>)",
        "array < map AND struct > 1",
    ],
)
def test_a_good_fragment_is_accepted(fragment):
    assert fragments.validate(fragment) == fragment


def test_a_comma_in_a_type_does_not_end_a_sort_term():
    terms = fragments.orderings("a::struct<b:int, c:int> desc, id")
    assert [(term.sql, term.direction) for term in terms] == [("a::struct<b:int, c:int>", "DESC"), ("id", "")]


def test_a_type_names_no_column_and_reads_no_clock_but_takes_variables():
    fragment = "a::struct<current_date:decimal({{ digits }}), b:date>"
    assert fragments.names(fragment) - {""} == {"a"}
    assert fragments.substitute(fragment, {"digits": 5}, datetime.min) == "a::struct<current_date:decimal(5), b:date>"


@settings(max_examples=300)
@given(st.text(st.sampled_from("a'\"\\`${}-/*\n\0é%_ 😀")))
def test_quoted_text_is_one_token_with_the_same_value(text):
    (token,) = tokens.read(sql.text(text))
    assert token.string_value == text


def test_scalars_mean_what_people_meant(tmp_path):
    values = load(tmp_path, ONE_RULE % "NO, on, 01234, 1.10, 7, true, 2026-03-01, '5', 1_000, 12:30").rules[0].values
    assert values == ["NO", "on", "01234", Decimal("1.10"), 7, True, date(2026, 3, 1), "5", "1_000", "12:30"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"---\n{text}\n\n---\n".encode(),
    ],
)
def test_a_suite_saved_another_way_is_the_same(tmp_path, saved):
    assert load(tmp_path, saved(ONE_RULE % "é")).rules[0].values == ["é"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ((ONE_RULE % "é").encode("cp1252"), ":3: .*UTF-8"),
        ("name: a\nrules:\n\t- kind: x", ":3: .*tabs"),
        ("name: a\nname: b", ":2: .*twice"),
        ("", "expected a suite"),
        ("name: a\n---\nname: b", "second"),
        ("name: a\nrules: &r [*r]", "anchor"),
        ("name: !!python/object:os.system a", "tag"),
        ("name: a\nsource: {path: {{ ds }}}", "in quotes"),
        ("a: " + "[" * 100_000, "nested more than 20"),
        ("#" * 2_000_001, "larger than"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)), "aliases expanded"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30)), "nested more than 20"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused(tmp_path, content, words):
    with pytest.raises(SuiteError, match=words):
        load(tmp_path, content)


def test_the_limit_on_rules():
    many = [{"kind": "not_null", "column": f"c{n}"} for n in range(5001)]
    assert len(suite(*many[:5000]).rules) == 5000
    with pytest.raises(SuiteError, match="over 5,000 rules"):
        suite(*many)


def test_anchors_and_merges(tmp_path):
    text = "name: s\nrules:\n  - &base {kind: not_null, column: a, action: warn}\n  - {<<: *base, column: b}\n"
    assert [rule.name for rule in load(tmp_path, text).rules] == ["not_null_a", "not_null_b"]


def test_python_yaml_and_json_agree(tmp_path):
    built = Suite(
        name="s",
        rules=[
            rules.Range(column="a", min=0.1, action="drop", coverage="99.5%"),
            rules.Freshness(column="t", max_age=timedelta(minutes=90), action="halt"),
            rules.InSet(column="e", values=["😀", 1.5], action="warn"),
        ],
    )
    assert load(tmp_path, json.dumps(built.model_dump(mode="json"), indent="\t")) == built
    assert Suite.model_validate_json(Suite.load(FLIGHTS).model_dump_json()) == Suite.load(FLIGHTS)
    with pytest.raises(SuiteError):
        Suite(name="s", rules=[])


def test_paths_are_relative_to_what_states_them_and_an_override_keeps_the_options(tmp_path):
    arguments = {"references": {}, "variables": {}, "now": None, "folder": tmp_path}
    job = compiler.check_job(Suite.load(FLIGHTS), source="today.csv", **arguments)
    assert (job.source.address, job.source.options) == (f"{tmp_path}/today.csv", {"nullValue": "NA"})
    assert job.references["planes"].address == str(FLIGHTS.parent.parent / "data/planes.csv")


@pytest.mark.parametrize(
    "source",
    [
        {"jdbc": {"url": "jdbc:postgresql://db/x?password=hunter2", "table": "t"}},
        {"jdbc": {"conn_id": "db", "table": "t"}, "options": {"password": "hunter2"}},
        "s3a://key:hunter2@bucket/x",
    ],
)
def test_a_password_in_a_location_is_refused_without_being_repeated(source):
    with pytest.raises(SuiteError, match="password") as refusal:
        suite({"kind": "not_null", "column": "a"}, source=source)
    assert "hunter2" not in str(refusal.value)
