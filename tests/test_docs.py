"""What the manual and docker/ say stays true."""

import re

import yaml

from airflow_dq import Suite
from tests.helpers import BUILT_IN, ROOT
from tests.servers import WORKER_SIZE

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_each_guarantee_names_a_real_test():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guarantees.md").read_text()))
    written = {name for file in (ROOT / "tests").rglob("*.py") for name in re.findall(r"def (\w+)", file.read_text())}
    assert named
    assert named - written == set()


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert [link for page, link in links if "://" not in link and not (page.parent / link).exists()] == []


def test_links_to_sections_name_a_real_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([^):#]*)#([^)]+)\)", page.read_text())]
    assert links
    broken = [
        f"{page.name}: {file}#{anchor}"
        for page, file, anchor in links
        if anchor not in anchors(page.parent / (file or page.name))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme] == []


def test_the_suites_in_the_manual_load(tmp_path):
    blocks = [
        block
        for page in PAGES
        if page.name != "own-kinds.md"
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.S)
    ]
    (tmp_path / "common").mkdir()
    for block in (block for block in blocks if "rules:" in block):
        if block.startswith("# common/"):  # a later suite includes it
            (tmp_path / block.split()[1]).write_text(block)
            continue
        (tmp_path / "suite.yaml").write_text(block)
        assert Suite.load(tmp_path / "suite.yaml").rules


def test_each_kind_is_in_the_rule_reference():
    reference = (ROOT / "docs/rules.md").read_text()
    assert [kind for kind in BUILT_IN if f"| `{kind}` |" not in reference] == []


def test_the_compose_files_worker_is_the_tested_one():
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert " ".join(WORKER_SIZE) in services["spark-worker"]["command"]
    assert services["spark-worker"]["environment"] == {"SPARK_SCALA_VERSION": "2.13"}
    assert '"conn_type": "spark"' in services["airflow"]["environment"]["AIRFLOW_CONN_SPARK_CLUSTER"]
