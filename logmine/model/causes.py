"""The table of causes. docs/why.md describes each."""

from enum import Enum


class WaitCause(Enum):
    """Each row has the value of `cause`, the words that open its verdict, and whether it leaves an all-clear in doubt.

    The words can name what a scheduler calls a `host`, its `instances` and a `constraint`.
    """

    RESOURCES = "resources", "Short of resources"
    TOO_BIG = "too_big", "It is too big for any {host}, even an empty one"
    CLUSTER_FULL = "cluster_full", "The cluster is full"
    FRAGMENTED = "fragmented", "The cluster has enough free in all, but no single {host} has"
    CONSTRAINT = "constraint", "Blocked by a {constraint}"
    TAINT = "taint", "Blocked by a taint"
    RESOURCES_AND_CONSTRAINT = "resources_and_constraint", "Both a {constraint} and resources block it"
    ROLE = "role", "Wrong role"
    FIXED_PORT = "fixed_port", "Blocked by a port"
    OWN_TASKS = "own_tasks", "Its own running {instances} are in the way"
    GPU_POLICY = "gpu_policy", "GPU agents are held back"
    MAINTENANCE = "maintenance", "Blocked by maintenance"
    CORDONED = "cordoned", "Blocked by a cordon"
    NODE_UNHEALTHY = "node_unhealthy", "A {host} is unwell"
    NODE_RESERVED = "node_reserved", "The room is reserved for other applications"
    RESERVATION = "reservation", "Waiting for its own reservation"
    VOLUME = "volume", "Blocked by its volumes"
    NO_NODES = "no_nodes", "There is no {host}"
    QUEUE_QUOTA = "queue_quota", "A quota holds it back"
    USER_QUOTA = "user_quota", "Its user's quota holds it back"
    GROUP_QUOTA = "group_quota", "Its group's quota holds it back"
    APPLICATION_LIMIT = "application_limit", "Too many applications run"
    BACKOFF = "backoff", "It is held back after failures"
    CRASH_LOOP = "crash_loop", "Its {instances} keep failing after they start", True
    IMAGE_PULL = "image_pull", "Its image cannot be pulled", True
    NOT_STARTING = "not_starting", "Its {instances} have a {host} and do not start", True
    GATED = "gated", "A scheduling gate holds it"
    PREEMPTED = "preempted", "It lost its room", True
    GANG_TIMEOUT = "gang_timeout", "Its gang timed out"
    REJECTED = "rejected", "It was refused as a whole"
    ADMISSION = "admission", "Its pods are refused before they are made"
    SCHEDULER_ABSENT = "scheduler_absent", "No scheduler has picked it up"
    SUSPENDED = "suspended", "It is suspended"
    NO_OFFERS = "no_offers", "It gets no offers"
    OFFERS_HELD = "offers_held", "Others hold the offers"
    FITS_NOW = "fits_now", "Nothing known stands in its way now"
    NONE = "none", "It does not wait"
    GONE = "gone", "It waits no more"
    LEADER_GONE = "leader_gone", "It may still wait under the next leader", True
    UNATTRIBUTED = "unattributed", "The log does not show which refusals are its own"
    UNKNOWN = "unknown", "The input does not show why it waits"
    OTHER = "other", "No {host} takes it"

    opening: str
    # An app with this cause may be in trouble though it is not shown to wait.
    leaves_doubt: bool

    def __new__(cls, value: str, opening: str = "", leaves_doubt: bool = False) -> "WaitCause":
        cause = object.__new__(cls)
        cause._value_, cause.opening, cause.leaves_doubt = value, opening, leaves_doubt
        return cause

    @property
    def key(self) -> str:
        """Return the value of `cause` in an answer."""
        return str(self._value_)
