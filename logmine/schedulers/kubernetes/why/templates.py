"""Tells which of a deployment's pods were made from its present template."""

from collections.abc import Sequence

from logmine.model.events import Definition, Queued
from logmine.model.pods import PodSpec, RunningPod
from logmine.model.time import instant
from logmine.schedulers.kubernetes.why.workloads import kind_of, revision_of


def _could_be_made_from(pod: PodSpec, template: PodSpec) -> bool:
    """Return whether a pod has all that a template sets. Admission mostly only adds to that."""

    def rules(spec: PodSpec) -> tuple[object, ...]:
        counts = len(spec.affinity), len(spec.anti_affinity), len(spec.spread)
        return spec.scheduler, spec.runtime_class, spec.service_account, spec.claims, spec.node_terms, counts

    containers = {each.name: each for each in pod.containers}
    for written in template.containers:
        made = containers.get(written.name)
        if not made or made.ports != written.ports:
            return False
        if not (written.requests or {}).items() <= (made.requests or {}).items():
            return False
    has_selector = (template.node_selector or {}).items() <= (pod.node_selector or {}).items()
    return rules(pod) == rules(template) and has_selector and set(template.tolerations) <= set(pod.tolerations)


def present_template_first(pods: Sequence[Queued], definition: Definition | None) -> list[Queued]:
    """Put a deployment's pending pods of its present template first. An older replica set can make pods later."""
    template = definition.manifest if definition and kind_of(definition.app_id) == "deployment" else None
    if not template or len({revision_of(each.manifest) for each in pods if each.manifest}) < 2:
        return list(pods)
    return sorted(pods, key=lambda pod: not (pod.manifest and _could_be_made_from(pod.manifest.spec, template.spec)))


def successors(
    pending: Sequence[Queued], running: Sequence[RunningPod], definition: Definition | None
) -> list[RunningPod]:
    """Return a deployment's pods of its present template, if those have nodes and all that are pending are older."""
    template = definition.manifest if definition and kind_of(definition.app_id) == "deployment" else None
    manifests = [each.manifest for each in pending if each.manifest]
    if not (template and manifests) or any(_could_be_made_from(each.spec, template.spec) for each in manifests):
        return []
    older = set(map(revision_of, manifests))
    matching = [
        pod
        for pod in running
        if revision_of(pod.manifest) not in older and _could_be_made_from(pod.manifest.spec, template.spec)
    ]
    # A webhook can rewrite a new pod, which then differs from the template too. Only the times tell it from an old one.
    first_pending = min(each.at for each in pending)
    is_newer = first_pending and all(instant(pod.created_at) > first_pending for pod in matching)
    return matching if is_newer else []
