"""Java matches each repetition of a group one stack frame deeper, so a long text can overflow its stack."""

from __future__ import annotations

import re

# One character: a class, an escape that stands for one, or one without a meaning of its own.
_SINGLE = r"(?:\[\^?(?:[^\\\[\]]|\\.)+\]|\\[dDwWsShHvVtnrf]|\\[pPx]\{\w+\}|\\[^A-Za-z0-9]|[^\\\[\](){}|*+?.^$]|\.)"
_PART = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|\((?:\?:)?(?P<choices>{_SINGLE}(?:\|{_SINGLE})+)\)(?=[*+{{])|{_SINGLE}|\\.", re.S
)
_DOT = r"[^\n\r\x{85}\x{2028}\x{2029}]"


def flattened(pattern: str) -> str:
    """The pattern with a class, which Java matches in a loop, for each repeated choice such as `(a|b)*`."""
    if re.search(r"\\[1-9k]|\(\?[a-zA-Z-]*[sxd]|\[[^\]]*\[", pattern):  # groups' numbers, flags or classes matter
        return pattern

    def as_class(found: re.Match[str]) -> str:
        if not found["choices"]:
            return found[0]
        return f"[{''.join(map(_member, re.findall(_SINGLE, found['choices'], re.S)))}]"

    return _PART.sub(as_class, pattern)


def _member(choice: str) -> str:
    if choice == ".":
        return _DOT
    return f"\\x{{{ord(choice):x}}}" if len(choice) == 1 else choice


def may_overflow(pattern: str) -> bool:
    """Whether it repeats a group without a small bound."""
    return bool(re.search(r"(?<!\\)\)([*+]|\{\d*,(\d{3,})?\})", pattern))
