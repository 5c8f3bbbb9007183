"""Delta on Apache Spark, with Delta's own jar."""

import pytest

from airflow_dq._engine.backends.failures import SPARK_ERRORS
from airflow_dq._suite import constraints
from tests.helpers import POSITIVE, ROOT, check_place, run, suite
from tests.stack.lake import COLUMNS, Load, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake
RELAXED = {**POSITIVE, "greater_than": -1}


@pytest.fixture
def load(request, tmp_path):
    return Load(request.getfixturevalue("lake_spark"), tmp_path, "default", "delta")


def by_path(load):
    load.target = {"path": str(load.folder / "o ut"), "format": "delta"}
    load.name = f"delta.`file://{load.target['path']}`"


def detail(load):
    return load.sql("DESCRIBE DETAIL $table")[0]


def sync(load, *rules):
    halting = suite(*rules, defaults={"action": "halt"})
    job = constraints.constraint_job(halting, table=load.target, variables=None, dry_run=False, folder=ROOT)
    return run(load.spark, job)


def test_new_delta_tables_take_reruns_and_a_replay(load):
    by_path(load)
    load.quarantine = {"table": "default.rejected", "format": "delta"}
    columns = "id, qty, `week day`"  # such a name needs column mapping
    load.publish("(1, 5, 'mon'), (2, 0, 'mon'), (3, -5, 'mon')", "append", columns=columns)
    assert load.replay(RELAXED).rows_moved == 1
    assert (load.kept, load.dropped) == ([1, 2], [3])
    load.publish("(4, 5, 'mon'), (5, 0, 'mon')", "append", columns=columns)
    assert (load.kept, load.dropped) == ([4], [5])

    known = {"kind": "exists_in", "column": "id", "reference": "kept"}
    report = check_place(load.spark, load.quarantine, known, references={"kept": load.target["path"]})
    assert (report.rows, report.rules[0].violations) == (1, 1)


def test_a_users_table_keeps_its_clustering(load):
    load.sql(f"CREATE TABLE $table ({COLUMNS}) USING delta CLUSTER BY (day)")
    load.publish("(1, 5, 'mon'), (2, 5, 'tue')", "overwrite")
    load.publish("(3, 5, 'mon')", "overwrite_partitions", partition_by="day", batch="b2")
    assert (load.kept, detail(load)["clusteringColumns"]) == ([2, 3], ["day"])


def test_every_mode_keeps_a_users_delta_table_and_its_features(load):
    properties = {
        "delta.columnMapping.mode": "name",
        "delta.enableDeletionVectors": "true",
        "delta.enableChangeDataFeed": "true",
    }
    stated = ", ".join(f"'{name}' = '{value}'" for name, value in properties.items())
    load.sql(
        "CREATE TABLE $table (id BIGINT NOT NULL, amount BIGINT, day STRING, note STRING) USING delta "
        f"PARTITIONED BY (day) COMMENT 'theirs' TBLPROPERTIES ({stated})"
    )
    load.sql("INSERT INTO $table VALUES (1, 5, 'mon', 'a'), (2, 7, 'mon', 'a'), (8, 5, 'mon', 'a'), (3, 5, 'tue', 'a')")
    load.sql("ALTER TABLE $table RENAME COLUMN amount TO qty")
    load.sql("DELETE FROM $table WHERE id = 8")
    assert check_place(load.spark, load.target).rows == 3

    for id in (4, 5):
        load.publish(f"({id}, 5, 'wed')", "append")
    assert load.kept == [1, 2, 3, 5]
    load.publish("(6, 7, 'thu')", "overwrite_partitions", partition_by="qty", batch="b2")
    assert load.kept == [1, 3, 5, 6]
    load.publish("(7, 5, 'mon')", "overwrite")
    assert load.kept == [7]
    found = detail(load)
    assert (found["partitionColumns"], found["description"]) == (["day"], "theirs")
    assert properties.items() <= found["properties"].items()
    assert not load.read(load.target).schema["id"].nullable


@pytest.mark.parametrize("named_by", ["path", "table"])
def test_overwrite_schema_keeps_deltas_partitions(load, named_by):
    if named_by == "path":
        by_path(load)
    load.publish("(1, 5, 'mon'), (2, 5, 'tue')", "overwrite", partition_by="day")
    load.publish("('x', 5, 'mon', 1)", "overwrite", columns="id, qty, day, new", options={"overwriteSchema": "true"})
    assert (load.kept, detail(load)["partitionColumns"]) == (["x"], ["day"])


def test_instants_that_read_alike_are_different_partitions(load):
    """New York has this hour twice."""
    first, second = (f"TIMESTAMP '2025-11-02 0{hour}:30:00Z'" for hour in (5, 6))
    load.sql("CREATE TABLE $table (id BIGINT, qty BIGINT, ts TIMESTAMP) USING delta")
    load.sql(f"INSERT INTO $table VALUES (1, 5, {first}), (2, 5, {second})")
    load.publish(f"(3, 5, {second})", "overwrite_partitions", columns="id, qty, ts", partition_by="ts")
    assert load.kept == [1, 3]


def test_a_delta_table_that_would_reject_the_rows_is_refused_first(load):
    load.sql(
        "CREATE TABLE $table (id BIGINT NOT NULL, qty BIGINT, day STRING) USING delta PARTITIONED BY (day) "
        "TBLPROPERTIES ('delta.appendOnly' = 'true')"
    )
    load.sql("ALTER TABLE $table ADD CONSTRAINT small CHECK (qty < 100)")
    dropped = "(2, 0, 'mon')"
    load.refuses("constraint small, which would reject 1", f"(1, 100, 'mon'), {dropped}", "append")
    load.refuses("NOT NULL on id", f"(NULL, 5, 'mon'), {dropped}", "append")
    load.refuses("empty text", f"(1, 5, ''), {dropped}", "append")
    load.refuses("append-only", f"(1, 5, 'mon'), {dropped}", "overwrite_partitions")


@pytest.mark.parametrize("named_by", ["path", "table"])
def test_constraints_are_added_enforced_and_removed(load, named_by):
    if named_by == "path":
        by_path(load)
    load.sql(f"CREATE TABLE $table ({COLUMNS}, sizes ARRAY<INT>) USING delta")
    load.sql("ALTER TABLE $table ADD CONSTRAINT by_hand CHECK (id < 100)")
    days = {"kind": "matches", "name": "days", "column": "day", "pattern": r"\w{3}|it's \$\{x\}"}
    unreadable = {
        "elements": {"kind": "range", "column": "sizes", "elements": True, "min": 0},
        "r'a'": {"kind": "expression", "sql": "day <> r'a'"},
        "1.5F": {"kind": "expression", "sql": "qty <> 1.5F"},
    }
    first = sync(load, POSITIVE, days, *({**rule, "name": name} for name, rule in unreadable.items()))
    assert len(first.added) == 2
    assert [name for name in unreadable if name not in first.left_out[name]] == []
    with pytest.raises(SPARK_ERRORS, match="CHECK constraint"):
        load.sql("INSERT INTO $table VALUES (1, 0, 'mon', NULL)")

    second = sync(load, days)
    assert (second.added, second.removed + second.unchanged) == ({}, list(first.added))
    load.sql("INSERT INTO $table VALUES (1, 0, 'it\\'s $' || '{x}', NULL), (2, NULL, NULL, NULL)")
    assert load.kept == [1, 2]


def test_a_merge_into_a_table_of_the_users(load):
    load.sql(f"CREATE TABLE $table ({COLUMNS}, note STRING) USING delta")
    load.sql("INSERT INTO $table VALUES (1, 5, 'mon', 'old'), (2, 5, 'mon', 'old'), (3, 5, 'mon', 'old')")
    rows = "(1, 4, 'late'), (2, 6, 'tue'), (3, 6, 'gone'), (4, 1, 'tue'), (5, 0, 'tue')"
    load.publish(rows, "merge", key="id", merge_order="qty", delete_when="day = 'gone'")
    found = sorted(tuple(row) for row in load.sql("SELECT id, day, note FROM $table"))
    assert (found, load.dropped) == ([(1, "mon", "old"), (2, "tue", "old"), (4, "tue", None)], [5])
