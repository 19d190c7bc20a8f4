"""Follows docs/tutorial.md block by block."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.embedded import Home
from tests.support.installation import ROOT
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long

BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOOKING = ("controlplane show", "grep")  # A reader is slower than a worker, so these may be repeated.


def save(folder, code):
    if named := re.match(r"# (\w+\.py)\n", code):
        (folder / named[1]).write_text(code)
    else:
        file = folder / "payouts.py"
        text, count = re.subn(r"@cp\.effect.*?\n\n", code + "\n", file.read_text(), flags=re.DOTALL)
        assert count == 1
        file.write_text(text)


def type_in(home, command, expected):
    if command.startswith("controlplane up"):
        for earlier in home.processes:
            earlier.stop()
        home.up(*command.split()[2:])
        return
    options = {**home.options, "capture_output": True, "text": True}
    runs = []

    def shows():
        script = command + '; code=$?; echo "SESSION=$SESSION"; exit $code'
        runs.append(done := subprocess.run(script, shell=True, timeout=120, **options))
        output, _, session = done.stdout.rpartition("SESSION=")
        home.environment["SESSION"] = session.strip()
        found = expected in output.split() if expected.isdecimal() else expected in " ".join(output.split())
        return done.returncode == 0 and found

    wait_until(shows, lambda: repr(runs[-1]), timeout=90 if command.startswith(LOOKING) else 0)


def test_the_tutorial_does_what_it_says(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with closing(Home(tmp_path, PATH=path)) as home:
        for language, block in BLOCK.findall((ROOT / "docs/tutorial.md").read_text()):
            if language == "python":
                save(tmp_path, block)
                continue
            for command, expected in re.findall(r"^\$ (.*)\n([^$]*)", block, re.MULTILINE):
                type_in(home, command, expected.strip())
        assert sum(process.output.count("was killed by signal 9") for process in home.processes) == 2
    paid = [line.split()[0] for line in (tmp_path / "bank.txt").read_text().splitlines()]
    assert paid == ["coffee", "rent", "paper", "ink"]
