"""The demo as a newcomer installs it, outside the checkout. `make test-install` runs these."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from controlplane.embedded import binaries
from tests.conftest import unavailable
from tests.support.embedded import Home
from tests.support.installation import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

UV = shutil.which("uv") or ROOT / ".tools/bin/uv"


def uv(*arguments):
    done = subprocess.run([UV, *arguments], capture_output=True, text=True, umask=0o022)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(prefix="Zoë's café ") as folder:
        yield Path(folder)


def install(folder, python, source):
    uv("venv", "--no-project", "--python", python, folder / "venv")
    uv("pip", "install", "--link-mode=copy", "--compile-bytecode", "--python", folder / "venv", source)
    return [folder / "venv/bin/controlplane"]


def wheel(folder, python):
    uv("build", "--wheel", "--python", python, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def has_compiled_part(folder):
    code = "from controlplane.contract.values.copies import untouched; print(bool(untouched))"
    said = subprocess.check_output([folder / "venv/bin/python", "-I", "-c", code], text=True)
    return said == "True\n"


def python_3_13():
    versions = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser() / "versions"
    return next(versions.glob("3.13.*/bin/python"), "3.13")  # uv finds or fetches any other.


def tour(home):
    home.environment.pop("PYTHONPATH", None)
    demo = home.up("--pace", 0.3, command="demo")
    for heading in ("approval", "resumed", "in doubt"):
        demo.wait_for(f"  {heading}  ", timeout=180)
    with httpx.Client(base_url=home.url, trust_env=False, timeout=60) as browser:
        browser.get(demo.link)
        menu = re.findall(r'href="(/[^"]*)"', browser.get("/").raise_for_status().text)
        assets = set()
        for path in {*menu, *re.findall(r"Decide at (\S+)", demo.output)}:
            page = browser.get(path, follow_redirects=True).raise_for_status()
            assets.update(re.findall(r'"(/static/[^"#]+)', page.text))
        for kind in ("dashboard.css", "htmx", "plotly"):
            assert any(kind in asset for asset in assets), kind
        for asset in assets:
            assert browser.get(asset).raise_for_status().content
    assert demo.stop(60) == 0
    assert "Traceback" not in demo.output
    assert "Warning" not in demo.output


def test_from_a_wheel_as_an_ordinary_user(folder):
    python, options = Path(sys.executable).resolve(), {}
    if account := binaries.account():
        python = python if binaries.is_public(python) else "/usr/bin/python3"
        options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    program = install(folder, python, wheel(folder, python))
    with closing(Home(folder, program, HOME=str(folder))) as home:
        home.options |= options
        if account:
            os.chown(folder, account.pw_uid, account.pw_gid)
        tour(home)


def test_from_a_git_url_on_python_3_13(folder):
    if not (ROOT / ".git").exists():
        unavailable("Needs a git checkout.")
    with closing(Home(folder, install(folder, python_3_13(), f"git+{ROOT.as_uri()}"))) as home:
        assert has_compiled_part(folder)
        tour(home)


def test_without_a_compiler_the_wheel_fits_any_python(folder, monkeypatch):
    monkeypatch.setenv("CC", str(folder / "missing"))
    built = wheel(folder, sys.executable)
    assert built.name.endswith("-py3-none-any.whl")
    with closing(Home(folder, install(folder, python_3_13(), built))) as home:
        assert not has_compiled_part(folder)
        tour(home)
