"""Tables that another program made get no new column. tests/stack has Delta and Iceberg on Apache Spark."""

import pytest

from tests.protocol.neighbours import CASES, Theirs
from tests.protocol.places import Delta, Iceberg, postgresql


@pytest.mark.parametrize("kind", [Delta, Iceberg])
@pytest.mark.parametrize("case", CASES)
def test_a_users_table_on_sail(sail, tmp_path, kind, case):
    case(Theirs(sail, tmp_path, kind))


def test_a_rerun_is_exact_after_some_rows_were_deleted(sail, tmp_path):
    table = Theirs(sail, tmp_path, Delta)
    table.publish("a", [(1, 5, "mon"), (2, 5, "mon")])
    table.sql("DELETE FROM $table WHERE id = 1")
    assert "earlier run" in table.publish("a", [(1, 5, "mon"), (2, 5, "mon")]).remark
    table.publish("a", [(1, 5, "mon"), (2, 6, "mon")])
    assert table.rows == [(1, 5, ""), (2, 6, "")]


@pytest.mark.stack
@pytest.mark.parametrize("case", CASES)
def test_a_users_table_in_postgresql(apache, postgres, psql, tmp_path, case):
    case(Theirs(apache, tmp_path, postgresql(postgres, psql)))
