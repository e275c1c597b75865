"""Small pieces of English, and text from logs made safe for a terminal."""

import re
from collections.abc import Sequence
from functools import lru_cache

# Control characters, and those that reorder the text around them.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_NUMBER = re.compile("[0-9]+")
_LOGIN = r"(?P<user>(?:^|[\s'=]|://)[^\s:/@\[]*:)(?!//)\S*@"
# These two only look like logins: kafka://host:9092/topic[0]@5, and kube://system:admin@prod.
_BROKER = r"(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?"
_TOPIC_OFFSET = rf"kafka://{_BROKER}(?:, *{_BROKER})*/[\w.-]+\[\d+\]@\d+(?=[:;,.)'\"]*(?:\s|$))"
# What holds a URL, or has a host and port after its @, is an address that was given in place of a context.
_KUBE_CONTEXT = r"kube://(?!\S*(?:://|@[\w.-]+:\d))\S*"
_ADDRESS = re.compile(f"{_TOPIC_OFFSET}|{_KUBE_CONTEXT}|{_LOGIN}")


def visible(text: str) -> str:
    """Return text with its control characters escaped."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 host` or `3 hosts`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int = 4, word: str = "and") -> str:
    """Return a list in words, such as `a, b and c` or `a, b, c, d and 3 more`."""
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f" {word} ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def amount(value: float | None) -> str:
    """Return a number with at most three decimals, or `?` for None."""
    return "?" if value is None else f"{value:.3f}".rstrip("0").rstrip(".")


def with_unit(resource: str, value: float | None) -> str:
    return f"{amount(value)} MiB" if resource in ("mem", "disk") else amount(value)


@lru_cache(maxsize=20_000)
def natural(name: str | None) -> str:
    """Return a key that sorts `node2` before `node10`."""
    return _NUMBER.sub(lambda number: number[0].zfill(12), name or "")


def without_logins(text: str) -> str:
    """Mask the password of each address in a text. One can be given also where none belongs."""
    return _ADDRESS.sub(lambda match: f"{match['user']}***@" if match["user"] else match[0], text)


def members(text: str) -> list[str]:
    """Return the members of a list as people type it."""
    return re.findall(r"""[^\s,\[\]"']+""", text)
