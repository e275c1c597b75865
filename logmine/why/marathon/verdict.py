"""The one sentence that says why a Marathon app waits, from the standing of each host."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from logmine import reasons as reason
from logmine.events import Counters, Needs, Shortfall
from logmine.support.text import amount, counted, listed
from logmine.why.marathon.life import Life
from logmine.why.standing import Standing

_AGAINST_OWN_TASKS = ("UNIQUE", "MAX_PER")
# A host with one of these is out of reach whatever its amounts.
_OUT_OF_REACH = (reason.MAINTENANCE, reason.RESERVATION, reason.ROLE)
_CAUSE_OF_REASON = {
    reason.ROLE: "role",
    reason.CONSTRAINT: "constraint",
    reason.RESERVATION: "reservation",
    reason.PORTS: "fixed_port",
    reason.SCARCE: "gpu_policy",
}


class Verdict(NamedTuple):
    cause: str
    sentence: str


def _hosts(hosts: Sequence[Standing]) -> str:
    return counted(len(hosts), "host") if all(host.host for host in hosts) else "the offers seen"


def _with(hosts: Sequence[Standing], name: str) -> list[Standing]:
    return [host for host in hosts if name in host.reasons]


def shortage(hosts: Sequence[Standing]) -> str:
    """`cpus (needs 4, the best offer is 2 on b1)`, for each resource that some host lacks."""
    best: dict[str, tuple[Shortfall, str | None]] = {}
    for host in hosts:
        for each in host.short:
            if each.resource not in best or (each.offered or 0) > (best[each.resource][0].offered or 0):
                best[each.resource] = each, host.host
    lacking = Counter(each.resource for host in hosts for each in host.short)
    parts = []
    for name, count in lacking.most_common():
        each, host_name = best[name]
        need = "" if each.needed is None else f"needs {amount(each.needed)}, "
        most = f"at most {amount(each.offered)} free" + (
            f" on {host_name}" if host_name and count == len(hosts) else ""
        )
        share = "" if count == len(hosts) else f" on {count} of them"
        parts.append(f"{name} ({need}{most if each.offered else 'none free'}{share})")
    unmeasured = [name for name, failed in reason.SHORT_OF.items() if name not in best and _with(hosts, failed)]
    return listed([*parts, *unmeasured]) or "resources"


def _constraints(hosts: Sequence[Standing]) -> str:
    names = Counter(str(constraint) for host in hosts for constraint in host.constraints)
    return listed([name for name, _ in names.most_common()], 2) or "a placement constraint"


def _ports(hosts: Sequence[Standing]) -> str:
    return listed([str(port) for port in sorted({port for host in hosts for port in host.missing_ports})])


def _is_own_constraint(host: Standing) -> bool:
    return bool(host.constraints) and all(each.operator in _AGAINST_OWN_TASKS for each in host.constraints)


def _holds_own_port(hosts: Sequence[Standing], life: Life) -> bool:
    if life.placed_on:
        return all(host.host in life.placed_on for host in hosts)
    queued = life.queued
    return bool(queued and queued.restart) or max(life.placed, (queued and queued.running) or 0) >= len(hosts)


def judge(hosts: Sequence[Standing], needs: Needs, life: Life) -> Verdict:
    within_reach = [host for host in hosts if host.reasons.isdisjoint(_OUT_OF_REACH)]
    if not within_reach:
        return _all_out_of_reach(hosts, needs)
    cause, sentence = _judge_within_reach(within_reach, life)
    asides = []
    if in_maintenance := _with(hosts, reason.MAINTENANCE):
        asides.append(f"{counted(len(in_maintenance), 'more host')} in maintenance")
    if other_role := [host for host in _with(hosts, reason.ROLE) if host not in in_maintenance]:
        asides.append(f"{counted(len(other_role), 'more host')} with nothing in its roles")
    return Verdict(cause, sentence + (f"; {listed(asides)}." if asides else "."))


def _all_out_of_reach(hosts: Sequence[Standing], needs: Needs) -> Verdict:
    first = Counter(next(name for name in _OUT_OF_REACH if name in host.reasons) for host in hosts)
    # One agent's reservation is all that a resident app can use.
    name = reason.RESERVATION if reason.RESERVATION in first else first.most_common(1)[0][0]
    which = _hosts(_with(hosts, name))
    if name == reason.MAINTENANCE:
        return Verdict(
            "maintenance", f"Blocked by maintenance: {which} cannot take new tasks in or near a maintenance window."
        )
    if name == reason.RESERVATION:
        return Verdict(
            "reservation", "Waiting for its own reservation: no offer holds the instance's persistent volumes."
        )
    accepted = f" ({', '.join(needs.roles)})" if needs.roles else ""
    return Verdict("role", f"Wrong role: {which} offered nothing in the roles that it accepts{accepted}.")


def _judge_within_reach(hosts: Sequence[Standing], life: Life) -> Verdict:
    constrained = _with(hosts, reason.CONSTRAINT)
    short = [host for host in hosts if host.is_short]
    only = {name: [host for host in hosts if host.reasons == {name}] for name in (reason.SCARCE, reason.PORTS)}
    if clear := [host for host in hosts if not host.reasons and not host.unexplained]:
        names = listed([host.host or "an agent" for host in clear], 3)
        return Verdict(
            "fits_now", f"Nothing known stands in its way now: the latest offer from {names} has room for it"
        )
    if only[reason.SCARCE]:
        which = _hosts(only[reason.SCARCE])
        return Verdict(
            "gpu_policy", f"GPU agents are held back: it would fit on {which}, kept for apps that ask for GPUs"
        )
    if portless := only[reason.PORTS]:
        if not (ports := _ports(portless)):
            return Verdict(
                "resources", f"Short of resources: {_hosts(portless)} with room could not give it the ports it needs"
            )
        if _holds_own_port(portless, life):
            return Verdict(
                "own_tasks",
                f"Its own running tasks are in the way: they hold its fixed port {ports} on {_hosts(portless)}",
            )
        nobody = "no agent" if len(_with(hosts, reason.PORTS)) == len(hosts) else "no agent with room"
        return Verdict("fixed_port", f"It needs the fixed port {ports}, which {nobody} offers")
    roomy = [host for host in constrained if not host.is_short]
    allowed = [host for host in short if reason.CONSTRAINT not in host.reasons]
    if roomy and allowed:
        blocked = f"{_constraints(roomy)} rules out {_hosts(roomy)} with room"
        own = ", where its own tasks run" if all(map(_is_own_constraint, roomy)) else ""
        rest = (
            f"{_hosts(allowed)} {'is' if len(allowed) == 1 and allowed[0].host else 'are'} short of {shortage(allowed)}"
        )
        return Verdict(
            "resources_and_constraint", f"Both a constraint and resources block it: {blocked}{own}, and {rest}"
        )
    if roomy and all(map(_is_own_constraint, roomy)):
        which = f"{_constraints(roomy)} rules out {_hosts(constrained)}"
        return Verdict(
            "own_tasks", f"Its own running tasks are in the way: the constraint {which}, where they already run"
        )
    if roomy:
        return Verdict(
            "constraint", f"Blocked by a constraint: {_constraints(constrained)} rules out {_hosts(constrained)}"
        )
    if short and not allowed:
        both = f"{_constraints(short)} rules out {_hosts(short)}, also short of {shortage(short)}"
        return Verdict("resources_and_constraint", f"Both a constraint and resources block it: {both}")
    if short:
        return Verdict("resources", f"Short of resources: too little {shortage(short)}, over {_hosts(short)}")
    if failed := reason.in_order(name for host in hosts for name in host.reasons):
        return Verdict("other", f"Refused on {_hosts(hosts)} for {listed(failed)}")
    return Verdict(
        "unknown", f"Refused on {_hosts(hosts)} with no reason given: a missing log line, a remote region or a plugin"
    )


def judge_by_counters(counters: Counters) -> Verdict:
    """A queue fetched without its offers has only Marathon's own counts."""
    declined = Counter({step.reason: step.declined for step in counters.funnel_last_offers if step.declined})
    declined = declined or Counter({step.reason: step.declined for step in counters.funnel_all_offers if step.declined})
    offers = f"Marathon declined {counters.unused_offers:,} of {counted(counters.processed_offers, 'offer')} for it"
    if not declined:
        return Verdict("unknown", f"{offers}, and the input does not say why.")
    names = [name for name, _ in declined.most_common()]
    return Verdict(_CAUSE_OF_REASON.get(names[0], "resources"), f"{offers}, for {listed(names)}.")
