"""What a lock's entry says about its holder, and whether that holder still runs."""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path


def _this_machine() -> str:
    """Equal for processes that see the same process ids. Empty where the system does not tell."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return ""


@dataclass(frozen=True)
class Holder:
    work: str  # for messages, such as "batch 'b1' of suite 'orders'"
    batch: str = ""
    started: float = 0.0
    machine: str = field(default_factory=_this_machine)
    pid: int = field(default_factory=os.getpid)
    heartbeat: float = 0.0  # it only has to change

    def to_json(self) -> str:
        return json.dumps({**asdict(self), "heartbeat": time.time()})

    @classmethod
    def from_json(cls, content: str) -> Holder:
        try:
            return cls(**json.loads(content))
        except (ValueError, TypeError):  # it is being written just now
            return cls("another publish", machine="")

    @property
    def has_ended(self) -> bool:
        """Known only on the holder's own machine."""
        if not self.machine or self.machine != _this_machine():
            return False
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # another user's
            pass
        with suppress(OSError):  # an orphan stays a zombie in a container without an init process
            return Path(f"/proc/{self.pid}/stat").read_bytes().rpartition(b") ")[2].startswith(b"Z")
        return False

    def is_retry_of(self, other: Holder) -> bool:
        return bool(self.batch) and self.batch == other.batch and self.started > other.started
