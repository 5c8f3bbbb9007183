"""airflow-dq quarantine --purge."""

import json
import shutil
import tempfile
from functools import partial
from unittest.mock import patch

import pytest

from airflow_dq import SuiteError
from airflow_dq._launch.processes import environment
from airflow_dq._launch.sessions import session
from airflow_dq._storage.write.writer import Writer
from airflow_dq.history import History, _events, _quarantines
from tests.helpers import POSITIVE, ROOT, checked_job, gate, ids, replay_job, rows_in, run
from tests.job import victim
from tests.loads.gates import LAX, Gate, day, write_csv
from tests.protocol.interruptions import changes_of, kill_before, moments_around, watching
from tests.protocol.places import Delta, Folder
from tests.retention.quarantines import ANN, IS_ANN, days_ago, files_with, fill, ids_in, people, place, purge
from tests.servers import PASSWORD


@pytest.mark.parametrize("format", ["parquet", pytest.param("json", marks=pytest.mark.stack)])
def test_a_person_is_removed_from_every_file_and_the_purge_is_recorded(spark, cli, tmp_path, format):
    bad = place(tmp_path, format)
    fill(spark, tmp_path, bad)
    untouched = {
        file: file.stat().st_mtime_ns
        for file in (tmp_path / "q/bad").iterdir()
        if files_with("cem", file.parent) == [str(file)]
    }
    # A publish that waits, and the remains of another program's write.
    waiting = checked_job(spark, tmp_path, people((7, 0, "ann")), tmp_path / "out", "append", quarantine=bad)
    shutil.copytree(tmp_path / "q/bad", tmp_path / "copy")
    (tmp_path / "copy").rename(tmp_path / "q/bad/_temporary")

    assert cli("quarantine q/bad --purge --dry-run --where", IS_ANN).stdout.startswith("2 rows would be removed")
    assert ids_in(spark, bad) == [2, 3, 4, 5]
    done = cli("quarantine q/bad --purge --user dpo --where", IS_ANN, "--reason", f"Request 7 of {ANN}")
    assert done.stdout == f"2 rows removed from {tmp_path}/q/bad\n", done.stderr
    assert ids_in(spark, bad) == [3, 4]
    assert files_with(ANN, tmp_path / "q") == []
    assert len(untouched) == 1 and untouched == {file: file.stat().st_mtime_ns for file in untouched}
    assert cli("quarantine q/bad").stdout.splitlines()[-1].split(maxsplit=7)[3:] == [
        "dpo",
        "2",
        "by",
        "email",
        "Request 7 of ***",
    ]

    run(spark, waiting)
    assert ids_in(spark, bad) == [3, 4, 7]


@pytest.mark.parametrize("format", ["parquet", "json", "delta", "iceberg"])
def test_everything_works_on_a_quarantine_that_a_purge_has_emptied(sail, cli, tmp_path, format):
    bad = place(tmp_path, format)
    fill(sail, tmp_path, bad)
    command = partial(cli, "quarantine q/bad --engine sail")
    told = json.loads(command("--purge", "--json", "--where", IS_ANN).stdout)
    assert (told["rows_removed"], ids_in(sail, bad)) == (2, [3, 4])
    advice = {"delta": f"VACUUM delta.`{bad['path']}`", "iceberg": "expire_snapshots"}
    assert advice.get(format, "None") in str(told["how_to_erase"])
    assert command("--purge", "--before", "2999-01-01").stdout.startswith("2 rows removed")
    assert command("--purge", "--where", IS_ANN).stdout.startswith("0 rows removed")
    (summary,) = json.loads(command("--json").stdout)
    assert (summary["rows"], [one["rows"] for one in summary["purges"]]) == (0, [2, 2, 0])
    assert run(sail, replay_job([LAX], tmp_path / "out", bad)).rows_moved == 0
    source = {"path": write_csv(tmp_path / "in.csv", "8,0"), "schema": "id LONG, qty LONG", "incremental": "id"}
    gate(sail, tmp_path, source, tmp_path / "next", "append", quarantine=bad)
    assert list(map(int, ids_in(sail, bad))) == [8]


def test_rows_that_were_staged_for_a_quarantine_that_does_not_exist_yet(sail, tmp_path):
    checked_job(sail, tmp_path, people((2, 0, "ann")), tmp_path / "out", "append", quarantine=tmp_path / "q/bad")
    assert files_with(ANN, tmp_path / "q")
    assert (purge(sail, tmp_path / "q/bad", IS_ANN).removed.rows, files_with(ANN, tmp_path / "q")) == (0, [])


def test_conditions_choose_exactly_their_rows(sail, cli, tmp_path):
    bad = tmp_path / "bad"
    with days_ago(100):
        fill(sail, tmp_path, bad)
    # In this batch id is text, of which one value fits no number, and there is a further column.
    text = write_csv(
        tmp_path / "in.csv", "A-17,0,o'hara,7 9007199254740993,0,,x 9007199254740992,0,ann,", "id,qty,email,zip"
    )
    job = checked_job(sail, tmp_path, text, tmp_path / "other", "append", quarantine=bad)
    run(sail, job)
    (tmp_path / "s.yaml").write_text("name: shop\nrules: [{kind: expression, name: never, sql: 'FALSE', action: drop}]")
    write_csv(tmp_path / "shop.csv", "2,1")
    assert cli("check s.yaml --source shop.csv --target shop --quarantine bad --engine sail").returncode == 0

    def would_remove(flags):
        done = cli(f"quarantine bad --engine sail --purge --dry-run --json {flags}")
        return json.loads(done.stdout)["suites"] if done.returncode == 0 else done.stderr

    assert would_remove("--where \"id = 'A-17'\"") == would_remove("--where \"email = 'o''hara'\"") == {"test": 1}
    assert would_remove("--where \"id = '2'\"") == {"shop": 1, "test": 1}
    assert would_remove("--where 'id = 2' --suite shop") == {"shop": 1}
    assert would_remove("--where \"id <> 'A-17' AND id = 9007199254740993\"") == {"test": 1}
    assert would_remove("--where \"zip <> '7'\"") == {"test": 1}, "NULL keeps a row"
    assert would_remove("--before 90d") == {"test": 4}
    assert would_remove("--before 90d --where \"email LIKE 'ann%'\"") == {"test": 2}
    assert would_remove("--where '_dq_at > now() - INTERVAL 1 DAY' --suite test") == {"test": 3}
    assert would_remove("--where \"exists(_dq_rules, r -> r = 'never')\"") == {"shop": 1}
    assert "compares id with a number or a time, but in 1 row that is other text" in would_remove("--where 'id = 2'")

    before = rows_in(bad)
    assert purge(sail, bad, "id = 'A-17'").removed.rows == 1
    assert len(rows_in(bad)) == len(before) - 1 and files_with("A-17", bad) == []
    assert run(sail, replay_job([LAX], tmp_path / "other", bad)).rows_moved == 2
    assert ids(tmp_path / "other") == ["9007199254740992", "9007199254740993"]


@pytest.mark.stack
def test_json_keeps_every_digit_and_fields_are_found_in_batches_of_other_shapes(spark, tmp_path):
    batches = [
        '{"id": 1, "qty": 0, "price": 0.10000000000000000001, "user": {"name": "ann"}}\n'
        '{"id": 2, "qty": 0, "price": 7, "user": {"name": "bob"}}',
        '{"id": 3, "qty": 0, "user": {"name": "ann", "phone": "0171"}}\n{"id": 4, "qty": 0, "user": {"name": "cem"}}',
    ]
    for format in ("json", "parquet"):
        bad = place(tmp_path / format, format)
        for number, lines in enumerate(batches):
            (source := tmp_path / f"{number}.json").write_text(lines)
            gate(spark, tmp_path, source, tmp_path / format / "out", "append", quarantine=bad, batch=f"b{number}")
        with pytest.raises(SuiteError, match=r"user\.phone holds text"):
            purge(spark, bad, "user.phone = 171")
        assert purge(spark, bad, "user.phone = '0171' OR price = 7").removed.rows == 2
        assert ids_in(spark, bad) == [1, 4] and files_with("0.10000000000000000001", tmp_path / format / "q")
        assert purge(spark, bad, "user.name IN ('ann', 'cem')").removed.rows == 2


def test_a_bad_request_changes_nothing_and_repeats_no_value(spark, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gate(spark, tmp_path, people((1, 5, "kim"), (2, 0, "ann")), tmp_path / "out", "append", quarantine=tmp_path / "bad")
    causes = {
        "--purge": "needs --where SQL or --before TIME",
        "--where 'id = 2'": "--where goes with --purge",
        "--purge --where ''": "it is empty",
        "--purge --before soon": "is no time",
        "--purge --where 'rand() < 2'": "not deterministic",
        "--purge --where 'id IN (SELECT 2)'": "subquery",
        "--purge --where '\"Email\" IS NOT NULL'": "Use backticks for a name",
        "--purge --where id": "not TRUE or FALSE",
        "--purge --where \"emial = 'secret'\"": "emial",
        "--purge --where \"id = 'secret'\"": "id holds numbers",
        "--purge --where 'email = 4711'": "email",
        "--purge --where \"_dq_at < 'secret'\"": "_dq_at has the type timestamp",
        "--purge --where \"email = = 'secret'\"": "--where: ",
        "--purge --where \"_dq_rules = 'secret'\"": "Error: ",
        "--purge --where \"raise_error(concat(email, 'secret')) IS NULL\"": "--where failed on a row",
        "--purge --where 'CAST(email AS INT) = 4711'": "Nothing was removed. --where failed on a row",
    }
    for flags, cause in causes.items():
        done = cli(f"quarantine bad {flags}")
        assert done.returncode == 2 and cause in done.stderr, (flags, done.stderr)
        assert not any(value in done.stderr for value in ("secret", "4711", ANN, "Traceback")), done.stderr
    assert "is not a quarantine" in cli("quarantine out --purge --where TRUE").stderr
    assert "does not exist" in cli("quarantine nowhere --purge --where TRUE").stderr
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad"), files_with("secret", tmp_path)) == ([1], [2], [])
    assert cli("quarantine bad --purge --where \"id IN ('2', 3)\"").stdout.startswith("1 row removed")


@pytest.mark.parametrize(
    "format", ["parquet", *(pytest.param(one, marks=pytest.mark.stack) for one in ("json", "delta", "iceberg"))]
)
def test_a_purge_that_is_killed_loses_no_other_row(sail, cli, tmp_path, format):
    bad, saved = place(tmp_path / "now", format), tmp_path / "saved"
    fill(sail, tmp_path / "now", bad)
    shutil.copytree(tmp_path / "now", saved)
    work = partial(purge, sail, bad, IS_ANN)
    followers = [
        lambda: None,
        partial(
            gate,
            sail,
            tmp_path / "now",
            people((9, 5, "max")),
            tmp_path / "now/out",
            "append",
            quarantine=bad,
            batch="thu",
        ),
        partial(run, sail, replay_job([POSITIVE], tmp_path / "now/out", bad)),
    ]
    with watching(0.05):
        for number in range(len(changes_of(work))):
            shutil.rmtree(tmp_path / "now")
            shutil.copytree(saved, tmp_path / "now")
            kill_before(number, work)
            assert ids_in(sail, bad) in ([2, 3, 4, 5], [2, 3, 4], [3, 4, 5], [3, 4]), number
            followers[number % 3]()
            assert number % 3 == 0 or ids_in(sail, bad) in ([2, 3, 4, 5], [3, 4]), "it is finished or undone"
            work()
            assert ids_in(sail, bad) == [3, 4]
            (summary,) = json.loads(cli("quarantine now/q/bad --engine sail --json").stdout)
            assert sum(one["rows"] for one in summary["purges"]) == 2, "each row is on record once"
            assert format in ("delta", "iceberg") or files_with(ANN, tmp_path / "now/q") == []


@pytest.mark.stack
def test_a_process_that_dies_outright_or_races_a_publish_loses_no_row(sail, tmp_path):
    bad = tmp_path / "q/bad"
    fill(sail, tmp_path, bad)
    assert victim.was_killed(victim.start(str(tmp_path / "q/.dq-ledger-bad"), bad, IS_ANN, work=purge))
    for number in range(6, 40, 3):
        victim.start(number, bad, IS_ANN, work=purge).join()
        assert {3, 4} <= set(ids(bad)) and len(ids(bad)) == len(set(ids(bad)))
    fill(sail, tmp_path, bad)
    racers = [victim.start(None, bad, IS_ANN, work=purge) for _ in range(2)]
    for n in (10, 11, 12):
        source = people((n, 0, "max"))
        racers.append(victim.start(None, tmp_path, source, tmp_path / "out", "append", quarantine=bad, batch=f"b{n}"))
    assert [victim.was_killed(racer) for racer in racers] == [False] * 5
    assert (ids(bad), files_with(ANN, tmp_path / "q")) == ([3, 4, 10, 11, 12], [])


def test_a_replay_that_was_killed_before_a_purge_doubles_no_row(sail, tmp_path):
    def start(name):
        out, bad = tmp_path / name / "out", tmp_path / name / "bad"
        gate(sail, tmp_path, people((1, 5, "kim"), (2, -20, "ann"), (3, -1, "bob")), out, "append", quarantine=bad)
        return out, bad, partial(run, sail, replay_job([LAX], out, bad))

    with watching(0.05):
        _, bad, replay = start("trial")
        # After the target's commit, and before the quarantine's is noted.
        number = moments_around(changes_of(replay), bad.with_name("out"))[-1]
        out, bad, replay = start("real")
        kill_before(number, replay)
        assert (ids(out), ids(bad)) == ([1, 3], [2, 3])
        purge(sail, bad, IS_ANN)
        with patch.object(Writer, "publish", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            replay()  # which has begun the move anew
        replay()
    assert (ids(out), ids(bad)) == ([1, 3], [])


def test_reruns_replays_and_the_pages_after_a_purge(sail, cli, tmp_path):
    source = write_csv(tmp_path / "in.csv", "1,5 2,0 3,-1 4,-20")
    one = Gate(sail, tmp_path, source=source)
    one.run(day(1))
    store = History(one.history)._store

    def on_the_pages():
        (entry,) = store.latest()
        sizes = _quarantines.sizes(store, "test", "test", [None])
        return [size.rows for size in sizes.values()], _events.holdings(store, entry, [None])[0].replayed

    assert cli("quarantine out_bad --purge --where 'id = 2' --history history.db --engine sail").returncode == 0
    assert on_the_pages() == ([2], 0)
    (tmp_path / "s.yaml").write_text(json.dumps({"name": "test", "rules": [{**LAX, "action": "drop"}]}))
    assert cli("replay s.yaml --target out --quarantine out_bad --history history.db --engine sail").returncode == 0
    assert (one.ids, on_the_pages()) == (("1 3", "4"), ([1], 1))
    write_csv(source, "1,5 3,-2 4,6")
    one.run(day(1))
    assert (one.rows(), on_the_pages()) == (("1:5 4:6", "3:-2"), ([1], 0))


def test_an_incremental_gate_does_not_load_a_purged_row_again(sail, tmp_path):
    source = write_csv(tmp_path / "in.csv", "1,5 2,0 3,0")
    one = Gate(sail, tmp_path, source={"path": source, "incremental": "id"})
    one.run(day(1))
    Folder(tmp_path / "out_bad", sail).compact()
    purge(sail, tmp_path / "out_bad", "id = 2")
    write_csv(source, "1,5 2,0 3,0 4,0")
    one.run(day(2))
    assert one.ids == ("1", "3 4")


def test_a_purge_does_not_make_a_merge_doubt_its_batches(sail, tmp_path):
    latest, other = write_csv(tmp_path / "latest.csv", "1,5 2,0"), write_csv(tmp_path / "other.csv", "7,5")
    one = Gate(sail, tmp_path, Delta, mode="merge", key=["id"], source=latest)
    one.run(day(1))
    one.run(day(2), source=other)
    purge(sail, tmp_path / "out_bad", "id = 2")
    write_csv(latest, "1,5 3,5")
    one.run(day(3))
    assert one.ids == ("1 3 7", "")


@pytest.mark.parametrize("name", ["written/appended/quarantine", "ledgers/appended_bad"])
def test_the_quarantines_of_earlier_releases(sail, tmp_path, name):
    shutil.copytree(ROOT / "tests/released", tmp_path, dirs_exist_ok=True)
    first, *others = rows_in(tmp_path / name)
    key = next(iter(first))
    assert purge(sail, tmp_path / name, f"{key} = {first[key]}").removed.rows == 1
    assert rows_in(tmp_path / name) == others != []


@pytest.mark.stack
def test_a_partitioned_catalog_table(apache, tmp_path):
    columns = "id LONG, qty LONG, _dq_rules ARRAY<STRING>, _dq_suite STRING, _dq_batch STRING, _dq_at TIMESTAMP"
    apache.sql(f"CREATE TABLE purged ({columns}, email STRING) USING parquet PARTITIONED BY (qty)")
    fill(apache, tmp_path, {"table": "purged"})
    gate(
        apache,
        tmp_path,
        people((7, 0, "ann"), (8, 0, "max")),
        tmp_path / "out",
        "append",
        quarantine={"table": "purged"},
    )
    for where, left in {f"qty = 0 AND {IS_ANN}": [3, 4, 8], "TRUE": []}.items():
        purge(apache, {"table": "purged"}, where)
        assert sorted(row.id for row in apache.table("purged").collect()) == left


@pytest.mark.stack
def test_postgresql(apache, postgres, psql, cli, tmp_path, monkeypatch):
    login = {"db": {"url": f"jdbc:postgresql://127.0.0.1:{postgres}/postgres", "user": "dq", "password": PASSWORD}}
    monkeypatch.setenv("AIRFLOW_CONN_DB", f"postgres://dq:{PASSWORD}@127.0.0.1:{postgres}/postgres")
    bad = {"jdbc": {"conn_id": "db", "table": "purged"}}
    with days_ago(100):
        fill(apache, tmp_path, bad, credentials=login)
    done = cli("quarantine --conn-id db --table purged --purge --user dpo --where", IS_ANN)
    assert "2 rows removed" in done.stdout and "VACUUM" in done.stdout, done.stderr
    assert psql("SELECT id FROM purged ORDER BY id") == ["3", "4"]
    assert "dpo" in cli("quarantine --conn-id db --table purged").stdout
    writing = {"quarantine": bad, "quarantine_retention": "90d", "credentials": login}
    assert gate(apache, tmp_path, people((7, 0, "max")), tmp_path / "out", "append", **writing).expired.rows == 2
    assert psql("SELECT id FROM purged") == ["7"]


@pytest.mark.stack
def test_a_folder_in_an_object_store(s3, tmp_path):
    with environment(s3[0]), session("sail", {}) as spark:
        fill(spark, tmp_path, "s3://lake/purged/bad")
        assert purge(spark, "s3://lake/purged/bad", IS_ANN).removed.rows == 2
        assert sorted(row.id for row in spark.read.parquet("s3://lake/purged/bad").collect()) == [3, 4]
    keys = [found["Key"] for found in s3[1].list_objects_v2(Bucket="lake", Prefix="purged/")["Contents"]]
    assert len([key for key in keys if key.endswith(".parquet")]) == 2


def test_a_purge_tells_of_rows_that_stay_and_may_have_been_meant(sail, cli, tmp_path):
    write_csv(tmp_path / "in.csv", [(1, 0, ANN), (2, 0, f" {ANN.upper()} "), (3, "n/a", "kim")], "id,qty,email")
    gate(sail, tmp_path, tmp_path / "in.csv", tmp_path / "out", "append", quarantine=tmp_path / "bad", allow_empty=True)
    done = cli("quarantine bad --engine sail --purge --suite tset --where", IS_ANN)
    assert "no rows of suite 'tset'. Did you mean 'test'?" in done.stderr
    done = cli("quarantine bad --engine sail --purge --where", IS_ANN)
    assert "stays in 1 row. To remove that too, compare lower(trim(email))" in done.stderr
    assert ANN not in done.stderr.lower()
    done = cli("quarantine bad --engine sail --purge --where", IS_ANN.replace("email", "lower(trim(email))"))
    assert ("stays" in done.stderr, ids(tmp_path / "bad")) == (False, ["3"])
    assert "use try_cast()" in cli("quarantine bad --engine sail --purge --where 'qty < 1'").stderr
    assert cli("quarantine bad --engine sail --purge --where 'try_cast(qty AS INT) < 1'").stdout.startswith("0 rows")
