"""Kubernetes' placement rules, in the order in which kube-scheduler runs them."""

from typing import Any

from logmine.placement.filters import Filter
from logmine.schedulers.kubernetes.filters.admission import Admission
from logmine.schedulers.kubernetes.filters.attach_limits import NodeVolumeLimits
from logmine.schedulers.kubernetes.filters.cordon import NodeUnschedulable
from logmine.schedulers.kubernetes.filters.daemons import OneDaemonPerNode
from logmine.schedulers.kubernetes.filters.device_claims import DeviceClaims
from logmine.schedulers.kubernetes.filters.host_ports import NodePorts
from logmine.schedulers.kubernetes.filters.imposed import ImposedConstraints
from logmine.schedulers.kubernetes.filters.node_affinity import NodeAffinity
from logmine.schedulers.kubernetes.filters.node_health import NodeHealth
from logmine.schedulers.kubernetes.filters.pod_affinity import InterPodAffinity
from logmine.schedulers.kubernetes.filters.resources import NodeResourcesFit
from logmine.schedulers.kubernetes.filters.taints import TaintToleration
from logmine.schedulers.kubernetes.filters.topology_spread import PodTopologySpread
from logmine.schedulers.kubernetes.filters.volumes import VolumeBinding

FILTERS: tuple[Filter[Any], ...] = (
    Admission(),
    # The scheduler looks at volumes later. But no change of the pod moves them, so the other nodes do not matter.
    VolumeBinding(),
    NodeUnschedulable(),
    NodeHealth(),
    TaintToleration(),
    NodeAffinity(),
    NodePorts(),
    NodeResourcesFit(),
    NodeVolumeLimits(),
    DeviceClaims(),
    PodTopologySpread(),
    InterPodAffinity(),
    OneDaemonPerNode(),
    ImposedConstraints(),
)
