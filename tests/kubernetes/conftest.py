from contextlib import closing

import pytest

from tests.kubernetes.live_cluster import live_cluster
from tests.kubernetes.plane import Plane


@pytest.fixture(scope="session")
def running_plane(tmp_path_factory):
    with closing(Plane(tmp_path_factory.mktemp("plane"))) as started:
        started.start()
        yield started


@pytest.fixture
def plane(running_plane):
    running_plane.clear()
    return running_plane


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with live_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started
