"""Joins lines into records, per stream.

One split of a block at its headers cuts most records out whole. Whatever that does not vouch for
goes line by line through `_line`, which defines the behaviour; both ways give the same records.
"""

import re
from datetime import tzinfo

from logmine.cache import BoundedCache
from logmine.logs.blocks import (
    FIRST_LINE,
    LEVELS,
    MAYBE_HEADER,
    count_lines,
    ends_with_stamp,
    find_clues,
    further_lines,
    has_escapes,
    middle_lines,
)
from logmine.logs.clock import Clock
from logmine.logs.envelopes import PREFIXES, Envelope, read_envelope
from logmine.logs.foreign_lines import LOSSES, NOISE
from logmine.logs.partial_lines import repeat_own_prefixes
from logmine.logs.patterns import lazy_pattern
from logmine.logs.records import (
    AUTHORS,
    LONGEST_PREFIX,
    Record,
    Vocabulary,
    split_suffix,
    unescape,
    without_cut_suffix,
)
from logmine.logs.state import FramerState, OpenRecord, Skipped
from logmine.model.events import Source
from logmine.run_report import RunReport

MAX_RECORD = 4 << 20
MAX_STREAMS = 256
# Lines that are equal to the millisecond come in twos and threes.
MAX_REPEATS = 100
# A stream that has been silent for this many lines will not finish its record.
_MOST_SILENT_LINES = 2000
# A first line this short may have been wrapped before it says what it is.
_SHORT_LINE = 48
# An input that has had no headless record by this line is no paste.
_LONGEST_PASTE = 2000
# Equal to no gap, since each starts with a newline.
_UNKNOWN = "?"

_LEVEL = lazy_pattern(r"\s*+(?:\[?(?:INFO|WARN|DEBUG)\]? ++)?")
_LEADS: BoundedCache[str, re.Pattern[str]] = BoundedCache(
    lambda lead: re.compile(re.sub(r"\d+", r"\\d+", re.escape(lead.rstrip())) + " ?")
)


class Framer:
    def __init__(
        self, vocabulary: Vocabulary, zone: str | tzinfo | None, report: RunReport, state: FramerState
    ) -> None:
        self._vocabulary = vocabulary
        self._first_lines = re.compile(f"{MAYBE_HEADER}(?:{vocabulary.keyed}|)(.*+)")
        self._clues = (*vocabulary.clues, *LOSSES)
        self._paste_clues = (*self._clues, *vocabulary.paste_clues)
        self._state = state
        self._report = report
        self._clock = Clock(zone, state)
        self._open = state.open
        self._skipped = state.skipped
        self._records: list[Record] = []
        # Each line that could not be read, after the number of records before it. The caller takes these away.
        self.damaged: list[tuple[int, Source]] = []
        self._input = ""
        # The number of the last line fed.
        self.line = 0

    def forget_before(self, line: int) -> None:
        """Drop what no longer matters, so that equal situations have equal states."""
        for key in [key for key in self._skipped if not self._skipping(key, line)]:
            del self._skipped[key]

    def feed(self, text: str, name: str, line: int) -> list[Record]:
        """Return the records that these lines complete. `line` lines of the input `name` came before them."""
        self._input = name
        text = repeat_own_prefixes(text, self._state.own_prefixes)
        records = self._records
        unfinished, skipped, authors, levels = self._open, self._skipped, AUTHORS, LEVELS
        escaped = has_escapes(text)
        parts = iter(self._first_lines.split(f"\n{text}" if text.endswith("\n") else f"\n{text}\n"))
        # A gap ends with the next record's prefix and stamp.
        gap = next(parts)
        known_gap = to_the_second = _UNKNOWN
        moment = time = None
        for level_text, lead, key, body, next_gap in zip(parts, parts, parts, parts, parts, strict=True):
            if gap != known_gap:
                if gap[:-4] != to_the_second:
                    if own_line := gap.rfind("\n"):
                        line, gap = self._gap(gap[:own_line], line), gap[own_line:]
                    if gap[:-4] != to_the_second:
                        to_the_second, prefix, moment = gap[:-4], gap[:-24], None
                        envelope = PREFIXES[prefix[1 : LONGEST_PREFIX + 1]]
                        origin = envelope.origin
                        regular = not (envelope.continued or envelope.repeats) and ends_with_stamp(gap)
                known_gap, stamp, time = gap, gap[-23:], None
            gap = next_gap
            line += 1
            if not regular:
                author = None
            elif body and body[-1] == ")":
                message, opened, suffix = body.rpartition(" (")
                author, more = authors[suffix] if opened else None, 0
            elif (
                # The next lines may be those of a record that is still open.
                not (unfinished or body[-1:].isspace())
                and (key or self._is_wanted(body))
                and (rest := further_lines(gap, prefix))
            ):
                message, more, suffix, gap = rest
                message, author = body + message, authors[suffix]
            else:
                author = None
            if not (author and (level := levels[level_text])) or (skipped and origin.key in skipped):
                self._line(f"{known_gap[1:]}] {level_text}{lead + key if key else ''}{body}", line)
                gap, known_gap, to_the_second = next_gap, _UNKNOWN, _UNKNOWN
                continue
            if unfinished:
                self._interrupt(origin.key, line)
            if time is None:
                moment = moment or self._clock.of_record(stamp[:19], envelope.stamp)
                second, time = (moment.second, f"{moment.text}{stamp[20:]}Z") if moment else (None, None)
            if escaped:
                message, key = unescape(f"{lead}{key}{message}" if key else message), None
            elif key:
                message = f"{lead}?{message}"
            logger, thread = author
            records.append(Record(origin, name, line, stamp, second, time, level, message, logger, thread, False, key))
            line += more
        self.line = self._gap(gap[:-1], line)
        self._records = []
        return records

    def flush(self, torn_line: int | None = None) -> list[Record]:
        """Give up on the unfinished records. What is left of them is skipped if it comes after all."""
        for key, unfinished in list(self._open.items()):
            # A dot at the very end of the input may be from the middle of a name.
            if unfinished.last_line == torn_line and unfinished.parts:
                unfinished.parts[-1] = unfinished.parts[-1].removesuffix(".")
            self._cut(key)
            self._skip(key, unfinished.last_line)
        records, self._records = self._records, []
        return records

    def next_input(self, lines_read: int) -> None:
        """Restart the line numbers. An open record can go on in the next file."""
        for unfinished in self._open.values():
            unfinished.last_line -= lines_read
        for skipped in self._skipped.values():
            skipped.line -= lines_read

    def _clues_at(self, line: int) -> tuple[str, ...]:
        return self._paste_clues if self._state.saw_headless or line <= _LONGEST_PASTE else self._clues

    def _gap(self, text: str, line: int) -> int:
        """Read the lines between two headers, mostly other daemons', and return the last one's number."""
        at = 0
        while at < len(text):
            clues = self._clues_at(line + 1)
            hits = iter(find_clues(clues, text, at))
            next_hit = -1
            while clues is self._clues_at(line + 1):
                while next_hit < at:
                    next_hit = next(hits, len(text))
                wanted = min(next_hit, self._next_of_open_record(text, at, line, next_hit)) if self._open else next_hit
                if wanted >= len(text):
                    return line + count_lines(text[at:])
                start, end = text.rfind("\n", at, wanted + 1), text.find("\n", wanted + 1)
                line += count_lines(text[at:start]) + 1
                at = len(text) if end < 0 else end
                envelope = self._line(text[start + 1 : at], line)
                # An empty line can end early, and so does not show the whole prefix.
                if envelope and envelope.origin.key in self._open and start + 1 + envelope.end < at:
                    at, line = self._append_middle_lines(
                        envelope, text, text[start : start + 1 + envelope.end], at, line
                    )
        return line

    def _append_middle_lines(self, envelope: Envelope, text: str, prefix: str, at: int, line: int) -> tuple[int, int]:
        """Append many lines at once to a record that a read or another daemon has cut in two."""
        unfinished = self._open[envelope.origin.key]
        plain = unfinished.record.stamp and not (unfinished.lead or unfinished.continued or envelope.repeats)
        if plain and unfinished.last_line == line and unfinished.size < MAX_RECORD // 2:
            lines, at = middle_lines(text, at, prefix)
            unfinished.parts += lines
            unfinished.size += sum(map(len, lines)) + len(lines)
            unfinished.last_line = line = line + len(lines)
        return at, line

    def _next_of_open_record(self, text: str, at: int, line: int, limit: int) -> int:
        """Return the first index from `at` at which an unfinished record can go on."""
        for unfinished in self._open.values():
            found = at if unfinished.last_line == line else text.find(unfinished.tag, at, limit)
            limit = limit if found < 0 else found
        return limit

    def _line(self, text: str, line: int) -> Envelope | None:
        header = FIRST_LINE.search(text)
        if header and header.start() >= LONGEST_PREFIX:
            return None
        envelope = PREFIXES[text[: header.start()]] if header else read_envelope(text)
        if envelope.repeats:
            text = text.rstrip().removesuffix("]")
        if envelope.repeats > MAX_REPEATS:
            self._report.warn("repeats", f"{self._input}:{line}: read only {MAX_REPEATS} of the repeats of this line")
        for _ in range(min(envelope.repeats or 1, MAX_REPEATS)):
            if header:
                self._start(envelope, header, text[header.start(3) :], line)
            else:
                self._continue(envelope, text, line)
        return envelope

    def _start(self, envelope: Envelope, header: re.Match[str], body: str, line: int) -> None:
        stamp, level, _ = header.groups()
        key, lead = envelope.origin.key, header.string[envelope.end : header.start()]
        skipped = self._skipping(key, line)
        if skipped and skipped.quoting and lead.lstrip().startswith("*"):
            return
        self._skipped.pop(key, None)
        self._interrupt(key, line)
        moment = self._clock.of_record(stamp[:19], envelope.stamp)
        second, time = (moment.second, f"{moment.text}{stamp[20:]}Z") if moment else (None, None)
        record = Record(envelope.origin, self._input, line, stamp, second, time, level, "")
        self._begin(record, lead, envelope, body)
        if key in self._open and not self._is_wanted(body):
            self._cut(key)
            self._skip(key, line, quoting=body.startswith(self._vocabulary.quoting))

    def _is_wanted(self, first_line: str) -> bool:
        if len(first_line) <= _SHORT_LINE:
            return not first_line.startswith(self._vocabulary.quoting)
        return first_line.startswith(self._vocabulary.wanted)

    def _continue(self, envelope: Envelope, text: str, line: int) -> None:
        key, body = envelope.origin.key, text[envelope.end :]
        for clue, (pattern, advice) in LOSSES.items():
            if clue in body and pattern.match(body):
                self._report.warn(clue, f"{self._input}:{line}: {advice}", most=1)
                return
        if not envelope.end:
            # Without a prefix of its own, a line goes on with the line above.
            key = next((key for key, above in self._open.items() if above.last_line == line - 1), key)
        elif key not in self._open and (untagged := self._open.get(envelope.untagged[0])) and untagged.stamped:
            key, body = envelope.untagged[0], text[envelope.untagged[1] :]
        unfinished = self._open.get(key)
        if unfinished and envelope.stamp and not unfinished.stamped and not key:
            return
        if unfinished and (unfinished.record.stamp or not self._starts_headless(body)):
            if unfinished.lead and (lead := _LEADS[unfinished.lead].match(body)):
                body = body[lead.end() :]
            if body.strip() and (unfinished.continued or not NOISE.match(body)):
                self._append(key, envelope, body, line)
            else:
                unfinished.last_line = line
        elif any(map(body.__contains__, self._clues_at(line))):
            self._headless(envelope, body, line)

    def _starts_headless(self, body: str) -> bool:
        return _LEVEL.sub("", body, 1).startswith(self._vocabulary.opening)

    def _headless(self, envelope: Envelope, body: str, line: int) -> None:
        """Read a line that belongs to no record that we saw begin."""
        key = envelope.origin.key
        # The indented lines of a journal entry name no stream.
        keys = [key] if envelope.end else list(self._skipped)
        if owner := [key for key in keys if self._skipping(key, line)]:
            if split_suffix(body):
                del self._skipped[owner[-1]]
            return
        body = _LEVEL.sub("", body, 1)
        if not (self._starts_headless(body) or body.startswith(self._vocabulary.fragment) or split_suffix(body)):
            if self._vocabulary.telltale.search(body):
                self.damaged.append((len(self._records), Source(self._input, line)))
            return
        self._interrupt(key, line)
        self._state.saw_headless = self._state.saw_headless or self._starts_headless(body)
        second, time = self._clock.of_envelope(envelope.stamp) or (None, None)
        record = Record(envelope.origin, self._input, line, "", second, time, "", "")
        self._begin(record, "" if envelope.end else envelope.indent, envelope, body)

    def _begin(self, record: Record, lead: str, envelope: Envelope, body: str) -> None:
        key = record.origin.key
        self._open[key] = OpenRecord(record, lead, record.line, envelope.stamp is not None, envelope.tag)
        self._append(key, envelope, body, record.line)
        if len(self._open) > MAX_STREAMS:
            where = f"{self._input}:{record.line}"
            self._report.warn("streams", f"{where}: over {MAX_STREAMS} streams are in mid-record; cut the oldest", 1)
            self._cut(next(iter(self._open)))

    def _append(self, key: str, envelope: Envelope, body: str, line: int) -> None:
        unfinished = self._open[key]
        record, parts = unfinished.record, unfinished.parts
        unfinished.last_line = line
        unfinished.size += len(body) + 1
        if unfinished.size > MAX_RECORD:
            where = f"{record.input}:{record.line}"
            self._report.warn("long record", f"{where}: the record is past the limit of 4 MiB; skipped the rest of it")
            del parts[_MOST_SILENT_LINES:]
            self._cut(key)
            self._skip(key, line)
            return
        if unfinished.continued and parts:
            body = parts.pop() + body
        unfinished.continued = envelope.continued
        for part in unescape(body).split("\n") if "#01" in body else (body,):
            parts.append(part)
            if part.rstrip().endswith(")") and (ending := split_suffix("\n".join(parts[-4:]))):
                last, record.logger, record.thread = ending
                record.message = "\n".join([*parts[:-4], last])
                self._records.append(record)
                del self._open[key]
                return

    def _interrupt(self, key: str, line: int) -> None:
        """Cut the unfinished record of this stream, and those of streams that have long been silent."""
        while self._open and line - self._open[oldest := next(iter(self._open))].last_line > _MOST_SILENT_LINES:
            self._cut(oldest)
        if key in self._open:
            self._cut(key)

    def _cut(self, key: str) -> None:
        unfinished = self._open.pop(key)
        record = unfinished.record
        record.message = without_cut_suffix("\n".join(unfinished.parts).rstrip())
        record.cut = True
        self._records.append(record)

    def _skip(self, key: str, line: int, quoting: bool = False) -> None:
        self._skipped[key] = Skipped(line, quoting)
        if len(self._skipped) > MAX_STREAMS:
            del self._skipped[next(iter(self._skipped))]

    def _skipping(self, key: str, line: int) -> Skipped | None:
        skipped = self._skipped.get(key)
        return skipped if skipped and line - skipped.line <= _MOST_SILENT_LINES else None
