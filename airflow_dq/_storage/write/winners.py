"""Decides which of a batch's changes wins for each key, and how changes are ordered."""

from __future__ import annotations

from collections.abc import Callable

from pyspark.sql import DataFrame, types

from airflow_dq._core import fragments, sql
from airflow_dq._core.errors import InvalidRule, JobError
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind import numbers, ranges
from airflow_dq._engine.bind.columns import PLAIN, TEXT, Names, Value
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.dataset import Dataset
from airflow_dq._engine.bind.table import Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage.columns import casts
from airflow_dq._storage.write import partitions
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write
from airflow_dq._storage.write.staging import Staged

DELETES = "__dq_deletes"  # whether a row deletes its key
ORDER = "__dq_order"
_CONTENT = "__dq_content"


class Winners:
    """`rows` has one change for each key, in the table's types and spelling. A tie is refused."""

    def __init__(
        self,
        write: Write,
        staged: Staged,
        table: types.StructType | None,
        convert: Callable[[DataFrame], DataFrame],
        earlier_columns: list[str],
    ) -> None:
        assert write.merge, "mode merge comes with its key"
        self._write, self._merge, rows = write, write.merge, staged.rows
        in_table = Names(table or types.StructType())
        source = Names(rows.schema)
        key = [_plain_column(source, name, "The suite's key") for name in self._merge.key]
        order = _plain_column(source, self._merge.order, "merge_order") if self._merge.order else None
        self._is_true_text = bool(order and _is_true_text(order, write))

        rows = self._with_deletes(rows).drop(*BATCH_COLUMNS)
        if table:
            for column in filter(None, [*key, order]):
                if not in_table.get(column.name):
                    raise JobError(
                        f"Nothing was written: {write.location} has no column {column.name}, by which rows are merged."
                    )
            # A column that only says which rows delete need not be in the table.
            named = fragments.names(self._merge.delete_when or "FALSE")
            rows = rows.drop(*(name for name in rows.columns if name.lower() in named and not in_table.get(name)))
        rows = convert(rows)
        rows = rows.toDF(*((in_table.get(column.name) or column).name for column in rows.schema))
        if write.omits_nulls:  # a field that no record has means what it means where only some records lack it
            absent = [in_table.get(name) for name in earlier_columns if not source.get(name)]
            rows = rows.selectExpr("*", *(f"{casts.null(c.dataType)} AS {sql.name(c.name)}" for c in absent if c))
        names = Names(rows.schema)
        self.key = [_plain_column(names, column.name, "The suite's key").name for column in key]
        self.order_column = order and _plain_column(names, order.name, "merge_order")
        self.columns = [name for name in rows.columns if name != DELETES]
        self._refuse_nulls(rows)
        # Several queries follow, and none of them converts or ranks the rows again.
        self.rows = staged.folder.save(self._best_of_each_key(rows), [], "winners")
        self._refuse_ties(self.rows)

    def order(self, value: str | None = None) -> str:
        """SQL that sorts as the changes do, for the column of merge_order or for another value of its type."""
        if self.order_column is None:
            return "0"
        value = value or sql.name(self.order_column.name)
        return _order_sql(value, self.order_column.dataType, self._is_true_text, self._write.text_format)

    @property
    def key_sql(self) -> list[str]:
        return [sql.name(name) for name in self.key]

    @property
    def tie_columns(self) -> str:
        return ", ".join([*self.key, *([self.order_column.name] if self.order_column else [])])

    def _with_deletes(self, rows: DataFrame) -> DataFrame:
        write = self._write
        if not self._merge.delete_when:
            return rows.selectExpr("*", f"FALSE AS {DELETES}")
        data = Dataset(Table(rows, write.from_text, write.declared, write.text_format))
        try:
            fragment = data.fragment(self._merge.delete_when)
            (result,) = rows.selectExpr(f"{fragment.sql} AS result").schema
        except (InvalidRule, *failures.SPARK_ERRORS) as error:
            raise JobError(f"delete_when: {failures.in_analysis(error)}.") from None
        if not isinstance(result.dataType, types.BooleanType):
            raise JobError(f"delete_when gives {result.dataType.simpleString()}, not TRUE or FALSE. Add a comparison.")
        if fragment.unconvertible and rows.where(fragment.unconvertible).head():
            raise JobError(
                "Nothing was written: delete_when compares a value that is not of its type. Drop such rows with a rule."
            )
        return rows.selectExpr("*", f"{sql.is_true(fragment.sql)} AS {DELETES}")

    def _refuse_nulls(self, rows: DataFrame) -> None:
        rule = "Add the rule {{kind: not_null, column: {}, action: drop}}."
        tests = {
            f"{sql.name(name)} IS NULL": f"have a NULL in the key {name}. {rule.format(name)}" for name in self.key
        }
        if self.order_column:
            name = self.order_column.name
            tests.setdefault(f"{sql.name(name)} IS NULL", f"have a NULL in merge_order {name}. {rule.format(name)}")
            tests[f"({self.order()}) IS NULL"] = (
                f"have text in merge_order {name} that is neither a number nor a time. Drop such rows with a "
                "parses_as rule, or order them as text by giving the column the type STRING in the source's schema."
            )
        counts = rows.selectExpr(*(f"count_if({test}) AS n{n}" for n, test in enumerate(tests))).collect()[0]
        for problem, found in zip(tests.values(), counts):
            if found:
                raise JobError(f"Nothing was written: {found:,} of the rows to merge {problem}")

    def _best_of_each_key(self, rows: DataFrame) -> DataFrame:
        """One row for each key, or several if they differ and tie."""
        key = ", ".join(self.key_sql)
        rows = rows.selectExpr(
            "*", f"{self.order()} AS {ORDER}", f"{fingerprint.row_hash(rows, rows.columns)} AS {_CONTENT}"
        )
        ranked = rows.selectExpr(  # __dq_copy numbers identical rows from 0
            "*",
            f"rank() OVER (PARTITION BY {key} ORDER BY {ORDER} DESC) AS __dq_rank",
            f"row_number() OVER (PARTITION BY {key} ORDER BY {ORDER} DESC, {_CONTENT}) "
            f"- rank() OVER (PARTITION BY {key} ORDER BY {ORDER} DESC, {_CONTENT}) AS __dq_copy",
        )
        return ranked.where("__dq_rank = 1 AND __dq_copy = 0").drop("__dq_rank", "__dq_copy", _CONTENT)

    def _refuse_ties(self, best: DataFrame) -> None:
        if ties := backends.aggregate(best, self.key_sql, ["count(*) AS __dq_rows"]).where("__dq_rows > 1").count():
            advice = "Add" if self.order_column else "Set merge_order, or add"
            raise JobError(
                f"Nothing was written: different rows of the batch tie for {ties:,} of its keys. {advice} the rule "
                f"{{kind: unique, columns: [{self.tie_columns}], action: drop}}."
            )


def outlasting(table: DataFrame, rows: DataFrame, write: Write) -> DataFrame:
    """The table's rows, without those that one of these unchecked rows would replace by its greater order."""
    if not write.merge or not write.merge.order:
        return table
    *key, order = (
        _plain_column(Names(table.schema), name, "A merge") for name in [*write.merge.key, write.merge.order]
    )
    is_true_text = _is_true_text(_plain_column(Names(rows.schema), order.name, "merge_order"), write)
    rank = _order_sql(sql.name(order.name), order.dataType, is_true_text, write.text_format)
    rows = partitions.as_types(rows, [column.name for column in [*key, order]], table.schema, write)
    keys = {f"__dq_key{number}": sql.name(column.name) for number, column in enumerate(key)}
    rows = rows.selectExpr(*(f"{name} AS {alias}" for alias, name in keys.items()), f"{rank} AS {ORDER}")
    replaces = sql.all_of([*(f"{name} = {alias}" for alias, name in keys.items()), f"{rank} < {ORDER}"])
    return table.join(rows, backends.expr(table, replaces), "left_anti")


def _is_true_text(column: types.StructField, write: Write) -> bool:
    """Whether a column of the source is meant as text, and is not merely written as text."""
    kind = write.declared.get(column.name, None if write.from_text else column.dataType)
    return isinstance(kind, TEXT) or column.name in write.declared_text


def _plain_column(columns: Names, name: str, role: str) -> types.StructField:
    column = columns.get(name) or columns.get(name.strip("`"))
    if column is None or not isinstance(column.dataType, PLAIN):
        raise JobError(
            f"{role} names {name}, but a merge needs a column of the source that holds single values. "
            "Name another, or add it to the source with a query."
        )
    return column


def _order_sql(value: str, kind: types.DataType, is_true_text: bool, text_format: TextFormat) -> str:
    """In a CSV or JSON file, 10 comes after 9, and times compare as instants, to their last digit."""
    if not isinstance(kind, TEXT) or is_true_text:
        return value
    microseconds = ranges.microseconds(Value("", value, types.StringType(), text_format))
    beyond = f"regexp_extract({value}, ':[0-9]{{2}}[.,][0-9]{{6}}([0-9]{{1,3}})', 1)"
    nanoseconds = f"CAST({microseconds} AS DECIMAL(25, 0)) * 1000 + CAST(rpad({beyond}, 3, '0') AS INT)"
    as_time = numbers.key_of_text(f"CAST({nanoseconds} AS STRING)", TextFormat())
    return f"coalesce({numbers.key_of_text(value, text_format)}, {as_time})"
