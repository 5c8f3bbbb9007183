"""A table must have the same rows as a reference. Equal rows cancel out, in one shuffle of both."""

from __future__ import annotations

import json

from pyspark.sql import DataFrame

from airflow_dq._core import headings, messages, sql
from airflow_dq._core.errors import InvalidRule
from airflow_dq._core.report import Record
from airflow_dq._engine import backends
from airflow_dq._engine.bind import equality
from airflow_dq._engine.bind.columns import Value
from airflow_dq._engine.scan import sampling
from airflow_dq._engine.tables.base import GROUP, CheckContext, Figures, Finding, TableCheck


class SameRowsCheck(TableCheck, name="same_rows"):
    def __init__(
        self,
        context: CheckContext,
        key: list[str],
        columns: list[str],
        max_differences: int,
        reference: str,
        reference_filter: str | None,
        distinct: bool = False,
    ) -> None:
        """Without `columns`, all of the source's are compared."""
        self._rule, self._reference_name, self._max_differences = context.rule, reference, max_differences
        self._surplus = "(min(sign) + max(sign)) DIV 2" if distinct else "sum(sign)"
        data = context.data
        theirs = context.references[reference].frame.columns
        if not (columns or headings.are_confirmed(data.table.written_order, theirs)):
            raise InvalidRule(
                f"reference '{reference}' has none of the source's columns. See whether both files start with a header"
            )
        names = [*key, *(columns or [value.name for value in data.source])]
        self._ours = list({value.name: value for value in map(data.value, names)}.values())
        self._theirs = [context.references[reference].value(value.name) for value in self._ours]
        self._keys = len({data.value(name).name for name in key})
        self._parts = [equality.pair(ours, theirs) for ours, theirs in zip(self._ours, self._theirs)]
        self.group, self._reference = context.paired_with(reference, reference_filter)

    def _side(self, rows: DataFrame, values: list[Value], sign: int) -> DataFrame:
        """Our rows count 1 and theirs -1, so that equal rows add up to 0."""
        parts = [pair.ours if sign > 0 else pair.theirs for pair in self._parts]
        # A value that the shared type cannot hold equals nothing, and above all not NULL.
        unconvertible = sql.any_of(value.lost_in(part) for value, part in zip(values, parts))
        # Sail fails on a union in which only one side's column has metadata. A computed column has none.
        compared = [f"IF({part} IS NULL, NULL, {part}) AS p{n}" for n, part in enumerate(parts)]
        shown = f"to_json(array({', '.join(map(sampling.as_text, values))})) AS shown"
        return rows.selectExpr(
            GROUP, *compared, f"IF({unconvertible}, {sign}, 0) AS unconvertible", f"{sign} AS sign", shown
        )

    def _by_key(self, rows: DataFrame, with_values: bool) -> DataFrame:
        """For each key, or each row where there is none: how many rows are only here, and only there."""
        parts = [f"p{n}" for n in range(len(self._parts))]
        both = self._side(rows, self._ours, 1).union(self._side(self._reference, self._theirs, -1))
        totals = [f"{self._surplus} AS n", *["min(shown) AS shown"] * with_values]
        unequal = backends.aggregate(both, [GROUP, *parts, "unconvertible"], totals).where("n <> 0")
        totals = ["sum(greatest(n, 0)) AS here", "sum(greatest(-n, 0)) AS there"]
        if with_values:
            totals += ["min(IF(n > 0, shown, NULL)) AS ours", "min(IF(n < 0, shown, NULL)) AS theirs"]
            totals += [
                f"max(IF(n > 0, {part}, NULL)) <=> max(IF(n < 0, {part}, NULL)) AS same_{part}" for part in parts
            ]
        return backends.aggregate(unequal, [GROUP, *(parts[: self._keys] or [*parts, "unconvertible"])], totals)

    def queries(self, rows: DataFrame) -> list[DataFrame]:
        totals = ["sum(here) AS here", "sum(there) AS there", "sum(least(here, there)) AS changed"]
        return [backends.aggregate(self._by_key(rows, False), [GROUP], totals)]

    def finding(self, evaluated: int, figures: Figures) -> Finding:
        here, there, changed = (int(figures.get(name) or 0) for name in ("here", "there", "changed"))
        counts = {"extra row": here - changed, "missing row": there - changed, "changed row": changed}
        total = sum(counts.values())
        text = ", ".join(messages.amount(count, fault) for fault, count in counts.items() if count)
        return Finding(
            total > self._max_differences, total, text or f"the rows are those of {self._reference_name}", total
        )

    def records(self, rows: DataFrame, most: int) -> list[Record]:
        names, found = [value.name for value in self._ours], []
        private = [value.name for value in self._ours if value.is_private]
        shown = ["ours", "theirs", *(f"same_p{n}" for n in range(len(names)))]  # Python cannot hold every key
        for row in self._by_key(rows, True).select(*shown).orderBy("ours", "theirs").head(most):
            ours, theirs = (dict(zip(names, json.loads(row[side] or "[]"))) for side in ("ours", "theirs"))
            for side in (ours, theirs):
                side.update({name: messages.PRIVATE for name in private if side.get(name) is not None})
            values = ours or theirs
            key = {name: values[name] for name in names[: self._keys]}
            fault = f"it is only in {'the source' if ours else self._reference_name}"
            if ours and theirs:
                changed = [name for n, name in enumerate(names) if not row[f"same_p{n}"]] or names
                values = {name: ours[name] for name in changed}
                fault = f"{self._reference_name} has {messages.pairs({name: theirs[name] for name in changed})}"
            found.append(messages.for_record(self._rule, key, values, fault))
        return found
