"""Words a finding in its scheduler's terms: the opening from the table of causes, and then what shows it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from logmine.cluster.classify import LONGEST_WITHOUT_OFFERS, group_hosts
from logmine.cluster.evidence import Basis, Ending, Evidence, Finding, HostGroup
from logmine.cluster.waits import Wait
from logmine.model import reasons as reason
from logmine.model.causes import WaitCause
from logmine.model.events import NodeCount, Rejection
from logmine.model.terms import Terms
from logmine.model.time import format_span
from logmine.model.words import counted, listed
from logmine.placement.app import App, Quota

# A shorter wait needs no explaining.
LONG_WAIT_SECONDS = 60
_MOST_GROUPS = 6
# What else a controller makes, by the name that the API server's refusal has for it.
_NOT_PODS = {"jobs.batch": "its job", "replicasets.apps": "its replica set", "persistentvolumeclaims": "a claim"}


def sentence(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    """Return the verdict."""
    first = "; ".join([_statement(finding, evidence, terms), *filter(None, evidence.remarks)])
    others = [f"Besides that, {_lowered(_statement(each, evidence, terms))}" for each in finding.also]
    return ". ".join([first, *others]) + "."


def words_of(said: Rejection) -> str:
    """Return a scheduler's message as a clause."""
    return " ".join((said.message or "no message").split()).rstrip(".; ")


def _lowered(text: str) -> str:
    return text if text.startswith("GPU") else text[0].lower() + text[1:]


def _statement(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    if evidence.ending is Ending.LAUNCH_ALONE:
        return "It may still wait: an instance was placed, and the input does not show whether that was the last"
    opening = finding.cause.opening.format(host=terms.host, instances=f"{terms.instance}s", constraint=terms.constraint)
    word = _OF_FACT.get(finding.cause) if finding.basis is Basis.FACT else _OF_BASIS[finding.basis]
    detail = word(finding, evidence, terms) if word else ""
    return f"{opening}: {detail}" if detail else opening


def _hosts(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    assert evidence.app
    if finding.cause is WaitCause.FITS_NOW:
        return _clause(evidence.app, finding.groups[0], terms)
    groups = list(finding.groups)
    if finding.cause is WaitCause.NODE_UNHEALTHY:
        groups.sort(key=lambda group: not group.filter or group.filter.cause != finding.cause.key)
    clauses = [_clause(evidence.app, group, terms) for group in groups[:_MOST_GROUPS]]
    if rest := sum(len(group.failures) for group in groups[_MOST_GROUPS:]):
        clauses.append(f"other rules keep it off {counted(rest, f'more {terms.host}')}")
    if finding.cause is WaitCause.TOO_BIG:
        clauses.insert(0, _size(evidence.app, evidence, terms))
    elif finding.cause is WaitCause.VOLUME and evidence.unmet_volumes:
        clauses.insert(0, f"no {terms.host} with room has the disks for {evidence.unmet_volumes}")
    return "; ".join(filter(None, clauses))


def _clause(app: App, group: HostGroup, terms: Terms) -> str:
    if group.filter:
        return group.filter.describe(app, group.failures)
    names = [each.host for each in group.failures if each.host]
    which = listed(names, 3) if len(names) == len(group.failures) else counted(len(group.failures), terms.host)
    if not group.failures[0].reasons:
        return f"{which} {'has' if len(group.failures) == 1 else 'have'} room for it"
    if named := reason.in_order(name for each in group.failures for name in each.reasons if name != reason.NO_REASON):
        return f"it was refused on {which} for {listed(named)}"
    return f"it was refused on {which} with no reason given, which a missing log line, a region or a plugin can cause"


def _size(app: App, evidence: Evidence, terms: Terms) -> str:
    sizes = [host.total.summed() for host in evidence.all_hosts if host.total]
    needs = {name: need for name, need in app.amounts.items() if need}
    largest = {name: max((size.get(name, 0.0) for size in sizes), default=0.0) for name in needs}
    if over := [name for name, need in needs.items() if need > largest[name]]:
        if not (terms.has_offers or any(largest[name] for name in over)):
            # The clause about the hosts says that they have none.
            return ""
        return f"the largest has {listed([terms.quantity(name, largest[name]) for name in over])}"
    amounts = [terms.quantity(name, need) for name, need in needs.items() if name != "pods"]
    return f"none has {listed(amounts)} together"


def _message(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    assert evidence.said
    counts = [count for _, count in evidence.counts]
    if any(each.nodes for each in counts):
        return f"the scheduler says that {listed(list(map(_count, counts)), _MOST_GROUPS)}"
    if counts:
        return f"the scheduler says: {'; '.join(each.detail for each in counts)}"
    final = ", which is final" if finding.cause is WaitCause.REJECTED else ""
    return f"{terms.scheduler} said “{words_of(evidence.said)}”{final}"


def _count(count: NodeCount) -> str:
    detail = count.detail
    if detail.startswith("cannot "):
        return f"{counted(count.nodes or 0, 'node')} {detail}"
    if not detail.startswith(("node(s)", "Insufficient", "Too many")):
        # It is a whole clause, such as "pod has unbound immediate PersistentVolumeClaims".
        return f"on {counted(count.nodes or 0, 'node')}, {re.sub('^pod ', 'the pod ', detail)}"
    said = detail.removeprefix("node(s) ") if detail.startswith("node(s)") else f"had {detail[:1].lower()}{detail[1:]}"
    return f"{counted(count.nodes or 0, 'node')} {re.sub('^were', 'was', said) if count.nodes == 1 else said}"


def _creation(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    assert evidence.not_created
    said = words_of(evidence.not_created)
    subject, _, why = said.partition("is forbidden: ")
    what = next((words for resource, words in _NOT_PODS.items() if why and f'{resource} "' in subject), "its pods")
    return f"its controller could not create {what} ({why or said})"


def _quota(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    assert finding.quota and evidence.app
    return describe_quota(finding.quota, evidence.app, terms)


def describe_quota(quota: Quota, app: App, terms: Terms) -> str:
    """Say what a quota lacks for one more instance, as a clause."""
    if quota.free is None:
        return f"{quota.name} is {quota.limit['applications']:g}" if quota.limit else f"{quota.name} is reached"
    short = [name for name, need in app.charges.items() if quota.free.get(name, need) < need]
    counts = [name for name in short if name.endswith(("pods", "persistentvolumeclaims"))]
    amounts = [
        f"{name} (needs {terms.amount(name, app.charges[name])}, {_usage(quota, name, terms)})"
        for name in short
        if name not in counts
    ]
    clauses = [f"allows no more {name.removeprefix('count/')} ({_usage(quota, name, terms)})" for name in counts]
    if amounts:
        clauses.append(f"leaves too little {listed(amounts)}")
    return f"{quota.name} {listed(clauses)}"


def _usage(quota: Quota, name: str, terms: Terms) -> str:
    free, limit, spelt = (quota.free or {})[name], (quota.limit or {}).get(name), partial(terms.amount, name)
    return f"{spelt(max(free, 0))} left" if limit is None else f"{spelt(limit - free)} of {spelt(limit)} in use"


def _counters(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    counters = evidence.counters
    assert counters
    declined = Counter({step.reason: step.declined for step in counters.funnel_all_offers if step.declined})
    offers = f"{terms.scheduler} declined {counters.unused_offers:,} of {counted(counters.processed_offers, 'offer')}"
    return f"{offers}, for {listed([name for name, _ in declined.most_common()])}" if declined else offers


def _no_offers(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    offers = evidence.offers
    assert offers
    duration = f" for {format_span(offers.quiet_seconds)}" if offers.quiet_seconds else ""
    if offers.others_had:
        others = "other apps have, so the offers are for another role, or this release logs no shortage"
        return f"it has had none{duration} while {others}"
    if offers.is_logged and (offers.quiet_seconds or 0) <= LONGEST_WITHOUT_OFFERS:
        return f"the log shows none{duration}, which is too short to be a sign of trouble"
    return f"it has had none at all{duration}, as when the cluster is full, a quota is reached or others hold them"


def _offers_held(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    which = f"{counted(len(evidence.unoffered), terms.host)} with room for it ({listed(evidence.unoffered, 3)})"
    return f"the master lists {which}, but another framework, a quota or a role keeps the room from {terms.scheduler}"


def _backoff(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    length = f" for {format_span(evidence.backoff_seconds)}" if evidence.backoff_seconds else " for now"
    return f"{terms.scheduler} does not try to place it{length}"


def _trouble(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    if evidence.stalled:
        return evidence.stalled
    if not evidence.trouble:
        return f"{terms.scheduler} has backed off {counted(evidence.crashes, 'time')} in a row; their own logs say why"
    state, count = evidence.trouble
    return f"{counted(count, terms.instance)} {'is' if count == 1 else 'are'} in {state}, so it does not wait for room"


def _preempted(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    lost = f"{evidence.preempted:,} of its pods" if evidence.preempted else "its pods"
    return f"{lost} {'was' if evidence.preempted == 1 else 'were'} preempted for another app, and not replaced"


def _gang_timeout(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    is_refused = all(each.reasons for each in evidence.failures)
    late = f"{terms.scheduler} could not place all its placeholders in time"
    return "; ".join([late, *(_refusals(evidence, terms) if is_refused else ())])


def _refusals(evidence: Evidence, terms: Terms) -> Iterator[str]:
    if app := evidence.app:
        for group in group_hosts(app, [each for each in evidence.failures if each.reasons])[:_MOST_GROUPS]:
            yield _clause(app, group, terms)


def _length(wait: Wait) -> str:
    return ("" if wait.start_known else "at least ") + format_span(wait.seconds or 0)


def _placed(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    if evidence.ending is Ending.CANDIDATES_ENDED:
        return "none of the apps that these rejections can belong to waits any more"
    wait = evidence.last_wait
    if wait:
        seconds, placed, length = wait.seconds, "it was placed", _length(wait)
    else:
        seconds, length = evidence.longest_wait, f"at most {format_span(evidence.longest_wait or 0)}"
        placed = (
            f"{counted(evidence.placed, terms.instance)} got a {terms.host}" if evidence.placed else "it was placed"
        )
    if (seconds or 0) <= LONG_WAIT_SECONDS:
        after = f" after {length}" if seconds and (not wait or wait.start_known) else ""
        declined = f", having turned down {counted(evidence.rejections, 'offer')}, which is normal"
        return placed + after + (declined if evidence.rejections else "")
    if refusals := "; ".join(_refusals(evidence, terms)):
        return f"{placed} after waiting {length}. Until then: {refusals}"
    if evidence.said:
        return f"{placed} after waiting {length}. The scheduler last said “{words_of(evidence.said)}”"
    return f"{placed} after waiting {length}, and the input does not show why it waited"


def _gone(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    if evidence.ending is Ending.NOT_REFUSED_SINCE:
        return "the scheduler has long been at work without refusing it again, so it was placed or stopped"
    if evidence.ending is Ending.BACKOFF_OVER:
        return "it was held back after a crash, that is long over, and it has not asked for room since"
    return "it left the queue, and the input does not show it placed"


def _leader_gone(finding: Finding, evidence: Evidence, terms: Terms) -> str:
    wait = evidence.last_wait
    assert wait
    what = "restarted" if wait.outcome == "restart" else "lost its leadership"
    return f"it had waited {_length(wait)} when {terms.scheduler} {what}"


_Wording = Callable[[Finding, Evidence, Terms], str]
_OF_BASIS: dict[Basis, _Wording] = {
    Basis.HOSTS: _hosts,
    Basis.MESSAGE: _message,
    Basis.CREATION: _creation,
    Basis.QUOTA: _quota,
    Basis.COUNTERS: _counters,
}
# A cause that is not here is its opening alone.
_OF_FACT: dict[WaitCause, _Wording] = {
    WaitCause.NO_OFFERS: _no_offers,
    WaitCause.OFFERS_HELD: _offers_held,
    WaitCause.BACKOFF: _backoff,
    WaitCause.CRASH_LOOP: _trouble,
    WaitCause.IMAGE_PULL: _trouble,
    WaitCause.NOT_STARTING: _trouble,
    WaitCause.SUSPENDED: lambda _, evidence, __: evidence.suspended,
    WaitCause.SCHEDULER_ABSENT: lambda _, evidence, __: evidence.unheard,
    WaitCause.PREEMPTED: _preempted,
    WaitCause.GANG_TIMEOUT: _gang_timeout,
    WaitCause.NONE: _placed,
    WaitCause.GONE: _gone,
    WaitCause.LEADER_GONE: _leader_gone,
    WaitCause.GATED: lambda _, evidence, __: f"it is not tried until the gate {listed(evidence.gates)} is removed",
    WaitCause.NO_NODES: lambda _, __, terms: f"none has registered with {terms.scheduler}",
    WaitCause.CLUSTER_FULL: lambda _, evidence, __: f"it has too little {listed(evidence.lacking_in_all)} in all",
    WaitCause.UNKNOWN: lambda _, evidence, __: evidence.if_unknown,
}
