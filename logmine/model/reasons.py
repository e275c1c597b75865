"""The names of the checks that can fail, their order and their categories."""

from collections.abc import Iterable
from functools import lru_cache

ROLE = "UnfulfilledRole"
CONSTRAINT = "UnfulfilledConstraint"
RESERVATION = "NoCorrespondingReservationFound"
MAINTENANCE = "AgentMaintenance"
CPUS = "InsufficientCpus"
MEMORY = "InsufficientMemory"
DISK = "InsufficientDisk"
GPUS = "InsufficientGpus"
PORTS = "InsufficientPorts"
SCARCE = "DeclinedScarceResources"

OTHER_RESOURCES = "InsufficientResources"
QUEUE_QUOTA = "QueueQuota"
USER_QUOTA = "UserQuota"
APPLICATION_LIMIT = "RunningApplicationsLimit"
APPLICATION_REJECTED = "ApplicationRejected"
VOLUME = "VolumeUnavailable"
PLACEHOLDER_TIMEOUT = "PlaceholderTimeout"
PLACEHOLDER_MISMATCH = "PlaceholderMismatch"
PREEMPTION_FAILED = "PreemptionFailed"
PREEMPTED = "Preempted"
DEVICE_CLAIM = "DeviceClaimUnavailable"
NO_NODES = "NoNodes"
GATED = "SchedulingGated"
OTHER = "Other"

# Stand in `reasons` and `unchecked` beside the names of the schedulers' checks.
NO_REASON = "NoReasonGiven"


REMOTE_REGION = "RemoteRegion"

INACTIVE = "AgentInactive"
NODE_RESERVED = "NodeReserved"
GROUP_QUOTA = "GroupQuota"
ADMISSION = "Admission"
# These stand only in `unchecked`.
PREEMPTION = "Preemption"
OTHER_SCHEDULER = "OtherScheduler"
IN_USE = "ResourcesInUse"
OFFER_ORDER = "OfferOrder"
UPGRADE = "UpgradeRoom"
START = "Start"
SUSPENDED = "Suspended"
UNKNOWN_FIELD = "UnknownField"
DISRUPTION_BUDGET = "DisruptionBudget"

CATEGORY = {
    ROLE: "role",
    CONSTRAINT: "constraint",
    RESERVATION: "reservation",
    MAINTENANCE: "maintenance",
    CPUS: "resources",
    MEMORY: "resources",
    DISK: "resources",
    GPUS: "resources",
    PORTS: "resources",
    SCARCE: "policy",
    OTHER_RESOURCES: "resources",
    QUEUE_QUOTA: "quota",
    USER_QUOTA: "quota",
    APPLICATION_LIMIT: "quota",
    APPLICATION_REJECTED: "other",
    VOLUME: "reservation",
    PLACEHOLDER_TIMEOUT: "reservation",
    PLACEHOLDER_MISMATCH: "reservation",
    PREEMPTION_FAILED: "other",
    PREEMPTED: "other",
    DEVICE_CLAIM: "resources",
    NO_NODES: "resources",
    GATED: "policy",
    OTHER: "other",
}
FUNNEL = (ROLE, CONSTRAINT, RESERVATION, MAINTENANCE, CPUS, MEMORY, DISK, GPUS, PORTS, SCARCE)
SHORT_OF = {"cpus": CPUS, "mem": MEMORY, "disk": DISK, "gpus": GPUS}

_RANK = {reason: rank for rank, reason in enumerate(CATEGORY)}


def in_order(reasons: Iterable[str]) -> tuple[str, ...]:
    """Return each reason once, in Marathon's funnel order; names from the future come last."""
    return _sorted(frozenset(reasons))


@lru_cache(maxsize=1024)
def _sorted(reasons: frozenset[str]) -> tuple[str, ...]:
    return tuple(sorted(reasons, key=lambda reason: (_RANK.get(reason, len(_RANK)), reason)))


@lru_cache(maxsize=1024)
def categories_of(reasons: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([CATEGORY.get(reason, "other") for reason in reasons]))


def short_of(resource: str) -> str:
    return SHORT_OF.get(resource, OTHER_RESOURCES)


def charge_of(reasons: tuple[str, ...]) -> str:
    """Return the reason that an attempt is charged to, which is its first."""
    return reasons[0] if reasons else NO_REASON


_IN_WORDS = {
    ROLE: "role",
    CONSTRAINT: "constraint",
    RESERVATION: "reservation",
    MAINTENANCE: "maintenance",
    **{name: resource for resource, name in SHORT_OF.items()},
    PORTS: "ports",
    SCARCE: "GPU policy",
    OTHER_RESOURCES: "other resources",
    VOLUME: "volumes",
    QUEUE_QUOTA: "queue quota",
    USER_QUOTA: "user quota",
    APPLICATION_LIMIT: "application limit",
    REMOTE_REGION: "remote region",
    NO_REASON: "no reason given",
    INACTIVE: "inactive",
    OFFER_ORDER: "the order of placing",
    IN_USE: "which resources are in use",
    UPGRADE: "room for an upgrade",
    NODE_RESERVED: "reserved for another app",
    GROUP_QUOTA: "group quota",
    DEVICE_CLAIM: "device claims",
    PREEMPTION: "preemption",
    OTHER_SCHEDULER: "its scheduler's own rules",
    GATED: "scheduling gates",
    ADMISSION: "admission",
    START: "whether a pod that has room starts",
    SUSPENDED: "its being resumed",
    UNKNOWN_FIELD: "fields that logmine cannot judge",
    DISRUPTION_BUDGET: "disruption budgets",
    "UnknownNeeds": "its needs are unknown",
}


def in_words(name: str) -> str:
    """Return the name of a reason or of an unchecked thing as a sentence has it."""
    return _IN_WORDS.get(name, name)
