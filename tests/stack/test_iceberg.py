"""Iceberg on Apache Spark, with Iceberg's own jar."""

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import POSITIVE, check_place
from tests.stack.lake import COLUMNS, VERSION, Load, has_jar, lake_spark  # noqa: F401

pytestmark = pytest.mark.lake
RELAXED = {**POSITIVE, "greater_than": -1}
# Longer than the 16 characters of a text that Iceberg keeps in a file's statistics.
FIRST, SECOND = (f"load/gate/scheduled__2026-01-0{day}T00:00:00+00:00" for day in (1, 2))


@pytest.fixture
def load(request, tmp_path):
    if not has_jar("iceberg-spark"):
        pytest.skip(f"needs Iceberg, which has no build for Spark {VERSION}")
    return Load(request.getfixturevalue("lake_spark"), tmp_path, "lake.sales")


def snapshots(load):
    return load.sql("SELECT count(*) FROM $table.snapshots")[0][0]


def files(load):
    return {row["id"]: row["_file"] for row in load.sql("SELECT id, _file FROM $table")}


def test_new_iceberg_tables_take_reruns_and_a_replay(load):
    load.quarantine = {"table": f"{load.name}_bad", "format": "iceberg"}
    load.publish("(1, 5, 'mon'), (2, 0, 'mon'), (3, -5, NULL)", "append", batch=FIRST, partition_by="day")
    for _ in range(2):
        load.publish("(4, 5, 'tue'), (5, 0, 'tue')", "append", batch=SECOND)
        assert (load.kept, load.dropped, snapshots(load)) == ([1, 4], [2, 3, 5], 2)
    assert load.replay(RELAXED).rows_moved == 2
    assert (load.kept, load.dropped) == ([1, 2, 4, 5], [3])
    load.publish("(6, 0, 'tue')", "append", batch=SECOND, allow_empty=True)
    assert (load.kept, load.dropped) == ([1, 2], [3, 6])

    known = {"kind": "exists_in", "column": "id", "reference": "kept"}
    report = check_place(load.spark, load.quarantine, known, references={"kept": load.target})
    assert (report.rows, report.rules[0].violations) == (2, 2)


@pytest.mark.parametrize("deletes", ["copy-on-write", "merge-on-read"])
def test_a_rerun_replaces_only_its_batch_in_a_users_iceberg_table(load, deletes):
    layout = "PARTITIONED BY (bucket(1, id))" if deletes == "merge-on-read" else ""
    load.sql(
        f"CREATE TABLE $table (Day STRING, note STRING, id BIGINT NOT NULL, qty BIGINT) USING iceberg {layout} "
        f"TBLPROPERTIES ('write.merge.mode' = '{deletes}')"
    )
    load.sql("INSERT INTO $table VALUES ('sun', 'theirs', 1, 5)")
    load.publish("(2, 5, 'mon'), (2, 5, 'mon')", "append", batch=FIRST)
    # A compaction puts the batch in one file with other rows.
    load.sql("INSERT OVERWRITE $table SELECT /*+ REPARTITION(1) */ * FROM $table")
    load.sql("INSERT INTO $table VALUES ('sun', 'theirs', 9, 5)")
    before, commits = files(load), snapshots(load)
    assert before[1] == before[2]

    load.publish("(3, 5, 'mon'), (3, 5, 'mon'), (4, 0, 'mon')", "append", batch=FIRST)
    assert (load.kept, load.dropped, snapshots(load)) == ([1, 3, 3, 9], [4], commits + 1)
    assert files(load)[9] == before[9], "other files are not rewritten"
    assert load.read(load.target).columns == ["Day", "note", "id", "qty"]


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (months(day))"])
def test_partition_by_says_what_is_replaced_whatever_icebergs_partitions(load, layout):
    load.sql(f"CREATE TABLE $table (id BIGINT, qty BIGINT, day DATE) USING iceberg {layout}")
    days = "(1, 5, DATE '2026-01-03'), (2, 5, DATE '2026-01-04'), (3, 5, NULL), (4, 5, DATE '2026-01-05')"
    load.sql(f"INSERT INTO $table VALUES {days}")
    load.publish("(5, 5, '2026-01-04'), (6, 5, NULL)", "overwrite_partitions", partition_by="DAY")
    assert load.kept == [1, 4, 5, 6]


def test_hidden_partitions_are_replaced_by_their_utc_days_even_in_older_files(load):
    def at(id, time):
        return f"({id}, 5, TIMESTAMP '2026-01-{time}Z')"

    load.sql("CREATE TABLE $table (id BIGINT, qty BIGINT, ts TIMESTAMP) USING iceberg")
    old = ", ".join([at(1, "03 23:59:59.999999"), at(2, "04 00:00:00"), at(3, "04 23:59:59"), at(4, "05 00:00:00")])
    load.sql(f"INSERT INTO $table SELECT /*+ REPARTITION(1) */ * FROM VALUES {old}")
    load.sql("ALTER TABLE $table ADD PARTITION FIELD days(ts)")
    for id in (5, 6):
        load.publish(at(id, "04 02:00:00"), "overwrite_partitions", columns="id, qty, ts")
        assert load.kept == [1, 4, id]

    source, load.target = load.target, {"table": f"{load.name}_copy"}
    assert load.publish(source, "overwrite").rows_kept == 3


def test_overwrites_and_new_columns_keep_a_users_iceberg_table(load):
    load.sql(f"CREATE TABLE $table ({COLUMNS}) USING iceberg PARTITIONED BY (day) TBLPROPERTIES ('team' = 'a')")
    load.sql("INSERT INTO $table VALUES (1, 5, 'mon'), (2, 5, 'it\\'s'), (3, 5, NULL)")
    load.publish("(4, 5, 'it\\'s'), (5, 5, NULL)", "overwrite_partitions")
    assert load.kept == [1, 4, 5]
    load.publish("(6, 5, 'mon')", "overwrite", options={"replaceWhere": "day = 'mon' OR id = 4"}, batch="b2")
    assert load.kept == [5, 6]
    wider = {"columns": "`a b`, id, qty, day", "options": {"mergeSchema": "true"}}
    load.publish("(named_struct('x y', array(1)), 7, 5, 'wed')", "overwrite", **wider)
    assert [tuple(row) for row in load.sql("SELECT id, `a b`.`x y`, _partition.day FROM $table")] == [(7, [1], "wed")]
    assert load.sql("SHOW TBLPROPERTIES $table ('team')")[0][1] == "a"


def test_an_iceberg_table_that_would_reject_the_rows_is_refused_first(load):
    load.sql(
        "CREATE TABLE $table (id BIGINT, qty BIGINT, day STRING NOT NULL) USING iceberg "
        "PARTITIONED BY (bucket(2, id)) TBLPROPERTIES ('write.spark.accept-any-schema' = 'true')"
    )
    rows = "(1, 5, 'mon'), (2, 0, 'mon')"
    load.refuses("NOT NULL on day, which would reject 1", "(1, 5, NULL), (2, 0, 'mon')", "append")
    load.refuses(r"needs partition_by .* partitioned by bucket\(id\)", rows, "overwrite_partitions")
    load.refuses("Unset that property", rows, "overwrite_partitions", partition_by="day")
    load.refuses("overlaps", {"query": f"SELECT * FROM {load.name} WHERE id > 1"}, "overwrite")
    load.publish(rows, "append")
    assert (load.kept, load.dropped) == ([1], [2])


def test_iceberg_by_path(load, tmp_path):
    load.target, load.quarantine = ({"path": str(tmp_path / name), "format": "iceberg"} for name in ("o ut.v1", "bad"))
    load.publish("(1, 5, 'mon'), (2, 5, 'tue'), (3, 0, 'tue')", "overwrite")
    load.publish("(4, 5, 'tue'), (5, 0, 'tue')", "overwrite_partitions", partition_by="day", batch="b2")
    assert (load.kept, load.dropped) == ([1, 4], [3, 5])
    assert check_place(load.spark, load.target["path"]).rows == 2


def test_another_kind_of_catalog_needs_its_database(load):
    rows = "(1, 5, 'mon'), (2, 0, 'mon')"
    load.target = {"table": "memory.sales.orders"}
    load.refuses("The database memory.sales does not exist", rows, "append")
    load.sql("CREATE NAMESPACE memory.sales")
    load.publish(rows, "append")
    assert load.kept == [1]


def test_the_folder_of_a_catalogs_table_is_refused(load, tmp_path):
    version = tmp_path / "orders/metadata/00000-0b9d3b1a-67ae-45ec-b7c5-339f70cf92aa.metadata.json"
    version.parent.mkdir(parents=True)
    version.write_text("{}")
    load.target = {"path": str(tmp_path / "orders")}
    load.refuses("Name it with table", "(1, 5, 'mon'), (2, 0, 'mon')", "append")
    with pytest.raises(JobError, match="Name it with table"):
        check_place(load.spark, load.target)


def test_a_merge_into_a_table_of_the_users(load):
    load.sql(f"CREATE TABLE $table ({COLUMNS}, note STRING) USING iceberg")
    load.sql("INSERT INTO $table VALUES (1, 5, 'mon', 'old'), (2, 5, 'mon', 'old'), (3, 5, 'mon', 'old')")
    rows = "(1, 4, 'late'), (2, 6, 'tue'), (3, 6, 'gone'), (4, 1, 'tue'), (5, 0, 'tue')"
    load.publish(rows, "merge", key="id", merge_order="qty", delete_when="day = 'gone'")
    found = sorted(tuple(row) for row in load.sql("SELECT id, day, note FROM $table"))
    assert (found, load.dropped) == ([(1, "mon", "old"), (2, "tue", "old"), (4, "tue", None)], [5])
