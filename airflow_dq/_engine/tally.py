"""Counts any number of flags, and samples the rows that raise them, in one scan.

Rows are first grouped by their pattern, the list of flags that they raise. Nearly all rows share the
empty pattern, so the rest of the query works on a small table, and returns one row for each flag.
"""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._engine import connect, sail, shortcuts
from airflow_dq._engine.columns import Value

MAX_VALUE_LENGTH = 200
_SAMPLED_PER_TASK = 1000
_ALL = "all"
_DROP = "drop:"

Sample = list["str | None"]


@dataclass(frozen=True)
class Flag:
    sql: str
    shown: list[Value] = field(default_factory=list)  # what a sample of its rows holds
    drops: bool = False
    tracked: bool = False  # tell apart the rows that raise it, in `Tally.overlaps`


@dataclass(frozen=True)
class Measure:
    """An aggregate over all rows, and the function that merges it across groups."""

    sql: str
    merge: str = "sum"


@dataclass
class Tally:
    rows: int = 0
    counts: dict[int, int] = field(default_factory=dict)
    samples: dict[int, list[Sample]] = field(default_factory=dict)
    measures: dict[Measure, Any] = field(default_factory=dict)
    # Rows by (whether they raise a flag that drops, the tracked flags that they raise).
    overlaps: dict[tuple[bool, frozenset[int]], int] = field(default_factory=dict)


@dataclass(frozen=True)
class Scan:
    frame: DataFrame
    flags: list[Flag]
    guard: str  # TRUE at least wherever a flag is
    measures: list[Measure]
    max_samples: int
    prefilter: str | None = None  # the guard as a filter; all rows are then counted apart

    def run(self) -> Tally:
        if not self.prefilter:
            return self._run_query()
        suspects = replace(self, frame=self.frame.where(self.prefilter), guard="TRUE", measures=[])
        # Where statistics leave nothing to read, Apache Spark spends its time on the query's stages.
        is_clean = not self._on_sail and not suspects.frame.selectExpr("1").head()
        tally = Tally() if is_clean else suspects._run_query()
        totals = (f"{measure.sql} AS m{n}" for n, measure in enumerate(self.measures))
        rows, *measured = self.frame.selectExpr("count(*)", *totals).collect()[0]
        return replace(tally, rows=rows, measures=dict(zip(self.measures, measured)))

    def _run_query(self) -> Tally:
        tally = Tally(counts=dict.fromkeys(range(len(self.flags)), 0), measures=dict.fromkeys(self.measures))
        for tag, rows, samples, *measured in self.query().collect():
            if tag == _ALL:
                tally.rows, tally.measures = rows, dict(zip(self.measures, measured))
            elif tag.startswith(_DROP):
                drops, *tracked = tag[len(_DROP) :].split(",")
                tally.overlaps[drops == "true", frozenset(map(int, tracked))] = rows
            else:
                tally.counts[int(tag)] = rows
                tally.samples[int(tag)] = _decode(samples)
        self._complete_samples(tally)
        return tally

    def query(self) -> DataFrame:
        sample = f"IF({self._is_sampled()}, {self._sample()}, NULL)" if self._shown() else "NULL"
        # One key that is never NULL takes the fast path of Spark's hash aggregate.
        flagged = f"concat_ws('|', {_pattern(self.flags)}, {sample})"
        key = f"IF({self._compilable(self.guard, flagged)}, {flagged}, '') AS __dq_group"
        measures = [f"{measure.sql} AS m{n}" for n, measure in enumerate(self.measures)]
        rows = sail.pruned(self.frame, " ".join([key, *measures])) if self._on_sail else self.frame
        groups = connect.aggregate(rows.selectExpr("*", key), ["__dq_group"], ["count(*) AS n", *measures])
        halves = "split(__dq_group, '[|]', 2)"
        groups = groups.selectExpr("*", f"get({halves}, 0) AS __dq_pattern", f"get({halves}, 1) AS __dq_sample")
        raised = "split(__dq_pattern, ',')"
        dropping = _tags([n for n, flag in enumerate(self.flags) if flag.drops])
        overlap = [f"concat('{_DROP}', CAST(arrays_overlap({raised}, {dropping}) AS STRING))"]
        overlap += [f"IF(array_contains({raised}, '{n}'), '{n}', NULL)" for n, f in enumerate(self.flags) if f.tracked]
        tags = f"concat(array('{_ALL}', concat_ws(',', {', '.join(overlap)})), {raised})"
        tagged = groups.selectExpr("*", f"explode({tags}) AS tag").where("tag <> ''")
        merged = [f"{measure.merge}(m{n}) AS m{n}" for n, measure in enumerate(self.measures)]
        return self._by_tag(tagged, "sum(n) AS n", merged)

    def _is_sampled(self) -> str:
        number = f"(monotonically_increasing_id() & {2**33 - 1})"
        if self._on_sail and not self.prefilter:
            # Sail numbers all of a task's rows, flagged or not. Later ones are sampled ever more rarely.
            return f"rand(1) * {number} < {100 * _SAMPLED_PER_TASK}"
        # The id counts up only where it is evaluated, so each task samples its first flagged rows.
        return f"{number} < {min(max(_SAMPLED_PER_TASK, self.max_samples * len(self.flags)), 10 * _SAMPLED_PER_TASK)}"

    @property
    def _on_sail(self) -> bool:
        return sail.is_sail(self.frame.sparkSession)

    def _compilable(self, guard: str, beside: str) -> str:
        return guard if self._on_sail else shortcuts.compilable(guard, beside)

    def _shown(self) -> list[str]:
        """SQL for each column that some flag's samples show, as text."""
        values = (value for flag in self.flags for value in flag.shown if self.max_samples)
        return list(dict.fromkeys(map(_as_text, values)))

    def _sample(self) -> str:
        return f"to_json(array({', '.join(self._shown())}))"

    def _by_tag(self, tagged: DataFrame, count: str, merged: list[str]) -> DataFrame:
        """Keep a few samples for each tag, each cut down to the columns that its flag shows."""
        if not self._shown():
            return connect.aggregate(tagged, ["tag"], [count, "max('') AS samples", *merged])
        position = {text: n + 1 for n, text in enumerate(self._shown())}
        layouts = ";".join(",".join(str(position[_as_text(v)]) for v in flag.shown) or "1" for flag in self.flags)
        layout = f"split(element_at(split('{layouts}', ';'), CAST(tag AS INT) + 1), ',')"
        own = f"transform({layout}, i -> element_at(from_json(__dq_sample, 'array<string>'), CAST(i AS INT)))"
        rank = "row_number() OVER (PARTITION BY tag ORDER BY __dq_sample NULLS LAST)"
        is_flag = f"tag <> '{_ALL}' AND NOT startswith(tag, '{_DROP}')"
        wanted = f"{is_flag} AND __dq_sample IS NOT NULL AND rank <= {self.max_samples}"
        # A group of several identical rows stands for each of them.
        samples = f"collect_list(IF({wanted}, concat(n, ' ', to_json({own})), NULL)) AS samples"
        ranked = tagged.selectExpr("*", f"{rank} AS rank")
        return connect.aggregate(ranked, ["tag"], [count, samples, *merged])

    def _complete_samples(self, tally: Tally) -> None:
        """A rare flag can hide behind common ones. One more scan samples such flags at their own rates."""
        for number, flag in enumerate(self.flags):
            wanted = min(tally.counts[number], self.max_samples)
            tally.samples[number] = tally.samples.get(number, [])[:wanted] if flag.shown else [[]] * wanted
        short = [n for n, count in tally.counts.items() if len(tally.samples[n]) < min(count, self.max_samples)]
        if not short:
            return
        flags = [self.flags[number] for number in short]
        again = Scan(self.frame, flags, "", [], self.max_samples)
        rates = ", ".join(sql.literal((2 * self.max_samples + 50) / tally.counts[number]) for number in short)
        guard = self.guard if len(short) > 20 else sql.any_of(flag.sql for flag in flags)
        lucky = f"__dq_luck < element_at(array({rates}), try_cast(__dq_n AS INT) + 1)"
        tagged = (
            self.frame.where(self._compilable(sql.is_true(guard), ""))
            .selectExpr("*", "rand(1) AS __dq_luck", f"split({_pattern(flags)}, ',') AS __dq_tags")
            .selectExpr("*", f"filter(__dq_tags, __dq_n -> {lucky}) AS __dq_lucky")
            .where("size(__dq_lucky) > 0")
            .selectExpr("__dq_lucky", f"{again._sample()} AS __dq_sample")
            .selectExpr("explode(__dq_lucky) AS tag", "__dq_sample", "1 AS n")
        )
        for tag, _, samples in again._by_tag(tagged, "count(*) AS n", []).collect():
            tally.samples[short[int(tag)]] = _decode(samples)


def _pattern(flags: list[Flag]) -> str:
    raised = [f"IF({flag.sql}, '{number}', NULL)" for number, flag in enumerate(flags)]
    return f"concat_ws(',', {', '.join(raised)})" if raised else "''"


def _tags(numbers: list[int]) -> str:
    return f"split('{','.join(map(str, numbers)) or 'none'}', ',')"


def _as_text(value: Value) -> str:
    text = f"hex({value.sql})" if isinstance(value.type, types.BinaryType) else f"CAST({value.sql} AS STRING)"
    short = isinstance(value.type, (types.NumericType, types.DateType)) and not value.text
    return text if short else f"substring({value.text or text}, 1, {MAX_VALUE_LENGTH})"


def _decode(samples: list[str] | str | None) -> list[Sample]:
    pairs = sorted((sample.split(" ", 1) for sample in samples or []), key=lambda pair: (len(pair[1]), pair[1]))
    return [json.loads(values) for copies, values in pairs for _ in range(min(int(copies), _SAMPLED_PER_TASK))]
