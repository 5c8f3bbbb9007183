"""One table of scenarios, through every way into the gate. All must end alike."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import airflow_dq as dq
from airflow_dq import _pipeline
from airflow_dq._cli.commands import app
from airflow_dq._core.measurements import Measurements, RuleMeasurement
from airflow_dq._core.report import Report
from airflow_dq._suite import compiler
from tests.helpers import POSITIVE, ids, write_rows

# Of 100 rows, the first 30 have no positive quantity.
ROWS = [(n, 0 if n < 30 else 5, "mon") for n in range(100)]
ALL, GOOD, BAD = list(range(100)), list(range(30, 100)), list(range(30))
TOLERANT = POSITIVE | {"action": "warn", "coverage": 0.5}


@dataclass(frozen=True)
class Ending:
    verdict: str | None  # None if the gate refused to run
    kept: list = field(default_factory=list)
    dropped: list = field(default_factory=list)
    recorded: list = field(default_factory=list)  # the verdicts that the history gained


@dataclass(frozen=True)
class Scenario:
    rule: dict
    ending: Ending
    says: str
    on_incident: str = "warn"
    has_history: bool = True
    has_quarantine: bool = True

    @property
    def suite(self):
        return {"name": "orders", "on_incident": self.on_incident, "rules": [self.rule]}


SCENARIOS = {
    "drop": Scenario(POSITIVE | {"action": "drop"}, Ending("drop", GOOD, BAD, ["drop"]), "in 30 of 100 rows"),
    "halt": Scenario(POSITIVE | {"action": "halt"}, Ending("halt", recorded=["halt"]), "in 30 of 100 rows"),
    "an incident warns": Scenario(TOLERANT, Ending("warn", ALL, [], ["warn"]), "far above the usual 1%"),
    "an incident halts": Scenario(TOLERANT, Ending("halt", recorded=["halt"]), "far above the usual 1%", "halt"),
    "no history": Scenario(TOLERANT, Ending("pass", ALL), "within the coverage", has_history=False),
    "no history to halt on": Scenario(TOLERANT, Ending(None), "has no history", "halt", has_history=False),
    "drop without a quarantine": Scenario(
        POSITIVE | {"action": "drop"}, Ending(None), "have nowhere to go", has_quarantine=False
    ),
}


@dataclass
class Case:
    """A scenario with its files. A way in returns the report, and leaves its rows in `target` and `quarantine`."""

    scenario: Scenario
    folder: Path
    history: object
    request: object

    def __getattr__(self, fixture):
        return self.request.getfixturevalue(fixture)

    @property
    def source(self):
        return str(self.folder / "in")

    @property
    def target(self):
        return str(self.folder / "out")

    @property
    def quarantine(self):
        return str(self.folder / "bad") if self.scenario.has_quarantine else None

    def decorated(self, function):
        return dq.expectations(self.scenario.suite, quarantine=self.quarantine, history=self.history)(function)

    def arrivals(self):
        return self.apache.readStream.schema("id BIGINT, qty BIGINT, day STRING").parquet(self.source)

    def split_stream(self):
        return dq.split_stream(self.arrivals(), self.scenario.suite, quarantine=self.quarantine, history=self.history)


def gate(case):
    body = """
    quality_gate("g", suite=SUITE, source=SOURCE, target=TARGET, quarantine=QUARANTINE, mode="append",
                 history=HISTORY, engine="sail")
    """
    names = {"SUITE": case.scenario.suite, "SOURCE": case.source, "TARGET": case.target}
    file = case.airflow.write(body, **names, QUARANTINE=case.quarantine, HISTORY=bool(case.history))
    for error in case.airflow.parse(file).import_errors.values():
        assert "SuiteError" in error
        raise dq.SuiteError(error)
    run = case.airflow.test(case.airflow.load(file))
    report = Report.from_dict(run.returned("g.check"))
    assert run.state == ("failed" if report.verdict == "halt" else "success")
    assert "XCom not found" not in run.log
    return report


def command(case):
    (case.folder / "suite.json").write_text(json.dumps(case.scenario.suite))
    words = ["check", str(case.folder / "suite.json"), "--source", case.source, "--target", case.target, "--json"]
    words += ["--engine", "sail"]
    words += ["--quarantine", case.quarantine] if case.quarantine else []
    words += ["--history", str(case.history._store.file)] if case.history else []
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    report = Report.from_dict(json.loads(done.stdout))
    assert done.exit_code == (1 if report.verdict == "halt" else 0)
    return report


def split(case):
    result = dq.split(case.sail.read.parquet(case.source), case.scenario.suite, history=case.history)
    result.kept.write.parquet(case.target)
    result.dropped.write.parquet(str(case.folder / "bad"))
    return result.report


def check(case):
    return dq.check(case.sail.read.parquet(case.source), case.scenario.suite, history=case.history)


def decorator(case):
    orders = case.decorated(lambda: case.sail.read.parquet(case.source))
    orders().write.parquet(case.target)
    if not case.quarantine:
        orders.dropped.write.parquet(str(case.folder / "bad"))
    return orders.report


def stream(case):
    return case.split_stream().run(case.target, checkpoint=case.folder / "checkpoint")


def stream_to_a_function(case):
    return case.split_stream().run(lambda kept, _: kept.write.parquet(case.target), checkpoint=case.folder / "state")


def decorated_stream(case):
    return case.decorated(case.arrivals)().run(case.target, checkpoint=case.folder / "checkpoint")


def expected_of(way, scenario):
    """Two differences are meant: `check` moves no row, and who is handed the dropped rows needs no quarantine."""
    if way in (check, split, decorator) and not scenario.has_quarantine:
        scenario = SCENARIOS["drop"]
    if way is check:
        return Ending(scenario.ending.verdict, recorded=scenario.ending.recorded), scenario.says
    return scenario.ending, scenario.says


def fill_with_usual_days(history, suite):
    """Ten earlier days, each with one violation in 100 rows."""
    usual = SimpleNamespace(measure=lambda job: Measurements(100, 0, {"positive": RuleMeasurement(100, 1)}))
    for day in range(1, 11):
        now = datetime.now(UTC) - timedelta(day)
        job = compiler.check_job(dq.Suite(**suite), source="/in", references={}, variables={}, now=now, folder=Path())
        _pipeline.check(usual, job, history._store)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize(
    "way", [gate, command, check, split, decorator, stream, stream_to_a_function, decorated_stream]
)
def test_every_way_in_ends_alike(way, name, airflow, tmp_path, request):
    scenario = SCENARIOS[name]
    write_rows(tmp_path / "in/rows.parquet", ROWS)
    fill_with_usual_days(airflow.history, scenario.suite)
    try:
        report = way(Case(scenario, tmp_path, airflow.history if scenario.has_history else None, request))
    except dq.Halted as halt:
        report = halt.report
    except dq.SuiteError as refusal:
        report, said = None, str(refusal)
    if report:
        said = f"{report.rules[0].message} {report.incidents()}"
    recorded = [entry.verdict for entry in airflow.history._store.entries(last=99)[10:]]
    ending, says = expected_of(way, scenario)
    assert Ending(report and report.verdict, ids(tmp_path / "out"), ids(tmp_path / "bad"), recorded) == ending
    assert says in said


@pytest.mark.parametrize("way", [check, split, decorator, stream, decorated_stream])
def test_airflows_history_cannot_be_had_outside_airflow(way, sail, tmp_path, request):
    write_rows(tmp_path / "in/rows.parquet", ROWS)
    with pytest.raises(dq.SuiteError, match="does not run in an Airflow task"):
        way(Case(SCENARIOS["drop"], tmp_path, True, request))
