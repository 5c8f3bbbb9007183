"""The lock by itself, on a local folder."""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.ledger import lock as locks
from airflow_dq._storage.ledger.entries import FolderEntries
from airflow_dq._storage.ledger.holder import Holder
from airflow_dq._storage.ledger.lock import Lock, read_state


@pytest.fixture
def entries(tmp_path):
    return FolderEntries(LocalStore(), str(tmp_path / "ledger"))


def lock_of(entries, **holder):
    return Lock(entries, Holder("a test", **holder), "the target")


def test_the_lock_has_one_holder_at_a_time(entries):
    def count(_):
        with lock_of(entries) as lock:
            lock.state.tries["n"] = lock.state.tries.get("n", 0) + 1
            lock.save()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(120)))
    assert read_state(entries).tries == {"n": 120}
    assert len(entries.names()) == 1


def test_a_holder_that_died_on_this_machine_is_not_waited_for(entries, monkeypatch):
    monkeypatch.setattr(locks, "MAX_WAIT_SECONDS", 0)
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    entries.put("000000000001-a.lock", Holder("a killed batch", pid=dead.pid).to_json())
    if not Holder("").machine:
        pytest.skip("needs Linux")
    with lock_of(entries), pytest.raises(JobError, match=r"has been busy .* with a test"):
        lock_of(entries).__enter__()


@pytest.mark.parametrize("clock_error", [-3600, 3600])
def test_a_silent_holder_loses_the_lock_whatever_its_clock_says(entries, monkeypatch, clock_error):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.2)
    content = {"work": "elsewhere", "machine": "another", "heartbeat": time.time() + clock_error}
    entries.put("000000000001-a.lock", json.dumps(content))
    with lock_of(entries) as lock:
        assert [name for name in entries.names() if name.endswith(".lock")] == [lock.name]


@pytest.mark.parametrize("trouble", ["a slow clock", "reads that meet a heartbeat"])
def test_a_live_holder_keeps_the_lock(entries, monkeypatch, trouble):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)
    monkeypatch.setattr(locks, "MAX_WAIT_SECONDS", 1)
    entries.put("000000000001-a.lock", "")
    beats = itertools.count()

    def read(name):
        beat = next(beats)
        if trouble != "a slow clock" and beat % 2:
            raise OSError("RemoteFileChangedException")
        return json.dumps({"work": "elsewhere", "machine": "another", "heartbeat": beat})

    monkeypatch.setattr(entries, "read", read)
    with pytest.raises(JobError, match="has been busy"):
        lock_of(entries).__enter__()


def test_a_retry_takes_over_from_a_try_that_still_runs_whose_state_then_does_not_count(entries, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.2)
    with lock_of(entries, batch="b", started=1) as first:
        with lock_of(entries, batch="b", started=2) as retry:
            retry.state.unfinished = ["the retry's"]
            retry.save()
        first.state.unfinished = ["the first try's"]
        with pytest.raises(JobError, match="took over the target"):
            first.save()
    assert read_state(entries).unfinished == ["the retry's"]


def test_a_state_that_was_cut_off_is_skipped_and_a_newer_format_is_refused(entries):
    entries.put("000000000001-000001.state", '{"format":1,"unfinished":["a"],"added_later":1}')
    entries.put("000000000001-000002.state", '{"format":1,"unfin')
    assert read_state(entries).unfinished == ["a"]
    entries.put("000000000002-000001.state", '{"format":2}')
    with pytest.raises(JobError, match="newer release"):
        read_state(entries)
