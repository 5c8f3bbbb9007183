"""Writes the generated pages of docs/reference from the code. Run it with `make reference`.

The text comes from docstrings with `:param name:` lines, from fields' descriptions, and from the flags' help.
"""

import dataclasses
import inspect
import json
import re
import sys
import textwrap
import typing
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from airflow_dq._cli.commands import app
from airflow_dq._core.report import Report
from airflow_dq._inline.streams import Stream
from airflow_dq._provider import get_provider_info
from airflow_dq._suite.model import Suite
from airflow_dq.rules._base import KINDS, ColumnRule, OnColumns, OnOneColumn, RowRule, Rule
from airflow_dq.rules._docstrings import inherited_parameters, parameters, prose
from airflow_dq.rules._examples import Examples

FOLDER = Path(__file__).parents[1] / "docs/reference"
NOTICE = "<!-- Generated from the code by scripts/reference.py. Change the code, and run `make reference`. -->"
UNDESCRIBED = "Not described yet."
_SHARED_FROM = 3  # a flag that so many commands have alike is described once

Paragraphs = Iterator[str]


def entries(rows: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- {name}: {meaning}" for name, meaning in rows)


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def sentences(*parts: str | None) -> str:
    return " ".join(part if part.endswith((".", "(templated)")) else f"{part}." for part in parts if part)


def _parts_of(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts_of(argument)


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("airflow_dq")


def _reachable(start: type, inner: Callable[[Any], Iterable[type]]) -> list[Any]:
    """The class, and those that its fields hold at any depth."""
    found = [start]
    for kind in found:
        found += [held for held in dict.fromkeys(inner(kind)) if held not in found]
    return found


def _links(kinds: Iterable[type]) -> str:
    links = [f"[{kind.__name__}](#{kind.__name__.lower()})" for kind in dict.fromkeys(kinds)]
    return f"See {', '.join(links)}" if links else ""


# The command


def commands() -> Paragraphs:
    yield "# Commands"
    yield (
        "`airflow-dq` needs no running Airflow. A command exits with code 2 on an error or a crash, and prints "
        "warnings on standard error. `--source`, `--target` and `--quarantine` always take a path: for a catalog "
        "table, use the flags that end in `table`."
    )
    found = all_commands()
    counts = Counter(_flag(flag) for command in found.values() for flag in command.params if _is_flag(flag))
    commonest = {label: (label, meaning) for (label, meaning), _ in reversed(counts.most_common())}
    shared = sorted(flag for flag in commonest.values() if counts[flag] >= _SHARED_FROM)
    yield "## Shared flags"
    yield entries(shared)
    for name, command in found.items():
        yield f"## {name}"
        yield prose(command.help)
        yield entries(_flag(flag) for flag in command.params if _flag(flag) not in shared)
        if others := [flag.opts[0] for flag in command.params if _flag(flag) in shared]:
            yield f"Shared flags: {listed(others)}."


def all_commands() -> dict[str, Any]:
    return dict(_commands("airflow-dq", typer.main.get_command(app)))


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for inner_name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _commands(f"{name} {inner_name}", inner)


def _is_flag(parameter: Any) -> bool:
    return bool(parameter.opts[0].startswith("-"))


def _flag(parameter: Any) -> tuple[str, str]:
    value = parameter.metavar or parameter.name.upper()
    if not _is_flag(parameter):
        label = f"`{value}`"
    else:
        label = ", ".join(f"`{name}`" if parameter.is_flag else f"`{name} {value}`" for name in parameter.opts)
    default = f"Default: `{parameter.default}`" if parameter.default else None
    required = "Required" if parameter.required and _is_flag(parameter) else None
    return label, sentences(parameter.help or UNDESCRIBED, default, required)


# Functions and classes


def _exported(module: str) -> list[Any]:
    found = import_module(module)
    return [getattr(found, name) for name in found.__all__]


def _is_gate(thing: Any) -> bool:
    return bool(thing.__module__.startswith("airflow_dq._gate"))


def _usual_gate_first(gate: Any) -> bool:
    return not gate.__name__.startswith("quality_gate")


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    return [one for one in inspect.signature(function).parameters.values() if one.name not in ("self", "cls")]


def _constructor(kind: type) -> list[inspect.Parameter]:
    """The class's own parameters, and those of its bases that its docstring describes."""
    own, *inherited = (
        _parameters_of(vars(base)["__init__"]) for base in kind.__mro__ if _is_ours(base) and "__init__" in vars(base)
    )
    found, named = {one.name: one for one in own}, parameters(kind.__doc__)
    found |= {one.name: one for ones in inherited for one in ones if one.name in named and one.name not in found}
    return sorted(found.values(), key=lambda one: (one.kind, one.default is not one.empty))


def signature(name: str, given: Iterable[inspect.Parameter]) -> str:
    """Without types, which say little here: most arguments take several forms."""
    call = f"{name}{inspect.Signature([one.replace(annotation=one.empty) for one in given])}"
    call = re.sub(r"<.*? at 0x\w+>", "...", call)  # an address would differ from run to run
    return "```python\n" + textwrap.fill(call, 80, subsequent_indent="    ") + "\n```"


def described(thing: Any) -> Paragraphs:
    yield f"### {thing.__name__}"
    is_model = inspect.isclass(thing) and issubclass(thing, BaseModel)
    if not inspect.isclass(thing):
        yield signature(thing.__name__, _parameters_of(thing))
    elif _is_ours(thing.__init__) and not is_model and thing is not Stream:  # only split_stream makes one
        yield signature(thing.__name__, _constructor(thing))
    yield prose(thing.__doc__)
    if not is_model:
        yield _arguments(thing)
    if inspect.isclass(thing):
        yield from _methods(thing)


def _arguments(thing: Any) -> str:
    return entries(((f"`{name}`", text) for name, text in parameters(thing.__doc__).items()))


def _methods(kind: type) -> Paragraphs:
    """The public ones with a docstring of ours. Airflow alone calls those of a task."""
    if hasattr(kind, "template_fields"):
        return
    for name in dict.fromkeys(name for base in kind.__mro__ if _is_ours(base) for name in vars(base)):
        method = getattr(kind, name, None)
        if not name.startswith("_") and inspect.isroutine(method) and _is_ours(method) and method.__doc__:
            yield signature(f"{kind.__name__}.{name}", _parameters_of(method))
            yield prose(method.__doc__)
            yield _arguments(method)


def airflow() -> Paragraphs:
    yield "# Gates, operators and settings"
    yield "[Gate a load in a DAG](../operators.md) shows these in use. Jinja renders the arguments marked as templated."
    sections = {
        "Gates": ("airflow_dq", sorted(filter(_is_gate, _exported("airflow_dq")), key=_usual_gate_first)),
        "Operators": ("airflow_dq.operators", _exported("airflow_dq.operators")),
        "Sensors": ("airflow_dq.sensors", _exported("airflow_dq.sensors")),
    }
    for title, (module, things) in sections.items():
        yield f"## {title}"
        yield f"Import them from `{module}`."
        for thing in things:
            yield from described(thing)
    yield "## Settings"
    yield "These are in the section `[dq]` of Airflow's configuration, or in variables such as `AIRFLOW__DQ__WORK_DIR`."
    options = get_provider_info()["config"]["dq"]["options"]
    yield entries(
        (
            (f"`{name}`", sentences(option["description"], option["default"] and f"Default: `{option['default']}`"))
            for name, option in options.items()
        ),
    )


def python() -> Paragraphs:
    yield "# Python API"
    yield "[Check data in your own Spark job](../spark-jobs.md) shows these in use. None of them needs Airflow."
    sections = {
        "airflow_dq": [*(thing for thing in _exported("airflow_dq") if not _is_gate(thing)), Stream],
        "airflow_dq.history": _exported("airflow_dq.history"),
        "airflow_dq.testing": _exported("airflow_dq.testing"),
        "airflow_dq.rules": [kind for kind in _exported("airflow_dq.rules") if kind not in KINDS.values()],
    }
    for module, things in sections.items():
        yield f"## {module}"
        for thing in things:
            yield from described(thing)


# Suites and rules


def _models_in(field: FieldInfo) -> list[type]:
    """Rules have a page of their own."""
    classes = (part for part in _parts_of(field.annotation) if inspect.isclass(part) and _is_ours(part))
    return [kind for kind in classes if issubclass(kind, BaseModel) and not issubclass(kind, Rule)]


def keys(model: type[BaseModel], without: Iterable[str] = ()) -> str:
    texts, left_out = inherited_parameters(model), set(without)
    fields = {field.alias or name: field for name, field in model.model_fields.items() if name not in left_out}
    return entries(((f"`{name}`", _key(field, texts.get(name))) for name, field in fields.items()))


def _key(field: FieldInfo, text: str | None) -> str:
    literals = (part for part in _parts_of(field.annotation) if typing.get_origin(part) is Literal)
    choices = [str(choice) for literal in literals for choice in typing.get_args(literal)]
    default = field.default
    has_default = isinstance(default, str | int) and default is not False
    return sentences(
        field.description or text or UNDESCRIBED,
        f"One of {listed(choices, 'or')}" if len(choices) > 1 else None,
        f"Default: `{default if isinstance(default, str) else json.dumps(default)}`" if has_default else None,
        "Required" if field.is_required() else None,
        _links(_models_in(field)),
    )


def suites() -> Paragraphs:
    yield "# Suite keys and locations"
    yield (
        "A suite is a YAML 1.2 or JSON file in UTF-8, or an `airflow_dq.Suite` with the same keys. "
        "[Write rules](../rules.md) explains it, and [Rule kinds](kinds.md) has the keys of its rules."
    )
    for model in _reachable(Suite, lambda kind: (m for field in kind.model_fields.values() for m in _models_in(field))):
        yield f"## {model.__name__}"
        yield prose(model.__doc__)
        yield keys(model)


def kinds() -> Paragraphs:
    yield "# Rule kinds"
    yield (
        "A row rule judges each row, and a whole-table rule passes or fails as a whole. Each kind is also a class "
        "in `airflow_dq.rules`, with the same keys. [Values and types](values.md) says how values are compared."
    )
    yield "## Keys of every rule"
    yield keys(Rule)
    yield "### Examples"
    yield prose(Examples.__doc__)
    yield keys(Examples)
    built_in = sorted((name, kind) for name, kind in KINDS.items() if _is_ours(kind))
    yield "## Row kinds"
    yield "These take the following keys too, except that an `expression` has no `columns` or `elements`."
    yield keys(ColumnRule, without=Rule.model_fields)
    for name, kind in built_in:
        if issubclass(kind, RowRule):
            nulls = "NULL fails" if kind._nulls_by_default == "fail" else "NULL passes"
            yield from _kind(name, kind, ColumnRule.model_fields, nulls)
    yield "## Whole-table kinds"
    for name, kind in built_in:
        if not issubclass(kind, RowRule):
            shared = [*Rule.model_fields, *(OnColumns.model_fields if issubclass(kind, OnColumns) else ())]
            yield from _kind(name, kind, shared, None)


def _kind(name: str, kind: type[Rule], shared: Iterable[str], nulls: str | None) -> Paragraphs:
    yield f"### {name}"
    yield prose(kind.__doc__)
    one_column = "Takes one `column`" if issubclass(kind, OnOneColumn) else None
    yield sentences(one_column, nulls, f"Dimension: `{kind._default_dimension}`", f"Class: `{kind.__name__}`")
    yield keys(kind, without=shared)


# The report


def _records_in(annotation: Any) -> list[type]:
    return [part for part in _parts_of(annotation) if inspect.isclass(part) and dataclasses.is_dataclass(part)]


def report() -> Paragraphs:
    yield "# The report"
    yield (
        "A check returns a `Report`, and `--json` prints it. Sample records, groups, segments and the values of "
        "changes come from rows, so logs, XCom and alerts leave them out."
    )
    for record in _reachable(
        Report, lambda kind: (held for hint in typing.get_type_hints(kind).values() for held in _records_in(hint))
    ):
        yield f"## {record.__name__}"
        if not record.__doc__.startswith(f"{record.__name__}("):  # what a dataclass without a docstring gets
            yield prose(record.__doc__)
        texts, hints = parameters(record.__doc__), typing.get_type_hints(record)
        meanings = {name: sentences(texts.get(name, UNDESCRIBED), _links(_records_in(hints[name]))) for name in hints}
        if texts:
            yield entries(((f"`{name}`", meaning) for name, meaning in meanings.items()))
        else:
            yield f"Fields: {listed(hints)}."
        yield from _methods(record)


def pages() -> dict[Path, str]:
    return {
        FOLDER / f"{page.__name__}.md": "\n\n".join([NOTICE, *filter(None, page())]) + "\n"
        for page in (suites, kinds, airflow, python, commands, report)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
        for line in text.splitlines():
            if UNDESCRIBED in line:
                print(f"{path.name}: {line.split()[1]} needs a description in the code", file=sys.stderr)
