"""Validates JSON files before Spark reads them: small ones in this process, and large ones on the executors."""

from __future__ import annotations

import json
import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from airflow_dq._core.errors import JobError
from airflow_dq._engine.backends.file_io import is_utf8
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._storage.fs.layout import Listing
from airflow_dq._storage.read import json_screening, nesting, screening
from airflow_dq._storage.read.json_types import Number, Place, shown
from airflow_dq._storage.read.text_files import open_text, require_known_compression, wrong_encoding

RECORDS_HERE = 50_000  # parsing this many takes less time than starting a query
_ROUNDS = 3


@dataclass
class JsonFindings:
    """What validation has learnt about all files of a source."""

    top: Place
    records: int = 0
    parsed: int = 0  # lines in this process, also of the files that it left to the executors
    has_arrays: bool = False  # of records


def validate(
    env: SparkEnvironment, listing: Listing, encoding: str, is_multiline: bool, found: JsonFindings
) -> JsonFindings:
    store = env.store(listing.root)

    def parse(path: str, may_stop: bool) -> bool:
        """Return False, and count no record, if the executors are to go on."""
        if may_stop and found.parsed >= RECORDS_HERE:
            require_known_compression(path)
            return False
        records_before = found.records
        with open_text(store, path, encoding, newline=None) as text:
            for line, document in enumerate([text.read()] if is_multiline else text, start=1):
                if may_stop and found.parsed >= RECORDS_HERE:
                    found.records = records_before
                    return False
                if "\0" in document:  # UTF-16 that was read as another encoding
                    raise wrong_encoding(path, encoding)
                _validate_document(document, path, line, is_multiline, found)
        return True

    may_leave = env.backend.file_io.screens_lines and is_utf8(encoding) and not is_multiline
    left = [path for path in listing.paths if not parse(path, may_leave)]
    if left:
        screened = deepcopy(found)
        if not (left := _screen(env, left, screened)):
            return screened
    for path in left:
        parse(path, may_stop=False)
    return found


def _screen(env: SparkEnvironment, paths: list[str], found: JsonFindings) -> list[str]:
    """Return nothing, or else the files again for the strict parser, the likeliest first.

    The executors confirm the lines that are like those seen so far. A few others are parsed here, and teach the next
    round what to expect.
    """
    records_before = found.records
    for _ in range(_ROUNDS):
        known_decimals = found.top.decimals()
        screened = json_screening.screen(env, paths, found.top)
        if screened is None:
            break
        found.records = records_before + screened.records
        for file, document in screened.others:
            if not _is_sound(document, found):
                return screening.likeliest_first(paths, [file])
        if found.top.has_keys_that_differ_in_case:  # the error names their lines
            break
        if screened.is_complete and found.top.decimals() == known_decimals:
            return []
    return paths


def _is_sound(document: str | None, found: JsonFindings) -> bool:
    """The executors know no line numbers, so it is for the strict parser to say what is wrong."""
    if document is None:
        return False
    try:
        _validate_document(document, "", 0, False, found)
    except JobError:
        return False
    return True


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


_DECODER = json.JSONDecoder(
    object_pairs_hook=_refuse_repeated_keys,
    parse_float=Number,
    parse_int=Number,
    parse_constant=lambda name: Number("0.0"),  # NaN and Infinity need a double, as that does
)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _validate_document(document: str, path: str, line: int, is_multiline: bool, found: JsonFindings) -> None:
    found.parsed += 1
    if not document.strip():
        return
    where = f"{path}, line {line}"
    try:
        value = _DECODER.decode(document)
    except json.JSONDecodeError as error:
        if is_multiline:
            line = error.lineno
            fix = "If the file has a record on each line, remove the option multiLine"
        else:
            fix = "Repair the line or, if records span lines, set the option multiLine: true"
        raise JobError(f"{path}, line {line}: malformed JSON ({error.msg}). {fix}.") from None
    except RecursionError:
        raise JobError(f"{where}: it is nested over {nesting.MAX_DEPTH} deep, which is the limit.") from None
    except ValueError as error:
        raise JobError(f"{where}: malformed JSON ({error}).") from None
    found.has_arrays |= isinstance(value, list) and bool(value)
    may_be_deep = document.count("{") + document.count("[") > nesting.MAX_DEPTH
    has_surrogates = _SURROGATE.search(document)
    for record in value if isinstance(value, list) else [value]:
        if not isinstance(record, dict):
            raise JobError(f"{where}: a record must be a JSON object.")
        if may_be_deep:
            _refuse_depth(record, where)
        if has_surrogates:
            _refuse_half_characters(record, where)
        found.top.note(record, where)
        found.records += 1


def _refuse_depth(record: dict[str, Any], where: str) -> None:
    for key, value in record.items():
        level = [value]
        for _ in range(nesting.MAX_DEPTH + 1):
            nested = (item for item in level if isinstance(item, (dict, list)))
            level = [inner for item in nested for inner in (item.values() if isinstance(item, dict) else item)]
            if not level:
                break
        else:
            raise JobError(f"{where}: {shown(key)} is nested over {nesting.MAX_DEPTH} deep, which is the limit.")


def _refuse_half_characters(record: dict[str, Any], where: str) -> None:
    for key, value in record.items():
        try:
            json.dumps([key, value], ensure_ascii=False).encode()
        except UnicodeError:
            raise JobError(
                f"{where}: '{shown(key)}' holds half of a character, such as \\ud83d, which Spark would turn into '?'. "
                "Repair the program that cut the text."
            ) from None
