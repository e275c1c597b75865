"""python -m tests.fuzz TARGET CORPUS_DIRECTORY [libFuzzer flags]: coverage-guided fuzzing with atheris.

Each target takes bytes and raises on a fault. tests/test_fuzz.py replays seeded mutations and past findings.
"""

import io
import json
import random
import sys
import tomllib
import zlib
from contextlib import suppress
from pathlib import Path

from rich.console import Console

import logmine
from logmine.decoding.decoder import Decoder
from logmine.decoding.reading import Progress
from logmine.decoding.sniffing import Unsupported
from logmine.errors import OutputError
from logmine.model.events import from_json, to_json_lines
from logmine.outputs.state_file import decode_state, encode_state
from logmine.run_report import RunReport
from logmine.schedulers.yunikorn.messages import REQUEST_MEANINGS, read_rejected
from logmine.views.page import render_page
from logmine.views.terminal import render as render_terminal
from tests.helpers import SAMPLES, Reading, record
from tests.simulator import ERAS, simulate
from tests.simulator.envelopes import ENVELOPES, render

ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 1e308, -1e308, 5e-324, 2**31, 2**63 - 1, -(2**63), 2**64, 10**30, 10**400),
    *("", " ", "0", "-", "NaN", "inf", "²", "\x00", "é" * 300, "[bold]", "[]", "9999-12-31T23:59:59.999999999Z"),
    *("0000-00-00T00:00:00Z", "0001-01-01T00:00:00+23:59", [], {}, [None], [[]], [{}], {"": None}),
]


def check(events, in_views=False):
    """What was written reads back the same, and can be explained."""
    for line in to_json_lines(events).splitlines():
        assert from_json(line).to_json() == line
    diagnosis = logmine.explain(events)
    diagnosis.to_json()
    if in_views:
        render_page(diagnosis, logmine.capacity(events)).encode()
        Console(file=io.StringIO()).print(render_terminal(diagnosis, in_detail=True, verbose=True))
        with suppress(logmine.SettingError):
            logmine.fit(events, app="*", instances=3).to_json()


def halves(data):
    cut = zlib.crc32(data) % (len(data) + 1)
    return data[:cut], data[cut:]


def envelopes(data):
    with suppress(Unsupported):
        whole = Reading(data)
        assert Reading(*halves(data)).events == whole.events
        check(whole.typed)


def grammars(data):
    message = data.decode(errors="replace")
    check(Reading(record(message) + record(message).rpartition(" (")[0]).typed)
    REQUEST_MEANINGS[message]
    read_rejected(message)


def documents(data):
    with suppress(Unsupported):
        check(Reading(data).typed, in_views=zlib.crc32(data) % 4 == 0)


def state(data):
    """Any bytes are a state or are refused; and a log that is resumed from its state gives the same events."""
    with suppress(OutputError):
        decode_state(data, "test")
    with suppress(Unsupported):
        first = Decoder("UTC", RunReport())
        first.start("test")
        events, place = first.feed(halves(data)[0]), first.position()
        saved = decode_state(encode_state(Progress(decoders={"": first.state()})), "test")
        second = Decoder("UTC", RunReport(), saved.decoders[""])
        second.resume("test", place)
        events += second.feed(data[place.offset :]) + second.end_input() + second.flush()
        assert to_json_lines(events) == to_json_lines(Reading(data).typed)


def _logs():
    for number, envelope in enumerate(ENVELOPES):
        for release in (ERAS[number % len(ERAS)], ERAS[(number + 3) % len(ERAS)]):
            yield render(simulate(release, number, rounds=1, agents=2, apps=2).entries, envelope)


def _messages():
    examples = tomllib.loads((SAMPLES / "wordings.toml").read_text(encoding="utf-8"))
    yield from (example["message"].encode() for example in examples.values())
    for path in sorted((SAMPLES / "yunikorn").glob("*.json")):
        yield from (
            event["message"].encode() for event in Reading(path.read_bytes()).of("rejection") if event["message"]
        )


def _documents():
    for path in sorted([*SAMPLES.glob("*.json"), *SAMPLES.glob("yunikorn/*.json")]):
        yield json.dumps(json.loads(path.read_bytes())).encode()
        yield json.dumps(Reading(path.read_bytes()).events).encode()
    yield json.dumps(Reading((SAMPLES / "eras" / "marathon-1.6.590.log").read_bytes()).events).encode()


def _states():
    yield (Path(__file__).parent / "stored" / "state-1.json").read_bytes()
    yield from _logs()


TARGETS = {
    "envelopes": (envelopes, _logs),
    "grammars": (grammars, _messages),
    "documents": (documents, _documents),
    "state": (state, _states),
}


def _places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def mutated(data, rng):
    """Changes to whole values and lines, which random bytes seldom hit on."""
    with suppress(ValueError, RecursionError, IndexError):
        places = list(_places(document := json.loads(data)))
        (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
        holder[key] = rng.choice([rng.choice(ODD_VALUES), json.loads(json.dumps(other[other_key]))])
        if rng.random() < 0.15:
            del holder[key]
        return json.dumps(document).encode()
    separator = rng.choice([b"\n", b" "])
    parts = data.split(separator)
    at = rng.randrange(len(parts))
    odd = str(rng.choice(ODD_VALUES)).encode()
    parts[at : at + 1] = rng.choice([[], [odd], [rng.choice(parts), parts[at]], [halves(parts[at])[0]]])
    return separator.join(parts)


def main():
    import atheris

    def mutate(data, largest, seed):
        rng = random.Random(seed)
        return mutated(data, rng)[:largest] if rng.random() < 0.6 else atheris.Mutate(data, largest)

    target, seeds = TARGETS[sys.argv.pop(1)]
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    for name, module in list(sys.modules.items()):
        if name.startswith("logmine."):
            for value in vars(module).values():
                for function in vars(value).values() if isinstance(value, type) else [value]:
                    if getattr(function, "__module__", None) == name and hasattr(function, "__code__"):
                        atheris.instrument_func(function)
    atheris.Setup(sys.argv, target, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
