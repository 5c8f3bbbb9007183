"""One job's folder in the work location, as its task sees it."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from airflow_dq._core import driver_protocol, wire
from airflow_dq._core.errors import JobError
from airflow_dq._core.jobs import Answer, Request, Result
from airflow_dq._launch.work_files import WorkFiles
from airflow_dq._suite.location import NAME_THE_ACCOUNT, for_spark, lacks_azure_account

HEARTBEAT_SECONDS = 30.0


@dataclass(frozen=True)
class JobFolder:
    files: WorkFiles
    path: str
    owner: str  # the same for all tries of a task
    follows_a_try: bool = False  # whose job may still be running

    @property
    def uri(self) -> str:
        """The driver's name for it."""
        return for_spark(self.path)

    def read(self, name: str) -> str | None:
        return self.files.read(f"{self.path}/{name}")

    def write(self, name: str, text: str) -> None:
        self.files.write(f"{self.path}/{name}", text)

    def delete(self) -> None:
        self.files.delete(self.path)

    def ask(self, request: Request) -> None:
        if lacks_azure_account(self.path):
            raise JobError(f"work_dir: {NAME_THE_ACCOUNT}, with any conn_id@ before the container.")
        self.write(driver_protocol.REQUEST, wire.dumps(request))

    def answer(self, request: Request) -> Result | None:
        """None if the driver has given none."""
        answered = self.read(driver_protocol.ANSWER)
        if answered is None:
            return None
        answer = wire.loads(answered, Answer)
        if answer.request != request.fingerprint:
            raise JobError(f"The report in {self.uri} answers another plan than this task's.")
        return answer.result

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Show a remote driver that its task lives."""
        count, ended = itertools.count(), threading.Event()

        def beat() -> None:
            self.write(driver_protocol.HEARTBEAT, f"{HEARTBEAT_SECONDS} {next(count)}")

        def keep_beating() -> None:
            while not ended.wait(HEARTBEAT_SECONDS):
                with suppress(Exception):  # the driver forgives a few
                    beat()

        beat()
        heart = threading.Thread(target=keep_beating, daemon=True)
        heart.start()
        try:
            yield
        finally:
            ended.set()
            heart.join()
