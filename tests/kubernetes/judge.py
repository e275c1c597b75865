"""Judge logmine's answers by what a real control plane then does.

    python -m tests.kubernetes.judge 0 500 --out misses

runs the seeds from 0 to 499, saves the files of each case that has a miss, and prints the figures.
"""

import argparse
import json
import re
import shutil
import tempfile
import time
import traceback
from collections import Counter
from copy import deepcopy
from datetime import datetime, timedelta
from pathlib import Path

from tests.helpers import run
from tests.kubernetes import truth
from tests.kubernetes.api import name_of, of_kind, uid_of
from tests.kubernetes.kubelet import now
from tests.kubernetes.live_cluster import live_cluster
from tests.kubernetes.workload_cases import Case

# A settled cluster stays as it is, so a dump is dated as if it were taken this much later.
AGE = timedelta(minutes=8)


def dump(objects):
    """Return the objects as `kubectl get -o json` would print them after AGE, with fresh heartbeats."""

    def earlier(match):
        return f'"{(datetime.fromisoformat(match[1]) - AGE).isoformat()}'

    items = json.loads(re.sub(r'"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)', earlier, json.dumps(objects)))
    for node in of_kind(items, "Node"):
        if truth.condition(node, "Ready")["status"] != "Unknown":
            for condition in node["status"]["conditions"]:
                condition["lastHeartbeatTime"] = now()
    return {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {"resourceVersion": ""}}


class Trial:
    """One case on the cluster. Before it notes a miss that more time could undo, it settles again, patiently."""

    def __init__(self, cluster, seed, folder, leaves_out_each_kind=False):
        self._cluster, self.case, self._folder = cluster, Case(seed), folder
        self._leaves_out_each_kind = leaves_out_each_kind
        self._node = None
        # Pairs of a kind and a sentence.
        self.misses = []
        self.record = {"seed": seed, "tags": self.case.tags, "commands": [], "left_out": {}}

    def run(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        self._cluster.clear()
        self._judge_why(self._judge_fit(self._set_up()))
        self._save("truth.json", self.record | {"misses": self.misses})
        return self

    def _save(self, name, value):
        (self._folder / name).write_text(json.dumps(value, indent=2))

    def _ask(self, name, *args):
        done = run(*args, "--json", cwd=self._folder)
        (self._folder / f"{name}.answer.json").write_bytes(done.stdout)
        self.record["commands"].append(f"logmine {' '.join(args)}  # exit {done.returncode}")
        if done.returncode not in (0, 3, 4) and "--complete" in args:
            self.misses.append((f"{name} failed", done.stderr))
        return done.returncode, json.loads(done.stdout or "{}")

    def _set_up(self):
        cluster, case = self._cluster, self.case
        cluster.api.create(*case.base)
        if of_kind(case.base, "ResourceQuota", "PersistentVolume"):
            cluster.settle()
        for item in case.running:
            cluster.apply(item)
        objects = cluster.settle()
        # What sticks already is taken away, so that the change is the cause of all that sticks later.
        # Only the workload that the manifest replaces may stay stuck.
        while stuck := [each for each in truth.incomplete(objects) if case.is_drain or name_of(each) != "web"]:
            cluster.remove(stuck)
            objects = cluster.settle()
        if case.late or {"ending", "shrinking"}.intersection(case.tags):
            cluster.api.create(*case.late)
            cluster.begin_slow_changes()
            objects = cluster.settle()
        return objects

    def _question(self, objects):
        case = self.case
        if case.is_drain:
            pods = [pod for pod in of_kind(objects, "Pod") if truth.owner_of(pod).get("kind") != "DaemonSet"]
            self._node = case.choose(sorted(pod["spec"]["nodeName"] for pod in pods) or ["n0"])
            return "fit", "--without", self._node
        manifest = deepcopy(case.manifest)
        if not case.names_namespace:
            for item in manifest:
                del item["metadata"]["namespace"]
        (self._folder / "manifest.yaml").write_text("\n---\n".join(json.dumps(item, indent=2) for item in manifest))
        return "fit", "--definition", "manifest.yaml", *(() if case.names_namespace else ("-n", case.namespace))

    def _ask_when_settled(self, name, question, file, objects):
        """Ask about a dump, and ask again if the cluster moved on meanwhile."""
        while True:
            self._save(file, dump(objects))
            status, answer = self._ask(name, *question, "--complete", file)
            if self._cluster.is_unchanged(objects):
                return objects, status, answer
            objects = self._cluster.settle()

    def _outcome(self, before, refusals, patient=False):
        """Return the settled objects, and all that has gone wrong since `before`."""
        if self._node:
            objects, refusals = self._cluster.drain(self._node, patient)
        else:
            objects = self._cluster.settle(patient)
        wrong = truth.what_sticks(objects)
        if refusals:
            wrong["refused"] = "; ".join(refusals)
        if len(truth.bare_pods(objects)) < len(truth.bare_pods(before)):
            wrong["preempted"] = "a pod with no controller is gone"
        return objects, wrong

    def _judge_fit(self, before):
        case = self.case
        question = self._question(before)
        before, status, answer = self._ask_when_settled("fit", question, "before.json", before)
        refusals = list(filter(None, map(self._cluster.apply, case.manifest)))
        refusals += filter(None, map(self._cluster.run_cron_job, of_kind(case.manifest, "CronJob")))
        objects, wrong = self._outcome(before, refusals)
        if case.cannot_start:
            return objects
        left_out = self._leave_out(question, before) if wrong else {}
        if wrong and 0 in (status, *left_out.values()):
            objects, wrong = self._outcome(before, refusals, patient=True)
        said = [(app["app_id"], app["places"], app["instances"], app["unchecked"]) for app in answer.get("apps", ())]
        self.record |= {"fit": status, "said": said, "cannot_tell": answer.get("cannot_tell"), "wrong": wrong}
        # Pods that a manifest preempts are not among those that it is said not to fit.
        has_run = not wrong if self._node else not wrong.keys() & {"refused", truth.app_id(case.workload)}
        if status == 0 and wrong:
            self.misses.append(("fit: false 0", f"said {said}, but {wrong}"))
        if status == 3 and has_run:
            self.misses.append(("fit: false 3", f"said {said}, but it all ran"))
        for kind, its_status in left_out.items():
            if its_status == 0 and wrong and status != 0:
                self.misses.append(("fit: false 0 with a kind left out", f"without {kind}, but {wrong}"))
        return objects

    def _leave_out(self, question, objects):
        kinds = sorted({item["kind"] for item in objects})
        for kind in kinds if self._leaves_out_each_kind else [self.case.choose(kinds)]:
            whole = dump(objects)
            name = f"without-{kind}"
            self._save(f"{name}.json", whole | {"items": [item for item in whole["items"] if item["kind"] != kind]})
            self.record["left_out"][kind], _ = self._ask(name, *question, f"{name}.json")
        return self.record["left_out"]

    def _judge_why(self, objects):
        question = "why", "--fail-after", "1s"
        objects, status, answer = self._ask_when_settled("why", question, "after.json", objects)
        if status == 0 and truth.incomplete(objects):
            objects = self._cluster.settle(patient=True)
            objects, status, answer = self._ask_when_settled("why", question, "after.json", objects)
        sticks = truth.what_sticks(objects)
        self.record |= {"why": status, "sticks": sticks}
        verdicts = [app["verdict"] for app in answer.get("apps", ()) if app["app_id"] in sticks or not sticks]
        if status == 0 and sticks:
            self.misses.append(("why: false 0", f"said {verdicts}, but {sticks}"))
        if status == 3 and not sticks:
            self.misses.append(("why: false 3", f"said {verdicts}, but it all runs"))
        self.record["why_cannot_tell"] = answer.get("cannot_tell")
        for app in answer.get("apps", ()):
            if (app["forecast"] or {}).get("expect") == "room_coming" and app["app_id"] in sticks:
                self._judge_forecast(app, objects)
                return
            for fix in app["fixes"]:
                is_unforeseen = self.case.cannot_start and app["app_id"] == truth.app_id(self.case.workload)
                if fix["command"] and not fix["unchecked"] and app["app_id"] in sticks and not is_unforeseen:
                    self._judge_fix(app["app_id"], fix, objects)
                    return

    def _judge_forecast(self, app, before):
        """Let the slow pods end. One more pod of the app must then get a node."""

        def placed(objects):
            [own] = [each for each in of_kind(objects, *truth.WORKLOADS) if truth.app_id(each) == app["app_id"]]
            return {uid_of(pod) for pod in truth.pods_of(own, objects) if pod["spec"].get("nodeName")}

        self._cluster.end_slow_pods()
        self.record["forecast"] = app["forecast"]
        if not any(placed(self._cluster.settle(patient)) - placed(before) for patient in (False, True)):
            self.misses.append(("forecast: no room came", app["forecast"]["detail"]))

    def _judge_fix(self, app_id, fix, before):
        def workload(objects):
            return next(each for each in of_kind(objects, *truth.WORKLOADS) if truth.app_id(each) == app_id)

        def started(objects):
            # A stateful set replaces its running pods only once all are ready, and a fix promises no more than pods.
            if workload(objects)["kind"] == "StatefulSet":
                return len(list(filter(truth.is_ready, truth.pods_of(workload(objects), objects))))
            return truth.started(workload(objects), objects)

        promised = min(started(before) + fix["places"], truth.wanted(workload(before)))
        done = self._cluster.shell(fix["command"])
        if done.returncode:
            self.record["fix"] = {"command": fix["command"], "error": done.stderr}
            self.misses.append(("fix: its command failed", f"{fix['command']}: {done.stderr}"))
            return
        objects = self._cluster.settle()
        if started(objects) < promised:
            objects = self._cluster.settle(patient=True)
        self.record["fix"] = {"command": fix["command"], "promised": promised, "started": started(objects)}
        if started(objects) < promised:
            self._save("fixed.json", dump(objects))
            sticks = truth.what_sticks(objects).get(app_id)
            self.misses.append(("fix: started too few", f"{fix['how']!r} promised {promised} in all, but {sticks}"))


def _print_figures(trials, seconds):
    records = [trial.record for trial in trials]
    print(f"\n{len(trials)} cases, {seconds / len(trials):.1f} s each")
    for gate, stuck in (("fit", "wrong"), ("why", "sticks")):
        counts = Counter((each[gate], "sticks" if each[stuck] else "runs") for each in records if gate in each)
        decided = sum(count for (status, _), count in counts.items() if status in (0, 3))
        rows = ", ".join(f"exit {status} and it {end}: {count}" for (status, end), count in sorted(counts.items()))
        print(f"{gate}: {decided} of {counts.total()} got 0 or 3 ({decided / max(counts.total(), 1):.0%}); {rows}")
    print("fit gave 4 for the seeds", [each["seed"] for each in records if each.get("fit") == 4])
    print("fixes run:", len([each for each in records if "fix" in each]))
    print("forecasts of room tried:", len([each for each in records if "forecast" in each]))
    print("dumps with a kind left out:", sum(len(each["left_out"]) for each in records))
    misses = sorted((kind, trial.case.seed, text) for trial in trials for kind, text in trial.misses)
    print("misses:", dict(Counter(kind for kind, _, _ in misses)))
    for kind, seed, text in misses:
        print(f"{kind}, seed {seed}: {text}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--out", type=Path, required=True, help="where to save the cases with a miss or an exit 4")
    parser.add_argument("--each-kind", action="store_true", help="leave out each kind in turn, and not just one")
    options = parser.parse_args()
    trials = []
    with tempfile.TemporaryDirectory() as directory, live_cluster(Path(directory)) as cluster:
        began = time.monotonic()
        for seed in range(options.first, options.end):
            folder, seed_began = options.out / str(seed), time.monotonic()
            trial = Trial(cluster, seed, folder, options.each_kind)
            trials.append(trial)
            try:
                trial.run()
            except Exception:
                trial.misses.append(("not judged", traceback.format_exc()))
                (folder / "unsettled.json").write_text(json.dumps(cluster.objects(), indent=2))
            gates = [trial.record.get(gate) for gate in ("fit", "why")]
            print(seed, f"{time.monotonic() - seed_began:.1f} s", gates, [kind for kind, _ in trial.misses], flush=True)
            if not trial.misses and 4 not in gates:
                shutil.rmtree(folder)
        _print_figures(trials, time.monotonic() - began)
    return 1 if any(trial.misses for trial in trials) else 0


if __name__ == "__main__":
    raise SystemExit(main())
