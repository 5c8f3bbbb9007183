"""Keeps passwords out of what can be read on the way to a Spark driver."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any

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


def new_key() -> str:
    return f"k{os.urandom(32).hex()}"  # the letter keeps Jinja from reading a number


def seal(secrets: dict[str, Any], key: str) -> str:
    """Encrypt with a key that is used once.

    A cluster offers only the command line and files, and neither may hold a password. So each gets one half.
    """
    return base64.b16encode(_xor(json.dumps(secrets).encode(), key)).decode()


def unseal(sealed: str, key: str) -> dict[str, Any]:
    return dict(json.loads(_xor(base64.b16decode(sealed), key)))


def _xor(content: bytes, key: str) -> bytes:
    """The driver's Python has no cipher, so SHAKE stretches the key."""
    return bytes(a ^ b for a, b in zip(content, hashlib.shake_256(key.encode()).digest(len(content))))
