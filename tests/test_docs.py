"""What the manual and docker/ say stays true."""

import ast
import re

import pytest
import yaml

from airflow_dq import Suite
from airflow_dq._authoring import json_schema
from scripts import reference
from tests import manual
from tests.helpers import BUILT_IN, ROOT
from tests.servers import WORKER_SIZE

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*(ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")), *MANUAL]


def without_code(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links():
    """Each link within the repository: its page, its file, and its anchor if it has one."""
    for page in PAGES:
        for inline, defined in re.findall(r"\]\(([^)]+)\)|^\[[^]]+\]: (\S+)$", without_code(page), re.M):
            file, _, anchor = (inline or defined).partition("#")
            if "://" not in file:
                yield page, page.parent / (file or page.name), anchor


def test_each_guarantee_names_a_real_test():
    named = set(re.findall(r"`(test_\w+)`", manual.text_of("reference/guarantees.md")))
    written = {name for file in (ROOT / "tests").rglob("*.py") for name in re.findall(r"def (\w+)", file.read_text())}
    assert named
    assert named - written == set()


def test_links_lead_somewhere():
    assert [f"{page.name}: {file}" for page, file, _ in links() if not file.exists()] == []


def test_links_to_sections_name_a_real_heading():
    def anchors(page):
        return set(map(manual.anchor, re.findall(r"^#+ (.+)", without_code(page), re.M)))

    to_sections = [(page, file, anchor) for page, file, anchor in links() if anchor and file.exists()]
    assert to_sections
    assert [f"{page.name}: {file.name}#{to}" for page, file, to in to_sections if to not in anchors(file)] == []


def test_the_files_that_the_pages_name_exist():
    folders = "airflow_dq|benchmarks|docs|example_dags|requirements|tests"
    named = {path for page in PAGES for path in re.findall(rf"`((?:{folders})/[\w./-]+)`", page.read_text())}
    assert named
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_pages_that_the_code_names_exist():
    files = [file for folder in ("airflow_dq", "benchmarks", "tests") for file in (ROOT / folder).rglob("*.py")]
    named = {(file.name, page) for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert [(name, page) for name, page in named if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page_in_the_sites_order():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.+?)\) \|", (ROOT / "README.md").read_text(), re.M)
    assert sorted(ROOT / "docs" / page for page in listed) == MANUAL
    assert listed == re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(), re.M)


def test_the_readme_fits_in_two_screens():
    lines = (ROOT / "README.md").read_text().partition("## Manual")[0].splitlines()
    assert len(lines) <= 70
    assert [line for line in lines if len(line) > 120] == []


def test_the_suites_in_the_manual_load(tmp_path):
    of_own_kinds = manual.blocks("rules.md#your-own-kinds", "yaml")
    blocks = [block for page in PAGES for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)]
    (tmp_path / "common").mkdir()
    for block in (block for block in blocks if "rules:" in block and block not in of_own_kinds):
        if block.startswith("# common/"):  # a later suite includes it
            (tmp_path / block.split()[1]).write_text(block)
            continue
        (tmp_path / "suite.yaml").write_text(block)
        assert Suite.load(tmp_path / "suite.yaml").rules


@pytest.mark.parametrize("page", [page for page in MANUAL if "reference" not in page.parts], ids=lambda page: page.stem)
def test_the_guides_commands_and_python_are_well_formed(page):
    commands = reference.all_commands()
    for script in manual.blocks(page.name, "sh"):
        for name, rest in re.findall(r"^(airflow-dq \w+)([^#\n]*)", script.replace("\\\n", ""), re.M):
            known = {flag for parameter in commands[name].params for flag in parameter.opts}
            assert set(re.findall(r" (--[\w-]+)", rest)) - known == set(), name + rest
    for code in manual.blocks(page.name, "python"):
        ast.parse(code)


def test_the_generated_reference_is_current():
    stale = [path.name for path, text in reference.pages().items() if not path.exists() or path.read_text() != text]
    assert stale == [], "Run `make reference`, and commit the result"


def test_each_kind_is_in_the_rule_reference():
    assert [kind for kind in BUILT_IN if f"### {kind}\n" not in manual.text_of("reference/kinds.md")] == []


def test_each_public_name_is_in_the_reference():
    words = set(re.findall(r"[\w-]+", "".join(reference.pages().values())))
    surface = set(re.findall(r"[\w-]+", (ROOT / "tests/public_surface.txt").read_text()))
    # The command's own names for its arguments, and options of SparkSubmitOperator, which its provider describes.
    elsewhere = {"suite_file", "suite_files", "driver_memory", "env_vars", "executor_cores", "jars", "num_executors"}
    assert surface - words - elsewhere - {"spark_binary"} == set()


def test_editors_get_each_keys_description_from_the_docstrings():
    rule = json_schema.of_suites()["$defs"]["Matches"]
    assert rule["description"] == "The whole value matches a pattern."
    assert rule["properties"]["pattern"]["description"] == "A Java regular expression."
    assert [key for key, about in rule["properties"].items() if "description" not in about] == []


def test_the_compose_files_worker_is_the_tested_one():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert " ".join(WORKER_SIZE) in services["spark-worker"]["command"]
    assert services["spark-worker"]["environment"] == {"SPARK_SCALA_VERSION": "2.13"}
    assert '"conn_type": "spark"' in services["airflow"]["environment"]["AIRFLOW_CONN_SPARK_CLUSTER"]
