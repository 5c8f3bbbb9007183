"""The two files that spark-submit ships, so that a cluster needs nothing but pyspark."""

import zipfile
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_SHIPPED = ("_core", "_engine", "_storage", "_job")
_SCRIPT = """import sys

if sys.version_info < (3, 9):
    sys.exit("airflow-dq needs Python 3.9 or later on the Spark driver. Set spark.pyspark.driver.python.")

from airflow_dq._job.driver import main

sys.exit(main(*sys.argv[1:]))
"""


def write(folder: Path) -> tuple[Path, Path]:
    """Return the application and its library."""
    script, library = folder / "airflow_dq_job.py", folder / "airflow_dq.zip"
    script.write_text(_SCRIPT)
    with zipfile.ZipFile(library, "w", strict_timestamps=False) as archive:
        archive.writestr("airflow_dq/__init__.py", "")
        for module in (module for package in _SHIPPED for module in sorted((_PACKAGE / package).rglob("*.py"))):
            archive.write(module, module.relative_to(_PACKAGE.parent))
    return script, library
