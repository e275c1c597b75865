"""The meanings are checked against the grammar, and no cache's cut changes what the grammar gives."""

import re
import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict

from logmine.errors import LogmineError
from logmine.schedulers.marathon import releases
from logmine.schedulers.marathon.syntax import fields, messages, protobuf
from logmine.schedulers.marathon.syntax.wordings import MESSAGES, VOCABULARY, WORDINGS, load_wordings
from logmine.schedulers.shared.grammar import Grammar, grammar_text
from tests.helpers import SAMPLES, record, rejections
from tests.simulator import RELEASES, simulate, wording
from tests.simulator.cluster import Agent

MEANINGS = grammar_text("wordings.toml")
FIRST = 'scalar_v1 = { kind = "scalar", first = "0.9.2", last = "0.12" }'


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("", "scalar_v1: it is missing from this file"),
        (FIRST + '\nscalar_v9 = { kind = "scalar", first = "1.1" }', "scalar_v9: it is missing from messages.lark"),
        (FIRST.replace('"scalar"', '"scaler"'), "scalar_v1: Invalid enum value 'scaler'"),
        (FIRST.replace("last", "lsat"), "scalar_v1: Object contains unknown field `lsat`"),
        (FIRST.replace("0.9.2", "1.4"), "scalar_v1: 1.4 is later than 0.12"),
    ],
)
def test_a_wrong_meaning_is_named(entry, said):
    with pytest.raises(LogmineError, match=re.escape(f"grammars/wordings.toml: {said}")):
        load_wordings(MESSAGES, MEANINGS.replace(FIRST, entry))


def test_white_space_and_comments_in_the_grammar_mean_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    text = re.sub(r" -> (\w+)\n", r"   ->  \1  // 9.9-\n", grammar_text("messages.lark"))
    assert text.count("9.9-") == len(WORDINGS)
    assert load_wordings(Grammar(text, ["message"]), MEANINGS) == WORDINGS


@given(st.integers(0, releases.ANY))
def test_releases_are_stored_by_name(known):
    assert releases.from_names(releases.to_names(known)) == known


def test_stored_releases_keep_their_meaning_when_periods_are_added():
    assert releases.to_names(0b010, [(0, 7, 0), (1, 4, 0), (1, 8, 0)]) == [["1.4.0", "1.8.0"]]
    assert releases.from_names([["1.4.0", "1.8.0"]]) == releases.between("1.4", "1.7")


def by_the_grammar_alone(reader, start, text):
    def value(node):
        is_rule = hasattr(node, "children")
        return reader._builders[node.data](list(map(value, node.children))) if is_rule else node

    return value(reader._grammar.tree(start, text))


NAMES = st.sampled_from(["cpus", "mem", "net-bw", "a.b/c", "x1", "gpus"])
DOUBLES = st.sampled_from(["0.0", "1.5", "2048.0", "1.0E7", "7"])
RESULTS = st.one_of(
    st.builds("{} SATISFIED ({} <= {})".format, NAMES, DOUBLES, DOUBLES),
    st.builds("{} NOT SATISFIED ({} > {})".format, NAMES, DOUBLES, DOUBLES),
    st.builds("{} not in offer".format, NAMES),
    st.builds(
        "disk including volumes NOT SATISFIED ... could not satisfy request disk:mount:{}{} "
        "with offered resources disk:root:{};disk:mount:{}:/mnt/a,b".format,
        DOUBLES,
        st.sampled_from(["", ":[path LIKE a, cpus not in offer]"]),
        DOUBLES,
        DOUBLES,
    ),
)
HOLDERS = st.sampled_from(["", "(*)", "(shop, RESERVED for a; b)", "(shop, RESERVED for p 7, diskId x; mem 1.0)"])
LEFTOVERS = st.one_of(
    st.builds("{}{} {}".format, NAMES, HOLDERS, DOUBLES),
    st.builds("ports{} 1->80,90->{}".format, HOLDERS, st.sampled_from(["99", "99 ... (12 more)"])),
)


@settings(max_examples=200)
@example(["cpus NOT SATISFIED (4.0 > 1.5)", "net-bw NOT SATISFIED (7 > 1.5)"])
@given(st.lists(RESULTS, min_size=1, max_size=5))
def test_results_cut_into_items_are_what_the_grammar_gives(items):
    text = ", ".join(items)
    assert fields.READ_TAIL["RESULTS"](text, False)["results"] == by_the_grammar_alone(fields._PARTS, "results", text)


@settings(max_examples=200)
@given(st.lists(LEFTOVERS, min_size=1, max_size=5))
def test_leftovers_cut_into_items_are_what_the_grammar_gives(items):
    text = "; ".join(items)
    offer = fields.READ_TAIL["LEFT"](f"{text} left.", False)["offer"]
    assert offer.resources == by_the_grammar_alone(fields._PARTS, "leftovers", text)


TRICKY = st.text(st.sampled_from([*'{}"\\: 1.é', "value: 7", "} resources {"]).map(lambda text: text[0]), max_size=8)


@settings(max_examples=100)
@given(TRICKY, st.dictionaries(TRICKY, TRICKY, max_size=3), st.floats(0, 1e9).map(round))
def test_a_dump_cut_into_fields_is_what_the_grammar_gives(host, attributes, mem):
    text = wording.dump("m-O1", "m-S1", Agent(host, mem=mem, attributes=attributes), one_line=True)
    pieces, rest = protobuf.split_fields(text)
    cut = [field for piece in (*pieces, rest) for field in protobuf.parse_fields(piece)]
    assert cut == by_the_grammar_alone(protobuf._GRAMMAR, "fields", text)


EXAMPLES = [each["message"] for each in tomllib.loads((SAMPLES / "wordings.toml").read_text("utf-8")).values()]


KINDS = tomllib.loads(MEANINGS)
PLAIN_FIELDS = {"APP": str, "AGENT": str, "HOST": str, "CPUS": float, "MEM": float, "DISK": float, "PASSES": int}


def assert_read_as_a_whole(message):
    tree = MESSAGES.tree("message", messages._on_one_line(message))
    expected = messages._fact([WORDINGS[tree.data]], tree.children, message)
    if tree.children and tree.children[-1].type in fields.READ_TAIL:
        expected = messages._with_tail(expected, tree.children[-1].type, tree.children[-1].lstrip(), cut=False)
    fact, offer_id = messages.read_message(message, cut=False)
    named = next((token for token in tree.children if token.type == "OFFER"), expected.offer_id)
    assert offer_id == named or (named is None and f'"{offer_id}"' in message)
    # The rest compares two ways through the same readers, so the plain fields are also read here.
    assert fact.kind == KINDS[tree.data]["kind"]
    for token in (token for token in tree.children if token.type in PLAIN_FIELDS):
        assert getattr(fact, token.type.lower()) == PLAIN_FIELDS[token.type](token)
    of_the_cut = dict.fromkeys(("digest", "head", "size", "offer_id"))
    assert asdict(fact) | of_the_cut == asdict(expected) | of_the_cut
    if re.match(VOCABULARY.keyed, message):
        assert asdict(messages.read_long_shape(message.replace(offer_id, "?", 1), offer_id)) == asdict(fact)


def test_each_example_cut_at_its_offer_and_tail_is_what_the_grammar_gives():
    for message in EXAMPLES:
        assert_read_as_a_whole(message)


@given(st.sampled_from(RELEASES), st.integers(0, 999))
def test_a_simulated_message_cut_at_its_offer_and_tail_is_what_the_grammar_gives(release, seed):
    entries = simulate(release, seed, rounds=1, agents=2, apps=3, debug=True).entries
    known = [entry.message for entry in entries if messages.read_message(entry.message, cut=False)[0]]
    assert known
    for message in known:
        assert_read_as_a_whole(message)


def test_an_id_does_not_depend_on_where_the_tail_is_guessed_to_start(monkeypatch):
    def ids():
        for cache in (messages.SHAPES, messages._HEADS, messages._OPENINGS, messages._WITH_DUMP):
            cache.clear()
        return [event["id"] for message in EXAMPLES for event in rejections(record(message))]

    expected = ids()
    monkeypatch.setattr(messages, "BEFORE_TAIL", re.compile(" "))
    assert ids() == expected != []


def test_a_wording_is_not_taken_for_the_one_that_was_read_before_it():
    for release in (*RELEASES, *RELEASES[::-1]):
        messages.SHAPES.clear()
        dumps = [
            each.message for each in simulate(release, rounds=1, debug=True).entries if "hostname:" in each.message
        ]
        assert all(messages.read_message(each, False)[0].host for each in dumps)
