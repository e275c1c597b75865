"""`kube://`: lists and watches a cluster through the official client. It only ever reads."""

import os
import queue
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import Raw, Struct

from logmine.errors import InputError, SettingError
from logmine.inputs.arrivals import POLL_SECONDS, Arrivals, Poll, ServerMark
from logmine.model.events import EMPTY_QUEUE, INCOMPLETE, Event, Source, notice
from logmine.model.words import listed
from logmine.run_report import Report
from logmine.schedulers.base import Memory
from logmine.schedulers.kubernetes.read.documents import Page, decoded
from logmine.schedulers.kubernetes.read.objects import KubeObject
from logmine.schedulers.kubernetes.read.reader import NAME, ObjectReader

_PAGE = 500
_WATCH_SECONDS = 240
_RETRY_SECONDS = 2.0
_LISTS = {
    "Node": ("CoreV1Api", "list_node"),
    "ResourceQuota": ("CoreV1Api", "list_resource_quota_for_all_namespaces"),
    "Deployment": ("AppsV1Api", "list_deployment_for_all_namespaces"),
    "StatefulSet": ("AppsV1Api", "list_stateful_set_for_all_namespaces"),
    "DaemonSet": ("AppsV1Api", "list_daemon_set_for_all_namespaces"),
    "Pod": ("CoreV1Api", "list_pod_for_all_namespaces"),
    "Event": ("CoreV1Api", "list_event_for_all_namespaces"),
}
# Without these, a pod may wait unseen, or room may seem free that is not.
_ESSENTIAL = ("Pod",)
_OF_A_BROKEN_FILE = (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError, ValueError)


class _Change(Struct):
    type: str
    object: Raw


class _News(NamedTuple):
    """`what` is `list`, `own list` (of one namespace), `changed`, `deleted`, `forbidden` or `failed`."""

    what: str
    kind: str
    objects: Sequence[tuple[KubeObject, Any]] = ()
    error: str = ""


def _connect(context: str) -> tuple[Any, str]:
    """The client, and the namespace that it works in."""
    try:
        from kubernetes import client, config
    except ImportError:
        raise SettingError(
            "kube:// needs logmine[kubernetes]; in logmine's checkout run: pip install '.[kubernetes]'"
        ) from None
    settings, files = client.Configuration(), os.environ.get("KUBECONFIG") or str(Path.home() / ".kube/config")
    has_kubeconfig = any(map(os.path.isfile, files.split(os.pathsep)))
    try:
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (context or has_kubeconfig):
            config.load_incluster_config(settings)
            namespace = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text()
        else:
            contexts, current = config.list_kube_config_contexts(files)
            named = {each["name"]: each for each in contexts}
            if context and context not in named:
                known = listed([*named], 10)
                raise SettingError(f"kube://{context}: the kubeconfig has no such context; there are {known}")
            config.load_kube_config(files, context or None, settings, persist_config=False)
            namespace = named.get(context, current)["context"].get("namespace", "default")
    except SettingError:
        raise
    except (config.ConfigException, *_OF_A_BROKEN_FILE) as error:
        # The client's own message can quote the file, which holds keys.
        why = f"is missing, or is no usable kubeconfig ({type(error).__name__})"
        raise InputError(f"kube://{context}: {files} {why}") from None
    # The kubeconfig has asked for that, and kubectl does not warn of it either.
    warnings.filterwarnings("ignore", "Unverified HTTPS request")
    settings.retries, settings.connection_pool_maxsize = 0, 2 * len(_LISTS)
    return client.ApiClient(settings), namespace


class _Watcher(threading.Thread):
    """Lists one kind, watches it, and lists it again whenever the watch cannot go on."""

    def __init__(
        self, kind: str, api: Any, namespace: str, follow: bool, news: "queue.Queue[_News]", report: Report
    ) -> None:
        super().__init__(daemon=True)
        self._kind, self._api, self._namespace = kind, api, namespace
        self._follow, self._news, self._report = follow, news, report
        self._is_narrowed = False
        self.stopped = threading.Event()
        # Held while it is inside the client, where Python cannot end a thread cleanly.
        self.asking = threading.Lock()

    def _ask(self, **query: Any) -> Any:
        from kubernetes import client

        group, method = _LISTS[self._kind]
        if self._is_narrowed:
            method = method.replace("list_", "list_namespaced_").removesuffix("_for_all_namespaces")
            query["namespace"] = self._namespace
        patience = (10, _WATCH_SECONDS + 30 if query.get("watch") else 60)
        with self.asking:
            if self.stopped.is_set():
                raise InputError("stopped")
            ask = getattr(getattr(client, group)(self._api), method)
            reply = ask(_preload_content=False, _request_timeout=patience, **query)
        if reply.status != 200:
            raise client.ApiException(reply.status, reply.reason)
        return reply

    def _objects(self, items: list[Raw] | None) -> list[tuple[KubeObject, Any]]:
        return list(decoded(Page(items, f"{self._kind}List"), Source("kube://"), self._report))

    def _list(self) -> str | None:
        objects, token = list[tuple[KubeObject, Any]](), None
        while True:
            page = msgspec.json.decode(self._ask(limit=_PAGE, _continue=token).data, type=Page)
            objects += self._objects(page.items)
            if not (token := page.metadata.next_page):
                self._news.put(_News("own list" if self._is_narrowed else "list", self._kind, objects, self._namespace))
                return page.metadata.resource_version

    def _watch(self, version: str | None) -> str | None:
        """The version to go on from, or None if that has expired."""
        reply = self._ask(
            watch=True, resource_version=version, allow_watch_bookmarks=True, timeout_seconds=_WATCH_SECONDS
        )
        rest = b""
        for data in reply.stream(1 << 16):
            *lines, rest = (rest + data).split(b"\n")
            for change in (msgspec.json.decode(line, type=_Change) for line in lines if line):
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
                status = getattr(error, "status", None)
                if status == 403 and self._kind != "Node" and not self._is_narrowed:
                    self._is_narrowed = True
                    continue
                if status == 410:
                    continue
                self._news.put(_News("forbidden" if status == 403 else "failed", self._kind, error=_why(error)))
                self.stopped.wait(_RETRY_SECONDS * (30 if status == 403 else 1) * self._follow)
            if not self._follow:
                return


def _why(error: Exception) -> str:
    if (status := getattr(error, "status", None)) == 401:
        return "the credentials were refused or have expired"
    if status:
        return f"the API server answered {status}"
    return f"the API server cannot be reached ({str(getattr(error, 'reason', error))[-160:]})"


def _events(news: list[_News], name: str, report: Report, memory: Memory) -> list[Event]:
    source, events = Source(name), list[Event]()
    lists = [each for each in news if each.what.endswith("list")]
    whole = [each.kind for each in lists if each.what == "list"]
    events += ObjectReader(memory, source, report).read((one for each in lists for one in each.objects), whole)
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


def read_cluster(name: str, report: Report, follow: bool) -> Arrivals:
    api, namespace = _connect(name.partition("://")[2].rstrip("/"))
    news: queue.Queue[_News] = queue.Queue(10_000)
    watchers = [_Watcher(kind, api, namespace, follow, news, report) for kind in _LISTS]
    unheard, failing, batch, reached = set(_LISTS), dict[str, str](), list[_News](), False
    for watcher in watchers:
        watcher.start()
    try:
        while unheard or follow:
            with suppress(queue.Empty):
                batch.append(news.get(timeout=POLL_SECONDS))
                batch += [news.get_nowait() for _ in range(news.qsize())]
            for each in batch:
                failing.pop(each.kind, None)
                failing |= {each.kind: each.error} if each.what == "failed" else {}
            batch = [each for each in batch if each.what != "failed"]
            unheard -= {each.kind for each in batch}
            if failing and (not follow or (not reached and "credentials" in min(failing.values()))):
                raise InputError(f"{name}: {min(failing.values())}")
            if not unheard and (batch or not failing):
                yield Poll(name, ServerMark(), partial(_events, batch, name, report), follow, "kubernetes")
            if failing and not report.health[name].failing_since:
                report.retrying(name, InputError(f"{name}: {min(failing.values())}"))
            yield POLL_SECONDS if follow and (failing or not (unheard or batch)) else None
            batch, reached = batch if unheard else [], reached or not unheard
    finally:
        for watcher in watchers:
            watcher.stopped.set()
        deadline = time.monotonic() + _RETRY_SECONDS
        for watcher in watchers:
            if watcher.asking.acquire(timeout=max(deadline - time.monotonic(), 0)):
                watcher.asking.release()
