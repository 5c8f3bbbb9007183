"""Keys whose value may be a variable, as in `min: "{{ floor }}"`. They are validated once it is filled in."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import core_schema

from airflow_dq._core import sql, variables
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import PLACEHOLDER
from airflow_dq._core.variable_values import members, typed

_Model = TypeVar("_Model", bound=BaseModel)
_FILLED = {"filled": True}


class Template(str):
    """Text with a variable in it."""

    __slots__ = ()


class TakesVariables:
    """Annotates a type, so that a `Template` may stand for its value."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        inner = handler(source)
        written = core_schema.wrap_serializer_function_ser_schema(_serialize, schema=inner)
        return core_schema.with_info_wrap_validator_function(_validate, inner, serialization=written)

    def __get_pydantic_json_schema__(self, schema: core_schema.CoreSchema, handler: Any) -> dict[str, Any]:
        return {"anyOf": [handler(schema), {"type": "string", "pattern": PLACEHOLDER.pattern}]}


def _validate(value: Any, handler: Any, info: Any) -> Any:
    if isinstance(value, str) and info.context != _FILLED:
        variables.refuse_jinja(value)
        if variables.is_template(value):
            return Template(value)
    return handler(value)


def _serialize(value: Any, handler: Any) -> Any:
    return str(value) if isinstance(value, Template) else handler(value)


def templates_of(model: BaseModel) -> list[Template]:
    values = (item for _, value in model for item in (value if isinstance(value, list) else [value]))
    return [value for value in values if isinstance(value, Template)]


def filled(model: _Model, given: Mapping[str, object]) -> _Model:
    """The model with its variables' values, validated anew."""
    if not templates_of(model):
        return model
    keys = {key: _filled(key, getattr(model, key), given) for key in model.model_fields_set}
    try:
        return type(model).model_validate(keys, context=_FILLED)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error") or first["msg"].lower()
        raise InvalidRule(
            ": ".join(["with its variables filled in", *map(str, first["loc"][:1]), str(cause)])
        ) from None


def _filled(key: str, value: Any, given: Mapping[str, object]) -> Any:
    if isinstance(value, list):
        return [member for item in value for member in _members(item, given, stands_alone=len(value) == 1)]
    if not isinstance(value, Template):
        return value
    if key == "pattern" and not PLACEHOLDER.fullmatch(value):  # in a part of a pattern, it is text to match
        return variables.in_text(value, given, sql.as_pattern)
    if key == "values":
        return _as_list(value, given)
    found = _value_of(value, given)
    # The command and Jinja give only text.
    is_count = key in ("min", "max", "max_violations") and isinstance(found, str) and re.fullmatch("[0-9]{1,18}", found)
    return int(found) if is_count else str(found) if isinstance(found, str) else found


def _value_of(value: Any, given: Mapping[str, object]) -> Any:
    """A variable that stands alone keeps its type."""
    if not isinstance(value, Template):
        return value
    alone = PLACEHOLDER.fullmatch(value)
    if not alone:
        return variables.in_text(value, given)
    found = variables.value_of(alone[1], given)
    if found is None:  # which would remove a bound
        raise InvalidRule(f"the variable '{alone[1]}' has no value")
    return found


def _as_list(template: Template, given: Mapping[str, object]) -> list[object]:
    found = members(_value_of(template, given), template.strip("{} "), stands_alone=True)
    if found is None:
        raise InvalidRule('values: its variable must be a list. As text, write one as ["a", "b"]')
    return found


def _members(item: Any, given: Mapping[str, object], stands_alone: bool) -> list[Any]:
    found = _value_of(item, given)
    alone = PLACEHOLDER.fullmatch(item) if isinstance(item, Template) else None
    several = members(found, alone[1], stands_alone) if alone else None
    return [typed(found)] if several is None else several
