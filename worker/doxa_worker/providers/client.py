"""Sends requests to a provider, and maps every result to a response or a failure."""

import json
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic

import httpx
from pydantic_core import from_json

from doxa_core.domain.billing.usage import CallStatus, Tokens
from doxa_core.domain.manifest import Manifest
from doxa_core.limits import MAX_CHOICE_BYTES
from doxa_core.providers.credentials import Credentials
from doxa_core.utils.text import sanitize_line
from doxa_worker.providers.adapters import ADAPTERS
from doxa_worker.providers.adapters.base import ProviderResponse
from doxa_worker.providers.errors import (
    MAX_RAW_MESSAGE_LENGTH,
    CallFailure,
    ErrorAction,
    LossCause,
    classify_error,
    mark_if_billed,
)
from doxa_worker.providers.redaction import Redactor
from doxa_worker.providers.transport import BodyTooLargeError, HttpResponse, Transport

# JSON can encode one byte of text as six, and a response may hold many choices.
_MAX_BODY_BYTES = 16 * MAX_CHOICE_BYTES


class ProviderClient:
    def __init__(self, manifest: Manifest, credentials: Credentials) -> None:
        self.adapter = ADAPTERS[manifest.provider.adapter]
        self._display_url = manifest.base_url
        self._redactor = Redactor(credentials.secrets)
        self._base_url = httpx.URL(credentials.url)
        self._url = self._resolve_url(self.adapter.build_path(manifest))
        self._headers = httpx.Headers(
            {"user-agent": f"doxa/{manifest.doxa_version}"}
            | dict(self.adapter.headers)
            | manifest.provider.build_auth_headers(credentials.key)
        )
        self._json_headers = httpx.Headers({**self._headers, "content-type": "application/json"})
        self._transport = Transport(self._url)

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def request_completions(
        self, body: bytes, choice_count: int, timeout_seconds: float
    ) -> tuple[ProviderResponse | CallFailure, Mapping[str, str]]:
        """Request `choice_count` completions. Return the result and the response headers."""
        # Passing `content` takes five times as long, to compute headers that the transport adds.
        stream = httpx.ByteStream(body)
        request = httpx.Request("POST", self._url, headers=self._json_headers, stream=stream)
        sent_at = monotonic()
        response = await self.send_request(request, timeout_seconds, _MAX_BODY_BYTES)
        if isinstance(response, CallFailure):
            return response, {}
        status, headers, content = response
        result = self.parse_response(status, headers, self.decode_body(content), choice_count)
        if isinstance(result, CallFailure):
            result = mark_if_billed(result, monotonic() - sent_at)
        return result, headers

    def build_request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        query: Mapping[str, str] | None = None,
    ) -> httpx.Request:
        """Build a request for `path` under the base URL. No `path` can send the key elsewhere."""
        url = self._resolve_url(path).copy_merge_params(query) if query else self._resolve_url(path)
        headers = self._headers if body is None else self._json_headers
        return httpx.Request(method, url, headers=headers, content=body)

    def build_upload_request(
        self, path: str, fields: Mapping[str, str], filename: str, content: bytes
    ) -> httpx.Request:
        url, files = self._resolve_url(path), {"file": (filename, content)}
        return httpx.Request("POST", url, headers=self._headers, data=fields, files=files)

    async def send_request(
        self, request: httpx.Request, timeout_seconds: float, max_response_bytes: int
    ) -> HttpResponse | CallFailure:
        """Send `request` directly through the transport.

        httpx's client would add cookies and redirects, which Doxa must not use, and two thirds to
        the CPU time of a call.
        """
        try:
            return await self._transport.send(request, timeout_seconds, max_response_bytes)
        except httpx.ConnectError as error:
            message = f"Cannot connect to {self._display_url}: {error}"
            return self.redact_failure(CallFailure(ErrorAction.RETRY, message))
        except httpx.ReadTimeout:
            return self._build_loss(
                LossCause.TIMEOUT, f"No response within the timeout of {timeout_seconds:g} s."
            )
        except BodyTooLargeError:
            message = f"The response is larger than {max_response_bytes:,} bytes."
            return self._build_loss(LossCause.OVERSIZED_BODY, message)
        except httpx.ReadError as error:
            return self._build_loss(LossCause.BROKEN_CONNECTION, f"The response was lost: {error}")

    def decode_body(self, content: bytes) -> object:
        """Return `content` as JSON or, failing that, as text. The result is not redacted."""
        # pydantic's parser is over twice as fast, but rejects invalid UTF-8 and lone surrogates.
        with suppress(ValueError):
            return from_json(content)
        text = content.decode(errors="replace")
        try:
            return json.loads(text)
        except ValueError, RecursionError:
            return text

    def parse_response(
        self, status: int, headers: Mapping[str, str], body: object, choice_count: int
    ) -> ProviderResponse | CallFailure:
        if status != 200 or (isinstance(body, dict) and body.get("error")):
            response = self.adapter.parse_refusal(body, choice_count)
            return response or self.redact_failure(classify_error(status, headers, body))
        try:
            response = self.adapter.parse_response(body, choice_count)  # type: ignore[arg-type]
        except LookupError, TypeError, AttributeError:
            is_stream = headers.get("content-type", "").startswith("text/event-stream")
            description = (
                "an event stream, not JSON" if is_stream else "not in the provider's format"
            )
            return self._build_loss(
                LossCause.UNUSABLE_BODY, f"The response is {description}: {body}", status
            )
        if not response.choices:
            message = f"The response has no choices: {body}"
            return self._build_loss(LossCause.UNUSABLE_BODY, message, status, response)
        if any(_is_too_large(choice.text) for choice in response.choices):
            message = f"A choice is larger than {MAX_CHOICE_BYTES:,} bytes."
            return self._build_loss(LossCause.OVERSIZED_BODY, message, status, response)
        response = self._redactor.redact_response(response)
        return response._replace(is_simulated=True) if "doxa-simulator" in headers else response

    def redact_failure(self, failure: CallFailure) -> CallFailure:
        message = self._redactor.redact_message(failure.message)
        return failure._replace(message=sanitize_line(message[:MAX_RAW_MESSAGE_LENGTH]))

    def _build_loss(
        self,
        cause: LossCause,
        message: str,
        http_status: int | None = None,
        response: ProviderResponse | None = None,
    ) -> CallFailure:
        tokens = response.tokens if response else Tokens()
        return self.redact_failure(
            CallFailure(
                ErrorAction.RETRY, message, CallStatus.UNKNOWN, http_status, None, cause, tokens
            )
        )

    def _resolve_url(self, path: str) -> httpx.URL:
        base_path = self._base_url.path.rstrip("/")
        # Base URLs often end with the version that the adapter's paths start with.
        if base_path.endswith("/v1") and path.startswith("/v1/"):
            base_path = base_path.removesuffix("/v1")
        return self._base_url.copy_with(path=base_path + path)


def _is_too_large(text: str) -> bool:
    return (
        len(text) * 4 > MAX_CHOICE_BYTES and len(text.encode(errors="replace")) > MAX_CHOICE_BYTES
    )
