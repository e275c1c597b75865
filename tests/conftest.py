import os
import subprocess
import uuid
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.brokers import MockCluster, noida
from tests.helpers import LOGMINE
from tests.service.alertmanager import Alertmanager

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Each starts a program that is not logmine: a broker, an object store, Dask, Chromium or a control plane.
_OUTSIDE_PROGRAMS = {"broker", "mock", "endpoint", "dask_cluster", "browser", "running_plane"}


def pytest_collection_modifyitems(items):
    """Marks the tests that need an outside program. A test is skipped only for the lack of one."""
    for item in items:
        if _OUTSIDE_PROGRAMS.intersection(item.fixturenames) or item.get_closest_marker("skipif"):
            item.add_marker(pytest.mark.program)


@pytest.fixture
def start():
    """Starts logmine in the background, and ends whatever the test leaves running."""
    started = []

    def start_logmine(*args, program=LOGMINE, env=None, **options):
        environment = {**os.environ, "TZ": "UTC", **(env or {})}
        started.append(
            subprocess.Popen([*program, *map(str, args)], env=environment, **{"stderr": subprocess.PIPE, **options})
        )
        return started[-1]

    yield start_logmine
    for process in started:
        process.kill()
        process.wait()
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if address := os.environ.get("LOGMINE_TEST_KAFKA"):
        yield address
    else:
        with noida(tmp_path_factory.mktemp("broker")) as address:
            yield address


@pytest.fixture
def topic():
    return f"logmine-test-{uuid.uuid4().hex}"


@pytest.fixture
def mock():
    with closing(MockCluster()) as cluster:
        yield cluster


@pytest.fixture
def alertmanager(tmp_path):
    with closing(Alertmanager(tmp_path)) as started:
        started.start()
        yield started
