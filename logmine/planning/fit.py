"""How many instances of some apps would fit, where, and what stops the next."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logmine import reasons as reason
from logmine.errors import SettingError
from logmine.events import Constraint, Definition, Needs, Shortfall
from logmine.placement import rules
from logmine.placement.matcher import Matcher, Placement, without_old_tasks
from logmine.placement.model import App, Host, Stop
from logmine.placement.search import find_remedies
from logmine.planning.candidates import candidates
from logmine.planning.model import AppFit, Fit, HostShare, Obstacle
from logmine.planning.settings import Settings
from logmine.schedulers import SCHEDULERS
from logmine.support.filters import Filter
from logmine.support.text import listed
from logmine.why.diagnose import moment_of
from logmine.why.fixes import BY_RELEASE, unmatched_values
from logmine.why.history import Case, History, Ledger

OFFER_ORDER = "OfferOrder"
NO_AGENT = "the input shows no agent; give the Mesos master, Marathon's queue or log, or YuniKorn's nodes"
_UPPER_BOUND = "Quotas and other frameworks can keep free resources from Marathon, so this is the most that can fit."
_GPU_DEFAULT = (
    "From Marathon 1.8, agents with GPUs are kept for apps that need them. The release is unknown, "
    "so the count is the smaller."
)
_FROM_OFFERS = "Only agents that were offered to Marathon are known. Add the Mesos master for all of them."


def fit_apps(
    history: History, now: str | None, definitions: Sequence[Definition], named: Filter, settings: Settings
) -> Fit:
    moment = moment_of(history, now)
    fit = Fit(as_of=moment.now, apps=[], notes=list(filter(None, [history.leaders.warning])))
    saw_hosts, found, blind = False, set[str | None](), []
    for (cluster, scheduler), ledger in history.ledgers.items():
        traits = SCHEDULERS[scheduler]
        if settings.queue and traits.has_offers:
            if all(SCHEDULERS[name].has_offers for _, name in history.ledgers):
                raise SettingError("--set queue is for YuniKorn, and the input is Marathon's")
            continue
        cases = dict(candidates(ledger, traits, moment, definitions, named, settings))
        hosts = _shared_hosts(ledger.hosts(), cases.values())
        saw_hosts = saw_hosts or bool(hosts)
        found.update(cases)
        if cases and not hosts:
            blind.append(cluster or scheduler)
        for name in [name for name, case in cases.items() if hosts and not case.app.amounts]:
            del cases[name]
            fit.cannot_tell.append(
                f"the input does not show what {name or 'the app'} needs; add --set cpus= and --set mem="
            )
        if hosts and cases:
            fit.apps += _Together(ledger, hosts, cases).fits(cluster, is_live=now is not None)
            source = _UPPER_BOUND if hosts[0].listed else _FROM_OFFERS
            fit.notes += [source] * (traits.has_offers and source not in fit.notes)
    if not saw_hosts:
        fit.cannot_tell.append(NO_AGENT)
    elif unknown := [glob for glob in named.apps if not any(map(Filter(apps=(glob,)).has_app, found))]:
        known = [app for ledger in history.ledgers.values() for app in ledger.cases(moment)]
        known = [each.app_id or "" for each in definitions] or known
        raise SettingError(
            f"no app matches --app {listed(unknown)}; "
            + (f"there are {listed(known, 10)}" if known else "the input has none")
        )
    elif blind:
        fit.cannot_tell.append(f"for {listed(blind)}, {NO_AGENT}")
    return fit


def _shared_hosts(hosts: list[Host], cases: Iterable[Case]) -> list[Host]:
    """An app's own refusals can show hosts that no whole offer does, and correct what an offer seemed to hold."""
    if hosts and hosts[0].listed:
        return hosts
    by_name = {host.name: host for host in hosts}
    for host in (host for case in cases for host in case.hosts if host.name):
        if host.name not in by_name or (host.room.whole and (host.time or "") >= (by_name[host.name].time or "")):
            by_name[host.name] = replace(
                by_name.get(host.name, host), room=host.room, verdicts={}, barred=host.barred & {reason.MAINTENANCE}
            )
    return list(by_name.values())


def as_seen_by(case: Case, hosts: list[Host]) -> list[Host]:
    """With what the scheduler said of this app on each."""
    if not case.hosts:
        return hosts
    own = {host.name: host for host in case.hosts if host.name}
    return [
        replace(
            host,
            verdicts=said.verdicts,
            barred=host.barred | said.barred,
            proven=said.proven,
            unchecked=host.unchecked | said.unchecked,
        )
        if (said := own.get(host.name or ""))
        else host
        for host in hosts
    ]


class _Left(NamedTuple):
    """What the apps placed so far have left: the hosts, and the room in each quota that they drew on."""

    hosts: list[Host]
    quotas: dict[str, Mapping[str, float] | None]

    def app(self, case: Case) -> App:
        quotas = (replace(each, free=self.quotas.get(each.name, each.free)) for each in case.app.quotas)
        return replace(case.app, quotas=tuple(quotas))

    def matcher(self, case: Case) -> Matcher:
        return Matcher(as_seen_by(case, self.hosts))

    def less(self, case: Case, placement: Placement) -> "_Left":
        app, hosts = Matcher(self.hosts).after(self.app(case), placement.counts)
        return _Left(hosts, self.quotas | {quota.name: quota.free for quota in app.quotas})


class _Together:
    """Apps are placed in the order given, each on what those before it have left."""

    def __init__(self, ledger: Ledger, hosts: list[Host], cases: dict[str | None, Case]) -> None:
        self._ledger, self._cases = ledger, cases
        for case in cases.values():
            hosts = _restarted(case, hosts)
        self._all = _Left(hosts, {})

    def _place(self, names: Iterable[str | None]) -> Iterator[tuple[str | None, Matcher, Placement]]:
        left = self._all
        for name in names:
            case = self._cases[name]
            placement = (matcher := left.matcher(case)).place(left.app(case))
            yield name, matcher, placement
            if len(self._cases) > 1:
                left = left.less(case, placement)

    def fits(self, cluster: str | None, is_live: bool) -> Iterator[AppFit]:
        placed = list(self._place(self._cases))
        reordered = (
            {name: each.total for name, _, each in self._place(reversed(self._cases))} if len(placed) > 1 else {}
        )
        for name, matcher, placement in placed:
            case = self._cases[name]
            app, is_short = case.app, placement.total < case.app.waiting
            if is_short and len(placed) > 1:
                left = self._all
                for other, _, theirs in (each for each in placed if each[0] != name):
                    left = left.less(self._cases[other], theirs)
                app, matcher = left.app(case), left.matcher(case)
            unchecked = matcher.unchecked(app, placement, ()) | _unseen_instances(case, matcher, placement)
            if reordered.get(name, placement.total) < placement.total:
                unchecked.add(OFFER_ORDER)
                case.notes.append(f"If the other apps get their offers first, only {reordered[name]:,} fit.")
            remedies = find_remedies(app, matcher) if is_short else []
            after, hosts = matcher.after(app, placement.counts) if is_short else (app, [])
            stops = Matcher(hosts).stops(after)
            notes = [*case.notes, *(f"{said[0].upper()}{said[1:]}." for said in unmatched_values(app, hosts))]
            notes += [BY_RELEASE] * (placement.by_release or any(each.by_release for each in remedies))
            if app.release is None and not case.hosts and any(stop.reasons == {reason.SCARCE} for stop in stops):
                notes.append(_GPU_DEFAULT)
            amounts = [app.amounts.get(resource) for resource in reason.SHORT_OF]
            yield AppFit(
                app_id=name,
                cluster=cluster,
                instances=app.waiting,
                places=placement.total,
                running=case.running or 0,
                needs=Needs(amounts[0], amounts[1], amounts[2], amounts[3], app.ports, app.dynamic_ports, app.roles),
                hosts=[
                    HostShare(matcher.hosts[index].name, count) for index, count in sorted(placement.counts.items())
                ],
                blockers=list(map(_obstacle, stops)),
                unchecked=reason.in_order(unchecked),
                fixes=[self._ledger.fix(remedy, app) for remedy in remedies],
                oldest_evidence_at=min([host.time for host in matcher.hosts if host.time], default=None),
                evidence_is_live=is_live,
                notes=notes,
            )


def _restarted(case: Case, hosts: list[Host]) -> list[Host]:
    """A restart frees its old tasks' room one by one, if it may kill one first or can start one beside them."""
    app, restart = case.app, case.app.restart
    if restart is None or restart.unchecked:
        return hosts
    may_kill = restart.min_health is not None and restart.min_health <= (restart.instances - 1) / max(
        restart.instances, 1
    )
    if restart.block_rules:
        case.app = app = replace(app, spread={"hostname": dict.fromkeys(filter(None, restart.hosts), 1)})
    if not (may_kill or Matcher(hosts).open_hosts(app)):
        return hosts
    case.app = replace(app, restart=None, spread={})
    return without_old_tasks(app, hosts)


def _unseen_instances(case: Case, matcher: Matcher, placement: Placement) -> set[str]:
    """Without its tasks, the app may already run on a host that it was not offered."""
    counting = [rule for rule in case.app.rules if rules.counts_instances(rule)]
    unjudged = any(rule not in matcher.hosts[index].verdicts for index in placement.counts for rule in counting)
    return {reason.CONSTRAINT} if unjudged and case.app.running and case.tasks is None else set()


def _obstacle(stop: Stop) -> Obstacle:
    shortfalls = tuple([Shortfall(*each) for each in stop.short])
    return Obstacle(
        stop.host,
        reason.in_order(stop.reasons),
        shortfalls,
        tuple([Constraint(*r) for r in stop.rules]),
        stop.missing_ports,
    )
