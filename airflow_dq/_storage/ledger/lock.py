"""A lock with a stored state, made of nothing but writes and listings, so that it works on every store.

Each holder has a higher number than all before it. Its entries are `<number>-<random>.lock` and
`<number>-<count>.state`. The state with the highest name counts.

A holder writes a state first, and looks for a higher number afterwards. Whoever takes the lock over writes
its number first, and reads the state afterwards. So either the new holder finds that state, or the old one
finds that it has lost and does not act on it.
"""

from __future__ import annotations

import random
import re
import threading
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress

from airflow_dq._core.errors import JobError
from airflow_dq._storage.ledger.entries import Entries
from airflow_dq._storage.ledger.holder import Holder
from airflow_dq._storage.ledger.loads import Loads
from airflow_dq._storage.ledger.state import State

LEASE_SECONDS = 30.0  # a holder that is silent for so long loses the lock
MAX_WAIT_SECONDS = 6 * 3600
_HEARTBEATS_PER_LEASE = 6
_MOST_RECORDS_IN_STATE = 20
_ENTRY = re.compile(r"(\d{12})-\w+\.(lock|state)")


def read_state(entries: Entries, names: list[str] | None = None) -> State:
    names = entries.names() if names is None else names
    while True:
        for name in sorted(_of_kind(names, "state"), reverse=True):
            if state := State.from_json(entries.read(name) or "", str(entries)):
                return state
        # A newer state may have replaced those that were listed.
        earlier, names = names, entries.names() if _of_kind(names, "state") else names
        if _of_kind(names, "state") == _of_kind(earlier, "state"):
            return State()


def newest_state(names: Iterable[str]) -> str:
    """Its name, which changes whenever the lock is taken or a state is saved."""
    return max(_of_kind(names, "state"), default="")


class Lock:
    """Entering waits for the lock. `loads` and `state` are then the ledger's, and `save` stores them."""

    loads: Loads
    found: str  # the newest state before it was taken
    is_rehearsed = False

    def __init__(self, entries: Entries, holder: Holder, target: str) -> None:
        self.entries = entries
        self.name = ""
        self._holder = holder
        self._target = target
        self._number = 0
        self._saves = 0
        self._names: list[str] = []
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    @property
    def state(self) -> State:
        return self.loads.state

    def __enter__(self) -> Lock:
        try:
            self._acquire()
            self._heart.start()
            self.found = newest_state(self._names)
            self.loads = Loads(self.entries, read_state(self.entries, self._names))
            self.save()  # from now on, a state that an earlier holder writes late is not the highest
        except BaseException:
            self.leave()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def leave(self) -> None:
        self._released.set()
        if self._heart.is_alive():
            self._heart.join()
        if self.name:
            with suppress(Exception):  # the lease ends it then
                self.entries.remove(self.name)

    def save(self) -> None:
        """Store the state. If this returns, every later holder finds it."""
        self._saves += 1
        version = f"{self._number:012}-{self._saves:06}"
        name = f"{version}.state"
        older = [old for old in _of_kind(self._names, "state") if old < name]
        self._require_held(self.entries.put(name, self.state.to_json(), remove=older))
        if self._saves == 1 or len(self.state.records) > _MOST_RECORDS_IN_STATE:
            self.loads.file(version)

    def require_held(self) -> None:
        self._require_held(self.entries.names())

    def _require_held(self, names: list[str]) -> None:
        self._names = names
        if self.name not in names or _highest(names) > self._number:
            raise JobError(
                f"Another try or run took over {self._target}, because this one was silent for {LEASE_SECONDS:.0f} "
                "seconds or was retried. This one has stopped. Unless its retry has finished, run it again."
            )

    def _acquire(self) -> None:
        while True:
            names = self._wait_for_holder()
            self._number = _highest(names) + 1
            self.name = f"{self._number:012}-{uuid.uuid4().hex}.lock"
            self._names = self.entries.put(self.name, self._holder.to_json())
            if _highest(name for name in self._names if name != self.name) < self._number:
                break
            self.entries.remove(self.name)  # another wants it too, and may give way as well
            time.sleep(random.SystemRandom().uniform(0.02, 0.3))
        for lost in _of_kind(self._names, "lock"):
            if _highest([lost]) < self._number:
                self.entries.remove(lost)

    def _wait_for_holder(self) -> list[str]:
        """Return a listing in which no lock is in force."""
        began = time.monotonic()
        last_change: dict[str, tuple[str, float]] = {}  # by this machine's clock alone: another's may be wrong
        while True:
            names, now = self.entries.names(), time.monotonic()
            newest = _highest(names)
            in_force = []
            for name in _of_kind(names, "lock"):
                if _highest([name]) == newest:
                    content = self._content_of(name)
                    holder = Holder.from_json(content)
                    if name not in last_change or last_change[name][0] != content:
                        last_change[name] = content, now
                    silence = now - last_change[name][1]
                    is_replaced = self._holder.is_retry_of(holder) and now - began > LEASE_SECONDS
                    if not (holder.has_ended or silence > LEASE_SECONDS or is_replaced):
                        in_force.append(holder)
            if not in_force:
                return names
            if now - began > MAX_WAIT_SECONDS:
                raise JobError(
                    f"Nothing was written: {self._target} has been busy for {MAX_WAIT_SECONDS // 3600} hours, now "
                    f"with {in_force[0].work}. Run this again when that has ended."
                )
            time.sleep(min(0.05 + (now - began) / 10, LEASE_SECONDS / _HEARTBEATS_PER_LEASE))

    def _content_of(self, lock: str) -> str:
        """S3A fails to read a file that is rewritten meanwhile, as by a heartbeat."""
        with suppress(Exception):
            return self.entries.read(lock) or ""
        return ""

    def _beat(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _HEARTBEATS_PER_LEASE):
            with suppress(Exception):  # if it keeps failing, the next save finds out whether the lock was lost
                self.entries.refresh(self.name, self._holder.to_json())


class RehearsedLock(Lock):
    """It is never taken. Each state that it should save goes to `steps`, with its ledger."""

    is_rehearsed = True

    def __init__(self, loads: Loads, steps: list[list[str]]) -> None:
        super().__init__(loads.entries, Holder(""), "")
        self.loads, self._steps = loads, steps

    def save(self) -> None:
        self._steps.append([str(self.entries), self.state.to_json()])

    def require_held(self) -> None:
        pass


def _of_kind(names: Iterable[str], kind: str) -> list[str]:
    return sorted(found[0] for found in map(_ENTRY.fullmatch, names) if found and found[2] == kind)


def _highest(names: Iterable[str]) -> int:
    return max((int(found[1]) for found in map(_ENTRY.fullmatch, names) if found), default=0)
