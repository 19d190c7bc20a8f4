"""The manual's samples run."""

import re
import runpy

import pytest

from controlplane import testing
from tests.support.installation import ROOT


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_samples(name, folder):
    (folder / "sample.py").write_text("\n".join(samples(ROOT / name)))
    return runpy.run_path(str(folder / "sample.py"))


def test_the_samples_on_writing_workflows(tmp_path):
    session = testing.start(run_samples("docs/workflows.md", tmp_path)["refund_all"], {"order_ids": ["A"]})
    assert session.pause.details["promise"] == "We are refunding order A"
    session.approve()
    assert session.result[0]["cents"] == 9_000


@pytest.mark.parametrize("test", ["test_a_large_refund_needs_approval", "test_a_crash_never_pays_twice"])
def test_the_samples_on_testing(test, tmp_path):
    run_samples("docs/testing.md", tmp_path)[test]()


def test_the_sample_in_the_readme(tmp_path):
    session = testing.start(run_samples("README.md", tmp_path)["refund_ticket"], {"order_id": "A1"})
    session.approve()
    assert session.result["cents"] == 9_000
