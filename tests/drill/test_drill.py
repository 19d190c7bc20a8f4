import shutil
from contextlib import suppress

import psutil
import pytest

from controlplane.drill.plan import FAULTS
from tests.conftest import unavailable

pytestmark = pytest.mark.timeout(900)
SLOW = pytest.mark.slow


def processes_of(scratch):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(scratch) in " ".join([process.cwd(), *process.cmdline()]):
                found.append(process.cmdline())
    return found


@pytest.mark.parametrize(
    "broker",
    [
        pytest.param("embedded", marks=pytest.mark.long),
        *(pytest.param(b, marks=SLOW) for b in ("redis", "rabbitmq")),
    ],
)
def test_every_fault_loses_nothing(drill, broker, tmp_path):
    if broker != "embedded" and not shutil.which(f"{broker}-server"):
        unavailable(f"Needs a broker: `apt-get install {broker}-server`.")
    (tmp_path / ".env").write_text(f"CONTROLPLANE_DATABASE_URL='host={tmp_path} dbname=the_real_one'\n")
    done = drill("--sessions", 110, "--faults", len(FAULTS), "--seed", 1, "--broker", broker, "--json")
    report = done.report
    assert done.returncode == 0, report
    assert (report["states"], report["effects"]) == ({"completed": 110}, 330 + 110 // 6)
    assert sum(report["faults"].values()) == len(FAULTS)
    assert {"worker_lost", "short_retry"} <= report["interruptions"].keys()
    assert (list(drill.scratch.iterdir()), processes_of(drill.scratch)) == ([], [])


@SLOW
def test_an_outage_of_everything(drill):
    report = drill("--sessions", 60, "--faults", 0, "--outage", 4, "--json").report
    assert report["passed"], report
    assert report["outage"]["unfinished_sessions"]
