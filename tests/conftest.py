import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.helpers import LOGMINE

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def start():
    """Starts logmine in the background, and ends whatever the test leaves running."""
    started = []

    def start_logmine(*args, env=None, **options):
        environment = {**os.environ, "TZ": "UTC", **(env or {})}
        started.append(
            subprocess.Popen([*LOGMINE, *map(str, args)], env=environment, **{"stderr": subprocess.PIPE, **options})
        )
        return started[-1]

    yield start_logmine
    for process in started:
        process.kill()
        process.wait()
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
