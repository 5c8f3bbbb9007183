import json
import subprocess
import sys
from collections import Counter

import pytest
from pyspark.errors import StreamingQueryException

import airflow_dq as dq
from airflow_dq._core.errors import JobError
from airflow_dq.history import History
from tests import manual
from tests.helpers import POSITIVE, ROOT, counts, ids, rows_in, suite
from tests.inline.test_decorators import three
from tests.inline.victim import SUITE, arrivals


def land(folder, *batches):
    (folder / "in").mkdir(exist_ok=True)
    for rows in batches:
        lines = (json.dumps(dict(zip(["id", "qty", "day"], row, strict=True))) for row in rows)
        (folder / "in" / f"{rows[0][0]}.json").write_text("\n".join(lines))


def test_warn_drop_and_halt(apache, tmp_path):
    history = History(tmp_path / "history.db")
    orders = dq.expectations(name="s", quarantine=tmp_path / "bad", history=history)(
        three(lambda: arrivals(apache, tmp_path))
    )

    def run():
        return orders().run(tmp_path / "out", checkpoint=tmp_path / "checkpoint")

    land(tmp_path, [(1, 5, "a"), (2, 5, None)], [(3, 0, "a"), (4, 5, "a")])
    report = run()
    assert (report.verdict, report.rows, counts(report), orders.report) == ("drop", 4, [1, 1, 0], report)
    assert (run().verdict, run().rows) == ("pass", 0)

    land(tmp_path, [(5, 5, "a"), (6, 0, "a"), (100, 5, "a")])
    for _ in range(2):
        with pytest.raises(dq.Halted, match="small_id"):
            run()
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1, 2, 4], [3])
    assert sorted(entry.verdict for entry in history._store.entries(last=9, suite="s")) == ["drop", "halt", "warn"]


def test_a_key_stays_unique_across_micro_batches(apache, tmp_path):
    land(tmp_path, [(1, 5, "a"), (2, 5, "a")], [(3, 5, "a"), (2, 5, "a")])
    rules = suite({"kind": "not_exists_in", "column": "id", "reference": "target"})
    stream = dq.split_stream(arrivals(apache, tmp_path), rules, quarantine=tmp_path / "bad")
    with pytest.raises(dq.SuiteError, match="is the gate's target"):
        stream.run(print, checkpoint=tmp_path / "checkpoint")
    assert stream.run(tmp_path / "out", checkpoint=tmp_path / "checkpoint").rows_dropped == 1
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1, 2, 3], [2])


def test_a_lost_checkpoint_doubles_nothing(apache, tmp_path):
    land(tmp_path, [(1, 5, "a"), (2, 0, "a")])
    stream = dq.split_stream(arrivals(apache, tmp_path), suite(POSITIVE), quarantine=tmp_path / "bad")
    stream.run(tmp_path / "out", checkpoint=tmp_path / "lost")
    with pytest.raises(JobError, match=r"checkpoint is new.*2 rows"):
        stream.run(tmp_path / "out", checkpoint=tmp_path / "new")
    assert (ids(tmp_path / "out"), ids(tmp_path / "bad")) == ([1], [2])


@pytest.mark.stack
def test_a_stream_that_is_killed_and_restarted_gives_the_batch_result(apache, tmp_path):
    land(tmp_path, *([(n, 5, "a"), (n, 5, "a"), (n + 10, 0, "a")] for n in (1, 2, 3)))
    # First with a micro-batch's quarantine written and its target not, then with both and no checkpoint.
    for commits in (3, 4):
        victim = subprocess.run([sys.executable, "-m", "tests.inline.victim", tmp_path, str(commits)], cwd=ROOT)
        assert victim.returncode == -9
    stream = dq.split_stream(arrivals(apache, tmp_path), SUITE, quarantine=tmp_path / "bad")
    assert stream.run(tmp_path / "out", checkpoint=tmp_path / "checkpoint").rows == 3

    batch = dq.split(apache.read.json(str(tmp_path / "in")), SUITE)
    assert Counter(ids(tmp_path / "out")) == Counter(row.id for row in batch.kept.collect())
    assert ids(tmp_path / "bad") == sorted(row.id for row in batch.dropped.collect()) == [11, 12, 13]


def test_unique_sees_one_micro_batch_and_a_function_is_a_target(apache, tmp_path):
    land(tmp_path, [(1, 5, "a"), (2, 5, "a")], [(3, 5, "a")])
    seen = []
    stream = dq.split_stream(arrivals(apache, tmp_path), suite({"kind": "unique", "column": "day"}), discard=True)
    writer = stream.writer(lambda kept, number: seen.append(kept.count()), checkpoint=tmp_path / "checkpoint")
    writer.trigger(availableNow=True).start().awaitTermination()
    assert (seen, stream.report.rows_dropped) == ([1, 1], 1)


def test_in_a_task_each_micro_batch_has_a_time_of_its_own(apache, airflow, tmp_path):
    land(tmp_path, [(1, 5, "a")], [(2, 5, "a")])
    body = """
    import airflow_dq as dq
    from pathlib import Path
    from pyspark.sql import SparkSession
    from tests.inline.victim import SUITE, arrivals

    @task
    def load():
        stream = dq.split_stream(arrivals(SparkSession.active(), Path(HERE)), SUITE, discard=True)
        stream.run(lambda kept, number: None, checkpoint=f"{HERE}/checkpoint")

    load()
    """
    assert airflow.run(body, HERE=tmp_path).state == "success"
    first, second = airflow.history._store.entries(last=9)
    assert first.at < second.at


def test_a_halt_stops_a_query_that_the_user_started(apache, tmp_path):
    land(tmp_path, [(1, 0, "a")])
    stream = dq.split_stream(arrivals(apache, tmp_path), suite({**POSITIVE, "action": "halt"}))
    with pytest.raises(StreamingQueryException, match="halted"):
        stream.writer(tmp_path / "out", checkpoint=tmp_path / "checkpoint").start().awaitTermination()
    assert (stream.report.verdict, rows_in(tmp_path / "out")) == ("halt", [])


def test_refusals(apache, sail, tmp_path):
    land(tmp_path)
    rows = arrivals(apache, tmp_path)
    with pytest.raises(dq.SuiteError, match="nowhere to go"):
        dq.split_stream(rows, suite(POSITIVE))
    with pytest.raises(dq.SuiteError, match="no column 'nope'"):
        dq.split_stream(rows, suite({**POSITIVE, "column": "nope"}), discard=True).writer("out", checkpoint=tmp_path)
    with pytest.raises(dq.SuiteError, match="Use split"):
        dq.split_stream(sail.range(1), suite(POSITIVE), discard=True)
    with pytest.raises(dq.SuiteError, match="split_stream"):
        dq.check(rows, suite(POSITIVE))
    with pytest.raises(JobError, match="Spark Connect and Sail"):
        dq.split_stream(sail.readStream.format("rate").load(), suite(POSITIVE), discard=True)


def test_the_manuals_example(apache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The JVM keeps the folder in which it started.
    example = manual.blocks("spark-jobs.md", "python")[3].replace('"landing"', repr(str(tmp_path / "landing")))
    exec(example, {"spark": apache})
    assert (ids(tmp_path / "silver/orders"), ids(tmp_path / "quarantine/orders")) == ([1], [2])
