"""Runs example_dags/gate_a_load.py through Airflow, shows what happened, and then shows watch: demo.py [DAY]."""

import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from rich.console import Console

from airflow_dq import _display
from airflow_dq._core.report import Report
from airflow_dq._launch.installation import java_problem

ROOT = Path(__file__).absolute().parent.parent
HOME = ROOT / ".demo"
HALTED = 1  # the exit code of airflow-dq check


def run_dag(day: str) -> None:
    """In a process of its own, whose output is Airflow's log."""
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    sys.path.insert(0, str(ROOT / "example_dags"))
    from gate_a_load import gate

    run = gate.dag.test(run_conf={"day": day})
    with create_session() as session:
        returned = session.query(XComModel).filter_by(run_id=run.run_id, key="return_value")
        values = {xcom.task_id: XComModel.deserialize_value(xcom) for xcom in returned}
    states = {task.task_id: str(task.state) for task in run.get_task_instances()}
    order = [task.task_id for task in gate.dag.topological_sort()]
    (HOME / "run.json").write_text(json.dumps([str(run.state), {task: states[task] for task in order}, values]))


def main(day: str) -> int:
    console = Console(highlight=False, markup=False, soft_wrap=True)
    shutil.rmtree(HOME, ignore_errors=True)
    HOME.mkdir()
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "DQ_EXAMPLE"))}
    settings |= {
        "AIRFLOW_HOME": str(HOME / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "example_dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "DQ_EXAMPLE_OUTPUT": str(HOME),
    }
    engine = "Apache Spark, through spark-submit"
    if problem := java_problem():
        console.print(f"{problem}\nThis demo goes on with Sail.", style="yellow")
        settings["DQ_EXAMPLE_ENGINE"], engine = "sail", "Sail"
    steps = {
        "Setting up Airflow": ["-m", "airflow", "db", "migrate"],
        f"Running the DAG gate_a_load for {day} on {engine} (about a minute)": [__file__, "--run", day],
    }
    with (HOME / "airflow.log").open("w") as log:
        for step, arguments in steps.items():
            console.print(step)
            if subprocess.run([sys.executable, *arguments], env=settings, stdout=log, stderr=log).returncode:
                console.print(f"That failed. See {log.name}", style="red")
                return 1
    return show(console, *json.loads((HOME / "run.json").read_text())) or watch(console)


def show(console: Console, run_state: str, states: dict[str, str], values: dict) -> int:
    if "flights.check" not in values:
        console.print(f"The check reached no verdict. See {HOME / 'airflow.log'}", style="red")
        return 1
    report = Report.from_dict(values["flights.check"])
    console.print()
    console.print(_display.table(report), soft_wrap=False)
    console.print(f"\n{_display.summary(report)}", style=_display.STYLES[report.verdict])
    taken = [task for task, state in states.items() if state in ("success", "failed") and "run_state" not in task]
    console.print(f"Path taken: {' > '.join(taken)} (the run's state: {run_state})")
    if published := values.get("flights.publish"):
        console.print(f"{published['rows_kept']:,} rows kept in {published['target']}")
        console.print(f"{published['rows_dropped']:,} rows quarantined in {published['quarantine']}")
    else:
        console.print("Nothing was written")
    console.print(f"Full report: {values['flights.check']['report_path']}\nAirflow's log: {HOME / 'airflow.log'}")
    return int(run_state != "success" and report.verdict != "halt")


def watch(console: Console) -> int:
    """Learn the sample's days, and check the last one again with a fault that breaks no rule."""
    console.print("\nNo rule says how long a flight takes. Suppose that air_time arrives in seconds:", style="bold")
    landed = HOME / "seconds.csv"
    with gzip.open(ROOT / "example_dags/data/flights.csv.gz", "rt") as source, landed.open("w") as out:
        flights = csv.DictReader(source)
        writer = csv.DictWriter(out, flights.fieldnames)
        writer.writeheader()
        for flight in flights:
            if (flight["month"], flight["day"]) == ("2", "28"):
                minutes = flight["air_time"]
                writer.writerow(flight | {"air_time": minutes if minutes == "NA" else 60 * int(minutes)})
    shared = ["example_dags/rules/flights_watch.yaml", "--history", ".demo/watch.db", "--engine", "sail"]
    backfill = ["backfill", *shared, "--by", "flight_date"]
    check = ["check", *shared, "--source", str(landed.relative_to(ROOT)), "--at", "2013-02-28"]
    for arguments, wanted in ((backfill, 0), (check, HALTED)):
        console.print(f"$ airflow-dq {' '.join(arguments)}", style="dim")
        if subprocess.run([Path(sys.executable).with_name("airflow-dq"), *arguments], cwd=ROOT).returncode != wanted:
            return 1
    return 0


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run_dag(sys.argv[2])
    else:
        sys.exit(main(sys.argv[1] if sys.argv[1:] else "2013-01-15"))
