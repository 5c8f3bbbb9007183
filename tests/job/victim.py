"""Work on a Sail in a process of its own, which can be killed or stopped outright at a chosen moment."""

import multiprocessing
import os
import signal
import threading
from pathlib import Path

import psutil
import pysail.spark  # noqa: F401  (loaded once, before the victims are forked)
from pyspark.sql.connect import session as _connect  # noqa: F401

from airflow_dq._core.errors import JobError, SuiteError
from airflow_dq._launch.sessions import session
from tests.helpers import gate
from tests.protocol.interruptions import Try, watching

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__])


def die(_=None):
    os.kill(os.getpid(), signal.SIGKILL)


def _die_at_a_new_file(folder):
    before = set(Path(folder).rglob("*"))

    def watch():
        while set(Path(folder).rglob("*")) <= before:
            pass
        die()

    threading.Thread(target=watch, daemon=True).start()


def _work(work, when, variables, arguments, options):
    os.environ.update(variables)
    if isinstance(when, str):
        _die_at_a_new_file(when)
    with session("sail", {}) as spark, watching(), Try(when, die):
        work(spark, *arguments, **options)


def start(when, *arguments, work=gate, variables=None, **options):
    """`when` is the number of a change, a folder in which a file is about to appear, or None for never."""
    process = _PROCESSES.Process(target=_work, args=(work, when, variables or {}, arguments, options))
    process.start()
    return process


def was_killed(process):
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _serve(pipe, lease):
    with session("sail", {"spark.sql.session.timeZone": "UTC"}) as spark, watching(lease):
        pipe.send("ready")
        while True:
            pipe.send(_answer(spark, *pipe.recv()))


def _answer(spark, work, arguments, number, sent, delay):
    timer = threading.Timer(delay, os.kill, (os.getpid(), sent))
    try:
        with Try(number, lambda _: timer.start() if delay else timer.run()):
            return work(spark, *arguments)
    except (JobError, SuiteError) as error:
        return error
    finally:
        if timer.is_alive():
            timer.join()


class Worker:
    """A process that takes one piece of work after another, until it is killed."""

    def __init__(self, lease=None):
        self._pipe, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(theirs, lease))
        self._process.start()
        theirs.close()
        assert self._pipe.recv() == "ready"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    def begin(self, work, *arguments, number=None, signal=None, delay=0):
        """The process sends itself the signal `delay` seconds after it comes to the change with this number."""
        self._pipe.send((work, arguments, number, signal, delay))

    def stops(self):
        """Wait until it is stopped or has finished, and say which."""
        while not self._pipe.poll(0.01):
            if psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED:
                return True
        return False

    def resume(self):
        os.kill(self._process.pid, signal.SIGCONT)

    def result(self):
        """What the work returned, the error that it raised, or None if the process was killed."""
        assert self._pipe.poll(120), "the worker hangs"
        try:
            return self._pipe.recv()
        except EOFError:
            assert was_killed(self._process)
            return None
