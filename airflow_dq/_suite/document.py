"""Reads a YAML 1.2 or JSON suite file into plain values, with the line of each."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from airflow_dq._core.errors import Problem, SuiteError
from airflow_dq._core.variable_values import scalar_of

MAX_BYTES = 2_000_000
MAX_NODES = 250_000  # counted with aliases expanded
MAX_DEPTH = 20

# The keys and list positions that lead to a value, such as ("rules", 2, "min").
Address = tuple[str | int, ...]
_NULLS = ("null", "Null", "NULL", "~", "")


@dataclass
class Document:
    path: Path | None  # None for a suite that was made in Python
    data: Any = None
    lines: dict[Address, int] = field(default_factory=dict)
    size: int = 0  # in bytes
    nodes: int = 0
    included: list[Path] = field(default_factory=list)
    # With includes, where an entry such as ("rules", 2) was written.
    borrowed: dict[Address, tuple["Document", Address]] = field(default_factory=dict)
    included_variables: set[str] = field(default_factory=set)  # that included files use or declare
    fixed: dict[str, Any] = field(default_factory=dict)  # the defaults that they took for names and actions
    possible_names: dict[str, str] = field(default_factory=dict)  # as in a plan, for the variables of includes

    def problem(self, address: Address, message: str) -> Problem:
        """At the line of a value or, if the file lacks that value, of the nearest one that would contain it."""
        for depth in (2, 1):
            if address[:depth] in self.borrowed:
                file, entry = self.borrowed[address[:depth]]
                return file.problem((*entry, *address[depth:]), message)
        while address and address not in self.lines:
            address = address[:-1]
        return Problem(message, str(self.path), self.lines.get(address, 1)) if self.path else Problem(message)


def read(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _file_error(path, f"the suite cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise _file_error(path, f"the file is larger than {MAX_BYTES:,} bytes, which is the limit.")
    try:
        return _Builder(Document(path, size=len(content)), content).build()
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise _file_error(path, "the file's encoding is not UTF-8. Save it as UTF-8.", line) from None
    except MarkedYAMLError as error:
        cause = ", ".join(part for part in (error.context, error.problem) if part)
        fix = "Indent with spaces, not tabs" if "\\t" in cause else "Check the indentation and the quotes"
        raise _file_error(path, f"this is not valid YAML: {cause}. {fix}.", error.problem_mark.line + 1) from None
    except YAMLError as error:
        raise _file_error(path, f"this is not valid YAML: {error}") from None


def _file_error(path: Path, message: str, line: int | None = None) -> SuiteError:
    return SuiteError(Problem(message, str(path), line))


def _line_of(event: events.Event) -> int:
    return int(event.start_mark.line) + 1


@dataclass(frozen=True)
class _Anchor:
    """A value marked &name, and how much each alias *name adds to the document."""

    value: Any
    nodes: int
    depth: int


class _Builder:
    """Builds values from parser events, so that the limits apply before anything large exists."""

    def __init__(self, document: Document, content: bytes) -> None:
        self.document = document
        self.events = YAML(typ="safe", pure=True).parse(content)
        self.anchors: dict[str, _Anchor] = {}
        self.nodes = 0
        self.deepest = 0  # within the value that is being built

    def build(self) -> Document:
        for event in self.events:
            if not isinstance(event, events.DocumentStartEvent):
                continue
            value = self._value(next(self.events), ())
            if value is None:  # an empty document, as after a final ---
                continue
            if self.document.data is not None:
                raise self._error(event, "a second YAML document starts here. Keep one suite in a file")
            self.document.data = value
        self.document.nodes = self.nodes
        return self.document

    def _error(self, event: events.Event, cause: str) -> SuiteError:
        return SuiteError(Problem(f"{cause}.", str(self.document.path), _line_of(event)))

    def _count(self, event: events.Event, nodes: int, depth: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, depth)
        if self.nodes > MAX_NODES:
            raise self._error(event, f"with aliases expanded there are over {MAX_NODES:,} values, which is the limit")
        if depth > MAX_DEPTH:
            raise self._error(event, f"values are nested more than {MAX_DEPTH} deep, which is the limit")

    def _value(self, event: Any, address: Address) -> Any:
        self.document.lines.setdefault(address, _line_of(event))
        depth = len(address)
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._error(event, f"the tag {event.tag} is not supported. Put text that starts with ! in quotes")
        nodes_before, deepest_before = self.nodes, self.deepest
        self.deepest = 0
        if isinstance(event, events.ScalarEvent):
            # Long text counts by its length, or aliases could multiply it without bound.
            self._count(event, 1 + len(event.value) // 100, depth)
            value = _scalar(event)
        else:
            self._count(event, 1, depth)
            is_list = isinstance(event, events.SequenceStartEvent)
            value = self._list(address) if is_list else self._mapping(address)
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(value, self.nodes - nodes_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _alias(self, event: events.AliasEvent, depth: int) -> Any:
        anchor = self.anchors.get(event.anchor)
        if anchor is None:
            raise self._error(event, f"the alias *{event.anchor} needs an anchor &{event.anchor} that ends before it")
        self._count(event, anchor.nodes, depth + anchor.depth)
        return anchor.value

    def _list(self, address: Address) -> list[Any]:
        items: list[Any] = []
        for event in self.events:
            if isinstance(event, events.SequenceEndEvent):
                break
            items.append(self._value(event, (*address, len(items))))
        return items

    def _mapping(self, address: Address) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for event in self.events:
            if isinstance(event, events.MappingEndEvent):
                break
            if not isinstance(event, events.ScalarEvent):
                raise self._error(event, "a key must be text. Put a value that starts with {{ in quotes")
            key = event.value
            if key in mapping:
                raise self._error(event, f"the key '{key}' is given twice. Keep one")
            self.document.lines[*address, key] = _line_of(event)
            mapping[key] = self._value(next(self.events), (*address, key))
        merged = mapping.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                raise self._error(event, "<< can merge only mappings")
            mapping = inherited | mapping
        return mapping


def _scalar(event: events.ScalarEvent) -> Any:
    text: str = event.value
    if event.style == '"':
        # JSON writes a character beyond U+FFFF as two escapes, which YAML leaves apart.
        return json.loads(json.dumps(text))
    if event.style or event.tag:
        return text
    return None if text in _NULLS else scalar_of(text)
