"""Iceberg and Delta behind a Spark Connect server, which resolves a whole query at once."""

import pytest

from tests.stack.audits import Audited, insert, overwrite
from tests.stack.lake import through_connect

pytestmark = pytest.mark.lake


def test_a_rerun_tells_the_rows_of_a_commit_from_those_of_its_table(tmp_path):
    with through_connect(tmp_path) as spark:
        table = Audited(spark, tmp_path, "iceberg")
        checked = table.judge("d1", insert((4, 6, "wed")))
        table.sql(insert((9, 5, "wed")))
        table.publish(checked)
        assert table.load("d1", insert((4, 7, "wed"))) == ("pass", 1)
        assert table.rows == [(1, 5), (2, 5), (3, 5), (4, 7), (9, 5)]
        delta = Audited(spark, tmp_path, "delta")
        assert delta.load("d1", overwrite((3, 6, "tue"))) == ("pass", 1)
        assert delta.rows == [(1, 5), (2, 5), (3, 6)]
