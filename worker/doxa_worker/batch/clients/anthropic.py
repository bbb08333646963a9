"""Anthropic's Message Batches API."""

import json
from collections.abc import Sequence
from datetime import datetime

import httpx

from doxa_worker.batch.clients.base import BatchClient, ProviderBatch
from doxa_worker.providers.adapters.base import Json

_STATUS_BY_ERROR_TYPE = {"invalid_request_error": 400, "billing_error": 402, "not_found_error": 404}


class AnthropicBatchClient(BatchClient):
    path = "/v1/messages/batches"
    cursor_parameter = "after_id"
    has_idempotency_keys = False
    max_line_count = 100_000
    max_batch_bytes = 255_000_000

    def encode_line(self, custom_id: str, body: Json) -> bytes:
        return json.dumps({"custom_id": custom_id, "params": body}).encode()

    async def prepare_submission(
        self, idempotency_key: str, lines: Sequence[bytes]
    ) -> httpx.Request:
        # The lines were encoded to measure the batch. Encoding a full batch again would block the
        # event loop about twice as long as this join does.
        body = b'{"requests": [' + b",".join(lines) + b"]}"
        return self._client.build_request("POST", self.path, body)

    def parse_batch(self, body: Json) -> ProviderBatch:
        return ProviderBatch(
            body["id"],
            datetime.fromisoformat(body["created_at"]).timestamp(),
            sum(body["request_counts"].values()),
            body["processing_status"] == "ended",
            # Ignore `results_url`, which could direct the API key to any host.
            result_paths=[f"{self.path}/{body['id']}/results"],
        )

    def parse_result(self, line: Json) -> tuple[int | None, object]:
        result = line["result"]
        if result["type"] == "errored":
            error_type = result["error"].get("error", result["error"]).get("type")
            return _STATUS_BY_ERROR_TYPE.get(error_type, 500), result["error"]
        return (200, result["message"]) if result["type"] == "succeeded" else (None, None)
