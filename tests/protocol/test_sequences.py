"""Random sequences of publishes, reruns, replays, compactions, kills and stalls, against a plain model.

DQ_STEPS: the steps of each test.
DQ_SEED: the seed of the first target. Each later one takes the next number.
DQ_SIGNALS: the share of kills and stalls on Sail that are real signals to a real process.
DQ_KEEP_GOING: after a failure, go on with the next seed, and report all at the end.
"""

import pytest

from tests.helpers import session_settings
from tests.protocol.driver import run_sequences
from tests.protocol.places import CatalogTable, Delta, Folder, Iceberg, postgresql


@pytest.mark.parametrize("kind", [Folder, Delta, Iceberg])
def test_on_sail(sail, tmp_path, kind, say):
    say(run_sequences({"sail": sail}, tmp_path, kind, steps=12, signals=0.25))


def test_a_table_that_another_program_made(sail, tmp_path, say):
    say(run_sequences({"sail": sail}, tmp_path, Delta, steps=8, theirs=True))


def test_a_folder_on_both_engines(apache, sail, tmp_path, say):
    with session_settings(apache, {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}):  # as in a task
        say(run_sequences({"apache": apache, "sail": sail}, tmp_path, Folder, steps=5))


@pytest.mark.stack
def test_a_catalog_table(apache, tmp_path, say):
    say(run_sequences({"apache": apache}, tmp_path, CatalogTable, steps=3))


@pytest.mark.stack
def test_postgresql(apache, postgres, psql, tmp_path, say):
    say(run_sequences({"apache": apache}, tmp_path, postgresql(postgres, psql), steps=3))
