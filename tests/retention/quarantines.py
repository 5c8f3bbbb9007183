"""Quarantines of people, and ways to look into them."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from pyarrow import parquet

from airflow_dq._cli.running import attempt
from airflow_dq._job import quarantining
from airflow_dq._job.purging import Purging, Request
from airflow_dq._storage.environment import SparkEnvironment
from airflow_dq._suite.destination import writable
from tests.helpers import ROOT, gate, ids

ANN = "ann@example.com"
IS_ANN = f"email = '{ANN}'"


def people(*rows):
    """A source of (id, qty, name) rows. The usual rule drops those whose qty is not above 0."""
    values = ", ".join(f"({id}L, {qty}L, {f'{name}@example.com'!r})" for id, qty, name in rows)
    return {"query": f"SELECT * FROM VALUES {values} AS t(id, qty, email)"}


def fill(spark, folder, quarantine, **more):
    """Ann has the rows 2 and 5. Monday and Tuesday have others too, and Wednesday only hers."""
    batches = {
        "mon": [(1, 5, "kim"), (2, 0, "ann"), (3, -1, "bob")],
        "tue": [(4, 0, "cem")],
        "wed": [(5, 0, "ann"), (6, 5, "lee")],
    }
    for batch, rows in batches.items():
        gate(spark, folder, people(*rows), folder / "out", "append", quarantine=quarantine, batch=batch, **more)


def purge(spark, quarantine, where=None, credentials=None, **more):
    env = SparkEnvironment(spark, credentials or {})
    request = Request(writable(quarantine, "quarantine", ROOT, {}), "dpo", where, **more)
    return attempt(env, lambda: Purging(request).run(env))


def files_with(text, folder):
    """Hidden ones too. Parquet is compressed, so its values and its statistics are read."""

    def content(file):
        found = file.read_bytes()
        is_parquet = found[:4] == b"PAR1" == found[-4:]
        return found + (str(parquet.ParquetFile(file).read().to_pylist()).encode() if is_parquet else b"")

    return [str(file) for file in folder.rglob("*") if file.is_file() and text.encode() in content(file)]


def place(folder, format):
    return {"path": str(folder / "q/bad"), "format": format}


def ids_in(spark, quarantine):
    path, format = Path(quarantine["path"]), quarantine["format"]
    if format == "json":
        return sorted(json.loads(line)["id"] for file in path.glob("*.json") for line in file.read_text().splitlines())
    return (
        ids(path) if format == "parquet" else sorted(row.id for row in spark.read.load(path.as_uri(), format).collect())
    )


@contextmanager
def days_ago(days):
    """What is quarantined meanwhile gets that time."""
    with mock.patch.object(quarantining, "datetime") as clock:
        clock.now.return_value = datetime.now(UTC) - timedelta(days=days)
        yield
