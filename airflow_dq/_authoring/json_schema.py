"""The JSON Schema of a suite file, for editors. It is generated from the models, so it has every installed kind."""

from typing import Any

from pydantic.json_schema import models_json_schema

from airflow_dq._suite.model import Suite
from airflow_dq.rules._base import KINDS, OnColumns, load_installed_kinds


def of_suites() -> dict[str, Any]:
    load_installed_kinds()
    models: list[Any] = [Suite, *KINDS.values()]
    pointers, schema = models_json_schema([(model, "validation") for model in models])
    definitions, by_kind = schema["$defs"], []
    for kind, model in sorted(KINDS.items()):
        pointer = pointers[model, "validation"]
        if issubclass(model, OnColumns):
            _allow_column_key(definitions[pointer["$ref"].rpartition("/")[2]])
        by_kind.append({"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": pointer})
    # With "if", an editor reports only the errors of the rule's own kind.
    kinds = {"kind": {"enum": sorted(KINDS)}}
    definitions["Rule"] = {"type": "object", "properties": kinds, "required": ["kind"], "allOf": by_kind}
    for name in ("Location", "Jdbc"):
        definitions[name]["type"] = ["object", "string"]
    location = definitions["Location"]["properties"]
    location["schema"] = {"type": ["string", "object"]}
    location["options"]["additionalProperties"] = {"type": ["string", "number", "boolean"]}
    watch = definitions["Watch"]
    watch["properties"]["columns"] = {"anyOf": [{"const": "all"}, watch["properties"]["columns"]]}
    definitions["Watch"] = {"anyOf": [{"const": "all"}, watch]}
    suite = definitions.pop("Suite")
    suite["anyOf"] = [{"required": ["rules"], "properties": {"rules": {"minItems": 1}}}, {"required": ["watch"]}]
    suite["anyOf"] += [{"required": ["include"]}, {"required": ["repairs"]}]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **suite, "$defs": definitions}


def _allow_column_key(rule: dict[str, Any]) -> None:
    """`column: x` is short for `columns: [x]`. A validator handles that, so pydantic's schema lacks it."""
    rule["properties"]["column"] = rule["properties"]["columns"] | {"title": "Column"}
    if "columns" in rule.get("required", []):
        rule["required"].remove("columns")
        rule["oneOf"] = [{"required": ["column"]}, {"required": ["columns"]}]
