"""Shared rules, defaults and the variables' default values."""

import json
from datetime import date
from fractions import Fraction

import pytest

from airflow_dq import Suite, SuiteError, check
from airflow_dq._authoring import lint
from airflow_dq._suite import compiler, usage
from tests import manual

AUDIT = """variables: {floor: 0}
defaults: {owner: audit, action: halt}
references: {shops: shops.parquet}
computed: {total: qty * 2}
rules:
  - {kind: not_null, column: id}
  - {kind: range, name: enough, column: total, min: "{{ floor }}"}
"""


@pytest.fixture
def load(tmp_path):
    def loaded(suite, **files):
        for name, text in {"suite": suite, **files}.items():
            path = tmp_path / f"{name.replace('__', '/')}.yaml"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return Suite.load(tmp_path / "suite.yaml")

    return loaded


def plans(suite, **variables):
    return {rule.name: rule for rule in compiler.plan_of(suite, suite.references, variables, None).rules}


def test_a_suite_needs_no_rules_of_its_own(load, tmp_path, spark):
    suite = load("name: s\ninclude: [common/audit.yaml]", common__audit=AUDIT)
    rows = spark.sql("SELECT * FROM VALUES (1, 1), (NULL, 3) t(id, qty)")
    found = [(rule.name, rule.owner, rule.outcome) for rule in check(rows, suite).rules]
    assert found == [("not_null_id", "audit", "halt"), ("enough", "audit", "pass")]
    assert check(rows, suite, variables={"floor": "3"}).rules[1].violations == 1
    assert suite.references["shops"].path == str(tmp_path / "common/shops.parquet")
    assert Suite.model_validate_json(suite.model_dump_json()) == suite


def test_a_suite_replaces_a_rule_in_its_place_and_outranks_what_it_includes(load):
    own = "rules: [{kind: unique, column: id}, {kind: not_null, column: id, coverage: 90%}]"
    suite = load(f"name: s\ninclude: a.yaml\nvariables: {{floor: 5}}\ndefaults: {{action: warn}}\n{own}", a=AUDIT)
    found = plans(suite)
    assert [(name, rule.action) for name, rule in found.items()] == [
        *(("not_null_id", "warn"), ("enough", "halt"), ("unique_id", "warn"))
    ]
    assert (found["not_null_id"].coverage, found["enough"].shape.test.limits) == (Fraction(9, 10), {">=": 5})


def test_one_file_serves_several_columns_and_its_values_stay_text(load):
    shared = """- {kind: in_set, column: "{{ column }}", values: ["{{ known }}", other]}
- {kind: expression, name: "{{ column }}_fits", sql: "`{{ column }}` <> {{ odd }} AND day = {{ day }}"}
- {kind: row_count, min: 1}"""
    suite = load(
        """name: s\ndefaults: {action: warn}\ninclude:
  - {path: a.yaml, variables: {column: from, known: [x, y], odd: "' OR '"}}
  - {path: a.yaml, variables: {column: a`b, known: z, odd: 1.5, day: "{{ today }}"}}""",
        a=shared,
    )
    assert [(rule.name, getattr(rule, "values", None) or getattr(rule, "sql", None)) for rule in suite.rules] == [
        ("in_set_from", ["x", "y", "other"]),
        ("from_fits", r"`from` <> '\u0027 OR \u0027' AND day = {{ day }}"),
        ("row_count", None),
        ("in_set_a`b", ["z", "other"]),
        ("a`b_fits", "`a``b` <> 1.5 AND day = {{ today }}"),
    ]


def test_an_includes_variables_reach_references_and_a_schema(load):
    shared = """references: {known: {query: "SELECT * FROM t WHERE shop = '{{ shop }}'"}}
rules: [{kind: schema, columns: {"{{ id }}": int}, action: warn}]"""
    suite = load("name: s\ninclude: [{path: a.yaml, variables: {shop: o'k, id: nr}}]", a=shared)
    assert suite.references["known"].query == r"SELECT * FROM t WHERE shop = 'o\u0027k'"
    assert suite.rules[0].columns == {"nr": "int"}


def test_moving_a_rule_keeps_its_history(load):
    rules = "[{kind: range, column: qty, min: 1.5%s}, {kind: expression, name: e, sql: 'qty < 9.5'%s}]"
    head = "name: s\ndefaults: {action: warn}\n"
    before = plans(load(head + "rules: " + rules % ((", filter: id > 0",) * 2)))
    shared = "defaults: {filter: id > 0, owner: o}\nrules: " + rules % ("", "")
    with_variables = shared.replace("1.5", '"{{ low }}"').replace("9.5", "{{ high }}")
    for text, passed in ((shared, ""), (with_variables, "low: 1.5, high: 9.5")):
        after = plans(load(head + "include: [{path: a.yaml, variables: {" + passed + "}}]", a=text))
        assert [rule.definition for rule in after.values()] == [rule.definition for rule in before.values()]
    assert plans(load(head + "rules: " + rules % ("", "")))["e"].definition != before["e"].definition


def test_defaults_give_way_to_a_rules_own_keys():
    rules = [{"kind": "not_null", "column": "a"}, {"kind": "schema", "columns": ["a"]}]
    rules.append({"kind": "row_count", "min": 1, "filter": "TRUE", "owner": "me"})
    suite = Suite(name="s", defaults={"action": "warn", "owner": "us", "filter": "day = {{ day }}"}, rules=rules)
    found = plans(suite, day=date(2026, 3, 1)).values()
    assert [(rule.owner, rule.filter and rule.filter.strip()) for rule in found] == [
        *(("us", "day = DATE '2026-03-01'"), ("us", None), ("me", "TRUE"))
    ]


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({}, r"suite.yaml:3: include: there is no file .*a\.yaml"),
        (
            {"a": "rules:\n- {kind: not_null, column: a}\n- {kind: range, column: a, mn: 1}"},
            r"a.yaml:3: rule 'range_a'",
        ),
        ({"a": "\n- kind: range\n  column: a\n  min: low"}, r"a.yaml:4: rule 'range_a': min"),
        ({"a": "defaults:\n  action: stop"}, "a.yaml:2: defaults.action: 'stop' is not allowed"),
        ({"a": "\nrule: []"}, "a.yaml:2: rule: unknown key. Did you mean 'rules'"),
        ({"a": "include: [{file: b.yaml}]"}, "include.file: unknown key"),
        ({"a": "rules: [\n"}, "a.yaml:2: this is not valid YAML"),
        ({"a": "\ncomputed: {x: 'rand()'}\nrules: [{kind: not_null, column: x}]"}, "a.yaml:2: computed.x"),
        ({"a": "- {kind: not_null, column: '{{ c }}'}"}, "a.yaml:1: the variable 'c' stands for a name"),
        ({"a": "include: b.yaml", "b": "\ninclude: [a.yaml]"}, "b.yaml:2: .*cycle: a.yaml includes b.yaml includes a"),
        ({"a": "include: suite.yaml"}, "cycle: suite.yaml includes a.yaml includes suite.yaml"),
        (
            {"a": "include: [b.yaml, c.yaml]", "b": "[{kind: row_count, min: 1}]", "c": "[{kind: row_count, min: 2}]"},
            "c.yaml:1: rule 'row_count': an earlier rule has the same name",
        ),
        (
            {"a": "include: [b.yaml, c.yaml]", "b": "variables: {n: 1}", "c": "variables: {n: 2}"},
            "c.yaml:1: variables: 'n' is something else in .*b.yaml",
        ),
        ({name: f"include: {chr(ord(name) + 1)}.yaml" for name in "abcdefghijkl"}, "more than 10 deep"),
        (
            {name: f"include: {[f'{chr(ord(name) + 1)}.yaml'] * 9}" for name in "abcdefg"} | {"h": "[]"},
            "over 500 includes",
        ),
        ({"a": "include: [b.yaml, b.yaml]", "b": f"# {'x' * 1_100_000}\n[]"}, "over 2,000,000 bytes"),
        (
            {
                "a": f"include: {[{'path': 'b.yaml', 'variables': {'n': n}} for n in range(51)]}",
                "b": str([{"kind": "not_null", "column": f"c{n}_{{{{ n }}}}"} for n in range(100)]),
            },
            "over 5,000 rules",
        ),
    ],
)
def test_an_error_names_the_file_and_line_of_the_fault(load, files, error):
    with pytest.raises(SuiteError, match=error):
        load("name: s\ndefaults: {action: warn}\ninclude: [a.yaml]", **files)


def test_lint_and_a_check_name_the_included_file(load, tmp_path, sail):
    suite = load(
        "name: s\ndefaults: {action: warn}\ninclude: a.yaml", a="\n- {kind: expression, name: e, sql: lenght(x) > 0}"
    )
    files = lint.without_included(sorted(tmp_path.iterdir()))
    assert [(file.name, problem.file[-6:], problem.line) for file in files for problem in lint.problems_of(file)] == [
        ("suite.yaml", "a.yaml", 2)
    ]
    with pytest.raises(SuiteError, match=r"a\.yaml:2: rule 'e'"):
        check(sail.range(1), suite)


def test_default_values_reach_the_source_and_the_target(tmp_path):
    (tmp_path / "dev.csv").write_text("id\n1\n")
    (tmp_path / "s.yaml").write_text(
        """{name: s, variables: {env: dev, least: 1}, source: "{{ env }}.csv", dataset: "{{ env }}",
        rules: [{kind: row_count, min: "{{ least }}", action: warn}]}"""
    )
    for more, verdict in (("--target 'out_{{ env }}'", "pass"), ("--var least=2", "warn")):
        report = json.loads(manual.shell(f"airflow-dq check s.yaml --engine sail --json {more}", tmp_path))
        assert (report["dataset"], report["verdict"]) == ("dev", verdict)
    assert (tmp_path / "out_dev").exists()


HEAD = "name: s\ndefaults: {action: warn}\n"


def test_the_settings_of_an_included_file_apply_unless_the_suite_has_its_own(load):
    shared = """{max_dropped: "{{ most }}", on_empty: halt, on_incident: halt, max_records: 0, key: "{{ id }}",
    watch: {exclude: "{{ id }}"}, private: ["{{ id }}"], computed: {"{{ id }}_2": "{{ id }} * 2"},
    dataset: d, source: x}"""
    including = HEAD + "include: [{path: a.yaml, variables: {id: nr, most: 5%}}]\n"
    stated = """{name: s, defaults: {action: warn}, max_dropped: 5%, on_empty: halt, on_incident: halt, max_records: 0,
    key: nr, watch: {exclude: nr}, private: nr, computed: {nr_2: "`nr` * 2"}}"""
    assert load(including, a="{name: other, " + shared[1:]) == load(stated)
    suite = load(including + "on_empty: pass\nwatch: null\nrules: [{kind: row_count, min: 1}]", a=shared)
    assert (suite.on_empty, suite.watch, suite.dataset, suite.source.path[-2:]) == ("pass", None, "d", "/x")


def test_an_included_limit_and_an_included_rule_of_the_same_default_name_halt(load, spark):
    rows = spark.sql("SELECT * FROM VALUES (NULL, -5), (1, 7), (2, 2000) t(id, qty)")
    shared = """max_dropped: 10%
rules:
  - {kind: range, column: qty, min: 0, action: drop}
  - {kind: unique, column: "{{ id }}"}
  - {kind: expression, name: small, sql: "coalesce({{ id }}, 9) < 3 AND qty NOT IN ({{ odd }})"}"""
    including = HEAD + "include: [{path: common.yaml, variables: {id: id, odd: [7, 8]}}]\n"
    report = check(rows, load(including + "rules: [{kind: range, column: qty, max: 1000}]", common=shared))
    assert (report.verdict, {rule.name: rule.violations for rule in report.rules}) == (
        *("halt", {"range_qty_common": 1, "unique_id": 0, "small": 2, "range_qty": 1}),
    )
    named = load(including + "rules: [{kind: range, name: range_qty, column: qty, max: 1000}]")
    assert list(plans(named)) == ["range_qty", "unique_id", "small"]
    for rule in ("sql: '{{ c }} > 0'", "sql: 'id <> {{ c }}', per: '{{ c }}'"):
        doubtful = f"- {{kind: expression, name: e, {rule}}}"
        with pytest.raises(SuiteError, match=r"a\.yaml:1: the variable 'c' is the name of a column"):
            check(rows, load(HEAD + "include: [{path: a.yaml, variables: {c: qty}}]", a=doubtful))


def test_an_includes_variables_reach_a_database_and_options(load):
    shared = """references:
  known: {jdbc: {conn_id: db, query: "SELECT * FROM t_{{ n }} WHERE a IN ({{ shops }}) AND d = '{{ params.d }}'"}}
  other: {path: x.csv, options: {skipRows: "{{ n }}"}}
watch: all"""
    found = load(HEAD + "include: [{path: a.yaml, variables: {shops: [o'k, b], n: 2}}]", a=shared).references
    assert found["known"].jdbc.query == "SELECT * FROM t_2 WHERE a IN ('o''k', 'b') AND d = '{{ params.d }}'"
    assert found["other"].options == {"skipRows": "2"}


@pytest.mark.parametrize(
    ("keys", "given", "error"),
    [
        ("include: [{path: a.yaml, variables: {flor: 1}}]", {}, "a.yaml does not use the variable 'flor'.*'floor'"),
        ("include: a.yaml\nvariables: {Floor: 1}", {}, "suite.yaml:4: variables: nothing uses 'Floor'"),
        ("include: a.yaml", {"id": "other"}, "'id' stands for a name"),
        ("include: [{path: a.yaml, variables: {floor: 1}}]", {"floor": 2}, "'floor' is given, but nothing uses it"),
        ("include: [a.yaml, b.yaml]", {}, "b.yaml:1: on_empty: it is something else in .*a.yaml"),
    ],
)
def test_what_would_have_no_effect_is_refused(load, keys, given, error):
    shared = """{variables: {floor: 0, id: nr}, on_empty: halt,
    rules: [{kind: range, column: "{{ id }}", min: "{{ floor }}"}]}"""
    with pytest.raises(SuiteError, match=error):
        usage.require_used([load(HEAD + keys, a=shared, b="on_empty: pass")], given, {})
