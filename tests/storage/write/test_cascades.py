"""A publish to PostgreSQL changes no other rows through a foreign key."""

import os
import subprocess

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._storage.write.database import DatabaseTarget
from tests.helpers import gate
from tests.servers import PASSWORD, eventually

pytestmark = pytest.mark.stack
CUSTOMERS = "CREATE TABLE customers (id int PRIMARY KEY, qty int, day text, made timestamptz DEFAULT now(), note json)"
ORDERS = 'CREATE TABLE "Orders" (customer int REFERENCES customers ON DELETE {})'


@pytest.fixture
def publish(apache, postgres, psql, tmp_path):
    def publish(values, mode, table="customers", user="dq", **more):
        url = f"jdbc:postgresql://127.0.0.1:{postgres}/postgres"
        source = {"query": f"SELECT * FROM VALUES {values} AS t(id, qty, day)"}
        target, login = {"jdbc": {"conn_id": "db", "table": table}}, {"url": url, "user": user, "password": PASSWORD}
        gate(apache, tmp_path, source, target, mode, credentials={"db": login}, quarantine=tmp_path / "bad", **more)

    return publish


def test_only_a_delete_of_a_referenced_row_is_refused(publish, psql, tmp_path):
    psql(f"{CUSTOMERS}; {ORDERS.format('CASCADE')}; INSERT INTO customers VALUES (1, 5, 'mon'), (2, 5, 'tue')")
    psql('INSERT INTO "Orders" VALUES (1)')
    with pytest.raises(JobError, match=r'table "Orders" refer, and ON DELETE CASCADE .* Use mode merge'):
        publish("(1, 6, 'mon'), (3, 0, 'mon')", "overwrite")
    with pytest.raises(JobError, match='First delete those rows of "Orders"'):
        publish("(1, 6, 'gone'), (3, 0, 'mon')", "merge", key="id", delete_when="day = 'gone'")
    assert not (tmp_path / "bad").exists()
    publish("(4, 5, 'tue')", "overwrite_partitions", partition_by="day")
    publish("(1, 7, 'mon'), (4, 5, 'gone')", "merge", key="id", delete_when="day = 'gone'", batch="b2")
    assert (psql("SELECT id, qty FROM customers"), psql('TABLE "Orders"')) == (["1|7"], ["1"])


def test_a_rerun_with_the_same_rows_changes_nothing(publish, psql):
    psql(f"{CUSTOMERS}; {ORDERS.format('SET NULL')}")
    publish("(1, 5, 'mon'), (2, 5, NULL)", "append")
    psql('INSERT INTO "Orders" VALUES (1)')
    before = psql("SELECT xmin, * FROM customers")
    publish("(2, 5, NULL), (1, 5, 'mon')", "append")
    with pytest.raises(JobError, match="ON DELETE SET NULL"):
        publish("(1, 5, 'mon')", "append")
    assert (psql("SELECT xmin, * FROM customers"), psql('TABLE "Orders"')) == (before, ["1"])


def test_partitions_and_references_to_the_table_itself(publish, psql):
    psql(
        "CREATE TABLE staff (id int PRIMARY KEY, qty int REFERENCES staff ON DELETE CASCADE, day text) "
        "PARTITION BY RANGE (id); CREATE TABLE early PARTITION OF staff FOR VALUES FROM (0) TO (10);"
        "CREATE TABLE late PARTITION OF staff DEFAULT; INSERT INTO staff VALUES (1, 1, 'mon'), (11, 1, 'tue')"
    )
    with pytest.raises(JobError, match="table staff refer"):
        publish("(1, 1, 'wed')", "overwrite", table="early")
    publish("(1, 1, 'wed'), (12, 1, 'wed')", "overwrite", table="staff")  # every row that refers goes anyway
    psql("CREATE TABLE desks (owner int REFERENCES late ON DELETE SET DEFAULT); INSERT INTO desks VALUES (12)")
    with pytest.raises(JobError, match="table desks refer"):
        publish("(1, 1, 'thu')", "overwrite", table="staff")
    assert psql("SELECT id FROM staff ORDER BY id") == ["1", "12"]


def test_a_child_that_the_role_cannot_read_is_not_taken_for_empty(publish, psql):
    psql(f"{CUSTOMERS}; {ORDERS.format('CASCADE')}; INSERT INTO customers VALUES (1, 5, 'mon')")
    psql(f"DROP ROLE IF EXISTS cascader; CREATE ROLE cascader LOGIN PASSWORD '{PASSWORD}'")
    psql("GRANT ALL ON SCHEMA public TO cascader; GRANT ALL ON customers TO cascader")
    with pytest.raises(JobError, match='Let it read all of "Orders"'):
        publish("(2, 5, 'mon')", "overwrite", user="cascader")


def test_a_child_row_that_arrives_during_the_commit_stops_it(publish, psql, postgres, monkeypatch):
    psql(f"{CUSTOMERS}; {ORDERS.format('CASCADE')}; INSERT INTO customers VALUES (1, 5, 'mon')")
    # It commits only once the publish waits for it.
    waits = "LOOP EXIT WHEN EXISTS (SELECT FROM pg_locks WHERE NOT granted); PERFORM pg_sleep(0.05); END LOOP"
    late = f"""SET statement_timeout = '60s'; INSERT INTO "Orders" VALUES (1); DO 'BEGIN {waits}; END'"""
    rivals = []

    def set_up(target):
        command = ["psql", f"postgresql://dq@127.0.0.1:{postgres}/postgres", "-Xqc", late]
        rivals.append(subprocess.Popen(command, env=os.environ | {"PGPASSWORD": PASSWORD}))
        eventually(lambda: psql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))

    monkeypatch.setattr(DatabaseTarget, "set_up", set_up)
    with pytest.raises(JobError, match='table "Orders" refer'):
        publish("(1, 6, 'mon')", "overwrite")
    assert [rival.wait() for rival in rivals] == [0]
    assert (psql("SELECT qty FROM customers"), psql('TABLE "Orders"')) == (["5"], ["1"])
