"""Finds this machine's Java and Spark, without importing pyspark."""

import os
import re
import shutil
from importlib import metadata, util
from pathlib import Path

from airflow_dq._core.errors import JobError

_INSTALL_JAVA = (
    "Install Java 17 or 21 (Debian or Ubuntu: sudo apt install default-jre-headless; macOS: brew install "
    'openjdk@17), or run without Java on Sail: install the extra "sail" and choose the engine sail.'
)


def java_problem() -> str | None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        return f"Apache Spark needs Java, and there is none {where}. {_INSTALL_JAVA}"
    # Asking java itself would add a JVM start to every job.
    release = Path(java).resolve().parent.parent / "release"
    version = re.search(r'JAVA_VERSION="(\d+)', release.read_text()) if release.is_file() else None
    if version and int(version[1]) < 17:
        return f"Apache Spark needs Java 17 or later, and {java} is older. {_INSTALL_JAVA}"
    return None


def require_java() -> None:
    if problem := java_problem():
        raise JobError(problem)


def spark_home() -> Path:
    """The Spark inside this environment's pyspark."""
    versions = {name: _version(name) for name in ("pyspark", "pyspark-client")}
    spec = util.find_spec("pyspark")
    if len(set(versions.values()) - {None}) != 1 or not versions["pyspark"] or not (spec and spec.origin):
        found = " and ".join(f"{name} {version or 'is missing'}" for name, version in versions.items())
        wanted = versions["pyspark"] or versions["pyspark-client"]
        raise JobError(
            f"{found}: the two share their files, so they must be the same release. Run: "
            f"pip install --force-reinstall --no-deps pyspark=={wanted} pyspark-client=={wanted}"
        )
    return Path(spec.origin).parent


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
