"""Says what is wrong with a suite: every problem at once, each with its rule and the likely fix."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from airflow_dq._core.errors import suggestion
from airflow_dq._suite.document import Address
from airflow_dq._suite.location import Jdbc, Location
from airflow_dq.rules._base import KINDS, OnColumns, RowRule, Rule
from airflow_dq.rules._examples import Examples

Problem = tuple[Address, str]
_ROW_KEYS = ("coverage", "halt_above", "on_incident", "nulls", "elements")
_EXPECTED = {
    "string_type": "expected text. Put it in quotes",
    "list_type": "expected a list, such as [a, b]",
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values",
    "too_short": "it is empty. List at least one",
}


def stated(rule: object) -> Mapping[str, Any]:
    """The keys of a rule or of defaults, valid or not."""
    return dict(rule) if isinstance(rule, Mapping | BaseModel) else {}


def name_of(rule: object) -> str | None:
    keys = stated(rule)
    if keys.get("name") is not None:
        return str(keys["name"])
    kind = KINDS.get(str(keys.get("kind")), Rule)
    if not isinstance(keys.get("kind"), str) or kind._named_after == "nothing":
        return None
    columns = (kind._named_after == "columns" and (keys.get("columns") or keys.get("column"))) or []
    return "_".join(map(str, [keys["kind"], *(columns if isinstance(columns, list | tuple) else [columns])]))


def describe(problem: Problem, data: Mapping[str, Any]) -> str:
    address, cause = problem
    subject = []
    if address[:1] == ("rules",) and len(address) > 1 and isinstance(address[1], int):
        name = name_of(data["rules"][address[1]])
        subject, address = [f"rule '{name}'" if name else f"rule {address[1] + 1}"], address[2:]
    keys = ".".join(step for step in address if isinstance(step, str))
    return ": ".join(filter(None, [*subject, keys, cause])) + ("" if cause.endswith((".", "?")) else ".")


def in_fields(error: ValidationError, data: Mapping[str, Any], suite: type[BaseModel]) -> Iterator[Problem]:
    for detail in error.errors(include_url=False):
        address = detail["loc"]
        if detail["type"] == "extra_forbidden":
            yield address, _unknown_key(str(address[-1]), _model_at(address, data, suite))
        else:
            yield address, _cause(detail)


def _cause(detail: ErrorDetails) -> str:
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    if detail["type"] == "missing":
        return "it is required. Add it"
    if detail["type"] == "literal_error":
        return f"{detail['input']!r} is not allowed here. Write {detail['ctx']['expected']}"
    if detail["type"] == "too_long":
        return f"it has more than {detail['ctx']['max_length']:,} entries, which is the limit"
    return _EXPECTED.get(detail["type"], detail["msg"][0].lower() + detail["msg"][1:])


def _model_at(address: Address, data: Mapping[str, Any], suite: type[BaseModel]) -> Any:
    if len(address) == 1:
        return suite
    if address[0] == "rules" and address[-2] == "examples":
        return Examples
    if address[0] == "rules":
        return KINDS[stated(data["rules"][address[1]])["kind"]]
    if address[0] == "defaults":
        return suite.model_fields["defaults"].annotation
    return Jdbc if address[-2] == "jdbc" else Location


def _unknown_key(key: str, model: type[BaseModel]) -> str:
    if key in _ROW_KEYS and model in KINDS.values() and not issubclass(model, RowRule):
        return f"a whole-table rule judges no single rows, so it takes no {key}. Remove it"
    known = [field.alias or name for name, field in model.model_fields.items()]
    return "unknown key. " + suggestion(key, [*known, *["column"] * issubclass(model, OnColumns)], "keys")


def across_rules(data: Mapping[str, Any]) -> Iterator[Problem]:
    """What no rule can see by itself. It reads the raw keys, so it is found beside any other problem."""
    default_action = stated(data.get("defaults")).get("action")
    names: set[str | None] = set()
    for position, rule in enumerate(data["rules"]):
        keys, name, address = stated(rule), name_of(rule), ("rules", position)
        kind = KINDS.get(str(keys.get("kind")))
        if kind is None:
            continue
        action = keys.get("action") or default_action
        if action is None:
            yield address, "it has no action. Add action: warn, drop or halt, here or in defaults"
        if action == "drop" and not issubclass(kind, RowRule):
            yield (*address, "action"), "a whole-table rule has no rows to drop. Use warn or halt"
        if name is None:
            yield address, f"a rule of kind {keys['kind']} needs a name. Add one"
        elif name in names:
            yield address, "an earlier rule has the same name. Give one of them its own name"
        names.add(name)
