"""The simulator's configuration, and its usage counters."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from doxa_core.domain.base import ImmutableModel

Share = Annotated[float, Field(ge=0, le=1)]
Fault = Literal[
    "error",
    "throttle",
    "hang",
    "reset",
    "cut",
    "oversized",
    "html",
    "gateway_timeout",
    "event_stream",
]
"""`error` and `throttle` are not billed. The others bill the request and lose its response."""


class CannedError(ImmutableModel):
    """An error for every request, or for those whose prompt contains `only_for`."""

    status: int
    message: str = "Simulated error. You sent the key {key}."
    code: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    only_for: str = ""


class ShareShift(ImmutableModel):
    """Adds `points` percentage points to `option`'s share, in prompts that contain `when`."""

    when: str
    option: str
    points: float


class SimulatorConfig(ImmutableModel):
    latency: Annotated[float, Field(ge=0)] = 0
    """The median, in seconds."""
    latency_sigma: Annotated[float, Field(ge=0)] = 0
    """The sigma of the log-normal latency distribution."""
    max_choices: Annotated[int, Field(ge=1)] = 128
    past_max_choices: Literal["cap", "refuse"] = "refuse"
    """With `max_choices` at 1, `cap` ignores `n`."""
    requests_per_second: Annotated[float, Field(gt=0)] | None = None
    """The refill rate of a token bucket whose capacity is one second of requests."""
    quota_headers: bool = False
    faults: dict[Fault, Share] = Field(default_factory=dict)
    lost_responses_fill_cap: bool = False
    """Bills every choice of a lost response at the request's output cap."""
    padding_bytes: Annotated[int, Field(ge=0)] = 0
    """Whitespace added to a response body for each of its choices."""
    error: CannedError | None = None
    reply: str | None = None
    """A fixed reply that replaces the generated ones."""
    answering_model: str | None = None
    answering_model_share: Share = 1
    """The share of responses that carry `answering_model`."""
    copies_choices: bool = False
    """All choices of a response are copies of one sample."""
    caches_responses: bool = False
    """A repeated request receives the first response again, including its id."""
    filters_content: bool = False
    """Every choice is empty, with the finish reason `content_filter`."""
    finish_reasons: dict[str, Share] = Field(default_factory=dict)
    """The share of choices that stop after the text "A" with each of these finish reasons."""
    preamble_tokens: dict[str, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)
    """For each option text, the length of an explanation that precedes that answer."""
    context_tokens: Annotated[int, Field(ge=1)] | None = None
    """Longer prompts are silently truncated to this length."""
    missing_logprobs_share: Share = 0
    """The share of responses that lack the log-probabilities that were requested."""
    first_token: dict[str, Annotated[float, Field(gt=0, le=1)]] | None = None
    """Probabilities by token, which replace the generated ones."""
    token_prefix: str = ""
    """Prepended to each generated token, to imitate a tokenizer's leading-space marker."""
    rejects_system_role: bool = False
    usd_per_million_tokens: Annotated[float, Field(ge=0)] | None = None
    """Reports each call's charge in `usage.cost`."""
    reports_usage: bool = True
    shares: dict[str, Share] = Field(default_factory=dict)
    """Shares by option text. They replace the generated shares if they cover every option."""
    leans: tuple[ShareShift, ...] = ()
    first_position_bias: Share = 0
    """The share of answers that select the first option regardless of its text."""
    plain_text_only: bool = False
    """Ignores requests for a schema or for log-probabilities."""
    reasoning_tokens: Annotated[int, Field(ge=0)] = 0
    """Hidden reasoning tokens per choice; the median if `reasoning_sigma` is set."""
    reasoning_tokens_by_text: dict[str, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)
    """Replaces `reasoning_tokens` for questions that contain the key."""
    reasoning_sigma: Annotated[float, Field(ge=0)] = 0
    """The sigma of the log-normal distribution of `reasoning_tokens` across choices."""
    reasoning_ignores_cap: bool = False
    """The output cap limits only the visible text."""
    batch_seconds: Annotated[float, Field(ge=0)] = 0
    batch_expiry: Share = 0
    """The share of a batch's lines that expire before they are executed."""
    batch_queue_lines: Annotated[int, Field(ge=1)] | None = None
    """A batch with more lines fails with OpenAI's queue limit error."""
    forgets_batches: bool = False
    """Batches are not found, as after a provider's retention period of some weeks."""
    submission_hangs: Literal["before", "after"] | None = None
    """A submission never receives a response, and hangs before or after creating its batch."""


@dataclass
class Bill:
    """The counters that `GET /bill` returns."""

    requests: int = 0
    calls: int = 0
    """The billed requests, whether or not their response was delivered."""
    lost_calls: int = 0
    """The billed requests whose response was lost to an injected fault."""
    samples: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_write_tokens: int = 0
    cache_read_tokens: int = 0
    submissions: int = 0
    batch_lines: int = 0
    throttled: int = 0
    in_flight: int = 0
    peak_in_flight: int = 0
