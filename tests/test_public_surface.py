"""Released names keep working. Add a new one to public_surface.txt on purpose, and never remove one."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel

from airflow_dq._cli.commands import app
from airflow_dq._core import report
from airflow_dq._inline.streams import Stream

MODULES = (
    "airflow_dq",
    "airflow_dq.history",
    "airflow_dq.operators",
    "airflow_dq.rules",
    "airflow_dq.sensors",
    "airflow_dq.testing",
)


def arguments(thing):
    if not inspect.isclass(thing):
        return list(inspect.signature(thing).parameters)
    if issubclass(thing, BaseModel):
        return sorted(thing.model_fields)
    own = [vars(kind).get("__init__") for kind in thing.__mro__ if kind.__module__.startswith("airflow_dq")]
    return sorted({name for init in own if init for name in inspect.signature(init).parameters} - {"self", "kwargs"})


def surface():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}: {' '.join(arguments(getattr(module, name)))}".strip()
    for record in (
        report.Report,
        report.RuleResult,
        report.Record,
        report.Group,
        report.Trend,
        report.Change,
        report.WatchResult,
        report.Segment,
        report.Waiver,
        report.Approval,
        report.KeptStaging,
        report.RepairResult,
    ):
        yield f"{record.__name__}: {' '.join(field.name for field in dataclasses.fields(record))}"
    for method in (Stream.run, Stream.writer):
        yield f"{method.__qualname__}: {' '.join(arguments(method)[1:])}"
    for name, command in typer.main.get_command(app).commands.items():
        yield f"airflow-dq {name}: {' '.join(option.opts[0] for option in command.params)}"


def test_the_public_surface_is_the_listed_one():
    assert list(surface()) == Path(__file__).with_name("public_surface.txt").read_text().splitlines()
