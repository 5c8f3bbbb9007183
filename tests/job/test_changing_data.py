"""Between the check and the publish, the data changes, and the check had no place to stage its rows."""

import pytest

from airflow_dq._core.errors import JobError
from tests.helpers import check_job, publish_job, run, run_check, write_rows

JUDGED = [(1, 5, "mon"), (2, 0, "mon")]
CHANGES = {
    "a row is added": [*JUDGED, (3, 5, "mon")],
    "a value changes, and all counts stay": [(1, 6, "mon"), (2, 0, "mon")],
    "two rows trade values": [(1, 0, "mon"), (2, 5, "mon")],
    "a value becomes NULL": [(1, 5, None), (2, 0, "mon")],
}


def assert_nothing_is_published(spark, checked, folder, message):
    before = set(folder.iterdir())
    with pytest.raises(JobError, match=message):
        run(spark, publish_job(checked, folder, folder / "out", "append", quarantine=folder / "bad"))
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("change", CHANGES)
def test_the_source(spark, tmp_path, change):
    checked = run_check(spark, check_job(write_rows(tmp_path / "in.parquet", JUDGED)))
    write_rows(tmp_path / "in.parquet", CHANGES[change])
    assert_nothing_is_published(spark, checked, tmp_path, "changed after the check")


def test_the_columns(sail, tmp_path):
    (tmp_path / "in.csv").write_text("id,qty\n1,1\n")
    checked = run_check(sail, check_job(tmp_path / "in.csv"))
    (tmp_path / "in.csv").write_text("qty,id\n1,1\n")
    assert_nothing_is_published(sail, checked, tmp_path, "The columns of .* changed")


def test_a_reference(sail, tmp_path):
    known = write_rows(tmp_path / "known.parquet", JUDGED[:1])
    rule = {"kind": "exists_in", "column": "id", "reference": "known"}
    checked = run_check(sail, check_job(write_rows(tmp_path / "in.parquet", JUDGED), rule, references={"known": known}))
    write_rows(known, JUDGED[1:])
    assert_nothing_is_published(sail, checked, tmp_path, "The reference of rule 'exists_in_id' changed")
