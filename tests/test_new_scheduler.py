"""One folder and one registration give a scheduler every command."""

import io
import json
import re
import subprocess
import sys
import tokenize
import urllib.request

import pytest

from logmine.schedulers.registry import SCHEDULERS
from tests.helpers import ROOT, listening, wait_until

WITH_TOY = (
    sys.executable,
    "-c",
    "from logmine.schedulers.registry import register; from tests.toy import Toy; register(Toy()); "
    "import logmine.cli; logmine.cli.main()",
)


@pytest.fixture
def state(tmp_path):
    (tmp_path / "toy.json").write_text(json.dumps({"toy": {"hosts": {"h1": 3, "h2": 1}, "waiting": {"job": 4}}}) + "\n")
    return tmp_path / "toy.json"


def ask(*args):
    return subprocess.run([*WITH_TOY, *map(str, args)], capture_output=True, cwd=ROOT, text=True)


def test_why_fit_and_the_page(state, tmp_path):
    done = ask("why", state, "--fail-after", "10m", "--html", tmp_path / "page.html")
    assert (done.returncode, "cpus 4.0 → 3.0" in done.stdout) == (3, True)
    assert "h1 and h2 have too little cpus (needs 4, at most 3 free on h1)." in (tmp_path / "page.html").read_text()
    [app] = json.loads(ask("fit", "--json", "--set", "cpus=1", "--set", "instances=9", state).stdout)["apps"]
    assert app["hosts"] == [{"hostname": "h1", "instances": 3}, {"hostname": "h2", "instances": 1}]


def test_metrics(state, start):
    _, url = listening(start, "why", "--follow", state, program=WITH_TOY, cwd=ROOT)
    line = b'logmine_app_waiting_instances{app="job",cause="resources",cluster=""} 1.0'
    wait_until(lambda: line in urllib.request.urlopen(f"{url}/metrics").read(), 20)


def test_no_shared_module_has_a_scheduler_in_its_code():
    """Help and comments may name one. The two exceptions are keys of the released formats."""
    own = "|".join(SCHEDULERS)
    for path in (ROOT / "logmine").rglob("*.py"):
        if not re.search(rf"schedulers/(?:{own}|registry)", path.as_posix()):
            words = [t.string for t in tokenize.generate_tokens(io.StringIO(path.read_text("utf-8")).readline)]
            named = {w for w in words if re.fullmatch(rf"""\w*(?:{own})\w*|["'](?:{own})["']""", w, re.IGNORECASE)}
            assert named <= {"marathon_counters", *['"marathon"'] * (path.parent.name == "model")}, path
