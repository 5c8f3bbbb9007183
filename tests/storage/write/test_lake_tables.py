"""Delta and Iceberg tables that the user made, on Sail. tests/stack has them on Apache Spark."""

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import gate, write_rows

OLD = [(1, 5, "mon"), (2, 5, "tue"), (3, 7, "wed")]
NEW = [(4, 5, "tue"), (5, 0, "tue")]


class Table:
    def __init__(self, spark, folder, format, partitioned_by=(), rows=OLD):
        self.spark, self.folder, self.format = spark, folder, format
        self.uri = (folder / "out").as_uri()
        frame = spark.createDataFrame(rows, "id BIGINT, qty BIGINT, day STRING")
        frame.write.format(format).partitionBy(*partitioned_by).save(self.uri)

    def publish(self, rows, mode, options=None, **writing):
        source = write_rows(self.folder / "in.parquet", rows)
        target = {"path": self.uri, "options": options or {}}
        gate(self.spark, self.folder, source, target, mode, quarantine=self.folder / "bad", **writing)

    def refuses(self, cause, *arguments, **keys):
        before = self.ids
        with pytest.raises(JobError, match=cause):
            self.publish(*arguments, **keys)
        assert (self.ids, (self.folder / "bad").exists()) == (before, False)

    @property
    def ids(self):
        return sorted(row["id"] for row in self.spark.read.load(self.uri, self.format).collect())


@pytest.mark.parametrize(
    ("format", "partitioned_by"), [("delta", []), ("delta", ["qty"]), ("iceberg", ["day"]), ("iceberg", ["qty", "day"])]
)
def test_partition_by_says_what_is_replaced(sail, tmp_path, format, partitioned_by):
    table = Table(sail, tmp_path, format, partitioned_by, [*OLD, (9, 9, "tue")])
    table.publish(NEW, "overwrite_partitions", partition_by="day")
    assert table.ids == [1, 3, 4]


@pytest.mark.parametrize("partitioned_by", [[], ["qty"]])
def test_part_of_an_iceberg_partition_is_replaced(sail, tmp_path, partitioned_by):
    table = Table(sail, tmp_path, "iceberg", partitioned_by)
    table.publish(NEW, "overwrite_partitions", partition_by="day")
    assert table.ids == [1, 3, 4]


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_without_partition_by_a_table_must_have_partitions(sail, tmp_path, format):
    Table(sail, tmp_path / "a", format).refuses("needs partition_by", NEW, "overwrite_partitions")
    table = Table(sail, tmp_path / "b", format, ["day"])
    table.publish(NEW, "overwrite_partitions")
    assert table.ids == [1, 3, 4]


def test_a_monthly_iceberg_table_keeps_its_other_days(sail, tmp_path):
    uri, target = (tmp_path / "out").as_uri(), tmp_path / "out"
    columns = "(id BIGINT, qty BIGINT, day DATE)"
    sail.sql(f"CREATE TABLE monthly {columns} USING iceberg PARTITIONED BY (months(day)) LOCATION '{uri}'").collect()
    sail.sql("INSERT INTO monthly VALUES (1, 5, DATE '2026-01-03'), (2, 5, DATE '2026-02-03')").collect()
    source = write_rows(tmp_path / "in.parquet", [(4, 5, "2026-01-04")])
    gate(sail, tmp_path, source, target, "overwrite_partitions", partition_by="day")
    assert sorted(row["id"] for row in sail.read.load(uri, "iceberg").collect()) == [1, 2, 4]
    gate(sail, tmp_path, source, target, "overwrite_partitions")
    assert sorted(row["id"] for row in sail.read.load(uri, "iceberg").collect()) == [2, 4]


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_batch_is_appended_once_to_a_users_table(sail, tmp_path, format):
    table = Table(sail, tmp_path, format, ["day"])
    for _ in range(2):
        table.publish(NEW, "append")
    assert table.ids == [1, 2, 3, 4]
    table.publish([(6, 5, "tue")], "append")
    assert table.ids == [1, 2, 3, 6]
    table.publish([(7, 5, "tue")], "overwrite")
    assert table.ids == [7]


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_overwrite_schema_keeps_the_partitions(sail, tmp_path, format):
    table = Table(sail, tmp_path, format, ["day"])
    table.publish([*NEW, (6, 5, "wed")], "overwrite", {"overwriteSchema": "true"})
    table.publish([(7, 5, "wed")], "overwrite_partitions", batch="b2")
    assert table.ids == [4, 7]


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_replace_where_must_cover_the_kept_rows(sail, tmp_path, format):
    table = Table(sail, tmp_path, format, ["day"])
    table.refuses("outside the option replaceWhere", NEW, "overwrite", {"replaceWhere": "day = 'mon'"})
    table.publish(NEW, "overwrite", {"replaceWhere": "day = 'tue'"})
    assert table.ids == [1, 3, 4]


def test_a_constraint_is_checked_before_the_quarantine_is_written(sail, tmp_path):
    table = Table(sail, tmp_path, "delta")
    sail.sql(f"CREATE TABLE constrained USING delta LOCATION '{table.uri}'").collect()
    sail.sql("ALTER TABLE constrained ADD CONSTRAINT small CHECK (id < 4)").collect()
    table.refuses("constraint small", NEW, "append")


def test_instants_are_partitions_on_sail_too(sail, tmp_path):
    target = {"path": str(tmp_path / "out"), "format": "delta"}
    for id, hour in [(1, 5), (2, 6), (3, 6)]:
        source = {"query": f"SELECT {id} AS id, 5 AS qty, TIMESTAMP '2025-11-02 0{hour}:30:00' AS ts"}
        gate(sail, tmp_path, source, target, "overwrite_partitions", partition_by="ts", batch=str(id))
    assert sorted(row["id"] for row in sail.read.load(f"file://{target['path']}", "delta").collect()) == [1, 3]


@pytest.mark.parametrize("partitioned_by", [[], ["qty"], ["day"]])
def test_a_delta_row_with_null_is_in_no_other_partition(sail, tmp_path, partitioned_by):
    table = Table(sail, tmp_path, "delta", partitioned_by, [*OLD, (8, 5, None)])
    table.publish(NEW, "overwrite_partitions", partition_by="day")
    assert table.ids == [1, 3, 4, 8]
    table.publish([(6, 5, "mon")], "overwrite", {"replaceWhere": "day < 'n'"}, batch="b2")
    assert table.ids == [3, 4, 6, 8]
    table.publish([(7, 5, None), (9, 5, "wed")], "overwrite_partitions", partition_by="day", batch="b3")
    assert table.ids == [4, 6, 7, 9]


def test_a_table_with_required_columns_gets_the_batchs_marks(sail, tmp_path):
    out = (tmp_path / "out").as_uri()
    sail.sql("SELECT 1L AS id, 5L AS qty, 'mon' AS day").write.format("delta").save(out)
    for _ in range(2):
        gate(sail, tmp_path, write_rows(tmp_path / "in.parquet", NEW), out, "append", quarantine=tmp_path / "bad")
    assert sorted(row["id"] for row in sail.read.load(out, "delta").collect()) == [1, 4]
