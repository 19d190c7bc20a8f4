"""Ctrl-C while `up` is still starting, at moments that an import or a new process marks."""

import signal
import sys

import pytest

from tests.support.embedded import Home

pytestmark = pytest.mark.long
PROGRAM = """
import runpy, signal, sys

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

class Finalizer:  # Python prints what it raises, and goes on
    __del__ = interrupt

class Descriptor:  # Python 3.11 wraps what it raises
    __set_name__ = interrupt

def define():
    type("_", (), {"a": Descriptor()})

moment, how = sys.argv.pop(1), sys.argv.pop(1)

def watch(event, arguments):
    if event in ("import", "subprocess.Popen") and str(arguments[0]).split("/")[-1] == moment:
        {"plainly": interrupt, "lost": Finalizer, "wrapped": define}[how]()

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(watch)
runpy.run_module("controlplane", run_name="__main__")
"""


@pytest.mark.parametrize(
    ("moment", "how", "code"),
    [
        ("click", "plainly", -signal.SIGINT),
        ("controlplane.embedded.installation", "plainly", 1),
        ("initdb", "plainly", 0),
        ("initdb", "wrapped", 0),
        ("postgres", "plainly", 0),
        ("django.db.models", "lost", 0),
        ("django.db.models", "wrapped", 0),
    ],
)
def test_it_ends_without_a_traceback(tmp_path_factory, moment, how, code):
    (folder := tmp_path_factory.getbasetemp() / f"early-{moment == 'initdb'}").mkdir(exist_ok=True)
    home = Home(folder, (sys.executable, "-P", "-c", PROGRAM, moment, how))
    try:
        up = home.start("up", "--port", home.port)
        assert (up.wait(120), "Traceback" in up.output) == (code, False), up.output
    finally:
        home.close()
