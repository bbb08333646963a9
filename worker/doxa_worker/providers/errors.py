"""Classifies a failed call by the action to take. All providers' errors share one structure."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from doxa_core.domain.billing.usage import CallStatus, Tokens
from doxa_core.utils.text import sanitize_line
from doxa_worker.providers.rate_limit_headers import parse_retry_after

_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|spend_limit|billing_hard_limit|billing_not_active|credit balance"
    r"|insufficient (credit|balance|funds)|reached your specified .*usage limits|PerDay"
    r"|used all available credits|credits are depleted|usage_limit_exceeded",
    re.IGNORECASE,
)
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d{1,9}(?:\.\d+)?)s'")
_INVALID_KEY_OR_MODEL = re.compile(r"invalid_api_key|API_KEY_INVALID|model_not_found")
_REQUEST_TOO_LARGE = re.compile(r"request too large|only one completion choice", re.IGNORECASE)
_UNSUPPORTED_CHOICE_COUNT = re.compile(
    r"unsupported parameter: .n.|\bn.? is not supported", re.IGNORECASE
)
_UNSUPPORTED_SYSTEM_ROLE = re.compile(
    r"system.{0,20}(role|message|prompt|instruction)|role.{0,20}system|roles must alternate"
    r"|developer instruction",
    re.IGNORECASE,
)
_TIMED_OUT = re.compile(r"time[ds]?[ _-]?out|deadline", re.IGNORECASE)
# Gateways report an upstream timeout as 408 (LiteLLM, OpenRouter), 504, 524 (Cloudflare) or 598.
_GATEWAY_TIMEOUT_STATUSES = (408, 504, 524, 598)
_OVERLOADED_STATUS = 529
# Proxies also end a long request with a plain 500, 502 or 503. A rejection arrives sooner.
_SLOW_ERROR_SECONDS = 10
MAX_RAW_MESSAGE_LENGTH = 10_000


class LossCause(Enum):
    """Why a possibly billed call gave no usable response."""

    TIMEOUT = auto()
    GATEWAY_ERROR = auto()
    BROKEN_CONNECTION = auto()
    OVERSIZED_BODY = auto()
    UNUSABLE_BODY = auto()
    EXCLUDED_CHOICES = auto()


class ErrorAction(Enum):
    RETRY = auto()
    THROTTLE = auto()
    """Retry, at a lower rate."""
    REJECT = auto()
    """This request is invalid, because of its `n` or its cell."""
    REDUCE_CHOICE_COUNT = auto()
    """A rejection that is attributed to `n`."""
    PAUSE = auto()
    FAIL = auto()


class CallFailure(NamedTuple):
    action: ErrorAction
    message: str
    status: CallStatus = CallStatus.REJECTED
    http_status: int | None = None
    retry_after_seconds: float | None = None
    loss_cause: LossCause | None = None
    tokens: Tokens = Tokens()
    """The usage that an unusable response reported."""
    is_choice_count_unsupported: bool = False
    """The provider's message says that it does not support `n`."""
    is_system_role_unsupported: bool = False
    """The provider's message suggests that the model has no system role."""

    @property
    def is_connect_error(self) -> bool:
        return self.status == CallStatus.REJECTED and self.http_status is None


def classify_error(status: int, headers: Mapping[str, str], body: object) -> CallFailure:
    """Classify an error response. `body` is its JSON or, failing that, its text."""
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else body
    message, effective_status = str(error), status
    if isinstance(error, dict):
        message = str(error.get("message") or error)
    if status == 200:
        # Some hosts send the status line before the error occurs.
        code = error.get("code") if isinstance(error, dict) else None
        effective_status = code if isinstance(code, int) and 400 <= code < 600 else 502
    retry_after_seconds = parse_retry_after(headers)
    if retry_after_seconds is None and (delay_match := _RETRY_DELAY.search(str(error))):
        retry_after_seconds = float(delay_match[1])
    action = _choose_action(
        effective_status, str(error), headers.get("x-should-retry"), retry_after_seconds
    )
    if 300 <= status < 400:
        message = "Doxa does not follow redirects. Set the base URL to the redirect's target."
    message = f"HTTP {effective_status}: {message}"
    failure = CallFailure(action, message, CallStatus.REJECTED, status, retry_after_seconds)
    if action is not ErrorAction.REJECT:
        return failure
    # Match only the start, which the user is shown: the rest may echo the request.
    summary = sanitize_line(message[:MAX_RAW_MESSAGE_LENGTH])
    return failure._replace(
        is_choice_count_unsupported=bool(_UNSUPPORTED_CHOICE_COUNT.search(summary)),
        is_system_role_unsupported=bool(_UNSUPPORTED_SYSTEM_ROLE.search(summary)),
    )


def mark_if_billed(failure: CallFailure, elapsed_seconds: float) -> CallFailure:
    """Mark an HTTP error as possibly billed if the model may have started generating."""
    status = failure.http_status or 0
    is_server_error = status >= 500 and status != _OVERLOADED_STATUS
    is_slow = elapsed_seconds >= _SLOW_ERROR_SECONDS or _TIMED_OUT.search(failure.message)
    if failure.status == CallStatus.REJECTED and (
        status in _GATEWAY_TIMEOUT_STATUSES
        or (is_server_error and is_slow)
        # An error inside a 200 was raised after the provider had accepted the request.
        or (status == 200 and failure.action is ErrorAction.RETRY)
    ):
        return failure._replace(
            action=ErrorAction.RETRY, status=CallStatus.UNKNOWN, loss_cause=LossCause.GATEWAY_ERROR
        )
    return failure


def _choose_action(
    status: int, error_text: str, retry_header: str | None, retry_after_seconds: float | None
) -> ErrorAction:
    if (
        status < 500
        and _OUT_OF_CREDIT.search(error_text)
        and (status != 402 or retry_after_seconds is None)
    ):
        return ErrorAction.PAUSE
    if status == 402:
        return ErrorAction.PAUSE if retry_after_seconds is None else ErrorAction.THROTTLE
    if _REQUEST_TOO_LARGE.search(error_text):
        return ErrorAction.REJECT
    if status == 429:
        return ErrorAction.PAUSE if retry_header == "false" else ErrorAction.THROTTLE
    if retry_header == "true" or (
        retry_header != "false" and (status in (408, 409) or status >= 500)
    ):
        return ErrorAction.RETRY
    if status < 400 or status in (401, 404, 405, 407) or _INVALID_KEY_OR_MODEL.search(error_text):
        return ErrorAction.FAIL
    return ErrorAction.REJECT
