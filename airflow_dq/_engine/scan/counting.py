"""Counts any number of flags in one scan.

The query has two steps. First it groups the rows by their pattern, the list of flags that they raise:

    pattern   n     sample
    ""        997   NULL           nearly all rows raise none
    "0"       2     NULL
    "0,2"     1     ["17", "-5"]   a sampled row is a group by itself

Then it turns that small table into one row for each total that is wanted:

    total     which      n
    all       ""         1000      with the measures
    flag      "0"        3         with its samples
    flag      "2"        1
    overlap   "true,2"   1         raises a flag that drops, and the tracked flag 2
    overlap   "true"     2
    overlap   "false"    997
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pyspark.sql import DataFrame

from airflow_dq._engine import backends
from airflow_dq._engine.scan.flags import Flag, pattern
from airflow_dq._engine.scan.sampling import Sample, Sampler

_SAMPLED_BYTES_PER_TASK = 2**23


@dataclass(frozen=True)
class Measure:
    """An aggregate over all rows, and the function that merges it across groups."""

    sql: str
    merge: str = "sum"


class Overlap(NamedTuple):
    drops: bool  # whether the rows raise a flag that drops
    tracked: frozenset[int]  # the tracked flags that they raise


@dataclass
class Tally:
    """A scan's result. Flags are known by their position."""

    rows: int = 0
    counts: dict[int, int] = field(default_factory=dict)
    samples: dict[int, list[Sample]] = field(default_factory=dict)
    measures: dict[Measure, Any] = field(default_factory=dict)
    overlaps: dict[Overlap, int] = field(default_factory=dict)  # numbers of rows


@dataclass(frozen=True)
class Scan:
    frame: DataFrame
    flags: list[Flag]
    guard: str  # TRUE at least wherever a flag is
    measures: list[Measure]
    max_samples: int
    prefilter: str | None = None  # the guard as a filter; all rows are then counted apart

    @property
    def _backend(self) -> backends.Backend:
        return backends.backend_of(self.frame.sparkSession)

    def run(self) -> Tally:
        if not self.prefilter:
            return self._count()
        suspects = replace(self, frame=self.frame.where(self.prefilter), guard="TRUE", measures=[])
        # Where statistics leave nothing to read, Apache Spark spends its time on the query's stages.
        is_clean = not self._backend.is_vectorized and not suspects.frame.selectExpr("1").head()
        tally = Tally() if is_clean else suspects._count()
        totals = (f"{measure.sql} AS m{n}" for n, measure in enumerate(self.measures))
        rows, *measured = self.frame.selectExpr("count(*)", *totals).collect()[0]
        return replace(tally, rows=rows, measures=dict(zip(self.measures, measured)))

    def _count(self) -> Tally:
        sampler = Sampler(self.frame, self.flags, self.guard, self.max_samples)
        groups = self._by_pattern(sampler.while_counting(bool(self.prefilter)))
        tally = Tally(counts=dict.fromkeys(range(len(self.flags)), 0), measures=dict.fromkeys(self.measures))
        found = {}
        for total, which, rows, samples, *measured in self._totals(groups, sampler).collect():
            if total == "all":
                tally.rows, tally.measures = rows, dict(zip(self.measures, measured))
            elif total == "overlap":
                drops, *tracked = which.split(",")
                tally.overlaps[Overlap(drops == "true", frozenset(map(int, tracked)))] = rows
            else:
                tally.counts[int(which)] = rows
                if samples:
                    found[int(which)] = samples
        tally.samples = sampler.complete(list(tally.counts.values()), found)
        return tally

    def _by_pattern(self, numbered_sample: str) -> DataFrame:
        """The first step: the number of rows and the measures, for each pattern."""
        # The key is one text, "pattern|number|sample", and never NULL: that takes the fast path of Spark's aggregate.
        flagged = f"concat_ws('|', {pattern(self.flags)}, {numbered_sample})"
        key = f"IF({self._backend.compilable(self.guard, flagged)}, {flagged}, '') AS __dq_group"
        measures = [f"{measure.sql} AS m{n}" for n, measure in enumerate(self.measures)]
        rows = self._backend.pruned(self.frame, " ".join([key, *measures]))
        groups = backends.aggregate(rows.selectExpr("*", key), ["__dq_group"], ["count(*) AS n", *measures])
        raised, number, sample = (f"get(split(__dq_group, '[|]', 3), {n})" for n in range(3))
        return groups.coalesce(1).selectExpr(
            "*", f"split({raised}, ',') AS raised", f"CAST({number} AS DOUBLE) AS number", f"{sample} AS sample"
        )

    def _totals(self, groups: DataFrame, sampler: Sampler) -> DataFrame:
        """The second step: each pattern counts towards all rows, its overlap, and each flag that it raises."""
        dropping = ",".join(str(n) for n, flag in enumerate(self.flags) if flag.drops) or "none"
        overlap = [f"CAST(arrays_overlap(raised, split('{dropping}', ',')) AS STRING)"]
        overlap += [f"IF(array_contains(raised, '{n}'), '{n}', NULL)" for n, f in enumerate(self.flags) if f.tracked]
        measures = [f"m{n}" for n in range(len(self.measures))]
        exploded = groups.selectExpr(
            "n",
            *measures,
            # A sample is copied for each flag that its row raises.
            f"IF(number * size(raised) * length(sample) < {_SAMPLED_BYTES_PER_TASK}, sample, NULL) AS sample",
            f"posexplode(concat(array('', concat_ws(',', {', '.join(overlap)})), raised)) AS (position, which)",
        )
        total = "CASE position WHEN 0 THEN 'all' WHEN 1 THEN 'overlap' ELSE 'flag' END AS total"
        wanted = exploded.selectExpr("*", total).where("total = 'all' OR which <> ''")
        samples = sampler.some("IF(total = 'flag', sample, NULL)")
        merged = [f"{measure.merge}({name}) AS {name}" for name, measure in zip(measures, self.measures)]
        return backends.aggregate(wanted, ["total", "which"], ["sum(n) AS n", samples, *merged])
