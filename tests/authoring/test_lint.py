import json
import subprocess
import sys

import jsonschema
import pytest
import yaml

from airflow_dq._authoring import json_schema, lint
from tests import manual
from tests.engine import test_cases, test_kinds
from tests.helpers import BIN, FLIGHTS, ROOT

BROKEN = """name: orders
computed: {net: "rund(gross, 2)"}
rules:
  - {kind: not_nul, column: id, action: warn}
  - kind: range
    column: qty
    mim: 0
    action: warn
  - {kind: expression, name: e, action: warn, sql: "a > 0 AND AND b"}
  - {kind: matches, column: s, pattern: "[a-", action: warn}
  - kind: compare
    columns: [a, b]
    relation: "<"
    action: warn
    examples:
      fail:
        - 5
  - {kind: aggregate, function: quantile, column: a, min: 0, action: drop}
  - {kind: parses_as, column: d, format: yyyy-mm-dd, action: warn}
"""


def test_every_problem_with_its_file_and_line_and_no_spark(tmp_path):
    (tmp_path / "bad.yaml").write_text(BROKEN)
    (tmp_path / "worse.yaml").write_text("name: x\nrules: [\n")
    command = [
        sys.executable,
        "-X",
        "importtime",
        BIN / "airflow-dq",
        "lint",
        "bad.yaml",
        FLIGHTS,
        "worse.yaml",
        "none",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    expected = [
        ("bad.yaml:2", "Did you mean 'round'"),
        ("bad.yaml:4", "Did you mean 'not_null'"),
        ("bad.yaml:7", "Did you mean 'min'"),
        ("bad.yaml:9", "AND lacks one of its sides"),
        ("bad.yaml:10", "unterminated"),
        ("bad.yaml:17", "Write a row"),
        ("bad.yaml:18", "quantile: 0.95"),
        ("bad.yaml:18", "no rows to drop"),
        ("bad.yaml:19", "MM for the month"),
        ("worse.yaml:3", "not valid YAML"),
        ("none", "cannot be read"),
        ("Suites", "4. Problems: 11."),
    ]
    lines = done.stdout.splitlines()
    assert [line.split(": ")[0] for line in lines] == [place for place, _ in expected]
    assert [words for line, (_, words) in zip(lines, expected, strict=True) if words not in line] == []
    assert (done.returncode, "pyspark" in done.stderr, " airflow\n" in done.stderr) == (1, False, False)


def test_a_problem_carries_its_file_and_line_as_values(tmp_path):
    path = tmp_path / "12:30: bad.yaml"
    path.write_text(BROKEN)
    found = lint.problems_of(path)
    assert [problem.line for problem in found] == [2, 4, 7, 9, 10, 17, 18, 18, 19]
    assert {problem.file for problem in found} == {str(path)}
    assert found[0].message == "computed.net: Spark has no function rund. Did you mean 'round'?"


def runnable_suites():
    for case in test_cases.CASES:
        if "refused" not in case:
            yield {"name": "s", "defaults": {"action": "drop"}, "rules": case["rules"], **case.get("suite", {})}
    yield {"name": "s", "rules": [test_kinds.rule_of(kind, kind) for kind in test_kinds.CASES]}
    yield yaml.safe_load(FLIGHTS.read_text())
    yield yaml.safe_load(manual.blocks("rules-as-code.md", "yaml")[0])


def test_what_spark_runs_lints_clean_and_fits_the_schema(tmp_path):
    validator = jsonschema.Draft202012Validator(json_schema.of_suites())
    validator.check_schema(validator.schema)
    for suite in runnable_suites():
        (tmp_path / "suite.json").write_text(text := json.dumps(suite, default=str))
        assert lint.problems_of(tmp_path / "suite.json") == []
        validator.validate(json.loads(text))


@pytest.mark.parametrize(
    "wrong", [{"kind": "rang"}, {"mim": 1}, {"coverage": 5}, {"action": "stop"}, {"columns": ["b"]}, {"min": [1]}]
)
def test_the_schema_refuses(wrong):
    suite = {"name": "s", "rules": [{"kind": "range", "column": "a", "min": 0, **wrong}]}
    assert not jsonschema.Draft202012Validator(json_schema.of_suites()).is_valid(suite)


@pytest.mark.parametrize(
    "keys",
    [
        {"pattern": r"(?i)\p{Alpha}++[\w-.&&[^a]]\Q(\E(?<n>a)\k<n>(?<!b*)"},
        {"filter": "CAST(a AS ARRAY<ARRAY<DECIMAL(3, 1)>>) IS NOT NULL AND db.mine(a) AND own(a) AND a > -1"},
        {"filter": "a IN (WITH q(b) AS (SELECT count(*) FILTER (WHERE a > 0) FROM {{ self }} t(a)) SELECT * FROM q)"},
    ],
)
def test_unusual_but_valid(tmp_path, keys):
    rule = {"kind": "matches", "column": "a", "pattern": "a", "action": "warn", **keys}
    (tmp_path / "suite.json").write_text(json.dumps({"name": "s", "rules": [rule]}))
    assert lint.problems_of(tmp_path / "suite.json", ["OWN"]) == []


def test_the_known_functions_are_sparks(apache):
    assert {row[0] for row in apache.sql("SHOW SYSTEM FUNCTIONS").collect() if row[0].isidentifier()} == lint.FUNCTIONS


def test_the_hook_lints_the_example_suites():
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    printed = manual.shell(f"{hook['entry']} $(find example_dags -type f | grep -E '{hook['files']}')", ROOT)
    assert printed == "Suites: 6. Problems: 0.\n"
