"""A container runtime cuts a long line into pieces. If the line has a prefix of its own, only the first has that."""

from stringzilla import contains

from logmine.logs.envelopes import SHIPPED, SHIPPED_PREFIX, read_envelope

# Ends the shipper's prefix of a piece whose line goes on.
_PARTIAL = " P\x03"
_MOST_WRITERS = 256


def repeat_own_prefixes(text: str, prefixes: dict[str, str]) -> str:
    """Give each further piece the prefix of its first, so that all belong to one stream.

    `prefixes` keeps those of the unfinished lines, by the shipper's name for their writer.
    """
    if SHIPPED not in text or not (prefixes or contains(text, _PARTIAL)):
        return text
    lines = text.split("\n")
    for number, line in enumerate(lines):
        shipped = SHIPPED_PREFIX.match(line) if prefixes or _PARTIAL in line else None
        if not shipped:
            continue
        writer, start = shipped[2], shipped.end()
        own = prefixes.pop(writer, "")
        lines[number] = line[:start] + own + line[start:]
        if shipped[0].endswith(_PARTIAL) and (own := own or line[start : read_envelope(line).end]):
            prefixes[writer] = own
        if len(prefixes) > _MOST_WRITERS:
            del prefixes[next(iter(prefixes))]
    return "\n".join(lines)
