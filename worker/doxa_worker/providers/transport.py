"""Sends httpx requests through pyreqwest, which reads the proxy variables itself."""

import os
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import httpx
from pyreqwest import exceptions
from pyreqwest.client import ClientBuilder
from pyreqwest.http import HeaderMap

from doxa_core.errors import InputError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_CONNECT_TIMEOUT = timedelta(seconds=15)
# Under the five seconds after which common servers close an idle connection.
_IDLE_TIMEOUT = timedelta(seconds=4)


class BodyTooLargeError(Exception):
    pass


class HttpResponse(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


class Transport:
    """Replaces pyreqwest's httpx transport, which is slower and has no time or size limit."""

    def __init__(self, url: httpx.URL) -> None:
        builder = (
            ClientBuilder()
            .follow_redirects(False)
            # One HTTP/2 connection would cap the calls in flight at the server's stream limit.
            .http1_only()
            .connect_timeout(_CONNECT_TIMEOUT)
            .pool_idle_timeout(_IDLE_TIMEOUT)
        )
        if url.host in _LOOPBACK_HOSTS:
            builder = builder.no_proxy()
        try:
            if url.scheme == "https" and (bundle_path := os.environ.get("SSL_CERT_FILE")):
                builder = builder.add_root_certificate_pem(Path(bundle_path).read_bytes())
            self._client = builder.build()
        except (OSError, exceptions.PyreqwestError) as error:
            raise InputError(f"Check SSL_CERT_FILE and the proxy variables: {error}") from None

    async def aclose(self) -> None:
        await self._client.close()

    async def send(
        self, request: httpx.Request, timeout_seconds: float, max_response_bytes: int
    ) -> HttpResponse:
        """Send `request`. Only `httpx.ConnectError` guarantees that it was not sent."""
        content = bytearray()
        builder = (
            self._client.request(request.method, str(request.url))
            .headers([(name.decode(), value.decode()) for name, value in request.headers.raw])
            .body_bytes(request.read())
            .timeout(timedelta(seconds=timeout_seconds))
        )
        try:
            async with builder.build_streamed() as response:
                reader = response.body_reader
                while chunk := await reader.read():
                    content += chunk
                    if len(content) > max_response_bytes:
                        raise BodyTooLargeError
        except (exceptions.ConnectError, exceptions.ConnectTimeoutError) as error:
            raise httpx.ConnectError(_get_root_cause(error)) from None
        except exceptions.RequestTimeoutError as error:
            raise httpx.ReadTimeout(_get_root_cause(error)) from None
        except exceptions.PyreqwestError as error:
            raise httpx.ReadError(_get_root_cause(error)) from None
        return HttpResponse(response.status, _get_ascii_headers(response.headers), bytes(content))


def _get_ascii_headers(headers: HeaderMap) -> dict[str, str]:
    """Skip non-ASCII headers: pyreqwest raises on them, which would lose a billed response."""
    ascii_headers = {}
    for name in headers:
        try:
            ascii_headers[name] = headers[name]
        except ValueError:
            continue
    return ascii_headers


def _get_root_cause(error: exceptions.PyreqwestError) -> str:
    """Return the innermost cause, such as a refused connection or an unknown certificate."""
    causes = (getattr(error, "details", None) or {}).get("causes")
    return str(causes[-1]["message"] if causes else error)
