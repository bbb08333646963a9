"""OpenAI's Batch API."""

import json
from collections.abc import Sequence

import httpx

from doxa_worker.batch.clients.base import BatchClient, ProviderBatch
from doxa_worker.providers.adapters.base import Json
from doxa_worker.providers.errors import CallFailure, ErrorAction

_ENDPOINT = "/v1/chat/completions"
_TERMINAL_STATUSES = ("completed", "expired", "cancelled", "failed")


class OpenAIBatchClient(BatchClient):
    path = "/batches"
    cursor_parameter = "after"
    has_idempotency_keys = True
    max_line_count = 50_000
    max_batch_bytes = 200_000_000

    def encode_line(self, custom_id: str, body: Json) -> bytes:
        line = {"custom_id": custom_id, "method": "POST", "url": _ENDPOINT, "body": body}
        return f"{json.dumps(line)}\n".encode()

    async def prepare_submission(
        self, idempotency_key: str, lines: Sequence[bytes]
    ) -> httpx.Request:
        upload = self._client.build_upload_request(
            "/files", {"purpose": "batch"}, f"{idempotency_key}.jsonl", b"".join(lines)
        )
        body = {
            "input_file_id": (await self._fetch_json(upload, "id"))["id"],
            "endpoint": _ENDPOINT,
            "completion_window": "24h",
            "metadata": {"doxa": idempotency_key},
        }
        return self._client.build_request("POST", self.path, json.dumps(body).encode())

    def parse_batch(self, body: Json) -> ProviderBatch:
        file_ids = filter(None, (body.get("output_file_id"), body.get("error_file_id")))
        return ProviderBatch(
            body["id"],
            body["created_at"],
            (body.get("request_counts") or {}).get("total", 0),
            body["status"] in _TERMINAL_STATUSES,
            (body.get("metadata") or {}).get("doxa"),
            [f"/files/{file_id}/content" for file_id in file_ids],
            self._parse_failure(body) if body["status"] == "failed" else None,
        )

    def parse_result(self, line: Json) -> tuple[int | None, object]:
        response = line.get("response") or {}
        return response.get("status_code"), response.get("body")

    def _parse_failure(self, body: Json) -> CallFailure:
        error, *_ = (body.get("errors") or {}).get("data") or [{}]
        is_queue_full = error.get("code") == "token_limit_exceeded"
        action = ErrorAction.THROTTLE if is_queue_full else ErrorAction.FAIL
        failure = CallFailure(action, f"The batch failed: {error.get('message')}")
        return self._client.redact_failure(failure)
