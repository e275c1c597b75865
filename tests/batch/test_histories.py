"""An archive gives the same answers as one reading of everything that was put into it."""

import gzip
import json
import os
import random
import shutil
from datetime import timedelta

import pytest

from tests.helpers import run
from tests.simulator.histories import HISTORIES, KubernetesHistory, MarathonHistory, YunikornHistory
from tests.why.test_laws import without_sources

STEPS = ("save", "save", "save", "save", "run", "run", "kill", "compress", "expire", "prune")


def answers(*inputs):
    why, report = (json.loads(run(command, "--json", *inputs).stdout) for command in ("why", "report"))
    return without_sources([why["apps"], why["cannot_tell"], report["waits"], report["gaps"]])


class Site:
    """A folder that files are saved to and expire from, its archive, and a copy of all that the archive was given."""

    def __init__(self, folder):
        self.inputs, self.archive, self.copies = folder / "in", folder / "archive", folder / "copies"
        self.inputs.mkdir()
        self.copies.mkdir()
        # The copy of what each input holds.
        self._copy_of = {}
        self._saved = 0

    def save(self, name, data):
        self._saved += 1
        (self.inputs / name).write_bytes(data)
        os.utime(self.inputs / name, (self._saved, self._saved))
        self._copy_of[name] = self.copies / f"{self._saved:03}-{name}"
        self._copy_of[name].write_bytes(data)

    def store(self, *flags, **options):
        return run("--type", "all", self.inputs, "--output-dir", self.archive, *flags, **options)

    def compress(self, name):
        packed = self.inputs / f"{name}.gz"
        packed.write_bytes(gzip.compress((self.inputs / name).read_bytes()))
        shutil.copystat(self.inputs / name, packed)
        (self.inputs / name).unlink()
        self._copy_of[packed.name] = self._copy_of.pop(name)

    def expire(self, name):
        (self.inputs / name).unlink()
        del self._copy_of[name]

    def forget_the_expired(self):
        for copy in set(self.copies.iterdir()) - set(self._copy_of.values()):
            copy.unlink()

    def names(self):
        return sorted(self._copy_of, key=self._copy_of.get)

    def check(self):
        assert self.store().returncode == 0
        assert answers(self.archive) == answers(*sorted(self.copies.iterdir()))


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOGMINE_TEST_CASES", 4))))
@pytest.mark.parametrize("scheduler", HISTORIES)
def test_any_history_of_saves_reruns_expiries_prunes_and_kills_gives_the_answers_of_one_reading(
    scheduler, seed, tmp_path
):
    rng, site, history = random.Random(seed), Site(tmp_path), HISTORIES[scheduler](seed)
    is_log = history.suffix == "log"
    overwrites = not is_log and seed % 2
    for number, step in enumerate(["save", *rng.choices(STEPS, k=16)]):
        if step == "save":
            if overwrites and number:
                site.store()
            if is_log and number:
                # Each log is of a Marathon of its own, so that the answers after a prune owe nothing to the others.
                history = MarathonHistory(seed * 100 + number, f"n{number}-", history.now + timedelta(minutes=5))
                history.step()
            history.step()
            site.save(
                f"saved.{history.suffix}" if overwrites else f"saved-{number:02}.{history.suffix}", history.dump()
            )
        elif step == "run":
            site.check()
        elif step == "kill":
            site.store(killed_at=rng.randrange(1, 12))
        elif step == "compress" and not overwrites and not site.names()[0].endswith(".gz"):
            site.compress(site.names()[0])
        elif step == "expire" and len(site.names()) > 1:
            site.store()
            site.expire(site.names()[0])
        elif step == "prune":
            site.store("--prune", killed_at=rng.randrange(1, 12))
            assert site.store("--prune").returncode == 0
            site.forget_the_expired()
    site.check()


def test_a_state_that_comes_back_is_stored_again(tmp_path):
    site, history = Site(tmp_path), KubernetesHistory(1)
    for cordoned in ({"n0"}, set(), {"n0"}):
        history.cordoned = cordoned
        site.save("cluster.json", history.dump())
        site.store()
        hosts = json.loads(run("capacity", "--json", site.archive).stdout)
        assert hosts == json.loads(run("capacity", "--json", site.inputs).stdout)


@pytest.mark.parametrize("kind", [KubernetesHistory, YunikornHistory])
def test_a_pod_that_a_later_dump_lacks_waits_no_more(kind, tmp_path):
    site, history = Site(tmp_path), kind(1)
    history.waiting = {history.app_id("web"): (history.now - timedelta(hours=1), "too_big")}
    site.save("monday.json", history.dump())
    site.store()
    assert run("why", "--fail-after", "10m", site.archive).returncode == 3
    history.waiting, history.now = {}, history.now + timedelta(minutes=5)
    site.save("tuesday.json", history.dump())
    site.expire("monday.json")
    site.check()
    assert run("why", "--fail-after", "10m", site.archive).returncode == 0


@pytest.mark.parametrize("release", ["0.10.1", "1.1.7", "1.6.590", "1.9.109"])
def test_a_log_that_is_stored_while_it_is_written_leaves_no_false_event(release, tmp_path):
    site, history = Site(tmp_path), MarathonHistory(1, release=release)
    for _ in range(3):
        history.step()
    log = history.dump()
    for end in [*sorted(history.rng.sample(range(1, len(log)), 8)), len(log)]:
        (site.inputs / "marathon.log").write_bytes(log[:end])
        site.store()
    stored, direct = (run("--type", "all", each).stdout.splitlines() for each in (site.archive, site.inputs))
    assert sorted(stored) == sorted(direct)


def test_a_missing_part_is_noticed_and_comes_back_while_its_input_is_there(tmp_path):
    site, history = Site(tmp_path), KubernetesHistory(1)
    for number in range(2):
        history.step()
        site.save(f"{number}.json", history.dump())
    site.store()
    (site.archive / "part-000000.jsonl").unlink()
    done = run("why", "--fail-after", "1h", site.archive)
    assert done.returncode != 0 and "part-000000.jsonl" in done.stderr
    site.check()
    (site.archive / "part-000000.jsonl").unlink()
    site.expire("0.json")
    done = site.store()
    assert done.returncode == 1 and "part-000000.jsonl" in done.stderr
