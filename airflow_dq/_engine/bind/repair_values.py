"""The SQL for what a repair, or a part of one, gives.

In a text file, a rule reads a column as whatever type fits the values of the batch. What is published must not depend
on those, and `007` must not become `7` on the way. So each branch of a CASE is read by itself, a column that a branch
only hands on stays as it is written, and a number that is calculated from text is text again, unless it is cast.
"""

from __future__ import annotations

from pyspark.sql import types

from airflow_dq._core import sql, tokens
from airflow_dq._engine.bind import sql_parts
from airflow_dq._engine.bind.columns import TEXT
from airflow_dq._engine.bind.dataset import Dataset, Fragment
from airflow_dq._engine.bind.sql_parts import Part

_NEEDLESS_ZEROS = sql.text(r"^(-?[0-9]+)(?:[.]0+|([.][0-9]*[1-9])0*)$")


class RepairValues:
    def __init__(self, data: Dataset, column_type: types.DataType) -> None:
        self.data = data
        self.writes_numbers = False  # whether some text that it gives was a number
        self._is_for_text = isinstance(column_type, TEXT)
        self._fragments: dict[str, Fragment] = {}

    def fragment(self, text: str) -> Fragment:
        if text not in self._fragments:
            self._fragments[text] = self.data.fragment(text, "repair")
        return self._fragments[text]

    def holds(self, condition: Part) -> str:
        """Never NULL."""
        return self.fragment(f"IF({tokens.write(condition)}, TRUE, FALSE)").sql

    def of(self, part: Part) -> str:
        part = sql_parts.bare(part)
        text = tokens.write(part)
        if len(part) == 1:
            return text
        if not self.data.table.from_text:
            return self.fragment(text).sql
        if branches := sql_parts.branches(part):
            cases = [
                f"WHEN {self.holds(condition)} THEN {result}" if condition else f"ELSE {result}"
                for (condition, _), result in zip(branches, self._alike([branch.result for branch in branches]))
            ]
            return f"(CASE {' '.join(cases)} END)"
        if sql_parts.called(part) in sql_parts.COALESCING:
            return f"coalesce({', '.join(self._alike(sql_parts.arguments(part)))})"
        found = self.fragment(text)
        may_vary = found.has_text_numbers and self._is_for_text and not sql_parts.is_cast(part)
        if may_vary and isinstance(self.data.type_of(found.sql), types.NumericType):
            return self._written(self.fragment(f"CAST({text} AS STRING)").sql)
        return found.sql

    def _alike(self, results: list[Part]) -> list[str]:
        """Beside text, the others become text. An engine might turn the text into numbers instead."""
        values = list(map(self.of, results))
        kinds = [
            types.StringType() if [token.kind for token in result] == ["string"] else self.data.type_of(value)
            for result, value in zip(results, values)
        ]
        if not any(isinstance(kind, TEXT) for kind in kinds):
            return values
        texts = [value if isinstance(kind, TEXT) else f"CAST({value} AS STRING)" for value, kind in zip(values, kinds)]
        return [
            self._written(text) if isinstance(kind, types.NumericType) else text for text, kind in zip(texts, kinds)
        ]

    def _written(self, number: str) -> str:
        """The text of a number, whatever its type was, as the file would have it."""
        self.writes_numbers = True
        plain = f"regexp_replace(regexp_replace({number}, '^0E-[0-9]+$', '0'), {_NEEDLESS_ZEROS}, '$1$2')"
        return f"replace({plain}, '.', ',')" if self.data.table.text_format.decimal == "," else plain
