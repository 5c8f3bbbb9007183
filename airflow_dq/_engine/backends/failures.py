"""Says why Spark failed, in a line that quotes no row."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from airflow_dq._core import headings
from airflow_dq._core.errors import JobError, SuiteError

_Part = TypeVar("_Part")
SPARK_ERRORS = (PySparkException, Py4JJavaError)
_ERROR_CLASS = re.compile(r"\[([A-Z][A-Z_0-9]{4,}(?:\.[A-Z_0-9]+)*)\] ?(.*)")
_JAVA_ERROR = re.compile(r"\b(?:[a-z]\w*\.)+(\w+(?:Exception|Error))\b:? ?(.*)")
# Messages that name only files, columns, classes and servers. Any other may quote a value.
_HARMLESS_CLASSES = (
    *("PATH_", "FAILED_READ_FILE", "CANNOT_READ_", "UNABLE_TO_INFER", "DATA_SOURCE_", "TABLE_OR_VIEW", "SCHEMA_"),
    *("UNRESOLVED_", "UNSUPPORTED_", "PARSE_", "DATATYPE_", "INCOMPATIBLE_", "COLUMN_", "CANNOT_MERGE_"),
    *("INVALID_PARTITION", "ALL_PARTITION", "CONFLICTING_", "FAILED_JDBC", "RETRIES_EXCEEDED"),
    *("DELTA_FAILED_TO_MERGE",),
)
_HARMLESS_JAVA = re.compile(
    "FileNotFound|NoSuchFile|AccessDenied|AccessControl|ClassNotFound|NoClassDef|OutOfMemory|StackOverflow|"
    "Connect|UnknownHost|Timeout|UnsupportedFileSystem|PatternSyntax|^IO|^EOF|^Zip"
)
_HARMLESS_TEXT = re.compile(
    r"(FATAL: .*|No suitable driver.*|ERROR: (relation|column|schema|permission) .*|.*is not a Parquet file|"
    r".*Connection refused.*|.*\(os error \d+\)|Parquet error: .*|[Tt]able (or view )?not found.*)"
)
# A column's name may be a row's value, and a struct's key too.
_KNOWN_NAMES = re.compile(
    r"(?:\.? Did you mean (?:one of the following\? )?|\.? Valid fields are |(?<=`) in (?=`))(?P<known>.*)"
)
_QUOTED_NAME = re.compile(r"[`'\"]([^`'\"]+)[`'\"]")
# Sail's errors have no class. After these openings, its words up to the first thing that could be a value are safe.
_OPENING = re.compile(r"(?!Execution)((?:[A-Z]\w*(?: \w+){0,2} error|This feature is not implemented): )+[A-Za-z ]*")


def lines_of(error: Exception) -> list[str]:
    """What to say of any error of a job."""
    if isinstance(error, SuiteError):
        return error.problems
    return [str(error) if isinstance(error, (JobError, OSError)) else f"The Spark job failed: {while_running(error)}"]


def culprits(parts: list[_Part], attempt: Callable[[list[_Part]], object]) -> Iterator[tuple[_Part, Exception]]:
    """Find the parts on which Spark fails: try all at once, and halves only where that fails."""
    try:
        if parts:
            attempt(parts)
    except SPARK_ERRORS as error:
        if len(parts) == 1:
            yield parts[0], error
        else:
            yield from culprits(parts[: len(parts) // 2], attempt)
            yield from culprits(parts[len(parts) // 2 :], attempt)


def in_analysis(error: Exception) -> str:
    """For an error raised before any row was read, whose words are safe and useful."""
    message = str(error).strip().split("\n")[0]
    message = re.sub(r"\s*(SQLSTATE: \w+|; line \d+ pos \d+).*", "", message)
    if missing := re.search(r"attribute ObjectName\(\[(.*?)\]\) is missing", message):  # on Sail
        name = ".".join(re.findall(r'"(.*?)"', missing[1]))
        return f"there is no column `{name}`"
    if re.search("UNRESOLVED_|FIELD_NOT_FOUND|No field named", message) and (listed := _KNOWN_NAMES.search(message)):
        message, known = message[: listed.start()].rstrip("."), _QUOTED_NAME.findall(listed["known"])
        wanted = _QUOTED_NAME.findall(message)
        if wanted and (nearest := headings.misspelt(wanted[-1], known)):
            message += f". The nearest name is `{nearest}`"
    return message[:500].rstrip(";. ")


def while_running(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if not re.match(r"\s*at |\s*\.\.\. \d+ more", line)]
    if "FAILED_JDBC" in str(error):  # only its causes say why
        trace = getattr(error, "_stackTrace", None) or getattr(error, "_stacktrace", None) or ""
        lines += [line for line in trace.splitlines() if line.startswith("Caused by")]
    causes = []
    for line in lines:
        classed, thrown = _ERROR_CLASS.search(line), _JAVA_ERROR.findall(line.split("Lost task")[-1])
        if classed:
            harmless = classed[1].startswith(_HARMLESS_CLASSES)
            causes.append(in_analysis(Exception(classed[0])) if harmless else f"[{classed[1]}]")
        elif harmless_text := _HARMLESS_TEXT.search(line):
            causes.append(harmless_text[0][:300])
        elif thrown:
            kind, words = thrown[-1]
            causes.append(f"{kind}: {words[:300]}" if _HARMLESS_JAVA.search(kind) else kind)
    if not causes:
        opening = _OPENING.match(lines[0] if lines else "")
        words = re.split(r"\b(?:got|value|found)\b", opening[0])[0].strip(" :")[:200] if opening else ""
        return f"{type(error).__name__}: {words}" if words else type(error).__name__
    causes = list(dict.fromkeys(causes))
    return "; ".join(causes if len(causes) <= 3 else [causes[0], *causes[-2:]])
