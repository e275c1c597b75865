"""Judges a pod's spec by the Pod Security Standards. Only the name of the first field at fault is kept."""

from collections.abc import Iterator
from typing import Any

_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_SELINUX_TYPES = (None, "", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_SAFE_SYSCTLS = (
    *("kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_unprivileged_port_start"),
    *("net.ipv4.tcp_syncookies", "net.ipv4.ping_group_range", "net.ipv4.ip_local_reserved_ports"),
    *("net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl"),
    *("net.ipv4.tcp_keepalive_probes", "net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"),
)
_RESTRICTED_VOLUMES = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image"),
    *("persistentVolumeClaim", "projected", "secret"),
}
_PROBES = ("livenessProbe", "readinessProbe", "startupProbe")


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _items(value: Any, *keys: str) -> list[Any]:
    found = _at(value, *keys)
    return found if isinstance(found, list) else []


def _containers(spec: Any) -> list[Any]:
    return [*_items(spec, "containers"), *_items(spec, "initContainers")]


def _of_context(context: Any) -> Iterator[str]:
    """Yield what the baseline forbids in the security context of a pod or of a container."""
    for profile in ("seccompProfile", "appArmorProfile"):
        if _at(context, profile, "type") == "Unconfined":
            yield f"an unconfined {profile}"
    options = _at(context, "seLinuxOptions")
    if _at(options, "type") not in _SELINUX_TYPES or _at(options, "user") or _at(options, "role"):
        yield "these seLinuxOptions"
    if _at(context, "windowsOptions", "hostProcess"):
        yield "hostProcess"
    if _at(context, "privileged"):
        yield "a privileged container"
    if _at(context, "procMount") not in (None, "Default"):
        yield "procMount"
    if not _BASELINE_CAPABILITIES.issuperset(map(str, _items(context, "capabilities", "add"))):
        yield "these added capabilities"
    if any(_at(each, "name") not in _SAFE_SYSCTLS for each in _items(context, "sysctls")):
        yield "these sysctls"


def _below_baseline(spec: Any) -> Iterator[str]:
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if _at(spec, key))
    if any(_at(each, "hostPath") is not None for each in _items(spec, "volumes")):
        yield "a hostPath volume"
    yield from _of_context(_at(spec, "securityContext"))
    for container in _containers(spec):
        yield from _of_context(_at(container, "securityContext"))
        if any(_at(port, "hostPort") for port in _items(container, "ports")):
            yield "a hostPort"
        if any(_at(container, probe, how, "host") for probe in _PROBES for how in ("httpGet", "tcpSocket")):
            yield "a probe of another host"


def _below_restricted(spec: Any) -> Iterator[str]:
    if any(isinstance(each, dict) and not _RESTRICTED_VOLUMES.issuperset(each) for each in _items(spec, "volumes")):
        yield "this type of volume"
    of_pod = _at(spec, "securityContext")
    for context in (_at(each, "securityContext") for each in _containers(spec)):
        if _at(context, "allowPrivilegeEscalation") is not False:
            yield "a container without allowPrivilegeEscalation: false"
        if "ALL" not in _items(context, "capabilities", "drop"):
            yield "a container that does not drop ALL capabilities"
        if any(each != "NET_BIND_SERVICE" for each in _items(context, "capabilities", "add")):
            yield "these added capabilities"
        non_root = _at(context, "runAsNonRoot"), _at(of_pod, "runAsNonRoot")
        if False in non_root or True not in non_root:
            yield "a container without runAsNonRoot: true"
        if 0 in (_at(context, "runAsUser"), _at(of_pod, "runAsUser")):
            yield "runAsUser: 0"
        if not (_at(context, "seccompProfile", "type") or _at(of_pod, "seccompProfile", "type")):
            yield "a container without a seccompProfile"


def forbidden_by_level(spec: Any) -> dict[str, str]:
    """Return, for each level that the spec does not meet, one thing that the level forbids."""
    if fault := next(_below_baseline(spec), None):
        return {"baseline": fault, "restricted": fault}
    if fault := next(_below_restricted(spec), None):
        return {"restricted": fault}
    return {}
