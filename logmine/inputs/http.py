"""GET requests, with credentials from the environment, and failures in words that name the remedy."""

import io
import os
import re
import ssl
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import httpx
import orjson

from logmine.errors import InputError, SettingError, cause_of
from logmine.inputs.arrivals import MAX_DOCUMENT
from logmine.inputs.streams import decompressed, read_blocks, reading
from logmine.support.background import in_background

T = TypeVar("T")
# Yields None while it waits, and returns the result.
Fetch = Generator[None, None, T]
Blocks = Generator[bytes | None, None, None]

TIMEOUT = 30.0
# A body must come at this many bytes a second, once TIMEOUT is used up.
_SLOWEST_RATE = 10_000
_CREDENTIALS = "set LOGMINE_HTTP_USER and LOGMINE_HTTP_PASSWORD, DCOS_ACS_TOKEN on DC/OS, or LOGMINE_HTTP_HEADER"


class _Body(io.RawIOBase):
    """A response as the file that xopen needs."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class HttpError(InputError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Server:
    def __init__(self, url: str, ca_file: str | None, header_file: Path | None = None) -> None:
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
        self._headers = ({"Authorization": f"token={token}"} if token else {}) | _given_headers(header_file)
        self._has_credentials = bool(user or self._headers)
        words = [word for value in self._headers.values() for word in (value, re.split("[ =]", value, maxsplit=1)[-1])]
        self._secrets = [*filter(None, (password, *words, *parsed.params.values()))]
        self._client = httpx.Client(
            auth=(user, password) if user else None,
            headers={"Accept": "application/json, */*"},
            event_hooks={"request": [self._add_headers]},
            verify=tls,
            timeout=TIMEOUT,
            follow_redirects=True,
        )

    def _add_headers(self, request: httpx.Request) -> None:
        """A redirect copies the headers of the request before it, and may lead to another host."""
        here, named = request.url, self.url
        upgraded = (here.scheme, here.port, named.port) == ("https", None, None)
        if here.host == named.host and (upgraded or (here.scheme, here.port) == (named.scheme, named.port)):
            request.headers.update(self._headers)
        else:
            for name in self._headers:
                request.headers.pop(name, None)

    def below(self, path: str) -> httpx.URL:
        """A route under this URL, whose own path is a prefix to keep."""
        return self.url.copy_with(path=self.url.path.rstrip("/") + path)

    def get(self, url: httpx.URL) -> Blocks:
        """The body, decompressed, with None now and then while it is awaited."""
        patience = TIMEOUT
        with closing(in_background(self._receive(url))) as blocks:
            asked_at = time.monotonic()
            for block in blocks:
                patience = min(patience - (time.monotonic() - asked_at) + len(block or b"") / _SLOWEST_RATE, TIMEOUT)
                if patience < 0:
                    raise HttpError(f"{_public(url)}: no answer, or only a trickle, for {TIMEOUT:g} s")
                yield block
                asked_at = time.monotonic()

    def _receive(self, url: httpx.URL) -> Generator[bytes, None, None]:
        with closing(self._chunks(url)) as chunks:
            with reading(_public(url)):
                stream = decompressed(io.BufferedReader(_Body(chunks)))
            yield from read_blocks(stream, _public(url))

    def _chunks(self, url: httpx.URL) -> Generator[bytes, None, None]:
        try:
            with self._client.stream("GET", url) as response:
                if not response.is_success:
                    raise HttpError(f"{_public(url)}: {self._explain(response)}", response.status_code)
                yield from response.iter_bytes()
        except httpx.TimeoutException:
            raise HttpError(f"{_public(url)}: no answer, or only a trickle, for {TIMEOUT:g} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            advice = "; give the cluster's CA with --ca-file" if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
            raise HttpError(f"{_public(url)}: {cause_of(error)}{advice}") from None

    def whole(self, blocks: Blocks) -> Fetch[bytes]:
        body = bytearray()
        with closing(blocks):
            for block in blocks:
                body += block or b""
                if len(body) > MAX_DOCUMENT:
                    raise HttpError(f"{self.name}: the reply is past the limit of 256 MiB")
                yield None
        return bytes(body)

    def get_json(self, url: httpx.URL) -> Fetch[Any]:
        body = yield from self.whole(self.get(url))
        try:
            return orjson.loads(body.decode("utf-8-sig", errors="replace"))
        except orjson.JSONDecodeError as error:
            if "unexpected end of data" in error.msg or not body.strip():
                # With no status, this is worth another try.
                raise HttpError(f"{_public(url)}: the JSON is cut off") from None
            why = "a web page, not JSON" if body.lstrip().startswith(b"<") else f"not JSON ({error})"
            raise HttpError(f"{_public(url)}: the reply is {why}", 200) from None

    def _explain(self, response: httpx.Response) -> str:
        status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        if response.status_code in (401, 403):
            return f"{status}: {'the credentials were refused or have expired; ' * self._has_credentials}{_CREDENTIALS}"
        start = next(response.iter_bytes(), b"")
        if b"current leader" in start:
            return f"{status}: Marathon has no leader at the moment; try again once one is elected"
        said = re.search(rb'"message": ?"([^"]+)', start)
        text = " ".join(
            (said[1] if said else b"" if b"<" in start or b"{" in start else start).decode(errors="replace").split()
        )
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return f"{status}: {text[:200]}" if text and response.status_code != 404 else status

    def close(self) -> None:
        self._client.close()


def _given_headers(file: Path | None) -> dict[str, str]:
    """No message repeats one, since they hold tokens."""
    try:
        text = (
            file.read_text(encoding="utf-8-sig", errors="replace")
            if file
            else os.environ.get("LOGMINE_HTTP_HEADER", "")
        )
    except OSError as error:
        raise SettingError(f"cannot read {file}: {cause_of(error)}") from None
    headers = [re.fullmatch(r"([A-Za-z0-9_-]+): *([ -~]+)", line.strip()) for line in text.splitlines() if line.strip()]
    if not all(headers):
        raise SettingError(f"{file or 'LOGMINE_HTTP_HEADER'} must hold lines such as 'Authorization: token=...'")
    return {header[1].title(): header[2] for header in headers if header}


def _public(url: httpx.URL) -> str:
    """A query can hold a token."""
    return str(url.copy_with(query=None, fragment=None))
