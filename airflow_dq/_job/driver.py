"""What the job's script starts: reads a request from the work location, and writes its answer beside it."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from airflow_dq._core import driver_protocol, secrets, wire
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import Answer, Request, Result, failure_in, with_scratch
from airflow_dq._job import driver_session, lifeline, runner
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.local_store import LocalStore
from airflow_dq._storage.fs.stores import Store


def main(arguments: Sequence[str]) -> None:
    """It ends well by returning: some services take any SystemExit for a failure. They also add arguments."""
    lifeline.end_with_local_task()
    flags = dict(zip(arguments, arguments[1:]))
    folder = flags.get(driver_protocol.FOLDER_FLAG)
    if not folder:
        raise SystemExit("The job was started without its arguments. Give the operator job.arguments.")
    key = flags.get(driver_protocol.KEY_FLAG) or os.environ.pop(driver_protocol.KEY_VARIABLE, "")
    # On the task's machine, the secrets come first: the work location may need them.
    local_file = os.environ.pop(driver_protocol.SEALED_VARIABLE, None)
    opened = secrets.unseal(_read(LocalStore(), local_file) or "", key) if local_file else {}
    store = driver_session.store_of(folder, opened.get("conf", {}))
    asked = _read(store, f"{folder}/{driver_protocol.REQUEST}")
    if asked is None:
        raise SystemExit(f"The driver cannot see {folder}, or its task has ended. {driver_protocol.SHARE_WORK_DIR}")
    request, answer_file = wire.loads(asked, Request), f"{folder}/{driver_protocol.ANSWER}"
    sealed = _read(store, f"{folder}/{driver_protocol.SEALED}")
    with ExitStack() as cleanup:
        if answered := _read(store, answer_file):  # the job was started twice
            result = wire.loads(answered, Answer).result
        else:
            lifeline.end_with_heartbeat(store, f"{folder}/{driver_protocol.HEARTBEAT}")
            result = _run(request, folder, secrets.unseal(sealed, key) if sealed else opened, cleanup)
            if answered := _read(store, answer_file):  # and its other start was quicker
                result = wire.loads(answered, Answer).result
            elif store.kind(f"{folder}/{driver_protocol.REQUEST}"):
                store.write(answer_file, wire.dumps(Answer(request.fingerprint, result)).encode())
        if sealed:
            store.delete(f"{folder}/{driver_protocol.SEALED}")
    failure = failure_in(result, request.job)
    # The task fails on a broken suite without a retry, which it could not if its operator had failed first.
    if failure and failure.kind != SuiteError.__name__:
        raise SystemExit("\n".join(failure.lines))


def _run(request: Request, folder: str, opened: dict[str, Any], cleanup: ExitStack) -> Result:
    hidden = opened.get("conf", {})
    try:
        spark = cleanup.enter_context(driver_session.session({**request.conf, **hidden}, request.default_conf))
    except Exception as error:
        return runner.failure(error, list(hidden.values()))
    job = with_scratch(request.job, f"{folder}/{uuid.uuid4().hex[:12]}")  # not that of another start
    return runner.run(SparkEnvironment(spark, opened.get("credentials", {})), job, hidden.values())


def _read(store: Store, path: str) -> str | None:
    if not store.kind(path):
        return None
    with store.open(path) as file:
        return file.read().decode()
