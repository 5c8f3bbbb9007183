"""Says what is wrong with a suite: every problem at once, each with its rule and the likely fix."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from airflow_dq._core.errors import suggestion
from airflow_dq._suite.document import Address
from airflow_dq._suite.location import Jdbc, Location
from airflow_dq._suite.watch import Watch
from airflow_dq.rules._base import KINDS, OnColumns, RowRule, Rule
from airflow_dq.rules._examples import Examples

_ROW_KEYS = ("coverage", "max_violations", "halt_above", "nulls", "elements")
# Our words for pydantic's types of error.
_CAUSES = {
    "missing": "it is required. Add it",
    "string_type": "expected text. Put it in quotes",
    "string_too_short": "it is empty. Give it a value",
    "list_type": "expected a list, such as [a, b]",
    "model_type": "expected keys with values",
    "dict_type": "expected keys with values",
    "too_short": "it is empty. List at least one",
    "int_type": "expected a whole number, without quotes",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
}
_LIMIT_CAUSES = {
    "too_long": "it has more than {max_length:,} entries, which is the limit",
    "string_too_long": "it is longer than {max_length:,} characters, which is the limit",
    "greater_than_equal": "it must be at least {ge:,}",
    "less_than_equal": "it must be at most {le:,}",
}


class InvalidValue(NamedTuple):
    """What is wrong at one address of a suite, before it is given its rule's name, its file and its line."""

    address: Address
    cause: str

    @property
    def rule_position(self) -> int | None:
        match self.address:
            case ("rules", int(position), *_):
                return position
        return None


def keys_of(value: object) -> Mapping[str, Any]:
    """The keys of a rule or of another part of a suite, valid or not."""
    return dict(value) if isinstance(value, Mapping | BaseModel) else {}


def name_of(rule: object) -> str | None:
    """The rule's own name, or else its default one, such as not_null_id. Some kinds have no default."""
    keys = keys_of(rule)
    if keys.get("name") is not None:
        return str(keys["name"])
    kind = keys.get("kind")
    if not isinstance(kind, str):
        return None
    named_after = KINDS.get(kind, Rule)._named_after
    if named_after == "nothing":
        return None
    if named_after == "kind":
        return kind
    columns = keys.get("columns") or keys.get("column") or []
    if not isinstance(columns, list | tuple):
        columns = [columns]
    return "_".join([kind, *map(str, columns)])


def describe(invalid: InvalidValue, data: Mapping[str, Any]) -> str:
    """The message, such as `rule 'price': column: it is required. Add it.`"""
    parts, address, position = [], invalid.address, invalid.rule_position
    if position is not None:
        name = name_of(data["rules"][position])
        parts.append(f"rule '{name}'" if name else f"rule {position + 1}")
        address = address[2:]
    keys = ".".join(step for step in address if isinstance(step, str))
    if keys:
        parts.append(keys)
    message = ": ".join([*parts, invalid.cause])
    return message if message.endswith((".", "?")) else f"{message}."


def in_fields(error: ValidationError, data: Mapping[str, Any], root: type[BaseModel]) -> Iterator[InvalidValue]:
    """What pydantic found when it validated `data` as a `root`."""
    for detail in error.errors(include_url=False):
        address = detail["loc"]
        if detail["type"] == "extra_forbidden":
            yield InvalidValue(address, _unknown_key(str(address[-1]), _model_at(address, data, root)))
        else:
            yield InvalidValue(address, _cause(detail))


def _cause(detail: ErrorDetails) -> str:
    error_type = detail["type"]
    if error_type == "value_error":
        return str(detail["ctx"]["error"])
    if error_type == "literal_error":
        return f"{detail['input']!r} is not allowed here. Write {detail['ctx']['expected']}"
    if error_type in _LIMIT_CAUSES:
        return _LIMIT_CAUSES[error_type].format(**detail["ctx"])
    return _CAUSES.get(error_type) or detail["msg"][0].lower() + detail["msg"][1:]


def _model_at(address: Address, data: Mapping[str, Any], root: type[BaseModel]) -> Any:
    """The model whose key is at this address."""
    if len(address) == 1:
        return root
    if address[0] == "rules" and address[-2] == "examples":
        return Examples
    if address[0] == "rules":
        return KINDS[keys_of(data["rules"][address[1]])["kind"]]
    if address[0] == "defaults":
        return root.model_fields["defaults"].annotation
    if address[0] == "include":
        return get_args(root.model_fields["include"].annotation)[0]
    if address[0] == "watch":
        return Watch
    return Jdbc if address[-2] == "jdbc" else Location


def _unknown_key(key: str, model: type[BaseModel]) -> str:
    if key in _ROW_KEYS and model in KINDS.values() and not issubclass(model, RowRule):
        return f"only row rules take {key}, and this is a whole-table rule. Remove it"
    known = [field.alias or name for name, field in model.model_fields.items()]
    if issubclass(model, OnColumns):
        known.append("column")
    return "unknown key. " + suggestion(key, known, "keys")


def across_rules(data: Mapping[str, Any]) -> Iterator[InvalidValue]:
    """Problems that depend on the defaults or on other rules.

    It reads the raw keys, so that it works on a suite that has other problems too.
    """
    default_action = keys_of(data.get("defaults")).get("action")
    earlier_names: set[str | None] = set()
    for position, rule in enumerate(data["rules"]):
        keys, name, address = keys_of(rule), name_of(rule), ("rules", position)
        kind = KINDS.get(str(keys.get("kind")))
        if kind is None:
            continue
        action = keys.get("action") or default_action
        if action is None:
            yield InvalidValue(address, "it has no action. Add action: warn, drop or halt, here or in defaults")
        if action == "drop" and not issubclass(kind, RowRule):
            yield InvalidValue((*address, "action"), "a whole-table rule has no rows to drop. Use warn or halt")
        if name is None:
            yield InvalidValue(address, f"a rule of kind {keys['kind']} needs a name. Add one")
        elif name in earlier_names:
            yield InvalidValue(address, "an earlier rule has the same name. Give one of them a different name")
        earlier_names.add(name)
