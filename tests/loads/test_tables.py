from functools import partial

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import session_settings
from tests.jvm import INTERPRETED
from tests.loads.gates import Gate
from tests.loads.tables import *  # noqa: F403
from tests.loads.tables import MERGE, merge
from tests.protocol.places import Delta, postgresql


@pytest.fixture(params=["sail", pytest.param("postgresql", marks=pytest.mark.stack)])
def table_gate(request, tmp_path):
    settings = {"spark.sql.session.timeZone": "America/Denver"}
    if request.param == "postgresql":
        settings |= INTERPRETED | {"spark.sql.shuffle.partitions": "1"}
        spark, kind = request.getfixturevalue("apache"), postgresql(*map(request.getfixturevalue, ("postgres", "psql")))
    else:
        spark, kind = request.getfixturevalue("sail"), Delta
    with session_settings(spark, settings):
        yield partial(Gate, spark, tmp_path, kind)


def test_a_table_that_is_moved_needs_its_ledger(sail, tmp_path):
    gate = Gate(sail, tmp_path, Delta, **MERGE)
    merge(gate, "mon", "1,5,1,I 1,0,2,U")
    gate.target.path = gate.target.path.rename(tmp_path / "moved")
    for step in (gate.replay, lambda: merge(gate, "tue", "2,5,1,I")):
        with pytest.raises(JobError, match=r"Move \S+/.dq-ledger-out to \S+/.dq-ledger-moved"):
            step()
    (tmp_path / ".dq-ledger-out").rename(tmp_path / ".dq-ledger-moved")
    gate.replay()
    assert gate.rows() == ("1:0", "")
