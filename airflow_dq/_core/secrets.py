"""Keeps passwords out of what can be read on the way to a Spark driver."""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterable
from typing import Any

KEY_VARIABLE = "AIRFLOW_DQ_PAD"
_SECRET_NAME = re.compile(
    r"(?i)(passw(or)?d|passphrase|pwd|secret|token|credential|authorization|(api|access|private|secret)[._-]?key"
    r"|secret_?access_?key|access_?key_?id)$|account\.key|\.secret\.[\w.]*windows\.net$|\.sas\."
)
_INLINE_SECRET = re.compile(r"(?i)(://[^/:@\s]*:)[^/\s]+(?=@)|([?&;](?:password|pwd|token|sig)=)[^&;\s]+")


def is_secret(option: str) -> bool:
    return bool(_SECRET_NAME.search(option))


def holds_secret(address: str) -> bool:
    return bool(_INLINE_SECRET.search(address))


def redact(message: str, secrets: Iterable[str] = ()) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***")
    return _INLINE_SECRET.sub(lambda found: (found[1] or found[2]) + "***", message)


def seal(secrets: dict[str, Any]) -> tuple[str, str]:
    """Split into two halves that each look random: a one-time pad, and the text under it.

    Cluster mode offers only the command line and files, and neither may hold a password.
    """
    plain = json.dumps(secrets).encode()
    pad = os.urandom(len(plain))
    return base64.b16encode(_xor(plain, pad)).decode(), base64.b16encode(pad).decode()


def unseal(sealed: str, pad: str) -> dict[str, Any]:
    return dict(json.loads(_xor(base64.b16decode(sealed), base64.b16decode(pad))))


def _xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right))
