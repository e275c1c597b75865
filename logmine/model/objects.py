"""What bears on starting a pod in Kubernetes' other objects. Amounts are in logmine's names and units."""

from logmine.model.pods import ClaimSpec, Expression, Manifest, NodeTerm, Part, PodSpec, Selector, Toleration

Amounts = dict[str, float] | None


class Facts(Part, frozen=True, tag=True, tag_field="kind"):
    """The facts of one object. Each subclass has the name of its kind."""


class Namespace(Facts, frozen=True):
    labels: dict[str, str] | None = None
    terminating: bool = False


class ServiceAccount(Facts, frozen=True):
    pass


class Limit(Part, frozen=True):
    # `Container`, `Pod` or `PersistentVolumeClaim`.
    type: str
    min: Amounts = None
    max: Amounts = None
    default: Amounts = None
    default_request: Amounts = None
    max_ratio: Amounts = None


class LimitRange(Facts, frozen=True):
    limits: tuple[Limit, ...] = ()


class ResourceQuota(Facts, frozen=True):
    # Under the quota's own keys, such as `limits.memory`.
    hard: Amounts = None
    used: Amounts = None
    scopes: tuple[Expression, ...] = ()


class RuntimeClass(Facts, frozen=True):
    overhead: Amounts = None
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()


class PriorityClass(Facts, frozen=True):
    value: int = 0
    is_default: bool = False
    preempts: bool = True


class PersistentVolumeClaim(Facts, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    volume: str | None = None
    # The node that the scheduler has chosen, and for which a volume is being made.
    selected_node: str | None = None
    terminating: bool = False


class PersistentVolume(Facts, frozen=True):
    storage_class: str = ""
    size: float = 0.0
    access_modes: tuple[str, ...] = ()
    is_block: bool = False
    labels: dict[str, str] | None = None
    # A node must meet one of these, if there are any.
    node_terms: tuple[NodeTerm, ...] = ()
    driver: str | None = None
    # As `namespace/name`.
    claim: str | None = None
    is_available: bool = False


class StorageClass(Facts, frozen=True):
    provisioner: str = ""
    # Its volumes are chosen or made only once the pod has a node.
    waits_for_pod: bool = False
    node_terms: tuple[NodeTerm, ...] = ()
    is_default: bool = False
    created_at: str | None = None


class CSINode(Facts, frozen=True):
    # How many volumes each driver can attach, or None for any number.
    drivers: dict[str, int | None] | None = None


class PodDisruptionBudget(Facts, frozen=True):
    selector: Selector | None = None
    allowed: int = 0
    healthy: int = 0
    wanted: int = 0
    always_evicts_unhealthy: bool = False


class HorizontalPodAutoscaler(Facts, frozen=True):
    # As `Deployment/web`.
    target: str = ""
    min_replicas: int = 1


class Pod(Facts, frozen=True):
    """A pod whose size, labels or health has changed since its `queued` or `placed` event."""

    manifest: Manifest


class Owned(Facts, frozen=True):
    """A workload that another has made. Its pods count as those of the `owner`, which is an app's id."""

    owner: str = ""
    instances: int = 0
    manifest: Manifest = Manifest(PodSpec())
    created_at: str | None = None


class Job(Owned, frozen=True):
    pass


class ReplicaSet(Owned, frozen=True):
    """One of an Argo Rollout, whose own object is not read."""


class Description(Facts, frozen=True):
    """What `kubectl describe` shows to be wrong with a workload or a claim."""

    own_kind: str = ""
    # Of a workload, its counts of pods, as in `3 desired, 1 available`. Of a claim, its phase.
    state: str = ""
    # Of a deployment: its replica set that cannot create pods.
    failing: str | None = None


class UnknownWorkload(Facts, frozen=True):
    """A custom resource that seems to make pods."""

    own_kind: str = ""


AnyFacts = (
    Namespace
    | ServiceAccount
    | LimitRange
    | ResourceQuota
    | RuntimeClass
    | PriorityClass
    | PersistentVolumeClaim
    | PersistentVolume
    | StorageClass
    | CSINode
    | PodDisruptionBudget
    | HorizontalPodAutoscaler
    | Pod
    | Job
    | ReplicaSet
    | Description
    | UnknownWorkload
)
