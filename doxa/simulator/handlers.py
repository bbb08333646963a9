"""HTTP handlers that simulate a provider's rate limits, latency, faults and billing."""

import asyncio
import json
from dataclasses import asdict
from time import monotonic

from aiohttp import web
from pydantic import ValidationError

from doxa.simulator import batches
from doxa.simulator.adapters import ADAPTERS_BY_PATH_SUFFIX, Json, ServerAdapter
from doxa.simulator.config import CannedError, Fault, SimulatorConfig
from doxa.simulator.model import SimulatedModel

_OVERSIZED_BYTES = 20_000_000
_HANG_SECONDS = 3600
_KEY_HEADERS = ("authorization", "api-key", "x-goog-api-key")


class SimulatedProvider:
    """Also serves `GET /bill`, and `PUT /behaviour`, which replaces the configuration."""

    def __init__(self, config: SimulatorConfig, seed: int | None) -> None:
        self._model = SimulatedModel(config, seed)
        self._bill, self._rng = self._model.bill, self._model.rng
        self._batch_handler = batches.BatchHandler(self._model)
        self._cached_responses: dict[bytes, Json] = {}
        self._bucket_tokens, self._bucket_updated_at = 0.0, -float("inf")

    async def handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        for suffix, adapter in ADAPTERS_BY_PATH_SUFFIX.items():
            if request.path.endswith(suffix):
                return await self._handle_completion(request, adapter)
        if route := batches.ROUTE_PATTERN.search(request.path):
            resource = await self._batch_handler.handle_request(request, route)
            body = json.dumps(resource).encode() if isinstance(resource, dict) else resource
            status = 404 if resource is None else 200
            return web.Response(
                body=body,
                status=status,
                headers=self._build_headers(),
                content_type="application/json",
            )
        if request.path == "/behaviour" and request.method == "PUT":
            try:
                self._model.config = SimulatorConfig.model_validate_json(
                    await request.content.read()
                )
            except ValidationError as error:
                return web.Response(status=400, text=str(error))
        elif request.path != "/bill":
            return web.Response(status=404)
        return web.json_response(asdict(self._bill))

    async def _handle_completion(
        self, request: web.BaseRequest, adapter: ServerAdapter
    ) -> web.StreamResponse:
        body, bill = await request.content.read(), self._bill
        bill.requests += 1
        bill.in_flight += 1
        bill.peak_in_flight = max(bill.peak_in_flight, bill.in_flight)
        try:
            return await self._create_completion(request, adapter, body)
        finally:
            bill.in_flight -= 1

    async def _create_completion(
        self, request: web.BaseRequest, adapter: ServerAdapter, body: bytes
    ) -> web.StreamResponse:
        model, config = self._model, self._model.config
        try:
            completion_request = adapter.parse_request(json.loads(body), request.path)
        except (ValueError, LookupError, TypeError) as error:
            return self._create_error_response(
                request, adapter, CannedError(status=400, message=repr(error))
            )
        fault = self._select_fault()
        rejection = model.find_request_error(completion_request) or self._check_rate_limit(fault)
        if rejection:
            return self._create_error_response(request, adapter, rejection)

        if config.caches_responses and body in self._cached_responses:
            return web.json_response(self._cached_responses[body], headers=self._build_headers())

        # The request is billed from here on, even if its response is lost.
        completion = None
        if fault != "error":
            completion = model.generate_response(completion_request, is_lost=bool(fault))
        headers = self._build_headers()
        if config.latency:
            latency_factor = self._rng.lognormvariate(0, config.latency_sigma)
            await asyncio.sleep(config.latency * latency_factor)
        if completion is None:
            status = self._rng.choice((500, 502, 503, 529))
            return self._create_error_response(request, adapter, CannedError(status=status))
        model.cache_prompt(completion_request)
        payload = adapter.format_response(completion)
        if not config.reports_usage:
            del payload[adapter.usage_key]
        if config.caches_responses:
            self._cached_responses[body] = payload
        if fault:
            return await _inject_fault(request, payload, fault)
        padding = " " * config.padding_bytes * len(completion.choices)
        return web.json_response(text=json.dumps(payload) + padding, headers=headers)

    def _select_fault(self) -> Fault | None:
        threshold = self._rng.random()
        for fault, probability in self._model.config.faults.items():
            if (threshold := threshold - probability) < 0:
                return fault
        return None

    def _check_rate_limit(self, fault: Fault | None) -> CannedError | None:
        if fault == "throttle" or not self._acquire_bucket_token():
            self._bill.throttled += 1
            return CannedError(status=429, message="Slow down.", code="rate_limit_exceeded")
        return None

    def _acquire_bucket_token(self) -> bool:
        if not (rate := self._model.config.requests_per_second):
            return True
        now = monotonic()
        self._bucket_tokens = min(
            max(1, rate), self._bucket_tokens + (now - self._bucket_updated_at) * rate
        )
        self._bucket_updated_at = now
        is_allowed = self._bucket_tokens >= 1
        self._bucket_tokens -= is_allowed
        return is_allowed

    def _build_headers(self) -> dict[str, str]:
        headers = {"doxa-simulator": "1"}
        if self._model.config.quota_headers and (rate := self._model.config.requests_per_second):
            headers["x-ratelimit-limit-requests"] = str(int(rate))
            headers["x-ratelimit-remaining-requests"] = str(int(self._bucket_tokens))
            headers["x-ratelimit-reset-requests"] = (
                f"{(1 - self._bucket_tokens / rate) * 1000:.0f}ms"
            )
        return headers

    def _create_error_response(
        self, request: web.BaseRequest, adapter: ServerAdapter, error: CannedError
    ) -> web.Response:
        key = "".join(request.headers.get(name, "") for name in _KEY_HEADERS)
        body = adapter.format_error(error.message.replace("{key}", key), error.code)
        return web.json_response(
            body, status=error.status, headers=self._build_headers() | error.headers
        )


async def _inject_fault(
    request: web.BaseRequest, payload: Json, fault: Fault
) -> web.StreamResponse:
    if fault == "html":
        return web.Response(
            text="<html><body>Please sign in</body></html>", content_type="text/html"
        )
    if fault == "gateway_timeout":
        return web.Response(status=504, text="<h1>504 Gateway Time-out</h1>")
    if fault == "event_stream":
        events = f"data: {json.dumps(payload)}\n\ndata: [DONE]\n\n"
        return web.Response(text=events, content_type="text/event-stream")
    if fault == "oversized":
        return web.Response(body=b" " * _OVERSIZED_BYTES + json.dumps(payload).encode())
    response = web.StreamResponse()
    if fault == "hang":
        await asyncio.sleep(_HANG_SECONDS)
    elif fault == "cut":
        body = json.dumps(payload).encode()
        response.content_length = len(body)
        await response.prepare(request)
        await response.write(body[: len(body) // 2])
    if request.transport:
        request.transport.abort()
    return response
