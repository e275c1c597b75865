"""A pod runs only where each of its claims has a volume, or can get one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from logmine.model import reasons as reason
from logmine.model.hosts import Host
from logmine.model.objects import PersistentVolumeClaim
from logmine.model.pods import ClaimSpec, RunningPod
from logmine.placement.counters import InstanceLimit, RuleCounter, TopologyCounter
from logmine.placement.default_filters import Volumes
from logmine.placement.failures import NodeFailure
from logmine.placement.pod_index import PodOnNode
from logmine.placement.request import Nodes
from logmine.placement.rules import Columns, Outcome, Rule, RuleSet, Unverifiable
from logmine.schedulers.kubernetes.claims import Claims, Supply, Where, node_test
from logmine.schedulers.kubernetes.filters.base import PodFilter, PodRequest

_ONE_POD = "ReadWriteOncePod"


class VolumeRule(Rule, frozen=True):
    reason: ClassVar[str] = reason.VOLUME
    words: str

    def describe(self) -> str:
        return self.words


class VolumePlaces(VolumeRule, frozen=True):
    """A claim that all its pods share. With no places, the claim can have no volume at all."""

    places: tuple[Where, ...]

    def check(self, host: Host) -> Outcome:
        return node_test(*self.places)(host)

    def outcomes(self, nodes: Columns) -> list[Outcome]:
        return nodes.column(("in places", self.places), node_test(*self.places))


class SingleUser(VolumeRule, frozen=True):
    """A claim that only one pod in the cluster may use."""

    can_fail: ClassVar[bool] = False
    sees_all_hosts: ClassVar[bool] = True
    claim: str


class OwnVolumes(VolumeRule, frozen=True):
    """A template from which each pod has a claim of its own."""

    can_fail: ClassVar[bool] = False
    sees_all_hosts: ClassVar[bool] = True
    # The volumes of the claims that exist. The other pods, of which there are `new`, draw on `supply`.
    bound: tuple[Where, ...]
    new: int
    supply: Supply


class VolumeCounter(TopologyCounter):
    """Hands out the volumes of a template. A node's domain lists the `places` that it is in."""

    def __init__(self, rule: OwnVolumes, places: Sequence[Where]) -> None:
        super().__init__({})
        names = {where: str(number) for number, where in enumerate(places)}
        self._bound = Counter(names[each] for each in rule.bound)
        self._free = Counter(names[each] for each in rule.supply.free)
        self._made, self._new = None if rule.supply.made is None else names[rule.supply.made], rule.new

    def allows(self, domain: str) -> bool:
        own = domain.split()
        if any(self._bound[each] > 0 for each in own):
            return True
        return self._new > 0 and any(self._free[each] > 0 or each == self._made for each in own)

    def add(self, domain: str) -> None:
        own = domain.split()
        if taken := next((each for each in own if self._bound[each] > 0), None):
            self._bound[taken] -= 1
            return
        self._new -= 1
        if taken := next((each for each in own if self._free[each] > 0), None):
            self._free[taken] -= 1


def _own_volumes_counter(app: PodRequest, rule: OwnVolumes, nodes: Nodes) -> RuleCounter:
    places = tuple(dict.fromkeys((*rule.bound, *rule.supply.places)))
    tests = [node_test(where) for where in places]

    def domain(host: Host) -> str:
        return " ".join(str(number) for number, allows in enumerate(tests) if allows(host))

    domains, counter = nodes.column(("volume places", places), domain), VolumeCounter(rule, places)
    # These are the pods that the matcher has placed in earlier steps.
    placed = nodes.pod_index("placed", _manifest_if_placed).find(app.namespace, id(app.manifest))
    for index in sorted(index for index, _ in placed):
        counter.add(domains[index])
    return RuleCounter(rule, counter, domains)


def _manifest_if_placed(pod: RunningPod) -> Sequence[tuple[str, int]]:
    return () if pod.name else ((pod.namespace, id(pod.manifest)),)


def _claims(pod: RunningPod) -> Sequence[tuple[str, str]]:
    claims = pod.manifest.spec.claims
    return [(pod.namespace, claim) for claim in set(claims)] if claims else ()


def users_of(claim: str, namespace: str, nodes: Columns) -> list[PodOnNode]:
    """Return the pods that use a claim, in the order of their nodes."""
    return sorted(nodes.pod_index("claims", _claims).find(namespace, claim), key=lambda pair: pair[0])


def _template_rules(
    app: PodRequest, claims: Claims, template: ClaimSpec, names: Sequence[str] | None
) -> Iterator[Rule]:
    """Yield the rules of a template whose claims have these names, or with None are all new."""
    existing = [claims.of_claim(name) for name in names or () if name in claims.existing]
    new = [name for name in names or () if name not in claims.existing]
    supply = claims.of_unbound(new[0] if new else template.name, template, exists=False)
    if names is not None and not new:
        supply = next((each for each in existing if each.bound is None and each.places), Supply())
    bound = tuple(each.bound for each in existing if each.bound is not None)
    count = (
        app.waiting + app.running
        if names is None
        else len(new) + sum(bool(each.places) for each in existing) - len(bound)
    )
    may_exist = bool(new) and not app.objects.knows(PersistentVolumeClaim, app.namespace)
    if may_exist or any(each.is_unknown for each in (*existing, supply)):
        yield Unverifiable(reason.VOLUME)
    is_confined = any(bound) or (count and supply.made != ()) or not all(each.places for each in existing)
    if is_confined:
        blocked = [each.words for each in existing if not each.places]
        words = next(iter(blocked), supply.words if count else "") or "each of its pods must go where its own volume is"
        yield OwnVolumes(words, bound, count, supply)


def free_volumes_wanted(app: PodRequest) -> int:
    """Return how many claims of one pod can only take a volume that is free now."""
    claims = Claims(app.objects, app.namespace)
    supplies = [rule.supply for rule in app.rules.counted if isinstance(rule, OwnVolumes) and rule.new]
    supplies += map(claims.of_claim, app.spec.claims)
    return sum(bool(each.free) and each.made is None for each in supplies)


def other_holders(app: PodRequest) -> list[str]:
    """Return the other workloads that use a claim of the app which cannot be on two nodes."""
    claims, users = Claims(app.objects, app.namespace), app.surroundings.claim_users
    holders = {user for name in app.spec.claims for user in users.get(name, ()) if _is_confining(claims, name)}
    return sorted(holders - {app.name or ""})


def _is_confining(claims: Claims, name: str) -> bool:
    """Return whether the first pod to use a claim decides where the next can run, unknown to the matcher."""
    if name not in claims.existing:
        return False
    supply = claims.of_claim(name)
    has_choice = supply.bound is None and len(set(supply.places)) + (supply.made is not None) > 1
    return has_choice or claims.is_for_one_node(name)


class VolumeBinding(Volumes[PodRequest], PodFilter):
    rule_types = (VolumeRule,)

    def rules(self, app: PodRequest) -> Iterator[Rule]:
        spec = app.spec
        if reason.VOLUME in spec.unjudged:
            yield Unverifiable(reason.VOLUME)
        if not (spec.claims or spec.ephemeral_claims or app.workload.claim_templates):
            return
        claims = Claims(app.objects, app.namespace)
        for name in spec.claims:
            supply = claims.of_claim(name)
            if supply.is_unknown:
                yield Unverifiable(reason.VOLUME)
            if () not in supply.places:
                yield VolumePlaces(supply.words, tuple(supply.places))
            if name in claims.existing and _ONE_POD in claims.existing[name].spec.access_modes:
                yield SingleUser(f"its claim {name} allows only one pod", name)
        for template in spec.ephemeral_claims:
            yield from _template_rules(app, claims, template, None)
        for template in app.workload.claim_templates:
            yield from _template_rules(app, claims, template, app.claims_from(template))

    def counters(self, app: PodRequest, rules: RuleSet, nodes: Nodes, variant: Any) -> Iterator[RuleCounter]:
        for rule in rules.counted:
            if isinstance(rule, OwnVolumes):
                yield _own_volumes_counter(app, rule, nodes)
            elif isinstance(rule, SingleUser):
                users = {"": len(users_of(rule.claim, app.namespace, nodes))}
                yield RuleCounter(rule, InstanceLimit(users, 1, per_host=False), [""] * len(nodes.hosts))

    def unverified_checks(self, app: PodRequest, hosts: Sequence[Host], places: int) -> Iterator[str]:
        """Yield a doubt where the scheduler places pods that may not be able to attach their volume."""
        claims = Claims(app.objects, app.namespace)
        overlaps = app.waiting + app.running > 1 or (app.rollout and app.rollout.unavailable < len(app.rollout.old))
        if other_holders(app) or (overlaps and any(_is_confining(claims, name) for name in app.spec.claims)):
            yield reason.VOLUME
        # The scheduler must find one node for all of a pod's claims, and the matcher hands out each by itself.
        if free_volumes_wanted(app) > 1:
            yield reason.VOLUME

    def unmatched(self, app: PodRequest, nodes: Nodes) -> Iterator[str]:
        for rule in app.rules.all:
            if isinstance(rule, VolumePlaces) and rule.places and nodes.hosts and not any(nodes.outcomes(rule)):
                yield "the cluster has no node there"
            elif isinstance(rule, SingleUser):
                for index, pod in users_of(rule.claim, app.namespace, nodes)[:1]:
                    holder = f"the pod {pod.name}" if pod.name else "its first pod"
                    yield f"{holder} on {nodes.hosts[index].name} holds the claim {rule.claim}"

    def refuses(self, app: PodRequest, failure: NodeFailure) -> bool:
        if failure.rules:
            return any(isinstance(rule, VolumeRule) for rule in failure.rules)
        return reason.VOLUME in failure.reasons

    def describe(self, app: PodRequest, failures: Sequence[NodeFailure]) -> str:
        rule = next((rule for each in failures for rule in each.rules if isinstance(rule, VolumeRule)), None)
        if rule is None:
            return super().describe(app, failures)
        is_everywhere = isinstance(rule, SingleUser) or (isinstance(rule, VolumePlaces) and not rule.places)
        return rule.words if is_everywhere else f"{rule.words}, which rules out {self.nodes(failures)}"
