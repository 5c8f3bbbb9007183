"""Values are planted in private columns, and then sought in everything that the product says or stores."""

import json
import os
import random
import re
import tempfile
import traceback
from datetime import date, timedelta
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet
from ruamel.yaml import YAML
from typer.main import get_command

from airflow_dq import SuiteError, check
from airflow_dq._cli.commands import app
from airflow_dq._core import headings, privacy
from airflow_dq._core.errors import JobError
from tests import helpers

# A text, a number however it is punctuated, a date, and that date in microseconds.
PLANTED = re.compile(r"(?i)zqv|7[,.]?3[,.]?9[,.]?1[,.]?5[,.]?8[,.]?4|1931-0\d(-\d\d|\b)|-12[12]\d{13}\b")
PRIVATE = ["email", "salary", "born", "scores", "home.street"]
MAY_HOLD_THEM = ("in", "target", "quarantine", "exported")


def people(count=12, seed=0):
    chance = random.Random(seed)
    return [
        {
            "id": number,
            "shop": "north" if number < 4 else "south",
            "qty": -1 if number < 4 else 1,
            "day": "2026-02-01",
            "email": f"zqv{0 if number < 4 else chance.getrandbits(24):x}@example.org",
            "salary": 7391584000 + 10 * number + chance.randrange(10),
            "born": str(date(1931, 1, 1) + timedelta(3 * number)),
            "scores": {f"zqv{number}@example.org": number, "zqvplain": 1},
            "home": {"town": "Ely", "street": f"Zqv Road {number}"},
        }
        for number in range(count)
    ]


RULES = YAML(typ="safe").load("""
- {kind: not_null, column: nothing, per: email}
- {kind: any_not_null, columns: [nothing, domain], filter: id < 0}
- {kind: not_blank, column: nothing, per: [born, shop]}
- {kind: range, column: salary, max: 1}
- {kind: in_set, column: home.street, values: [a]}
- {kind: not_in_set, column: shop, values: [north]}
- {kind: length, column: whole, max: 1}
- {kind: matches, column: domain, pattern: x}
- {kind: not_contains, column: email, pattern: '@'}
- {kind: has_format, column: email, format: uuid}
- {kind: parses_as, column: email, type: int}
- {kind: not_in_future, column: late}
- {kind: compare, columns: [salary, id], relation: "<"}
- {kind: expression, name: nested, sql: "scores IS NULL OR home IS NULL"}
- {kind: unique, column: email, keep: none}
- {kind: exists_in, column: email, reference: other, reference_columns: shop}
- {kind: not_exists_in, column: email, reference: other}
- {kind: freshness, column: born, max_age: 1d}
- {kind: row_count, min: 99, per: email}
- {kind: schema, columns: {scores: date, home: date}}
- {kind: aggregate, name: of_one, function: sum, column: salary, max: 1, filter: id = 2}
- {kind: aggregate, name: passing, function: mean, column: salary, min: 1}
- {kind: aggregate, name: of_groups, function: mean, column: salary, max: 1, per: id}
- {kind: aggregate, name: middle, function: quantile, quantile: 0.5, column: salary, max: 1}
- {kind: has_values, column: email, values: [a], per: born}
- {kind: no_gaps, column: born, every: 1d}
- {kind: reconciles, function: max, column: id, reference: other, reference_column: salary}
- {kind: same_rows, reference: other, key: email, columns: [id, salary]}
- {kind: query, name: star, sql: "SELECT * FROM {{ self }} WHERE id = 1"}
- {kind: query, name: packed, sql: "SELECT to_json(struct(*)) AS shop FROM other"}
- {kind: query, name: spread, sql: "SELECT scores.* FROM {{ self }}"}
- {kind: range, name: drops, column: qty, min: 0, action: drop}
""")
SUITE = {
    "name": "people",
    "source": "in/people.json",
    "references": {"other": "in/other.parquet"},
    "private": PRIVATE,
    "key": ["email"],
    "watch": "all",
    "defaults": {"action": "warn"},
    "computed": {
        "nothing": "CAST(NULL AS STRING)",
        "domain": "upper(email)",
        "whole": "to_json(struct(*))",
        "late": "make_date(9000, 1, 1) + IF(born IS NULL, 0, 1)",
    },
    "rules": RULES,
}
SMALL = {key: SUITE[key] for key in ("name", "source", "private", "defaults")} | {"rules": RULES[-1:]}


class Place:
    """A folder in which commands run. It keeps what they print."""

    def __init__(self, folder, cli):
        self.folder, self._cli, self.said, self.commands = folder, cli, [], set()
        self.write("in/people.json", people())
        flat = [{name: row[name] for name in ("id", "shop", "email", "salary")} for row in people(9, seed=1)]
        parquet.write_table(pyarrow.Table.from_pylist(flat), folder / "in/other.parquet")

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str):
            content = "\n".join(map(json.dumps, content if isinstance(content, list) else [content]))
        (self.folder / name).write_text(content)

    def run(self, line, suite=None, code=0):
        if suite:
            self.write("s.yaml", suite)
        done = self._cli(line)
        assert done.returncode == code, done.stdout + done.stderr
        self.said.append(done.stdout + done.stderr)
        self.commands.add(line.split()[0])
        return done

    def report(self, line, suite=None, code=0):
        return json.loads(self.run(f"check s.yaml --json {line}", suite, code).stdout)

    def leaks(self, *texts):
        files = [file for file in self.folder.rglob("*") if file.is_file()]
        files = [file for file in files if file.relative_to(self.folder).parts[0].split(".")[0] not in MAY_HOLD_THEM]
        return leaks_in(*self.said, *texts, *(f"{file} {file.read_bytes().decode('latin-1')}" for file in files))


def leaks_in(*texts):
    found = [(text, PLANTED.search(text)) for text in texts]
    return [f"{text[:80]} ... {text[max(at.start() - 120, 0) : at.end() + 40]}" for text, at in found if at]


@pytest.fixture
def place(tmp_path, cli, caplog):
    (tmp_path / "tmp").mkdir()
    place = Place(tmp_path, cli)
    yield place
    assert place.leaks(*(record.getMessage() for record in caplog.get_records("call"))) == []


@pytest.fixture
def here(spark, place, monkeypatch):
    """With the engine started before temporary files are sent to the folder that is searched."""
    monkeypatch.setattr(tempfile, "tempdir", str(place.folder / "tmp"))
    return place


def test_the_suite_has_every_kind():
    kinds = YAML(typ="safe").load(Path(__file__).parent / "engine/kinds.yaml")
    assert {rule["kind"] for rule in RULES} == set(kinds)


def test_no_kind_shows_one(here):
    report = here.report("--history h.db --html page.html", SUITE)
    rules = {rule["name"]: rule for rule in report["rules"]}
    assert [name for name, rule in rules.items() if rule["passed"]] == ["any_not_null_nothing_domain", "passing"]
    assert rules["of_one"]["message"].endswith("the sum is (private) [filter: id = 2]")
    assert rules["star"]["records"][0]["values"].items() >= {("shop", "north"), ("email", "(private)")}


@pytest.mark.stack
def test_the_verdicts_are_the_same_as_without_private_and_the_next_check_cleans_the_history(here):
    def outcomes(report):
        return [
            (rule["evaluated"], rule["violations"], rule["outcome"], rule["groups_failed"]) for rule in report["rules"]
        ]

    public = here.report("--history h.db --at 2026-03-01", SUITE | {"private": []})
    assert len(here.leaks()) == 2  # the output and the history, so the search does find them
    here.said.clear()
    private = here.report("--history h.db --at 2026-03-02", SUITE)
    assert (outcomes(private), private["changes"]) == (outcomes(public), [])


def test_no_command_shows_one(here):
    halting = SMALL | {"watch": "all", "rules": [{**RULES[-1], "action": "halt"}]}
    halt = here.run("check s.yaml --history h.db", halting, code=1)
    assert "shop = north" in halt.stdout  # so do these rows share their email
    here.run("rows s.yaml --rule drops --output exported.json")
    here.run("backfill s.yaml --by day --history h.db")
    for more in ("", "--json", "--markdown"):
        here.run(f"backtest s.yaml --by day {more}", code=1)
    assert "born is private" in here.run("backfill s.yaml --by born --history h.db", code=2).stderr
    here.run("accept s.yaml --history h.db", code=2)
    for line in ("waive s.yaml drops --until 1d --reason r", "history"):
        here.run(f"{line} --history h.db")
    here.run("explain s.yaml", SMALL | {"rules": [{"kind": "unique", "column": "scores"}]})
    loading = SMALL | {"source": {"path": SMALL["source"], "incremental": "salary"}}
    here.run("check s.yaml --target target --quarantine quarantine --mode append --work-dir work", loading)
    here.run("quarantine quarantine")
    here.run("replay s.yaml --quarantine quarantine --target target")
    here.run("constraints s.yaml target --dry-run", code=2)
    for line in ("lint s.yaml", "test s.yaml", "schema"):
        here.run(line, SMALL | {"rules": [{**RULES[-1], "examples": {"pass": [5], "fail": [-1]}}]})
    without_a_suite = {"suggest", "import", "doctor", "clean"}  # so nothing tells them of a private column
    assert here.commands | without_a_suite == set(get_command(app).commands)


@pytest.mark.parametrize(
    ("rules", "says"),
    [
        ([{"kind": "expression", "name": "a", "sql": "raise_error(concat('bad: ', email)) IS NULL"}], "on some row"),
        (
            [
                {"kind": "range", "column": "scores", "min": 0},
                {"kind": "not_null", "column": "scores.total"},
                {"kind": "expression", "name": "a", "sql": "scores.total > 0"},
                {"kind": "expression", "name": "b", "sql": "scores + 1 > 0"},
            ],
            "has no column 'scores.total'",
        ),
    ],
)
def test_no_error_of_a_rule_shows_one(here, rules, says):
    assert says in here.run("check s.yaml --history h.db", SMALL | {"rules": rules}, code=2).stderr


def test_no_error_of_a_file_shows_one(here):
    here.write("in/keys.json", [{"scores": {"Zqv O'Hara": 1}}, {"scores": {"zqv o'hara": 1}}])
    here.write("in/parts/email=zqv%40example.org/a.csv", "id,qty\n1,2,3\n")
    for source, says in [("keys.json", "differs only in case"), ("parts", "email=(private)/a.csv")]:
        assert says in here.run(f"check s.yaml --source in/{source} --history h.db", SMALL, code=2).stderr


def test_the_python_api_raises_nothing_that_shows_one(spark):
    rows = spark.sql("SELECT concat('zqv', id) AS email FROM range(2)")
    throwing = helpers.suite({"kind": "expression", "name": "a", "sql": "CAST(email AS INT) > 0"}, private=["email"])
    broken = rows.selectExpr("email", "CAST(email AS INT) AS qty")
    for frame, suite in [(rows, throwing), (broken, helpers.suite(helpers.POSITIVE, private=["email"]))]:
        with pytest.raises((SuiteError, JobError)) as raised:
            check(frame, suite)
        assert (leaks_in("".join(traceback.format_exception(raised.value))), raised.value.__context__) == ([], None)


def test_a_quiet_day_shows_none_of_a_reference(here):
    here.write("in/people.json", "[]")
    rule = {"kind": "reconciles", "function": "sum", "column": "salary", "reference": "other"}
    report = here.report("--history h.db", SMALL | {"references": SUITE["references"], "rules": [rule]})
    assert report["rules"][0]["message"].endswith("the sum is (private), and (private) in other")


def test_a_column_that_only_a_reference_has_can_be_private(spark):
    rows = spark.sql("SELECT 'zqv' AS contact, 1 AS qty")
    barred = {"barred": spark.sql("SELECT 'zqv' AS email")}
    rule = {"kind": "not_exists_in", "column": "contact", "reference": "barred", "reference_columns": "email"}
    report = check(rows, helpers.suite(rule, private=["email"], key=["contact"]), barred)
    assert (report.rules[0].records[0].key, leaks_in(report.to_json())) == ({"contact": "(private)"}, [])


def test_a_header_that_is_a_row_is_not_shown_even_where_nothing_is_private(here):
    here.write("in/a.csv", "7,zqv@example.org,7391584000\n8,b@example.org,5\n")
    here.write("in/words.csv", "zqva,zqvb\nann,smith\n")
    here.write("in/good.csv", "first,last\nann,smith\n")
    suite = {"name": "s", "source": "in/a.csv", "references": {"good": "in/good.csv"}, "defaults": {"action": "warn"}}
    missing = [
        {"kind": "not_null", "column": "id"},
        {"kind": "expression", "name": "a", "sql": "qty > 0"},
        {"kind": "same_rows", "reference": "good"},
    ]
    assert "first line" in here.run("check s.yaml --history h.db", suite | {"rules": missing}, code=2).stderr
    schema = {"kind": "schema", "columns": ["id"], "extras": "fail"}
    found = here.report("--history h.db --source in/words.csv", suite | {"watch": "all", "rules": [schema]})
    assert found["rules"][0]["message"].endswith("id is missing; column 1 is extra; column 2 is extra")
    watching = {"name": "t", "watch": "all", "rules": []}
    for source in ("a", "good", "words"):
        changes = here.report(f"--history h.db --source in/{source}.csv", watching)["changes"]
    assert {change["column"] for change in changes} == {"first", "last"}


@pytest.mark.stack
def test_a_private_mark_finds_the_same_rows(here):
    """The column becomes private after the first load. Then a new row comes, and then a late one."""
    rows = [f"{number},1,{7391584000 + 10 * number}\n" for number in (1, 2, 9, 12, 10)]
    suite = SMALL | {"source": {"path": "in/a.csv", "incremental": "salary", "lookback": 25}, "private": ["salary"]}
    judged, loaded = [], []
    for day, count in enumerate([3, 4, 5], start=1):
        here.write("in/a.csv", "".join(["id,qty,salary\n", *rows[:count]]))
        judged.append(
            here.report(f"--history h.db --at 2026-03-0{day}", suite | {"private": []} if day == 1 else suite)
        )
        loaded.append(here.report(f"--target target --mode append --discard --batch b{day}", suite))
    judged.append(here.report("--history h.db --at 2026-03-02"))
    assert [report["rows"] for report in judged] == [3, 1, 2, 2]  # a late row is judged with those after it
    assert [report["rows"] for report in loaded] == [3, 1, 1]
    assert here.report("--target target --mode append --discard --batch b2")["rows"] == 1


@pytest.mark.stack
def test_a_gate_loads_each_row_once_while_its_column_turns_private_and_back(here):
    for count, private in enumerate([[], [], ["at"], ["at"], [], []], start=1):
        here.write("in/a.csv", "qty,at\n" + "".join(f"1,{number}\n" for number in range(count)))
        suite = SMALL | {"source": {"path": "in/a.csv", "incremental": "at"}, "private": private}
        assert here.report(f"--target target --mode append --discard --batch b{count}", suite)["rows"] == 1
    assert here.report("--target target --mode append --discard --batch b3")["rows"] == 1
    assert parquet.read_table(here.folder / "target").num_rows == 6


@pytest.mark.stack
def test_private_partitions_are_not_named(here):
    suite = SMALL | {"source": {"path": "in/parts", "incremental": True}, "private": ["email"]}
    for number in (1, 2):
        here.write(f"in/parts/email=zqv{number}/a.csv", "id,qty\n" + f"{number},1\n" * number)
        assert here.report(f"--history h.db --at 2026-03-0{number}", suite)["rows"] == number
        assert here.report(f"--target target --mode append --discard --batch b{number}")["rows"] == number
    assert here.report("--history h.db --at 2026-03-01")["rows"] == 1
    assert here.report("--target target --mode append --discard --batch b1")["rows"] == 1


@pytest.mark.stack
def test_a_dag_run_shows_none(airflow, place):
    suite = SUITE | {"source": str(place.folder / SUITE["source"])}
    suite["references"] = {"other": str(place.folder / "in/other.parquet")}
    throwing = suite | {
        "name": "throws",
        "rules": [{"kind": "expression", "name": "a", "sql": "to_timestamp(email) > now()"}],
    }
    body = """
    places = {"target": f"{HERE}/target", "quarantine": f"{HERE}/quarantine", "work_dir": f"{HERE}/work"}
    quality_gate("g", suite=SUITE, mode="append", **places, **ENGINE)
    SparkCheckOperator(task_id="throws", suite=THROWING, work_dir=f"{HERE}/work", **ENGINE)
    """
    run = airflow.run(body, SUITE=suite, THROWING=throwing, HERE=place.folder)
    assert (run.states["g.publish"], run.states["throws"]) == ("success", "failed")
    history = Path(os.environ["AIRFLOW_HOME"], "dq/history.db").read_bytes().decode("latin-1")
    assert leaks_in(run.log, str(run.xcoms), run.rendered, history) == []


@pytest.mark.parametrize(
    ("fragment", "is_private"),
    [
        *(
            (text, True)
            for text in ("hash(*)", "concat_ws('', id, *)", "to_json(struct(*))", "IDENTIFIER('e' || 'mail')")
        ),
        ("(SELECT max(b) FROM {{ self }} t(a, b))", True),
        ("id * (qty * 2)", False),
        ("count(*) OVER ()", False),
    ],
)
def test_a_column_that_may_be_computed_from_a_private_one_is_private(fragment, is_private):
    assert ("made" in privacy.with_computed(["email"], {"made": fragment})) == is_private


def test_only_a_slip_of_the_users_own_word_is_suggested_among_unconfirmed_headings():
    slips = [("amuont", "amount"), ("qyt", "qty"), ("card", "Carl"), ("city", "Cindy")]
    assert [headings.misspelt(wrong, [known]) for wrong, known in slips] == ["amount", "qty", None, None]
