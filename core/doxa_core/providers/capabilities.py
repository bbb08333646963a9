"""Model-specific behaviour, by name pattern. The first matching pattern applies."""

import re
from typing import NamedTuple

from doxa_core.domain.billing.token_bounds import TokenBounds
from doxa_core.domain.manifest import Manifest


class ModelCapabilities(NamedTuple):
    is_reasoning_model: bool = False
    """Uses reasoning tokens by default. For an unlisted model this is detected from usage."""
    has_thinking_budget: bool = False
    """Takes its reasoning effort as a token budget."""
    ignores_temperature: bool = False
    """Ignores or rejects `temperature`."""
    has_cache_breakpoints: bool = False
    """Bills cache writes at a premium, and caches a prefix only up to an explicit breakpoint."""


_CAPABILITIES_BY_PATTERN = {
    r"gemini-2\.5-flash-lite": ModelCapabilities(has_thinking_budget=True),
    r"gemini-2\.5": ModelCapabilities(is_reasoning_model=True, has_thinking_budget=True),
    r"gemini-(3\.[5-9]|[4-9]|.*latest)": ModelCapabilities(
        is_reasoning_model=True, ignores_temperature=True
    ),
    r"gemini-3": ModelCapabilities(is_reasoning_model=True),
    r"claude-([a-z]+-)?[5-9]": ModelCapabilities(ignores_temperature=True),
    r"gpt-(5\.[6-9]|[6-9])": ModelCapabilities(has_cache_breakpoints=True),
    r"o\d|gpt-5(-|$)|gpt-oss": ModelCapabilities(is_reasoning_model=True),
    r"deepseek-(r1|reasoner)|grok-[4-9]|magistral|qwq|.*-thinking": ModelCapabilities(
        is_reasoning_model=True
    ),
}


def find_capabilities(model: str) -> ModelCapabilities:
    name = model.rpartition("/")[2].lower()
    return next(
        (
            capabilities
            for pattern, capabilities in _CAPABILITIES_BY_PATTERN.items()
            if re.match(pattern, name)
        ),
        ModelCapabilities(),
    )


def will_reason(model: str, reasoning_effort: str | None) -> bool:
    return (
        find_capabilities(model).is_reasoning_model
        if reasoning_effort is None
        else reasoning_effort != "none"
    )


def create_token_bounds(manifest: Manifest) -> TokenBounds:
    """Return the initial bounds of a run, before any call is metered."""
    return TokenBounds(
        output_cap=manifest.max_output_tokens,
        cap_includes_reasoning=manifest.provider.cap_includes_reasoning,
        has_reasoning=will_reason(manifest.model, manifest.reasoning_effort),
    )
