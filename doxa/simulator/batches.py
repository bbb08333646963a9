"""The server side of the OpenAI and Anthropic batch APIs."""

import asyncio
import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from aiohttp import web

from doxa.simulator.adapters import ANTHROPIC, OPENAI, Json, ServerAdapter
from doxa.simulator.model import SimulatedModel

ROUTE_PATTERN = re.compile(
    r"(?P<anthropic>/messages)?/(?P<kind>batches|files)(/(?P<id>[\w-]+))?(/(?P<action>\w+))?$"
)

_BATCH_TTL_SECONDS = 86_400


class _LineResult(NamedTuple):
    custom_id: str
    state: Literal["succeeded", "errored", "expired", "canceled"]
    status: int = 0
    body: Json | None = None


@dataclass
class _Batch:
    id: str
    adapter: ServerAdapter
    requests: dict[str, Json]
    submission: Json
    created_at: float = field(default_factory=time.time)
    results: list[_LineResult] | None = None
    is_cancelled: bool = False
    is_too_large: bool = False


class BatchHandler:
    def __init__(self, model: SimulatedModel) -> None:
        self._model = model
        self._files: dict[str, bytes] = {}
        self._batches: dict[str, _Batch] = {}

    async def handle_request(
        self, request: web.BaseRequest, route: re.Match[str]
    ) -> Json | bytes | None:
        """Return the response's JSON object or file contents, or None if it is not found."""
        adapter, resource_id = ANTHROPIC if route["anthropic"] else OPENAI, route["id"]
        if route["kind"] == "files":
            return self._files.get(resource_id) if resource_id else await self._upload_file(request)
        if not resource_id and request.method == "POST":
            return self._poll_batch(await self._create_batch(request, adapter))
        if not resource_id:
            return self._list_batches(request, adapter)
        if self._model.config.forgets_batches or not (batch := self._batches.get(resource_id)):
            return None
        if route["action"] == "cancel" and batch.results is None:
            batch.is_cancelled = True
        batch_object = self._poll_batch(batch)
        return self._files.get(resource_id) if route["action"] == "results" else batch_object

    async def _upload_file(self, request: web.BaseRequest) -> Json:
        upload = (await request.clone(client_max_size=0).post())["file"]
        assert isinstance(upload, web.FileField)
        file_id = f"file-{len(self._files)}"
        with upload.file as file:
            self._files[file_id] = content = file.read()
        metadata = {
            "bytes": len(content),
            "created_at": int(time.time()),
            "filename": upload.filename,
        }
        return {
            "id": file_id,
            "object": "file",
            "purpose": "batch",
            "status": "processed",
            **metadata,
        }

    async def _create_batch(self, request: web.BaseRequest, adapter: ServerAdapter) -> _Batch:
        config, bill = self._model.config, self._model.bill
        submission = json.loads(await request.content.read())
        if adapter is OPENAI:
            lines = map(json.loads, self._files[submission["input_file_id"]].splitlines())
            requests = {line["custom_id"]: line["body"] for line in lines}
        else:
            requests = {line["custom_id"]: line["params"] for line in submission.pop("requests")}
        bill.submissions += 1
        if config.submission_hangs == "before":
            await asyncio.Event().wait()
        batch = _Batch(f"batch_{len(self._batches)}", adapter, requests, submission)
        batch.is_too_large = len(requests) > (config.batch_queue_lines or len(requests))
        self._batches[batch.id] = batch
        bill.batch_lines += 0 if batch.is_too_large else len(requests)
        if config.submission_hangs == "after":
            await asyncio.Event().wait()
        return batch

    def _list_batches(self, request: web.BaseRequest, adapter: ServerAdapter) -> Json:
        batch_ids = [
            batch.id for batch in reversed(self._batches.values()) if batch.adapter is adapter
        ]
        if after := request.query.get("after") or request.query.get("after_id"):
            batch_ids = batch_ids[batch_ids.index(after) + 1 :]
        limit = int(request.query.get("limit", 20))
        data = [self._poll_batch(self._batches[batch_id]) for batch_id in batch_ids[:limit]]
        return {"object": "list", "data": data, "has_more": len(batch_ids) > limit}

    def _poll_batch(self, batch: _Batch) -> Json:
        """Finish `batch` if it is due or cancelled, and return its API representation."""
        is_due = time.time() - batch.created_at >= self._model.config.batch_seconds
        if batch.results is None and (is_due or batch.is_cancelled) and not batch.is_too_large:
            self._finish_batch(batch)
        return (
            _format_openai_batch(batch)
            if batch.adapter is OPENAI
            else _format_anthropic_batch(batch)
        )

    def _finish_batch(self, batch: _Batch) -> None:
        """Execute the lines in random order: all of them, or half if `batch` is cancelled."""
        custom_ids = self._model.rng.sample(list(batch.requests), len(batch.requests))
        executed_count = len(custom_ids) // 2 if batch.is_cancelled else len(custom_ids)
        batch.results = [
            self._execute_line(batch, custom_id) for custom_id in custom_ids[:executed_count]
        ]
        batch.results += [
            _LineResult(custom_id, "canceled") for custom_id in custom_ids[executed_count:]
        ]
        if batch.adapter is ANTHROPIC:
            self._files[batch.id] = _encode_jsonl([*map(_format_anthropic_line, batch.results)])
            return
        for suffix, is_success in (("output", True), ("errors", False)):
            results = [
                result for result in batch.results if (result.state == "succeeded") == is_success
            ]
            self._files[f"{batch.id}-{suffix}"] = _encode_jsonl(
                [*map(_format_openai_line, results)]
            )

    def _execute_line(self, batch: _Batch, custom_id: str) -> _LineResult:
        model, adapter = self._model, batch.adapter
        request = adapter.parse_request(batch.requests[custom_id], "")
        if model.rng.random() < model.config.batch_expiry:
            return _LineResult(custom_id, "expired")
        model.bill.requests += 1
        if error := model.find_request_error(request):
            code = error.code or ("invalid_request_error" if error.status == 400 else None)
            return _LineResult(
                custom_id, "errored", error.status, adapter.format_error(error.message, code)
            )
        if model.rng.random() < model.config.faults.get("error", 0):
            return _LineResult(
                custom_id, "errored", 500, adapter.format_error("Simulated error.", None)
            )
        response = model.generate_response(request)
        model.cache_prompt(request)
        return _LineResult(custom_id, "succeeded", 200, adapter.format_response(response))


def _format_openai_batch(batch: _Batch) -> Json:
    states = Counter(result.state for result in batch.results or ())
    failed_count = states.total() - states["succeeded"]
    final_status = (
        "cancelled" if batch.is_cancelled else "expired" if states["expired"] else "completed"
    )
    queue_error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
    return batch.submission | {
        "id": batch.id,
        "object": "batch",
        "created_at": int(batch.created_at),
        "status": "failed" if batch.is_too_large else final_status if states else "in_progress",
        "errors": {"data": [queue_error]} if batch.is_too_large else None,
        "output_file_id": f"{batch.id}-output" if states["succeeded"] else None,
        "error_file_id": f"{batch.id}-errors" if failed_count else None,
        "request_counts": {
            "total": len(batch.requests),
            "completed": states["succeeded"],
            "failed": failed_count,
        },
    }


def _format_anthropic_batch(batch: _Batch) -> Json:
    states = Counter(result.state for result in batch.results or ())
    counts = dict.fromkeys(("succeeded", "errored", "expired", "canceled"), 0) | states
    return {
        "id": batch.id,
        "type": "message_batch",
        "created_at": datetime.fromtimestamp(batch.created_at, UTC).isoformat(),
        "expires_at": datetime.fromtimestamp(
            batch.created_at + _BATCH_TTL_SECONDS, UTC
        ).isoformat(),
        "processing_status": "ended" if states else "in_progress",
        "request_counts": counts | {"processing": len(batch.requests) - states.total()},
        "results_url": f"/v1/messages/batches/{batch.id}/results" if states else None,
    }


def _format_openai_line(result: _LineResult) -> Json:
    response = {"status_code": result.status, "body": result.body} if result.status else None
    error = None if response else {"code": f"batch_{result.state}", "message": "Not run."}
    return {"custom_id": result.custom_id, "response": response, "error": error}


def _format_anthropic_line(result: _LineResult) -> Json:
    key = "message" if result.state == "succeeded" else "error"
    details = {key: result.body} if result.body else {}
    return {"custom_id": result.custom_id, "result": {"type": result.state, **details}}


def _encode_jsonl(lines: list[Json]) -> bytes:
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()
