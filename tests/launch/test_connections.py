"""A connection's extras apply here as they do in Airflow's hooks."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_dq._airflow import monitoring
from airflow_dq._launch import connections
from tests.helpers import check_job, gate, run
from tests.history.test_store import usual
from tests.servers import PASSWORD, free_port, require, serving


@pytest.fixture
def connect(postgres, monkeypatch):
    def connect(**extra):
        login = {"host": "127.0.0.1", "port": postgres, "schema": "postgres", "login": "dq", "password": PASSWORD}
        monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps({"conn_type": "postgres", **login, "extra": extra}))
        monkeypatch.setenv("AIRFLOW__DQ__HISTORY_CONN_ID", "db")

    return connect


def test_a_search_path_holds_for_a_source_and_for_the_history(apache, psql, connect):
    psql("DROP SCHEMA IF EXISTS own CASCADE; CREATE SCHEMA own; CREATE TABLE own.t AS SELECT 1 AS qty")
    psql("CREATE TABLE t (qty int)")
    connect(options="-c search_path=own", cursor="dictcursor", keepalives_idle=60, connect_timeout=5)
    job = check_job({"jdbc": {"conn_id": "db", "table": "t"}}, with_fingerprints=False)
    assert run(apache, job, connections.credentials(job.locations)).rows == 1
    assert monitoring.configured().entries(last=1) == []
    assert psql("SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'dq\\_%'") == ["own"]


def test_with_iam_the_hook_gives_the_password(psql, connect, monkeypatch):
    from airflow.sdk import Connection

    connect(iam=True, aws_conn_id="aws")
    monkeypatch.setenv("AIRFLOW_CONN_DB", os.environ["AIRFLOW_CONN_DB"].replace(PASSWORD, "stale"))
    hook = SimpleNamespace(get_iam_token=lambda found: (found.login, PASSWORD, found.port))
    monkeypatch.setattr(Connection, "get_hook", lambda _: hook)
    assert monitoring.configured().entries(last=1) == []


def test_a_connect_connection_keeps_its_extras(monkeypatch):
    from pyspark.sql.connect.client import DefaultChannelBuilder

    extra = {"use_ssl": True, "x-databricks-cluster-id": "0102-ab;c"}
    server = {"conn_type": "spark_connect", "host": "127.0.0.1", "port": 1, "password": "t0ken", "extra": extra}
    monkeypatch.setenv("AIRFLOW_CONN_SERVER", json.dumps(server))
    channel = DefaultChannelBuilder(connections.connect_url(connections.get("server"))[0])
    assert (channel.secure, channel.token, list(channel.metadata())) == (
        True,
        "t0ken",
        [("x-databricks-cluster-id", "0102-ab;c")],
    )


def test_the_history_works_behind_pgbouncer(postgres, psql, tmp_path):
    program = require(
        shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "pgbouncer (apt install pgbouncer)"
    )
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        settings = f"listen_addr=127.0.0.1\nlisten_port={port}\nunix_socket_dir=\nauth_type=any\npool_mode=transaction"
        database = f"* = host=127.0.0.1 port={postgres} user=dq password={PASSWORD}"
        Path(folder, "ini").write_text(f"[databases]\n{database}\n[pgbouncer]\n{settings}\ndefault_pool_size=1\n")
        as_another = ["-u", "nobody"] if os.geteuid() == 0 else []  # it refuses to run as root
        with serving([program, *as_another, f"{folder}/ini"], port, tmp_path / "log"):
            store = usual(f"postgresql://dq@127.0.0.1:{port}/postgres", range(1))._store
            for _ in range(2):
                with store.transaction() as connection:  # psycopg prepares a statement that it runs often
                    counts = [connection.exec_driver_sql("SELECT count(*) FROM dq_checks").scalar() for _ in range(9)]
            assert counts == [1] * 9


def test_two_roles_publish_to_one_table(apache, postgres, psql, tmp_path):
    psql("CREATE TABLE t (id bigint, qty bigint)")
    logins = {}
    for role in ("first", "second"):
        psql(f"DROP ROLE IF EXISTS {role}; CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        psql(f"GRANT ALL ON SCHEMA public TO {role}; GRANT ALL ON t TO {role}")
        logins[role] = {
            "db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": role, "password": PASSWORD}
        }
    for qty, role in enumerate(("first", "second", "first"), 1):
        source, target = {"query": f"SELECT 1L AS id, {qty}L AS qty"}, {"jdbc": {"conn_id": "db", "table": "t"}}
        gate(apache, tmp_path, source, target, "append", credentials=logins[role])
        assert psql("SELECT qty FROM t") == [str(qty)]
