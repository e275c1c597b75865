"""What a cluster's objects say has started, read with no code of logmine's."""

from tests.kubernetes.api import name_of, namespace_of, of_kind, uid_of

WORKLOADS = ("Deployment", "StatefulSet", "DaemonSet", "Job")


def app_id(item):
    if item["kind"] == "Job" and owner_of(item):
        return f"{namespace_of(item)}/cronjob/{owner_of(item)['name']}"
    return f"{namespace_of(item)}/{item['kind'].lower()}/{name_of(item)}"


def condition(item, name):
    return next((each for each in item["status"].get("conditions", ()) if each["type"] == name), {})


def is_ready(item):
    return condition(item, "Ready").get("status") == "True"


def owner_of(item):
    return next(iter(item["metadata"].get("ownerReferences", ())), {})


def owned_by(owner, objects):
    return [item for item in objects if owner_of(item).get("uid") == uid_of(owner)]


def pods_of(workload, objects):
    if workload["kind"] == "Deployment":
        return [pod for each in owned_by(workload, objects) for pod in owned_by(each, objects)]
    return of_kind(owned_by(workload, objects), "Pod")


def claims_of(pod, objects):
    volumes = pod["spec"].get("volumes", ())
    names = {each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each}
    claims = of_kind(objects, "PersistentVolumeClaim")
    return [claim for claim in claims if name_of(claim) in names and namespace_of(claim) == namespace_of(pod)]


def wanted(workload):
    if workload["kind"] == "DaemonSet":
        return workload["status"]["desiredNumberScheduled"]
    if workload["kind"] == "Job":
        return min(workload["spec"]["parallelism"], workload["spec"]["completions"])
    return workload["spec"]["replicas"]


def _is_current(pod, workload, objects):
    """Say whether the rollout has no more to do to this pod."""
    labels = pod["metadata"]["labels"]
    if workload["kind"] == "Job":
        return True
    if workload["kind"] == "DaemonSet":
        generation = workload["metadata"]["annotations"]["deprecated.daemonset.template.generation"]
        return labels["pod-template-generation"] == generation
    if workload["kind"] == "StatefulSet":
        partition = workload["spec"]["updateStrategy"].get("rollingUpdate", {}).get("partition", 0)
        is_held = int(labels["apps.kubernetes.io/pod-index"]) < partition
        return is_held or labels["controller-revision-hash"] == workload["status"].get("updateRevision")
    [replica_set] = [each for each in owned_by(workload, objects) if uid_of(each) == owner_of(pod)["uid"]]
    its, newest = replica_set["spec"]["template"], workload["spec"]["template"]
    labels = {key: value for key, value in its["metadata"]["labels"].items() if key != "pod-template-hash"}
    return its | {"metadata": its["metadata"] | {"labels": labels}} == newest


def started(workload, objects):
    """Count the ready pods of the newest revision."""
    return len([pod for pod in pods_of(workload, objects) if is_ready(pod) and _is_current(pod, workload, objects)])


def is_complete(workload, objects):
    return started(workload, objects) == wanted(workload) == len(pods_of(workload, objects))


def incomplete(objects):
    return [each for each in of_kind(objects, *WORKLOADS) if not is_complete(each, objects)]


def is_terminating(pod):
    return "deletionTimestamp" in pod["metadata"]


def bare_pods(objects):
    return [pod for pod in of_kind(objects, "Pod") if not owner_of(pod)]


def what_sticks(objects):
    """Return a sentence for each workload that is not fully rolled out, by its app's id."""
    found = {}
    for workload in incomplete(objects):
        pods = pods_of(workload, objects)
        said = [condition(pod, "PodScheduled").get("message", "no verdict") for pod in pods if not is_ready(pod)]
        makers = {uid_of(each) for each in (workload, *owned_by(workload, objects))}
        refusals = [
            event["message"]
            for event in of_kind(objects, "Event")
            if event.get("type") == "Warning" and event["involvedObject"].get("uid") in makers
        ]
        if workload["spec"].get("paused") or workload["spec"].get("suspend"):
            said.insert(0, "paused")
        counts = f"{started(workload, objects)} of {wanted(workload)} started, {len(pods)} pods"
        found[app_id(workload)] = "; ".join([counts, *said[:1], *refusals[-1:]])
    return found
