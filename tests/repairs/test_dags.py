"""No green run vouches for rows that were not repaired."""

import pyarrow
import pytest
from pyarrow import parquet

import airflow_dq as dq
from tests.helpers import ids, rows_in, write_rows

KNOWN = {"kind": "in_set", "name": "known", "column": "day", "values": ["mon"], "action": "drop"}
SUITE = {"name": "orders", "repairs": {"day": "lower(trim(day))"}, "rules": [KNOWN]}
ONLY_REPAIRS = {"name": "orders", "repairs": SUITE["repairs"]}
ROWS = [(1, 5, " Mon "), (2, 5, "mon"), (3, 5, "SUN")]


def days(folder):
    return sorted((row["id"], row["day"]) for row in rows_in(folder))


def test_a_gate_publishes_repaired_rows_and_tells_of_them(airflow, tmp_path):
    write_rows(tmp_path / "in/rows.parquet", ROWS)
    body = """
    quality_gate("g", suite=SUITE, source=f"{FOLDER}/in", target=f"{FOLDER}/out", quarantine=f"{FOLDER}/bad",
                 mode="append", partition_by="day", **ENGINE)
    """
    run = airflow.run(body, SUITE=SUITE, FOLDER=tmp_path)
    assert (days(tmp_path / "out"), days(tmp_path / "bad")) == ([(1, "mon"), (2, "mon")], [(3, "SUN")])
    (repair,) = run.returned("g.check")["repairs"]
    assert (repair["column"], repair["rows_changed"], repair["outcome"]) == ("day", 2, "pass")
    assert "records" not in repair and "Failed casts" in run.log


def test_a_child_finds_its_parent_by_the_repaired_key(airflow, tmp_path):
    parquet.write_table(pyarrow.table({"id": ["#1", "#2"]}), tmp_path / "parents.parquet")
    parquet.write_table(pyarrow.table({"id": [10, 11], "parent": [" 1", " 3"]}), tmp_path / "children.parquet")
    body = """
    from airflow_dq import quality_gates

    def table(name, **suite):
        places = {"target": f"{FOLDER}/{name}", "quarantine": f"{FOLDER}/bad_{name}"}
        return {"suite": {"name": name, **suite}, "source": f"{FOLDER}/{name}.parquet", **places, "mode": "append"}

    known = {"kind": "exists_in", "column": "parent", "reference": "parents", "reference_columns": ["id"],
             "action": "drop"}
    quality_gates("shop", {
        "parents": table("parents", repairs={"id": "try_cast(substr(id, 2) AS INT)"}),
        "children": table("children", repairs={"parent": "try_cast(trim(parent) AS INT)"}, rules=[known]),
    }, **ENGINE)
    """
    run = airflow.run(body, FOLDER=tmp_path)
    assert [ids(tmp_path / name) for name in ("parents", "children", "bad_children")] == [[1, 2], [10], [11]]
    assert [repair["column"] for repair in run.returned("shop.check")["repairs"]] == ["parents.id", "children.parent"]


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ('quality_gate("g", suite=SUITE, source="/in")', "Add target, or pass report_only=True"),
        (
            "from airflow_dq import audit_gate\n"
            'audit_gate("g", suite=SUITE, table="db.t", write=lambda staging: step("job", op_args=[staging.table]))',
            "Put that SQL into the job and remove repairs",
        ),
    ],
)
def test_a_gate_that_cannot_publish_repairs_is_refused(airflow, body, says):
    assert says in airflow.parse_error(body, SUITE=ONLY_REPAIRS)


def test_a_branch_lets_nothing_read_the_unrepaired_source_unless_it_only_reports(airflow, tmp_path):
    write_rows(tmp_path / "in/rows.parquet", ROWS)
    body = """
    check = SparkCheckOperator(task_id="check", suite=SUITE, source=SOURCE, **ENGINE)
    check >> PolicyBranchOperator(task_id="branch", check_task_id="check") >> step("load")
    quality_gate("g", suite=SUITE, source=SOURCE, report_only=True, **ENGINE) >> step("tell")
    """
    run = airflow.run(body, SUITE=ONLY_REPAIRS, SOURCE=tmp_path / "in")
    assert (run.states["branch"], run.states["load"], run.states["tell"]) == ("failed", "upstream_failed", "success")
    assert "nothing here publishes the repaired rows" in run.log


@pytest.mark.stack
def test_a_stream_publishes_repaired_rows_and_adds_up_its_batches(apache, tmp_path):
    write_rows(tmp_path / "in/1.parquet", ROWS)
    write_rows(tmp_path / "in/2.parquet", [(4, 5, "MON")])
    arrivals = apache.readStream.schema("id BIGINT, qty BIGINT, day STRING").option("maxFilesPerTrigger", 1)
    stream = dq.split_stream(arrivals.parquet(str(tmp_path / "in")), SUITE, quarantine=str(tmp_path / "bad"))
    report = stream.run(str(tmp_path / "out"), checkpoint=tmp_path / "checkpoint")
    assert (days(tmp_path / "out"), days(tmp_path / "bad")) == ([(1, "mon"), (2, "mon"), (4, "mon")], [(3, "SUN")])
    assert [repair.message for repair in report.repairs] == ["It changes 3 of 4 rows (75%)"]


def test_a_decorated_function_returns_repaired_rows(sail, tmp_path):
    rows = sail.createDataFrame(ROWS, "id INT, qty INT, day STRING")
    orders = dq.expectations(SUITE, quarantine=str(tmp_path / "bad"))(lambda: rows)
    assert sorted((row.id, row.day) for row in orders().collect()) == [(1, "mon"), (2, "mon")]
    assert days(tmp_path / "bad") == [(3, "SUN")]
