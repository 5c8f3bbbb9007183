"""Each check that is carried over passes, warns or fails exactly where the real tool's does."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from airflow_dq import check
from airflow_dq._authoring.importing import imported
from tests.authoring.test_suggest import saved
from tests.helpers import ROOT
from tests.peers import tables

pytestmark = pytest.mark.peers
HERE = Path(__file__).parent
TOOLS = {
    "dbt": "dbt.yml",
    "sodacl": "sodacl.yml",
    "soda_contract": "contract.yml",
    "great_expectations": "expectations.txt",
}
ON_APACHE_SPARK = ("empty", "some_bad")
SEVERITY = ["pass", "warn", "fail"]


def our_outcomes(spark, suite, folder):
    """By check. Its rules bear its name, with an ending, or as their description."""
    frames = {name: spark.read.parquet(str(folder / f"{name}.parquet")) for name in ("orders", "earlier", "customers")}
    found = {}
    for rule in check(frames.pop("orders"), suite.model_copy(update={"max_records": 0}), frames).rules:
        name = rule.description or re.sub(r"_(warn|\d+|warn_after|error_after)$", "", rule.name)
        found[name] = max(found.get(name, "pass"), rule.outcome.replace("halt", "fail"), key=SEVERITY.index)
    return found


@pytest.mark.parametrize("tool", TOOLS)
def test_the_tool_and_the_imported_suite_agree(tool, sail, apache, tmp_path):
    tables.write(tmp_path / "tables")
    python = ROOT / (".venv-soda3" if tool == "sodacl" else ".venv-peers") / "bin/python"
    command = [python, "-P", HERE / "run_tool.py", tool, HERE / TOOLS[tool], tmp_path / "tables"]
    variables = {name: value for name, value in os.environ.items() if "SPARK" not in name or name == "SPARK_LOCAL_IP"}
    done = subprocess.run(
        command, cwd=tmp_path, env=variables | {"HOME": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    theirs = json.loads((tmp_path / "outcomes.json").read_text())
    written = {"dbt": tmp_path / "models/schema.yml", "great_expectations": tmp_path / "suite.json"}
    draft = imported(written.get(tool, HERE / TOOLS[tool]), "shop.orders" if tool == "dbt" else None, None, "duckdb")
    suite = saved(draft, tmp_path)

    differences, seen = [], {}
    for engine, scenario in [*((sail, name) for name in theirs), *((apache, name) for name in ON_APACHE_SPARK)]:
        for name, ours in our_outcomes(engine, suite, tmp_path / "tables" / scenario).items():
            outcome = theirs[scenario][name]
            seen.setdefault(name, set()).add(outcome)
            # What the tool cannot evaluate must not pass.
            if ours != outcome and (outcome != "none" or ours == "pass"):
                differences.append(f"{name} on {scenario}: {tool} {outcome}, we {ours}")
    assert not differences, "\n".join(differences)
    assert len(seen) + len(draft.left_out) == len(theirs["clean"]), "each check is carried or listed"
    assert sum(len(outcomes) > 1 for outcomes in seen.values()) >= 0.85 * len(seen), "the tables tell checks apart"
    print(f"{tool}: {len(seen)} carried, {len(draft.left_out)} listed", *draft.left_out, sep="\n  ")
