"""How many instances of some apps would fit, where, and what stops the next."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from logmine.answers.clusters import Clusters, Present
from logmine.answers.drain import Drain, chosen_hosts, needs_of
from logmine.answers.obstacles import obstacle_of
from logmine.cluster.sentences import describe_quota
from logmine.errors import SettingError
from logmine.model import reasons as reason
from logmine.model.events import ClusterObject, Definition
from logmine.model.filters import Filter
from logmine.model.hosts import Host, oldest_evidence
from logmine.model.objects import UnknownWorkload
from logmine.model.plans import AppFit, Fit, HostShare
from logmine.model.words import counted, listed, natural
from logmine.placement.app import App
from logmine.placement.growth import common_hosts
from logmine.placement.matcher import Matcher
from logmine.placement.placements import Placement
from logmine.placement.quotas import quota_room
from logmine.placement.search import find_fixes
from logmine.placement.updates import without_old_tasks
from logmine.schedulers.registry import SCHEDULERS
from logmine.schedulers.shared.state import PlacementRequest, SchedulerState, Settings

NO_AGENT = f"the input shows no agent or node; give {', or '.join(each.shows_hosts for each in SCHEDULERS.values())}"

_ADVICE = {reason.OFFER_ORDER: "start the apps one after another, or add room"}


def fit_apps(
    clusters: Clusters,
    present: Present,
    manifests: Sequence[Definition | ClusterObject],
    named: Filter,
    settings: Settings,
    without: Sequence[str] = (),
    namespace: str | None = None,
) -> Fit:
    """Return the answer of `fit`. `namespace` is that of a manifest that names none."""
    every, is_live = clusters.all(), bool(present.time)
    fit = Fit(as_of=clusters.latest_time(present).text, apps=[], notes=list(clusters.notes()))
    definitions = [each for each in manifests if isinstance(each, Definition)]
    fit.cannot_tell += _of_unknown_workloads(manifests)
    named = named if manifests else clusters.resolved(named)
    saw_hosts, found, blind = False, set[str | None](), []
    asked_clusters = [each for each in every if settings.own.keys() <= SCHEDULERS[each.scheduler].settings().keys()]
    if every and not asked_clusters:
        owners = [each.title for each in SCHEDULERS.values() if settings.own.keys() & each.settings().keys()]
        others = sorted({SCHEDULERS[each.scheduler].title for each in every})
        raise SettingError(
            f"--set {listed([*settings.own])} is for {listed(owners)}, and the input is {listed(others)}'s"
        )
    lost = chosen_hosts([each.state for each in every], without)
    fit.without, drains = sorted(lost, key=natural), list[Drain]()
    for candidate in asked_clusters:
        cluster, scheduler, state = candidate.name, candidate.scheduler, candidate.state
        if len(asked_clusters) > 1 and state.has_better_source():
            continue
        own = [
            SCHEDULERS[each.scheduler].in_namespace(each, namespace or state.default_namespace()) for each in manifests
        ]
        definitions = [each for each in own if isinstance(each, Definition)]
        for event in (each for each in own if isinstance(each, ClusterObject)):
            state.propose_object(event)
        if without and not (definitions or named.apps or settings != Settings()):
            drain, saw_hosts = Drain(state, lost), saw_hosts or bool(lost)
            _add(fit, drain.fits(cluster, scheduler, is_live), state, {})
            fit.is_drain = True
            drains.append(drain)
            fit.notes += drain.notes()
            fit.cannot_tell += drain.doubts()
            continue
        left_of: Callable[[Iterable[Host]], list[Host]] = (
            _drained(fit, state, lost, named, definitions) if lost else list
        )
        live = state.placement_requests(clusters.as_of(candidate, present)) if definitions or named.apps else {}
        asked = {each.app_id: each for each in definitions} or dict.fromkeys(
            live if named.apps else [] if manifests else [None]
        )
        requests = {
            name: state.proposal(definition, live.get(name or ""), settings)
            for name, definition in asked.items()
            if named.has_app(name)
        }
        for name, request in requests.items():
            request.app = replace(request.app, name=name)
            _note_meaningless(request, asked[name])
        hosts = _shared_hosts(state.hosts(), requests.values())
        has_hosts = bool(hosts or state.drained)
        saw_hosts, hosts = saw_hosts or has_hosts, left_of(hosts)
        found.update(requests)
        if requests and not has_hosts:
            blind.append(cluster or scheduler)
        for name in [name for name, request in requests.items() if has_hosts and not request.app.amounts]:
            del requests[name]
            fit.cannot_tell.append(
                f"the input does not show what {name or 'the app'} needs; add --set cpus= and --set mem="
            )
        if has_hosts and requests:
            _add(fit, _Together(state, hosts, requests).fits(cluster, scheduler, is_live), state, requests)
    if len(short := [drain for drain in drains if drain.homeless()]) == 1:
        fit.more_agents = short[0].more_hosts()
    fit.cannot_tell += clusters.incomplete_input_warnings()
    if not saw_hosts:
        fit.cannot_tell.append(NO_AGENT)
    elif unknown := [glob for glob in named.apps if not any(map(Filter(apps=(glob,)).has_app, found))]:
        known = [app for each in every for app in each.state.placement_requests(clusters.as_of(each, present))]
        known = [each.app_id or "" for each in definitions] or known
        there = f"there are {listed(known, 10)}" if known else "the input has none"
        raise SettingError(f"no app matches --app {listed(unknown)}; {there}")
    elif blind:
        fit.cannot_tell.append(f"for {listed(blind)}, {NO_AGENT}")
    return fit


def _of_unknown_workloads(manifests: Sequence[Definition | ClusterObject]) -> Iterator[str]:
    for each in manifests:
        if isinstance(each, ClusterObject) and isinstance(each.facts, UnknownWorkload):
            what = f"the {each.facts.own_kind} {each.name} seems to make pods, and logmine does not know that kind"
            yield f"{what}; give a Deployment with its pods' template in its place"


def _note_meaningless(request: PlacementRequest, definition: Definition | None) -> None:
    """Mark as unchecked what a definition asks of offers, where the cluster's scheduler has none."""
    if definition is None or definition.manifest or request.app.terms.has_offers:
        return
    needs, policies = definition.needs, definition.policies
    dropped = {}
    if needs.roles not in (None, ("*",)):
        dropped[reason.ROLE] = f"its accepted roles ({', '.join(needs.roles or ())})"
    if policies.volumes or policies.persistent:
        dropped[reason.VOLUME] = "its persistent volumes"
    if dropped:
        request.app = replace(request.app, unchecked=request.app.unchecked.union(dropped))
        which = listed(list(dropped.values()))
        request.notes.append(f"The definition is for another scheduler, and {which} have no meaning on these nodes.")


def _drained(
    fit: Fit, state: SchedulerState, lost: set[str], named: Filter, definitions: Sequence[Definition]
) -> Callable[[Iterable[Host]], list[Host]]:
    """Move the other apps off the lost hosts. Return a function that gives what is then left of some hosts."""
    asked = {each.app_id or "" for each in definitions} or {
        each.name for each in state.running_workloads() if named.apps and named.has_app(each.name)
    }
    drain = Drain(state, lost, asked)
    refusals = dict.fromkeys(each.protected for each in drain.mover.workloads(drain.lost) if not each.is_local)
    fit.cannot_tell += [f"the drain would not finish, since {why}" for why in refusals if why]
    if reason.DISRUPTION_BUDGET in state.unchecked_in_a_drain():
        fit.cannot_tell.append(f"a disruption budget may stop the drain; {state.advice(reason.DISRUPTION_BUDGET)}")
    state.drain(drain.lost)
    if moved := sum(each.places for each in drain.moves):
        others = counted(moved, drain.moves[0].app.terms.instance)
        fit.notes.append(f"{others} of other apps must move too, and got room first.")
    if homeless := [each.name for each in drain.homeless()]:
        fit.notes.append(f"{listed(homeless)} would be left without room; fit --without alone tells more.")
    fit.notes += [f"More may have to move than is counted here, since {doubt}." for doubt in drain.doubts()]
    return drain.left_of


def _add(
    fit: Fit, apps: Iterable[AppFit], state: SchedulerState, requests: Mapping[str | None, PlacementRequest]
) -> None:
    """Add the apps, and say once for each unchecked rule why those that seem to fit may not."""
    in_doubt: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for app in apps:
        fit.apps.append(app)
        for name in app.unchecked if app.places >= app.instances else ():
            advice = _advice(name, app, state, requests[app.app_id].advice if requests else {})
            in_doubt[name, advice].append(app.app_id or "the app")
    for (name, advice), names in in_doubt.items():
        # Pods that have volumes of their own each have an entry.
        own = list(dict.fromkeys(names))
        whether = f"whether {listed(own, 3)} {'fits' if len(own) == 1 else 'fit'}"
        fit.cannot_tell.append(f"{whether} depends on {reason.in_words(name)}, which is unchecked; {advice}")


def _advice(unchecked: str, app: AppFit, state: SchedulerState, own_advice: Mapping[str, str]) -> str:
    """Say what would settle an unchecked rule."""
    if unchecked == reason.ROLE and not SCHEDULERS[app.scheduler].terms.has_offers:
        return "nodes have no such roles, so give a definition that is written for this cluster"
    return own_advice.get(unchecked) or state.advice(unchecked) or _ADVICE.get(unchecked, "no input shows it")


def _shared_hosts(hosts: list[Host], requests: Iterable[PlacementRequest]) -> list[Host]:
    """Return the hosts, with those that only an app's refusals show, and with what those correct of an offer."""
    if hosts and hosts[0].listed:
        return hosts
    by_name = {host.name: host for host in hosts}
    for host in (host for request in requests for host in request.hosts if host.name):
        if host.name not in by_name or (host.room.is_complete and host.at >= by_name[host.name].at):
            by_name[host.name] = replace(
                by_name.get(host.name, host),
                room=host.room,
                verdicts={},
                hard_failures=host.hard_failures & {reason.MAINTENANCE},
            )
    return list(by_name.values())


class _Left(NamedTuple):
    """What the apps placed so far have left: the hosts, and the room in each quota that they drew on."""

    hosts: list[Host]
    quotas: dict[str, Mapping[str, float] | None]

    def app(self, request: PlacementRequest) -> App:
        quotas = (replace(each, free=self.quotas.get(each.name, each.free)) for each in request.app.quotas)
        return replace(request.app, quotas=tuple(quotas))

    def matcher(self, request: PlacementRequest) -> Matcher:
        return Matcher(list(map(request.apply_scheduler_results, self.hosts)))

    def less(self, request: PlacementRequest, placement: Placement) -> "_Left":
        app, hosts = Matcher(self.hosts).after(self.app(request), placement.counts)
        return _Left(hosts, self.quotas | {quota.name: quota.free for quota in app.quotas})


class _Together:
    """Apps are placed in the order given, each on what those before it have left."""

    def __init__(self, state: SchedulerState, hosts: list[Host], requests: dict[str | None, PlacementRequest]) -> None:
        self._state, self._requests = state, requests
        for request in requests.values():
            hosts = _restarted(request, hosts)
        self._all = _Left(hosts, {})

    def _place(self, names: Iterable[str | None]) -> Iterator[tuple[str | None, Matcher, Placement]]:
        left = self._all
        for name in names:
            request = self._requests[name]
            placement = (matcher := left.matcher(request)).place(left.app(request))
            yield name, matcher, placement
            if len(self._requests) > 1:
                left = left.less(request, placement)

    def fits(self, cluster: str | None, scheduler: str, is_live: bool) -> Iterator[AppFit]:
        placed = list(self._place(self._requests))
        backwards = self._place(reversed(self._requests)) if len(placed) > 1 else ()
        reordered = {name: each.total for name, _, each in backwards}
        for name, matcher, placement in placed:
            request = self._requests[name]
            app, is_short = request.app, placement.total < request.app.waiting
            if is_short and len(placed) > 1:
                left = self._all
                for other, _, theirs in (each for each in placed if each[0] != name):
                    left = left.less(self._requests[other], theirs)
                app, matcher = left.app(request), left.matcher(request)
            unchecked = matcher.unchecked(app, placement, ()) | _unseen_instances(request, matcher, placement)
            if is_short:
                unchecked |= app.unknowns_that_may_help(matcher)
            elif not app.waiting:
                unchecked &= {reason.UPGRADE}
            if reordered.get(name, placement.total) < placement.total:
                unchecked.add(reason.OFFER_ORDER)
                request.notes.append(f"If the other apps are placed first, only {reordered[name]:,} fit.")
            preempting = (
                self._state.by_preempting(app, matcher, placement.total)
                if is_short and reason.PREEMPTION in unchecked
                else None
            )
            if preempting:
                placement, is_short = preempting[0], preempting[0].total < app.waiting
                request.notes.append(preempting[1])
            elif is_short:
                unchecked.discard(reason.PREEMPTION)
            candidates = find_fixes(app, matcher) if is_short else []
            after, hosts = matcher.after(app, placement.counts) if is_short else (app, [])
            failures = Matcher(hosts).failures(after)
            clauses = [*app.unmatched(hosts), *(_full_quotas(after, scheduler) if is_short else ())]
            notes = [*request.notes, *(f"{said[0].upper()}{said[1:]}." for said in clauses)]
            by_release = placement.by_release or any(each.by_release for each in candidates)
            notes += self._state.remarks(request, failures, by_release)
            fixes = [self._state.fix(candidate, app) for candidate in candidates]
            if is_short and not app.restart:
                fixes = self._state.cluster_fixes(fixes, app, matcher, common_hosts(matcher.hosts))
            yield AppFit(
                app_id=name,
                cluster=cluster,
                scheduler=scheduler,
                instances=app.waiting,
                places=placement.total,
                running=request.running or 0,
                needs=needs_of(app),
                hosts=[HostShare(matcher.hosts[at].name, count) for at, count in sorted(placement.counts.items())],
                blockers=list(map(obstacle_of, failures)),
                unchecked=reason.in_order(unchecked),
                fixes=fixes,
                oldest_evidence_at=oldest_evidence(matcher.hosts),
                evidence_is_live=is_live,
                notes=notes,
            )


def _full_quotas(app: App, scheduler: str) -> Iterator[str]:
    for quota in app.quotas:
        if not quota_room(quota, app.charges):
            yield f"for one more, {describe_quota(quota, app, SCHEDULERS[scheduler].terms)}"


def _restarted(request: PlacementRequest, hosts: list[Host]) -> list[Host]:
    """Return the hosts without the app's old tasks, if its restart may kill one first or can start one beside them."""
    app, restart = request.app, request.app.restart
    if restart is None or restart.unchecked:
        return hosts
    if restart.blocks_constraints:
        request.app = app = replace(app, spread={"hostname": dict.fromkeys(filter(None, restart.hosts), 1)})
    if not (restart.may_kill_first or Matcher(hosts).open_hosts(app)):
        return hosts
    request.app = replace(app, restart=None, spread={})
    return without_old_tasks(app, hosts)


def _unseen_instances(request: PlacementRequest, matcher: Matcher, placement: Placement) -> set[str]:
    """Return what is unchecked because the app may already run on a host, and the input lacks its tasks."""
    counting = [each for each in request.app.constraints if each.counts_instances]
    is_unknown = any(rule not in matcher.hosts[index].verdicts for index in placement.counts for rule in counting)
    return {reason.CONSTRAINT} if is_unknown and request.app.running and request.tasks is None else set()
