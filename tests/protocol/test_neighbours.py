"""Tables that another program made get no new column. tests/stack has Delta and Iceberg on Apache Spark."""

import pytest

from tests.protocol.neighbours import CASES, Theirs
from tests.protocol.places import Delta, Iceberg, postgresql


@pytest.mark.parametrize("kind", [Delta, Iceberg])
@pytest.mark.parametrize("case", CASES)
def test_a_users_table_on_sail(sail, tmp_path, kind, case):
    case(Theirs(sail, tmp_path, kind))


@pytest.mark.stack
@pytest.mark.parametrize("case", CASES)
def test_a_users_table_in_postgresql(apache, postgres, psql, tmp_path, case):
    case(Theirs(apache, tmp_path, postgresql(postgres, psql)))
