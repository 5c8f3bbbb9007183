"""A table's write that stalls inside the engine, where no check of ours runs, until its retry has committed."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_dq._core.errors import JobError
from airflow_dq._storage.ledger import lock
from airflow_dq._storage.write.staging import StagingFolder
from tests.helpers import gate, write_rows
from tests.servers import eventually


def stall_and_retry(spark, folder, format, mode, monkeypatch, has_started, exists=True):
    """Return the table's ids. The first try has 2, and its retry 3."""
    from pyspark.sql.types import BooleanType

    target, stalled, go_on = {"path": str(folder / "out"), "format": format}, folder / "stalled", folder / "go_on"

    def publish(id, batch):
        source = write_rows(folder / f"{id}.parquet", [(id, 5, "mon")])
        gate(spark, folder, source, target, mode, batch=batch)

    def wait(_=None):
        if stalled.exists():  # a second thread that waits could leave none for the retry
            return True
        stalled.touch()
        while not go_on.exists():
            time.sleep(0.05)
        return True

    def stalling(staging, rows):
        if not rows.head():  # the write that creates an empty table
            return while_permitted(staging, rows)
        monkeypatch.setattr(StagingFolder, "while_permitted", while_permitted)
        rows = while_permitted(staging, rows)
        if not has_started:
            wait()
            return rows
        # After the sort, all rows have been read.
        return rows.orderBy("id").limit(9).where("dq_stall(id)")

    monkeypatch.setattr("airflow_dq._job.branching.suits", lambda *_: False)  # so that the publish itself writes
    if exists:
        publish(1, "other")
    spark.udf.register("dq_stall", wait, BooleanType())
    while_permitted = StagingFolder.while_permitted
    monkeypatch.setattr(StagingFolder, "while_permitted", stalling)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(publish, 2, "b")
        try:
            eventually(lambda: stalled.exists() or first.done())
            publish(3, "b")
        finally:
            go_on.touch()
        with pytest.raises(JobError, match="took over"):
            first.result()
    assert stalled.exists()
    return sorted(row["id"] for row in spark.read.load((folder / "out").as_uri(), format).collect())
