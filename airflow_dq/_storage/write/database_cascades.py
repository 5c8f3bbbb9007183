"""Keeps a publish from changing other rows than its own through a PostgreSQL foreign key.

ON DELETE fires for each deleted row, even if the same transaction inserts its key again.
"""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame

from airflow_dq._core.errors import JobError
from airflow_dq._storage.postgres import Database, quote_name, quote_text
from airflow_dq._storage.write.batches import BATCH_COLUMNS, Mode, Write
from airflow_dq._storage.write.database_columns import FILLING_TRIGGERS

_ACTIONS = {"c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
# A foreign key that involves a partitioned table has a copy for each partition, which adds nothing.
_FOREIGN_KEYS = """
WITH RECURSIVE own(oid) AS (
    SELECT {table}::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN own ON inhparent = own.oid
)
SELECT conrelid::regclass::text AS child, child.relkind = 'p' AS is_partitioned, confdeltype::text AS action,
    confrelid::bigint AS parent, {child_columns} AS child_columns, {parent_columns} AS parent_columns,
    has_schema_privilege(child.relnamespace, 'USAGE') AND has_table_privilege(conrelid, 'SELECT')
        AND NOT row_security_active(conrelid) AS is_visible
FROM pg_constraint AS k JOIN pg_class AS child ON child.oid = conrelid
WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid IN (SELECT oid FROM own)
    AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = k.conparentid AND confrelid IN (SELECT oid FROM own))
ORDER BY 1
"""
_COLUMNS = (
    "ARRAY(SELECT attname::text FROM unnest({key}) WITH ORDINALITY AS listed(number, place) "
    "JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"
)


@dataclass(frozen=True)
class _ForeignKey:
    child: str
    is_partitioned: bool
    action: str
    parent: int  # the oid of the target, or of one of its partitions
    child_columns: list[str]
    parent_columns: list[str]
    is_visible: bool  # a cascade reaches rows that this role cannot see


class Cascades:
    """What deleting some of the target's rows would set off. Their condition may call the target `theirs`."""

    def __init__(self, database: Database, write: Write, condition: str) -> None:
        self._database, self._write, self._condition = database, write, condition
        self._keys: list[_ForeignKey] = []
        if condition != "FALSE":
            query = _FOREIGN_KEYS.format(
                table=quote_text(database.table),
                child_columns=_COLUMNS.format(key="conkey", table="conrelid"),
                parent_columns=_COLUMNS.format(key="confkey", table="confrelid"),
            )
            self._keys = [_ForeignKey(*row) for row in database.query(query).collect()]

    def refusal(self) -> JobError | None:
        for key in self._keys:
            if self._database.value(f"SELECT {self._is_set_off(key)} AS found"):
                return JobError(self._explained(key))
        return None

    def guard(self) -> list[str]:
        """Statements for just before the DELETE. They fail if a row has come to refer to a deleted one meanwhile."""
        if not self._keys:
            return []
        tests = " OR ".join(map(self._is_set_off, self._keys))
        block = f"BEGIN IF {tests} THEN RAISE EXCEPTION 'a row refers to one that would be deleted'; END IF; END"
        # This waits for the writers of such rows, and keeps new ones waiting. Readers go on.
        return [f"LOCK TABLE {self._database.table} IN EXCLUSIVE MODE", f"DO {quote_text(block)}"]

    def _is_set_off(self, key: _ForeignKey) -> str:
        columns = ", ".join(f"{quote_name(name)} AS k{number}" for number, name in enumerate(key.parent_columns))
        deleted = _rows(self._database, f"tableoid AS part, ctid AS place, {columns}", self._condition)
        parts = f"SELECT {key.parent}::oid UNION SELECT relid::oid FROM pg_partition_tree({key.parent}::oid)"
        found = f"SELECT FROM dq_deleted AS gone WHERE part IN ({parts})"
        if key.is_visible:
            same = " AND ".join(f"child.{quote_name(name)} = gone.k{n}" for n, name in enumerate(key.child_columns))
            # A row of the target itself may be among the deleted ones, and then loses nothing.
            found = (
                f"SELECT FROM {'' if key.is_partitioned else 'ONLY '}{key.child} AS child "
                f"WHERE EXISTS ({found} AND {same}) AND NOT EXISTS "
                "(SELECT FROM dq_deleted AS too WHERE too.part = child.tableoid AND too.place = child.ctid)"
            )
        return f"EXISTS (WITH dq_deleted AS ({deleted}) {found})"

    def _explained(self, key: _ForeignKey) -> str:
        start = f"{self._write.location} is unchanged: this publish would delete rows of it"
        action = f"ON DELETE {_ACTIONS[key.action]}"
        if not key.is_visible:
            return (
                f"{start}, and the table {key.child} refers to it with {action}. This role cannot see whether rows "
                f"would change there. Let it read all of {key.child}, or use mode merge, which updates rows in place."
            )
        way_on = "Use mode merge, which updates rows in place, or first"
        if self._write.mode is Mode.MERGE:
            way_on = "First"
        return (
            f"{start} to which rows of the table {key.child} refer, and {action} would change those too. "
            f"{way_on} delete those rows of {key.child} or point them elsewhere."
        )


def are_unchanged(database: Database, rows: DataFrame, staging: str, condition: str) -> bool:
    """Whether the rows that meet the condition are the staged ones, apart from what the table fills in itself."""
    table = f"{quote_text(database.table)}::regclass"
    plain = database.query(
        "SELECT attname::text FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
        f"WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped AND NOT atthasdef AND attidentity = '' "
        f"AND typdefault IS NULL AND NOT EXISTS ({FILLING_TRIGGERS.format(table=table)})"
    )
    left_out = [f"{quote_name(name)} IS NULL" for (name,) in plain.collect() if name not in rows.columns]
    # As text, because not every type has an equality.
    row = f"ROW({', '.join(map(quote_name, rows.columns))})::text AS content"
    old = _rows(database, f"{row}, {' AND '.join(left_out) or 'TRUE'} AS has_no_more", condition)
    both = f"SELECT *, 1 AS sign FROM ({old}) AS earlier UNION ALL SELECT {row}, TRUE, -1 FROM {staging}"
    differing = f"SELECT FROM ({both}) AS signed GROUP BY content, has_no_more HAVING sum(sign) <> 0"
    return not database.value(f"SELECT EXISTS ({differing}) AS found")


def _rows(database: Database, columns: str, condition: str) -> str:
    """The condition may name the batch's marks before the table has them. The table's own come first."""
    marks = ", ".join(f"NULL::text AS {name}" for name in BATCH_COLUMNS)
    rows = f"SELECT {columns} FROM {database.table} AS theirs WHERE {condition}"
    return f"SELECT chosen.* FROM (SELECT {marks}) AS marks, LATERAL ({rows}) AS chosen"
