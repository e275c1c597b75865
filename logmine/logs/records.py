"""A record is what one call of Marathon's logger wrote. This is its layout."""

import re

from msgspec import Struct

from logmine.cache import BoundedCache
from logmine.logs.envelopes import Origin
from logmine.logs.patterns import lazy_pattern


class Record(Struct, gc=False, omit_defaults=True):
    origin: Origin
    input: str
    line: int
    # As written, and empty if the record has lost its header.
    stamp: str
    second: int | None
    time: str | None
    # Keeps the layout's padding.
    level: str
    message: str
    logger: str | None = None
    thread: str | None = None
    # Whether the end is missing.
    cut: bool = False
    # The word that makes the message unique, if the framer has cut it out and left a `?`.
    key: str | None = None

    @property
    def text(self) -> str:
        return self.message if self.key is None else self.message.replace("?", self.key, 1)


class Vocabulary(Struct, frozen=True):
    """What the framer must know of the messages to skip the rest quickly."""

    # Starts a message that repeats but for one word. Groups: the text before that word, which has no `?`, and the word.
    keyed: str
    # Starts a message that is worth joining from several lines.
    wanted: tuple[str, ...]
    # Starts a message that is worth reading even without its header.
    opening: tuple[str, ...]
    # Starts a later line that is worth reading even without the first.
    fragment: tuple[str, ...]
    # Occurs in text that must not be dropped without a word.
    telltale: re.Pattern[str]
    # Starts a message that quotes its user's text, which can look like log lines.
    quoting: tuple[str, ...]
    # Lines without a header are looked at only if they hold one of these. Each costs a pass over the input.
    clues: tuple[str, ...]
    # The same for pastes, whose records can have lost both their header and their suffix.
    paste_clues: tuple[str, ...]


_COLOUR = r"(?:(?:#033|\^\[|\\e|\\x1b|\\u001b|)\[[0-9;]{1,6}+m|)"
STAMP = r"(9999-99-99 99:99:99[,.]999)".replace("9", "[0-9]")
AFTER_STAMP = rf"\] {_COLOUR}([A-Z]{{4,5}}+ ?){_COLOUR} ++"
# Groups: stamp, level. What stands before the first one on a line is the line's prefix.
HEADER = rf"\[{STAMP}{AFTER_STAMP}"
LONGEST_PREFIX = 1000

_WHOLE_SUFFIX = re.compile(r"([a-z][\w$]*+(?:\.[\w$]++)++):((?:[^()\n#]|#(?!0)|\([^()\n]*+\))*+)\)")
_WRAPPED_SUFFIX = lazy_pattern(r"(?<!\S)\(\s*+([a-z][\w$\s]*+(?:\.[\w$\s]++)++:(?:[^()]|\([^()]*+\))*+\))\s*\Z")
_CUT_SUFFIX = lazy_pattern(
    r"(?<!\S)\((?:mesosphere\.[\w.$]*+(?::\S*+)?|m(?:e(?:s(?:o(?:s(?:p(?:h(?:e(?:re?)?)?)?)?)?)?)?)?)?\Z"
)
_LONGEST_SUFFIX = 400
_ESCAPES = {"#012": "\n", "#011": "\t", "#015": ""}


def _author(suffix: str) -> tuple[str, str | None] | None:
    match = _WHOLE_SUFFIX.fullmatch(suffix)
    if not match:
        return None
    # log4j puts a line number where logback names the thread.
    return match[1].rstrip("$"), None if match[2].isdigit() else match[2]


# From what follows a record's last " (" to its logger and thread.
AUTHORS = BoundedCache(_author)


def split_suffix(text: str) -> tuple[str, str, str | None] | None:
    """Return the message, logger and thread of a finished record, even if a paste has wrapped its suffix."""
    match = _WRAPPED_SUFFIX.search(text, max(len(text) - _LONGEST_SUFFIX, 0))
    author = AUTHORS[re.sub(r"\s*\n\s*", "", match[1])] if match else None
    return (text[: match.start()].removesuffix(" "), *author) if match and author else None


def without_cut_suffix(text: str) -> str:
    match = _CUT_SUFFIX.search(text, max(len(text) - _LONGEST_SUFFIX, 0))
    return text[: match.start()] if match else text


def unescape(text: str) -> str:
    """Undo rsyslog's escapes."""
    for escape, character in _ESCAPES.items() if "#01" in text else ():
        text = text.replace(escape, character)
    return text
