"""The interface of a batch API client, and the HTTP requests that all providers share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import httpx

from doxa_core.domain.billing.usage import CallStatus
from doxa_core.errors import DoxaError
from doxa_worker.providers.adapters.base import Json
from doxa_worker.providers.client import ProviderClient
from doxa_worker.providers.errors import CallFailure, ErrorAction, classify_error
from doxa_worker.providers.transport import HttpResponse

_MAX_RESULT_BYTES = 2_000_000_000


class BatchApiError(DoxaError):
    def __init__(self, failure: CallFailure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class ProviderBatch(NamedTuple):
    id: str
    created_at: float
    line_count: int
    has_ended: bool
    idempotency_key: str | None = None
    """Doxa's key for the batch, if the provider stores one."""
    result_paths: Sequence[str] = ()
    error: CallFailure | None = None
    """Why the provider rejected the whole batch."""


class LineResult(NamedTuple):
    custom_id: str
    status: int | None
    """The HTTP status, as for a live call. None if the line expired or was cancelled."""
    body: object
    headers: Mapping[str, str]


class BatchClient(ABC):
    path: ClassVar[str]
    cursor_parameter: ClassVar[str]
    has_idempotency_keys: ClassVar[bool]
    max_line_count: ClassVar[int]
    max_batch_bytes: ClassVar[int]

    def __init__(self, client: ProviderClient, timeout_seconds: float) -> None:
        self._client, self._timeout_seconds = client, timeout_seconds

    @abstractmethod
    def encode_line(self, custom_id: str, body: Json) -> bytes: ...

    @abstractmethod
    async def prepare_submission(
        self, idempotency_key: str, lines: Sequence[bytes]
    ) -> httpx.Request:
        """Perform the unbilled, repeatable steps, and return the request that is billed."""

    @abstractmethod
    def parse_batch(self, body: Json) -> ProviderBatch: ...

    @abstractmethod
    def parse_result(self, line: Json) -> tuple[int | None, object]:
        """Return the HTTP status and the body in one line of the results."""

    async def submit_batch(self, request: httpx.Request) -> ProviderBatch:
        return self.parse_batch(await self._fetch_json(request, "id"))

    async def fetch_batch(self, batch_id: str) -> ProviderBatch:
        request = self._client.build_request("GET", f"{self.path}/{batch_id}")
        return self.parse_batch(await self._fetch_json(request, "id"))

    async def cancel_batch(self, batch_id: str) -> None:
        request = self._client.build_request("POST", f"{self.path}/{batch_id}/cancel")
        await self._send_request(request)

    async def list_batches(self, min_created_at: float) -> AsyncIterator[ProviderBatch]:
        """Yield the account's batches created at or after `min_created_at`, newest first."""
        query = {"limit": "100"}
        while True:
            request = self._client.build_request("GET", self.path, query=query)
            page = await self._fetch_json(request, "data")
            for batch in map(self.parse_batch, page["data"]):
                if batch.created_at < min_created_at:
                    return
                yield batch
            if not (page.get("has_more") and page["data"]):
                return
            query[self.cursor_parameter] = page["data"][-1]["id"]

    async def download_results(self, batch: ProviderBatch) -> Iterator[LineResult]:
        """Return the results of `batch`, in no particular order."""
        files = [
            await self._send_request(self._client.build_request("GET", path))
            for path in batch.result_paths
        ]
        return (
            self._parse_line(line, file)
            for file in files
            for line in file.content.splitlines()
            if line.strip()
        )

    def _parse_line(self, text: bytes, file: HttpResponse) -> LineResult:
        line = self._require_key(self._client.decode_body(text), "custom_id")
        return LineResult(line["custom_id"], *self.parse_result(line), file.headers)

    async def _fetch_json(self, request: httpx.Request, required_key: str) -> Json:
        response = await self._send_request(request)
        return self._require_key(self._client.decode_body(response.content), required_key)

    def _require_key(self, body: Any, key: str) -> Json:
        if isinstance(body, dict) and key in body:
            return body
        message = f"The response is not in the provider's format: {body}"
        raise BatchApiError(
            self._client.redact_failure(CallFailure(ErrorAction.RETRY, message, CallStatus.UNKNOWN))
        )

    async def _send_request(self, request: httpx.Request) -> HttpResponse:
        response = await self._client.send_request(
            request, self._timeout_seconds, _MAX_RESULT_BYTES
        )
        if isinstance(response, CallFailure):
            raise BatchApiError(response)
        if response.status != 200:
            body = self._client.decode_body(response.content)
            raise BatchApiError(
                self._client.redact_failure(classify_error(response.status, response.headers, body))
            )
        return response
