"""The condition for a batch's partitions selects the rows that share one with it, and no others."""

import pytest

from airflow_dq._storage.write import partitions
from airflow_dq._storage.write.partitions import PartitionField
from tests.helpers import session_settings


@pytest.mark.parametrize(
    ("kind", "transform", "before", "first", "last", "after"),
    [
        ("DATE", "years", "2023-12-31", "2024-01-01", "2024-12-31", "2025-01-01"),
        ("DATE", "months", "2024-01-31", "2024-02-01", "2024-02-29", "2024-03-01"),
        ("DATE", "months", "9999-11-30", "9999-12-01", "9999-12-31", "2024-03-01"),
        (
            "TIMESTAMP",
            "days",
            "1969-12-30 23:59:59Z",
            "1969-12-31 00:00:00Z",
            "1969-12-31 23:59:59.9Z",
            "1970-01-01 00:00:00Z",
        ),
        (
            "TIMESTAMP",
            "hours",
            "2025-11-02 05:59:59Z",
            "2025-11-02 06:00:00Z",
            "2025-11-02 06:59:59Z",
            "2025-11-02 07:00:00Z",
        ),
        (
            "TIMESTAMP_NTZ",
            "hours",
            "2025-03-09 01:59:59",
            "2025-03-09 02:00:00",
            "2025-03-09 02:59:59",
            "2025-03-09 03:00:00",
        ),
        ("BINARY", None, "a", "b", "b", "c"),
        ("DOUBLE", None, "0.3", "0.30000000000000004", "0.30000000000000004", "NaN"),
    ],
)
def test_a_partition_has_exact_bounds(apache, kind, transform, before, first, last, after):
    values = ", ".join(f"({n}, CAST('{text}' AS {kind}))" for n, text in enumerate([before, first, last, after]))
    with session_settings(apache, {"spark.sql.session.timeZone": "America/New_York"}):
        table = apache.sql(f"SELECT * FROM VALUES {values}, (4, NULL) AS t(id, at)")
        fields = [PartitionField("at", transform)]
        keys = partitions.count(table.where("id = 2"), fields)
        condition = partitions.condition(table.schema, fields, keys, partitions.SqlDialect())
        assert [row["id"] for row in table.where(condition).collect()] == [1, 2]
