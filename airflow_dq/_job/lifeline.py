"""Ends a driver whose task has died. Such a task cannot stop its job, which could then commit beside the retry."""

from __future__ import annotations

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from airflow_dq._core import driver_protocol
from airflow_dq._storage.fs.stores import Store

_MISSED_BEATS = 10


def end_with_local_task() -> None:
    host, _, task = os.environ.get(driver_protocol.OWNER_VARIABLE, "").rpartition(":")
    if host != socket.gethostname():
        return
    launcher = os.getppid()

    def watch() -> None:
        with suppress(ProcessLookupError):
            while os.getppid() == launcher:
                with suppress(PermissionError):
                    os.kill(int(task), 0)
                time.sleep(0.2)
        if os.getppid() == launcher and "PYSPARK_GATEWAY_PORT" in os.environ:
            os.kill(launcher, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_heartbeat(store: Store, file: str) -> None:
    """A task that waits for a remote driver keeps changing this file. No two clocks are compared."""

    def beat() -> bytes:
        with suppress(Exception), store.open(file) as content:  # it may be in the middle of a change, or gone
            return content.read()
        return b""

    def watch() -> None:
        last, missed, seconds = b"", 0, 1.0
        while missed < _MISSED_BEATS:
            if (now := beat()) not in (b"", last):
                last, missed, seconds = now, 0, float(now.split()[0])
            time.sleep(seconds)
            missed += 1
        print("The task that waits for this job has gone silent, so the job ends.", file=sys.stderr, flush=True)
        os._exit(1)

    if store.kind(file):
        threading.Thread(target=watch, daemon=True).start()
