"""Follows docs/tutorial.md as a reader would: in one shell, in an empty home folder.

A `yaml` or `python` block is a file, named by its first line. An `sh` block is run, and the `text` block after it
shows what it prints.
"""

import os
import re
import shlex
import subprocess
import tomllib
from dataclasses import dataclass

import pytest

from tests import manual
from tests.helpers import BIN, ROOT


@dataclass
class Step:
    script: str
    shown: str = ""

    @property
    def exit_codes(self):
        """Those of the commands that the page says will fail."""
        return re.findall(r"# fails with exit code (\d+)", self.script)


def steps():
    found = []
    for language, block in manual.all_blocks("tutorial.md"):
        if language == "sh":
            found.append(Step(block))
        elif language == "text":
            found[-1].shown += block
        else:
            found.append(Step(f"printf %s {shlex.quote(block)} > {manual.file_name(block)}\n"))
    return found


def first_missing_line(shown, printed):
    """The first line of `shown` that `printed` lacks, or has out of order.

    `...` stands for any text within a line. A line of only `...` stands for any number of lines.
    """

    def lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    remaining, may_skip = lines(printed), False
    for line in lines(shown):
        if line == "...":
            may_skip = True
            continue
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        candidates = remaining if may_skip else remaining[:1]
        position = next((n for n, candidate in enumerate(candidates) if pattern.fullmatch(candidate)), None)
        if position is None:
            return line
        remaining, may_skip = remaining[position + 1 :], False
    return "(the end of the output)" if remaining and not may_skip else None


def test_the_install_step_names_an_extra_that_provides_sail():
    """The step itself is not repeated: this environment was installed in the same way."""
    (extra,) = re.findall(r"^pip install '\.\[(\w+)\]'$", steps()[0].script, re.M)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert any(requirement.startswith("pysail") for requirement in extras[extra])
    assert f"airflow-provider-dq[{extra}]" in extras["dev"]


@pytest.mark.stack
def test_each_step_prints_what_the_page_shows(tmp_path):
    after_install = steps()[1:]
    assert any(step.shown for step in after_install)
    script = "".join(
        f"trap 'echo $? >> ~/{n}.failed' ERR\n: > ~/{n}.failed\n{{\n{step.script}}} > ~/{n}.printed 2>&1\n"
        for n, step in enumerate(after_install)
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    environment |= {"HOME": str(tmp_path), "PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", script], cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, timeout=280)

    for n, step in enumerate(after_install):
        printed = re.sub(r"\x1b\[[\d;]*m", "", (tmp_path / f"{n}.printed").read_text())  # without colours
        context = f"{step.script}\nprinted:\n{printed}"
        assert (tmp_path / f"{n}.failed").read_text().split() == step.exit_codes, context
        if step.shown:
            assert first_missing_line(step.shown, printed) is None, context


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ("one\ntwo rows\nthree", None),
        ("...\n... rows\n...", None),
        ("...\nthree\n...\none", "one"),
        ("one\nthree", "three"),
        ("one\ntwo\nthree", "two"),
        ("one\ntwo rows", "(the end of the output)"),
    ],
)
def test_output_is_compared_line_by_line(shown, missing):
    assert first_missing_line(shown, "one\n\ntwo   rows\nthree\n") == missing
