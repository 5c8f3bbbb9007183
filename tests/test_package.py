"""The distribution, as it is installed and imported."""

import os
import shutil
import subprocess
import sys
import sysconfig

from tests.helpers import BIN, POSITIVE, ROOT, write_rows

DAG = """
from airflow.sdk import DAG
import airflow_dq

with DAG("installed") as dag:
    airflow_dq.quality_gate("g", suite={suite}, source="in.parquet", engine="sail")
if __name__ == "__main__":
    print(airflow_dq.__file__, dag.test().state)
"""


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_declaring_a_gate_loads_no_pyspark():
    code = DAG.format(suite={"name": "s", "rules": [POSITIVE | {"action": "warn"}]}).split("if __name__")[0]
    code += "import airflow_dq.operators, airflow_dq.sensors, sys; print({'pyspark', 'pyarrow'} & set(sys.modules))"
    assert output(sys.executable, "-c", code).splitlines()[-1] == "set()"


def test_a_wheel_is_a_provider_whose_dag_runs(tmp_path, airflow_database):
    output(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    output(BIN / "uv", "pip", "install", "--offline", "--no-deps", "-p", python, *tmp_path.glob("*.whl"))
    # The dependencies are borrowed from this environment, behind the wheel's own files.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    dags = write_rows(tmp_path / "dags/in.parquet", [(1, 0, "mon")]).parent
    (dags / "installed.py").write_text(DAG.format(suite={"name": "s", "rules": [POSITIVE | {"action": "warn"}]}))
    shutil.copy(f"{os.environ['AIRFLOW_HOME']}/airflow.db", tmp_path)
    options = {"cwd": tmp_path, "env": os.environ | {"AIRFLOW_HOME": str(tmp_path)}}
    assert "airflow-provider-dq" in output(python, "-m", "airflow", "providers", "list", "-o", "plain", **options)
    assert (
        output(python, dags / "installed.py", **options).splitlines()[-1]
        == f"{packages}/airflow_dq/__init__.py success"
    )
