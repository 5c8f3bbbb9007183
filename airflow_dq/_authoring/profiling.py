"""Profiles a table: a look at its first rows, one scan for statistics, and one that counts common values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pyspark.sql import DataFrame, types

from airflow_dq._core import sql
from airflow_dq._core.errors import SuiteError
from airflow_dq._engine import backends
from airflow_dq._engine.bind import conversions
from airflow_dq._engine.bind.columns import PLAIN, TEXT, TIMES, Value, path_sql
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import sampling

MAX_COLUMNS = 1_000
MAX_LISTED_VALUES = 25
_FIRST_ROWS = 2_000
_MAX_TIMELINES = 4
_STATISTICS = ("min", "max", "avg", "stddev_pop")
_KEY_WORDS = {"id", "key", "uuid", "guid", "code", "number", "no", "num", "nr", "sku", "line", "seq"}
_NULL_WORDS = ("NA", "N/A", "n/a", "NULL", "null", "None", "\\N", "#N/A")


@dataclass(frozen=True)
class NumberStatistics:
    minimum: float
    maximum: float
    mean: float
    deviation: float
    negatives: int


@dataclass(eq=False)
class Column:
    value: Value
    holds: str  # integer, number, time, text or other; in a text file, whatever most values are
    sample: list[str]  # its values in the first rows, without NULL
    null_words: list[str] = field(default_factory=list)  # such as NA, which the profile takes for NULL
    timelines: list[list[str]] = field(default_factory=list)  # the sample as stored, and ordered by each time column
    count: int = 0
    distinct: int = 0  # roughly
    numbers: NumberStatistics | None = None
    value_counts: dict[str, int] = field(default_factory=dict)  # only of text with few distinct values

    @property
    def words(self) -> list[str]:
        """Those of its name: orderId and order_id both give ["order", "id"]."""
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.value.name).lower()
        return re.findall(r"[a-z0-9]+", snake_case) or [""]

    @property
    def filter(self) -> str | None:
        """For a rule on its values."""
        words = ", ".join(map(sql.text, self.null_words))
        return f"{sql.name(self.value.name)} NOT IN ({words})" if words else None

    @property
    def is_named_as_key(self) -> bool:
        last_word = self.words[-1]
        return self.holds in ("integer", "text") and (last_word in _KEY_WORDS or last_word.endswith(("key", "number")))


@dataclass(frozen=True)
class Profile:
    rows: int
    columns: list[Column]


def sample_columns(table: Table) -> list[Column]:
    """Each column and nested field, with what the first rows show of it."""
    values = [replace(value, from_text=table.from_text) for value in _leaves(table.frame.schema, [], table)]
    if len(values) > MAX_COLUMNS:
        raise SuiteError(f"The source has over {MAX_COLUMNS:,} columns, which is the limit. Choose some with a query.")
    texts = [sampling.as_text(value) if isinstance(value.type, PLAIN) else "NULL" for value in values]
    rows = table.frame.limit(_FIRST_ROWS).selectExpr(*(f"{text} AS c{n}" for n, text in enumerate(texts))).collect()
    columns = []
    for position, value in enumerate(values):
        sample = [row[position] for row in rows if row[position] is not None]
        columns.append(Column(value, _what_it_holds(value, sample), sample))
    _set_null_words_aside(columns)
    times = [n for n, column in enumerate(columns) if column.holds == "time" and len(set(column.sample)) > 1]
    orders = [rows, *(sorted(rows, key=lambda row: row[n] or "") for n in times[:_MAX_TIMELINES])]
    for position, column in enumerate(columns):
        no_value = (None, *column.null_words)
        column.timelines = [[row[position] for row in order if row[position] not in no_value] for order in orders]
    return columns


def _set_null_words_aside(columns: list[Column]) -> None:
    """NA among numbers or times is a missing one. Among texts it may be North America."""
    typed = [column for column in columns if column.holds != "text" and isinstance(column.value.type, TEXT)]
    words = sorted({text for column in typed for text in column.sample if text in _NULL_WORDS})
    for column in typed if words else []:
        column.null_words, column.sample = words, [text for text in column.sample if text not in words]
        is_missing = f"{column.value.sql} IN ({', '.join(map(sql.text, words))})"
        column.value = replace(column.value, sql=f"IF({is_missing}, NULL, {column.value.sql})")


def _leaves(struct: types.StructType, path: list[str], table: Table) -> Iterator[Value]:
    for column in struct.fields:
        own = [*path, column.name]
        if isinstance(column.dataType, types.StructType):
            yield from _leaves(column.dataType, own, table)
        else:
            yield Value(".".join(own), path_sql(own), column.dataType, table.text_format)


def _what_it_holds(value: Value, sample: list[str]) -> str:
    if isinstance(value.type, types.NumericType):
        return "integer" if isinstance(value.type, types.IntegralType) else "number"
    if not isinstance(value.type, TEXT):
        return "time" if isinstance(value.type, TIMES) else "other"
    texts = [text.strip() for text in sample if text not in _NULL_WORDS]
    numbers = [text for text in texts if re.fullmatch(conversions.NUMBER, text.replace(value.text_format.decimal, "."))]
    has_codes = any(re.match(r"0\d", text) for text in numbers)  # such as the postcode 01234
    if value.from_text and len(numbers) > 0.9 * len(texts) and not has_codes:
        return "integer" if all(text.lstrip("+-").isdigit() for text in numbers) else "number"
    times = [text for text in texts if re.match(conversions.DAY, text)]
    return "time" if len(times) > 0.9 * len(texts) else "text"


def profile(frame: DataFrame, columns: list[Column]) -> Profile:
    """Fill in the statistics of these columns."""
    numbers, aggregates = [], {"rows": "count(*)"}
    for n, column in enumerate(columns):
        aggregates[f"count{n}"] = f"count({column.value.sql})"
        if column.holds in ("integer", "text", "time"):
            aggregates[f"distinct{n}"] = f"approx_count_distinct({column.value.as_text})"
        if column.holds in ("integer", "number"):
            numbers.append(f"{_as_number(column.value)} AS __dq_n{n}")
            aggregates |= {f"{function}{n}": f"{function}(__dq_n{n})" for function in _STATISTICS}
            aggregates[f"negative{n}"] = f"count_if(__dq_n{n} < 0)"
    selected = [f"{aggregate} AS {name}" for name, aggregate in aggregates.items()]
    figures = frame.selectExpr("*", *numbers).selectExpr(*selected).collect()[0].asDict()

    for n, column in enumerate(columns):
        column.count = figures[f"count{n}"]
        column.distinct = figures.get(f"distinct{n}") or 0
        if figures.get(f"min{n}") is not None:
            column.numbers = NumberStatistics(*(figures[f"{name}{n}"] for name in (*_STATISTICS, "negative")))
    texts = [column for column in columns if column.holds == "text"]
    _count_values(frame, [column for column in texts if 0 < column.distinct <= 2 * MAX_LISTED_VALUES])
    return Profile(figures["rows"], columns)


def _as_number(value: Value) -> str:
    """Spark's own cast is lenient but quick, and each proposal is checked exactly afterwards."""
    has_decimal_comma = isinstance(value.type, TEXT) and value.text_format.decimal != "."
    number = f"translate({value.sql}, ',.', '.,')" if has_decimal_comma else value.sql
    # The square of a larger number would overflow in the standard deviation.
    return f"IF(abs(try_cast({number} AS DOUBLE)) < 1e150D, try_cast({number} AS DOUBLE), NULL)"


def _count_values(frame: DataFrame, columns: list[Column]) -> None:
    """All columns in one scan: each value is tagged with its column's position, as in "2:paid"."""
    if not columns:
        return
    tagged = [f"concat({sql.text(f'{n}:')}, {sampling.as_text(column.value)})" for n, column in enumerate(columns)]
    values = frame.selectExpr(f"explode(array({', '.join(tagged)})) AS tagged").where("tagged IS NOT NULL")
    for tagged_value, count in backends.aggregate(values, ["tagged"], ["count(*) AS n"]).collect():
        position, _, text = tagged_value.partition(":")
        columns[int(position)].value_counts[text] = count
