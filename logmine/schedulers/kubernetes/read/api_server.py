"""GET requests to a Kubernetes API server, made as kubectl makes them."""

import ipaddress
import ssl
import tempfile
import threading
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import quote

import httpx

from logmine.errors import InputError, cause_of
from logmine.inputs.credentials import proxy_for
from logmine.schedulers.kubernetes.read.kubeconfig import Cluster, Target, User
from logmine.schedulers.kubernetes.read.login import Credential, Login, LoginError, pem

_CONNECT_SECONDS = 10
_MOST_RETRIES = 10
_LONGEST_WAIT_SECONDS = 60


class ApiError(InputError):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"the API server answered {status}")
        self.status, self.body = status, body


class _Tls(ssl.SSLContext):
    """Verifies the server under its `tls-server-name`. httpx's own setting for that is lost behind a proxy."""

    server_name = ""

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_socket(*args, **options)


class ApiServer:
    """Safe to share between threads."""

    def __init__(self, target: Target) -> None:
        # Set when the reading ends. It cuts short the wait for a busy server.
        self.stopped = threading.Event()
        self._cluster = target.cluster
        server = target.cluster.server
        try:
            self._url = httpx.URL(server if "://" in server else f"http://{server}")
        except httpx.InvalidURL:
            raise InputError(f"the server of the kubeconfig's context {target.context} is no URL") from None
        self._is_secure = self._url.scheme == "https"
        # kubectl sends credentials only over TLS.
        self._login = Login(target.user if self._is_secure else User(), target.cluster)
        self._headers = [("Accept", "application/json"), ("User-Agent", "logmine"), *_impersonation(target.user)]
        self._clients: dict[bytes, httpx.Client] = {}
        self._lock = threading.Lock()

    @contextmanager
    def get(self, path: str, query: Mapping[str, Any], patience: float) -> Iterator[httpx.Response]:
        """Yield a reply of 200 whose body is still to be read. `patience` is how long the server may be silent."""
        url = self._url.copy_with(path=self._url.path.rstrip("/") + path, params=query)
        try:
            with closing(self._reply(url, patience)) as reply:
                if reply.status_code == 401 and not self._is_secure:
                    raise LoginError("the API server asks for credentials, which are sent only to an https:// server")
                if reply.status_code == 401:
                    raise LoginError("the credentials were refused or have expired")
                if reply.status_code != 200:
                    raise ApiError(reply.status_code, next(reply.iter_bytes(), b""))
                yield reply
        except httpx.HTTPError as error:
            raise InputError(f"the API server cannot be reached ({cause_of(error)[-160:]})") from None

    def _reply(self, url: httpx.URL, patience: float) -> httpx.Response:
        """Send a request. It is repeated with renewed credentials after a 401, or when a busy server says so."""
        credential = self._login.credential()
        reply = self._send(url, credential, patience)
        if reply.status_code == 401:
            reply.close()
            renewed = self._login.credential(refused=credential)
            if renewed != credential:
                reply = self._send(url, renewed, patience)
        for _ in range(_MOST_RETRIES):
            seconds = _retry_after(reply)
            if seconds is None or self.stopped.wait(seconds):
                break
            reply.close()
            reply = self._send(url, self._login.credential(), patience)
        return reply

    def _send(self, url: httpx.URL, credential: Credential, patience: float) -> httpx.Response:
        headers = list(self._headers)
        if credential.authorization:
            headers.append(("Authorization", credential.authorization))
            url = url.copy_with(userinfo=b"")
        client = self._client(credential)
        timeout = httpx.Timeout(patience, connect=_CONNECT_SECONDS)
        encoded = httpx.Headers(headers, encoding="utf-8")
        return client.send(client.build_request("GET", url, headers=encoded, timeout=timeout), stream=True)

    def _client(self, credential: Credential) -> httpx.Client:
        """Return the client for these credentials.

        A certificate belongs to a connection, so a new one needs a new client.
        """
        with self._lock:
            if credential.certificate not in self._clients:
                tls = _tls(self._cluster, credential)
                try:
                    client = httpx.Client(verify=tls, proxy=self._proxy(), trust_env=False)
                except (ValueError, httpx.InvalidURL):
                    raise InputError("the proxy of this cluster is no http://, https:// or socks5:// URL") from None
                self._clients[credential.certificate] = client
            return self._clients[credential.certificate]

    def _proxy(self) -> str | None:
        """kubectl ignores ALL_PROXY, and takes no proxy from the environment for this machine."""
        if self._cluster.proxy_url:
            return self._cluster.proxy_url
        if _is_loopback(self._url.host) or self._url.scheme not in urllib.request.getproxies():
            return None
        return proxy_for(self._url)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _retry_after(reply: httpx.Response) -> int | None:
    """Return the seconds that a busy server asks us to wait."""
    seconds = reply.headers.get("Retry-After", "")
    if (reply.status_code == 429 or reply.is_server_error) and seconds.isdecimal():
        return min(int(seconds), _LONGEST_WAIT_SECONDS)
    return None


def _impersonation(user: User) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, value) for name, value in headers if value]


def _tls(cluster: Cluster, credential: Credential) -> ssl.SSLContext:
    tls = _Tls(ssl.PROTOCOL_TLS_CLIENT)
    tls.server_name = cluster.tls_server_name
    # As in Go, the authority need not be a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    authority = pem("certificate-authority", cluster.certificate_authority, cluster.certificate_authority_data)
    try:
        if cluster.insecure_skip_tls_verify:
            tls.check_hostname = False
            tls.verify_mode = ssl.CERT_NONE
        elif authority:
            tls.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
        else:
            tls.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise LoginError("the cluster's certificate authority is no PEM certificate") from None
    if credential.certificate:
        # The ssl module loads a key only from a file. This one is private, and gone at once.
        with tempfile.NamedTemporaryFile() as file:
            file.write(credential.certificate + b"\n" + credential.key)
            file.flush()
            try:
                tls.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise LoginError("the user's client certificate and key are no matching PEM pair") from None
    return tls
