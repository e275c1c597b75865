import os
import subprocess
import uuid
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.brokers import MockCluster, noida
from tests.helpers import LOGMINE

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
