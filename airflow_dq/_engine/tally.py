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
_SAMPLED_PER_TASK, _SAMPLED_BYTES_PER_TASK = 1000, 2**23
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
        samples = {}
        for tag, rows, sampled, *measured in self.query().collect():
            if tag == _ALL:
                tally.rows, tally.measures = rows, dict(zip(self.measures, measured))
            elif tag.startswith(_DROP):
                drops, *tracked = tag[len(_DROP) :].split(",")
                tally.overlaps[drops == "true", frozenset(map(int, tracked))] = rows
            else:
                tally.counts[int(tag)], samples[int(tag)] = rows, sampled or []
        wanted = {number: min(count, self.max_samples) for number, count in tally.counts.items() if count}
        short = [number for number in wanted if self.flags[number].shown and len(samples[number]) < wanted[number]]
        samples.update(self._sample_again({number: tally.counts[number] for number in short}) if short else {})
        position = {text: n for n, text in enumerate(self._shown())}
        for number, most in wanted.items():
            own = [position[_as_text(value)] for value in self.flags[number].shown if most]
            found = map(json.loads, sorted(samples[number])[:most]) if own else [[]] * most
            tally.samples[number] = [[values[n] for n in own] for values in found]
        return tally

    def query(self) -> DataFrame:
        most = min(max(_SAMPLED_PER_TASK, self.max_samples * len(self.flags)), 10 * _SAMPLED_PER_TASK)
        numbered = f"concat(CAST({self._number()} AS STRING), '|', {self._sample()})"
        sample = f"IF({self._number()} < {most}, {numbered}, NULL)" if self._shown() else "NULL"
        # One key that is never NULL takes the fast path of Spark's hash aggregate.
        flagged = f"concat_ws('|', {_pattern(self.flags)}, {sample})"
        key = f"IF({self._compilable(self.guard, flagged)}, {flagged}, '') AS __dq_group"
        measures = [f"{measure.sql} AS m{n}" for n, measure in enumerate(self.measures)]
        rows = sail.pruned(self.frame, " ".join([key, *measures])) if self._on_sail else self.frame
        groups = connect.aggregate(rows.selectExpr("*", key), ["__dq_group"], ["count(*) AS n", *measures])
        raised, number, values = (f"get(split(__dq_group, '[|]', 3), {n})" for n in range(3))
        groups = groups.coalesce(1).selectExpr(
            "*", f"split({raised}, ',') AS raised", f"CAST({number} AS DOUBLE) AS number", f"{values} AS sample"
        )
        dropping = _tags([n for n, flag in enumerate(self.flags) if flag.drops])
        overlap = [f"concat('{_DROP}', CAST(arrays_overlap(raised, {dropping}) AS STRING))"]
        overlap += [f"IF(array_contains(raised, '{n}'), '{n}', NULL)" for n, f in enumerate(self.flags) if f.tracked]
        tagged = groups.selectExpr(
            "n",
            *(f"m{n}" for n in range(len(measures))),
            # A sample is copied for each flag that its row raises.
            f"IF(number * size(raised) * length(sample) < {_SAMPLED_BYTES_PER_TASK}, sample, NULL) AS sample",
            f"explode(concat(array('{_ALL}', concat_ws(',', {', '.join(overlap)})), raised)) AS tag",
        )
        of_flag = f"IF(tag = '{_ALL}' OR startswith(tag, '{_DROP}'), NULL, sample)"
        merged = [f"{measure.merge}(m{n}) AS m{n}" for n, measure in enumerate(self.measures)]
        return connect.aggregate(tagged.where("tag <> ''"), ["tag"], ["sum(n) AS n", self._some(of_flag), *merged])

    @property
    def _on_sail(self) -> bool:
        return sail.is_sail(self.frame.sparkSession)

    def _compilable(self, guard: str, beside: str) -> str:
        return guard if self._on_sail else shortcuts.compilable(guard, beside)

    def _number(self) -> str:
        """Roughly a flagged row's place in its task. Rows with low numbers are sampled."""
        number = f"(monotonically_increasing_id() & {2**33 - 1})"  # counts up only where it is evaluated
        if self._on_sail:
            # Sail numbers every row, flagged or not, so later ones are sampled ever more rarely.
            return number if self.prefilter else f"(rand(1) * {number} / 100)"
        # Later tasks count faster, so that thousands of them add few samples.
        return f"({number} * (1 + spark_partition_id() DIV 8))"

    def _shown(self) -> list[str]:
        """SQL for each column that some flag's samples show, as text."""
        values = (value for flag in self.flags for value in flag.shown if self.max_samples)
        return list(dict.fromkeys(map(_as_text, values)))

    def _sample(self) -> str:
        return f"to_json(array({', '.join(self._shown())}))"

    def _some(self, sample: str) -> str:
        return f"slice(sort_array(collect_list({sample})), 1, {self.max_samples}) AS samples"

    def _sample_again(self, counts: dict[int, int]) -> dict[int, list[str]]:
        """A rare flag can hide behind common ones. One more scan samples such flags at their own rates."""
        flags = [self.flags[number] for number in counts]
        rates = ", ".join(sql.literal((2 * self.max_samples + 50) / count) for count in counts.values())
        guard = self.guard if len(flags) > 20 else sql.any_of(flag.sql for flag in flags)
        lucky = f"__dq_luck < element_at(array({rates}), try_cast(__dq_n AS INT) + 1)"
        tagged = (
            self.frame.where(self._compilable(sql.is_true(guard), ""))
            .selectExpr("*", "rand(1) AS __dq_luck", f"split({_pattern(flags)}, ',') AS __dq_tags")
            .selectExpr("*", f"filter(__dq_tags, __dq_n -> {lucky}) AS __dq_lucky")
            .where("size(__dq_lucky) > 0")
            .selectExpr("__dq_lucky", f"{self._sample()} AS sample")
            .selectExpr("explode(__dq_lucky) AS tag", "sample")
        )
        numbers = list(counts)
        return {
            numbers[int(tag)]: found
            for tag, found in connect.aggregate(tagged, ["tag"], [self._some("sample")]).collect()
        }


def _pattern(flags: list[Flag]) -> str:
    raised = [f"IF({flag.sql}, '{number}', NULL)" for number, flag in enumerate(flags)]
    return f"concat_ws(',', {', '.join(raised)})" if raised else "''"


def _tags(numbers: list[int]) -> str:
    return f"split('{','.join(map(str, numbers)) or 'none'}', ',')"


def _as_text(value: Value) -> str:
    text = f"hex({value.sql})" if isinstance(value.type, types.BinaryType) else f"CAST({value.sql} AS STRING)"
    short = isinstance(value.type, (types.NumericType, types.DateType)) and not value.text
    return text if short else f"substring({value.text or text}, 1, {MAX_VALUE_LENGTH})"
