"""What a definition holds beside its needs: whether that has changed, and whether a key is misspelt."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from logmine.schedulers.shared.revisions import revision

# Marathon restarts an app when one of these changes. The keys that bear on placing are compared as needs.
_RESTART_KEYS = (
    *("cmd", "args", "user", "env", "executor", "fetch", "uris", "container", "healthChecks", "check", "labels"),
    *("readinessChecks", "dependencies", "secrets", "tty", "taskKillGracePeriodSeconds", "upgradeStrategy"),
    *("backoffSeconds", "backoffFactor", "maxLaunchDelaySeconds", "killSelection", "resourceLimits"),
    *("containers", "environment", "volumes", "networks"),
)
_PLACEMENT_KEYS = (
    *("cpus", "mem", "disk", "gpus", "instances", "constraints", "acceptedResourceRoles", "requirePorts"),
    *("portDefinitions", "upgradeStrategy", "scaling", "scheduling", "executorResources", "container"),
)
_KNOWN = {*_RESTART_KEYS, *_PLACEMENT_KEYS, "ports", "role", "id", "ipAddress", "unreachableStrategy"}
_MISNAMED = {
    "memory": "mem",
    "ram": "mem",
    "cores": "cpus",
    "replicas": "instances",
    "resources": "cpus",
    "storage": "disk",
}
# What Marathon fills in, so that a stored definition has it and a written one need not.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "backoffSeconds": (1,),
    "backoffFactor": (1.15,),
    "maxLaunchDelaySeconds": (300, 3600),
    "killSelection": ("YOUNGEST_FIRST",),
    "minimumHealthCapacity": (1,),
    "maximumOverCapacity": (1,),
    "gracePeriodSeconds": (300,),
    "intervalSeconds": (60,),
    "timeoutSeconds": (20,),
    "delaySeconds": (15,),
    "maxConsecutiveFailures": (3,),
    "protocol": ("tcp", "HTTP"),
    "ipProtocol": ("IPv4",),
    "path": ("/",),
    "type": ("DOCKER",),
    "mode": ("host",),
    "extract": (True,),
}
# Marathon assigns or moves these.
_REWRITTEN = ("servicePort", "portMappings", "network")


def revision_of(definition: dict[str, Any]) -> str:
    """Return a hash of the keys whose change restarts an app."""
    return revision({key: definition.get(key) for key in _RESTART_KEYS}, _DEFAULTS, _REWRITTEN)


def misspelt_keys(definition: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each unknown key with the one that it may stand for. Marathon ignores it, and takes the default."""
    for key in definition.keys() - _KNOWN:
        near = [each for each in _PLACEMENT_KEYS if SequenceMatcher(None, key.lower(), each.lower()).ratio() >= 0.8]
        meant = _MISNAMED.get(key.lower()) or next(iter(near), None)
        if meant and meant not in definition:
            yield key, meant
