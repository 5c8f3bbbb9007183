"""Finds a few of the rows that raise each flag. Until they are parsed, samples are JSON arrays of text."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import messages, sql
from airflow_dq._engine import backends
from airflow_dq._engine.bind.columns import FLOATS, Value
from airflow_dq._engine.bind.conversions import NUMBER
from airflow_dq._engine.scan.flags import Flag, pattern

MAX_VALUE_LENGTH = 200
_SAMPLED_PER_TASK = 1000

Sample = list["str | None"]
Found = dict[int, list[str]]


@dataclass(frozen=True)
class Sampler:
    frame: DataFrame
    flags: list[Flag]
    guard: str  # TRUE at least wherever a flag is
    most: int  # samples for each flag

    @property
    def shown(self) -> list[str]:
        """SQL for each column that some flag's samples show, as text."""
        values = (value for flag in self.flags for value in flag.shown if self.most)
        return list(dict.fromkeys(map(as_text, values)))

    @property
    def _backend(self) -> backends.Backend:
        return backends.backend_of(self.frame.sparkSession)

    @property
    def _sample(self) -> str:
        return f"to_json(array({', '.join(self.shown)}))"

    def while_counting(self, rows_are_suspects: bool) -> str:
        """SQL for "number|sample" in a task's first flagged rows, and NULL in the rest."""
        if not self.shown:
            return "NULL"
        number = self._backend.sample_rank(rows_are_suspects)
        rows = min(max(_SAMPLED_PER_TASK, self.most * len(self.flags)), 10 * _SAMPLED_PER_TASK)
        return f"IF({number} < {rows}, concat(CAST({number} AS STRING), '|', {self._sample}), NULL)"

    def some(self, sample: str) -> str:
        """An aggregate that keeps enough samples."""
        return f"slice(sort_array(collect_list({sample})), 1, {self.most}) AS samples"

    def complete(self, counts: list[int], found: Found) -> dict[int, list[Sample]]:
        """Return each flag's samples: those `found` while counting, or where they are too few, new ones."""
        samples = self._parsed(found)
        wanted = (min(count, self.most) for count in counts)
        short = [n for n, most in enumerate(wanted) if self.flags[n].shown and len(samples.get(n, [])) < most]
        if short:
            narrower = replace(self, flags=[self.flags[n] for n in short])
            more = narrower._parsed(narrower._at_own_rates([counts[n] for n in short]))
            samples.update({short[n]: rows for n, rows in more.items()})
        return samples | {n: [[]] * min(counts[n], self.most) for n, flag in enumerate(self.flags) if not flag.shown}

    def _parsed(self, found: Found) -> dict[int, list[Sample]]:
        position = {text: n for n, text in enumerate(self.shown)}
        parsed = {}
        for number, texts in found.items():
            own = [position[as_text(value)] for value in self.flags[number].shown]
            parsed[number] = [[values[n] for n in own] for values in map(json.loads, sorted(texts)[: self.most])]
        return parsed

    def _flagged_rows(self) -> DataFrame:
        guard = self.guard if len(self.flags) > 20 else sql.any_of(flag.sql for flag in self.flags)
        return self.frame.where(self._backend.compilable(sql.is_true(guard)))

    def _at_own_rates(self, counts: list[int]) -> Found:
        """A rare flag can hide behind common ones, so this scan takes a larger share of its rows."""
        rates = (sql.literal((2 * self.most + 50) / count) for count in counts)
        lucky = pattern([Flag(f"__dq_luck < {rate} AND {flag.sql}") for flag, rate in zip(self.flags, rates)])
        tagged = (
            self._flagged_rows()
            .selectExpr("*", "rand(1) AS __dq_luck")
            .where(self._backend.compilable(f"{lucky} <> ''", lucky))
            .selectExpr(f"{lucky} AS tags", f"{self._sample} AS sample")
            .selectExpr("explode(split(tags, ',')) AS tag", "sample")
        )
        return {int(tag): found for tag, found in backends.aggregate(tagged, ["tag"], [self.some("sample")]).collect()}


def as_text(value: Value) -> str:
    text = f"hex({value.sql})" if isinstance(value.type, types.BinaryType) else f"CAST({value.sql} AS STRING)"
    short = isinstance(value.type, (types.NumericType, types.DateType)) and not value.text
    return text if short else f"substring({value.text or text}, 1, {MAX_VALUE_LENGTH})"


def plain(value: Value, text: str | None) -> Any:
    """What `as_text` gave, as a JSON value: a number or boolean where that loses nothing, else the text."""
    if value.is_private and text is not None:
        return messages.PRIVATE
    if text is None or value.text:
        return text
    if isinstance(value.type, types.BooleanType):
        return {"true": True, "false": False}.get(text, text)
    # A group's text may be that of the reference's type.
    if not (isinstance(value.type, types.NumericType) and re.fullmatch(NUMBER, text) and math.isfinite(float(text))):
        return text
    exact, number = Decimal(text), float(text)
    if isinstance(value.type, types.IntegralType) and exact == int(exact):
        return int(exact)
    return number if isinstance(value.type, FLOATS) or Decimal(repr(number)) == exact else text
