"""Kubernetes' placement rules, in the order in which kube-scheduler runs them."""

from typing import Any

from logmine.placement.filters import Filter
from logmine.schedulers.kubernetes.filters.cordon import NodeUnschedulable
from logmine.schedulers.kubernetes.filters.daemons import OneDaemonPerNode
from logmine.schedulers.kubernetes.filters.device_claims import DeviceClaims
from logmine.schedulers.kubernetes.filters.host_ports import NodePorts
from logmine.schedulers.kubernetes.filters.imposed import ImposedConstraints
from logmine.schedulers.kubernetes.filters.node_affinity import NodeAffinity
from logmine.schedulers.kubernetes.filters.pod_affinity import InterPodAffinity
from logmine.schedulers.kubernetes.filters.resources import NodeResourcesFit
from logmine.schedulers.kubernetes.filters.taints import TaintToleration
from logmine.schedulers.kubernetes.filters.topology_spread import PodTopologySpread
from logmine.schedulers.kubernetes.filters.volumes import VolumeBinding

FILTERS: tuple[Filter[Any], ...] = (
    NodeUnschedulable(),
    TaintToleration(),
    NodeAffinity(),
    NodePorts(),
    NodeResourcesFit(),
    VolumeBinding(),
    DeviceClaims(),
    PodTopologySpread(),
    InterPodAffinity(),
    OneDaemonPerNode(),
    ImposedConstraints(),
)
