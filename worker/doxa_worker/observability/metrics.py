"""Prometheus metrics of this process's calls. `provider` is the only unbounded label."""

import collections
from http import HTTPStatus

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from doxa_core.domain.billing.usage import SENT_CALL_STATUSES, CallStatus, Tokens, sum_tokens
from doxa_core.domain.outcome import Outcome, decode_outcome
from doxa_core.storage.repositories.calls import CallRecord
from doxa_worker.observability.events import CheckpointEvent

_RETRY_CAUSES = ("throttled", "server_error", "client_error", "no_reply")
_CALL_DURATION_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class WorkerMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def create_counter(name: str, help_text: str, *labels: str) -> Counter:
            return Counter(
                f"doxa_worker_{name}", help_text, ["provider", *labels], registry=registry
            )

        self._samples = create_counter("samples", "Samples received.", "outcome")
        self._calls = create_counter("calls", "Calls made.", "status")
        self._retries = create_counter(
            "retries", "Failed calls, whose samples were requeued.", "cause"
        )
        self._tokens = create_counter("tokens", "Tokens, as the provider counts them.", "kind")
        self._waits = create_counter(
            "limiter_wait_seconds", "Time that calls waited for a rate limit."
        )
        self._in_flight = Gauge(
            "doxa_worker_calls_in_flight", "Calls in flight.", ["provider"], registry=registry
        )
        self._latency = Histogram(
            "doxa_worker_call_duration_seconds",
            "Duration of successful calls.",
            ["provider"],
            buckets=_CALL_DURATION_BUCKETS,
            registry=registry,
        )
        self._commits = Histogram(
            "doxa_worker_commit_duration_seconds",
            "Duration of checkpoint commits.",
            registry=registry,
        )
        self._in_flight_by_run: dict[int, int] = {}

    def observe_checkpoint(self, event: CheckpointEvent) -> None:
        request, run = event.request, event.response.run
        provider, calls = run.model.partition("/")[0], request.calls
        codes = collections.Counter(sample.outcome for call in calls for sample in call.samples)
        outcomes: collections.Counter[str] = collections.Counter()
        for code, count in codes.items():
            outcomes[decode_outcome(code)] += count
        statuses = collections.Counter(call.status for call in calls)
        causes = collections.Counter(
            _get_retry_cause(call) for call in calls if call.status != CallStatus.OK
        )

        # Incrementing by 0 creates each series before its first event, which `rate` would miss.
        for outcome in Outcome:
            self._samples.labels(provider, outcome).inc(outcomes[outcome])
        for status in SENT_CALL_STATUSES:
            self._calls.labels(provider, status).inc(statuses[status])
        for cause in _RETRY_CAUSES:
            self._retries.labels(provider, cause).inc(causes[cause])
        for kind, token_count in zip(
            Tokens._fields, sum_tokens(call.tokens for call in calls), strict=True
        ):
            self._tokens.labels(provider, kind).inc(token_count or 0)
        self._waits.labels(provider).inc(event.limiter_wait_seconds)

        latency = self._latency.labels(provider)
        for call in calls:
            if call.status == CallStatus.OK:
                latency.observe(call.duration_seconds)
        self._commits.observe(event.duration_seconds)

        previous_count = self._in_flight_by_run.pop(run.id, 0)
        if not request.is_final:
            self._in_flight_by_run[run.id] = request.in_flight_call_count
        self._in_flight.labels(provider).inc(self._in_flight_by_run.get(run.id, 0) - previous_count)


def _get_retry_cause(call: CallRecord) -> str:
    status = call.http_status or HTTPStatus.OK
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return "throttled"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return "server_error"
    return "client_error" if status >= HTTPStatus.MULTIPLE_CHOICES else "no_reply"
