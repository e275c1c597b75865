"""Workloads from their manifest to running pods, on a real control plane. LOGMINE_TEST_CASES=300 runs more."""

import os

import pytest

from tests.kubernetes.judge import Trial
from tests.kubernetes.plane import needs_a_plane

pytestmark = needs_a_plane
CASES = int(os.environ.get("LOGMINE_TEST_CASES", 25))


@pytest.mark.parametrize("seed", range(CASES))
def test_the_gates_and_a_fix_agree_with_the_cluster(cluster, seed, tmp_path):
    trial = Trial(cluster, seed, tmp_path).run()
    assert not trial.misses, f"The dumps and answers are in {tmp_path}"
