import json
import os
import subprocess

import pytest

from controlplane.embedded.child import CONTROLPLANE
from tests.support.installation import ROOT


@pytest.fixture
def drill(tmp_path):
    """Runs the command in a folder of its own. With --json, the result has the `.report`."""
    (scratch := tmp_path / "scratch").mkdir()

    def run(*arguments, source=ROOT, **variables):
        environment = {**os.environ, "TMPDIR": str(scratch), "PYTHONPATH": str(source), **variables}
        environment.pop("DJANGO_SETTINGS_MODULE", None)
        command = [*CONTROLPLANE, "drill", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        if "--json" in arguments:
            assert done.stdout, done.stderr
            done.report = json.loads(done.stdout)
        return done

    run.scratch = scratch
    return run
