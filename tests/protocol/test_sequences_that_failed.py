"""Short sequences that once lost or doubled rows."""

import errno
import itertools
import os
import signal
import subprocess
from dataclasses import replace

import pytest

from airflow_dq._core.errors import JobError
from tests.job.victim import Worker
from tests.protocol.interruptions import Try, changes_of, moments_around, watching
from tests.protocol.loads import Load, batch, perform
from tests.protocol.model import Merge, Publish, Replay, Row
from tests.protocol.places import Delta, Folder

LEASE = 0.3


def test_a_batch_is_appended_once_to_a_delta_table_without_batch_columns(sail, tmp_path):
    load = Load(sail, tmp_path, Delta, Folder, is_partitioned=False)
    load.do(batch("z", [1, 9], "overwrite"), batch("a", [2, 3]), batch("a", [2, 3]))
    assert load.ids == ([1, 2], [3, 9])


def test_a_row_of_a_compacted_quarantine_is_replayed_once(sail, tmp_path):
    load = Load(sail, tmp_path, Folder)
    load.do(batch("a", [1, 2]), batch("b", [3, 4]))
    load.quarantine.compact()
    assert [load.do(Replay(0, batches=names)).rows_moved for names in [("a",), (), ()]] == [1, 1, 0]
    assert load.ids == ([1, 2, 3, 4], [])


def test_a_delta_table_can_be_overwritten_after_a_replay(sail, tmp_path):
    load = Load(sail, tmp_path, Delta, Folder, is_partitioned=False)
    load.do(batch("a", [1, 2], "overwrite"), Replay(0), batch("b", [3, 4], "overwrite"))
    assert load.ids == ([3], [4])


@pytest.mark.parametrize("kind", [Folder, Delta])
def test_a_rerun_empties_a_partition_for_which_it_keeps_no_row(sail, tmp_path, kind):
    load, strict = Load(sail, tmp_path, kind, Folder), batch("a", [1, 2], "overwrite_partitions")
    load.do(replace(strict, least=0), strict)
    assert load.ids == ([1], [2])
    load.do(Replay(0))
    assert load.ids == ([1, 2], [])


def test_a_stopped_process_cannot_commit_after_its_retry(sail, tmp_path):
    with watching(LEASE), Worker(LEASE) as worker:
        for kind, mode in [(Folder, "append"), (Folder, "overwrite"), (Delta, "append")]:
            first, retry = batch("a", [1, 2, 3], mode), batch("a", [4, 5, 6], mode)
            rehearsal, load = (Load(sail, tmp_path / f"{kind.__name__}-{mode}-{n}", kind, Folder) for n in "12")
            number = _first_change_after_the_quarantines_commit(rehearsal, first)
            worker.begin(perform, load.gate, first, number=number, signal=signal.SIGSTOP)
            assert worker.stops()
            assert load.ids == ([], [3])
            load.do(retry)
            worker.resume()
            assert isinstance(worker.result(), JobError)
            assert load.ids == ([4, 5], [6])


def _first_change_after_the_quarantines_commit(load, step):
    return moments_around(changes_of(lambda: load.do(step)), load.quarantine.path)[-1]


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "out").mkdir()
    try:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs the right to mount a tmpfs")
    yield
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk_that_is_the_target_keeps_its_old_rows(sail, tmp_path, small_disk):
    load, old, new = Load(sail, tmp_path, Folder), batch("a", [1, 2], "overwrite"), batch("b", [3, 4], "overwrite")
    load.do(old)
    with pytest.raises(JobError):
        load.do(replace(new, rows=(new.rows[0]._replace(tag=os.urandom(1_500_000).hex()), new.rows[1])))
    assert load.ids == ([1], [2])
    assert sum(file.stat().st_size for file in load.target.path.rglob("*")) < 100_000, "the room is free again"
    load.do(new)
    assert load.ids == ([3], [2, 4])


class DiskFills(Try):
    """From its n-th write on, no write has room. Files can still be moved and deleted."""

    def before(self, change):
        if not change.startswith(("move", "swap", "delete")):
            self.changes.append(change)
            if len(self.changes) > self.number:
                self.was_interrupted = True
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_disk_that_fills_at_any_write_leaves_the_old_rows_or_the_new(sail, tmp_path):
    load, seen = Load(sail, tmp_path, Folder), set()
    load.do(batch("a", [0, 1, 2], "overwrite"))
    with watching(LEASE):
        for number in itertools.count():
            old, new = load.ids[0], [10 * number + n for n in (3, 4, 5)]
            with DiskFills(number) as attempt:
                result = perform(sail, load.gate, batch("a", new, "overwrite"))
            assert load.ids[0] == new[:2] or (load.ids[0] == old and isinstance(result, JobError))
            seen.add(load.ids[0] == old)
            if not attempt.was_interrupted:
                break
    assert (load.ids, seen) == ((new[:2], new[2:]), {True, False})


def test_a_rerun_takes_back_a_delete_that_had_lost(sail, tmp_path):
    load, merge = Load(sail, tmp_path, Delta, Folder, is_partitioned=False), Merge(ordered=True, deletes=True)
    late_delete, other = Row(1, 1, "mon", 1, "D", "late"), Row(2, 1, "mon", 1, "U", "other")
    load.do(Publish("a", (Row(1, 1, "mon", 5, "U", "new"),), "merge", merge=merge))
    load.do(*(Publish("b", rows, "merge", merge=merge) for rows in [(late_delete, other), (other,)]))
    assert load.ids == ([1, 2], [])
