"""A kill at each step of the commit: what readers see then, and after the retry."""

import shutil
from functools import partial

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._launch.processes import environment
from airflow_dq._launch.sessions import session
from airflow_dq._storage.fs.arrow_store import ArrowStore
from tests.helpers import checked_job, gate, ids, run, write_rows
from tests.job import victim
from tests.protocol.interruptions import changes_of, kill_before, moments_around, watching
from tests.servers import PASSWORD

OLD = [(1, 5, "mon"), (2, 5, "tue"), (3, 0, "tue")]
NEW = [(4, 5, "mon"), (5, 5, "tue"), (6, 0, "tue")]
MODES = ["overwrite", "overwrite_partitions", "append"]


def states_after_kills(spark, folder, mode, place, read, lease=0.05, every=1):
    """Publish OLD, then NEW as the same batch, killed one step later each time. Return what readers saw.

    tests/protocol also kills between the steps that readers cannot see.
    """
    old, new = write_rows(folder / "old.parquet", OLD), write_rows(folder / "new.parquet", NEW)
    target, quarantine = place("out"), place("bad")

    def publish(source):
        return partial(gate, spark, folder, source, target, mode, quarantine=quarantine, partition_by="day")

    seen = []
    with watching(lease):
        for source in (old, new, old):  # from then on, each publish files as many records in the ledger
            publish(source)()
        addresses = [given["path"] if isinstance(given, dict) else given for given in (target, quarantine)]
        *moments, last = moments_around(changes_of(publish(new)), *addresses)
        for number in [*moments[::every], last]:
            publish(old)()
            kill_before(number, publish(new))
            kept, dropped = read(target), read(quarantine)
            assert set(kept) <= {1, 2, 4, 5}, "no unjudged row"
            assert len(kept) == len(set(kept)), "no row twice"
            assert dropped == [6] or kept == [1, 2], "the quarantine comes first"
            seen.append(kept)
            publish(new)()
            assert (read(target), read(quarantine)) == ([4, 5], [6]), "the retry completes the commit"
    assert (seen[0], seen[-1]) == ([1, 2], [4, 5])
    return {tuple(kept) for kept in seen}


@pytest.mark.parametrize("mode", MODES)
def test_a_local_folder(sail, tmp_path, mode):
    seen = states_after_kills(sail, tmp_path, mode, lambda name: tmp_path / name, ids)
    assert not list(tmp_path.rglob(".dq-staging*"))
    if mode == "overwrite":
        assert seen == {(1, 2), (4, 5)}
    if mode == "overwrite_partitions":
        assert seen == {(1, 2), (2, 4), (4, 5)}, "each partition is the old one or the new one"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_lake_table_is_the_old_one_or_the_new_one(sail, tmp_path, format, mode):
    def place(name):
        return {"path": (tmp_path / name).as_uri(), "format": format}

    def read(table):
        return sorted(row["id"] for row in sail.read.load(table["path"], format).collect())

    assert states_after_kills(sail, tmp_path, mode, place, read) == {(1, 2), (4, 5)}


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_kill_while_a_lake_table_is_written(sail, tmp_path, format):
    table = {"path": (tmp_path / "out").as_uri(), "format": format}
    gate(sail, tmp_path, write_rows(tmp_path / "old.parquet", OLD), table, "overwrite")
    new = {"query": "SELECT id, 1L AS qty, 'mon' AS day FROM range(300000)"}
    assert victim.was_killed(victim.start(str(tmp_path / "out"), tmp_path, new, table, "overwrite"))
    assert sail.read.load(table["path"], format).count() in (2, 300_000)
    gate(sail, tmp_path, new, table, "overwrite")
    assert sail.read.load(table["path"], format).count() == 300_000


@pytest.mark.stack
@pytest.mark.long
def test_a_folder_in_an_object_store(s3, tmp_path):
    variables, client = s3

    def read(uri):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        prefix = uri.removeprefix("s3://lake/")
        for found in client.list_objects_v2(Bucket="lake", Prefix=f"{prefix}/").get("Contents", []):
            if found["Key"].endswith(".parquet"):
                file = tmp_path / "copy" / found["Key"].removeprefix(f"{prefix}/")
                file.parent.mkdir(parents=True, exist_ok=True)
                client.download_file("lake", found["Key"], file)
        return ids(tmp_path / "copy")

    with environment(variables), session("sail", {}) as spark:
        seen = states_after_kills(
            spark, tmp_path, "overwrite", lambda name: f"s3://lake/kill/{name}", read, lease=0.5, every=3
        )
    assert all(set(kept) <= {1, 2} or set(kept) <= {4, 5} for kept in seen), "old and new rows never mix"


@pytest.mark.stack
def test_a_commit_to_an_object_store_is_finished_without_the_source(s3, tmp_path, monkeypatch):
    source, target, move = write_rows(tmp_path / "in.parquet", NEW), "s3://lake/finished/out", ArrowStore.move

    def move_and_die(*arguments):
        move(*arguments)
        raise KeyboardInterrupt

    with environment(s3[0]), session("sail", {}) as spark:
        job = checked_job(spark, tmp_path, source, target, "append", quarantine=tmp_path / "bad", partition_by="day")
        source.unlink()
        with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):
            dying.setattr(ArrowStore, "move", move_and_die)
            run(spark, job)
        assert run(spark, job).rows_kept == 2
        assert (sorted(row.id for row in spark.read.parquet(target).collect()), ids(tmp_path / "bad")) == ([4, 5], [6])


def test_postgresql_keeps_the_old_rows_when_its_session_dies_in_the_commit(apache, postgres, psql, tmp_path):
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    psql(
        """CREATE TABLE kept AS SELECT 1::bigint id, 5::bigint qty, 'mon' AS day;
        CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NEW; END';
        CREATE TRIGGER die AFTER INSERT ON kept FOR EACH ROW EXECUTE FUNCTION die()"""
    )
    arguments = (
        apache,
        tmp_path,
        write_rows(tmp_path / "new.parquet", NEW),
        {"jdbc": {"conn_id": "db", "table": "kept"}},
    )
    with pytest.raises(JobError):
        gate(*arguments, "overwrite", credentials=login)
    assert psql("SELECT id FROM kept") == ["1"]
    psql("DROP TRIGGER die ON kept")
    gate(*arguments, "overwrite", credentials=login)
    assert psql("SELECT id FROM kept ORDER BY id") == ["4", "5"]


def test_batches_at_the_same_time_leave_each_other_alone(tmp_path):
    sources = [write_rows(tmp_path / f"{n}.parquet", [(n, 5, "mon"), (10 + n, 0, "mon")]) for n in range(4)]
    writers = [
        victim.start(None, tmp_path, source, tmp_path / "out", "append", quarantine=tmp_path / "bad", batch=source.stem)
        for source in sources
    ]
    assert not any([victim.was_killed(writer) for writer in writers])  # noqa: C419  (wait for all)
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([0, 1, 2, 3], [10, 11, 12, 13])
