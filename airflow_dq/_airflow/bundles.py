"""Keeps rows out of a DAG bundle's folder that Airflow replaces, such as a version of a Git bundle."""

import tempfile
from pathlib import Path
from typing import Any

from airflow_dq._compat import conf
from airflow_dq._core.errors import SuiteError
from airflow_dq._core.jobs import ResolvedLocation


def require_lasting(role: str, location: ResolvedLocation | None, dag_folder: Path, context: Any = None) -> None:
    """Without a context, as when the DAG is parsed, only the bundles in Airflow's own storage are known."""
    folder = _replaced_folder(dag_folder, context)
    if not (folder and location and location.kind == "path" and location.address.startswith("/")):
        return
    if Path(location.address).resolve().is_relative_to(folder.resolve()):
        raise SuiteError(
            f"{role}: {location} is inside the DAG bundle, whose files Airflow replaces when the DAGs change. "
            "The rows would be lost. Give an absolute path or a URI outside it."
        )


def _replaced_folder(dag_folder: Path, context: Any) -> Path | None:
    stated = conf.get("dag_processor", "dag_bundle_storage_path", fallback=None)
    storage = Path(stated or Path(tempfile.gettempdir(), "airflow", "dag_bundles"))
    if storage in dag_folder.parents:
        return storage / dag_folder.relative_to(storage).parts[0]
    bundle = context and getattr(context["ti"], "bundle_instance", None)  # dag.test() sets none
    return Path(bundle.path) if bundle and bundle.supports_versioning else None
