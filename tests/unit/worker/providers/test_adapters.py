from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from doxa_core.domain.billing.usage import CallStatus, Tokens
from doxa_worker.providers.adapters import anthropic, openai
from doxa_worker.providers.errors import ErrorAction, classify_error, mark_if_billed
from doxa_worker.providers.rate_limit_headers import Quota, parse_quota, parse_retry_after


def build_error(**fields):
    return {"error": fields}


@pytest.mark.parametrize(
    ("status", "headers", "body", "action"),
    [
        *[(status, {}, "Oops", ErrorAction.RETRY) for status in (408, 409, 500, 503, 529)],
        (429, {}, build_error(code="rate_limit_exceeded"), ErrorAction.THROTTLE),
        (429, {}, build_error(type="insufficient_quota"), ErrorAction.PAUSE),
        (429, {}, build_error(code="project_spend_limit_exceeded"), ErrorAction.PAUSE),
        (
            429,
            {},
            build_error(details={"error_code": "enforced_spend_limit_reached"}),
            ErrorAction.PAUSE,
        ),
        (
            429,
            {},
            [build_error(details=[{"quotaId": "GenerateRequestsPerDay"}])],
            ErrorAction.PAUSE,
        ),
        (429, {}, build_error(message="Request too large for this model"), ErrorAction.REJECT),
        (400, {}, build_error(message="Your credit balance is too low."), ErrorAction.PAUSE),
        (402, {}, build_error(), ErrorAction.PAUSE),
        (
            402,
            {"retry-after": "2"},
            build_error(message="Insufficient credits"),
            ErrorAction.THROTTLE,
        ),
        (400, {}, build_error(message="Prompt is too long."), ErrorAction.REJECT),
        (400, {"x-should-retry": "true"}, build_error(), ErrorAction.RETRY),
        (500, {"x-should-retry": "false"}, build_error(), ErrorAction.REJECT),
        (401, {}, build_error(), ErrorAction.FAIL),
        (403, {}, build_error(code="model_not_found"), ErrorAction.FAIL),
        (200, {}, build_error(code=429), ErrorAction.THROTTLE),
        (200, {}, build_error(code=402), ErrorAction.PAUSE),
        (200, {}, {"error": "upstream"}, ErrorAction.RETRY),
    ],
)
def test_errors_are_classified_by_status_headers_and_body(status, headers, body, action):
    assert classify_error(status, headers, body).action is action


@pytest.mark.parametrize(
    ("status", "body", "elapsed_seconds", "is_possibly_billed"),
    [
        *[(status, "Oops", 0, True) for status in (408, 504, 524)],
        *[(status, "Oops", 0.2, False) for status in (500, 502, 503)],
        *[(status, "Oops", 30, True) for status in (500, 502, 503)],
        (500, build_error(message="litellm.Timeout: request timed out"), 0, True),
        (529, build_error(message="Overloaded"), 30, False),
        (429, build_error(message="Wait for the timeout to pass."), 30, False),
        (200, build_error(code=502), 0, True),
        (200, build_error(code=429), 0, False),
    ],
)
def test_an_error_is_possibly_billed_if_generation_may_have_begun(
    status, body, elapsed_seconds, is_possibly_billed
):
    failure = mark_if_billed(classify_error(status, {}, body), elapsed_seconds)
    assert (failure.status == CallStatus.UNKNOWN) == is_possibly_billed


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "-1"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_parsed(headers, seconds):
    assert parse_retry_after(headers) == seconds


def test_retry_after_may_be_a_date():
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert parse_retry_after({"retry-after": date}) == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(
    ("reset", "seconds"), [("6m0s", 360), ("120ms", 0.12), ("1h2m3.5s", 3723.5)]
)
def test_quota_headers_are_parsed(reset, seconds):
    headers = {
        "x-ratelimit-limit-tokens": "900",
        "x-ratelimit-remaining-tokens": "20",
        "x-ratelimit-reset-tokens": reset,
    }
    assert parse_quota(headers, openai.ADAPTER.quota_header_template, "tokens") == Quota(
        900, 20, seconds
    )
    assert parse_quota(headers, openai.ADAPTER.quota_header_template, "requests") is None


def test_input_includes_cached_tokens_and_output_includes_reasoning_tokens():
    openai_usage = {
        "prompt_tokens": 100,
        "completion_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "completion_tokens_details": {"reasoning_tokens": 45},
    }
    anthropic_usage = {
        "input_tokens": 10,
        "output_tokens": 50,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 30,
        "output_tokens_details": {"thinking_tokens": 45},
    }
    expected = Tokens(input=100, output=50, cache_write=30, cache_read=60, reasoning=45)
    assert openai.parse_response({"choices": [], "usage": openai_usage}, 1).tokens == expected
    assert anthropic.parse_response({"content": [], "usage": anthropic_usage}, 1).tokens == expected


def test_anthropic_adapter_skips_thinking_blocks_and_reports_refusals():
    content = [{"type": "thinking", "thinking": "A?"}, {"type": "text", "text": "No."}]
    (choice,) = anthropic.parse_response({"content": content, "stop_reason": "refusal"}, 1).choices
    assert (choice.text, choice.refused) == ("No.", True)


@pytest.mark.parametrize(
    ("message", "expected_flags"),
    [
        ("Unsupported parameter: 'n'.", (True, False)),
        ("System\nrole not supported", (False, True)),
        ("Prompt is too long.", (False, False)),
        (f"Invalid request: {'x' * 300} 'role': 'system'", (False, False)),
    ],
)
def test_a_rejection_reports_the_unsupported_feature_that_it_names(message, expected_flags):
    failure = classify_error(400, {}, build_error(message=message))
    flags = failure.is_choice_count_unsupported, failure.is_system_role_unsupported
    assert flags == expected_flags
