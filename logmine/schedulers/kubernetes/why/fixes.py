"""The fixes for a workload that waits, with what other waiting pods could do to each."""

from collections.abc import Sequence

from msgspec.structs import replace

from logmine.model import reasons as reason
from logmine.model.diagnosis import Fix
from logmine.model.hosts import Host
from logmine.placement.app import App, Rollout
from logmine.placement.growth import copies, copy_of
from logmine.placement.matcher import Matcher
from logmine.placement.search import find_fixes
from logmine.schedulers.kubernetes.app import PodApp
from logmine.schedulers.kubernetes.why.contexts import Contexts
from logmine.schedulers.kubernetes.why.nodes import Nodes
from logmine.schedulers.kubernetes.why.patches import Target, kubernetes_fix, with_commands
from logmine.schedulers.kubernetes.why.preemption import free_room_fix
from logmine.schedulers.shared.fixes import with_cluster_fixes

# With so many other pending workloads, one is taken to want any room that a fix makes.
MOST_RIVALS = 20
_MOST_HOSTS_TRIED = 3


def with_node_fixes(
    fixes: list[Fix], app: App, matcher: Matcher, kinds: Sequence[Host], contexts: Contexts
) -> list[Fix]:
    """Add the fixes that change the nodes or their other pods, and leave the app as it is."""
    fixes = with_commands(with_cluster_fixes(fixes, app, matcher, kinds, cordons=True), contexts)
    freeing = free_room_fix(app, matcher) if isinstance(app, PodApp) else None
    return [*fixes, freeing] if freeing else fixes


class FixFinder:
    def __init__(self, app: PodApp, matcher: Matcher, nodes: Nodes, rivals: Sequence[PodApp]) -> None:
        self._app, self._matcher, self._nodes, self._rivals = app, matcher, nodes, rivals

    def _host(self, name: str | None) -> Host:
        return self._matcher.hosts[self._matcher.index_of()[name]]

    def fixes(self, target: Target, has_definition: bool) -> list[Fix]:
        app, matcher, fixes = self._app, self._matcher, []
        for candidate in find_fixes(app, matcher):
            fix, rollout = kubernetes_fix(candidate, app, target), candidate.app.rollout
            fixes.append(fix)
            # Without its deployment, the pace of a rollout is taken to be the default.
            if rollout and app.kind == "deployment" and not has_definition:
                beside = replace(candidate.app, rollout=None, waiting=app.waiting + rollout.kept)
                if matcher.place(beside).total < beside.waiting:
                    fix.unchecked += (reason.UPGRADE,)
            # Its pending pods are of an older template than the one that a patch would change.
            if target.pending_pods and app.kind == "deployment" and app.workload.missing == app.waiting + app.running:
                fix.unchecked = reason.in_order((*fix.unchecked, reason.UPGRADE))
            if rollout and reason.OFFER_ORDER not in fix.unchecked and self._is_contested(rollout):
                fix.unchecked += (reason.OFFER_ORDER,)
        kinds = [self._host(kind.name) for kind in self._nodes.kinds]
        fixes = with_node_fixes(fixes, app, matcher, kinds, target.contexts)
        for fix in (fix for fix in fixes if fix.changes[0].what in ("hosts", "larger_hosts", "uncordon")):
            empty = [copy_of(self._host(name), 0) for name in fix.hosts[:_MOST_HOSTS_TRIED]]
            if reason.OFFER_ORDER not in fix.unchecked and self._has_rival(empty or copies(kinds, len(kinds))):
                fix.unchecked += (reason.OFFER_ORDER,)
        return fixes

    def _is_contested(self, plan: Rollout) -> bool:
        """Return whether another pending pod could take the room that the old pods free."""
        freed = {name: self._host(name) for name, _ in plan.old[:MOST_RIVALS] if name in self._matcher.index_of()}
        for name, pod in plan.old:
            if name in freed:
                freed[name] = replace(freed[name], room=freed[name].room.without_pod(pod))
        return self._has_rival(list(freed.values()))

    def _has_rival(self, hosts: Sequence[Host]) -> bool:
        return len(self._rivals) >= MOST_RIVALS or any(map(Matcher(hosts).with_room, self._rivals))
