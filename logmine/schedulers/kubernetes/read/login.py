"""A kubeconfig user's credentials, kept fresh while token files rotate and plugins' tokens expire."""

import base64
import os
import subprocess
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct

from logmine.errors import InputError, cause_of
from logmine.schedulers.kubernetes.read.kubeconfig import AuthProvider, Cluster, Plugin, User

# Long enough for a person to log in through a browser.
_PLUGIN_SECONDS = 300
# Each kind of object is read by its own thread, and one failure must not start the plugin once for each.
_PAUSE_SECONDS = 5.0


class LoginError(InputError):
    """There are no credentials that the server takes. The message holds no secret."""


class Credential(NamedTuple):
    """The value of the Authorization header, and a client certificate with its key."""

    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires_at: float = float("inf")


class _Status(Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: Annotated[datetime, Meta(tz=True)] | None = None


class _ExecCredential(Struct, rename="camel"):
    api_version: str
    status: _Status


class Login:
    """Safe to share between threads."""

    def __init__(self, user: User, cluster: Cluster) -> None:
        self._user, self._cluster = user, cluster
        self._lock = threading.Lock()
        self._token = user.token
        self._issued: Credential | None = None
        self._failure: str | None = None
        self._paused_until = 0.0

    def credential(self, refused: Credential | None = None) -> Credential:
        """What to send now. `refused` is one that the server has just answered with 401."""
        with self._lock:
            written = self._written()
            if self._user.auth_provider or (self._user.plugin and written == Credential()):
                return self._cached(refused)
            return written

    def _written(self) -> Credential:
        """What the kubeconfig and its files hold. The files are read each time, since they rotate."""
        user = self._user
        if user.token_file:
            try:
                # While it is rewritten, the file can be empty or gone. The last token then serves.
                self._token = Path(user.token_file).read_text(errors="replace").strip() or self._token
            except OSError as error:
                if not self._token:
                    raise LoginError(f"cannot read the token file {user.token_file}: {cause_of(error)}") from None
            if not self._token:
                raise LoginError(f"the token file {user.token_file} is empty")
        authorization = _bearer(self._token)
        if user.username:
            authorization = f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
        certificate = pem("client-certificate", user.client_certificate, user.client_certificate_data)
        key = pem("client-key", user.client_key, user.client_key_data) if certificate else b""
        return Credential(authorization, certificate, key)

    def _cached(self, refused: Credential | None) -> Credential:
        """What the plugin or the auth provider last issued, unless that has expired or was refused."""
        is_paused = time.monotonic() < self._paused_until
        if is_paused and self._failure:
            raise LoginError(self._failure)
        if refused and refused == self._issued and not is_paused:
            self._issued, self._paused_until = None, time.monotonic() + _PAUSE_SECONDS
        if self._issued is None or self._issued.expires_at <= time.time():
            try:
                self._issued, self._failure = self._issue(), None
            except LoginError as error:
                self._failure, self._paused_until = str(error), time.monotonic() + _PAUSE_SECONDS
                raise
        return self._issued

    def _issue(self) -> Credential:
        if self._user.plugin:
            return _from_plugin(self._user.plugin, self._cluster)
        assert self._user.auth_provider
        return self._written()._replace(authorization=_from_provider(self._user.auth_provider))


def pem(what: str, file: str, data: str) -> bytes:
    """A certificate or key, which a kubeconfig gives as a path or in base64."""
    try:
        return Path(file).read_bytes() if file else base64.b64decode(data)
    except OSError as error:
        raise LoginError(f"cannot read the {what} {file}: {cause_of(error)}") from None
    except ValueError:
        raise LoginError(f"the kubeconfig's {what}-data is not base64") from None


def _bearer(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise LoginError("the user's token holds characters that no token has")
    return f"Bearer {token}" if token else ""


def _from_plugin(plugin: Plugin, cluster: Cluster) -> Credential:
    unusable = LoginError(f"the login plugin {plugin.command} printed no credentials of {plugin.api_version}")
    try:
        reply = msgspec.json.decode(_run(plugin, cluster), type=_ExecCredential)
    except (msgspec.DecodeError, UnicodeError):
        raise unusable from None
    status = reply.status
    if reply.api_version != plugin.api_version or not (status.token or status.client_certificate_data):
        raise unusable
    expires_at = status.expiration_timestamp.timestamp() if status.expiration_timestamp else float("inf")
    certificate, key = status.client_certificate_data.encode(), status.client_key_data.encode()
    return Credential(_bearer(status.token), certificate, key, expires_at)


def _run(plugin: Plugin, cluster: Cluster) -> bytes:
    """Runs a plugin, and returns what it printed."""
    name = f"the login plugin {plugin.command}"
    # A plugin's prompts are for a person at a terminal. They can hold secrets, so they go to no log.
    is_watched = os.isatty(2)
    is_interactive = is_watched and os.isatty(0) and plugin.interactive_mode != "Never"
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise LoginError(f"{name} needs a terminal")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {each.name: each.value for each in plugin.env}
    try:
        done = subprocess.run(
            [plugin.command, *plugin.args],
            env=environment | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if is_watched else subprocess.DEVNULL,
            timeout=_PLUGIN_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise LoginError(f"{name} gave no credentials in {_PLUGIN_SECONDS} s") from None
    except (OSError, ValueError) as error:
        raise LoginError(f"cannot run {name}: {cause_of(error)}") from None
    if done.returncode:
        raise LoginError(
            f"{name} failed with exit status {done.returncode}, so the login may have expired; "
            "log in again, or run kubectl to see what the plugin says"
        )
    return done.stdout


def _cluster_info(cluster: Cluster) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(cluster)
    info.pop("extensions", None)
    if file := info.pop("certificate-authority", None):
        info["certificate-authority-data"] = base64.b64encode(pem("certificate-authority", file, "")).decode()
    for each in cluster.extensions:
        if each.name == "client.authentication.k8s.io/exec":
            info["config"] = each.extension
    return info


def _from_provider(provider: AuthProvider) -> str:
    """The Authorization header of an `auth-provider`, which the official client knows how to renew."""
    try:
        import certifi  # noqa: PLC0415
        from kubernetes import client, config  # noqa: PLC0415
    except ImportError:
        raise LoginError(
            "an auth-provider needs logmine[kubernetes]; in logmine's checkout run: pip install '.[kubernetes]'"
        ) from None
    # Without an authority, the client would send the refresh token to an issuer that it has not verified.
    provider.config.setdefault("idp-certificate-authority", os.environ.get("SSL_CERT_FILE") or certifi.where())
    # The client stores renewed tokens in `provider.config`, where the next call finds them.
    user = {"auth-provider": {"name": provider.name, "config": provider.config}}
    kubeconfig = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {}}],
        "users": [{"name": "only", "user": user}],
    }
    failure = LoginError(f"the auth-provider {provider.name} gave no token, so the login may have expired")
    settings = client.Configuration()
    try:
        config.load_kube_config_from_dict(kubeconfig, "only", settings, persist_config=False)
    except Exception:
        # It raises the errors of several libraries, and their messages can quote tokens.
        raise failure from None
    if not settings.api_key:
        raise failure
    return str(next(iter(settings.api_key.values())))
