"""Reads a YAML 1.2 or JSON suite file into plain values, with the line of each."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from airflow_dq._core.errors import SuiteError

MAX_BYTES = 2_000_000
MAX_NODES = 250_000  # counted with aliases expanded
MAX_DEPTH = 20

Address = tuple[str | int, ...]
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
# Digits after a leading zero stay text: 01234 is a postcode, not 1234.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,307})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]{1,4})?")


@dataclass
class Document:
    path: Path
    data: Any = None
    lines: dict[Address, int] = field(default_factory=dict)

    def origin(self, address: Address) -> str:
        """Where a value stands, or the nearest value around it, as "file:line: "."""
        while address and address not in self.lines:
            address = address[:-1]
        return f"{self.path}:{self.lines.get(address, 1)}: "


def read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SuiteError(f"{path}: the suite cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise SuiteError(f"{path}: the file is larger than {MAX_BYTES:,} bytes, which is the limit.")
    try:
        return _Builder(Document(path), content).build()
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise SuiteError(f"{path}:{line}: the file's encoding is not UTF-8. Save it as UTF-8.") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        fix = "Indent with spaces, not tabs" if "\\t" in cause else "Check the indentation and the quotes"
        raise SuiteError(f"{path}:{line}: this is not valid YAML: {cause}. {fix}.") from None
    except YAMLError as error:
        raise SuiteError(f"{path}: this is not valid YAML: {error}") from None


class _Builder:
    """Builds values from parser events, so that the limits apply before anything large exists."""

    def __init__(self, document: Document, content: bytes) -> None:
        self.document = document
        self.events = YAML(typ="safe", pure=True).parse(content)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.nodes = 0
        self.deepest = 0

    def build(self) -> Document:
        for event in self.events:
            if isinstance(event, events.DocumentStartEvent):
                value = self._value(next(self.events), ())
                if value is not None and self.document.data is not None:
                    raise self._refusal(event, "a second YAML document starts here. Keep one suite in a file")
                self.document.data = self.document.data if value is None else value
        return self.document

    def _refusal(self, event: events.Event, cause: str) -> SuiteError:
        return SuiteError(f"{self.document.path}:{event.start_mark.line + 1}: {cause}.")

    def _count(self, event: events.Event, nodes: int, depth: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, depth)
        if self.nodes > MAX_NODES:
            raise self._refusal(event, f"with aliases expanded there are over {MAX_NODES:,} values, the limit")
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"values are nested more than {MAX_DEPTH} deep, which is the limit")

    def _value(self, event: Any, address: Address) -> Any:
        self.document.lines.setdefault(address, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._refusal(event, f"the alias *{event.anchor} has no finished anchor before it")
            value, nodes, height = self.anchors[event.anchor]
            self._count(event, nodes, len(address) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._refusal(event, f"the tag {event.tag} is not read. Put text that starts with ! in quotes")
        nodes_before, deepest_before, self.deepest = self.nodes, self.deepest, 0
        if isinstance(event, events.ScalarEvent):
            # Long text counts by its length, or aliases could multiply it without bound.
            self._count(event, 1 + len(event.value) // 100, len(address))
            value = _scalar(event)
        else:
            self._count(event, 1, len(address))
            is_list = isinstance(event, events.SequenceStartEvent)
            value = self._list(address) if is_list else self._mapping(address)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.nodes - nodes_before, self.deepest - len(address))
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _list(self, address: Address) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), events.SequenceEndEvent):
            items.append(self._value(event, (*address, len(items))))
        return items

    def _mapping(self, address: Address) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self.events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise self._refusal(event, "a key must be text. Put a value that starts with {{ in quotes")
            if event.value in own:
                raise self._refusal(event, f"the key '{event.value}' is given twice. Keep one")
            self.document.lines[*address, event.value] = event.start_mark.line + 1
            own[event.value] = self._value(next(self.events), (*address, event.value))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._refusal(event, "<< merges only mappings")
            own = other | own
        return own


def _scalar(event: events.ScalarEvent) -> Any:
    text: str = event.value
    if event.style == '"':
        # JSON spells a character beyond U+FFFF as two escapes, which YAML leaves apart.
        return json.loads(json.dumps(text))
    if event.style or event.tag:
        return text
    if text.lower() in _WORDS and text in (text.lower(), text.upper(), text.capitalize()):
        return _WORDS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        return Decimal(text) if any(number.groups()) else int(text)
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text):
            return datetime.fromisoformat(text)
    return text
