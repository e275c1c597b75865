"""The parts of the terminal views. Every string goes through `text`, so that nothing from a log is markup."""

import io
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.segment import Segment
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from logmine.model.diagnosis import Agent, Diagnosis, Fix
from logmine.model.plans import Fit, Headroom
from logmine.model.terms import Terms
from logmine.model.time import instant
from logmine.model.waits import WaitReport
from logmine.model.words import counted, listed, visible
from logmine.schedulers.registry import SCHEDULERS
from logmine.views import phrases
from logmine.views.phrases import Refused

_MOST_HOST_ROWS = 12

_SHELL_WORD = re.compile(r"""(?:-\w )?(?:'[^']*'|"[^"]*"|\S)+""")
_LONG_COMMAND = re.compile(f" ({'|'.join(each.long_command for each in SCHEDULERS.values())}) ?")


def text(content: object, style: str = "") -> Text:
    return Text(visible(str(content)), style, overflow="fold")


def sentence(line: str, style: str = "") -> RenderableType:
    """Return a sentence. A long command in it gets lines of its own, so that it can be pasted."""
    before, *rest = _LONG_COMMAND.split(line, maxsplit=1)
    if not rest:
        return text(line, style)
    command, after = rest
    parts: list[RenderableType] = [text(before, style), *map(Unfolded, command_lines(command))]
    if after.strip("."):
        parts.append(text(after, style))
    return Group(*parts)


def table(headers: Iterable[str], rows: Iterable[Iterable[object]], numbers: Iterable[str] = ()) -> RenderableType:
    columns = [Column(text(name), justify="right" if name in numbers else "left", overflow="fold") for name in headers]
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return indented(table)


def indented(content: RenderableType, by: int = 2) -> RenderableType:
    return Padding(content, (0, 0, 0, by), expand=False)


def section(title: str, *content: RenderableType) -> Iterator[RenderableType]:
    yield Text()
    yield text(title, "bold")
    yield from content


def and_more(what: str) -> RenderableType:
    return indented(text(f"and {what}; --json lists them all", "dim"))


def doubt_lines(answer: Diagnosis | Fit | Headroom | WaitReport) -> list[RenderableType]:
    return [sentence(line, "bold yellow") for line in phrases.doubts(answer)]


def closing_lines(answer: Fit | Headroom | WaitReport) -> list[RenderableType]:
    return [*doubt_lines(answer), *(sentence(note, "dim") for note in answer.notes)]


def command_lines(command: str) -> Iterator[str]:
    """Broken between words as a shell allows, so that it can be pasted."""
    line, width = "    ", shutil.get_terminal_size().columns - 2
    for word in _SHELL_WORD.findall(command):
        if len(line) + len(word) >= width and line.strip():
            yield f"{line} \\"
            line = "      "
        line += f" {word}"
    yield line


class Unfolded(NamedTuple):
    """Rich would fold a long word, and so break it."""

    line: str

    def __rich_console__(self, console: Console, options: object) -> Iterator[Segment]:
        yield Segment(visible(self.line), Style(color="cyan"))
        yield Segment.line()


def caution_line(fix: Fix) -> Text:
    return text(f"Caution: {fix.caution}", "yellow")


def fix_lines(
    fixes: Sequence[Fix], as_of: str | None, terms: Terms, first: int = 1, brief: bool = False
) -> Iterator[RenderableType]:
    for number, fix in enumerate(fixes, first):
        yield indented(text(f"{number}. {fix.how}", "green"))
        details = phrases.fix_details(fix, as_of, terms, 2 if brief else 5)
        yield from (indented(text(line), 5) for line in details[: None if not brief else 2 if number == 1 else 1])
        if fix.caution:
            yield indented(caution_line(fix), 5)
        if fix.managed_by and (number == 1 or not brief):
            yield indented(text(f"Change it in {fix.managed_by} too, which would undo the patch.", "yellow"), 5)
        if fix.command and (number == 1 or not brief):
            yield from map(Unfolded, command_lines(fix.command))


def host_groups(hosts: Sequence[Refused], header: str, terms: Terms) -> Iterator[RenderableType]:
    groups, rows = phrases.alike(hosts), []
    for group in groups[:_MOST_HOST_ROWS]:
        names = listed([host.hostname or getattr(host, "agent_id", None) or "(not logged)" for host in group], 3)
        lines = list(map(text, phrases.failures(group, terms)))
        if agents := [host for host in group if isinstance(host, Agent)]:
            lines.append(text(max(agents, key=lambda agent: instant(agent.time)).source.where, "dim"))
        rows.append((len(group), names, Text("\n").join(lines)))
    yield table(("n", f"{terms.host}s", header), rows, ("n",))
    if rest := groups[_MOST_HOST_ROWS:]:
        yield and_more(counted(sum(map(len, rest)), f"more {terms.host}"))


def as_text(content: RenderableType, in_colour: bool = False) -> str:
    file = io.StringIO()
    Console(file=file, force_terminal=in_colour, width=shutil.get_terminal_size().columns).print(content, crop=False)
    return "".join(f"{line.rstrip()}\n" for line in file.getvalue().splitlines())


def height_of(parts: Iterable[RenderableType]) -> int:
    width = shutil.get_terminal_size().columns
    return sum(-(-len(line) // width) or 1 for line in as_text(Group(*parts)).splitlines())
