"""Finds where a message of Kubernetes ends, in text that can go on with anything, such as a secret."""

import re
from functools import lru_cache
from typing import NamedTuple

from logmine.schedulers.shared.grammar import Grammar, grammar_text

COUNTED = re.compile(r"\d+/\d+ nodes are available")
LONGEST_MESSAGE = 16_384

_GRAMMAR = Grammar(grammar_text("kubernetes.lark"), ["words"])
# What follows a dot inside a name. After words that are all known, only a longer domain or a path counts.
_NAME, _DOMAIN = re.compile(r"\w[\w./-]*+(?![@=$#])"), re.compile(r"[a-z0-9-]+[./][a-z][\w./-]*+(?![@=$#:])")
_STRING_BODY = {'"': re.compile(r'(?:[^"\\]|\\.)*'), "'": re.compile(r"(?:[^']|''|'(?=[a-z]))*")}


class Message(NamedTuple):
    text: str
    # Its end is certain: a full stop, or that of a known phrase.
    is_whole: bool
    unknown_words: int = 0


@lru_cache(maxsize=1024)
def leading_message(text: str, own: int, in_column: bool = True) -> Message:
    """The message with which `text` begins.

    The first `own` characters are on the message's own line, where an unknown wording is kept. Past them, only known
    words are. Outside a column of messages, an unknown wording also needs its full stop.
    """
    text = text[:LONGEST_MESSAGE]
    own = min(own, len(text))
    if COUNTED.match(text):
        return _sentences(text, own, in_column)
    end, is_whole = own, False
    for token in _GRAMMAR.tokens("words", text):
        if token.type == "PHRASE" and token.end_pos >= own:
            end, is_whole = token.end_pos, True
        if token.end_pos >= own:
            break
    return Message(text[:end].rstrip(), is_whole)


def _sentences(text: str, own: int, in_column: bool) -> Message:
    end, is_whole, unknown_words = 0, False, 0
    for token in _GRAMMAR.tokens("words", text):
        if token.type == "GAP":
            continue
        if is_whole and token.type != "OPENER":
            break
        is_own = token.end_pos <= own
        if token.type == "STRANGE" and not is_own:
            break
        unknown_words += token.type == "STRANGE"
        # A prompt follows a full stop directly where a paste lacks its last line end.
        is_in_a_name = token.end_pos < own and bool((_NAME if unknown_words else _DOMAIN).match(text, token.end_pos))
        is_whole = token.type == "STOP" and not is_in_a_name
        if (
            is_whole
            or (is_own and in_column)
            or (token.type in ("OPENER", "WORD") and (in_column or not unknown_words))
        ):
            end = token.end_pos
    return Message(text[:end], is_whole, unknown_words)


def message_within(text: str, first_line: int) -> Message | None:
    """The scheduler's count of nodes, wherever it stands in `text`. `first_line` is the length of that line."""
    start = COUNTED.search(text)
    if not start:
        return None
    said, quote = text[start.start() :], text[: start.start()][-1:]
    own = max(first_line - start.start(), 0)
    if quote in _STRING_BODY and (body := _STRING_BODY[quote].match(said)):
        said, own = _unquoted(body[0], quote), len(_unquoted(body[0][:own], quote))
    return leading_message(said, own, in_column=False)


def _unquoted(text: str, quote: str) -> str:
    return text.replace("''", "'") if quote == "'" else text.replace('\\"', '"')
