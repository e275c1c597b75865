"""Which secrets go with a request, and through which proxy."""

import base64
import ipaddress
import os
import re
import urllib.request
from contextlib import suppress
from pathlib import Path

import httpx

from logmine.errors import SettingError
from logmine.storage.files import read_setting_file

_HOW = "set LOGMINE_HTTP_USER and LOGMINE_HTTP_PASSWORD, DCOS_ACS_TOKEN and DCOS_URL on DC/OS, or LOGMINE_HTTP_HEADER"


def same_origin(url: httpx.URL, named: httpx.URL) -> bool:
    """Or the same host over TLS."""
    upgraded = (url.scheme, url.port, named.port) == ("https", None, None)
    return url.host == named.host and (upgraded or (url.scheme, url.port) == (named.scheme, named.port))


def proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    for exempt in re.findall(r"[^\s,]+", proxies.get("no", "")):
        with suppress(ValueError):
            if ipaddress.ip_address(url.host) in ipaddress.ip_network(exempt.strip("[]"), strict=False):
                return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class Credentials:
    """For the server at `named`. A login in that URL outranks the environment's."""

    def __init__(self, named: httpx.URL, header_file: Path | None) -> None:
        self._named, self._header_file = named, header_file
        self._given = _given_headers(header_file)
        self._token = os.environ.get("DCOS_ACS_TOKEN", "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise SettingError("DCOS_ACS_TOKEN holds characters that no token has")
        cluster = os.environ.get("DCOS_URL", "").strip()
        try:
            self._cluster = httpx.URL(cluster if "://" in cluster else f"https://{cluster}")
        except httpx.InvalidURL:
            raise SettingError("DCOS_URL is no URL") from None

    def _login(self) -> dict[str, str]:
        user = self._named.username or os.environ.get("LOGMINE_HTTP_USER")
        password = self._named.password or os.environ.get("LOGMINE_HTTP_PASSWORD", "")
        pair = f"{user}:{password}".encode(errors="surrogateescape")
        return {"Authorization": f"Basic {base64.b64encode(pair).decode()}"} if user else {}

    def headers(self, url: httpx.URL, is_leader: bool = False) -> dict[str, str]:
        if not (is_leader or same_origin(url, self._named)):
            return {}
        # Tokens expire, and their file is written anew. For a moment it can then be empty or gone.
        with suppress(SettingError):
            self._given = _given_headers(self._header_file) or self._given
        in_the_open = url.scheme == "http" and proxy_for(url)
        for_it = self._token and same_origin(url, self._cluster) and not in_the_open
        token = {"Authorization": f"token={self._token}"} if for_it else {}
        if self._named.username:
            return token | self._given | self._login()
        return self._login() | token | self._given

    def were_sent(self, request: httpx.Request) -> bool:
        return any(name in request.headers for name in ("Authorization", *self._given))

    def advice(self, request: httpx.Request) -> str:
        """After a refusal."""
        if self.were_sent(request):
            return f"the credentials were refused or have expired; {_HOW}"
        if not same_origin(request.url, self._named):
            return f"it redirects to {request.url.host}, which gets no credentials unless you give its own URL"
        if self._token:
            return (
                "DCOS_ACS_TOKEN goes only to the cluster in DCOS_URL, and through a proxy only with https://; set that"
            )
        return _HOW


def _given_headers(file: Path | None) -> dict[str, str]:
    """No message repeats one, since they hold tokens."""
    text = read_setting_file(file) if file else os.environ.get("LOGMINE_HTTP_HEADER", "")
    headers = [re.fullmatch(r"([A-Za-z0-9_-]+): *([ -~]+)", line.strip()) for line in text.splitlines() if line.strip()]
    if not all(headers):
        raise SettingError(f"{file or 'LOGMINE_HTTP_HEADER'} must hold lines such as 'Authorization: token=...'")
    return {header[1].title(): header[2] for header in headers if header}
