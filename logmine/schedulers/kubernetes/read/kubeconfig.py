"""Chooses the cluster, the user and the namespace by kubectl's rules."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import Struct, field

from logmine.errors import InputError, SettingError, cause_of
from logmine.model.words import listed

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Cluster(Struct, rename="kebab", omit_defaults=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class Variable(Struct):
    name: str
    value: str = ""


class Plugin(Struct, rename="camel"):
    """A program that prints credentials: a user's `exec`."""

    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class AuthProvider(Struct):
    name: str
    config: dict[str, str] = {}


class User(Struct, rename="kebab"):
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    plugin: Plugin | None = field(default=None, name="exec")
    auth_provider: AuthProvider | None = None
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class _Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(Struct):
    """A member of `clusters`, `users` or `contexts`."""

    name: str = ""
    cluster: Cluster = field(default_factory=Cluster)
    user: User = field(default_factory=User)
    context: _Context = field(default_factory=_Context)


class _File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[_Entry] = []
    users: list[_Entry] = []
    contexts: list[_Entry] = []


class Target(NamedTuple):
    """What to read, and as whom. `context` is empty for a pod's service account."""

    context: str
    cluster: Cluster
    user: User
    namespace: str


def choose(files: Sequence[Path] = (), context: str = "", namespace: str = "") -> Target:
    """Choose the cluster, user and namespace as kubectl does with its --kubeconfig, --context and --namespace."""
    paths = files or [path for path in _default_files() if os.path.exists(path)]  # noqa: PTH110
    configs = [_load(path) for path in paths]
    # The first file that sets a value or defines a name wins, and an entry is taken whole.
    name = context or next((each.current_context for each in configs if each.current_context), "")
    contexts = {entry.name: entry.context for each in reversed(configs) for entry in each.contexts}
    clusters = {entry.name: entry.cluster for each in reversed(configs) for entry in each.clusters}
    users = {entry.name: entry.user for each in reversed(configs) for entry in each.users}

    if not name and _is_in_a_pod():
        return _service_account(namespace)
    if not paths:
        raise InputError(f"there is no kubeconfig at {listed([str(path) for path in _default_files()], 10)}")
    known = f"there are {listed(sorted(contexts), 10)}" if contexts else "it has no contexts"
    if not name:
        raise InputError(f"the kubeconfig sets no current-context, so give kube://CONTEXT; {known}")
    if name not in contexts and context:
        raise SettingError(f"kube://{context}: the kubeconfig has no such context; {known}")
    if name not in contexts:
        raise InputError(f"the kubeconfig's current-context is {name}, which it does not define; {known}")

    chosen = contexts[name]
    cluster, user = clusters.get(chosen.cluster, Cluster()), users.get(chosen.user, User())
    if fault := _fault(cluster, user):
        raise InputError(f"the kubeconfig's context {name} cannot be used: {fault}")
    return Target(name, cluster, user, namespace or chosen.namespace or _default_namespace())


def _default_files() -> list[Path]:
    named = os.environ.get("KUBECONFIG")
    if not named:
        return [Path.home() / ".kube" / "config"]
    return [Path(name) for name in dict.fromkeys(named.split(os.pathsep)) if name]


def _load(path: Path) -> _File:
    try:
        config = msgspec.convert(_plain(_parse(path.read_bytes()) or {}), _File)
    except OSError as error:
        raise InputError(f"cannot read the kubeconfig {path}: {cause_of(error)}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is no usable kubeconfig: {error}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own message quotes the file, which holds keys.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise InputError(f"{path} is no usable kubeconfig: its YAML is broken{where}") from None
    for entries in (config.clusters, config.users, config.contexts):
        names = [entry.name for entry in entries]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{path} is no usable kubeconfig: it defines {repeated[0]} twice")
    _resolve_paths(config, path.absolute().parent)
    return config


def _parse(data: bytes) -> Any:
    # PyYAML refuses JSON that is indented with tabs.
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(data)
    return next(yaml.safe_load_all(data), None)


def _plain(value: Any) -> Any:
    """Drop nulls, which kubectl writes for what is unset, and turn dates back into text."""
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return [_plain(member) for member in value]
    return value.isoformat() if isinstance(value, date) else value


def _resolve_paths(config: _File, folder: Path) -> None:
    """Make each path absolute. A relative path starts at the file that holds it."""

    def resolved(path: str) -> str:
        return os.path.normpath(folder / path) if path else ""

    for entry in config.clusters:
        entry.cluster.certificate_authority = resolved(entry.cluster.certificate_authority)
    for user in (entry.user for entry in config.users):
        user.token_file = resolved(user.token_file)
        user.client_certificate = resolved(user.client_certificate)
        user.client_key = resolved(user.client_key)
        # A bare name is looked up on the PATH.
        if user.plugin and os.sep in user.plugin.command:
            user.plugin.command = resolved(user.plugin.command)


def _fault(cluster: Cluster, user: User) -> str | None:
    """Why kubectl would refuse this pair, if it would."""
    has_authority = cluster.certificate_authority or cluster.certificate_authority_data
    has_certificate = user.client_certificate or user.client_certificate_data
    if not cluster.server:
        return "its cluster is not defined, or has no server"
    if cluster.certificate_authority and cluster.certificate_authority_data:
        return "its cluster has both certificate-authority and certificate-authority-data"
    if has_authority and cluster.insecure_skip_tls_verify:
        return "its cluster has both a certificate authority and insecure-skip-tls-verify"
    if user.client_certificate and user.client_certificate_data:
        return "its user has both client-certificate and client-certificate-data"
    if has_certificate and bool(user.client_key) == bool(user.client_key_data):
        return "its user needs one of client-key and client-key-data"
    if (user.token or user.token_file) and (user.username or user.password):
        return "its user has both a token and a password"
    if user.plugin and user.auth_provider:
        return "its user has both exec and auth-provider"
    if (user.as_groups or user.as_uid or user.as_user_extra) and not user.as_user:
        return "its user has as-groups, as-uid or as-user-extra without as"
    return None


def _is_in_a_pod() -> bool:
    has_address = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(has_address) and os.path.isfile(SERVICE_ACCOUNT / "token")  # noqa: PTH113


def _service_account(namespace: str) -> Target:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = Cluster(server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return Target("", cluster, User(token_file=str(SERVICE_ACCOUNT / "token")), namespace or _default_namespace())


def _default_namespace() -> str:
    """Return the namespace of a context that names none, which in a pod is the pod's own."""
    if _is_in_a_pod():
        with suppress(OSError):
            return os.environ.get("POD_NAMESPACE") or (SERVICE_ACCOUNT / "namespace").read_text().strip() or "default"
    return "default"
