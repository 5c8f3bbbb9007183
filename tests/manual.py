"""Runs the examples of a page of the manual."""

import os
import re
import subprocess

from tests.helpers import BIN, ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def save_files(page, folder):
    """A block that starts with a file's name in a comment is that file."""
    for block in blocks(page, "(?:yaml|python)"):
        if named := re.match(r"# (\S+\.\w+)\n", block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)


def shell(script, folder):
    path = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
