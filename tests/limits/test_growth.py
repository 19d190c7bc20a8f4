"""Ten times the work takes about ten times the calls and memory at most. `make growth` times it too."""

import cProfile
import pstats

import pytest

from tests.benchmarks.growth import ALLOWED, CASES, peak_bytes, prepare

pytestmark = pytest.mark.long


def calls(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", CASES)
def test_ten_times_the_size(transactional_db, name):
    usual, case = CASES[name]
    prepare(*case(2))()
    for measure in (calls, peak_bytes):
        small, large = (measure(prepare(*case(size))) for size in (usual // 5, usual * 2))
        assert large <= ALLOWED * small, measure.__name__
