"""Lets the executors confirm that large CSV files hold one well-formed record on each line.

They only ever confirm. A file with any other line goes to the strict parser, which decides, and names the line.
The same pattern confirms that columns keep the plain spellings of the first records, which saves profiling them.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from airflow_dq._core import sql
from airflow_dq._engine.backends import failures
from airflow_dq._engine.backends.file_io import is_utf8
from airflow_dq._engine.bind import spellings
from airflow_dq._engine.bind.spellings import Spelling
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.read import screening
from airflow_dq._storage.read.csv_dialect import MAX_FIELD_LENGTH, CsvDialect
from airflow_dq._storage.read.screening import NOT_UTF8

_SOUND = ("plain", "record", "empty", "blank")
_MAX_SPELLED_WIDTH = 250  # Java's stack grows with each field that a pattern spells out


@dataclass(frozen=True)
class Screened:
    records: int = 0  # with the headers
    has_blank_rows: bool = False
    misspelt: dict[int, int] = field(default_factory=dict)  # by column, the lines that may depart from its spelling
    doubtful: list[str] | None = None  # the files again, the likeliest first, unless every line is confirmed


def is_possible(env: SparkEnvironment, dialect: CsvDialect) -> bool:
    is_plain = len(dialect.separator) == 1 and not (dialect.comment or dialect.skips_leading_spaces)
    return env.backend.file_io.screens_lines and is_plain and is_utf8(dialect.encoding)


def screen(
    env: SparkEnvironment, paths: list[str], dialect: CsvDialect, width: int, expected: dict[int, Spelling]
) -> Screened:
    is_apart = not {dialect.separator, dialect.quote} & set(spellings.CHARACTERS)
    tested = expected if is_apart and width <= _MAX_SPELLED_WIDTH else {}
    patterns = _Patterns(dialect, width, tested)
    try:
        lines = screening.lines(env, paths).selectExpr("value", f"{patterns.kind(env.backend.file_name)} AS kind")
        counted = lines.selectExpr("kind", f"{patterns.misspelt()} AS columns").groupBy("kind", "columns").count()
        # Column -1 stands for the line itself.
        by_column = counted.selectExpr("kind", "explode(split(concat('-1', columns), ',')) AS column", "count")
        totals = by_column.groupBy("kind", "column").sum("count").collect()
    except failures.SPARK_ERRORS:  # such as a damaged archive, which the parser explains
        return Screened(doubtful=paths)
    counts = Counter({kind: lines for kind, column, lines in totals if column == "-1"})
    if doubted := counts.keys() - set(_SOUND):
        return Screened(doubtful=screening.likeliest_first(paths, doubted))
    records = counts["plain"] + counts["record"]
    misspelt = {int(column): lines for _, column, lines in totals if column != "-1"}
    return Screened(records, "blank" in counts, misspelt if tested else dict.fromkeys(expected, records))


class _Patterns:
    """SQL on a line in `value`. Its Java patterns never go back to an earlier field."""

    def __init__(self, dialect: CsvDialect, width: int, expected: dict[int, Spelling]) -> None:
        self._dialect, self._width, self._expected = dialect, width, expected
        self._comma, self._quote = sql.as_pattern(dialect.separator), sql.as_pattern(dialect.quote)

    def kind(self, file_name: str) -> str:
        """One of `_SOUND`, or else the name of the line's file."""
        any_fields = f"(?:{self._field()}{self._comma}){{{self._width - 1}}}+{self._field()}"
        kinds = {self._is_record(any_fields): "'record'"}
        if self._expected:
            fields = (self._field(self._expected.get(position)) for position in range(self._width))
            kinds = {self._is_record(self._comma.join(fields)): "'plain'", **kinds}
        kinds["value = ''"] = "'empty'"
        kinds[f"btrim(value, {sql.text(self._dialect.separator + ' ')}) = ''"] = "'blank'"
        return f"CASE {' '.join(f'WHEN {test} THEN {kind}' for test, kind in kinds.items())} ELSE {file_name} END"

    def misspelt(self) -> str:
        """Such as ",3,7", for a record in which those columns depart from their spellings."""
        if not self._expected:
            return "''"
        ended = f"concat(value, {sql.text(self._dialect.separator)})"
        fields = f"regexp_extract_all({ended}, {sql.text(f'({self._field()}){self._comma}')}, 1)"
        tests = []
        for spelling in dict.fromkeys(self._expected.values()):
            positions = ", ".join(str(at) for at, own in self._expected.items() if own == spelling)
            pattern = sql.text(rf"\A{self._field(spelling)}\z")
            tests.append(f"(position IN ({positions}) AND NOT text RLIKE {pattern})")
        each = f"transform({fields}, (text, position) -> IF({' OR '.join(tests)}, concat(',', position), ''))"
        return f"IF(kind = 'record', array_join({each}, ''), '')"

    def _is_record(self, fields: str) -> str:
        not_blank = rf"\A(?![ {self._comma}{self._quote}]*+\z){fields}\z"
        return f"octet_length(value) < {MAX_FIELD_LENGTH} AND value RLIKE {sql.text(not_blank)}"

    def _field(self, spelling: Spelling | None = None) -> str:
        dialect, comma, quote = self._dialect, self._comma, self._quote
        if spelling:
            quoted = f"{quote}(?:{spelling.pattern})?{quote}|" if quote else ""
            return f"(?>{spelling.pattern}|{quoted})"
        # Escapes other than a doubled quote are left to the parser.
        never = sql.as_pattern(NOT_UTF8, "" if dialect.escape in (dialect.quote, '"') else dialect.escape)
        bare, inside = f"[^{comma}{never}]*", f"[^{quote}{never}]*"  # in Java, a greedy run is the fastest
        quoted = f"{quote}{inside}(?:{quote}{quote}{inside})*+{quote}|(?!{quote})" if quote else ""
        return f"(?>{quoted}{bare})"
