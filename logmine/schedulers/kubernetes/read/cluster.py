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
from logmine.inputs.arrivals import POLL_SECONDS, Arrivals, Poll, ServerMark
from logmine.model.events import EMPTY_QUEUE, INCOMPLETE, Event, Source, notice
from logmine.model.time import format_time
from logmine.run_report import Health, Report
from logmine.schedulers.base import Memory
from logmine.schedulers.kubernetes.read.api_server import ApiError, ApiServer
from logmine.schedulers.kubernetes.read.documents import Page, decoded
from logmine.schedulers.kubernetes.read.kubeconfig import choose
from logmine.schedulers.kubernetes.read.login import LoginError
from logmine.schedulers.kubernetes.read.objects import KubeObject
from logmine.schedulers.kubernetes.read.reader import NAME, ObjectReader

_PAGE = 500
_WATCH_SECONDS = 240
_RETRY_SECONDS = 2.0
_LIST_SECONDS = 60
# The API group and the resource of each kind.
_LISTS = {
    "Node": ("/api/v1", "nodes"),
    "ResourceQuota": ("/api/v1", "resourcequotas"),
    "Deployment": ("/apis/apps/v1", "deployments"),
    "StatefulSet": ("/apis/apps/v1", "statefulsets"),
    "DaemonSet": ("/apis/apps/v1", "daemonsets"),
    "Pod": ("/api/v1", "pods"),
    "Event": ("/api/v1", "events"),
}
# Without these, a pod may wait unseen, or room may seem free that is not.
_ESSENTIAL = ("Pod",)


class _Change(Struct):
    type: str
    object: Raw


class _News(NamedTuple):
    """`what` is `list`, `own list` (of one namespace), `changed`, `deleted`, `forbidden`, `failed` or `no login`."""

    what: str
    kind: str
    objects: Sequence[tuple[KubeObject, Any]] = ()
    error: str = ""


class _Watcher(threading.Thread):
    """Lists one kind, watches it, and lists it again whenever the watch cannot go on."""

    def __init__(
        self,
        kind: str,
        api: ApiServer,
        namespace: str,
        follow: bool,
        news: "queue.Queue[_News]",
        source: Source,
        report: Report,
    ) -> None:
        super().__init__(daemon=True)
        self._kind, self._api, self._namespace = kind, api, namespace
        self._follow, self._news, self._source, self._report = follow, news, source, report
        self._is_narrowed = False
        self.stopped = api.stopped
        self.is_watching = False

    def _ask(self, query: dict[str, Any], patience: float) -> AbstractContextManager[httpx.Response]:
        self.is_watching = False
        group, resource = _LISTS[self._kind]
        path = f"{group}/namespaces/{self._namespace}/{resource}" if self._is_narrowed else f"{group}/{resource}"
        return self._api.get(path, query, patience)

    def _objects(self, items: list[Raw] | None) -> list[tuple[KubeObject, Any]]:
        return list(decoded(Page(items, f"{self._kind}List"), self._source, self._report))

    def _list(self) -> str | None:
        objects = list[tuple[KubeObject, Any]]()
        query: dict[str, Any] = {"limit": _PAGE}
        while True:
            with self._ask(query, _LIST_SECONDS) as reply:
                page = msgspec.json.decode(reply.read(), type=Page)
            objects += self._objects(page.items)
            if not page.metadata.next_page:
                self._news.put(_News("own list" if self._is_narrowed else "list", self._kind, objects, self._namespace))
                return page.metadata.resource_version
            query["continue"] = page.metadata.next_page

    def _watch(self, version: str | None) -> str | None:
        """The version to go on from, or None if that has expired."""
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
                    self._news.put(_News("deleted" if change.type == "DELETED" else "changed", self._kind, objects))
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
                if status == 403 and self._kind != "Node" and not self._is_narrowed:
                    self._is_narrowed = True
                    continue
                if status == 410:
                    continue
                news = _failure(self._kind, error)
                self._news.put(news)
                if self._follow:
                    self.stopped.wait(_RETRY_SECONDS * (30 if news.what == "forbidden" else 1))
            if not self._follow:
                return


def _changes(reply: httpx.Response) -> Iterator[_Change]:
    rest = b""
    for data in reply.iter_bytes():
        *lines, rest = (rest + data).split(b"\n")
        yield from (msgspec.json.decode(line, type=_Change) for line in lines if line)


def _failure(kind: str, error: Exception) -> _News:
    if isinstance(error, LoginError):
        return _News("no login", kind, error=str(error))
    if isinstance(error, ApiError) and error.status == 403:
        if b"cannot impersonate" in error.body:
            return _News("no login", kind, error="this user may not act as the one in the kubeconfig's `as`")
        if b"system:anonymous" in error.body and kind in _ESSENTIAL:
            return _News("no login", kind, error="the API server got no credentials that it knows; log in again")
        return _News("forbidden", kind)
    if isinstance(error, InputError):
        return _News("failed", kind, error=str(error))
    return _News("failed", kind, error=f"the API server's reply cannot be read ({type(error).__name__})")


def _events(news: list[_News], name: str, report: Report, memory: Memory) -> list[Event]:
    source, events = Source(name), list[Event]()
    lists = [each for each in news if each.what.endswith("list")]
    namespaces = {each.kind: None if each.what == "list" else each.error for each in lists}
    objects = (one for each in lists for one in each.objects)
    events += ObjectReader(memory, source, report).read_live_lists(objects, namespaces, format_time(time.time_ns()))
    for each in news:
        reader = ObjectReader(memory, source, report)
        if each.what in ("forbidden", "own list"):
            beyond = f" outside the namespace {each.error}" * (each.what == "own list")
            said = f"this user may not list {each.kind.lower()}s{beyond}; docs/kubernetes.md has the role to grant"
            report.warn(f"forbidden {each.kind}", f"{name}: {said}", most=1)
            events += [notice(INCOMPLETE, source, said, scheduler=NAME, message=said)] * (each.kind in _ESSENTIAL)
        elif each.what == "deleted":
            events += [event for gone, _ in each.objects for event in reader.deleted(gone)]
        elif each.what == "changed":
            events += reader.read(each.objects)
        elif each.what == "list" and each.kind == "Pod" and not each.objects:
            events.append(notice(EMPTY_QUEUE, source, NAME, scheduler=NAME))
    return report.with_notices(events)


def _events_of_context(news: list[_News], name: str, report: Report, memory: Memory) -> list[Event]:
    """One saved state can see several contexts as `kube://`, and what it knows of one says nothing of another."""
    if memory.setdefault("first context", name) != name:
        memory = memory.setdefault(name, {})
    return _events(news, name, report, memory)


def read_cluster(typed: str, report: Report, follow: bool) -> Arrivals:
    """Its events name the context that is read, whether or not it was typed."""
    try:
        target = choose(context=typed.partition("://")[2].rstrip("/"))
        api = ApiServer(target)
    except InputError as error:
        raise InputError(f"{typed}: {error}") from None
    name = f"kube://{target.context}"
    report.health[name] = report.health.pop(typed, Health())
    news: queue.Queue[_News] = queue.Queue(10_000)
    watchers = [_Watcher(kind, api, target.namespace, follow, news, Source(name), report) for kind in _LISTS]
    try:
        for watcher in watchers:
            watcher.start()
        yield from _polls(news, name, report, follow)
    except InputError:
        # The caller notes the failure under the name that it knows.
        report.health[typed] = report.health.pop(name, Health())
        raise
    finally:
        _stop(watchers, api)


def _stop(watchers: list[_Watcher], api: ApiServer) -> None:
    api.stopped.set()
    # Python cannot exit cleanly while a thread sets up TLS. One that waits in a watch does no harm.
    deadline = time.monotonic() + _RETRY_SECONDS
    for watcher in watchers:
        if watcher.is_alive() and not watcher.is_watching:
            watcher.join(max(deadline - time.monotonic(), 0))
    # A socket must not be closed under the thread that reads it.
    if not any(watcher.is_alive() for watcher in watchers):
        api.close()


def _polls(news: "queue.Queue[_News]", name: str, report: Report, follow: bool) -> Arrivals:
    """Gathers the watchers' news. The first poll waits until every kind has been heard of."""
    unheard, failing, batch, reached = set(_LISTS), dict[str, _News](), list[_News](), False
    while unheard or follow:
        arrived = []
        with suppress(queue.Empty):
            arrived.append(news.get(timeout=POLL_SECONDS))
            arrived += [news.get_nowait() for _ in range(news.qsize())]
        for each in arrived:
            if each.what in ("failed", "no login"):
                failing[each.kind] = each
            else:
                failing.pop(each.kind, None)
                unheard.discard(each.kind)
                batch.append(each)
        for each in failing.values():
            if not follow or (each.what == "no login" and not reached):
                raise InputError(f"{name}: {each.error}")
        if not unheard and (batch or not failing):
            yield Poll(name, ServerMark(), partial(_events_of_context, batch, name, report), follow, "kubernetes")
        if failing and not report.health[name].failing_since:
            report.retrying(name, InputError(f"{name}: {min(each.error for each in failing.values())}"))
        yield POLL_SECONDS if follow and (failing or not (unheard or batch)) else None
        if not unheard:
            batch, reached = [], True
