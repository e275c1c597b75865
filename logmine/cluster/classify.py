"""Decides the cause of a wait, for every scheduler and every command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from logmine.cluster.evidence import Basis, Ending, Evidence, Finding, HostGroup
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.events import Counters, Rejection
from logmine.model.hosts import Host
from logmine.placement.app import App, NodeFailure
from logmine.placement.matcher import quota_room
from logmine.placement.resources import devices_of, has_devices

# A declined offer stays away for 120 s by default, so a shorter time without offers is normal.
LONGEST_WITHOUT_OFFERS = 300

# In the order in which they are named.
_CAUSE_OF_QUOTA = {
    reason.APPLICATION_LIMIT: WaitCause.APPLICATION_LIMIT,
    reason.QUEUE_QUOTA: WaitCause.QUEUE_QUOTA,
    reason.USER_QUOTA: WaitCause.USER_QUOTA,
    reason.GROUP_QUOTA: WaitCause.GROUP_QUOTA,
}
_CAUSE_OF_REASON = {
    reason.ROLE: WaitCause.ROLE,
    reason.CONSTRAINT: WaitCause.CONSTRAINT,
    reason.RESERVATION: WaitCause.RESERVATION,
    reason.PORTS: WaitCause.FIXED_PORT,
    reason.SCARCE: WaitCause.GPU_POLICY,
    reason.VOLUME: WaitCause.VOLUME,
    reason.NO_NODES: WaitCause.NO_NODES,
    reason.GATED: WaitCause.GATED,
    reason.QUEUE_QUOTA: WaitCause.QUEUE_QUOTA,
    reason.MAINTENANCE: WaitCause.MAINTENANCE,
    reason.OTHER_RESOURCES: WaitCause.RESOURCES,
    **dict.fromkeys(reason.SHORT_OF.values(), WaitCause.RESOURCES),
}


def classify(evidence: Evidence) -> Finding:
    """Return why an app waits, or how its wait ended."""
    said = evidence.said.reasons if evidence.said and evidence.state != "placed" else ()
    if reason.APPLICATION_REJECTED in said:
        return Finding(WaitCause.REJECTED, Basis.MESSAGE)
    if reason.PLACEHOLDER_TIMEOUT in said:
        return Finding(WaitCause.GANG_TIMEOUT)
    if evidence.crashes:
        return Finding(WaitCause.CRASH_LOOP)
    if evidence.state in ("placed", "gone"):
        return Finding(_ended(evidence))
    if evidence.suspended:
        return Finding(WaitCause.SUSPENDED)
    if evidence.stalled:
        return Finding(WaitCause.NOT_STARTING)
    if evidence.gates:
        return Finding(WaitCause.GATED)
    first, *others = list(_obstacles(evidence)) or [_unexplained(evidence)]
    return replace(first, also=tuple(others)) if others else first


def _ended(evidence: Evidence) -> WaitCause:
    if evidence.trouble and "Crash" in evidence.trouble[0]:
        return WaitCause.CRASH_LOOP
    if evidence.trouble:
        return WaitCause.IMAGE_PULL if "Image" in evidence.trouble[0] else WaitCause.NOT_STARTING
    if evidence.preempted is not None:
        return WaitCause.PREEMPTED
    if evidence.state == "placed" or evidence.ending is Ending.CANDIDATES_ENDED:
        return WaitCause.NONE
    return WaitCause.LEADER_GONE if evidence.ending is Ending.LEADER_GONE else WaitCause.GONE


def _obstacles(evidence: Evidence) -> Iterator[Finding]:
    """Yield all that holds an app back, the most telling first."""
    if evidence.is_backing_off:
        yield Finding(WaitCause.BACKOFF)
    quotas = list(_exhausted_quotas(evidence.app))
    yield from quotas
    on_hosts = _on_hosts(evidence)
    fits = on_hosts is not None and on_hosts.cause is WaitCause.FITS_NOW
    is_refused_first = evidence.not_created and not (quotas or evidence.said)
    if on_hosts and on_hosts.cause is WaitCause.ADMISSION and is_refused_first:
        # The API server's own words say the same.
        on_hosts = None
    if evidence.not_created and is_refused_first:
        yield Finding(_not_created(evidence.not_created), Basis.CREATION)
    if evidence.unheard and not quotas and (fits or not on_hosts):
        yield Finding(WaitCause.SCHEDULER_ABSENT)
    if evidence.unoffered and not fits:
        yield Finding(WaitCause.OFFERS_HELD)
    elif _gets_no_offers(evidence):
        yield Finding(WaitCause.NO_OFFERS)
    if on_hosts and not (fits and (quotas or evidence.is_backing_off or evidence.not_created or evidence.unheard)):
        yield on_hosts
    if evidence.not_created and not (quotas or is_refused_first):
        yield Finding(_not_created(evidence.not_created), Basis.CREATION)


def _exhausted_quotas(app: App | None) -> Iterator[Finding]:
    for name, cause in _CAUSE_OF_QUOTA.items():
        for quota in app.quotas if app else ():
            if app and quota.reason == name and not quota_room(quota, app.charges):
                yield Finding(cause, Basis.QUOTA, quota=quota)


def _gets_no_offers(evidence: Evidence) -> bool:
    offers = evidence.offers
    return offers is not None and (not offers.had_any or (offers.quiet_seconds or 0) > LONGEST_WITHOUT_OFFERS)


def _not_created(refusal: Rejection) -> WaitCause:
    return WaitCause.QUEUE_QUOTA if reason.QUEUE_QUOTA in refusal.reasons else WaitCause.ADMISSION


def _on_hosts(evidence: Evidence) -> Finding | None:
    """Return what keeps it off the hosts: as the matcher finds it, or else as the scheduler said it."""
    if evidence.has_no_hosts:
        return Finding(WaitCause.NO_NODES)
    if evidence.app and evidence.failures:
        groups = group_hosts(evidence.app, evidence.failures)
        cause = _cause_of_groups(evidence, evidence.app, groups)
        if groups[0].filter or cause is WaitCause.FITS_NOW or not evidence.said:
            return Finding(cause, Basis.HOSTS, groups)
        return Finding(_cause_of_message(evidence.said), Basis.MESSAGE)
    if evidence.counts:
        return Finding(evidence.counts[0][0], Basis.MESSAGE)
    if evidence.lacking_in_all:
        return Finding(WaitCause.CLUSTER_FULL)
    return None


def _unexplained(evidence: Evidence) -> Finding:
    if evidence.counters and evidence.counters.processed_offers:
        return Finding(_cause_of_counters(evidence.counters), Basis.COUNTERS)
    if evidence.said:
        return Finding(_cause_of_message(evidence.said), Basis.MESSAGE)
    return Finding(WaitCause.UNATTRIBUTED if evidence.shares_rejections else WaitCause.UNKNOWN)


def _cause_of_message(said: Rejection) -> WaitCause:
    return next((_CAUSE_OF_REASON[name] for name in said.reasons if name in _CAUSE_OF_REASON), WaitCause.OTHER)


def _cause_of_counters(counters: Counters) -> WaitCause:
    declined = Counter({step.reason: step.declined for step in counters.funnel_all_offers if step.declined})
    return _CAUSE_OF_REASON.get(declined.most_common(1)[0][0], WaitCause.OTHER) if declined else WaitCause.UNKNOWN


def group_hosts(app: App, failures: Sequence[NodeFailure]) -> list[HostGroup]:
    """Return the hosts by the first filter that refuses them. Those that came furthest are first."""
    filters = app.filters
    has_room, unclaimed = len(filters), -1
    by_stage: dict[int, list[NodeFailure]] = {}
    stage_of: dict[object, int] = {}
    for failure in failures:
        kind = failure.reasons, failure.constraints, failure.rules, bool(failure.short), bool(failure.missing_ports)
        if (stage := stage_of.get(kind)) is None:
            refusing = (
                at for at, each in enumerate(filters) if each.refuses(app, failure) and not each.is_moot(app, failure)
            )
            stage = stage_of[kind] = next(refusing, unclaimed if failure.reasons else has_room)
        by_stage.setdefault(stage, []).append(failure)
    return [
        HostGroup(None if stage in (has_room, unclaimed) else filters[stage], by_stage[stage])
        for stage in sorted(by_stage, reverse=True)
    ]


def _cause_of_groups(evidence: Evidence, app: App, groups: list[HostGroup]) -> WaitCause:
    """Return the cause of the furthest filter that a host reached, made more exact where the evidence allows."""
    furthest, failures = groups[0]
    if furthest is None and not failures[0].reasons:
        return WaitCause.FITS_NOW
    if evidence.is_own_rollout:
        return WaitCause.OWN_TASKS
    if furthest is None:
        return WaitCause.UNKNOWN if all(each.reasons == {reason.NO_REASON} for each in failures) else WaitCause.OTHER
    cause = WaitCause(furthest.cause)
    if _fits_on_an_unwell_host(app, groups):
        return WaitCause.NODE_UNHEALTHY
    if cause is WaitCause.RESOURCES:
        return _lack_of_resources(evidence, app, failures)
    if cause is WaitCause.CONSTRAINT:
        return _by_constraint(app, groups)
    if cause is WaitCause.FIXED_PORT and evidence.holds_own_port:
        return WaitCause.OWN_TASKS
    return cause


def _fits_on_an_unwell_host(app: App, groups: list[HostGroup]) -> bool:
    """Return whether a host that is unwell would otherwise take the app, so that nothing is wrong with the app."""
    for own, failures in groups:
        if own and own.cause == WaitCause.NODE_UNHEALTHY.key:
            others = [each for each in app.filters if each is not own]
            return any(not any(each.refuses(app, failure) for each in others) for failure in failures)
    return False


def _by_constraint(app: App, groups: list[HostGroup]) -> WaitCause:
    furthest, failures = groups[0]
    for earlier, refused in groups[1:]:
        passing = furthest is not None and not all(furthest.refuses(app, each) for each in refused)
        if earlier and passing and earlier.cause == WaitCause.RESOURCES.key:
            return WaitCause.RESOURCES_AND_CONSTRAINT
        # A selector that picks only tainted or cordoned nodes is not what is wrong.
        if earlier and passing and earlier.cause in (WaitCause.TAINT.key, WaitCause.CORDONED.key):
            causes = [each.cause for each in app.filters]
            if furthest and app.filters.index(furthest) < causes.index(WaitCause.RESOURCES.key):
                return WaitCause(earlier.cause)
    is_own = all(each.constraints and all(rule.is_limit for rule in each.constraints) for each in failures)
    return WaitCause.OWN_TASKS if is_own else WaitCause.CONSTRAINT


def _lack_of_resources(evidence: Evidence, app: App, short: list[NodeFailure]) -> WaitCause:
    """Return which kind of shortage it is. Only a list of all hosts can show more than `resources`."""
    hosts, needs = evidence.all_hosts, {name: need for name, need in app.amounts.items() if need}
    if hosts and needs and not any(_fits_when_empty(host, needs) for host in hosts):
        return WaitCause.TOO_BIG
    if evidence.unmet_volumes:
        return WaitCause.VOLUME
    if all(reason.CONSTRAINT in each.reasons for each in short):
        return WaitCause.RESOURCES_AND_CONSTRAINT
    if not app.terms.has_offers and devices_of(needs) and not all(has_devices(host, needs) for host in hosts):
        # What the nodes without its devices have free says nothing of how full the cluster is for it.
        return WaitCause.RESOURCES
    active = [host for host in hosts if reason.INACTIVE not in host.hard_failures]
    if not needs or not hosts or _one_has_free(active, needs):
        return WaitCause.RESOURCES
    usable = [host for host in active if reason.MAINTENANCE not in host.hard_failures]
    if _has_free(usable, needs, app.roles):
        return WaitCause.FRAGMENTED
    return WaitCause.RESOURCES if _has_free(usable, needs, None) else WaitCause.CLUSTER_FULL


def _fits_when_empty(host: Host, needs: dict[str, float]) -> bool:
    size = host.total.summed() if host.total else needs
    return all(size.get(name, 0) >= need for name, need in needs.items())


def _one_has_free(hosts: Sequence[Host], needs: dict[str, float]) -> bool:
    for name, need in needs.items():
        hosts = [host for host in hosts if host.room.free(name, None) >= need]
    return bool(hosts)


def _has_free(hosts: Sequence[Host], needs: dict[str, float], roles: tuple[str, ...] | None) -> bool:
    """Return whether the hosts have enough in all. The sum stops as soon as it is enough."""
    for name, need in needs.items():
        sums = accumulate((max(host.room.free(name, roles), 0) for host in hosts), initial=0)
        if not any(total >= need for total in sums):
            return False
    return True
