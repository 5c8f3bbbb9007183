"""HDFS and S3A create a file only if its name is free."""

import pytest

from airflow_dq._launch.launcher import Launcher
from airflow_dq._launch.work_files import HadoopFiles
from tests.servers import jars
from tests.stack.test_s3a import SECRET, s3a  # noqa: F401
from tests.storage.write.test_exclusive_files import assert_first_one_wins

pytestmark = pytest.mark.stack


def test_on_hdfs(hadoop):
    folder = f"{hadoop.hdfs}/exclusive"
    with HadoopFiles(folder, Launcher(None, {}))._store() as store:
        assert_first_one_wins(store, folder)


def test_on_s3a(request):
    conf = request.getfixturevalue("s3a")["conf"] | {"spark.hadoop.fs.s3a.secret.key": SECRET}
    launcher = Launcher(None, {"conf": conf, "jars": ",".join(jars("s3a"))})
    with HadoopFiles("s3a://lake/created", launcher)._store() as store:
        assert_first_one_wins(store, "s3a://lake/created")
