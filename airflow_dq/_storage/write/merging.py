"""Decides what a merge changes: which row wins for each key, within the batch and against the table."""

from __future__ import annotations

from collections.abc import Callable

from pyspark.sql import Column, DataFrame, types

from airflow_dq._core import fragments, sql
from airflow_dq._core.errors import InvalidRule, JobError
from airflow_dq._engine import backends
from airflow_dq._engine.backends import failures
from airflow_dq._engine.bind import conversions, equality, numbers
from airflow_dq._engine.bind.columns import PLAIN, TEXT, Names, Value
from airflow_dq._engine.bind.conversions import TextFormat
from airflow_dq._engine.bind.dataset import Dataset, Table
from airflow_dq._engine.scan import fingerprint
from airflow_dq._storage.write import partitions
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Write
from airflow_dq._storage.write.staging import Staged

DELETES = "__dq_deletes"  # whether a row deletes its key
OWN = "__dq_own"  # whether an earlier run of the batch wrote a row of the table
MATCHED = "__dq_matched"  # whether the table has a change's key
_ORDER, _CONTENT = "__dq_order", "__dq_content"


def count(changes: DataFrame) -> tuple[int, int, int]:
    """All changes, those that write a row, and those that remove or replace one."""
    counts = ["count(*) AS n", f"count_if(NOT {DELETES}) AS written", f"count_if({MATCHED}) AS replaced"]
    total, written, replaced = changes.selectExpr(*counts).collect()[0]
    return total, written or 0, replaced or 0


class Batch:
    """The rows that win within the batch, in the table's types and spelling. A tie is refused."""

    def __init__(
        self, write: Write, staged: Staged, table: types.StructType | None, convert: Callable[[DataFrame], DataFrame]
    ) -> None:
        assert write.merge, "mode merge comes with its key"
        self._write, self._merge, rows = write, write.merge, staged.rows
        in_table = Names(table or types.StructType())
        source = Names(rows.schema)
        key = [_plain_column(source, name, "The suite's key") for name in self._merge.key]
        order = _plain_column(source, self._merge.order, "merge_order") if self._merge.order else None
        is_true_text = order and _is_true_text(order, write)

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
        names = Names(rows.schema)
        self.key = [_plain_column(names, column.name, "The suite's key").name for column in key]
        self._order_column = order and _plain_column(names, order.name, "merge_order")
        self._order = _order_sql(self._order_column, bool(is_true_text), write.text_format)
        self._columns = [name for name in rows.columns if name != DELETES]
        self._refuse_nulls(rows)
        # Several queries follow, and none of them converts or ranks the rows again.
        self._winners = staged.folder.save(self._best_of_each_key(rows), [], "winners")
        self._refuse_ties(self._winners)
        self._withdrawn: DataFrame | None = None

    @property
    def _key_sql(self) -> list[str]:
        return [sql.name(name) for name in self.key]

    def keys(self) -> DataFrame:
        keys = self._winners.select(*self._key_sql)
        return keys if self._withdrawn is None else keys.union(self._withdrawn.select(*self._key_sql))

    def as_new_table(self) -> DataFrame:
        return self._winners.where(f"NOT {DELETES}").select(*map(sql.name, self._columns))

    def changes_to(self, table: DataFrame) -> DataFrame:
        """The winners that also win against the table. A rerun always wins against its batch's own rows."""
        joined = self._join(table, [f"max({self._order}) AS __dq_theirs", f"min(CAST({OWN} AS INT)) = 1 AS {OWN}"])
        contested = (
            f"__dq_rows IS NOT NULL AND NOT {OWN} AND __dq_theirs IS NOT NULL" if self._order_column else "FALSE"
        )
        is_tie = f"{contested} AND {_ORDER} = __dq_theirs AND NOT {DELETES}"
        repeated, ties = joined.selectExpr("count_if(__dq_rows > 1) AS a", f"count_if({is_tie}) AS b").collect()[0]
        if repeated := repeated or self._withdrawn_keys_of_others(table):
            raise JobError(
                f"Nothing was written: {self._write.location} has several rows for {repeated:,} of the batch's keys "
                f"({', '.join(self.key)}). Remove the duplicates from the table, or correct the suite's key."
            )
        if ties:
            self._refuse_different_ties(table)
        loses = f"{contested} AND IF({DELETES}, {_ORDER} < __dq_theirs, {_ORDER} <= __dq_theirs)"
        changes = joined.where(f"NOT ({loses}) AND NOT ({DELETES} AND __dq_rows IS NULL)")
        changes = changes.selectExpr(*map(sql.name, self._columns), DELETES, f"__dq_rows IS NOT NULL AS {MATCHED}")
        return changes if self._withdrawn is None else changes.unionByName(self._withdrawn)

    def withdraw(self, own: DataFrame, dropped: DataFrame) -> None:
        """Add deletes for the keys that an earlier run of the batch wrote, and that now have only dropped rows."""
        theirs, ours = Names(dropped.schema), own.select(*self._key_sql).distinct()
        pairs = [
            equality.pair(_value(own.schema[name], TextFormat()), _value(theirs.get(name), self._write.text_format))
            for name in self.key
        ]
        dropped_keys = dropped.selectExpr(*(f"{pair[1]} AS __dq_key{n}" for n, pair in enumerate(pairs)))
        is_dropped = sql.all_of(f"{pair[0]} = __dq_key{n}" for n, pair in enumerate(pairs))
        gone = ours.join(dropped_keys, backends.expr(own, is_dropped), "left_semi")
        gone = gone.join(self._renamed_keys(self._winners), self._same_key(gone), "left_anti")
        fields = Names(self._winners.schema).exact
        columns = [
            backends.expr(own, sql.name(name) if name in self.key else "NULL").cast(fields[name].dataType).alias(name)
            for name in self._columns
        ]
        self._withdrawn = gone.select(*columns).selectExpr("*", f"TRUE AS {DELETES}", f"TRUE AS {MATCHED}")

    def _withdrawn_keys_of_others(self, table: DataFrame) -> int:
        """A delete goes by key, so it would take another batch's row with it."""
        if self._withdrawn is None:
            return 0
        others = table.where(f"NOT {OWN}").select(*self._key_sql)
        return others.join(self._renamed_keys(self._withdrawn), self._same_key(table), "left_semi").distinct().count()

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
        if self._order_column:
            name = self._order_column.name
            tests.setdefault(f"{sql.name(name)} IS NULL", f"have a NULL in merge_order {name}. {rule.format(name)}")
            tests[f"({self._order}) IS NULL"] = (
                f"have text in merge_order {name} that is neither a number nor a time. Drop such rows with a "
                "parses_as rule, or order them as text by giving the column the type STRING in the source's schema."
            )
        counts = rows.selectExpr(*(f"count_if({test}) AS n{n}" for n, test in enumerate(tests))).collect()[0]
        for problem, found in zip(tests.values(), counts):
            if found:
                raise JobError(f"Nothing was written: {found:,} of the rows to merge {problem}")

    def _best_of_each_key(self, rows: DataFrame) -> DataFrame:
        """One row for each key, or several if they differ and tie."""
        key = ", ".join(self._key_sql)
        rows = rows.selectExpr(
            "*", f"{self._order} AS {_ORDER}", f"{fingerprint.row_hash(rows, rows.columns)} AS {_CONTENT}"
        )
        ranked = rows.selectExpr(  # __dq_copy numbers identical rows from 0
            "*",
            f"rank() OVER (PARTITION BY {key} ORDER BY {_ORDER} DESC) AS __dq_rank",
            f"row_number() OVER (PARTITION BY {key} ORDER BY {_ORDER} DESC, {_CONTENT}) "
            f"- rank() OVER (PARTITION BY {key} ORDER BY {_ORDER} DESC, {_CONTENT}) AS __dq_copy",
        )
        return ranked.where("__dq_rank = 1 AND __dq_copy = 0").drop("__dq_rank", "__dq_copy", _CONTENT)

    def _refuse_ties(self, best: DataFrame) -> None:
        if ties := backends.aggregate(best, self._key_sql, ["count(*) AS __dq_rows"]).where("__dq_rows > 1").count():
            advice = "Add" if self._order_column else "Set merge_order, or add"
            raise JobError(
                f"Nothing was written: different rows of the batch tie for {ties:,} of its keys. {advice} the rule "
                f"{{kind: unique, columns: [{self._tie_columns}], action: drop}}."
            )

    def _refuse_different_ties(self, table: DataFrame) -> None:
        """The same row may arrive twice. Only this reads all the table's columns."""
        in_table = set(table.columns)
        shared = [name for name in self._columns if name in in_table]
        aggregates = [f"max({self._order}) AS __dq_theirs", f"max({fingerprint.row_hash(table, shared)}) AS {_CONTENT}"]
        differs = f"{fingerprint.row_hash(self._winners, shared)} <> {_CONTENT}"
        joined = self._join(table.where(f"NOT {OWN}"), aggregates)
        if ties := joined.where(f"{_ORDER} = __dq_theirs AND NOT {DELETES} AND {differs}").count():
            raise JobError(
                f"Nothing was written: for {ties:,} of the batch's keys, a different row of {self._write.location} "
                f"ties with the batch's. Add the rule {{kind: not_exists_in, columns: [{self._tie_columns}], "
                "reference: target, action: drop}. To correct a batch, run it again under its own batch id."
            )

    @property
    def _tie_columns(self) -> str:
        return ", ".join([*self.key, *([self._order_column.name] if self._order_column else [])])

    def _join(self, table: DataFrame, aggregates: list[str]) -> DataFrame:
        """The winners, each with these aggregates and `__dq_rows` of the table's rows for its key."""
        in_batch = table.join(self._renamed_keys(self._winners), self._same_key(table), "left_semi")
        theirs = backends.aggregate(in_batch, self._key_sql, ["count(*) AS __dq_rows", *aggregates])
        theirs = theirs.toDF(*(f"__dq_key{n}" for n in range(len(self.key))), *theirs.columns[len(self.key) :])
        return self._winners.join(theirs, self._same_key(table), "left")

    def _renamed_keys(self, rows: DataFrame) -> DataFrame:
        return rows.selectExpr(*(f"{name} AS __dq_key{n}" for n, name in enumerate(self._key_sql)))

    def _same_key(self, rows: DataFrame) -> Column:
        return backends.expr(rows, sql.all_of(f"{name} = __dq_key{n}" for n, name in enumerate(self._key_sql)))


def outlasting(table: DataFrame, rows: DataFrame, write: Write) -> DataFrame:
    """The table's rows, without those that one of these unchecked rows would replace by its greater order."""
    if not write.merge or not write.merge.order:
        return table
    *key, order = (
        _plain_column(Names(table.schema), name, "A merge") for name in [*write.merge.key, write.merge.order]
    )
    rank = _order_sql(
        order, _is_true_text(_plain_column(Names(rows.schema), order.name, "merge_order"), write), write.text_format
    )
    rows = partitions.as_types(rows, [column.name for column in [*key, order]], table.schema, write)
    keys = {f"__dq_key{number}": sql.name(column.name) for number, column in enumerate(key)}
    rows = rows.selectExpr(*(f"{name} AS {alias}" for alias, name in keys.items()), f"{rank} AS {_ORDER}")
    replaces = sql.all_of([*(f"{name} = {alias}" for alias, name in keys.items()), f"{rank} < {_ORDER}"])
    return table.join(rows, backends.expr(table, replaces), "left_anti")


def _is_true_text(column: types.StructField, write: Write) -> bool:
    """Whether a column of the source is meant as text, and is not merely written as text."""
    kind = write.declared.get(column.name, None if write.from_text else column.dataType)
    return isinstance(kind, TEXT)


def _plain_column(columns: Names, name: str, role: str) -> types.StructField:
    column = columns.get(name) or columns.get(name.strip("`"))
    if column is None or not isinstance(column.dataType, PLAIN):
        raise JobError(
            f"{role} names {name}, but a merge needs a column of the source that holds single values. "
            "Name another, or add it to the source with a query."
        )
    return column


def _value(column: types.StructField | None, text_format: TextFormat) -> Value:
    assert column, "dropped rows have the source's columns"
    return Value(column.name, sql.name(column.name), column.dataType, text_format)


def _order_sql(column: types.StructField | None, is_true_text: bool, text_format: TextFormat) -> str:
    """In a CSV or JSON file, 10 comes after 9, and times compare as instants."""
    if column is None:
        return "0"
    value = sql.name(column.name)
    if not isinstance(column.dataType, TEXT) or is_true_text:
        return value
    instant = f"unix_micros({conversions.typed(value, types.TimestampType(), text_format)})"
    as_time = numbers.key_of_text(f"CAST({instant} AS STRING)", TextFormat())
    return f"coalesce({numbers.key_of_text(value, text_format)}, {as_time})"
