"""The one file that a Spark job needs: a script with the job's code inside. A cluster needs nothing but pyspark."""

import base64
import hashlib
import io
import zipfile
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_SHIPPED = ("_core", "_engine", "_storage", "_job")
_SCRIPT = '''"""A job of airflow-provider-dq. LIBRARY is a zip file of its Python modules."""

import base64
import os
import sys
import tempfile

LIBRARY = """
{library}"""

if sys.version_info < (3, 9):
    sys.exit("airflow-dq needs Python 3.9 or later on the Spark driver. Set spark.pyspark.driver.python.")

with tempfile.TemporaryDirectory(prefix="airflow-dq-") as folder:
    sys.path.insert(0, os.path.join(folder, "airflow_dq.zip"))
    with open(sys.path[0], "wb") as file:
        file.write(base64.b64decode(LIBRARY))

    from airflow_dq._job.driver import main

    main(sys.argv[1:])
'''


@cache
def text() -> str:
    library = io.BytesIO()
    with zipfile.ZipFile(library, "w") as archive:
        modules = {"airflow_dq/__init__.py": b""}
        for module in (module for package in _SHIPPED for module in sorted((_PACKAGE / package).rglob("*.py"))):
            modules[module.relative_to(_PACKAGE.parent).as_posix()] = module.read_bytes()
        for path, content in modules.items():
            archive.writestr(zipfile.ZipInfo(path), content, zipfile.ZIP_DEFLATED)  # without its time
    return _SCRIPT.format(library=base64.encodebytes(library.getvalue()).decode())


def name() -> str:
    """The same for all jobs of a release, because Glue keeps the address in a definition that its runs share."""
    return f"airflow_dq_{hashlib.sha256(text().encode()).hexdigest()[:16]}.py"
