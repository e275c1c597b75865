"""The files in samples/: each wording has one, and each gives the same events however it was saved."""

import bz2
import gzip
import json
import lzma
import re
import tomllib
from datetime import datetime, timedelta

import jsonschema
import pytest
from xopen import xopen

from logmine.schedulers.marathon.syntax.messages import read_message
from logmine.schedulers.marathon.syntax.wordings import MESSAGES, WORDINGS
from tests.helpers import SAMPLES, Reading, facts, json_lines, run

EXAMPLES = tomllib.loads((SAMPLES / "wordings.toml").read_text(encoding="utf-8"))
ERA_LOGS = sorted((SAMPLES / "eras").glob("*.log"))
JSON_SAMPLES = sorted([*SAMPLES.glob("*.json"), *SAMPLES.glob("yunikorn/*.json")])
EVERY_SAMPLE = [*ERA_LOGS, SAMPLES / "stuck-app.log", *JSON_SAMPLES]


def test_every_wording_has_a_sample():
    assert sorted(WORDINGS) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_wording_is_read_by_its_own_rule(name):
    expected = dict(EXAMPLES[name])
    message = expected.pop("message")
    fact, offer = read_message(message, cut=False)
    assert MESSAGES.tree("message", " ".join(map(str.strip, message.strip().split("\n")))).data == name
    assert fact.kind == name.partition("_")[0]
    derived = {
        "offer": offer or fact.offer_id,
        "short": tuple(result.resource for result in fact.results if not result.satisfied),
        "constraints": tuple(map(str, fact.constraints)),
    }
    for key, value in expected.items():
        read = derived[key] if key in derived else getattr(fact, key)
        assert read == (tuple(value) if isinstance(value, list) else value), key


@pytest.mark.parametrize("log", ERA_LOGS, ids=lambda path: path.name)
def test_each_era_gives_its_expected_events(log):
    done = run("--type", "all", log.name, cwd=log.parent)
    assert json_lines(done.stdout) == json_lines(log.with_suffix(".jsonl").read_bytes())


def test_every_event_follows_the_printed_schema():
    [schema] = json_lines(run("schema").stdout.replace(b"\n", b""))
    validator = jsonschema.Draft202012Validator(schema)
    events = [event for path in EVERY_SAMPLE for event in Reading(path.read_bytes()).events]
    for event in events:
        validator.validate(event)
    assert len({event["type"] for event in events}) == 9


SAVED_AGAIN = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "indented": lambda text: "".join(f"    {line}" for line in text.splitlines(keepends=True)),
    "title": lambda text: "Störung, 14. März\n=================\n\n" + text,
    "prose and fences": lambda text: f"It hangs [again] {{sigh}}:\n```\n{text}```\nAny ideas?\n",
    "prompt": lambda text: "ops@master1:~$ cat saved\n" + text + "ops@master1:~$ ",
    "no final newline": lambda text: text.rstrip("\n"),
}


@pytest.mark.parametrize("how", SAVED_AGAIN)
def test_a_sample_saved_again_gives_the_same_events(how):
    for path in EVERY_SAMPLE:
        text = path.read_text(encoding="utf-8")
        saved = Reading(SAVED_AGAIN[how](text))
        assert facts(saved.events) == facts(Reading(text).events) != [], path.name
        assert saved.warnings == [], path.name


FROM_A_WEB_PAGE = {
    "unbreakable indents": lambda text: text.replace("  ", "\u00a0 "),
    "unbreakable spaces": lambda text: text.replace(" ", "\u00a0"),
    "curly quotes": lambda text: re.sub(r'"([^"\n]*)"', "\u201c\\1\u201d", text).replace("'", "\u2019"),
}


@pytest.mark.parametrize("how", FROM_A_WEB_PAGE)
def test_a_log_copied_from_a_web_page_gives_the_same_events(how):
    for path in SAMPLES.rglob("*.log"):
        text = path.read_text(encoding="utf-8")
        copied = Reading(FROM_A_WEB_PAGE[how](text))
        assert (copied.events, copied.warnings) == (Reading(text).events, []), path.name


@pytest.mark.parametrize("how", ["unbreakable indents", "unbreakable spaces"])
@pytest.mark.parametrize("path", JSON_SAMPLES, ids=lambda path: path.name)
def test_json_with_no_break_spaces_gives_the_same_events_wherever_reads_end(path, how):
    text = path.read_text(encoding="utf-8")
    data = FROM_A_WEB_PAGE[how](text).encode()
    copied = Reading(*(data[at : at + 7] for at in range(0, len(data), 7)))
    assert data != text.encode()
    assert (copied.events, copied.warnings) == (Reading(text).events, [])


def test_a_no_break_space_inside_a_string_of_clean_json_is_kept():
    text = (SAMPLES / "yunikorn" / "taint.json").read_text(encoding="utf-8").replace("had untol", "had\u00a0untol")
    assert any("had\u00a0untol" in event["message"] for event in Reading(text).of("rejection"))


@pytest.mark.parametrize("indent", [None, 2])
def test_json_with_curly_quotes_is_refused_by_name(indent):
    text = json.dumps(json.loads((SAMPLES / "queue.json").read_bytes()), indent=indent)
    done = run(stdin=FROM_A_WEB_PAGE["curly quotes"](text).encode())
    assert (done.returncode, done.stdout) == (1, b"")
    assert "curly quote" in done.stderr


@pytest.mark.parametrize("path", EVERY_SAMPLE, ids=lambda path: path.name)
def test_names_need_not_be_ascii(path):
    def renamed(text):
        return re.sub("node1|worker-1|b1.ex", "knöten日本", text)

    text = path.read_text(encoding="utf-8")
    anonymous = [{**event, "id": None} for event in facts(Reading(renamed(text)).events)]
    assert str(anonymous) == renamed(str([{**event, "id": None} for event in facts(Reading(text).events)]))


def test_the_locale_and_the_machines_zone_change_nothing():
    log = SAMPLES / "stuck-app.log"
    elsewhere = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "Asia/Kathmandu"}
    for command in ("parse", "why"):
        assert run(command, log, env=elsewhere).stdout == run(command, log).stdout != b""


def test_compression_is_known_by_content_in_files_and_pipes(tmp_path):
    data = ERA_LOGS[0].read_bytes()
    with xopen(tmp_path / "log.zst", "wb", threads=0) as file:
        file.write(data)
    packed = [gzip.compress(data), bz2.compress(data), lzma.compress(data), (tmp_path / "log.zst").read_bytes()]
    expected = facts(Reading(data).of("rejection"))
    for content in (*packed, data):
        (tmp_path / "misnamed.gz").write_bytes(content)
        assert facts(json_lines(run(tmp_path / "misnamed.gz").stdout)) == expected
        assert facts(json_lines(run(stdin=content).stdout)) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_named(encoding):
    done = run(stdin=ERA_LOGS[0].read_text().encode(encoding))
    assert done.returncode == 1
    assert "UTF-16" in done.stderr


@pytest.mark.parametrize("path", EVERY_SAMPLE, ids=lambda path: path.name)
def test_the_events_of_a_sample_read_back_alone_and_together(path):
    events = Reading(path.read_bytes()).events
    lines = [json.dumps(event) + "\n" for event in events]
    assert Reading(*lines).events == Reading(json.dumps(events)).events == events
    assert [Reading(line).events for line in lines] == [[event] for event in events]


@pytest.mark.parametrize(
    "path", [path for path in EVERY_SAMPLE if path.stem not in ("app", "agents", "tasks")], ids=lambda path: path.name
)
def test_saved_times_can_have_an_offset(path):
    def in_berlin(time):
        return f"{datetime.fromisoformat(time[1]) + timedelta(hours=2):%FT%T}{time[2]}+02:00"

    events = Reading(path.read_bytes()).events
    saved = re.sub(r"(\d{4}-[\d-]+T[\d:]+)(\.\d+)Z", in_berlin, "\n".join(map(json.dumps, events)))
    assert "+02:00" in saved
    assert Reading(saved).events == events
