"""The entry point. The command runs in a child process, so that however that ends, a crash exits with 2.

Python, typer, rich and some native libraries exit with 1, which means a halt. Sail aborts its whole process when it
runs out of memory. This module imports only the standard library, because imports can fail too.
"""

import mmap
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from typing import NoReturn

NO_VERDICT = 2
_UNTOLD = 255
_STOPS = (signal.SIGINT, signal.SIGTERM)


def main() -> NoReturn:
    try:
        told = mmap.mmap(-1, 1)  # the command's exit code, which both processes see
        told[0] = _UNTOLD
        orphaned, lifeline = os.pipe()
        if child := os.fork():
            _wait_for(child, told)
            os._exit(NO_VERDICT if told[0] == _UNTOLD else told[0])
        os.close(lifeline)
        threading.Thread(target=_end_with_the_parent, args=[orphaned], daemon=True).start()
        _stop_on_signals()
        from airflow_dq._cli import commands

        told[0] = commands.run()
    except BaseException:
        with suppress(Exception):
            traceback.print_exc()
    sys.exit(NO_VERDICT)


def _wait_for(child: int, told: mmap.mmap) -> None:
    def pass_on(number: int, frame: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in _STOPS:
        signal.signal(number, pass_on)
    with suppress(ChildProcessError):  # it has ended, and the caller made this process ignore SIGCHLD
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if told[0] == _UNTOLD and ending != NO_VERDICT:
            how = f"by a signal ({signal.strsignal(-ending)})" if ending < 0 else f"with the code {ending}"
            print(f"Error: The command crashed {how}. Is there enough memory?", file=sys.stderr)


def _end_with_the_parent(orphaned: int) -> None:
    """A command that was killed must not go on to publish."""
    os.read(orphaned, 1)
    os.kill(os.getpid(), signal.SIGKILL)


def _stop_on_signals() -> None:
    """By an exception, so that Spark is stopped and staged files are removed."""

    def stop(number: int, frame: object) -> None:
        for other in _STOPS:  # a signal to the process group comes twice
            signal.signal(other, lambda *_: None)
        raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(NO_VERDICT)

    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
