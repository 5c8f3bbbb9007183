"""DQ_STEPS, DQ_SEED and DQ_KEEP_GOING work as in tests/protocol/test_sequences.py."""

import pytest

from tests.loads.weeks import APPENDING, MERGING, ByColumn, Changes, DailyFolders, live_through
from tests.protocol.conftest import say  # noqa: F401
from tests.protocol.places import Delta, Folder, Iceberg, postgresql


@pytest.mark.stack
def test_random_weeks_on_sail(sail, tmp_path, say):  # noqa: F811
    weeks = [*((week, Folder) for week in APPENDING), *((week, Delta) for week in [*MERGING, *APPENDING[:2]])]
    say(live_through(sail, tmp_path, [*weeks, (Changes, Iceberg)], steps=120))


def test_random_weeks_on_apache_spark(apache, tmp_path, say):  # noqa: F811
    say(live_through(apache, tmp_path, [(week, Folder) for week in APPENDING], steps=25))


@pytest.mark.stack
@pytest.mark.long
def test_random_weeks_in_postgresql(apache, postgres, psql, tmp_path, say):  # noqa: F811
    kind = postgresql(postgres, psql)
    say(live_through(apache, tmp_path, [(week, kind) for week in (Changes, ByColumn, DailyFolders)], steps=15))
