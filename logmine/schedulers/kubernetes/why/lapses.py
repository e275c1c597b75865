"""Ends the waits that only refusals tell of, once the input shows that they are over."""

from collections.abc import Callable
from operator import attrgetter

from logmine.cluster.coverage import AsOf
from logmine.cluster.evidence import Ending
from logmine.model.events import Rejection
from logmine.model.time import NEVER
from logmine.schedulers.kubernetes.kinds import KIND_IN_LOWER_CASE
from logmine.schedulers.kubernetes.why.controllers import controller_of
from logmine.schedulers.kubernetes.why.inventory import NOT_CREATED, Inventory
from logmine.schedulers.kubernetes.why.lists import would_list
from logmine.schedulers.kubernetes.why.workloads import is_surging_daemon, kind_of, namespace_of

_OWNERS = ("Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job")
# A pending pod is tried at least every five minutes. Its event object is brought up to date twice an hour.
_LAPSE_SECONDS, _EVENT_LAPSE_SECONDS = 900, 3_900


def end_lapsed(inventory: Inventory, as_of: AsOf, running: Callable[[str], int]) -> None:
    """End the waits of the pods that only refusals tell of, where the input shows that they are over."""
    for name, pods in inventory.apps.items():
        for ask in [ask for ask, first in pods.pending.items() if isinstance(first, Rejection) or ask == NOT_CREATED]:
            last = max((each for each in pods.causes.values() if each.ask == ask), key=attrgetter("at"), default=None)
            at = last.at if last else NEVER
            patience = _EVENT_LAPSE_SECONDS if last and last.in_snapshot else _LAPSE_SECONDS
            has_lapsed = as_of.coverage.observed_seconds(at, as_of.now) > patience
            if ask == NOT_CREATED:
                is_gone = name not in inventory.definitions and (has_lapsed or _would_be_listed(inventory, name))
                if is_gone or _is_created(inventory, name, running(name), last):
                    pods.withdraw(ask, at)
            elif last and last.in_snapshot and inventory.lists.shows_pod_is_gone(name, namespace_of(name), at):
                pods.withdraw(ask, at)
            elif has_lapsed:
                pods.withdraw(ask, at, Ending.NOT_REFUSED_SINCE)


def _would_be_listed(inventory: Inventory, name: str) -> bool:
    """Return whether the input would have a workload that exists. An event outlives its workload."""
    listing, kind = inventory.lists.last_of_pods, KIND_IN_LOWER_CASE.get(kind_of(name), "")
    is_whole = listing and listing.extent and would_list(listing.extent, namespace_of(name), None)
    return (
        kind in _OWNERS
        and inventory.lists.knows(kind, namespace_of(name))
        and bool(is_whole or inventory.lists.is_complete)
        and not inventory.has_pod_objects(name)
    )


def _is_created(inventory: Inventory, name: str, running: int, refusal: Rejection | None) -> bool:
    pods, controller = inventory.apps[name], controller_of(name, inventory)
    # The jobs that exist say nothing of one that could not be made.
    is_of_a_job = refusal is not None and "jobs.batch" in (refusal.message or "").partition("forbidden")[0]
    # A daemon's surge pod is made beside the old one, so no count shows that it is missing.
    is_surging = controller is not None and is_surging_daemon(name, controller.manifest)
    if controller and controller.workload.missing is not None and not (is_of_a_job or is_surging):
        return not controller.workload.missing
    if controller and inventory.lists.has_pods and kind_of(name) not in ("daemonset", "cronjob"):
        return running + len(pods.pending) - 1 >= controller.instances
    return refusal is not None and NEVER < refusal.at < pods.last_placed_at
