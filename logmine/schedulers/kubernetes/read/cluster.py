"""`kube://`: lists and watches a cluster. It only ever reads."""

import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple

import httpx
import msgspec
from msgspec import Raw, Struct

from logmine.errors import InputError
from logmine.inputs.items import POLL_SECONDS, InputItems, Poll, ServerCheckpoint
from logmine.model.events import EMPTY_QUEUE, INCOMPLETE, Event, Source, notice
from logmine.model.time import format_time
from logmine.model.words import listed
from logmine.run_report import Health, RunReport
from logmine.schedulers.base import ReaderState
from logmine.schedulers.kubernetes.kinds import LISTED
from logmine.schedulers.kubernetes.read.api_server import ApiError, ApiServer
from logmine.schedulers.kubernetes.read.kubeconfig import Target, choose
from logmine.schedulers.kubernetes.read.login import LoginError
from logmine.schedulers.kubernetes.read.objects import KubeObject
from logmine.schedulers.kubernetes.read.pages import Page, decoded
from logmine.schedulers.kubernetes.read.pods import PodSummarizer
from logmine.schedulers.kubernetes.read.reader import ObjectReader
from logmine.schedulers.kubernetes.read.reader_state import NAME

_PAGE = 500
_WATCH_SECONDS = 240
_RETRY_SECONDS = 2.0
_LIST_SECONDS = 60
_PROBE_SECONDS, _PROBE_PATIENCE_SECONDS = 3.0, 5.0
# Without these, a pod may wait unseen, or room may seem free that is not.
_ESSENTIAL = ("Pod",)
_ROLE = "docs/kubernetes.md has the role to grant"


class _Change(Struct):
    type: str
    object: Raw


class WatchUpdate(NamedTuple):
    """What a watcher has found."""

    # `list`, `own list` (of one namespace), `changed`, `deleted`, `forbidden`, `absent`, `failed` or `no login`.
    # `back` says that a server which has failed answers again.
    what: str
    kind: str
    objects: Sequence[tuple[KubeObject, Any]] = ()
    error: str = ""
    # That of the context.
    namespace: str = ""


class _Watcher(threading.Thread):
    """Lists one kind, watches it, and lists it again whenever the watch cannot go on."""

    def __init__(
        self,
        kind: str,
        api: ApiServer,
        namespace: str,
        follow: bool,
        updates: "queue.Queue[WatchUpdate]",
        source: Source,
        report: RunReport,
    ) -> None:
        super().__init__(daemon=True)
        self._kind, self._api, self._namespace = kind, api, namespace
        self._follow, self._updates, self._source, self._report = follow, updates, source, report
        self._is_narrowed = False
        self.stopped = api.stopped
        self.is_watching = False

    def _ask(self, query: dict[str, Any], patience: float) -> AbstractContextManager[httpx.Response]:
        self.is_watching = False
        group, resource, _, _ = LISTED[self._kind]
        path = f"{group}/namespaces/{self._namespace}/{resource}" if self._is_narrowed else f"{group}/{resource}"
        return self._api.get(path, query, patience)

    def _objects(self, items: list[Raw] | None) -> list[tuple[KubeObject, Any]]:
        return list(decoded(items or (), self._kind, PodSummarizer(), self._source, self._report))

    def _list(self) -> str | None:
        objects = list[tuple[KubeObject, Any]]()
        query: dict[str, Any] = {"limit": _PAGE}
        while True:
            with self._ask(query, _LIST_SECONDS) as reply:
                page = msgspec.json.decode(reply.read(), type=Page)
            objects += self._objects(page.items)
            if not page.metadata.next_page:
                self._updates.put(
                    WatchUpdate("own list" if self._is_narrowed else "list", self._kind, objects, "", self._namespace)
                )
                return page.metadata.resource_version
            query["continue"] = page.metadata.next_page

    def _watch(self, version: str | None) -> str | None:
        """Watch for changes, and return the version to go on from, or None if that has expired."""
        query = {
            "watch": True,
            "resourceVersion": version,
            "allowWatchBookmarks": True,
            "timeoutSeconds": _WATCH_SECONDS,
        }
        with self._ask(query, _WATCH_SECONDS + 30) as reply:
            self.is_watching = True
            for change in _changes(reply):
                if change.type == "ERROR" or self.stopped.is_set():
                    return None
                objects = self._objects([change.object])
                version = objects[0][0].metadata.resource_version if objects else version
                if change.type != "BOOKMARK":
                    self._updates.put(
                        WatchUpdate("deleted" if change.type == "DELETED" else "changed", self._kind, objects)
                    )
        return version

    def run(self) -> None:
        while not self.stopped.is_set():
            try:
                version = self._list()
                while self._follow and version and not self.stopped.wait(0.05):
                    version = self._watch(version)
            except Exception as error:
                # Whatever ends a try must be told, or the reader would wait for this kind for ever.
                status = error.status if isinstance(error, ApiError) else None
                if status == 403 and LISTED[self._kind].has_namespace and not self._is_narrowed:
                    self._is_narrowed = True
                    continue
                if status == 410:
                    continue
                updates = _failure(self._kind, error)
                self._updates.put(updates)
                if self._follow:
                    self.stopped.wait(_RETRY_SECONDS * (30 if updates.what in ("forbidden", "absent") else 1))
            if not self._follow:
                return


def _probe(api: ApiServer, updates: "queue.Queue[WatchUpdate]") -> None:
    """Ask the server again and again whether it is there. A watch on one that hangs would only seem quiet."""
    has_failed = False
    while not api.stopped.wait(_PROBE_SECONDS):
        try:
            # A refusal is an answer too.
            with suppress(ApiError, LoginError), api.get("/version", {}, _PROBE_PATIENCE_SECONDS):
                pass
        except InputError as error:
            has_failed = True
            updates.put(WatchUpdate("failed", "", error=str(error)))
            continue
        if has_failed:
            has_failed = False
            updates.put(WatchUpdate("back", ""))


def _changes(reply: httpx.Response) -> Iterator[_Change]:
    rest = b""
    for data in reply.iter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        yield from (msgspec.json.decode(line, type=_Change) for line in lines if line)


def _failure(kind: str, error: Exception) -> WatchUpdate:
    if isinstance(error, LoginError):
        return WatchUpdate("no login", kind, error=str(error))
    if isinstance(error, ApiError) and error.status == 403:
        if b"cannot impersonate" in error.body:
            return WatchUpdate("no login", kind, error="this user may not act as the one in the kubeconfig's `as`")
        if b"system:anonymous" in error.body and kind in _ESSENTIAL:
            return WatchUpdate("no login", kind, error="the API server got no credentials that it knows; log in again")
        return WatchUpdate("forbidden", kind)
    if isinstance(error, ApiError) and error.status == 404 and kind not in ("Node", *_ESSENTIAL):
        # An old server lacks this version of the kind.
        return WatchUpdate("absent", kind)
    if isinstance(error, InputError):
        return WatchUpdate("failed", kind, error=str(error))
    return WatchUpdate("failed", kind, error=f"the API server's reply cannot be read ({type(error).__name__})")


def _lack_of_rights(refused: Sequence[WatchUpdate]) -> str:
    nowhere = [LISTED[each.kind].resource for each in refused if each.what == "forbidden"]
    confined = [each for each in refused if each.what == "own list"]
    parts = [listed(sorted(nowhere), len(LISTED), "or")] if nowhere else []
    if confined:
        what = LISTED[confined[0].kind].resource if len(confined) == 1 else "objects"
        parts.append(f"{what} outside the namespace {confined[0].namespace}")
    return f"this user may not list {', or '.join(parts)}"


def _events(updates: list[WatchUpdate], name: str, report: RunReport, reader_state: ReaderState) -> list[Event]:
    source, events = Source(name), list[Event]()
    lists = [each for each in updates if each.what.endswith("list")]
    namespaces = {each.kind: None if each.what == "list" else each.namespace for each in lists}
    objects = (one for each in lists for one in each.objects)
    events += ObjectReader(reader_state, source, report).read_live_lists(
        objects, namespaces, format_time(time.time_ns()), lists[0].namespace if lists else ""
    )
    if refused := [each for each in updates if each.what in ("forbidden", "own list")]:
        said = _lack_of_rights(refused)
        report.warn(f"forbidden {said}", f"{name}: {said}; {_ROLE}", most=1)
    for each in updates:
        reader = ObjectReader(reader_state, source, report)
        if each.what == "forbidden" and each.kind in _ESSENTIAL:
            said = f"{_lack_of_rights([each])}; {_ROLE}"
            events.append(notice(INCOMPLETE, source, said, scheduler=NAME, message=said))
        elif each.what == "deleted":
            events += [event for gone, _ in each.objects for event in reader.deleted(gone)]
        elif each.what == "changed":
            events += reader.read(each.objects)
        elif each.what == "list" and each.kind == "Pod" and not each.objects:
            events.append(notice(EMPTY_QUEUE, source, NAME, scheduler=NAME))
    return report.with_notices(events)


def _events_of_context(
    updates: list[WatchUpdate], name: str, report: RunReport, reader_state: ReaderState
) -> list[Event]:
    """Return the events of one context. A saved state can see several as `kube://`, and keeps them apart."""
    if reader_state.setdefault("first context", name) != name:
        reader_state = reader_state.setdefault(name, {})
    return _events(updates, name, report, reader_state)


def target_of(typed: str) -> Target:
    """Return what `kube://`, `kube://CONTEXT` or `kube://CONTEXT?namespace=NAME` reads."""
    context, _, namespace = typed.partition("://")[2].partition("?namespace=")
    try:
        return choose(context=context.rstrip("/"), namespace=namespace)
    except InputError as error:
        raise InputError(f"{typed}: {error}") from None


def read_cluster(typed: str, report: RunReport, follow: bool) -> InputItems:
    """List the cluster, and watch it if `follow` is set.

    Its events name the context that is read, whether or not it was typed.
    """
    target = target_of(typed)
    try:
        api = ApiServer(target)
    except InputError as error:
        raise InputError(f"{typed}: {error}") from None
    name = f"kube://{target.context}"
    report.health[name] = report.health.pop(typed, Health())
    updates: queue.Queue[WatchUpdate] = queue.Queue(10_000)
    watchers = [_Watcher(kind, api, target.namespace, follow, updates, Source(name), report) for kind in LISTED]
    prober = threading.Thread(target=_probe, args=(api, updates), daemon=True)
    try:
        for watcher in watchers:
            watcher.start()
        if follow:
            prober.start()
        yield from _polls(updates, name, report, follow)
    except InputError:
        # The caller notes the failure under the name that it knows.
        report.health[typed] = report.health.pop(name, Health())
        raise
    finally:
        _stop(watchers, prober, api)


def _stop(watchers: list[_Watcher], prober: threading.Thread, api: ApiServer) -> None:
    api.stopped.set()
    # Python cannot exit cleanly while a thread sets up TLS. One that waits in a watch does no harm.
    deadline = time.monotonic() + _RETRY_SECONDS
    for thread in (prober, *(each for each in watchers if not each.is_watching)):
        if thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))
    # A socket must not be closed under the thread that reads it.
    if not any(thread.is_alive() for thread in (prober, *watchers)):
        api.close()


def _polls(updates: "queue.Queue[WatchUpdate]", name: str, report: RunReport, follow: bool) -> InputItems:
    """Gather the watchers' updates into polls. The first waits until every kind has been heard of."""
    unheard, failing, batch, reached = set(LISTED), dict[str, WatchUpdate](), list[WatchUpdate](), False
    while unheard or follow:
        arrived = []
        with suppress(queue.Empty):
            arrived.append(updates.get(timeout=POLL_SECONDS))
            arrived += [updates.get_nowait() for _ in range(updates.qsize())]
        for each in arrived:
            if each.what in ("failed", "no login"):
                failing[each.kind] = each
            elif each.what == "back":
                failing.pop(each.kind, None)
            else:
                failing.pop(each.kind, None)
                unheard.discard(each.kind)
                batch.append(each)
                if follow and each.what == "forbidden" and each.kind in _ESSENTIAL:
                    failing[each.kind] = each._replace(error=f"{_lack_of_rights([each])}; {_ROLE}")
        for each in failing.values():
            if not follow or (each.what == "no login" and not reached):
                raise InputError(f"{name}: {each.error}")
        if not unheard and (batch or not failing):
            read = partial(_events_of_context, batch, name, report)
            yield Poll(name, ServerCheckpoint(), read, follow, "kubernetes", is_partial=bool(failing))
        if failing and not report.health[name].failing_since:
            report.retrying(name, InputError(f"{name}: {min(each.error for each in failing.values())}"))
        yield POLL_SECONDS if follow and (failing or not (unheard or batch)) else None
        if not unheard:
            batch, reached = [], True
