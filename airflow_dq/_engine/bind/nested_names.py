"""Lets a quoted name in the user's SQL mean what it means as a rule's `column`."""

from __future__ import annotations

from contextlib import suppress

from pyspark.sql import types

from airflow_dq._core import tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._engine.bind.columns import Names, path_sql


def as_paths(text: str, names: Names) -> str:
    """`geo.lat` in backticks becomes the field lat of geo, unless a column has that whole name."""
    if not any(isinstance(field.dataType, (types.StructType, types.ArrayType)) for field in names.exact.values()):
        return text
    top = tokens.read(text)
    for siblings, position, _ in tokens.walk(top):
        token = siblings[position]
        if token.kind == "quoted" and "." in token.text and tokens.at(siblings, position - 1).key != "as":
            with suppress(InvalidRule):  # Spark says what is missing
                token.text = path_sql(names.resolve(token.identifier, "")[0])
    return tokens.write(top)
