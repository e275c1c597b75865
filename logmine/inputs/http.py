"""GET requests, with credentials from the environment, and failures in words that name the remedy."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from logmine.decoding.documents import load
from logmine.decoding.scanner import MAX_DOCUMENT
from logmine.errors import InputError, SettingError, cause_of

TIMEOUT = 30.0
_CREDENTIALS = "set LOGMINE_HTTP_USER and LOGMINE_HTTP_PASSWORD, or DCOS_ACS_TOKEN on DC/OS"


class HttpError(InputError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Server:
    def __init__(self, url: str, ca_file: str | None) -> None:
        try:
            parsed = httpx.URL(url)
            tls = ssl.create_default_context(cafile=ca_file)
        except httpx.InvalidURL:
            raise SettingError("a URL among the inputs is malformed") from None
        except OSError as error:
            raise SettingError(f"cannot load the CA file {ca_file}: {cause_of(error)}") from None
        user = parsed.username or os.environ.get("LOGMINE_HTTP_USER")
        password = parsed.password or os.environ.get("LOGMINE_HTTP_PASSWORD", "")
        token = os.environ.get("DCOS_ACS_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise SettingError("DCOS_ACS_TOKEN holds characters that no token has")
        self.url = parsed.copy_with(userinfo=b"")
        self.name = _public(self.url)
        self._has_credentials = bool(user or token)
        self._client = httpx.Client(
            auth=(user, password) if user else None,
            headers={"Accept": "application/json, */*", **({"Authorization": f"token={token}"} if token else {})},
            verify=tls,
            timeout=TIMEOUT,
            follow_redirects=True,
        )

    def below(self, path: str) -> httpx.URL:
        """A route under this URL, whose own path is a prefix to keep."""
        return self.url.copy_with(path=self.url.path.rstrip("/") + path)

    @contextmanager
    def get(self, url: httpx.URL, endless: bool = False) -> Iterator[httpx.Response]:
        try:
            timeout = httpx.Timeout(TIMEOUT, read=None if endless else TIMEOUT)
            with self._client.stream("GET", url, timeout=timeout) as response:
                if not response.is_success:
                    raise HttpError(f"{_public(url)}: {self._explain(response)}", response.status_code)
                yield response
        except httpx.TimeoutException:
            raise HttpError(f"{_public(url)}: no answer within {TIMEOUT:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            advice = "; give the cluster's CA with --ca-file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise HttpError(f"{_public(url)}: {cause_of(error)}{advice}") from None

    def get_json(self, url: httpx.URL) -> Any:
        with self.get(url) as response:
            body, announced = bytearray(), response.headers.get("Content-Length", "")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_DOCUMENT or (announced.isdecimal() and int(announced) > MAX_DOCUMENT):
                    raise HttpError(f"{_public(url)}: the JSON document is past the limit of 256 MiB")
        try:
            return load(bytes(body))
        except InputError as error:
            why = "the reply is a web page, not JSON" if body.lstrip().startswith(b"<") else error
            raise HttpError(f"{_public(url)}: {why}", response.status_code) from None

    def _explain(self, response: httpx.Response) -> str:
        status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        if response.status_code in (401, 403):
            return f"{status}: {'the credentials were refused or have expired; ' * self._has_credentials}{_CREDENTIALS}"
        start = next(response.iter_bytes(), b"")
        if b"current leader" in start:
            return f"{status}: Marathon has no leader at the moment; try again once one is elected"
        return f"{status}: event tracking is disabled" if b"tracking is disabled" in start else status

    def close(self) -> None:
        self._client.close()


def _public(url: httpx.URL) -> str:
    """A query can hold a token."""
    return str(url.copy_with(query=None, fragment=None))
