"""Writes the variables that an `include` passes into the included file's keys, as if they had been typed there."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from airflow_dq._core import sql, tokens
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.tokens import PLACEHOLDER
from airflow_dq._core.variables import as_text

_SQL_KEYS = ("sql", "filter", "reference_filter", "order_by", "computed", "query", "where")
_LEFT_TO_THE_RUN = ("examples", "jdbc", "options")  # a database has its own way to quote a value
# A run cannot change these, so they take the variables' defaults too.
_NAME_KEYS = ("name", "column", "columns", "per", "key", "reference", "reference_column", "reference_columns")
_TEXT_KEYS = ("owner", "description", "action")


class Arguments:
    """`passed` are written in everywhere, and `defaults` only into names. `spend` hears of each value written."""

    def __init__(self, passed: Mapping[str, Any], defaults: Mapping[str, Any], spend: Callable[[Any], None]) -> None:
        self._passed, self._for_names, self._spend = passed, {**defaults, **passed}, spend

    def filled(self, key: str, value: Any) -> Any:
        if key in _LEFT_TO_THE_RUN:
            return value
        if isinstance(value, dict):
            if key == "references":  # the keys of a location
                return {name: self.filled(name, inner) for name, inner in value.items()}
            return {self.filled(key, name): self.filled(key, inner) for name, inner in value.items()}
        if isinstance(value, list):
            items = [(item, self.filled(key, item)) for item in value]
            return [one for old, new in items for one in (new if isinstance(new, list) and old != new else [new])]
        if not (isinstance(value, str) and PLACEHOLDER.search(value)):
            return value
        return self._in_sql(value) if key in _SQL_KEYS else self._in_value(key, value)

    def _in_value(self, key: str, text: str) -> Any:
        known = self._for_names if key in (*_NAME_KEYS, *_TEXT_KEYS) else self._passed
        if key in _NAME_KEYS:
            self._require_names(text)
        if (alone := PLACEHOLDER.fullmatch(text)) and alone[1] in known:
            self._spend(known[alone[1]])
            return known[alone[1]]
        return self._replaced(text, known, lambda value: (sql.as_pattern if key == "pattern" else str)(as_text(value)))

    def _in_sql(self, text: str) -> str:
        pieces = []
        for kind, start, end in tokens.spans(text):
            piece = text[start:end]
            if kind == "variable":
                piece = self._replaced(piece, self._passed, _literal)
            elif kind == "string" and self._passed.keys() & PLACEHOLDER.findall(piece):
                piece = sql.text(self._replaced(tokens.Token(kind, piece).string_value, self._passed, as_text))
            elif kind == "quoted":
                self._require_names(piece)
                piece = self._replaced(piece, self._for_names, lambda value: sql.name(as_text(value))[1:-1])
            pieces.append(piece)
        return "".join(pieces)

    def _replaced(self, text: str, known: Mapping[str, Any], write: Callable[[Any], str]) -> str:
        def written(found: Any) -> str:
            if found[1] not in known:
                return str(found[0])
            value = known[found[1]]
            self._spend(value)
            # Such a value hands on a variable of the run.
            return value if isinstance(value, str) and PLACEHOLDER.fullmatch(value) else write(value)

        return PLACEHOLDER.sub(written, text)

    def _require_names(self, text: str) -> None:
        for name in PLACEHOLDER.findall(text):
            if name not in self._for_names:
                raise InvalidRule(
                    f"the variable '{name}' stands for a name, so it needs a value when the suite is loaded. "
                    "Pass it in the variables of the include"
                )


def _literal(value: Any) -> str:
    """A decimal as people type it, so that the rule keeps the digest that it had before it was shared."""
    return sql.literal(value).replace("BD", "") if isinstance(value, Decimal) else sql.literal(value)
