"""Which secrets go with a request, and through which proxy."""

import base64
import ipaddress
import os
import re
import urllib.request
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import httpx

from logmine.errors import SettingError
from logmine.storage.files import read_setting_file

_HOW = "set LOGMINE_HTTP_USER and LOGMINE_HTTP_PASSWORD, DCOS_ACS_TOKEN and DCOS_URL on DC/OS, or LOGMINE_HTTP_HEADER"
_PASSWORD, _HEADERS = "password", "headers"


def same_origin(url: httpx.URL, named: httpx.URL) -> bool:
    """Say whether the URL has the named origin, or the same host over TLS."""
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
    """For the server at `named`. A login in that URL outranks the environment's.

    The environment's password and headers name no host. Unless `unasked`, a server gets them only once it has asked.
    """

    def __init__(self, named: httpx.URL, header_file: Path | None, unasked: bool) -> None:
        self._named, self._header_file, self._unasked = named, header_file, unasked
        # What each server has asked for, by origin, so that it need not ask at every poll.
        self._asked: defaultdict[tuple[str, bytes], set[str]] = defaultdict(set)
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
        """Return the headers for `url`. `is_leader` means that the named server redirected there, and it refused."""
        if not (is_leader or same_origin(url, self._named)):
            return {}
        # Tokens expire, and their file is written anew. For a moment it can then be empty or gone.
        with suppress(SettingError):
            self._given = _given_headers(self._header_file) or self._given
        in_the_open = url.scheme == "http" and proxy_for(url)
        for_it = self._token and same_origin(url, self._cluster) and not in_the_open
        token = {"Authorization": f"token={self._token}"} if for_it else {}
        allowed = {_PASSWORD, _HEADERS} if self._unasked else self._asked[url.scheme, url.netloc]
        given = {name: value for name, value in self._given.items() if _kind(name, value) in allowed}
        if self._named.username:
            return token | given | self._login()
        login = self._login() if _PASSWORD in allowed else {}
        return login | token | given

    def note_refusal(self, response: httpx.Response) -> None:
        """Remembers what a 401 or 403 asks for."""
        url = response.request.url
        self._asked[url.scheme, url.netloc] |= _asked_for(response)

    def were_sent(self, request: httpx.Request) -> bool:
        return any(name in request.headers for name in ("Authorization", *self._given))

    def advice(self, request: httpx.Request) -> str:
        """Return what to do about a refusal."""
        if self.were_sent(request):
            return f"the credentials were refused or have expired; {_HOW}"
        if not same_origin(request.url, self._named):
            return f"it redirects to {request.url.host}, which gets no credentials unless you give its own URL"
        if self._given or self._login():
            return (
                "it does not ask for the kind of credentials that are set, and among several hosts gets no others; "
                "set those that it takes, or put its user in its URL"
            )
        if self._token:
            return (
                "DCOS_ACS_TOKEN goes only to the cluster in DCOS_URL, and through a proxy only with https://; set that"
            )
        return _HOW


def _kind(name: str, value: str) -> str:
    return _PASSWORD if name == "Authorization" and value.lower().startswith("basic ") else _HEADERS


def _asked_for(response: httpx.Response) -> set[str]:
    """Return what a refusal asks for: the password for a Basic challenge, and the headers for any other."""
    if response.status_code != 401:
        return {_HEADERS}
    challenges = re.sub(r'"(?:\\.|[^"\\])*"', "", response.headers.get("WWW-Authenticate", ""))
    schemes = re.findall(r"(?:^|,)\s*([\w-]+)(?![\w-]|\s*=)", challenges.lower())
    if not schemes:
        return {_PASSWORD, _HEADERS}
    return {_PASSWORD if scheme == "basic" else _HEADERS for scheme in schemes}


def _given_headers(file: Path | None) -> dict[str, str]:
    """Read the user's headers. No message repeats one, since they hold tokens."""
    text = read_setting_file(file) if file else os.environ.get("LOGMINE_HTTP_HEADER", "")
    headers = [re.fullmatch(r"([A-Za-z0-9_-]+): *([ -~]+)", line.strip()) for line in text.splitlines() if line.strip()]
    if not all(headers):
        raise SettingError(f"{file or 'LOGMINE_HTTP_HEADER'} must hold lines such as 'Authorization: token=...'")
    return {header[1].title(): header[2] for header in headers if header}
