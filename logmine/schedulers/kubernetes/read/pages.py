"""Decodes a list of objects straight from its bytes: a page from the API server, or a dump as it streams in."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import orjson
from msgspec import Raw, Struct, field

from logmine.model.events import Event, Source
from logmine.run_report import RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.kubernetes.read.documents import kind_asked_for, note_first_page, objects_in
from logmine.schedulers.kubernetes.read.objects import KubeObject, Metadata
from logmine.schedulers.kubernetes.read.pods import PodSummarizer, is_manifest
from logmine.schedulers.kubernetes.read.reader import ObjectReader


class Page(Struct):
    """A list whose items are not decoded yet."""

    items: list[Raw] | None
    kind: str = "List"
    metadata: Metadata = field(default_factory=Metadata)


_OBJECT = msgspec.json.Decoder(KubeObject, strict=False)
_OBJECTS = msgspec.json.Decoder(list[KubeObject], strict=False)
_ITEMS = msgspec.json.Decoder(list[Raw])
_OPENS_ITEMS = re.compile(rb'"items": ?\[')
_BYTE_NUMBER = re.compile(r"(?<=\(byte )\d+")


def _needs_no_json(each: KubeObject, kind: str) -> bool:
    """Return whether an object is read from its type alone. Nodes, pods and events are, since they can be many."""
    each.kind = each.kind or kind
    # The manifest of a pod has no uid, and is judged by all its fields.
    return each.kind in ("Node", "Event") or (each.kind == "Pod" and bool(each.metadata.uid or each.status))


def _reduced(each: KubeObject, pods: PodSummarizer) -> KubeObject:
    if each.kind != "Pod" or is_manifest(each):
        return each
    try:
        return pods.summary(each)
    except ValueError:
        # The reader meets the same error, and reports it.
        return each


def _typed(raw: Raw, kind: str, pods: PodSummarizer) -> KubeObject | None:
    with suppress(msgspec.ValidationError):
        each = _OBJECT.decode(raw)
        if _needs_no_json(each, kind):
            return _reduced(each, pods)
    return None


def decoded(
    items: Iterable[Raw | KubeObject], kind: str, pods: PodSummarizer, source: Source, report: RunReport
) -> Iterator[tuple[KubeObject, Any]]:
    """Yield the objects of a list, some with their JSON. `kind` is that of an item that names none."""
    for item in items:
        if isinstance(item, KubeObject):
            yield item, None
        elif each := _typed(item, kind, pods):
            yield each, None
        else:
            yield from objects_in([orjson.loads(bytes(item))], kind, source, report)


class LargeList:
    """Reads a dump. Its pods are reduced as they come, so that neither its text nor its objects are held."""

    def __init__(self, head: bytes) -> None:
        self.items_start: int | None = None
        # kubectl names the list's kind only at its end, and then each item has its own.
        self._kind = ""
        self._items: list[Raw | KubeObject] = []
        self._pods = PodSummarizer()
        self._bytes_taken = 0
        if opening := _OPENS_ITEMS.search(head):
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self._kind = msgspec.json.decode(head[: opening.end()] + b"]}", type=Page).kind.removesuffix("List")
                self.items_start = opening.end()

    def take_items(self, text: bytes) -> bool:
        """Take the next items, which have commas between them. Return False if the text is not whole items."""
        try:
            self._items += self._decode(b"[%b]" % text)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return False
        # The comma after them goes too.
        self._bytes_taken += len(text) + 1
        return True

    def _decode(self, array: bytes) -> list[Raw | KubeObject]:
        with suppress(msgspec.ValidationError):
            objects = _OBJECTS.decode(array)
            if all([_needs_no_json(each, self._kind) for each in objects]):
                return [_reduced(each, self._pods) for each in objects]
        return [_typed(raw, self._kind, self._pods) or raw.copy() for raw in _ITEMS.decode(array)]

    def __call__(self, rest: Any, source: Source, reader_state: ReaderState, report: RunReport) -> list[Event]:
        """Return the events. `rest` has the dump's bytes, without the items that were taken."""
        try:
            page = msgspec.json.decode(rest, type=Page)
        except msgspec.DecodeError as error:
            # The message must name the byte of the whole dump.
            said = _BYTE_NUMBER.sub(lambda number: str(int(number[0]) + self._bytes_taken), str(error))
            raise type(error)(said) from None
        note_first_page(page.metadata.next_page, source, report)
        items, self._items = [*self._items, *(page.items or ())], []
        objects = decoded(items, page.kind.removesuffix("List"), self._pods, source, report)
        return ObjectReader(reader_state, source, report).read_saved_list(objects, kind_asked_for(page.kind))
