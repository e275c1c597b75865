"""Spliced bytes are those of the typed events."""

import re

from hypothesis import given
from hypothesis import strategies as st

from logmine.decoding.decoder import Decoder
from logmine.model.bundles import Spliced, as_json_lines
from logmine.model.events import in_cluster, to_json_lines
from logmine.run_report import RunReport
from logmine.schedulers.shared.splicing import Splicer
from tests.helpers import ROOT, SAMPLES, ids, json_lines, run
from tests.simulator import ENVELOPES, RELEASES, render, simulate

ODD = st.text('"\\é\u2028😀\x7f\x01%{}', max_size=3)


def written(reads, name, cluster, splicer):
    decoder = Decoder("UTC", report := RunReport(), None, splicer)
    decoder.start(name)
    events = [event for read in reads for event in decoder.feed(read)] + decoder.end_input() + decoder.flush()
    report.totals.count(events := in_cluster(events, cluster), events)
    return events, (report.totals.written, report.totals.truncated)


@given(
    release=st.sampled_from(RELEASES),
    envelope=st.sampled_from(sorted(ENVELOPES)),
    seed=st.integers(0, 99),
    odd=ODD,
    cluster=st.none() | ODD.map("eu".__add__),
    step=st.integers(50, 5000),
    kept=st.sampled_from([1, 1, 0.6]),
)
def test_over_eras_odd_text_and_read_boundaries(release, envelope, seed, odd, cluster, step, kept):
    marathon = simulate(release, seed, rounds=2, debug=seed % 3 == 0)
    log = re.sub(
        rb"node(?=\d)|app(?=\d)|-O(?=\d)", lambda word: word[0] + odd.encode(), render(marathon.entries, envelope)
    )
    log = log[: int(len(log) * kept)]
    typed, counts = written([log], f"in{odd}", cluster, None)
    spliced, same_counts = written(
        [log[at : at + step] for at in range(0, len(log), step)], f"in{odd}", cluster, Splicer(cluster)
    )
    assert (as_json_lines(spliced), same_counts) == (to_json_lines(typed), counts)
    whole = [each for each in typed if each.type == "rejection" and each.time and not each.truncated]
    assert sum(each.count for each in spliced if type(each) is Spliced) == len(whole)


def test_each_filter_gives_the_same_as_on_saved_events():
    """Saved events are typed, and never spliced."""
    log = b"".join(path.read_bytes() for path in sorted((SAMPLES / "eras").glob("*.log")))
    saved = run("--type", "all", stdin=log).stdout
    filters = (
        "",
        "--type all",
        "--type queued",
        "--app /shop/s*",
        "--reason InsufficientCpus",
        "--since 2017-01-01",
        "--cluster c",
    )
    for flags in map(str.split, filters):
        assert run(*flags, stdin=log).stdout == run(*flags, stdin=saved).stdout != b""


def test_ids_are_those_of_the_last_release():
    stored = json_lines((ROOT / "tests" / "stored" / "events-1-of-1.1.jsonl").read_bytes())
    for name in {each["source"]["input"] for each in stored if each["source"]["line"]}:
        then = [each for each in stored if each["source"]["input"] == name and each["type"] == "rejection"]
        assert ids(json_lines(run(name, cwd=ROOT).stdout)) == ids(then)
