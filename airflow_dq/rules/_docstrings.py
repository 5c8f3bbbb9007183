"""Reads the `:param name:` lines that describe a model's keys, for the JSON Schema and the manual's reference."""

import inspect
import re
from typing import Any

_PARAMETER = re.compile(r"^:param (\w+):(.*(?:\n +.*)*)\n?", re.MULTILINE)


def prose(docstring: str | None) -> str:
    """The docstring without its `:param` lines."""
    return re.sub(r"\n{3,}", "\n\n", _PARAMETER.sub("", inspect.cleandoc(docstring or ""))).strip()


def parameters(docstring: str | None) -> dict[str, str]:
    return {name: " ".join(text.split()) for name, text in _PARAMETER.findall(inspect.cleandoc(docstring or ""))}


def inherited_parameters(model: type) -> dict[str, str]:
    """Those of the class and of its bases. The nearest description wins."""
    return {name: text for base in reversed(model.__mro__) for name, text in parameters(base.__doc__).items()}


def describe_keys(schema: dict[str, Any], model: type) -> None:
    """Move each `:param` line from a model's description in the JSON Schema to its key, where editors show it."""
    if "description" in schema:
        schema["description"] = prose(schema["description"])
    for name, text in inherited_parameters(model).items():
        if name in schema.get("properties", {}):
            schema["properties"][name].setdefault("description", text)
