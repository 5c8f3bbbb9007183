"""Runs the examples of a page of the manual."""

import os
import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from tests.commands import run_here, takes_an_engine
from tests.helpers import BIN, ROOT


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def text_of(page):
    """A page, or with an anchor as in `rules.md#variables` one of its main sections."""
    name, _, wanted = page.partition("#")
    text = (ROOT / "docs" / name).read_text()
    if not wanted:
        return text
    (section,) = [part for part in text.split("\n## ") if anchor(part.partition("\n")[0]) == wanted]
    return section


def all_blocks(page):
    """The language and the text of each code block, in the page's order."""
    return re.findall(r"```(\w+)\n(.*?)```", text_of(page), re.S)


def blocks(page, language):
    return [block for found, block in all_blocks(page) if found == language]


def file_name(block):
    """A block that starts with a file's name in a comment is that file."""
    named = re.match(r"# (\S+\.\w+)\n", block)
    return named and named[1]


def save_files(page, folder):
    for block in blocks(page, "yaml") + blocks(page, "python"):
        if name := file_name(block):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(block)


# Stands in for the command: it writes down the call, asks on descriptor `ask`, and waits for the exit code on `answer`.
_RELAY = """#!/bin/bash
printf '%s\\0' "$PWD" "$PYTHONPATH" "$@" > '{here}/call'
echo >&{ask}
read -r code <&{answer}
[ "$code" = process ] && exec '{command}' "$@"
cat '{here}/out'
cat '{here}/err' >&2
exit "$code"
"""


def shell(script, folder):
    """The output of a script that must succeed. Its `airflow-dq` commands run in this process where they can."""
    with tempfile.TemporaryDirectory() as name:
        here, (asked, ask), (answer, tell) = Path(name), os.pipe(), os.pipe()
        (here / "airflow-dq").write_text(_RELAY.format(here=here, ask=ask, answer=answer, command=BIN / "airflow-dq"))
        (here / "airflow-dq").chmod(0o755)
        env = os.environ | {"PATH": f"{here}:{BIN}:{os.environ['PATH']}"}
        with (
            open(here / "stdout", "w") as out,
            open(here / "stderr", "w") as err,
            subprocess.Popen(
                ["sh", "-ec", script], cwd=folder, env=env, stdout=out, stderr=err, pass_fds=[ask, answer]
            ) as running,
            open(asked) as calls,
            open(tell, "w") as answers,
        ):
            os.close(ask)
            os.close(answer)
            for _ in calls:
                print(_serve(here), file=answers, flush=True)
        printed = (here / "stdout").read_text()
        assert running.returncode == 0, printed + (here / "stderr").read_text()
        return printed


def _serve(here):
    folder, python_path, *words = (here / "call").read_text().split("\0")[:-1]
    needs_a_jvm = takes_an_engine(words) and ("--engine", "sail") not in pairwise(words)
    if needs_a_jvm or python_path != os.environ.get("PYTHONPATH", ""):
        return "process"
    done = run_here(words, folder)
    (here / "out").write_text(done.stdout)
    (here / "err").write_text(done.stderr)
    return done.returncode
