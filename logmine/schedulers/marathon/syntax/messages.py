"""Parses a record's message into its fact.

The offer id is cut out first, because it alone makes most messages unique. The rest, its shape, is parsed once and
cached. A new shape is cut again, into a head and a tail, each with a cache of its own.
"""

import re
from typing import Any, NamedTuple

from msgspec.structs import replace

from logmine.cache import BoundedCache
from logmine.model.events import event_id
from logmine.schedulers.marathon.syntax.facts import Fact
from logmine.schedulers.marathon.syntax.fields import READ_FIELD, READ_TAIL, Fields
from logmine.schedulers.marathon.syntax.protobuf import TooDeep
from logmine.schedulers.marathon.syntax.wordings import (
    ABOUT_AN_OFFER,
    BEFORE_TAIL,
    MESSAGES,
    OTHER_LEADS,
    REJECTING,
    TELLTALE,
    VOCABULARY,
    WORDINGS,
    Wording,
)
from logmine.schedulers.shared.grammar import Unreadable

UNREADABLE = Fact("unreadable", 0)
TOO_DEEP = Fact("unreadable", 0)

# Only a message with a dump, which repeats the offer id, is longer.
LONGEST_WITHOUT_DUMP = 260

# Stands in for the tail while a head is parsed.
_TAIL_PLACEHOLDER = "…"
_DUMPS = ("DUMP", "BRACKETED_DUMP", "OPENED_DUMP")
_AGENT_TAILS = ("RESULTS", *_DUMPS)
# So much of a message is its wording, and holds nothing that a user wrote.
HARMLESS_START = 20
_START_LENGTH = 18
_MOST_CACHED_STARTS = 1_000
_WHOLE_STRINGS = re.compile(r'(?:[^"]++|"(?:[^"\\\n]++|\\.)*+")*+')
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class _Head(NamedTuple):
    fact: Fact
    # The terminal that the message ends in, if it is a tail, and where that starts.
    tail: str | None
    tail_start: int


def read_message(message: str, cut: bool) -> tuple[Fact | None, str | None]:
    """Return a message's fact and offer id. A message that starts like no wording has no fact."""
    offer_id = None
    shape = message
    route = ABOUT_AN_OFFER.match(message)
    if not route and not message.startswith(OTHER_LEADS):
        return _read_rewrapped(message, cut, None) if "\n" in message else (None, None)
    if route:
        lead, offer_id = route.groups()
        rest = message[route.end() :]
        if len(rest) > LONGEST_WITHOUT_DUMP:
            rest = rest.replace(f'"{offer_id}"', '"?"', 1)
        elif cut and not rest:
            offer_id = None
        shape = f"{lead}?{rest}"
    fact = _CUT_SHAPES[shape] if cut else SHAPES[shape]
    if (fact.cut or fact is UNREADABLE) and not cut and "\n" in message:
        return _read_rewrapped(message, cut, (fact, offer_id))
    return fact, offer_id


def read_long_shape(shape: str, offer_id: str) -> Fact:
    """Return the fact of a long, whole message that has a `?` for its first mention of the offer."""
    before, again, after = shape.partition(f'"{offer_id}"')
    if again and len(shape) - shape.index("?") > LONGEST_WITHOUT_DUMP + 1:
        return _WITH_DUMP[before, after]
    return SHAPES[shape]


def _read_with_dump(around_id: tuple[str, str]) -> Fact:
    """Return the fact of a message with a dump, from its text before and after the offer's id.

    A dump begins with that id. What stands before it is about the app, and what follows is about the agent.
    """
    before, after = around_id
    head = _OPENINGS[before]
    if head and (tail := _TAILS[head.tail, before[head.tail_start :], after]):
        return replace(head.fact, size=head.fact.size + tail[0], head=head.fact.digest, **tail[1])
    return _read_shape(f'{before}"?"{after}', cut=False)


def _read_opening(text: str) -> _Head | None:
    """Return the head of a message that ends in a dump, from the text up to the dump's offer id."""
    head = None if "\n" in text else _guessed_head(text)
    return head if head and head.tail in _DUMPS and not head.fact.cut else None


def _read_whole_dump(key: tuple[Any, str, str]) -> tuple[int, Fields] | None:
    """Return a dump's size and fields, or None if it is wrapped, cut off or unreadable."""
    terminal, before_id, after_id = key
    if "\n" in after_id:
        return None
    text = f'{before_id}"?"{after_id}'.strip()
    try:
        fields = READ_TAIL[terminal](text, False)
    except Unreadable:
        return None
    return None if fields["cut"] else (len(text), fields)


def _read_rewrapped(message: str, cut: bool, as_is: tuple[Fact, str | None] | None) -> tuple[Fact | None, str | None]:
    """Read a message whose lines a paste has wrapped, or else return `as_is`.

    The breaks may be inside words, with or without trailing spaces, or between them.
    """
    lines = message.split("\n")
    stripped = [line.strip() for line in lines]
    for joined in dict.fromkeys(("".join(lines), "".join(stripped), " ".join(stripped))):
        fact, offer_id = read_message(joined, cut)
        if fact and fact.kind != "unreadable" and fact.cut == cut:
            return fact, offer_id
    return as_is or (None, None)


def _on_one_line(shape: str) -> str:
    if "\n" not in shape:
        return shape.strip()
    first, _, dump = shape.partition("\n")
    if '"' in first:
        return _joined(shape)
    return f"{first.strip()} {_JOINED[dump]}".strip()


def _joined(shape: str) -> str:
    # No string holds a raw newline, unless a paste has wrapped it.
    if not _WHOLE_STRINGS.fullmatch(shape):
        shape = _STRING.sub(lambda string: string[0].replace("\n", ""), shape)
    return " ".join(filter(None, map(str.strip, shape.split("\n"))))


def _guessed_head(text: str) -> _Head | None:
    """Return the head, found by the words that stand before a tail.

    A field can hold the same words, so the grammar has to agree.
    """
    start = text[:_START_LENGTH]
    words = _WORDS_BEFORE_TAIL.get(start)
    # The remembered words can be the start of longer ones.
    found = BEFORE_TAIL.search(text, max(text.find(words), 0) if words else 0)
    if not found:
        return None
    at, words = found.start(), found[0]
    head = _HEADS[text[: at + len(words)] + _TAIL_PLACEHOLDER]
    if not (head and head.tail and head.tail_start == at + len(words)):
        return None
    if len(_WORDS_BEFORE_TAIL) < _MOST_CACHED_STARTS:
        _WORDS_BEFORE_TAIL[start] = words
    return head


def _read_shape(shape: str, cut: bool) -> Fact:
    try:
        text = _on_one_line(shape)
        head = _guessed_head(text)
        if head is None:
            head = _read_head(text)
            if head and head.tail:
                head = _HEADS[text[: head.tail_start] + _TAIL_PLACEHOLDER]
        if head and head.tail:
            return _with_tail(head.fact, head.tail, text[head.tail_start :].lstrip(), cut)
        if cut:
            return _read_cut(text)
    except TooDeep:
        return TOO_DEEP
    except Unreadable:
        return UNREADABLE
    return head.fact if head else UNREADABLE


def _with_tail(head: Fact, terminal: str, tail: str, cut: bool) -> Fact:
    fields = {"cut": cut or head.cut, "size": head.size + len(tail), **READ_TAIL[terminal](tail, cut)}
    if terminal in ("RESULTS", "MAPPINGS") or (terminal == "CONSTRAINTS" and not head.app):
        fields["digest"] = _digest(head.digest + tail)
    if terminal in _AGENT_TAILS and not fields["cut"]:
        fields["head"] = head.digest
    return replace(head, **fields)


def _digest(text: str) -> str:
    return event_id(text.replace(" ", ""))[:16]


def _read_head(text: str) -> _Head | None:
    try:
        tree = MESSAGES.tree("message", text)
        tail = tree.children[-1] if tree.children and tree.children[-1].type in READ_TAIL else None
        fact = _fact([WORDINGS[tree.data]], tree.children, text)
        return _Head(fact, tail.type, tail.start_pos) if tail else _Head(fact, None, 0)
    except Unreadable:
        return None


def _fact(wordings: list[Wording], tokens: list[Any], text: str, cut: bool = False) -> Fact:
    fields: Fields = {"releases": 0, "restart": wordings[0].restart}
    for wording in wordings:
        fields["releases"] |= wording.releases
    for token in tokens:
        if token.type in READ_FIELD:
            read = READ_FIELD[token.type](token.value)
            if "count" in read:
                read["count"] += fields.get("count", 0)
            fields |= read
    fragment = wordings[0].fragment
    cut = cut or fragment or wordings[0].kind == "stump"
    kind = wordings[0].kind
    # The list of constraints is on later lines, and an attempt keeps its id when those are cut off.
    digest = _digest(f"{kind} {fields['app']}" if kind == "constraints" and "app" in fields else text)
    return Fact(kind, digest=digest, size=len(text), cut=cut, fragment=fragment, **fields)


def _read_cut(text: str) -> Fact:
    """Return the fact of a message that ends early, with its whole fields. Only one kind may start that way."""
    tokens = list(MESSAGES.tokens("message", text))
    read = [token.type for token in tokens]
    left_over = bool(tokens) and tokens[-1].end_pos != len(text)
    fewest_terminals = len(read) + 1 if left_over else len(read)
    wordings = [
        wording
        for wording in WORDINGS.values()
        for expansion in wording.expansions
        if expansion[: len(read)] == read and len(expansion) >= fewest_terminals
    ]
    if not tokens or len({wording.kind for wording in wordings}) != 1:
        raise Unreadable
    if not left_over:
        tokens.pop()
    return _fact(wordings, tokens, text, cut=True)


def without_unread_text(text: str) -> str:
    """Return an unfinished message without the text that no field is read from.

    That text can be a command line, and must not be stored.
    """
    if not (ABOUT_AN_OFFER.match(text) or text.startswith(OTHER_LEADS)):
        is_a_start = any(each.lead.replace(" ", "").startswith("".join(text.split())) for each in WORDINGS.values())
        is_telling = TELLTALE.search(text) or text.startswith(VOCABULARY.fragment)
        return text if is_a_start or is_telling else text[:HARMLESS_START]
    # All of a rejection goes into its id.
    if text.startswith(REJECTING):
        return text
    for token in MESSAGES.tokens("message", text.replace("\n", " ")):
        if token.type == "_REST":
            return text[: max((token.start_pos or 0) + 2, HARMLESS_START)]
    return text


# By how a message starts, what stood before the tail of the last such one. That is quicker to find than any.
_WORDS_BEFORE_TAIL: dict[str, str] = {}
_JOINED = BoundedCache(_joined)
_HEADS = BoundedCache(_read_head, 4_000_000)
SHAPES: BoundedCache[str, Fact] = BoundedCache(lambda shape: _read_shape(shape, cut=False), 24_000_000)
_CUT_SHAPES: BoundedCache[str, Fact] = BoundedCache(lambda shape: _read_shape(shape, cut=True))
_OPENINGS = BoundedCache(_read_opening)
_TAILS = BoundedCache(_read_whole_dump, weigh=lambda key: len(key[2]))
_WITH_DUMP = BoundedCache(_read_with_dump, 24_000_000, lambda key: len(key[0]) + len(key[1]))
