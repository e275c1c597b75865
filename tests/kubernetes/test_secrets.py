"""However Kubernetes' output was saved or pasted, no secret in or around it reaches an output."""

import json
import os
import random
import textwrap

import pytest
import yaml

import logmine
from logmine.views.page import render_page
from tests.helpers import Reading, facts
from tests.kubernetes.objects import deployment, node, spec_of
from tests.kubernetes.test_reading import POD, ROW, SAID, happened, listing, live

# In lower case, so that it could pass for a name.
MARK = "xyzzy"
CASES = int(os.environ.get("LOGMINE_TEST_CASES", 60))
UNKNOWN = "0/5 nodes are available: 3 node(s) were too warm, 2 Insufficient example.com/fpga."
QUOTA = (
    'Error creating: pods "web-5f6d7c8b9-b2b2b" is forbidden: exceeded quota: team, '
    "requested: requests.cpu=2, used: requests.cpu=3, limited: requests.cpu=4"
)
FOREIGN = "Failed to schedule pod, no instance type has enough resources"


def objects():
    spec = spec_of("8")
    spec["containers"][0] |= {"env": [{"name": MARK, "value": f"it's {MARK}."}], "args": [f"--token={MARK}", MARK]}
    pending = live(spec, conditions=[{"type": "PodScheduled", "status": "False", "message": SAID}])
    pending["metadata"]["annotations"] = {MARK: json.dumps({"apiVersion": "v1", "kind": "Pod", "note": MARK})}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": MARK}}
    return listing(node("a"), happened(UNKNOWN), happened(FOREIGN, "e2"), pending, secret, deployment(spec))


DESCRIBED = f"""Name:             {POD}
Namespace:        default
Labels:           app=web
                  pod-template-hash=5f6d7c8b9
Annotations:      note: a long one, which a narrow terminal wraps {MARK}: {MARK} {MARK}={MARK} {MARK}: 1
                  {MARK}: {MARK}
Controlled By:    ReplicaSet/web-5f6d7c8b9
Containers:
  main:
    Image:  example/app
    Args:
      --token={MARK} and many more words, so that it is wrapped {MARK}: {MARK} {MARK}:
      {MARK}:
    Requests:
      cpu:  1500m
    Environment:
      Name:  {MARK}
      {MARK}:  1{MARK}
  helper:
    Image:  example/helper
    Requests:
      cpu:  500m
Node-Selectors:   pool=general
Tolerations:      spot:NoSchedule op=Exists
Events:
  Type     Reason            Age               From               Message
  ----     ------            ----              ----               -------
  Warning  FailedScheduling  9m                karpenter          {FOREIGN}
{ROW}
"""
NODE = f"""Name:         a
Labels:       pool=general
Annotations:  {MARK}: {MARK}
Taints:       spot:NoSchedule
Allocatable:
  cpu:     4
  memory:  8Gi
"""
TABLE = f"""NAMESPACE  LAST SEEN  TYPE     REASON            OBJECT  MESSAGE
default    9m         Normal   Scheduled         pod/db  Successfully assigned default/db to a
default    8m         Warning  FailedCreate      replicaset/web-5f6d7c8b9  {QUOTA}
default    7m         Warning  FailedScheduling  pod/etl  {UNKNOWN}
default    5m         Warning  FailedScheduling  pod/{POD}  {SAID}
"""
ENTRY = {"ts": 1717236000.5, "msg": "Unable to schedule pod; no fit; waiting", "pod": "default/db", "err": SAID}
KLOG = f'I0601 10:00:00.000123 7 s.go:1] "Unable to schedule pod; no fit; waiting" pod="default/{POD}" err="{SAID}"'
OLD_KLOG = f"I0601 10:00:01.000123 7 factory.go:1] Unable to schedule default/etl: no fit: {SAID}; waiting"
SHIPPED = "".join(f"{json.dumps({'line': each, 'annotations': {MARK: MARK}})}\n" for each in (KLOG, OLD_KLOG))
FORMS = {
    "json": json.dumps(objects(), indent=4) + "\n",
    "json on one line": json.dumps(objects()) + "\n",
    "yaml": yaml.safe_dump(objects()),
    "describe pod": DESCRIBED,
    "describe node": NODE,
    "events": TABLE,
    "log": f"{KLOG}\n{OLD_KLOG}\n{json.dumps(ENTRY)}\n",
    "shipped log": SHIPPED,
}
NEIGHBOURS = (
    *(f"$ export TOKEN={MARK}", f"ops@bastion:~$ echo {MARK}", MARK, f"{MARK}.", f"{MARK}={MARK}", f"  {MARK}={MARK}"),
    *(f"password: {MARK}", f"{MARK}: 1", f"the password is {MARK}, 2 {MARK}.", f'{{"token": "{MARK}"}}', f"{MARK}'"),
)
KNOWN_PREFIXES = ("2024-06-01T10:41:00.1234567Z ", "> ", "> > ", "[2024-06-01T10:41:00.123Z] ", "10:41:00  ")
KNOWN_PREFIXES += ("deploy\tRun kubectl\t2024-06-01T10:41:00.1234567Z ", "> 2024-06-01T10:41:00.123456Z 01O ")
OTHER_PREFIXES = ("runner_1  | ", "[pod/ci/main] ", "[2024-06-01 10:41:00,123] ")


def prefixed(text, prefix):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def at_words(text, width):
    return "".join(f"{textwrap.fill(line, width, break_long_words=False)}\n" for line in text.splitlines())


def at_column(text, width):
    return "".join(f"{line[at : at + width]}\n" for line in text.splitlines() for at in range(0, len(line) or 1, width))


def mangled(text, rng):
    if rng.random() < 0.3:
        text = text[rng.randrange(len(text)) :]
    if rng.random() < 0.6:
        text = text[: rng.randrange(len(text) + 1)].removesuffix("\n") + "\n"
    above, below = ("".join(f"{each}\n" for each in rng.sample(NEIGHBOURS, rng.randrange(4))) for _ in range(2))
    text = above + text + below + rng.choice(("", "", *FORMS.values()))
    steps = [
        lambda text: prefixed(text, rng.choice((*KNOWN_PREFIXES, *OTHER_PREFIXES, "    "))),
        lambda text: rng.choice((at_words, at_column))(text, rng.randrange(40, 140)),
        lambda text: f"```\n{text}```\n",
    ]
    for step in rng.sample(steps, rng.randrange(4)):
        text = step(text)
    return text


def all_output(text):
    reading = Reading(text)
    answer = logmine.explain(reading.typed)
    return "\n".join(
        map(str, (reading.events, reading.warnings, reading.unparsed, answer.to_dict(), render_page(answer)))
    )


@pytest.mark.parametrize("form", FORMS)
def test_no_marker_reaches_an_output(form):
    assert form == "shipped log" or {"rejection", "capacity"} & {each["type"] for each in Reading(FORMS[form]).events}
    for seed in range(CASES):
        text = mangled(FORMS[form], random.Random(f"{form} {seed}"))
        before, found, after = all_output(text).partition(MARK)
        assert not found, (seed, before[-200:] + found + after[:50])


@pytest.mark.parametrize("prefix", KNOWN_PREFIXES)
@pytest.mark.parametrize("form", [form for form in FORMS if "log" not in form])
def test_a_timestamp_or_a_quote_mark_changes_nothing(form, prefix):
    clean, saved = Reading(FORMS[form]), Reading(prefixed(FORMS[form], prefix))
    assert (facts(saved.events), saved.warnings) == (facts(clean.events), [])


@pytest.mark.parametrize("prefix", OTHER_PREFIXES)
@pytest.mark.parametrize("form", ["json", "json on one line", "yaml", "describe pod", "describe node", "events"])
def test_any_other_prefix_is_named(form, prefix):
    clean, saved = Reading(FORMS[form]), Reading(prefixed(FORMS[form], prefix))
    said = " ".join(saved.warnings)
    assert "prefix" in said or facts(saved.events) == facts(clean.events)


def test_a_dump_far_down_in_a_ci_log_is_named():
    reading = Reading(prefixed("compiling\n" * 2000 + FORMS["json"], KNOWN_PREFIXES[0]))
    assert reading.warnings == ["test:2002: " + reading.of("notice")[0]["message"]]


@pytest.mark.parametrize("prefix", ["", "> "])
def test_a_dump_that_is_cut_or_wrapped_is_not_taken_for_whole(prefix):
    text = FORMS["json"]
    for broken in (text[: len(text) // 2], text[text.index("Insufficient") :], at_column(text, 80)):
        reading = Reading(prefixed(broken, prefix))
        assert reading.report.failures and not reading.of("notice")


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
@pytest.mark.parametrize("wrap", [at_words, at_column])
def test_a_wrapped_message_is_whole_and_ends_with_the_schedulers_words(wrap, neighbour):
    rows = (
        (ROW, SAID),
        (f"5m Warning FailedCreate replicaset/web-5f6d7c8b9 {QUOTA}", QUOTA),
        (f'  "message": "{SAID}", "token": "{MARK}"', SAID),
    )
    for row, said in rows:
        for width in range(60, 200, 7):
            [event] = Reading(f"{wrap(row, width)}{neighbour}\n").of("rejection")
            assert event["message"] == said, width


def test_an_unknown_wording_stays_within_its_row_and_what_is_left_out_is_said():
    row = ROW.replace(SAID, UNKNOWN)
    assert Reading(f"{row} {MARK}\n{MARK}\n").of("rejection")[0]["message"] == UNKNOWN
    reading = Reading(row.replace("too warm", "\ntoo warm") + "\n")
    [event] = reading.of("rejection")
    assert (event["message"], event["truncated"]) == ("0/5 nodes are available: 3 node(s) were", True)
    assert "left out" in reading.warnings[0]


def test_each_message_among_other_text_is_a_rejection_of_its_own():
    text = f'msg="{SAID}" token={MARK}\nmsg="{UNKNOWN}" token={MARK}\n'
    assert [each["message"] for each in Reading(text).of("rejection")] == [SAID, UNKNOWN]


@pytest.mark.parametrize("wrap", [at_words, at_column])
def test_a_wrapped_argument_hides_no_container(wrap):
    for width in range(50, 90):
        assert Reading(wrap(DESCRIBED, width)).of("queued")[0]["needs"]["cpus"] == 2, width


def test_a_description_that_lost_its_indentation_takes_no_variable_for_a_pod_and_warns():
    text = "".join(f"{line.strip()}\n" for line in DESCRIBED.splitlines())
    assert MARK not in all_output(text)
    assert "wrapped" in Reading(text).warnings[0]
    assert Reading(text).of("queued")[0]["needs"] == Reading(DESCRIBED).of("queued")[0]["needs"]


def test_a_tag_that_does_not_fit_its_value_is_broken_yaml():
    assert Reading(f"apiVersion: v1\nkind: !!bool {MARK}\n").warnings == ["test:1: the YAML is broken"]
