"""The one sentence that says why a Marathon app waits, from what stops it on each host."""

from collections import Counter
from collections.abc import Sequence

from logmine.model import reasons as reason
from logmine.model.events import Counters, Rejection
from logmine.model.hosts import Host
from logmine.model.needs import Needs
from logmine.model.reasons import NO_REASON
from logmine.model.words import amount, counted, listed
from logmine.placement.app import App, NodeFailure
from logmine.schedulers.marathon.why.queue_history import QueueHistory
from logmine.schedulers.shared.verdicts import Verdict, failing, shortage

_OWN_TASKS = "Its own running tasks are in the way"
# A host with one of these is out of reach whatever its amounts.
_OUT_OF_REACH = (reason.MAINTENANCE, reason.RESERVATION, reason.ROLE)
_CAUSE_OF_REASON = {
    reason.ROLE: "role",
    reason.CONSTRAINT: "constraint",
    reason.RESERVATION: "reservation",
    reason.PORTS: "fixed_port",
    reason.SCARCE: "gpu_policy",
}


def _hosts(hosts: Sequence[NodeFailure]) -> str:
    return counted(len(hosts), "host") if all(host.host is not None for host in hosts) else "the offers seen"


def _constraints(hosts: Sequence[NodeFailure]) -> str:
    names = Counter([rule for host in hosts for rule in host.constraints if rule.field])
    return listed([str(name) for name, _ in names.most_common()], 2) or "a placement constraint"


def _ports(hosts: Sequence[NodeFailure]) -> str:
    return listed([str(port) for port in sorted({port for host in hosts for port in host.missing_ports})])


def _is_own_constraint(host: NodeFailure) -> bool:
    return bool(host.constraints) and all(each.is_limit for each in host.constraints)


def _holds_own_port(hosts: Sequence[NodeFailure], history: QueueHistory) -> bool:
    if history.placed_on and all(host.host in history.placed_on for host in hosts):
        return True
    if history.placed_on and not (history.queued and history.queued.restart):
        return False
    queued = history.queued
    return bool(queued and queued.restart) or max(history.placed, (queued and queued.running) or 0) >= len(hosts)


def judge(hosts: Sequence[NodeFailure], needs: Needs, history: QueueHistory) -> Verdict:
    within_reach = [host for host in hosts if host.reasons.isdisjoint(_OUT_OF_REACH)]
    if not within_reach:
        return _all_out_of_reach(hosts, needs)
    cause, sentence = _judge_within_reach(within_reach, history)
    asides = []
    if in_maintenance := failing(hosts, reason.MAINTENANCE):
        asides.append(f"{counted(len(in_maintenance), 'more host')} in maintenance")
    if other_role := [host for host in failing(hosts, reason.ROLE) if host not in in_maintenance]:
        asides.append(f"{counted(len(other_role), 'more host')} with nothing in its roles")
    return Verdict(cause, sentence + (f"; {listed(asides)}." if asides else "."))


def _all_out_of_reach(hosts: Sequence[NodeFailure], needs: Needs) -> Verdict:
    first = Counter(next(name for name in _OUT_OF_REACH if name in host.reasons) for host in hosts)
    # One agent's reservation is all that a resident app can use.
    name = reason.RESERVATION if reason.RESERVATION in first else first.most_common(1)[0][0]
    which = _hosts(failing(hosts, name))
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


def _judge_within_reach(hosts: Sequence[NodeFailure], history: QueueHistory) -> tuple[str, str]:
    """The cause, and the sentence without its full stop."""
    constrained = failing(hosts, reason.CONSTRAINT)
    short = [host for host in hosts if host.is_short]
    only = {name: [host for host in hosts if host.reasons == {name}] for name in (reason.SCARCE, reason.PORTS)}
    if clear := [host for host in hosts if not host.reasons]:
        names = listed([host.host or "an agent" for host in clear], 3)
        return "fits_now", f"Nothing known stands in its way now: the latest offer from {names} has room for it"
    if only[reason.SCARCE]:
        which = _hosts(only[reason.SCARCE])
        return "gpu_policy", f"GPU agents are held back: it would fit on {which}, kept for apps that ask for GPUs"
    if portless := only[reason.PORTS]:
        if not (ports := _ports(portless)):
            return "resources", f"Short of resources: {_hosts(portless)} with room could not give it the ports it needs"
        if _holds_own_port(portless, history):
            return "own_tasks", f"{_OWN_TASKS}: they hold its fixed port {ports} on {_hosts(portless)}"
        nobody = "no agent" if len(failing(hosts, reason.PORTS)) == len(hosts) else "no agent with room"
        return "fixed_port", f"It needs the fixed port {ports}, which {nobody} offers"
    roomy = [host for host in constrained if not host.is_short]
    allowed = [host for host in short if reason.CONSTRAINT not in host.reasons]
    if roomy and allowed:
        blocked = f"{_constraints(roomy)} rules out {_hosts(roomy)} with room"
        own = ", where its own tasks run" if all(map(_is_own_constraint, roomy)) else ""
        verb = "is" if len(allowed) == 1 and allowed[0].host is not None else "are"
        rest = f"{_hosts(allowed)} {verb} short of {shortage(allowed)}"
        return "resources_and_constraint", f"Both a constraint and resources block it: {blocked}{own}, and {rest}"
    if roomy and all(map(_is_own_constraint, roomy)):
        which = f"{_constraints(roomy)} rules out {_hosts(constrained)}"
        return "own_tasks", f"{_OWN_TASKS}: the constraint {which}, where they already run"
    if roomy:
        return "constraint", f"Blocked by a constraint: {_constraints(constrained)} rules out {_hosts(constrained)}"
    if short and not allowed:
        both = f"{_constraints(short)} rules out {_hosts(short)}, also short of {shortage(short)}"
        return "resources_and_constraint", f"Both a constraint and resources block it: {both}"
    if short:
        return "resources", f"Short of resources: too little {shortage(short)}, over {_hosts(short)}"
    if failed := reason.in_order(name for host in hosts for name in host.reasons if name != NO_REASON):
        return "other", f"Refused on {_hosts(hosts)} for {listed(failed)}"
    guesses = "a missing log line, a remote region or a plugin"
    return "unknown", f"Refused on {_hosts(hosts)} with no reason given: {guesses}"


def judge_by_counters(counters: Counters) -> Verdict:
    """A queue whose last offers are all gone has only Marathon's own totals."""
    declined = Counter({step.reason: step.declined for step in counters.funnel_all_offers if step.declined})
    offers = f"Marathon declined {counters.unused_offers:,} of {counted(counters.processed_offers, 'offer')} for it"
    if not declined:
        return Verdict("unknown", f"{offers}, and the input does not say why.")
    names = [name for name, _ in declined.most_common()]
    return Verdict(_CAUSE_OF_REASON.get(names[0], "resources"), f"{offers}, for {listed(names)}.")


def lack_of_disks(app: App, refusals: Sequence[Rejection], stops: Sequence[NodeFailure]) -> Verdict | None:
    """For a resident app that nothing else holds back."""
    if not any(stop.reasons == {reason.DISK} for stop in stops):
        return None
    wanted = {(each.type, each.size) for each in getattr(app, "volumes", ()) if each.type != "root"}
    short = [each for refusal in refusals for each in refusal.shortfalls if each.volume]
    wanted = wanted or {(each.volume, each.needed) for each in short}
    if not wanted:
        return None
    volumes = listed([f"a {kind.upper()} volume of {amount(size)} MiB" for kind, size in sorted(wanted)])
    more = "" if app.amounts.get("disk") else "; a log does not show what else it needs of the disks"
    return Verdict("volume", f"No agent with room has the disks for {volumes}{more}.")


def ports_in_other_roles(app: App, hosts: Sequence[Host]) -> Verdict | None:
    if any(not host.room.missing(app.ports, app.roles) for host in hosts):
        return None
    for host in hosts:
        for role in (role for role in host.room.ports or () if not host.room.missing(app.ports, (role,))):
            ports, where = listed(list(map(str, app.ports))), f"{host.name} offers in the role {role}"
            return Verdict(
                "fixed_port", f"It needs the fixed port {ports}, which {where}, and it does not accept that role."
            )
    return None
