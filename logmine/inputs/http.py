"""GET requests, with failures in words that name the remedy."""

import io
import re
import ssl
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import httpx
import orjson

from logmine.errors import InputError, SettingError, cause_of
from logmine.inputs.background import in_background
from logmine.inputs.credentials import Credentials, proxy_for, same_origin
from logmine.inputs.items import BLOCK, MAX_DOCUMENT, HttpQuirks
from logmine.inputs.streams import decompressed, read_blocks, reading

T = TypeVar("T")
# Yields None while it waits, and returns the result.
Fetch = Generator[None, None, T]
Blocks = Generator[bytes | None, None, None]

TIMEOUT = 30.0
# A body must come at this many bytes a second, once TIMEOUT is used up.
_SLOWEST_RATE = 10_000
_MOST_REDIRECTS = 10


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
    def __init__(self, message: str, status: int | None = None, body: bytes = b"") -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class Server:
    def __init__(
        self,
        url: str,
        ca_file: str | None,
        header_file: Path | None,
        http_quirks: Sequence[HttpQuirks],
        is_only_host: bool,
    ) -> None:
        """Prepare the client. If it `is_only_host` of the run, the credentials can only be meant for it."""
        try:
            parsed = httpx.URL(url)
            self._tls = ssl.create_default_context(cafile=ca_file)
        except httpx.InvalidURL:
            raise SettingError("a URL among the inputs is malformed") from None
        except OSError as error:
            raise SettingError(f"cannot load the CA file {ca_file}: {cause_of(error)}") from None
        self.url = parsed.copy_with(userinfo=b"")
        self.name, self._quirks = _public(self.url), http_quirks
        self._credentials = Credentials(parsed, header_file, unasked=is_only_host)
        self._clients: dict[str | None, httpx.Client] = {}

    def _send(self, url: httpx.URL, headers: dict[str, str]) -> httpx.Response:
        if (proxy := proxy_for(url)) not in self._clients:
            try:
                self._clients[proxy] = httpx.Client(verify=self._tls, timeout=TIMEOUT, proxy=proxy, trust_env=False)
            except (ValueError, httpx.InvalidURL):
                raise SettingError(
                    "the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY is no http:// or socks5:// URL"
                ) from None
        client, accepted = self._clients[proxy], {"Accept": "application/json, */*", "Accept-Encoding": "gzip"}
        return client.send(client.build_request("GET", url, headers=accepted | headers), stream=True)

    def _send_with_login(self, url: httpx.URL, to_leader: bool) -> httpx.Response:
        """Send the request, and again while a refusal calls for credentials that have not been sent."""
        sent = self._credentials.headers(url)
        response = self._send(url, sent)
        # A gateway can ask for a header, and the server behind it for the password.
        for _ in range(2):
            if response.status_code not in (401, 403):
                break
            self._credentials.note_refusal(response)
            headers = self._credentials.headers(url, is_leader=to_leader and response.status_code == 401)
            if headers.items() <= sent.items():
                break
            response.close()
            sent, response = headers, self._send(url, headers)
        return response

    def _reply(self, url: httpx.URL) -> httpx.Response:
        """Return the final response. Redirects are followed here, because httpx reads their bodies whole."""
        to_leader = False
        for _ in range(_MOST_REDIRECTS):
            response = self._send_with_login(url, to_leader)
            if not (following := response.next_request):
                return response
            response.close()
            # A master that does not lead names the one that does, which takes the same login.
            same_route = following.url.path == url.path and following.url.scheme in (url.scheme, "https")
            is_trusted = to_leader or same_origin(url, self.url)
            names_leader = any(re.search(each.leader_routes, url.path) for each in self._quirks)
            to_leader = is_trusted and same_route and response.status_code == 307 and names_leader
            url = following.url.copy_with(userinfo=b"")
        raise HttpError(f"{self.name}: it redirects more than {_MOST_REDIRECTS} times")

    def below(self, path: str) -> httpx.URL:
        """Return a route under this URL, whose own path is a prefix to keep."""
        return self.url.copy_with(path=self.url.path.rstrip("/") + path)

    def get(self, url: httpx.URL) -> Blocks:
        """Yield the body, decompressed, with None now and then while it is awaited."""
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
            yield from _unpacked(chunks, url)

    def _chunks(self, url: httpx.URL) -> Generator[bytes, None, None]:
        try:
            with closing(self._reply(url)) as response:
                encoding = response.headers.get("Content-Encoding", "identity").lower()
                if encoding not in ("identity", "gzip", "x-gzip", "zstd"):
                    raise HttpError(f"{_public(url)}: the reply is encoded in a way that was not asked for", 200)
                # In blocks of a fixed size, however much each byte unpacks to.
                chunks = response.iter_raw() if encoding == "identity" else _unpacked(response.iter_raw(), url)
                if not response.is_success:
                    body = next(chunks, b"")[:BLOCK]
                    raise HttpError(f"{_public(url)}: {self._explain(response, body)}", response.status_code, body)
                yield from chunks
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

    def _explain(self, response: httpx.Response, body: bytes) -> str:
        status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
        has_secret = self._credentials.were_sent(response.request)
        if response.status_code in (401, 403):
            return f"{status}: {self._credentials.advice(response.request)}"
        if known := [meaning for each in self._quirks for words, meaning in each.errors.items() if words in body]:
            return f"{status}: {known[0]}"
        # A page can repeat the request in any encoding, so after a secret nothing of it is shown.
        if has_secret or self.url.query or response.status_code == 404:
            return status
        said = re.search(rb'"message": ?"([^"]+)', body)
        words = (said[1] if said else b"" if b"<" in body or b"{" in body else body).decode(errors="replace").split()
        return f"{status}: {' '.join(words)[:200]}" if words else status

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


def _unpacked(chunks: Iterator[bytes], url: httpx.URL) -> Iterator[bytes]:
    with reading(_public(url)):
        stream = decompressed(io.BufferedReader(_Body(chunks)))
    yield from read_blocks(stream, _public(url))


def _public(url: httpx.URL) -> str:
    """Return the URL without its query, which can hold a token."""
    return str(url.copy_with(query=None, fragment=None))
